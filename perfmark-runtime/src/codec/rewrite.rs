//! Marks made from other marks: moved to another track, renamed, or standing in for a missing one.

use super::encode::push_part;
use super::layout::{AUX_BITS, AUX_SHIFT, SITE_BITS, flag, flag_if, head, is_timed, kind, part, stop_kind};
use super::{BusyWord, Closes, Mark, Progress, Sink, SiteWord, Stamp};
use crate::vocabulary::{Ending, Nanos, Position, SiteId, Slot, Ticks, Value, WorkId};

/// What changes when a mark moves to another track.
pub struct Rewrite {
    pub site: SiteId,
    pub time: Nanos,
    /// Only read for a poll or a future's end.
    pub progress: Progress<Nanos>,
    /// For a stop that names its start's position: the low half of the new one.
    pub start: Option<u32>,
}

/// Gives the links and futures in slots of a version 1 file the ids of today.
pub fn renew_ids(slots: &mut [Slot]) {
    let mut before = Slot::default();
    for slot in slots {
        let has_id = match (before.kind(), slot.kind()) {
            (_, kind::DECLARE) | (kind::POLL | kind::FUTURE_END, kind::MORE) => true,
            // Unless it is the user's own.
            (kind::SEND | kind::RECEIVE, kind::MORE) => slot.narrow() == 0,
            _ => false,
        };
        if has_id {
            slot.body = WorkId::of_version_1(slot.body).0;
        }
        before = *slot;
    }
}

impl Mark<'_> {
    /// Appends the mark as it must be in another track, with its times in nanoseconds. A poll loses its
    /// wake, which names a track and a time of the old recording.
    pub fn rewrite(self, changes: &Rewrite, out: &mut Vec<Slot>) {
        let at = out.len();
        out.extend_from_slice(self.slots());
        if self.wake().is_some() {
            out.remove(at + 3);
        }
        let slots = &mut out[at..];
        slots[0].head = slots[0].head & !(flag::COPY | SITE_BITS) | head(0, changes.site, 0);
        if is_timed(self.first.kind()) {
            slots[0] = Slot { head: slots[0].head | flag::NANOS, body: changes.time.0 };
        }
        if matches!(self.first.kind(), kind::POLL | kind::FUTURE_END)
            && let Some(times) = slots.get_mut(2).filter(|slot| slot.kind() == kind::MORE)
        {
            *times = Slot::more(changes.progress.busy.0, changes.progress.first_poll.0);
        }
        let Some(start) = changes.start else { return };
        if self.first.kind() != kind::RAW_STOP {
            slots[0].head = slots[0].head & !AUX_BITS | u64::from(start) << AUX_SHIFT;
        } else if let Some(slot) = slots.iter_mut().find(|slot| is_part(**slot, part::START)) {
            slot.body = start.into();
        }
    }

    pub fn renamed(self, name: &str) -> Vec<Slot> {
        let first_part = self.slots().iter().position(|slot| slot.kind() == kind::PART);
        let mut slots = self.slots()[..first_part.unwrap_or(self.slots().len())].to_vec();
        push_part(&mut slots, part::NAME, Value::Text(name));
        slots.extend(self.parts().filter(|part| part[0].key() != part::NAME).flatten());
        slots
    }

    /// The start that stands in for a lost one. It has the names of its stop, if that is known, and
    /// takes the time of the mark before it.
    pub fn lost_start(stop: Option<Mark<'_>>, generation: u32) -> Vec<Slot> {
        let first = head(kind::START, SiteId::NONE, generation) | flag::START_IS_LOST;
        let mut slots = counterpart(first, stop);
        if let Some(Closes::PollOf(future)) = stop.and_then(Mark::closes) {
            push_part(&mut slots, part::FUTURE, Value::U64(future.0.into()));
        }
        slots
    }

    /// A stop with the names of this start, for one that never came. `start` is the low half of the
    /// start's position.
    pub fn made_up_stop(self, start: u32) -> Vec<Slot> {
        counterpart(head(kind::STOP, SiteId::NONE, start), Some(self))
    }

    /// The slots of each part.
    fn parts(&self) -> impl Iterator<Item = &[Slot]> {
        let pieces = self.slots().chunk_by(|_, next| next.kind() == kind::MORE);
        pieces.filter(|piece| piece[0].kind() == kind::PART)
    }
}

fn is_part(slot: Slot, key: u8) -> bool {
    slot.kind() == kind::PART && slot.key() == key
}

/// A mark with this head, at time 0, and with the site and the names of `other`.
fn counterpart(head: u64, other: Option<Mark<'_>>) -> Vec<Slot> {
    let site = other.map_or(0, |other| other.first.head & SITE_BITS);
    let mut slots = vec![Slot { head: head | flag::NANOS | site, body: 0 }];
    let parts = other.iter().flat_map(Mark::parts);
    slots.extend(parts.filter(|part| part[0].key() <= part::TAG_ID).flatten());
    slots
}

/// Makes the slot of a tag, wherever it was written, one that belongs to the mark before it.
pub fn attach_to_previous(slot: Slot) -> Slot {
    if !slot.is_mark() {
        return slot;
    }
    Slot { head: slot.head & !(flag::COPY | flag::TAG_OF_SITE) | flag::ATTACHED, ..slot }
}

impl Slot {
    /// Says where the group after it stood. [`as_restatement`](Self::as_restatement) reads it.
    pub fn placing(position: Position) -> Self {
        Self { head: kind::RESTATE.into(), body: position.0 }
    }
}

/// Makes the marks of a task of which only figures are left.
#[derive(Clone, Copy)]
pub struct Retold {
    pub site: SiteId,
    /// The unit of the times that it is given.
    pub in_ticks: bool,
}

impl Retold {
    pub fn start(self, time: u64, is_lost: bool) -> Slot {
        self.timed(head(kind::START, self.site, 0) | flag_if(is_lost, flag::START_IS_LOST), time)
    }

    pub fn stop(self, start: Position, ending: Ending, time: u64) -> Slot {
        self.timed(head(stop_kind(ending), self.site, start.low_half()), time)
    }

    /// A sub-name and all the future's tags are to follow.
    pub fn declare(self, id: WorkId, out: &mut impl Sink) {
        out.declare(SiteWord::on(self.site, 1), id, true);
    }

    /// Without an ending, the future was cancelled.
    pub fn future_end(self, progress: Progress<u64>, ending: Option<Ending>, time: u64, out: &mut impl Sink) {
        let mut busy = BusyWord::ZERO;
        busy.add(Ticks(progress.busy));
        out.push_mark(self.timed(head(kind::FUTURE_END, self.site, 0), time));
        out.push_other(Slot::more(progress.polls, progress.id.0));
        out.push_other(Slot { head: busy.0, body: progress.first_poll });
        if let Some(ending) = ending {
            push_part(out, part::ENDING, Value::U64(stop_kind(ending).into()));
        }
    }

    fn timed(self, head: u64, time: u64) -> Slot {
        if self.in_ticks { Stamp::Ticks(Ticks(time)) } else { Stamp::Nanos(Nanos(time)) }.slot(head)
    }
}
