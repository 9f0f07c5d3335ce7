//! What the two Perfetto formats have in common: which tracks there are, what stands on them in
//! which order, and where arrows hang.

use crate::trace::model::{Kind, Model, NONE, RowId, Span, mark};
use crate::{Outcome, Thread, Trace, Value};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

/// The name of the instant that holds an arrow where no task can.
pub const LINK_NAME: &str = "link";

pub struct Process {
    pub pid: u32,
    pub name: String,
    pub clock: &'static str,
    /// The same in every file of this process, and different in any other's.
    pub salt: u64,
}

pub struct ThreadTrack {
    pub lane: usize,
    pub process: usize,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Copy)]
pub struct ArrowEnd {
    pub row: RowId,
    /// One for each arrow, so that a send can fan out.
    pub id: u64,
    pub outgoing: bool,
}

pub enum Step {
    Begin(RowId),
    End(u64),
    Instant(RowId),
    Counter(RowId),
}

pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub model: &'a Model,
    pub processes: Vec<Process>,
    pub threads: Vec<ThreadTrack>,
    /// By recording.
    process_of: Vec<usize>,
    /// By row.
    arrow_ends: Vec<ArrowEnd>,
}

/// Hands out each id as it is the first time, and a made-up one after that: Perfetto would join two
/// threads that had one id.
struct Ids {
    taken: HashSet<(usize, u32)>,
    /// Above all the true ones.
    spare: u32,
}

impl Ids {
    fn above(true_ids: impl Iterator<Item = u64>) -> Self {
        Self { taken: HashSet::new(), spare: true_ids.filter(|&id| id < 1 << 30).max().unwrap_or(0) as u32 }
    }

    fn take(&mut self, within: usize, id: u64) -> u32 {
        if (1..1 << 30).contains(&id) && self.taken.insert((within, id as u32)) {
            return id as u32;
        }
        self.spare += 1;
        self.spare
    }
}

impl<'a> Timeline<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let model = &*trace.model;
        let true_pids = || model.recordings.iter().map(|recording| recording.pid.into());
        let (mut pids, mut known, mut processes) = (Ids::above(true_pids()), HashMap::new(), Vec::new());
        let process_of: Vec<usize> = (model.recordings.iter())
            .map(|recording| {
                *known.entry(recording.identity()).or_insert_with(|| {
                    let salt = (recording.origin() ^ u64::from(recording.pid) << 40)
                        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
                    let clock = if recording.uses_counter { "clock: CPU counter" } else { "clock: OS" };
                    processes.push(Process {
                        pid: pids.take(0, recording.pid.into()),
                        name: recording.program.clone(),
                        clock,
                        salt,
                    });
                    processes.len() - 1
                })
            })
            .collect();

        let mut tids = Ids::above(
            trace
                .threads()
                .filter_map(|thread| thread.id())
                .chain(processes.iter().map(|process| process.pid.into())),
        );
        let place = |thread: Thread<'_>| {
            let process = process_of[model.lanes[thread.lane].recording];
            let tid = tids.take(process, thread.id().unwrap_or(0));
            let name = match thread.id() {
                Some(id) if id != u64::from(tid) && !thread.name().is_empty() => {
                    format!("{} (tid {id})", thread.name())
                }
                _ => thread.title(),
            };
            ThreadTrack { lane: thread.lane, process, tid, name }
        };
        let threads = trace.threads().map(place).collect();
        Self { trace, model, processes, threads, process_of, arrow_ends: arrow_ends(trace) }
    }

    /// Visits one thread's slices and instants in the order in which they happened.
    #[inline(always)]
    pub fn walk(
        &self,
        lane: usize,
        mut visit: impl FnMut(Step, &[ArrowEnd]) -> io::Result<()>,
    ) -> io::Result<()> {
        let rows = self.model.lanes[lane].rows.clone();
        let mut ends = &self.arrow_ends[self.arrow_ends.partition_point(|end| end.row < rows.start)..];
        let mut open: Vec<RowId> = Vec::new();
        for id in rows {
            let row = self.model.row(id);
            let here =
                ends.split_off(..ends.iter().take_while(|end| end.row == id).count()).unwrap_or_default();
            let step = match row.kind {
                Kind::Send | Kind::Receive if !here.is_empty() => Step::Instant(id),
                _ if !self.trace.scope.has(id) => continue,
                Kind::Slice => Step::Begin(id),
                Kind::Event => Step::Instant(id),
                Kind::Counter => Step::Counter(id),
                _ => continue,
            };
            while let Some(done) = open.pop_if(|slice| *slice >= row.parent.wrapping_add(1)) {
                visit(Step::End(self.model.row(done).end()), &[])?;
            }
            if row.kind == Kind::Slice {
                open.push(id);
            }
            visit(step, here)?;
        }
        open.into_iter().rev().try_for_each(|done| visit(Step::End(self.model.row(done).end()), &[]))
    }

    /// Whether a slice or instant has more to show than its name and source.
    #[inline(always)]
    pub fn has_args(&self, id: RowId) -> bool {
        let row = self.model.row(id);
        row.is(mark::HAS_TAGS | mark::LOST_START) || row.other != NONE || row.outcome != Outcome::Finished
    }

    /// The tags and flags of a slice or instant. Every poll has its future's tags.
    pub fn args(&self, id: RowId, mut visit: impl FnMut(&str, Value<'_>)) {
        let (row, span) = (self.model.row(id), self.model.span_of(id));
        self.model.tag_values(self.model.task_of(id)).for_each(|(key, value)| visit(key, value));
        let goes_on_elsewhere = span.is_some() && row.outcome == Outcome::Unfinished && !row.is(mark::OPEN);
        if row.outcome != Outcome::Finished && !goes_on_elsewhere {
            visit("perfmark_outcome", Value::Text(row.outcome.word()));
        }
        if row.is(mark::LOST_START) {
            visit("perfmark_start", Value::Text("lost"));
        }
        if span.is_some_and(|span| span.lost_tags) {
            visit("perfmark_tags", Value::Text("lost"));
        }
    }

    pub fn span_args(&self, span: &Span, mut visit: impl FnMut(&str, Value<'_>)) {
        self.model.tag_values(span.first).for_each(|(key, value)| visit(key, value));
        visit("perfmark_outcome", Value::Text(span.outcome.word()));
        visit("perfmark_busy_ns", Value::U64(span.busy));
        visit("perfmark_idle_ns", Value::U64((span.end - span.start).saturating_sub(span.busy)));
        visit("perfmark_polls", Value::U64(span.polls));
        if span.lost_tags {
            visit("perfmark_tags", Value::Text("lost"));
        }
    }

    pub fn process_of_row(&self, id: RowId) -> usize {
        self.process_of[self.model.lanes[self.model.lane_of(id)].recording]
    }

    /// The spans of each process and site, by start, each with the first row on which it has room.
    pub fn async_tracks(&self) -> BTreeMap<(usize, u32), Vec<(&'a Span, u32)>> {
        let mut tracks: BTreeMap<_, Vec<(&Span, u32)>> = BTreeMap::new();
        for (_, span) in self
            .model
            .spans
            .iter()
            .enumerate()
            .filter(|&(index, span)| span.needs_track() && self.trace.scope.has_span(index))
        {
            tracks
                .entry((self.process_of_row(span.first), self.model.label(span.first).site))
                .or_default()
                .push((span, 0));
        }
        tracks.values_mut().for_each(|spans| stack_up(spans));
        tracks
    }

    pub fn counter_value(&self, id: RowId) -> Option<Value<'a>> {
        self.model
            .tag_values(id)
            .map(|(_, value)| value)
            .find(|value| value.as_f64().is_some_and(f64::is_finite))
    }
}

fn stack_up(spans: &mut [(&Span, u32)]) {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;
    spans.sort_by_key(|(span, _)| span.start);
    let (mut busy, mut free) = (BinaryHeap::<Reverse<(u64, u32)>>::new(), BinaryHeap::new());
    for (span, level) in spans {
        while let Some(&Reverse((_, done))) = busy.peek().filter(|Reverse((end, _))| *end <= span.start) {
            busy.pop();
            free.push(Reverse(done));
        }
        *level = free.pop().map_or(busy.len() as u32, |Reverse(level)| level);
        busy.push(Reverse((span.end, *level)));
    }
}

/// An arrow hangs on the tasks themselves, so that selecting one shows it. But Perfetto points every
/// arrow away from the slice that starts first, so into an older task it ends on an instant.
fn arrow_ends(trace: &Trace) -> Vec<ArrowEnd> {
    let (model, mut ends) = (&*trace.model, Vec::new());
    for (id, (send, receive)) in (1..).zip(trace.arrows()) {
        let from = model.end_of_link(send);
        if let Some(to) =
            [model.end_of_link(receive), receive].into_iter().find(|&to| model.order(to) > model.order(from))
        {
            ends.extend([
                ArrowEnd { row: from, id, outgoing: true },
                ArrowEnd { row: to, id, outgoing: false },
            ]);
        }
    }
    ends.sort_by_key(|end| end.row);
    ends
}
