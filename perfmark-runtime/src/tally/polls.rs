//! The fast path for polls: a future that is ready at once, and one that stays pending again. Each of those
//! is handed over by itself, so it cannot share its cost with others as a plain call does.

use super::Tally;
use super::futures::Tracked;
use super::plain::USUAL_STEP;
use super::stack::{Frame, Ids, flag};
use crate::codec::{Mark, Progress};
use crate::record::cells::{Cell, load};
use crate::vocabulary::{Ending, Position, Slot, WorkId};

/// A poll that has begun.
struct Begun<'a> {
    ids: Ids,
    start: u64,
    children: u64,
    /// How many frames it has: none, if it has no children.
    own_frames: u32,
    /// `None` for a first poll.
    future: Option<Tracked<'a>>,
}

impl<'a> Tally<'a> {
    /// Takes a poll's start, its stop, or both, and gives their slots. It changes nothing if it gives `None`.
    #[inline(always)]
    pub(super) fn poll_cells(&self, position: Position, cells: &[Cell]) -> Option<u64> {
        let first = load(cells.first()?);
        let time = self.stack.time.get();
        if time == 0 || first.body.wrapping_sub(time) >= USUAL_STEP {
            return None;
        }
        if first.as_poll_stop().is_some() {
            return self.stop_framed_poll(first, position).map(|()| 1);
        }
        let second = load(cells.get(1).filter(|_| first.is_poll_in_ticks())?);
        if !second.counts_earlier_polls() {
            return self.start_poll(&[first, second], position, cells.get(2).map(load));
        }
        let (third, fourth) = (load(cells.get(2)?), cells.get(3).map(load));
        match fourth {
            Some(wake) if wake.is_more() => {
                self.start_poll(&[first, second, third, wake], position, cells.get(4).map(load))
            }
            _ => self.start_poll(&[first, second, third], position, fourth),
        }
    }

    #[inline(always)]
    fn start_poll(&self, slots: &[Slot], position: Position, next: Option<Slot>) -> Option<u64> {
        let (mark, len, start) = (Mark::of(slots), slots.len() as u64, slots[0].body);
        let progress = mark.progress().in_own_unit();
        let (parent, above) = self.stack.top_and_above()?;
        let (ids, future) = if progress.polls == 0 {
            (self.known_site(parent, mark.site())?, None)
        } else {
            let future = self.futures.find(progress.id)?;
            (future.ids_if_next(progress.polls, self.terms.cleared)?, Some(future))
        };
        let follows = mark.follows();
        if let Some(stop) = next.filter(|_| future.is_some() || !follows)
            && let Some((id, ending)) = stop.as_poll_stop()
            && id == progress.id.short()
            && let poll = (Begun { ids, start, children: 0, own_frames: 0, future })
            && self.count_poll(parent, poll, ending, position + len, stop.body).is_some()
        {
            return Some(len + 1);
        }
        self.begin_frame(above, ids, position, start);
        self.make_poll(above, if follows { flag::FOLLOWS } else { 0 }, slots, progress);
        self.stack.depth.add(1);
        self.stack.time.set(start);
        Some(len)
    }

    #[inline(always)]
    pub(super) fn make_poll(&self, frame: &Frame, flags: u64, start: &[Slot], progress: Progress<u64>) {
        self.make_rich(frame, flag::POLL | flags, start);
        let Progress { id, polls, first_poll, busy } = progress;
        frame.progress.iter().zip([id.0, polls, first_poll, busy]).for_each(|(word, value)| word.set(value));
    }

    #[inline(always)]
    fn stop_framed_poll(&self, stop: Slot, position: Position) -> Option<()> {
        let (short_id, ending) = stop.as_poll_stop()?;
        let (parent, frame) = self.stack.under_and_top()?;
        let (id, polls) = (WorkId(frame.progress[0].get()), frame.progress[1].get());
        if frame.is_plain() || id.short() != short_id || frame.lost_time.get() != 0 {
            return None;
        }
        // Tags of a future that stays pending must go to its entry.
        let future = match frame.flags.get() {
            flags if flags & !flag::HAS_TAGS == flag::POLL => None,
            flags if flags == flag::POLL | flag::FOLLOWS => {
                let future = self.futures.find(id)?;
                future.ids_if_next(polls, self.terms.cleared)?;
                Some(future)
            }
            _ => return None,
        };
        let (ids, start, children) = (frame.ids(), frame.start.get(), frame.children.get());
        self.count_poll(
            parent,
            Begun { ids, start, children, own_frames: 1, future },
            ending,
            position,
            stop.body,
        )?;
        self.stack.count_open(ids.site(), -1);
        self.stack.notes_len.set(frame.first_note.get());
        self.stack.depth.add(u64::MAX);
        Some(())
    }

    /// Its stop stands at this position and time.
    #[inline(always)]
    fn count_poll(
        &self,
        parent: &Frame,
        poll: Begun<'_>,
        ending: Ending,
        at: Position,
        time: u64,
    ) -> Option<()> {
        let length = Some(time.wrapping_sub(poll.start)).filter(|&length| length < USUAL_STEP)?;
        match (poll.future, ending) {
            (None, Ending::Returned) => {
                self.count_usual(parent, poll.ids, length, poll.children, poll.own_frames)?.polls.add(1);
            }
            (Some(future), Ending::Pending) if length < self.bank.floor.get() => {
                let self_time = length.wrapping_sub(poll.children);
                future.add_poll(length, self_time, (self.track, at), time);
                self.bank.nodes[usize::from(poll.ids.node())].self_time.add(self_time);
                parent.children.add(length);
            }
            _ => return None,
        }
        self.stack.time.set(time);
        Some(())
    }
}
