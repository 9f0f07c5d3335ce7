//! The public walker.

use super::mark::Place;
use super::{Generation, Mark, MarkList, Operation, UNKNOWN_TASK_NAME};
use crate::chunk::{Placed, Reader};
use crate::codec::MarkKind;
use crate::fold::{End, Fold, Visitor};
use crate::vocabulary::{Nanos, Order};
use std::borrow::Cow;

/// Which of a task's two marks the walker made up. Both of its callbacks get the same flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// The start was lost. It is made up at the oldest time that the task is known to have run.
    pub start: bool,
    /// No stop came in time. It is made up at the end of the walk, or at the end of the parent.
    pub end: bool,
}

/// Visits mark lists as balanced trees: every start has an end, and time never goes backwards.
///
/// Override the callbacks that you need, and call [`walk`](Self::walk).
#[allow(unused_variables)]
pub trait MarkListWalker {
    /// A generation begins. They come in ascending order.
    fn enter_generation(&mut self, generation: Generation) {}
    /// The generation ends.
    fn exit_generation(&mut self) {}
    /// The marks that one list has in this generation begin.
    fn enter_mark_list(&mut self, list: &MarkList) {}
    /// They end.
    fn exit_mark_list(&mut self) {}
    /// A task, or a poll of a future, starts.
    fn on_task_start(&mut self, mark: &Mark<'_>, unmatched: Unmatched) {}
    /// The innermost task ends.
    fn on_task_end(&mut self, mark: &Mark<'_>, unmatched: Unmatched) {}
    /// The true end of a task that outlived its parent, and was given a made-up end there.
    fn on_late_task_end(&mut self, mark: &Mark<'_>) {}
    /// An instant.
    fn on_event(&mut self, mark: &Mark<'_>) {}
    /// A tag, keyed or not. See [`Mark::is_attached`] for what it belongs to.
    fn on_attach_tag(&mut self, mark: &Mark<'_>) {}
    /// A link is sent or received.
    fn on_link(&mut self, mark: &Mark<'_>) {}
    /// A point on a counter track.
    fn on_counter(&mut self, mark: &Mark<'_>) {}
    /// A future is made with tags, or ends between two polls.
    fn on_future(&mut self, mark: &Mark<'_>) {}

    /// Walks the lists, generation by generation. Tasks that are still open end at `now`.
    ///
    /// A task is never torn apart: all that lies inside an outermost task comes in that task's
    /// generation, though each mark keeps its own.
    fn walk(&mut self, lists: &[MarkList], now: u64) {
        let mut steps: Vec<Step<'_>> = Vec::new();
        for (index, list) in lists.iter().enumerate() {
            let mut collector = Collector::new(list, index, Nanos(now), &mut steps);
            Fold::new().track(&list.track, Nanos::ZERO, &mut Reader::new(list.timebase), &mut collector);
        }
        steps.order_by_key(|step| (step.generation, step.list));
        for of_generation in steps.chunk_by(|a, b| a.generation == b.generation) {
            self.enter_generation(of_generation[0].generation);
            for of_list in of_generation.chunk_by(|a, b| a.list == b.list) {
                self.enter_mark_list(&lists[of_list[0].list]);
                of_list.iter().for_each(|step| step.tell(self));
                self.exit_mark_list();
            }
            self.exit_generation();
        }
    }
}

/// One call of a walker.
struct Step<'a> {
    /// That of the outermost task around it.
    generation: Generation,
    list: usize,
    role: Role,
    mark: Mark<'a>,
}

/// What the fold made of a mark.
#[derive(Clone, Copy)]
enum Role {
    Start(Unmatched),
    End(Unmatched),
    LateEnd,
    Other,
}

impl Step<'_> {
    fn tell<W: MarkListWalker + ?Sized>(&self, walker: &mut W) {
        let mark = &self.mark;
        match self.role {
            Role::Start(unmatched) => walker.on_task_start(mark, unmatched),
            Role::End(unmatched) => walker.on_task_end(mark, unmatched),
            Role::LateEnd => walker.on_late_task_end(mark),
            Role::Other => match mark.operation() {
                Operation::Event => walker.on_event(mark),
                Operation::Link => walker.on_link(mark),
                Operation::Counter => walker.on_counter(mark),
                Operation::Future => walker.on_future(mark),
                Operation::Allocations | Operation::TraceContext => {}
                _ => walker.on_attach_tag(mark),
            },
        }
    }
}

/// Keeps one list's fold as steps, since a start must be told whether its end is made up.
struct Collector<'a, 'b> {
    list: &'a MarkList,
    index: usize,
    now: Nanos,
    steps: &'b mut Vec<Step<'a>>,
    depth: usize,
    outermost_generation: Generation,
    /// Of the last mark that was not made up.
    last: Place,
}

impl<'a, 'b> Collector<'a, 'b> {
    fn new(list: &'a MarkList, index: usize, now: Nanos, steps: &'b mut Vec<Step<'a>>) -> Self {
        let generation = list.iter().next().map(|first| first.generation()).unwrap_or_default();
        let last = Place { generation: generation.get(), ..Place::default() };
        Self { list, index, now, steps, depth: 0, outermost_generation: generation, last }
    }

    fn mark_of(&mut self, placed: Placed<'_>) -> Mark<'a> {
        self.last = Place::of(placed, self.last.generation);
        Mark::new(Cow::Owned(placed.mark.slots().to_vec()), &self.list.track.sites, self.last)
    }

    fn push(&mut self, role: Role, mark: Mark<'a>) {
        if self.depth == 0 && !mark.is_attached() {
            self.outermost_generation = mark.generation();
        }
        self.steps.push(Step { generation: self.outermost_generation, list: self.index, role, mark });
    }
}

fn named(mark: Mark<'_>) -> Mark<'_> {
    if mark.name().is_some() { mark } else { mark.with_name(UNKNOWN_TASK_NAME) }
}

impl Visitor for Collector<'_, '_> {
    /// The index of its start's step.
    type Task = usize;

    fn start(&mut self, start: Placed<'_>) -> usize {
        let is_lost = start.mark.kind() == MarkKind::LostStart;
        let mark = self.mark_of(start);
        self.push(
            Role::Start(Unmatched { start: is_lost, end: false }),
            if is_lost { named(mark) } else { mark },
        );
        self.depth += 1;
        self.steps.len() - 1
    }

    fn end(&mut self, start: usize, end: End<'_>) {
        let start_is_lost = self.steps[start].mark.view().kind() == MarkKind::LostStart;
        let unmatched = Unmatched { start: start_is_lost, end: !matches!(end, End::Stop(_)) };
        self.steps[start].role = Role::Start(unmatched);
        let mark = match end {
            End::Stop(stop) => self.mark_of(stop),
            _ => {
                let start = &self.steps[start].mark;
                let mut stop =
                    named(start.with_slots(start.view().made_up_stop(start.place.position.low_half())));
                stop.place.time =
                    if let End::StillOpen(_) = end { self.last.time.max(self.now) } else { end.time() };
                stop
            }
        };
        self.push(Role::End(unmatched), mark);
        self.depth -= 1;
    }

    fn late_stop(&mut self, _: usize, stop: Placed<'_>) {
        let mark = self.mark_of(stop);
        self.push(Role::LateEnd, mark);
    }

    fn other(&mut self, placed: Placed<'_>) {
        let mark = self.mark_of(placed);
        self.push(Role::Other, mark);
    }
}
