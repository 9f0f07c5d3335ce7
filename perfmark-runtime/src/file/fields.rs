//! The fields of sections: little-endian numbers, texts that start with their length, and lists.

use crate::vocabulary::{Anchor, Nanos, Slot};

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn numbers(&mut self, numbers: &[u64]) -> &mut Self {
        numbers.iter().for_each(|number| self.0.extend(number.to_le_bytes()));
        self
    }

    /// Each is a bit, the first one lowest.
    pub fn flags(&mut self, flags: &[bool]) -> &mut Self {
        self.numbers(&[flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag))])
    }

    pub fn anchor(&mut self, anchor: Anchor) -> &mut Self {
        self.numbers(&anchor.to_words())
    }

    /// One more than the number, or 0.
    pub fn optional(&mut self, number: Option<u64>) -> &mut Self {
        self.numbers(&[number.map_or(0, |number| number.saturating_add(1))])
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
        self
    }

    pub fn list<T>(&mut self, items: &[T], mut item: impl FnMut(&mut Self, &T)) -> &mut Self {
        self.numbers(&[items.len() as u64]);
        items.iter().for_each(|each| item(self, each));
        self
    }

    pub fn slot_list(&mut self, slots: &[Slot]) -> &mut Self {
        self.list(slots, |encoder, slot| _ = encoder.numbers(&[slot.head, slot.body]))
    }

    pub fn texts(&mut self, texts: &[String]) -> &mut Self {
        self.list(texts, |encoder, text| _ = encoder.text(text))
    }
}

/// Every method gives `None` if the bytes run out, so no count can make it allocate more than it has.
pub struct Decoder<'a>(pub &'a [u8]);

impl Decoder<'_> {
    pub fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let words = self.0.split_off(..N * 8)?.as_chunks().0;
        Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    pub fn number(&mut self) -> Option<u64> {
        self.numbers().map(|[number]| number)
    }

    pub fn nanos(&mut self) -> Option<Nanos> {
        self.number().map(Nanos)
    }

    pub fn flags<const N: usize>(&mut self) -> Option<[bool; N]> {
        self.number().map(|bits| std::array::from_fn(|bit| bits >> bit & 1 != 0))
    }

    pub fn anchor(&mut self) -> Option<Anchor> {
        self.numbers().map(Anchor::from_words)
    }

    pub fn optional(&mut self) -> Option<Option<u64>> {
        self.number().map(|number| number.checked_sub(1))
    }

    pub fn slot(&mut self) -> Option<Slot> {
        self.numbers().map(|[head, body]| Slot { head, body })
    }

    /// All the whole slots that are left.
    pub fn slots(mut self) -> impl Iterator<Item = Slot> {
        std::iter::from_fn(move || self.slot())
    }

    pub fn text(&mut self, limit: usize) -> Option<String> {
        let len = u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?) as usize;
        let bytes = self.0.split_off(..len).filter(|_| len <= limit)?;
        str::from_utf8(bytes).ok().map(str::to_owned)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }
}
