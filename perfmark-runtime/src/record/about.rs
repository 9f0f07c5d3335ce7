//! What is known about a track, apart from its marks.

use crate::vocabulary::{Anchor, Position, TrackId, TrackSet, cut};

/// Where the fields stand among [`About::to_words`]. This is part of the file format.
pub mod word {
    pub const ID: usize = 0;
    pub const THREAD_ID: usize = 1;
    pub const BEGAN: usize = 2;
    pub const ENDED: usize = 4;
    pub const FLOOR: usize = 6;
    pub const MARKS_BELOW_FLOOR: usize = 7;
    pub const DROPPED: usize = 8;
    pub const MARKS_AT_END: usize = 9;
    pub const CLEARED: usize = 10;
    pub const NAME: usize = 12;
    pub const COUNT: usize = 28;
}

#[derive(Clone, Debug, Default)]
pub struct About {
    pub id: TrackId,
    /// The operating system's id, or 0 for a recorder that is no thread.
    pub thread_id: u64,
    pub name: String,
    pub began: Anchor,
    pub ended: Option<Anchor>,
    /// How many marks it had when it ended.
    pub marks_at_end: u64,
    /// The position before which all was cleared.
    pub floor: Position,
    pub marks_below_floor: u64,
    pub cleared: Option<Anchor>,
    /// Marks refused because they interrupted another.
    pub dropped: u64,
    /// The tracks whose links it has received, or whose futures it has polled again or dropped. It
    /// tells whose work may have been overwritten here.
    pub works_for: TrackSet,
}

impl About {
    /// The marks that are lost if an ended track is given up.
    pub fn marks_written(&self) -> u64 {
        self.marks_at_end.saturating_sub(self.marks_below_floor).saturating_add(self.dropped)
    }

    /// All but `works_for`, which a ring keeps in another form.
    pub fn to_words(&self) -> [u64; word::COUNT] {
        let mut words = [0; word::COUNT];
        let mut put = |at: usize, values: &[u64]| words[at..at + values.len()].copy_from_slice(values);
        put(word::ID, &[self.id.0]);
        put(word::THREAD_ID, &[self.thread_id]);
        put(word::BEGAN, &self.began.to_words());
        put(word::ENDED, &self.ended.unwrap_or_default().to_words());
        put(word::FLOOR, &[self.floor.0]);
        put(word::MARKS_BELOW_FLOOR, &[self.marks_below_floor]);
        put(word::DROPPED, &[self.dropped]);
        put(word::MARKS_AT_END, &[self.marks_at_end]);
        put(word::CLEARED, &self.cleared.unwrap_or_default().to_words());
        let name = cut(&self.name, (word::COUNT - word::NAME) * 8);
        for (at, byte) in name.bytes().enumerate() {
            words[word::NAME + at / 8] |= u64::from(byte) << (at % 8 * 8);
        }
        words
    }

    pub fn from_words(words: &[u64; word::COUNT], works_for: TrackSet) -> Self {
        let anchor = |at: usize| Anchor::from_words([words[at], words[at + 1]]);
        let name: Vec<u8> = words[word::NAME..].iter().flat_map(|word| word.to_le_bytes()).collect();
        Self {
            id: TrackId(words[word::ID]),
            thread_id: words[word::THREAD_ID],
            name: String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned(),
            began: anchor(word::BEGAN),
            ended: anchor(word::ENDED).if_set(),
            marks_at_end: words[word::MARKS_AT_END],
            floor: Position(words[word::FLOOR]).min(Position::LIMIT),
            marks_below_floor: words[word::MARKS_BELOW_FLOOR],
            cleared: anchor(word::CLEARED).if_set(),
            dropped: words[word::DROPPED],
            works_for,
        }
    }
}
