//! What is known about one thread or recorder, apart from its marks.

use super::clock::Anchor;
use crate::front::cut;

/// The words of [`Track::to_words`]. They are part of the file format.
pub mod word {
    pub const ID: usize = 0;
    pub const THREAD_ID: usize = 1;
    pub const BEGAN: usize = 2;
    pub const ENDED: usize = 4;
    pub const FLOOR: usize = 6;
    pub const MARKS_BELOW_FLOOR: usize = 7;
    pub const DROPPED: usize = 8;
    pub const SENDERS: usize = 9;
    pub const OVERWRITTEN: usize = 10;
    pub const WHOLE_SINCE: usize = 11;
    pub const NAME: usize = 12;
    pub const COUNT: usize = 28;
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    /// Unique within the process, and never 0.
    pub id: u64,
    /// The operating system's id, or 0 for a recorder that is no thread.
    pub thread_id: u64,
    pub name: String,
    pub began: Anchor,
    pub ended: Option<Anchor>,
    /// The position before which all was cleared.
    pub floor: u64,
    pub marks_below_floor: u64,
    /// Marks refused because they interrupted another.
    pub dropped: u64,
    /// A [`sender_bit`] for each track that this one has received a link from. It tells whose work
    /// may have been overwritten here.
    pub senders: u64,
    /// Marks overwritten. Worked out when a ring is read.
    pub overwritten: u64,
    /// The time, in nanoseconds, since which nothing was overwritten.
    pub whole_since: u64,
}

#[inline(always)]
pub fn sender_bit(track_id: u64) -> u64 {
    1 << (track_id % 64)
}

impl Track {
    pub fn lost(&self) -> u64 {
        self.overwritten.saturating_add(self.dropped)
    }

    pub fn to_words(&self) -> [u64; word::COUNT] {
        let (began, ended) = (self.began, self.ended.unwrap_or_default());
        let mut words = [0; word::COUNT];
        words[..word::NAME].copy_from_slice(&[
            self.id,
            self.thread_id,
            began.ticks,
            began.nanos,
            ended.ticks,
            ended.nanos,
            self.floor,
            self.marks_below_floor,
            self.dropped,
            self.senders,
            self.overwritten,
            self.whole_since,
        ]);
        let name = cut(&self.name, (word::COUNT - word::NAME) * 8);
        for (at, byte) in name.bytes().enumerate() {
            words[word::NAME + at / 8] |= u64::from(byte) << (at % 8 * 8);
        }
        words
    }

    pub fn from_words(words: &[u64; word::COUNT]) -> Self {
        let anchor = |at: usize| Anchor { ticks: words[at], nanos: words[at + 1] };
        let name: Vec<u8> = words[word::NAME..].iter().flat_map(|word| word.to_le_bytes()).collect();
        Self {
            id: words[word::ID],
            thread_id: words[word::THREAD_ID],
            name: String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned(),
            began: anchor(word::BEGAN),
            ended: Some(anchor(word::ENDED)).filter(|ended| ended.nanos != 0),
            floor: words[word::FLOOR],
            marks_below_floor: words[word::MARKS_BELOW_FLOOR],
            dropped: words[word::DROPPED],
            senders: words[word::SENDERS],
            overwritten: words[word::OVERWRITTEN],
            whole_since: words[word::WHOLE_SINCE],
        }
    }
}
