//! Folding slots as they stand in a ring, with their times in ticks.

use super::plain::USUAL_STEP;
use super::{Close, Tally, Timed};
use crate::codec::{Mark, Stamp};
use crate::record::cells::Cells;
use crate::record::clock;
use crate::vocabulary::{Anchor, Nanos, Position, Rate, Slot, Ticks};
use std::ops::Range;

/// A step back by fewer ticks is a thread that has moved to another core.
const SKEW: u64 = 1 << 22;
/// No mark is longer: it has at most five texts.
const LONGEST_MARK: usize = 96;

impl Tally<'_> {
    /// The range is intact, and begins and ends between groups.
    #[inline(always)]
    pub(super) fn cells(&mut self, cells: Cells<'_>, range: Range<Position>) {
        let mut next = range.start;
        while next < range.end {
            let row = cells.in_a_row(next..range.end);
            let taken = match self.stack.too_deep.get() {
                0 if cells.peek(next).may_be_plain() => self.plain_cells(next, row) as u64,
                0 => self.poll_cells(next, row).unwrap_or(0),
                _ => 0,
            };
            next += if taken > 0 { taken } else { self.any_item(cells, next..range.end) };
        }
    }

    /// Takes the first item of the range, and gives its slots.
    #[inline(never)]
    fn any_item(&mut self, cells: Cells<'_>, range: Range<Position>) -> u64 {
        let first = cells.peek(range.start);
        let following = (range.start.0 + 1..range.end.0).map(|position| cells.peek(Position(position)));
        let len = 1 + first.rest_of_item(following);
        match len {
            _ if !first.is_mark() => {}
            ..=4 => self.copied_mark::<4>(cells, range.start, len),
            _ => self.copied_mark::<LONGEST_MARK>(cells, range.start, len),
        }
        len
    }

    #[inline(never)]
    fn copied_mark<const ROOM: usize>(&mut self, cells: Cells<'_>, position: Position, len: u64) {
        let mut slots = [Slot::default(); ROOM];
        let slots = &mut slots[..ROOM.min(len as usize)];
        (0..).zip(&mut *slots).for_each(|(offset, slot)| *slot = cells.peek(position + offset));
        self.mark(Mark::of(slots), position);
    }

    /// A track's next mark.
    pub(super) fn mark(&mut self, mark: Mark<'_>, position: Position) {
        match mark.stamp() {
            Some(Stamp::Ticks(ticks)) => self.advance(ticks),
            Some(Stamp::Nanos(nanos)) if !nanos.is_zero() => {
                self.advance_to(self.ticks_at(nanos));
                self.stack.given_time.set(self.stack.time.get());
            }
            _ => {}
        }
        let timed = Timed { mark, position, time: self.stack.time.get() };
        let progress = || mark.progress().in_own_unit();
        if mark.opens() {
            self.open(timed, progress);
        } else if mark.closes().is_some() {
            self.stop(timed);
        } else {
            self.other(timed, progress);
        }
    }

    /// Counts the tasks that are open when the track is read, or has ended.
    pub(super) fn end_open(&mut self, now: Ticks, position: Position) {
        if self.stack.depth.get() > 0 {
            self.advance_to(now.0.saturating_sub(self.suspended(now)));
        }
        self.stack.too_deep.set(0);
        (0..self.stack.depth.get())
            .for_each(|_| self.close(Close::StillOpen, position, self.stack.time.get()));
        if let Some(root) = self.stack.top().filter(|_| self.stack.time.get() != 0) {
            let since_first_mark = now.0.saturating_sub(self.suspended(now)).saturating_sub(root.start.get());
            self.bank.untraced.add(since_first_mark.saturating_sub(root.children.get()));
        }
    }

    /// If the counter was reset, or ran on through a suspend, the open tasks move along with it.
    #[inline]
    fn advance(&self, now: Ticks) {
        let last = self.stack.time.get();
        let jump = match now.0.checked_sub(last) {
            Some(..USUAL_STEP) => 0,
            Some(_) => self.suspended(now),
            None if last - now.0 < SKEW || last == self.stack.given_time.get() => 0,
            None => now.0.wrapping_sub(last),
        };
        if jump != 0 {
            self.stack.open_frames().chain(self.stack.frames.get(0)).for_each(|frame| frame.start.add(jump));
            self.stack.time.add(jump);
            self.set_anchor(clock::now());
        }
        self.advance_to(now.0);
    }

    #[inline]
    fn advance_to(&self, time: u64) {
        let last = self.stack.time.get();
        if last == 0 {
            self.stack.frames.get_or_make(0).inspect(|root| root.start.set(time));
        }
        self.stack.time.set(time.max(last));
        if self.stack.too_deep.get() > 0 {
            self.lose_time(time.saturating_sub(last));
        }
    }

    /// The ticks since the last mark that the monotonic clock has not seen.
    #[cold]
    fn suspended(&self, until: Ticks) -> u64 {
        let step = until.0.saturating_sub(self.stack.time.get());
        if step < USUAL_STEP || self.stack.time.get() == 0 {
            return 0;
        }
        let (before, now) =
            (Anchor::from_words(self.stack.ring.anchor.each_ref().map(|word| word.get())), clock::now());
        let seen = clock::last_rate().ticks(now.nanos - before.nanos).0;
        let unseen = now.ticks.since(before.ticks).0.saturating_sub(seen);
        // The rate may be off a little.
        if unseen > USUAL_STEP / 2 + seen / 50 { unseen.min(step) } else { 0 }
    }

    /// Keeps the later of this and the one that it has.
    pub(super) fn set_anchor(&self, anchor: Anchor) {
        let [ticks, nanos] = &self.stack.ring.anchor;
        if anchor.nanos.0 > nanos.get() {
            ticks.set(anchor.ticks.0);
            nanos.set(anchor.nanos.0);
        }
    }

    #[cold]
    fn ticks_at(&self, time: Nanos) -> u64 {
        if self.stack.ring.rate.get() == 0 {
            self.stack.ring.rate.set(clock::last_rate().0);
        }
        let (rate, origin) = (Rate(self.stack.ring.rate.get()), clock::origin());
        let [after, before] = [time - origin.nanos, origin.nanos - time].map(|nanos| rate.ticks(nanos).0);
        origin.ticks.0.saturating_add(after).saturating_sub(before)
    }
}
