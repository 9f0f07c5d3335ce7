//! Slots that the tables keep: names, and the tags of open tasks and of the longest calls.

use crate::codec::Sink;
use crate::os::{Word, zeroable};
use crate::vocabulary::{Position, Slot};

zeroable! {
    pub struct SlotCell {
        head: Word,
        body: Word,
    }
}

impl SlotCell {
    #[inline(always)]
    pub fn get(&self) -> Slot {
        Slot { head: self.head.get(), body: self.body.get() }
    }

    #[inline(always)]
    pub fn set(&self, slot: Slot) {
        self.head.set(slot.head);
        self.body.set(slot.body);
    }
}

/// Stores as many as fit, and gives their number.
pub fn store(cells: &[SlotCell], slots: &[Slot]) -> u64 {
    cells.iter().zip(slots).for_each(|(cell, &slot)| cell.set(slot));
    cells.len().min(slots.len()) as u64
}

pub fn load(cells: &[SlotCell], len: u64) -> impl Iterator<Item = Slot> {
    cells.iter().take(len as usize).map(SlotCell::get)
}

/// The marks of a [`Call`](crate::chunk::Call) while they are put together.
pub struct CallSlots {
    slots: [Slot; Self::MOST],
    len: usize,
    room: usize,
}

impl CallSlots {
    pub const MOST: usize = 64;

    pub fn with_room(room: usize) -> Self {
        Self { slots: [Slot::default(); Self::MOST], len: 0, room: room.min(Self::MOST) }
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots[..self.len]
    }

    /// Says where the next group stood.
    pub fn at(&mut self, position: Position) -> &mut Self {
        self.push_other(Slot::placing(position));
        self
    }

    /// Adds whole marks, as long as that leaves so many slots.
    pub fn add_leaving(&mut self, spare: usize, slots: impl Iterator<Item = Slot>) {
        let mut whole = self.len;
        for slot in slots {
            if slot.is_mark() || slot.as_restatement().is_some() {
                whole = self.len;
            }
            if self.len + spare >= self.room {
                return self.len = whole;
            }
            self.push_other(slot);
        }
    }
}

impl Sink for CallSlots {
    fn push_mark(&mut self, slot: Slot) {
        self.push_other(slot);
    }

    fn push_other(&mut self, slot: Slot) {
        if self.len < self.room {
            self.slots[self.len] = slot;
            self.len += 1;
        }
    }
}
