//! Reading a track: its surviving slots, and a count of the marks that did not survive.

use super::clock::Anchor;
use super::history::History;
use super::ring::{Lapping, Slot, Window};
use super::slot::{flag, kind};
use super::track::Track;
use std::sync::Arc;

/// A track as it was at one moment.
#[derive(Clone)]
pub struct Reading {
    pub track: Track,
    pub window: Arc<Window>,
}

/// Reads a ring that is being written. A reader that was put to sleep halfway keeps too little to
/// hold a checkpoint, and tries again.
pub fn read_ring(ring: &impl Lapping, capacity: u64, floor: u64) -> Window {
    let mut best = Window::default();
    for _ in 0..8 {
        let end = ring.published();
        let window = Window::read(ring, floor.max(end.saturating_sub(capacity))..end);
        let enough = window.slots.len() as u64 >= end.saturating_sub(floor).min(capacity / 2);
        if window.slots.len() >= best.slots.len() {
            best = window;
        }
        if enough {
            break;
        }
    }
    best
}

/// Puts what the history has of older slots before `recent`.
pub fn extend_back(recent: &Window, history: &History, floor: u64) -> Option<Window> {
    if history.published() < recent.base || recent.base <= floor || history.bytes() == 0 {
        return None;
    }
    let mut older = Window::read(history, floor..recent.base);
    older.slots.reserve_exact(recent.slots.len());
    older.slots.extend_from_slice(&recent.slots);
    Some(older)
}

impl Window {
    /// The index of the first slot that starts a group. What stands before it lost its beginning.
    pub fn first_group(&self) -> usize {
        let is_remnant = |slot: &Slot| slot.continues_group() || slot.is_mark() && slot.has(flag::COPY);
        self.slots.iter().take_while(|slot| is_remnant(slot)).count()
    }

    /// The slots from the first group on, with their indexes, without the restated ones.
    pub fn originals(&self) -> impl Iterator<Item = (usize, Slot)> {
        let mut next = self.first_group();
        std::iter::from_fn(move || {
            let (index, slot) = (next, *self.slots.get(next)?);
            next += 1;
            if slot.kind() == kind::RESTATE {
                next = next.saturating_add(slot.aux() as usize);
            }
            Some((index, slot))
        })
    }

    /// How many marks were written before the first group. Without a checkpoint to tell, it errs on
    /// the high side.
    pub fn marks_before(&self, track: &Track) -> u64 {
        if self.base <= track.floor {
            return track.marks_below_floor;
        }
        let mut marks = 0;
        for (_, slot) in self.originals() {
            if slot.kind() == kind::CHECKPOINT {
                return slot.body.saturating_sub(marks);
            }
            marks += u64::from(slot.is_mark());
        }
        self.base
    }

    pub fn marks(&self) -> u64 {
        self.originals().filter(|(_, slot)| slot.is_mark()).count() as u64
    }

    /// The time of the checkpoint at `index`.
    pub fn anchor(&self, index: usize) -> Option<Anchor> {
        match *self.slots.get(index..)? {
            [first, ticks, nanos, ..] if first.kind() == kind::CHECKPOINT => {
                Some(Anchor { ticks: ticks.body, nanos: nanos.body })
            }
            _ => None,
        }
    }
}

impl Reading {
    /// The marks that would be lost with this reading, those it has lost already included.
    pub fn marks_written(&self) -> u64 {
        let before = self.window.marks_before(&self.track).saturating_sub(self.track.marks_below_floor);
        before + self.window.marks() + self.track.dropped
    }
}
