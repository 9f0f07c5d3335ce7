//! Keeping single calls, as marks that a trace can show: each label's slowest, and the longest of all.

use super::Tally;
use super::bank::{NewCall, SLOTS_OF_LONGEST};
use super::ends::{Close, Slice};
use super::futures::{Pending, Tracked};
use super::kept::CallSlots;
use crate::chunk::{Call, Outcome};
use crate::codec::{Progress, Sink};
use crate::vocabulary::{Ending, Position, WorkId};

impl Tally<'_> {
    #[inline(never)]
    pub(super) fn set_slowest(&self, task: &Pending, length: u64, retell: &dyn Fn(&Self, &mut CallSlots)) {
        let mut slots = CallSlots::with_room(CallSlots::MOST);
        retell(self, &mut slots);
        let call = NewCall { track: task.track, length, self_time: task.self_time, slots: slots.slots() };
        self.bank.set_slowest(task.named.label, &call);
    }

    #[inline(never)]
    pub(super) fn add_longest(
        &mut self,
        task: &Pending,
        length: u64,
        retell: impl Fn(&Self, &mut CallSlots),
    ) {
        let mut slots =
            CallSlots::with_room(if self.longest.is_some() { CallSlots::MOST } else { SLOTS_OF_LONGEST });
        retell(self, &mut slots);
        let (track, self_time) = (task.track, task.self_time);
        let Some(longest) = &mut self.longest else {
            return self.bank.add_longest(&NewCall { track, length, self_time, slots: slots.slots() });
        };
        longest.add(Call { track, length, self_time, slots: slots.slots().into() });
        self.bank.floor.set(longest.floor());
    }

    pub(super) fn retell_slice(&self, slice: &Slice<'_>, out: &mut CallSlots) {
        let Slice { frame, ref notes, close, position, ref task } = *slice;
        let (retold, start) = (self.retold(task.named), Position(frame.position.get()));
        out.add_leaving(2, self.stack.notes(notes.clone()));
        if out.slots().len() < 2 {
            out.at(start).push_mark(retold.start(task.first_poll, task.start_is_lost));
        }
        let ending = match close {
            Close::Stop(ending) => ending,
            // On a task that is no poll, it says that the end is unknown.
            Close::Unknown => Ending::Pending,
            Close::WithParent | Close::StillOpen => return,
        };
        out.at(position).push_mark(retold.stop(start, ending, task.last_stop));
    }

    pub(super) fn retell_tracked(
        &self,
        tracked: Option<Tracked<'_>>,
        task: &Pending,
        outcome: Outcome,
        end: u64,
        out: &mut CallSlots,
    ) {
        let retold = self.retold(task.named);
        let description = tracked.into_iter().flat_map(Tracked::description);
        let ending = match outcome {
            Outcome::Finished => Ending::Returned,
            Outcome::Panicked => Ending::Panicked,
            _ => Ending::Pending,
        };
        if task.is_guard {
            out.at(task.position).push_mark(retold.start(task.first_poll, false));
            out.add_leaving(2, description);
            return out.at(task.position + 1).push_mark(retold.stop(task.position, ending, end));
        }
        let id = tracked.map_or(WorkId::new(task.track, task.position.0), Tracked::id);
        if task.has_first_tags {
            retold.declare(id, out.at(task.position));
            out.add_leaving(5, description);
        }
        let progress = Progress { id, polls: task.polls, first_poll: task.first_poll, busy: task.busy };
        // One that is pending is last seen at its last poll, and goes on until the trace ends.
        let time = if outcome.is_final() { end } else { task.last_stop };
        let ending = (outcome != Outcome::Cancelled).then_some(ending);
        retold.future_end(progress, ending, time, out.at(task.position));
    }
}
