//! The newest slots of the triggering thread's ring. That thread copies them itself, before its next
//! calls overwrite them, and the time that this takes does not depend on the ring's size.

use crate::chunk::{Track, Window};
use crate::record::about::About;
use crate::record::cells::Lapping;
use crate::record::{clock, thread};
use crate::store::{Limits, Tail};
use crate::vocabulary::{Anchor, Position, Slot, TrackId};
use std::sync::Mutex;

/// Most of a ring of the default size. A whole one takes too long to copy once it has left the cache.
const SPARE_SLOTS: usize = 3 << 13;

/// Memory for one copy. Its pages are resident already, since finding them costs more than copying.
#[derive(Default)]
pub struct Spare(Mutex<Vec<Slot>>);

impl Spare {
    pub fn refill(&self, slots: Vec<Slot>) {
        let wanted = SPARE_SLOTS.min(Limits::current().ring_slots);
        if self.0.lock().is_ok_and(|spare| spare.capacity() >= wanted) {
            return;
        }
        let slots = if slots.capacity() >= wanted { slots } else { vec![Slot { head: 1, body: 1 }; wanted] };
        if let Ok(mut spare) = self.0.lock() {
            *spare = slots;
        }
    }

    /// It has no capacity if another trigger has it.
    fn take(&self) -> Vec<Slot> {
        self.0.try_lock().map(|mut spare| std::mem::take(&mut *spare)).unwrap_or_default()
    }
}

pub struct OwnRing {
    about: About,
    window: Window,
    pub time: Anchor,
}

impl OwnRing {
    /// Without the spare, it goes back only to the last checkpoint, which has all open tasks. The worker
    /// reads the rest a moment later.
    pub fn copy(spare: &Spare) -> Option<Self> {
        let ring = thread::ring()?;
        let (about, time, cells) = (ring.about(), clock::now(), ring.cells());
        let mut window = Window::default();
        window.slots = spare.take();
        let room = window.slots.capacity() as u64;
        let (from, most) = match thread::with_writer(|writer| writer.last_checkpoint()) {
            Some(checkpoint) if cells.published().since(checkpoint) >= room => (checkpoint, u64::MAX),
            Some(_) => (Position(0), room),
            None => (Position(0), SPARE_SLOTS as u64),
        };
        window.read(&cells, about.floor.max(from), most);
        Some(Self { about, window, time })
    }

    pub fn track(&self) -> TrackId {
        self.about.id
    }

    pub fn pack(mut self, spare: &Spare) -> Tail {
        let chunks = self.window.cut(&self.about, self.time);
        if self.window.slots.capacity() >= SPARE_SLOTS.min(Limits::current().ring_slots) {
            spare.refill(self.window.slots);
        }
        Tail { track: Track::new(self.about, chunks), time: self.time }
    }
}
