//! Just enough of protobuf's wire format.

#[derive(Default)]
pub struct Proto(pub Vec<u8>);

/// Up to 16 encoded bytes. Writing them takes one store, not one for each.
#[derive(Clone, Copy, Default)]
pub struct Packed {
    bytes: u128,
    pub len: u32,
}

impl Packed {
    #[inline(always)]
    fn varint(number: u64) -> Self {
        match number {
            ..0x80 => Self { bytes: number.into(), len: 1 },
            0x80..0x4000 => Self { bytes: (number & 0x7f | 0x80 | number >> 7 << 8).into(), len: 2 },
            _ => Self::long_varint(number),
        }
    }

    fn long_varint(number: u64) -> Self {
        Self { bytes: (number & 0x7f | 0x80).into(), len: 1 }.then(Self::varint(number >> 7))
    }

    #[inline(always)]
    pub fn number(field: u64, number: u64) -> Self {
        Self::varint(field << 3).then(Self::varint(number))
    }

    /// What stands before a message of fewer than 128 bytes.
    #[inline(always)]
    pub fn header(field: u64, len: u32) -> Self {
        Self::varint(field << 3 | 2).then(Self { bytes: len.into(), len: 1 })
    }

    #[inline(always)]
    pub fn then(self, next: Self) -> Self {
        Self { bytes: self.bytes | next.bytes << (8 * self.len), len: self.len + next.len }
    }
}

impl Proto {
    #[inline(always)]
    pub fn packed(&mut self, packed: Packed) -> &mut Self {
        let end = self.0.len() + packed.len as usize;
        self.0.extend_from_slice(&packed.bytes.to_le_bytes());
        self.0.truncate(end);
        self
    }

    #[inline(always)]
    pub fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    /// Bytes after their length.
    pub fn counted(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub fn number(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3);
        self.varint(number);
        self
    }

    pub fn fixed(&mut self, field: u64, bits: u64) -> &mut Self {
        self.varint(field << 3 | 1);
        self.0.extend(bits.to_le_bytes());
        self
    }

    pub fn text(&mut self, field: u64, text: &str) -> &mut Self {
        self.varint(field << 3 | 2);
        self.counted(text.as_bytes());
        self
    }

    /// It guesses that the length fits one byte, and makes room if not.
    #[inline(always)]
    pub fn message<R>(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> R) -> &mut Self {
        self.varint(field << 3 | 2);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            len @ ..0x80 => self.0[start - 1] = len as u8,
            len => self.lengthen(start, len),
        }
        self
    }

    #[cold]
    fn lengthen(&mut self, start: usize, len: usize) {
        let mut length = Self::default();
        length.varint(len as u64);
        self.0.splice(start - 1..start, length.0);
    }
}
