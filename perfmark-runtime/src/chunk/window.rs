//! Copying a ring that is being written, and cutting the copy into chunks.

use super::{Chunk, Until};
use crate::codec::{Checkpoint, Item, Items};
use crate::os;
use crate::record::about::About;
use crate::record::cells::Lapping;
use crate::vocabulary::{Anchor, Position, Slot};

/// Consecutive slots of a ring, none of them torn, that begin where a reader can. One window serves
/// for ring after ring, so that its memory is found only once.
#[derive(Default)]
pub struct Window {
    pub start: Position,
    pub slots: Vec<Slot>,
    packed: Vec<u8>,
}

impl Window {
    pub fn end(&self) -> Position {
        self.start + self.slots.len() as u64
    }

    /// Copies the newest slots of a ring: at most `most`, none from before `floor`, and no more than
    /// there is memory for.
    pub fn read(&mut self, ring: &impl Lapping, floor: Position, most: u64) {
        let most = most.min(ring.capacity());
        // A reader that was put to sleep halfway keeps too little to hold a checkpoint, and tries again.
        for _ in 0..32 {
            let end = ring.published().max(floor);
            let mut wanted = end.since(floor).min(most);
            self.slots.clear();
            while !self.reserve(wanted) {
                wanted /= 2;
            }
            self.start = ring.copy_intact(end.back(wanted)..end, &mut self.slots);
            if self.start <= floor || self.checkpoints().next().is_some() {
                break;
            }
        }
        if self.start > floor {
            self.drop_before(self.start);
        }
    }

    /// Copies little more than the slots since the ring's last checkpoint.
    pub fn read_newest(&mut self, ring: &impl Lapping, floor: Position) {
        // The checkpoint is seldom further back.
        self.read(ring, floor, 1 << 14);
        if self.slots.is_empty() {
            self.read(ring, floor, u64::MAX);
        }
    }

    /// It leaves as much again, or the next allocation of any thread might be the one that fails.
    fn reserve(&mut self, slots: u64) -> bool {
        slots <= self.slots.capacity() as u64
            || os::has_room_for(2 * slots * size_of::<Slot>() as u64)
                && self.slots.try_reserve_exact(slots as usize).is_ok()
    }

    /// Also drops what follows, as far as it cannot be read without the dropped slots. That is all of it
    /// if no checkpoint tells what was open.
    pub fn drop_before(&mut self, position: Position) {
        let before = (position.since(self.start) as usize).min(self.slots.len());
        let rest = &self.slots[before..];
        let has_checkpoint = rest.iter().any(|slot| slot.is_checkpoint());
        let remnants = rest.iter().take_while(|slot| !(has_checkpoint && slot.is_entry_point())).count();
        self.slots.drain(..before + remnants);
        self.start += (before + remnants) as u64;
    }

    pub fn drop_before_last_checkpoint(&mut self) {
        let last = self.checkpoints().next_back();
        last.inspect(|&(position, _)| self.drop_before(position));
    }

    pub fn items(&self) -> Items<'_> {
        Items::new(self.start, &self.slots)
    }

    /// With their positions.
    pub fn checkpoints(&self) -> impl DoubleEndedIterator<Item = (Position, Checkpoint)> {
        let starts = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_checkpoint());
        starts.filter_map(|(index, _)| {
            match Items::new(self.start + index as u64, &self.slots[index..]).next()? {
                (position, Item::Checkpoint(checkpoint)) => Some((position, checkpoint)),
                _ => None,
            }
        })
    }

    /// How many marks the track has before the window's end.
    pub fn marks_before_end(&self, about: &About) -> u64 {
        let (from, marks_before) = match self.checkpoints().next_back() {
            Some((position, checkpoint)) => (position, checkpoint.marks),
            None => (self.start, self.marks_before_start(about)),
        };
        marks_before.saturating_add(self.count_marks(from, self.end()))
    }

    /// There is at least one, although it is empty if there is no memory. The ring had no further mark until
    /// `read_at`.
    pub fn cut(&mut self, about: &About, read_at: Anchor) -> Vec<Chunk> {
        let mut next = Chunk {
            start: self.start,
            marks_before: self.marks_before_start(about),
            excused: 0..about.marks_below_floor,
            anchors: [about.cleared.unwrap_or(about.began), read_at],
            ..Chunk::default()
        };
        let mut packed = std::mem::take(&mut self.packed);
        let mut chunks = Vec::new();
        for (position, checkpoint) in self.checkpoints() {
            let mut chunk = next.clone();
            chunk.anchors[1] = checkpoint.time;
            if position > chunk.start {
                match chunk.try_with_slots(self.between(next.start, position), &mut packed) {
                    Some(chunk) => chunks.push(chunk),
                    // That makes room for the newer ones.
                    None => chunks.clear(),
                }
            }
            next.start = position;
            next.marks_before = checkpoint.marks;
            next.anchors[0] = checkpoint.time;
        }
        next.until = Until::LaterAnchor;
        let last = next.clone().try_with_slots(self.between(next.start, self.end()), &mut packed);
        chunks.push(last.unwrap_or_else(|| Chunk {
            start: self.end(),
            marks_before: self.marks_before_end(about),
            ..next
        }));
        self.packed = packed;
        chunks.shrink_to_fit();
        chunks
    }

    pub fn count_marks(&self, from: Position, until: Position) -> u64 {
        Items::new(from, self.between(from, until)).marks().count() as u64
    }

    /// Without a checkpoint to tell, it errs on the high side.
    fn marks_before_start(&self, about: &About) -> u64 {
        if self.start <= about.floor {
            return about.marks_below_floor;
        }
        match self.checkpoints().next() {
            Some((position, checkpoint)) => {
                checkpoint.marks.saturating_sub(self.count_marks(self.start, position))
            }
            None => about.marks_below_floor.saturating_add(self.start.since(about.floor)),
        }
    }

    fn between(&self, from: Position, until: Position) -> &[Slot] {
        &self.slots[from.since(self.start) as usize..until.since(self.start) as usize]
    }
}
