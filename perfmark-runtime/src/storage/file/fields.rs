//! The fields of sections: little-endian numbers, and texts that start with their length.

use super::BoxState;
use crate::record::registry::Losses;

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn numbers(&mut self, numbers: &[u64]) -> &mut Self {
        self.0.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
        self
    }

    pub fn texts(&mut self, texts: &[String]) -> &mut Self {
        texts.iter().fold(self.numbers(&[texts.len() as u64]), |encoder, text| encoder.text(text))
    }

    pub fn losses(&mut self, losses: Losses) -> &mut Self {
        self.numbers(&[losses.evicted, losses.evicted_until, losses.senders, losses.homeless])
    }
}

/// Every method gives `None` if the bytes run out, so no count can make it allocate more than it has.
pub struct Decoder<'a>(pub &'a [u8]);

impl Decoder<'_> {
    pub fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let words = self.0.split_off(..N * 8)?.as_chunks().0;
        Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    pub fn text(&mut self, limit: usize) -> Option<String> {
        let len = u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?) as usize;
        let bytes = self.0.split_off(..len).filter(|_| len <= limit)?;
        str::from_utf8(bytes).ok().map(str::to_owned)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let [count] = self.numbers()?;
        (0..count).map(|_| item(self)).collect()
    }

    pub fn losses(&mut self) -> Option<Losses> {
        let [evicted, evicted_until, senders, homeless] = self.numbers()?;
        Some(Losses { evicted, evicted_until, senders, homeless })
    }
}

impl BoxState {
    #[cfg(unix)]
    pub fn to_bytes(self) -> Vec<u8> {
        let mut encoder = Encoder::default();
        encoder.numbers(&[self.length, self.exited.into(), self.missing_tracks]).losses(self.losses);
        encoder.0
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut decoder = Decoder(bytes);
        let [length, exited, missing_tracks] = decoder.numbers()?;
        Some(Self { length, exited: exited != 0, missing_tracks, losses: decoder.losses()? })
    }
}
