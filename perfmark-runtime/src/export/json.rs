//! Chrome's Trace Event format.
//!
//! Slices are `B` and `E` events in program order: with `X` events, Perfetto misplaces arrows and
//! slices of no length.

use super::streamed::{self, Args, Name, Output, Phase};
use super::timeline::{ArrowEnd, LINK_NAME, Step, ThreadTrack, Timeline};
use super::{BUFFER, drain_if_full, scheduler};
use crate::chunk::Progress;
use crate::trace::model::RowId;
use crate::trace::{Notice, Trace};
use crate::vocabulary::{Interval, Nanos, Value};
use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

/// Integers above this lose digits in JavaScript, and are written as strings.
const EXACT: u64 = 1 << 53;

struct Json<'a> {
    timeline: &'a Timeline<'a>,
    out: Vec<u8>,
    /// For each label, `,"name":…,"args":{"perfmark_source":…`.
    labels: Vec<Vec<u8>>,
    /// For each label, `,"name":…}`. Some readers match an end to its start by name.
    ends: Vec<Vec<u8>>,
    /// The last milliseconds written: the number, and the length and bytes of its text.
    millis: (u64, usize, [u8; 16]),
    /// For a large trace: those of the threads that have begun and not ended, and of the present one.
    prefixes: HashMap<usize, Rc<Prefixes>>,
    current: Rc<Prefixes>,
    spans: u64,
}

/// For a beginning, an end, an instant and a counter.
type Prefixes = [Vec<u8>; 4];

pub fn write(trace: &Trace, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    let trace = trace.outline();
    let timeline = Timeline::new(trace);
    let mut json = Json {
        timeline: &timeline,
        out: Vec::with_capacity(BUFFER + 4096),
        labels: vec![Vec::new(); trace.model.labels.len()],
        ends: vec![Vec::new(); trace.model.labels.len()],
        millis: Default::default(),
        prefixes: HashMap::new(),
        current: Default::default(),
        // Above the ids of the futures that have rows.
        spans: trace.model.rows.len() as u64,
    };
    if trace.scope.is_whole {
        (0..trace.model.labels.len()).for_each(|label| json.prepare_label(label));
    } else {
        let rows = trace.scope.with_tasks.iter().map(|id| trace.model.row(id));
        rows.filter(|row| !row.is_link()).for_each(|row| json.prepare_label(row.label as usize));
    }
    json.out.extend(br#"{"displayTimeUnit":"ns","traceEvents":["#);
    json.processes();
    if trace.model.is_outline {
        streamed::write(&timeline, &mut json, writer, progress)?;
    } else {
        timeline.threads.iter().try_for_each(|thread| json.thread(thread, writer))?;
        json.spans(writer)?;
    }
    (0..timeline.processes.len())
        .try_for_each(|process| scheduler::write(&timeline, process, &mut json, writer))?;
    for notice in trace.general_notices().iter().filter(|_| !timeline.processes.is_empty()) {
        json.notice(&prefix('i', timeline.processes[0].pid, 0), notice, 'p');
    }
    json.out.extend(b"\n]}\n");
    writer.write_all(&json.out)
}

/// An event up to its time. Every event follows another, since a process's name comes first.
fn prefix(phase: char, pid: u32, tid: u32) -> Vec<u8> {
    format!(",\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":").into_bytes()
}

impl Json<'_> {
    fn prepare_label(&mut self, index: usize) {
        let model = self.timeline.model;
        let text = &mut self.labels[index];
        if !text.is_empty() {
            return;
        }
        text.extend(br#","name":"#);
        string(text, &model.labels[index].name);
        self.ends[index] = [&text[..], b"}"].concat();
        text.extend(br#","args":{"#);
        let source = model.sites[model.labels[index].site as usize].location();
        if !source.is_empty() {
            arg(text, "perfmark_source", Value::Text(&source));
        }
    }

    fn processes(&mut self) {
        for (index, process) in self.timeline.processes.iter().enumerate() {
            let start = self.out.len();
            self.metadata("process_name", (process.pid, 0), "name", &process.name);
            self.metadata("process_labels", (process.pid, 0), "labels", process.clock);
            if index == 0 {
                self.out.remove(start);
            }
        }
    }

    fn metadata(&mut self, name: &str, (pid, tid): (u32, u32), key: &str, text: &str) {
        self.out.extend(prefix('M', pid, tid));
        _ = write!(self.out, r#"0,"name":"{name}","args":{{"#);
        arg(&mut self.out, key, Value::Text(text));
        self.out.extend(b"}}");
    }

    fn thread(&mut self, thread: &ThreadTrack, writer: &mut dyn Write) -> io::Result<()> {
        let (timeline, model) = (self.timeline, self.timeline.model);
        let pid = timeline.processes[thread.process].pid;
        self.metadata("thread_name", (pid, thread.tid), "name", &thread.name);
        let [begin, end, instant, counter, send, receive] =
            ['B', 'E', 'i', 'C', 's', 'f'].map(|phase| prefix(phase, pid, thread.tid));
        timeline.walk(
            thread.track,
            #[inline(always)]
            |step, arrows| {
                match step {
                    Step::Begin(id) => self.slice(&begin, id),
                    Step::Instant(id) => self.slice(&instant, id),
                    Step::End(id) => {
                        self.timed(&end, model.row(id).end());
                        self.out.extend_from_slice(&self.ends[model.row(id).label as usize]);
                    }
                    Step::Counter(id) => {
                        let row = model.row(id);
                        timeline
                            .counter_value(id)
                            .inspect(|&value| self.point(&counter, row.start, row.label, value));
                    }
                }
                for &ArrowEnd { row, id, outgoing, .. } in arrows {
                    self.arrow_end(
                        if outgoing { &send } else { &receive },
                        model.row(row).start,
                        id,
                        outgoing,
                    );
                }
                drain_if_full(&mut self.out, writer)
            },
        )?;
        self.notices_of(thread, &instant);
        Ok(())
    }

    fn notices_of(&mut self, thread: &ThreadTrack, instant: &[u8]) {
        self.timeline
            .trace
            .notices_of_track(thread.track)
            .iter()
            .for_each(|notice| self.notice(instant, notice, 't'));
    }

    fn arrow_end(&mut self, prefix: &[u8], time: Nanos, id: u64, outgoing: bool) {
        self.timed(prefix, time);
        let binding = if outgoing { "" } else { r#","bp":"e""# };
        _ = write!(self.out, r#","id":{id},"cat":"link","name":"link"{binding}}}"#);
    }

    /// Microseconds with three decimals.
    #[inline(always)]
    fn timed(&mut self, prefix: &[u8], Nanos(nanos): Nanos) {
        let digits =
            |number: u32| [number / 100, number / 10 % 10, number % 10].map(|digit| b'0' + digit as u8);
        self.out.extend_from_slice(prefix);
        // Neighbouring events share their milliseconds, which are most of the digits.
        let (millis, rest) = (nanos / 1_000_000, (nanos % 1_000_000) as u32);
        if millis == 0 {
            self.out.extend_from_slice(itoa::Buffer::new().format(rest / 1000).as_bytes());
        } else {
            if self.millis.0 != millis {
                let mut text = [0; 16];
                self.millis =
                    (millis, (&mut text[..]).write(millis.to_string().as_bytes()).unwrap_or(0), text);
            }
            let end = self.out.len() + self.millis.1;
            self.out.extend_from_slice(&self.millis.2);
            self.out.truncate(end);
            self.out.extend_from_slice(&digits(rest / 1000));
        }
        let [a, b, c] = digits(rest % 1000);
        self.out.extend_from_slice(&[b'.', a, b, c]);
    }

    #[inline(always)]
    fn slice(&mut self, prefix: &[u8], id: RowId) {
        let row = self.timeline.model.row(id);
        self.timed(prefix, row.start);
        if row.is_link() {
            _ = write!(self.out, r#","name":"{LINK_NAME}"}}"#);
            return;
        }
        self.out.extend_from_slice(&self.labels[row.label as usize]);
        if self.timeline.has_args(id) {
            self.timeline.args(id, |key, value| arg(&mut self.out, key, value));
        }
        self.out.extend_from_slice(b"}}");
    }

    fn point(&mut self, prefix: &[u8], time: Nanos, label: u32, value: Value<'_>) {
        self.timed(prefix, time);
        self.out.extend(br#","name":"#);
        string(&mut self.out, &self.timeline.model.labels[label as usize].name);
        _ = write!(self.out, r#","args":{{"value":{value}}}}}"#);
    }

    fn spans(&mut self, writer: &mut dyn Write) -> io::Result<()> {
        let timeline = self.timeline;
        for ((process, _), spans) in timeline.async_tracks() {
            let [begin, end] = ['b', 'e'].map(|phase| prefix(phase, timeline.processes[process].pid, 0));
            for (span, _) in spans {
                for (prefix, time) in [(&begin, span.time.from), (&end, span.time.until)] {
                    self.timed(prefix, time);
                    _ = write!(self.out, r#","cat":"async","id2":{{"local":"{:#x}"}}"#, span.first);
                    self.out.extend_from_slice(&self.labels[timeline.model.row(span.first).label as usize]);
                    if prefix == &begin {
                        timeline.span_args(span, |key, value| arg(&mut self.out, key, value));
                    }
                    self.out.extend(b"}}");
                }
                drain_if_full(&mut self.out, writer)?;
            }
        }
        Ok(())
    }

    fn notice(&mut self, prefix: &[u8], notice: &Notice, scope: char) {
        self.timed(prefix, notice.time);
        _ = write!(self.out, r#","s":"{scope}","name":"#);
        string(&mut self.out, &format!("perfmark: {}", notice.text));
        self.out.push(b'}');
    }
}

impl Json<'_> {
    /// What follows an event's time. An end has no source.
    #[inline(always)]
    fn name_and_args(&mut self, name: &Name, args: Args<'_>, is_end: bool) {
        match *name {
            Name { label: Some(label), text: None } if is_end && args.is_empty() => {
                return self.out.extend_from_slice(&self.ends[label as usize]);
            }
            Name { label: Some(label), text: None } if !is_end => {
                self.out.extend_from_slice(&self.labels[label as usize])
            }
            _ => self.unusual_name(name, is_end),
        }
        if !args.is_empty() {
            args.for_each(|key, value| arg(&mut self.out, key, value));
        }
        self.out.extend_from_slice(b"}}");
    }

    fn unusual_name(&mut self, name: &Name, is_end: bool) {
        let site = name.label.map(|label| &self.timeline.model.sites[label as usize]);
        self.out.extend(br#","name":"#);
        string(&mut self.out, name.text.as_deref().or(site.map(|site| site.name())).unwrap_or_default());
        self.out.extend(br#","args":{"#);
        if let Some(source) =
            site.filter(|_| !is_end).map(|site| site.location()).filter(|source| !source.is_empty())
        {
            arg(&mut self.out, "perfmark_source", Value::Text(&source));
        }
    }

    fn prefix_of(&self, phase: char, thread: &ThreadTrack) -> Vec<u8> {
        prefix(phase, self.timeline.processes[thread.process].pid, thread.tid)
    }
}

impl Output for Json<'_> {
    fn switch_to(&mut self, thread: &ThreadTrack) {
        self.current = self.prefixes.get(&thread.track).cloned().unwrap_or_else(|| {
            self.metadata(
                "thread_name",
                (self.timeline.processes[thread.process].pid, thread.tid),
                "name",
                &thread.name,
            );
            let prefixes = Rc::new(['B', 'E', 'i', 'C'].map(|phase| self.prefix_of(phase, thread)));
            self.prefixes.insert(thread.track, prefixes.clone());
            prefixes
        });
    }

    fn end_thread(&mut self, thread: &ThreadTrack) {
        self.notices_of(thread, &self.prefix_of('i', thread));
        self.prefixes.remove(&thread.track);
    }

    #[inline(always)]
    fn slice(&mut self, phase: Phase, time: Nanos, name: &Name, args: Args<'_>) {
        self.out.extend_from_slice(&self.current[phase as usize]);
        self.timed(&[], time);
        self.name_and_args(name, args, phase == Phase::End);
    }

    fn counter(&mut self, _: usize, time: Nanos, label: u32, value: Value<'_>) {
        self.point(&self.current.clone()[3], time, label, value);
    }

    fn arrow(&mut self, id: u64, from: (&ThreadTrack, Nanos), to: (&ThreadTrack, Nanos)) {
        for ((thread, time), phase) in [(from, 's'), (to, 'f')] {
            self.timed(&self.prefix_of('i', thread), time);
            _ = write!(self.out, r#","name":"{LINK_NAME}"}}"#);
            self.arrow_end(&self.prefix_of(phase, thread), time, id, phase == 's');
        }
    }

    fn span(&mut self, process: usize, time: Interval, name: &Name, args: Args<'_>) {
        self.spans += 1;
        for (phase, time) in [('b', time.from), ('e', time.until)] {
            self.timed(&prefix(phase, self.timeline.processes[process].pid, 0), time);
            _ = write!(self.out, r#","cat":"async","id2":{{"local":"{:#x}"}}"#, self.spans);
            self.name_and_args(name, if phase == 'b' { args } else { args.emptied() }, phase == 'e');
        }
    }

    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }
}

fn arg(out: &mut Vec<u8>, key: &str, value: Value<'_>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    // Firefox Profiler takes `data` for an object, and fails on anything else.
    string(out, if key == "data" { "data_" } else { key });
    out.push(b':');
    match (value, value.as_i64()) {
        (_, Some(number)) if number.unsigned_abs() <= EXACT => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
        }
        (Value::Text(text), _) => string(out, text),
        (Value::Bool(flag), _) => _ = write!(out, "{flag}"),
        (Value::F64(number), _) if number.is_finite() => _ = serde_json::to_writer(out, &number),
        _ => string(out, &value.to_string()),
    }
}

fn string(out: &mut Vec<u8>, text: &str) {
    _ = serde_json::to_writer(&mut *out, text);
    // Perfetto takes the `\\"` at the end of such a string for an escaped quote, and loses the rest.
    if text.ends_with('\\') {
        out.truncate(out.len() - 2);
        out.extend(br#"u005c""#);
    }
}
