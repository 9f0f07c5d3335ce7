//! Which of the futures inside another it was waiting for.

use crate::chunk::Outcome;
use crate::trace::model::{Model, RowId, flag};
use crate::vocabulary::{Nanos, Order};
use std::collections::{HashMap, HashSet};

/// The sites whose futures lose a `select!` as a rule, such as a signal to shut down. Nobody waits for those.
pub struct Losers(HashSet<u32>);

/// How the futures of one site ended.
#[derive(Default)]
struct Ends {
    finished: usize,
    longest: Nanos,
    cancelled_after: Vec<Nanos>,
}

impl Ends {
    /// Those that a timeout cancels in an outage are all cancelled at the same age.
    fn are_those_of_a_loser(&mut self) -> bool {
        const FEW: usize = 5;
        let count = self.cancelled_after.len();
        self.cancelled_after.sort_unstable();
        count >= FEW && self.finished * 10 < count && self.cancelled_after[count / 2].0 < self.longest.0 / 2
    }
}

impl Losers {
    pub fn of(model: &Model) -> Self {
        let mut sites: HashMap<u32, Ends> = HashMap::new();
        for span in &model.spans {
            let ends = sites.entry(model.label(span.first).site).or_default();
            ends.longest = ends.longest.max(span.time.length());
            match span.outcome {
                Outcome::Cancelled => ends.cancelled_after.push(span.time.length()),
                Outcome::Finished => ends.finished += 1,
                _ => {}
            }
        }
        Self(
            sites
                .into_iter()
                .filter_map(|(site, mut ends)| ends.are_those_of_a_loser().then_some(site))
                .collect(),
        )
    }

    fn has(&self, model: &Model, future: RowId) -> bool {
        model.outcome(future) != Outcome::Finished && self.0.contains(&model.label(future).site)
    }
}

/// The futures that one future polled, and that stayed pending.
#[derive(Default)]
pub struct Awaited {
    /// By their starts.
    futures: Vec<RowId>,
    /// For each, the last to end of it and those before: of the ones that were not cancelled, and of all.
    last_to_end: Vec<[Option<RowId>; 2]>,
    /// By their starts, too. One that has given an item is not waited for until it is polled again.
    streams: Vec<RowId>,
}

impl Awaited {
    pub fn add(&mut self, future: RowId) {
        self.futures.push(future);
    }

    /// After the last is added, and before any question.
    pub fn finish(&mut self, model: &Model, losers: &Losers) {
        self.futures.order_by_key(|&future| (model.extent(future).from, future));
        self.futures.dedup();
        self.futures.retain(|&future| !losers.has(model, future));
        self.streams =
            self.futures.extract_if(.., |&mut task| model.row(task).has(flag::OF_STREAM)).collect();
        let later = |known: Option<RowId>, new: Option<RowId>| {
            known.into_iter().chain(new).max_by_key(|&future| model.extent(future).until)
        };
        let mut best = [None; 2];
        for &future in &self.futures {
            let was_needed = model.outcome(future) != Outcome::Cancelled;
            best = [later(best[0], was_needed.then_some(future)), later(best[1], Some(future))];
            self.last_to_end.push(best);
        }
    }

    /// Of the arms of a `join!`, it is the slowest; of those of a `select!`, the one that won.
    pub fn at(&self, model: &Model, time: Nanos) -> Option<RowId> {
        /// Of a loop's streams, only the latest few can still be open.
        const LATEST: usize = 16;
        let goes_on = |&future: &RowId| model.extent(future).until >= time;
        let is_asked = |&stream: &RowId| {
            let polls = model.rows_of_span(stream);
            let last = polls[..polls.partition_point(|&poll| model.row(poll).start < time)].last();
            last.is_some_and(|&poll| !model.row(poll).has(flag::HAS_ITEM))
        };
        let begun = &self.streams[..self.streams.partition_point(|&stream| model.extent(stream).from < time)];
        let streams = begun.iter().rev().take(LATEST).copied().filter(is_asked);
        self.begun_by(model, time).into_iter().flatten().flatten().chain(streams).find(goes_on)
    }

    /// Of those that began before `time`.
    pub fn last_to_end(&self, model: &Model, time: Nanos) -> Option<RowId> {
        self.begun_by(model, time)?[1]
    }

    fn begun_by(&self, model: &Model, time: Nanos) -> Option<[Option<RowId>; 2]> {
        let begun = self.futures.partition_point(|&future| model.extent(future).from < time);
        self.last_to_end[..begun].last().copied()
    }
}
