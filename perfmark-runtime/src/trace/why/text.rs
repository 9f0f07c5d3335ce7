//! A [`Why`] in words.

use super::Why;
use super::baseline::{Group, group};
use super::blame::{is_most_of, lasting_task};
use super::step::{Doubt, Evidence, Piece, Step, StepKind};
use super::strands::Links;
use super::walk::Walk;
use crate::chunk::Outcome;
use crate::trace::Thread;
use crate::trace::model::{Model, RowId, flag};
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::fmt::{self, Write};

/// The table has so many rows at most, and none for less than this share of the call.
const ROWS: usize = 12;
const SMALLEST_SHARE: u64 = 200;
/// A task is named with at most so many of those around it.
const DEEPEST: usize = 5;

fn verb(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Running => "ran",
        StepKind::Blocked => "was blocked",
        StepKind::Preempted => "had no CPU",
        StepKind::Waiting => "waited",
        StepKind::Ready => "was woken but not polled",
        StepKind::Queued => "was queued",
        StepKind::Unknown => "is not covered by the trace",
    }
}

impl Why<'_> {
    /// One sentence that names the cause.
    pub fn sentence(&self) -> String {
        let (cause, count) = (self.cause(), self.groups[self.cause].count);
        let subject = if cause.kind() == StepKind::Unknown { "" } else { "it " };
        let place = if cause.kind() == StepKind::Queued { "for" } else { "in" };
        let is_usual = self.median.is_some_and(|median| self.time.length() <= median)
            && self.task.outcome() == Outcome::Finished
            && !self.task.start_is_lost();
        let mut text = format!(
            "{}{} of that {subject}{} {place} {}",
            if is_usual { "it was no slower than usual; " } else { "" },
            cause.total,
            verb(cause.kind()),
            self.chain(cause.piece.task)
        );
        let steps = (count > 1).then(|| human::counted(count, "step"));
        let median = cause.median.map(|median| format!("median {median}"));
        let figures: Vec<String> = steps.into_iter().chain(median).collect();
        if !figures.is_empty() {
            _ = write!(text, " ({})", figures.join(", "));
        }
        if let Some(reason) = self.reason(cause) {
            // The others may have had other reasons.
            let is_all =
                is_most_of(cause.piece.time.length(), Interval { from: Nanos::ZERO, until: cause.total });
            _ = write!(text, "{} {reason}", if is_all { "," } else { ", the longest time" });
        }
        cause.doubt().inspect(|doubt| _ = write!(text, "; {doubt}"));
        text
    }

    /// What to know before trusting it, and what a setting would add.
    pub fn notices(&self) -> Vec<String> {
        let model = self.model();
        let recording = &model.recordings[model.recording_of(self.task.id)];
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
        let lost = (has_lost_much(StepKind::Unknown) || has(Doubt::LostPolls))
            .then(|| "marks of the call were lost; a larger PERFMARK_BUFFER would keep more".into());
        let early =
            self.task.start_is_lost().then(|| "its start is lost, so the path is only its last part".into());
        let is_off = |off: &crate::fold::OffTime| off.time.touches(self.time);
        let off = model.coverage.off_times(model.recording_of(self.task.id)).iter().any(is_off);
        let off = off.then(|| "some sites were switched off, so their time counts as their callers'".into());
        [early, lost, off, scheduler].into_iter().flatten().collect()
    }

    fn model(&self) -> &Model {
        &self.task.trace.model
    }

    fn total_of(&self, kind: StepKind) -> Nanos {
        self.groups
            .iter()
            .filter(|group| self.path[group.first].kind() == kind)
            .map(|group| group.total)
            .sum()
    }

    fn name(&self, row: RowId) -> String {
        let task = self.model().task_of(row);
        format!("{}{}", Printable(&self.model().label(task).name), self.task.trace.tags_text(task))
    }

    /// The tasks from the call down to this one.
    fn chain(&self, task: RowId) -> String {
        let model = self.model();
        let outer = |&task: &RowId| model.parent_task(task).filter(|_| task != self.task.id);
        let mut tasks: Vec<RowId> = std::iter::successors(Some(task), outer).collect();
        if tasks.last() != Some(&self.task.id) {
            tasks.truncate(1);
        }
        let mut names: Vec<String> =
            tasks.iter().map(|&task| Printable(&model.label(task).name).to_string()).collect();
        if names.len() > DEEPEST {
            names.splice(DEEPEST - 2..names.len() - 1, ["…".to_owned()]);
        }
        names.reverse();
        names.join(" > ")
    }

    fn thread(&self, track: usize) -> String {
        let thread = Thread { model: self.model(), track };
        let id =
            thread.id().filter(|_| !thread.name().is_empty()).map_or(String::new(), |id| format!(" ({id})"));
        format!("{}{id}", Printable(&thread.title()))
    }

    /// Why a step lasted, as the end of a sentence.
    fn reason(&self, step: &Step<'_>) -> Option<String> {
        let (model, Piece { kind, evidence, time, task, doubt }) = (self.model(), step.piece);
        let thread_of = |row| self.thread(model.track_of(row));
        Some(match evidence {
            Evidence::WokenIn(slice) => format!("until {} woke it", self.name(slice)),
            Evidence::PassedOn { slice, ahead: 1 } => {
                format!("until {} woke the one ahead of it", self.name(slice))
            }
            Evidence::PassedOn { slice, ahead } => {
                format!(
                    "until {} woke the first of {} ahead of it",
                    self.name(slice),
                    human::count(ahead.into())
                )
            }
            Evidence::Outlasted(task) => format!("until {} had ended", self.name(task)),
            Evidence::Behind { slice, .. } if kind == StepKind::Waiting && doubt != Some(Doubt::NoWake) => {
                format!("while {} held {}, the thread that then woke it", self.name(slice), thread_of(slice))
            }
            Evidence::Behind { slice, count: 1 } => {
                format!("behind {} on {}", self.name(slice), thread_of(slice))
            }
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
                let mut throttles = model.throttles(model.recording_of(task));
                throttles
                    .any(|(seen, _)| seen.touches(time))
                    .then(|| "as its cgroup had used up its CPU quota".to_owned())?
            }
            Evidence::None => return None,
        })
    }

    /// What the task that is responsible did meanwhile.
    fn meanwhile(&self, step: &Step<'_>) -> Option<String> {
        let (model, time) = (self.model(), step.piece.time);
        let task = lasting_task(model, step.piece.evidence.row()?, time)?;
        let own = model.extent(task);
        let shared = Interval { from: own.from.max(time.from), until: own.until.min(time.until) };
        let pieces = Walk::new(model, &Links::of(model), task, shared).run();
        let main = group(model, &pieces).0.into_iter().max_by_key(|group| group.total)?;
        let Piece { kind, task: inner, doubt, .. } = pieces[main.longest];
        let did = match (kind, doubt) {
            (StepKind::Unknown, _) => return None,
            (StepKind::Running, Some(Doubt::NoScheduler)) => "spent",
            _ => verb(kind),
        };
        let place = if inner == task {
            String::new()
        } else {
            format!(" in {}", Printable(&model.label(inner).name))
        };
        Some(format!("meanwhile {} {did} {}{place}", self.name(task), main.total))
    }

    /// How many other tasks of the cause's site lasted for most of its time.
    fn others_in_cause(&self) -> u64 {
        let (model, Piece { task, time, .. }) = (self.model(), self.cause().piece);
        let is_alike = |first: RowId| first != task && model.label(first).site == model.label(task).site;
        let spans = model.spans.iter().filter(|span| is_alike(span.first));
        spans.filter(|span| is_most_of(span.time.shared_with(time), time)).count() as u64
    }

    fn write_headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (length, outcome) = (self.time.length(), self.task.outcome());
        let at_least =
            if self.task.start_is_lost() || outcome == Outcome::Unknown { "at least " } else { "" };
        write!(f, "{}", self.name(self.task.id))?;
        match outcome {
            Outcome::Unfinished => write!(f, " has not ended after {at_least}{length}")?,
            Outcome::Cancelled => write!(f, " was cancelled after {at_least}{length}")?,
            Outcome::Panicked => write!(f, " panicked after {at_least}{length}")?,
            _ => write!(f, " took {at_least}{length}")?,
        }
        if self.task.nanos() < length {
            write!(f, " from its link")?;
        }
        match self.median {
            Some(median) => writeln!(f, "; its median is {median}"),
            None => writeln!(f, "; there is no other call to compare it with"),
        }
    }

    fn write_row(&self, f: &mut fmt::Formatter<'_>, group: &Group) -> fmt::Result {
        let step = &self.path[group.longest];
        let median = group.median.map_or("-".to_owned(), |median| median.to_string());
        let times = if group.count > 1 { format!(" ×{}", human::count(group.count)) } else { String::new() };
        let (at, chain) = (self.path[group.first].start, self.chain(step.piece.task));
        let place = step.task().site().location();
        let row = format!(
            "{at:>8} {:>8} {median:>8}  {:9}  {chain}{times}  {}",
            group.total,
            step.kind(),
            Printable(&place)
        );
        writeln!(f, "{}", row.trim_end())?;
        let is_large = group.total.0 >= self.time.length().0 / 10;
        let details = self.reason(step).into_iter().chain(is_large.then(|| self.meanwhile(step)).flatten());
        details.into_iter().try_for_each(|detail| writeln!(f, "{:41}{detail}", ""))
    }
}

impl fmt::Display for Why<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_headline(f)?;
        writeln!(f, "{}\n\n{:>8} {:>8} {:>8}", self.sentence(), "at", "took", "median")?;
        let mut shown: Vec<usize> = (0..self.groups.len()).collect();
        shown.sort_by_key(|&index| (index != self.cause, std::cmp::Reverse(self.groups[index].total)));
        let is_large = |&&index: &&usize| {
            index == self.cause || self.groups[index].total.0 >= self.time.length().0 / SMALLEST_SHARE
        };
        let rest = shown.split_off(shown.iter().take(ROWS).take_while(is_large).count());
        shown.sort_unstable();
        shown.iter().try_for_each(|&index| self.write_row(f, &self.groups[index]))?;
        if !rest.is_empty() {
            let total: Nanos = rest.iter().map(|&index| self.groups[index].total).sum();
            let steps =
                human::counted(rest.iter().map(|&index| self.groups[index].count).sum(), "short step");
            writeln!(f, "{:8} {total:>8} {:8}  in {steps}", "", "")?;
        }
        if let (StepKind::Waiting | StepKind::Ready, others @ 1..) =
            (self.cause().kind(), self.others_in_cause())
        {
            let (others, name) =
                (human::counted(others, "other call"), Printable(self.cause().task().site().name()));
            writeln!(f, "{others} of {name} lasted through most of that time too")?;
        }
        self.notices().iter().try_for_each(|notice| writeln!(f, "({notice})"))
    }
}
