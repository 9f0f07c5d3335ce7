//! Checkpoints, which let a long task outlive the lap.
//!
//! Every quarter lap the writer notes how many marks it has written and what time it is, and writes
//! the start, tags and links of each open task again, outermost first. So any stretch of the ring
//! that a reader gets tells what was open during it.

use super::block::OPEN_LIMIT;
use super::clock::Anchor;
use super::ring::{Lapping, Slot};
use super::slot::{Sink, flag, kind, with_aux};
use super::writer::Writer;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// `| raw: 1 | notes: 7 | copy: 24 | position: 32 |`. A task has 0 notes; each tag or link after it
/// has one more. `copy` is 0 for a group that was not restated yet, else where its `RESTATE` slot
/// stands after the last checkpoint.
#[derive(Clone, Copy)]
pub struct OpenEntry(pub u64);

impl OpenEntry {
    pub const RAW: u64 = 1 << 63;
    /// The `copy` of a note that did not fit the budget.
    const GONE: u64 = 0xff_ffff;

    #[inline(always)]
    pub fn task(position: u64) -> Self {
        Self(position as u32 as u64)
    }

    #[inline(always)]
    pub fn note(position: u64, notes: u8) -> Self {
        Self(Self::task(position).0 | u64::from(notes) << 56)
    }

    #[inline(always)]
    pub fn notes(self) -> u8 {
        (self.0 >> 56) as u8 & 0x7f
    }

    fn copy(self) -> u64 {
        self.0 >> 32 & Self::GONE
    }

    fn with_copy(self, copy: u64) -> Self {
        Self(self.0 & !(Self::GONE << 32) | copy << 32)
    }
}

impl Writer<'_> {
    pub fn checkpoint(&mut self, now: Anchor) {
        let (start, capacity) = (self.batch.position, self.batch.ring.capacity());
        let marks = start - self.header.extra.load(Relaxed);
        self.extra(Slot { head: kind::CHECKPOINT.into(), body: marks });
        self.extra(Slot::more(0, now.ticks));
        self.extra(Slot::more(0, now.nanos));

        let budget_end = start + (capacity / 8).min(1 << 16);
        let mut stopped = false;
        for level in 0..self.depth() {
            let entry = OpenEntry(self.header.open[level].load(Relaxed));
            let mut copy = OpenEntry::GONE;
            if let Some((origin, group)) = self.locate(entry, start).filter(|_| !stopped) {
                let len = group.end - group.start;
                // The deepest entry stands for all the tasks that overflowed the stack.
                let fits = len > 0 && self.batch.position + len < budget_end && level < OPEN_LIMIT - 1;
                if fits || entry.notes() == 0 {
                    copy = self.batch.position - start;
                    // An empty copy says that a task is open here, so that its children and tags
                    // are not taken for its parent's.
                    self.restate(origin, if fits { group } else { 0..0 });
                    stopped = !fits;
                }
            }
            self.header.open[level].store(entry.with_copy(copy).0, Relaxed);
        }
        self.header.last_checkpoint.store(start, Relaxed);
        self.header.next_checkpoint.store(start + capacity / 4, Relaxed);
    }

    fn restate(&mut self, origin: u64, group: Range<u64>) {
        self.extra(Slot { head: with_aux(kind::RESTATE, (group.end - group.start) as u32), body: origin });
        for position in group.clone() {
            let mut slot = self.batch.ring.peek(position);
            if position == group.start {
                slot.head |= flag::COPY;
            }
            self.extra(slot);
        }
    }

    /// The position at which an entry's group was first written, and where it stands now: nowhere,
    /// if it is lost. Groups end by `end`.
    pub fn locate(&self, entry: OpenEntry, end: u64) -> Option<(u64, Range<u64>)> {
        let ring = self.batch.ring;
        let intact = |position: u64| position >= ring.oldest_intact();
        let unwrapped = end.wrapping_sub((end as u32).wrapping_sub(entry.0 as u32).into());
        Some(match entry.copy() {
            OpenEntry::GONE if entry.notes() > 0 => return None,
            0 if intact(unwrapped) => {
                let rest = (unwrapped + 1..end).take_while(|&at| ring.peek(at).continues_group());
                (unwrapped, unwrapped..unwrapped + 1 + rest.count() as u64)
            }
            0 | OpenEntry::GONE => (unwrapped, 0..0),
            copy => {
                let at = self.header.last_checkpoint.load(Relaxed) + copy;
                let marker = ring.peek(at);
                if intact(at) {
                    (marker.body, at + 1..at + 1 + u64::from(marker.aux()))
                } else {
                    (unwrapped, 0..0)
                }
            }
        })
    }
}
