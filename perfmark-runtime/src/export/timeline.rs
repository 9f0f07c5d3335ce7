//! What the two Perfetto formats have in common: which tracks there are, what stands on them in
//! which order, and where arrows hang.

use crate::chunk::{Outcome, Recording};
use crate::trace::model::{Kind, Model, NONE, Row, RowId, Span, flag};
use crate::trace::{Thread, Trace};
use crate::vocabulary::{Nanos, Value};
use std::collections::{BTreeMap, HashSet};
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
    pub track: usize,
    pub process: usize,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Copy)]
pub struct ArrowEnd {
    pub row: RowId,
    /// One for each arrow, so that a send can fan out.
    pub id: u64,
    /// The index of the process that it starts in.
    pub sender: u32,
    pub outgoing: bool,
}

pub enum Step {
    Begin(RowId),
    End(RowId),
    Instant(RowId),
    Counter(RowId),
}

pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub model: &'a Model,
    /// By recording.
    pub processes: Vec<Process>,
    pub threads: Vec<ThreadTrack>,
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
        let mut pids = Ids::above(model.recordings.iter().map(|recording| recording.pid.into()));
        let process = |recording: &Recording| {
            let (pid, began) = recording.identity();
            Process {
                pid: pids.take(0, pid.into()),
                name: recording.name().to_owned(),
                clock: if recording.uses_counter { "clock: CPU counter" } else { "clock: OS" },
                salt: (began.0 ^ u64::from(pid) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15),
            }
        };
        let processes: Vec<Process> = model.recordings.iter().map(process).collect();

        let threads: Vec<Thread<'_>> = trace.threads().collect();
        let pids = processes.iter().map(|process| process.pid.into());
        let mut tids = Ids::above(threads.iter().filter_map(Thread::id).chain(pids));
        let place = |thread: Thread<'_>| {
            let process = model.tracks[thread.track].recording;
            let tid = tids.take(process, thread.id().unwrap_or(0));
            let name = match thread.id() {
                Some(id) if id != u64::from(tid) && !thread.name().is_empty() => {
                    format!("{} (tid {id})", thread.name())
                }
                _ => thread.title(),
            };
            ThreadTrack { track: thread.track, process, tid, name }
        };
        let threads = threads.into_iter().map(place).collect();
        Self { trace, model, processes, threads, arrow_ends: arrow_ends(trace) }
    }

    /// Visits one thread's slices and instants in the order in which they happened.
    #[inline(always)]
    pub fn walk(
        &self,
        track: usize,
        mut visit: impl FnMut(Step, &[ArrowEnd]) -> io::Result<()>,
    ) -> io::Result<()> {
        let rows = self.model.tracks[track].rows.clone();
        let mut ends = &self.arrow_ends[self.arrow_ends.partition_point(|end| end.row < rows.start)..];
        let mut open: Vec<RowId> = Vec::new();
        for id in self.trace.scope.rows.within(rows).flatten() {
            let row = self.model.row(id);
            let here =
                ends.split_off(..ends.iter().take_while(|end| end.row <= id).count()).unwrap_or_default();
            let step = match row.kind {
                Kind::Slice => Step::Begin(id),
                Kind::Event => Step::Instant(id),
                Kind::Counter => Step::Counter(id),
                Kind::Send | Kind::Receive if !here.is_empty() => Step::Instant(id),
                Kind::Send | Kind::Receive | Kind::SpanEnd => continue,
            };
            while let Some(done) = open.pop_if(|slice| !self.model.is_around(*slice, row)) {
                visit(Step::End(done), &[])?;
            }
            if row.kind == Kind::Slice {
                open.push(id);
            }
            visit(step, here)?;
        }
        open.into_iter().rev().try_for_each(|done| visit(Step::End(done), &[]))
    }

    /// Whether a slice or instant has more to show than its name and source.
    #[inline(always)]
    pub fn has_args(&self, id: RowId) -> bool {
        let row = self.model.row(id);
        row.has(flag::HAS_TAGS | flag::LOST_START | flag::HAS_MISSING_TIME)
            || row.other != NONE
            || row.outcome != Outcome::Finished
    }

    /// The tags and flags of a slice or instant. A future's tags are only on its first slice.
    pub fn args(&self, id: RowId, mut visit: impl FnMut(&str, Value<'_>)) {
        let row = self.model.row(id);
        self.model.tag_values(id).for_each(|(key, value)| visit(key, value));
        let goes_on_elsewhere =
            row.span().is_some() && row.outcome == Outcome::Unfinished && !row.has(flag::OPEN);
        if row.outcome != Outcome::Finished && !goes_on_elsewhere {
            visit("perfmark_outcome", Value::Text(row.outcome.word()));
        }
        if row.has(flag::LOST_START) {
            visit("perfmark_start", Value::Text("lost"));
        }
        if let Some(ready) = self.model.ready_before(id) {
            visit("perfmark_ready_ns", Value::U64(ready.0));
            self.model
                .waking_task(id)
                .inspect(|&task| visit("perfmark_woken_by", Value::Text(&self.model.label(task).name)));
        }
        if self.model.is_task(id) {
            self.losses_of_task(id, visit);
        }
    }

    pub fn span_args(&self, span: &Span, mut visit: impl FnMut(&str, Value<'_>)) {
        self.model.tag_values(span.first).for_each(|(key, value)| visit(key, value));
        visit("perfmark_outcome", Value::Text(span.outcome.word()));
        visit("perfmark_busy_ns", Value::U64(span.busy.0));
        visit("perfmark_idle_ns", Value::U64((span.time.length() - span.busy).0));
        self.model.ready_time(span.first).inspect(|ready| visit("perfmark_ready_ns", Value::U64(ready.0)));
        visit("perfmark_polls", Value::U64(span.true_polls()));
        if span.lost_start {
            visit("perfmark_start", Value::Text("lost"));
        }
        self.losses_of_task(span.first, visit);
    }

    fn losses_of_task(&self, task: RowId, mut visit: impl FnMut(&str, Value<'_>)) {
        if self.model.tags_are_lost(task) && !self.model.start_is_lost(task) {
            visit("perfmark_tags", Value::Text("lost"));
        }
        if let lost @ Nanos(1..) = self.model.lost_time(task) {
            visit("perfmark_lost_ns", Value::U64(lost.0));
        }
    }

    /// The spans of each process and site, by start, each with the first row on which it has room.
    pub fn async_tracks(&self) -> BTreeMap<(usize, u32), Vec<(&'a Span, u32)>> {
        let mut tracks: BTreeMap<_, Vec<(&Span, u32)>> = BTreeMap::new();
        for span in self.trace.spans().into_iter().filter(|span| span.needs_track()) {
            tracks
                .entry((self.model.recording_of(span.first), self.model.label(span.first).site))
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
    spans.sort_by_key(|(span, _)| (span.time.from, span.first));
    let (mut busy, mut free) = (BinaryHeap::<Reverse<(Nanos, u32)>>::new(), BinaryHeap::new());
    for (span, level) in spans {
        while let Some(&Reverse((_, done))) = busy.peek().filter(|Reverse((end, _))| *end <= span.time.from) {
            busy.pop();
            free.push(Reverse(done));
        }
        *level = free.pop().map_or(busy.len() as u32, |Reverse(level)| level);
        busy.push(Reverse((span.time.until, *level)));
    }
}

/// An arrow hangs on the tasks themselves, so that selecting one shows it. But Perfetto points every
/// arrow away from the slice that starts first, so into an older task it ends on an instant.
fn arrow_ends(trace: &Trace) -> Vec<ArrowEnd> {
    let model = &*trace.model;
    let of_links = trace
        .arrows()
        .into_iter()
        .map(|(send, receive)| (model.end_of_link(send), [model.end_of_link(receive), receive]));
    let of_calls = trace.remote_calls().map(|call| {
        let [from, to] = call.slices;
        // The slice of the send may be lost, and a later one only repeat it.
        let from = if model.order(from) < model.order(to) { from } else { call.caller };
        (from, [to, first_slice_inside(model, to, call.received).unwrap_or(to)])
    });
    let mut ends = Vec::new();
    for (id, (from, places)) in (1..).zip(of_links.chain(of_calls.filter(|&(from, _)| trace.scope.has(from))))
    {
        let can_end = |&to: &RowId| {
            model.order(to) > model.order(from) && (model.row(to).is_link() || trace.scope.has(to))
        };
        if let Some(to) = places.into_iter().find(can_end) {
            let sender = model.recording_of(from) as u32;
            ends.extend([
                ArrowEnd { row: from, id, sender, outgoing: true },
                ArrowEnd { row: to, id, sender, outgoing: false },
            ]);
        }
    }
    ends.sort_by_key(|end| end.row);
    ends
}

/// The first slice or event inside another that begins after `time`.
fn first_slice_inside(model: &Model, slice: RowId, time: Nanos) -> Option<RowId> {
    let next = model.last_row_before(model.track_of(slice), time)? + 1;
    let is_inside = |row: &Row| row.parent == slice && matches!(row.kind, Kind::Slice | Kind::Event);
    model.rows.get(next as usize).is_some_and(is_inside).then_some(next)
}
