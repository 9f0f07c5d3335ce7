//! The public walker.

use super::repair::walk_list;
use crate::storage::{Generation, Mark, MarkList, Operation};

/// The name of a task whose start is lost and whose stop has none.
pub const UNKNOWN_TASK_NAME: &str = "(unknown)";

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
        let mut runs: Vec<(Generation, usize, Step, Mark<'_>)> = Vec::new();
        for (index, list) in lists.iter().enumerate() {
            let (mut open, mut generation): (Vec<usize>, _) = (Vec::new(), Generation::default());
            walk_list(list, now, |step, mark| {
                if open.is_empty() && !mark.is_attached() {
                    generation = mark.generation();
                }
                match step {
                    Step::Start(_) => open.push(runs.len()),
                    Step::End(unmatched) => {
                        open.pop().into_iter().for_each(|start| runs[start].2 = Step::Start(unmatched))
                    }
                    _ => {}
                }
                runs.push((generation, index, step, mark.clone()));
            });
        }
        runs.sort_by_key(|&(generation, list, ..)| (generation, list));
        for generation in runs.chunk_by(|a, b| a.0 == b.0) {
            self.enter_generation(generation[0].0);
            for list in generation.chunk_by(|a, b| a.1 == b.1) {
                self.enter_mark_list(&lists[list[0].1]);
                list.iter().for_each(|(_, _, step, mark)| step.tell(self, mark));
                self.exit_mark_list();
            }
            self.exit_generation();
        }
    }
}

/// What the repair made of a mark.
#[derive(Clone, Copy)]
pub enum Step {
    /// Whether the end will be made up is not known yet.
    Start(Unmatched),
    End(Unmatched),
    LateEnd,
    Other,
}

impl Step {
    #[inline(always)]
    pub fn tell<W: MarkListWalker + ?Sized>(self, walker: &mut W, mark: &Mark<'_>) {
        match self {
            Self::Start(unmatched) => walker.on_task_start(mark, unmatched),
            Self::End(unmatched) => walker.on_task_end(mark, unmatched),
            Self::LateEnd => walker.on_late_task_end(mark),
            Self::Other => match mark.operation() {
                Operation::Event => walker.on_event(mark),
                Operation::Link => walker.on_link(mark),
                Operation::Counter => walker.on_counter(mark),
                Operation::Future => walker.on_future(mark),
                _ => walker.on_attach_tag(mark),
            },
        }
    }
}
