//! A [`Why`] in full, as `perfmark why` prints it.

use super::Why;
use super::blame::{is_most_of, lasting_task};
use super::like_steps::{Group, group};
use super::step::{Piece, Step, StepKind};
use super::strands::Survey;
use super::text::verb;
use super::walk::Walk;
use crate::chunk::Outcome;
use crate::trace::model::RowId;
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Interval, Nanos};
use std::fmt;

impl Why<'_> {
    /// What the task that is responsible did meanwhile.
    fn meanwhile(&self, step: &Step<'_>) -> Option<String> {
        let (model, time) = (self.model(), step.piece.time);
        let task = lasting_task(model, step.piece.evidence.row()?, time)?;
        let own = model.extent(task);
        let shared = Interval { from: own.from.max(time.from), until: own.until.min(time.until) };
        let pieces = Walk::new(model, &Survey::of(model), task, shared).run(&Default::default());
        let main = group(model, &pieces).0.into_iter().max_by_key(|group| group.total)?;
        let longest = Some(pieces[main.longest]).filter(|piece| piece.kind != StepKind::Unknown)?;
        let (did, inner) = (verb(longest), longest.task);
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
        let is_alike = |first: RowId| {
            first != task
                && model.label(first).site == model.label(task).site
                && model.recording_of(first) == model.recording_of(task)
        };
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
            None => writeln!(f, "; there is no usual call to compare it with"),
        }
    }

    fn write_row(&self, f: &mut fmt::Formatter<'_>, group: &Group) -> fmt::Result {
        let step = &self.path[group.longest];
        let median = group.median.map_or("-".to_owned(), |median| median.to_string());
        let times = if group.calls > 1 { format!(" ×{}", human::count(group.calls)) } else { String::new() };
        let (at, chain) = (self.path[group.first].start, self.chain(step.piece.task, group.calls == 1));
        let process =
            self.other_process(step.piece.task).map_or(String::new(), |process| format!(" in {process}"));
        let place = step.task().site().location() + &process;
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
        let [shown, rest] = self.main_groups();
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
        self.recorded_trace_id().into_iter().try_for_each(|id| writeln!(f, "its trace id is {id:032x}"))?;
        self.notices().iter().try_for_each(|notice| writeln!(f, "({notice})"))
    }
}
