//! A queue of snapshots with a thread that works through it. The thread ends when the queue is empty,
//! and the queue's memory is bounded however long that takes.

use super::delivery::Parcel;
use super::{mailbox, worker};
use crate::chunk::Recording;
use crate::os::{Inherit, PerProcess, warn};
use crate::vocabulary::Slot;
use std::collections::{HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Snapshots that may wait. A panic's gets in beyond that, up to twice as many.
const LONGEST: usize = 128;
/// Bytes that those may take, unless half the rings are more.
const SMALLEST_BUDGET: u64 = 8 << 20;

pub struct Lane {
    pub thread_name: &'static str,
    /// Ends the sentence "…, since".
    pub excuse: &'static str,
    pub work: fn(Parcel),
    /// What becomes of a parcel if no thread can be started.
    pub without_thread: fn(Parcel, &std::io::Error),
    /// The same if too many are waiting.
    pub without_room: fn(&Self, Parcel),
    pub queue: PerProcess<Queue>,
}

#[derive(Default)]
pub struct Queue {
    parcels: VecDeque<Parcel>,
    has_thread: bool,
    has_overflowed: bool,
}

impl Inherit for Queue {}

impl Lane {
    pub fn push(&'static self, mut parcel: Parcel) {
        let mut queue = self.queue.lock();
        if queue.parcels.len() >= LONGEST * if parcel.is_urgent { 2 } else { 1 } {
            drop(queue);
            return (self.without_room)(self, parcel);
        }
        if !queue.parcels.is_empty() && !parcel.is_urgent {
            let budget = SMALLEST_BUDGET.max(parcel.recording.slots() * size_of::<Slot>() as u64 / 2);
            while queue.bytes_with(&parcel.recording) > budget && parcel.recording.shorten(self.excuse) {}
        }
        let ahead = queue.parcels.iter().take_while(|other| other.is_urgent || !parcel.is_urgent).count();
        queue.parcels.insert(ahead, parcel);
        if std::mem::replace(&mut queue.has_thread, true) {
            return;
        }
        drop(queue);
        if let Err(cause) = worker::spawn(self.thread_name, || self.work_through(self.work)) {
            self.work_through(|parcel| (self.without_thread)(parcel, &cause));
        }
    }

    /// Counts its triggers as skipped.
    pub fn skip(&self, parcel: Parcel) {
        if !std::mem::replace(&mut self.queue.lock().has_overflowed, true) {
            warn(format_args!("snapshots are skipped, since {}", self.excuse));
        }
        let triggers = parcel.triggers.iter().map(|(incident, _)| 1 + incident.skipped).sum();
        mailbox::get().inspect(|mailbox| mailbox.count_skipped(triggers));
    }

    fn work_through(&self, work: impl Fn(Parcel)) {
        while let Some(parcel) = self.next() {
            _ = catch_unwind(AssertUnwindSafe(|| work(parcel)));
        }
    }

    fn next(&self) -> Option<Parcel> {
        let mut queue = self.queue.lock();
        let next = queue.parcels.pop_front();
        if next.is_none() {
            *queue = Queue::default();
        }
        next
    }
}

impl Queue {
    /// Chunks that snapshots share count once. If `new` adds none, it is free.
    fn bytes_with(&self, new: &Recording) -> u64 {
        let mut seen = HashSet::new();
        let mut unseen_bytes = |recording: &Recording| -> u64 {
            let chunks = recording.tracks.iter().flat_map(|track| &track.chunks);
            chunks
                .filter(|chunk| seen.insert(chunk.bytes.in_memory().as_ptr()))
                .map(|chunk| chunk.bytes.len() as u64)
                .sum()
        };
        let waiting: u64 = self.parcels.iter().map(|parcel| unseen_bytes(&parcel.recording)).sum();
        match unseen_bytes(new) {
            0 => 0,
            added => waiting + added,
        }
    }
}
