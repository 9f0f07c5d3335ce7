//! Just enough of protobuf's wire format.

#[derive(Default)]
pub struct Proto(pub Vec<u8>);

impl Proto {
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
