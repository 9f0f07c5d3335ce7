//! The sentence of a [`Why`], and its notices.

use super::Why;
use super::blame::is_most_of;
use super::queue::ahead_of_waker;
use super::step::{Doubt, Evidence, Piece, Step, StepKind};
use crate::chunk::Outcome;
use crate::trace::Task;
use crate::trace::Thread;
use crate::trace::model::{Model, RowId, flag};
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::fmt::Write;

/// A task is named with at most so many of those around it.
const DEEPEST: usize = 5;

pub fn verb(Piece { kind, doubt, .. }: Piece) -> &'static str {
    match kind {
        StepKind::Running if doubt == Some(Doubt::NoScheduler) => "spent",
        StepKind::Running => "ran",
        StepKind::Blocked => "was blocked",
        StepKind::Preempted => "had no CPU",
        StepKind::Waiting => "waited",
        StepKind::Ready => "was woken but not polled",
        StepKind::Queued => "was queued",
        StepKind::Unknown => "is not covered by the trace",
    }
}

fn first_of(ahead: u32) -> String {
    match ahead {
        1 => "the one that waited ahead of it".to_owned(),
        _ => format!("the first of the {} that waited ahead of it", human::count(ahead.into())),
    }
}

impl Why<'_> {
    /// One sentence that names the cause.
    pub fn sentence(&self) -> String {
        let (cause, calls) = (self.cause(), self.groups[self.cause].calls);
        let subject = if cause.kind() == StepKind::Unknown { "" } else { "it " };
        let place = if cause.kind() == StepKind::Queued { "for" } else { "in" };
        let is_usual = self.median.is_some_and(|median| self.time.length() <= median)
            && self.task.outcome() == Outcome::Finished
            && !self.task.start_is_lost();
        // The like steps may be of other tasks, and have had other reasons.
        let whole = Interval { from: Nanos::ZERO, until: cause.total };
        let is_all = is_most_of(cause.piece.time.length(), whole);
        // Preemption cuts one task's step into several.
        let own = self
            .path
            .iter()
            .filter(|step| step.piece.task == cause.piece.task && step.kind() == cause.kind());
        let is_one_task = is_most_of(own.map(|step| step.piece.time.length()).sum(), whole);
        let mut text = format!(
            "{}{} of that {subject}{} {place} {}{}{}",
            if is_usual { "it was no slower than usual; " } else { "" },
            cause.total,
            verb(cause.piece),
            self.chain(cause.piece.task, is_one_task || calls == 1),
            self.other_process(cause.piece.task).map_or(String::new(), |process| format!(", in {process}")),
            if is_all && self.was_cancelled_inside(cause.piece.task) { ", which was cancelled" } else { "" },
        );
        let calls = (calls > 1).then(|| human::counted(calls, "call"));
        let median = cause.median.map(|median| format!("median {median}"));
        let figures: Vec<String> = calls.into_iter().chain(median).collect();
        if !figures.is_empty() {
            _ = write!(text, " ({})", figures.join(", "));
        }
        if let Some(reason) = self.reason(cause) {
            _ = write!(text, "{} {reason}", if is_all { "," } else { ", the longest time" });
        }
        cause.doubt().inspect(|doubt| _ = write!(text, "; {doubt}"));
        text
    }

    /// What to know before trusting it, and what a setting would add.
    pub fn notices(&self) -> Vec<String> {
        let model = self.model();
        let recording = &model.recordings[model.recording_of(self.cause().piece.task)];
        let has = |doubt| self.path.iter().any(|step| step.piece.doubt == Some(doubt));
        let has_lost_much = |kind| self.total_of(kind).0 > self.time.length().0 / 20;
        let lacks_scheduler = has(Doubt::NoScheduler) || has(Doubt::Sampled);
        let scheduler = match &recording.causes {
            None if recording.keeping.is_black_box => Some("a black box does not tell when its threads ran".into()),
            None => Some(
                "PERFMARK_CAUSES=on would tell running from blocked and preempted, waiting from ready, and who \
                 woke a future"
                    .into(),
            ),
            Some(causes) if lacks_scheduler => {
                causes.say_shortfall().or(Some("the scheduler's record does not cover all of the call".into()))
            }
            Some(_) => None,
        };
        let lost = (has_lost_much(StepKind::Unknown) && !has(Doubt::LeftOut) || has(Doubt::LostPolls))
            .then(|| "marks of the call were lost; a larger PERFMARK_BUFFER would keep more".into());
        let early =
            self.task.start_is_lost().then(|| "its start is lost, so the path is only its last part".into());
        let is_off = |off: &crate::fold::OffTime| off.time.touches(self.time);
        let off = model.coverage.off_times(model.recording_of(self.task.id)).iter().any(is_off);
        let off = off.then(|| "some sites were switched off, so their time counts as their callers'".into());
        let slept = (self.cause().piece.evidence == Evidence::WakerSlept).then(|| {
            "the thread that woke it had slept meanwhile; it would look the same had untraced code blocked it".into()
        });
        let own = [self.say_what_else_went_on(), early, lost, off, slept, scheduler].into_iter().flatten();
        self.say_of_other_processes().iter().map(|notice| Printable(notice).to_string()).chain(own).collect()
    }

    /// No wake tells what a call that never ended was waiting for, but its own linked work is the first place to look.
    fn say_what_else_went_on(&self) -> Option<String> {
        let is_open = |task: &Task<'_>| task.outcome() == Outcome::Unfinished;
        let last = self.path.last().filter(|last| last.kind() != StepKind::Running && is_open(&self.task))?;
        let is_elsewhere = |task: &Task<'_>| task.polls() == 0 && task.thread() != last.task().thread();
        let inner = self.task.descendants().filter(is_open).filter(is_elsewhere).last()?;
        let chain = self.chain(inner.id, true);
        Some(format!("its work on another thread had not ended either: {chain}, after {}", inner.nanos()))
    }

    pub(super) fn model(&self) -> &Model {
        &self.task.trace.model
    }

    fn total_of(&self, kind: StepKind) -> Nanos {
        self.groups
            .iter()
            .filter(|group| self.path[group.first].kind() == kind)
            .map(|group| group.total)
            .sum()
    }

    pub(super) fn name(&self, row: RowId) -> String {
        let task = self.model().task_of(row);
        format!("{}{}", Printable(&self.model().label(task).name), self.task.trace.tags_text(task))
    }

    /// The same, with the nearest task around it that has tags if it has none itself.
    fn name_in_context(&self, row: RowId) -> String {
        let model = self.model();
        let mut outwards = std::iter::successors(Some(model.task_of(row)), |&task| model.parent_task(task));
        match outwards
            .find(|&task| !model.tags_of(task).is_empty())
            .filter(|&task| task != model.task_of(row))
        {
            Some(tagged) => format!("{} in {}", self.name(row), self.name(tagged)),
            None => self.name(row),
        }
    }

    fn was_cancelled_inside(&self, task: RowId) -> bool {
        self.model().outcome(task) == Outcome::Cancelled && self.task.outcome() != Outcome::Cancelled
    }

    /// The tasks from the call down to this one.
    pub(super) fn chain(&self, task: RowId, with_tags: bool) -> String {
        let model = self.model();
        let outer = |&task: &RowId| model.outer_task(task).filter(|_| task != self.task.id);
        let mut tasks: Vec<RowId> = std::iter::successors(Some(task), outer).collect();
        if tasks.last() != Some(&self.task.id) {
            tasks.truncate(1);
        }
        let has_tags = |&task: &RowId| with_tags && task != self.task.id && !model.tags_of(task).is_empty();
        let tagged = tasks.iter().copied().find(has_tags);
        let name = |task| match tagged == Some(task) {
            true => self.name(task),
            false => Printable(&model.label(task).name).to_string(),
        };
        let mut names: Vec<String> = tasks.into_iter().map(name).collect();
        if names.len() > DEEPEST {
            names.splice(DEEPEST - 2..names.len() - 1, ["…".to_owned()]);
        }
        names.reverse();
        names.join(" > ")
    }

    /// The process of a task, unless it is the call's own.
    pub(super) fn other_process(&self, task: RowId) -> Option<String> {
        let [own, other] = [self.task.id, task].map(|task| self.model().recording_of(task));
        (own != other).then(|| format!("process {}", Printable(&self.model().process_title(other))))
    }

    fn thread(&self, track: usize) -> String {
        let thread = Thread { model: self.model(), track };
        let id =
            thread.id().filter(|_| !thread.name().is_empty()).map_or(String::new(), |id| format!(" ({id})"));
        format!("{}{id}", Printable(&thread.title()))
    }

    /// Why a step lasted, as the end of a sentence.
    pub(crate) fn reason(&self, step: &Step<'_>) -> Option<String> {
        let (model, Piece { kind, evidence, time, task, doubt }) = (self.model(), step.piece);
        let thread_of = |row| self.thread(model.track_of(row));
        let name = |row| self.name_in_context(row);
        Some(match evidence {
            Evidence::WokenIn(slice) => match ahead_of_waker(model, slice, time) {
                Some(Evidence::After { task, count }) => {
                    format!("until {} woke it, which came after {}", name(slice), self.jobs(task, count))
                }
                _ => format!("until {} woke it", name(slice)),
            },
            Evidence::PassedOn { slice, ahead } => format!("until {} woke {}", name(slice), first_of(ahead)),
            Evidence::PassedOnFromNowhere { first, ahead } => {
                format!("until a timer or untraced code woke {}, {}", first_of(ahead), name(first))
            }
            Evidence::After { task, count } => format!("behind {}", self.jobs(task, count)),
            Evidence::TakenBy(slice) => format!("until {} got to it", name(slice)),
            Evidence::Outlasted(task) => format!("until {} had ended", name(task)),
            Evidence::Replied(task) => format!("after {} had ended", Printable(&model.label(task).name)),
            Evidence::Behind { slice, .. } if kind == StepKind::Waiting && doubt != Some(Doubt::NoWake) => {
                format!("while {} held {}, the thread that then woke it", name(slice), thread_of(slice))
            }
            Evidence::Behind { slice, count: 1 } => format!("behind {} on {}", name(slice), thread_of(slice)),
            Evidence::Behind { slice, count } => {
                let what = if model.row(slice).has(flag::ASYNC) { "poll" } else { "call" };
                let (all, name) = (human::counted(count.into(), what), Printable(&model.label(slice).name));
                format!("behind {all} of {name} on {}", thread_of(slice))
            }
            Evidence::ThreadWas { state, track } => {
                let did = match state {
                    ThreadState::Running => "ran untraced code",
                    ThreadState::Blocked => "slept outside any task, idle or in untraced code",
                    ThreadState::Preempted => "had no CPU",
                };
                format!("while {} {did}", self.thread(track as usize))
            }
            Evidence::None if kind == StepKind::Preempted => {
                let throttles =
                    model.throttles(model.recording_of(task)).filter(|(seen, _)| seen.touches(time));
                is_most_of(throttles.map(|(_, amount)| amount).sum(), time)
                    .then(|| "as its cgroup had used up its CPU quota".to_owned())?
            }
            Evidence::None | Evidence::WakerSlept => return None,
        })
    }

    fn jobs(&self, longest: RowId, count: u32) -> String {
        let name = Printable(&self.model().label(longest).name);
        if count == 1 {
            self.name(longest)
        } else {
            format!("{} of {name}", human::counted(count.into(), "call"))
        }
    }
}
