//! OpenTelemetry's protocol: a span for each task, in the requests that a collector takes.

mod attributes;
mod resource;
mod span;
pub mod variables;

use crate::trace::model::RowId;
use crate::trace::{Task, Trace};
use crate::vocabulary::{Interval, Order};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use span::SpanMaker;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

/// Of the spans in one request, as Protobuf. JSON takes about three times that, and collectors take 4 MiB or more.
const MOST_BYTES: usize = 1 << 20;
const MOST_BYTES_FOR_TASKS: u64 = 2 << 30;

/// Spans, by the index of their process.
#[derive(Default)]
struct Batch {
    spans: BTreeMap<usize, Vec<Span>>,
    count: usize,
    bytes: usize,
}

/// Gives `deliver` the requests for these tasks. A new one begins after `most_spans`, and where `must_part` says so of
/// two trace ids.
fn for_each_request(
    trace: &Trace,
    mut tasks: Vec<Task<'_>>,
    most_spans: usize,
    must_part: impl Fn(u128, u128) -> bool,
    mut deliver: impl FnMut(ExportTraceServiceRequest) -> io::Result<()>,
) -> io::Result<()> {
    let model = &*trace.model;
    tasks.sort_by_cached_key(|task| (task.trace_id(), model.extent(task.id).from));
    let mut traces: Vec<&[Task<'_>]> =
        tasks.chunk_by(|one, other| one.trace_id() == other.trace_id()).collect();
    traces.order_by_key(|tasks| tasks[0].start());

    let (maker, resources) = (SpanMaker::new(trace, &tasks), resource::of_processes(model));
    let (mut batch, mut last_trace) = (Batch::default(), 0);
    for &task in traces.into_iter().flatten() {
        let span = maker.span(task);
        let bytes = span.encoded_len();
        let is_full = batch.count >= most_spans || batch.bytes + bytes > MOST_BYTES;
        if batch.count > 0 && (is_full || must_part(last_trace, task.trace_id())) {
            deliver(std::mem::take(&mut batch).into_request(&resources))?;
        }
        batch.spans.entry(model.recording_of(task.id)).or_default().push(span);
        (batch.count, batch.bytes, last_trace) = (batch.count + 1, batch.bytes + bytes, task.trace_id());
    }
    if batch.count > 0 { deliver(batch.into_request(&resources)) } else { Ok(()) }
}

impl Batch {
    fn into_request(self, resources: &[Resource]) -> ExportTraceServiceRequest {
        let scope = InstrumentationScope {
            name: "perfmark".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let of_process = |(index, spans): (usize, Vec<Span>)| ResourceSpans {
            resource: Some(resources[index].clone()),
            scope_spans: vec![ScopeSpans { scope: Some(scope.clone()), spans, ..Default::default() }],
            ..Default::default()
        };
        ExportTraceServiceRequest { resource_spans: self.spans.into_iter().map(of_process).collect() }
    }
}

fn check_size(trace: &Trace) -> io::Result<()> {
    let refusal =
        || io::Error::other("the trace has too many tasks for OTLP; narrow it, or choose a shorter part");
    trace.rows_fit(MOST_BYTES_FOR_TASKS).then_some(()).ok_or_else(refusal)
}

/// A line of JSON for each trace id, or several if it is large.
pub fn write(trace: &Trace, writer: &mut dyn Write) -> io::Result<()> {
    check_size(trace)?;
    let mut buffer = Vec::new();
    let write_line = |request: ExportTraceServiceRequest| {
        serde_json::to_writer(&mut buffer, &request)?;
        buffer.push(b'\n');
        super::drain_if_full(&mut buffer, writer)
    };
    for_each_request(trace, trace.tasks().collect(), usize::MAX, |one, other| one != other, write_line)?;
    writer.write_all(&buffer)
}

/// The requests that its triggers were in, each with all that it caused; or all its tasks if it is no snapshot.
pub fn for_each_batch(
    trace: &Trace,
    deliver: impl FnMut(ExportTraceServiceRequest) -> io::Result<()>,
) -> io::Result<()> {
    check_size(trace)?;
    let tasks =
        if trace.incidents().next().is_some() { tasks_of_triggers(trace) } else { trace.tasks().collect() };
    let most_spans = variables::number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(512);
    for_each_request(trace, tasks, most_spans, |_, _| false, deliver)
}

fn tasks_of_triggers(trace: &Trace) -> Vec<Task<'_>> {
    let model = &*trace.model;
    let roots: HashSet<RowId> = trace.incident_tasks().map(|task| model.member(task.id).root).collect();
    let slow: Vec<(u128, Interval)> =
        roots.iter().map(|&root| (model.member(root).ids.trace, model.extent(root))).collect();
    // One trace may have any number of requests, and only those that the slow one has to do with are wanted.
    let is_wanted = |task: &Task<'_>| {
        let root = model.member(task.id).root;
        roots.contains(&root)
            || slow.iter().any(|&(id, time)| id == task.trace_id() && time.touches(model.extent(root)))
                && !model.remote.contexts_of(root).iter().all(|row| row.mark.role.is_outgoing())
    };
    trace.tasks().filter(is_wanted).collect()
}

pub fn spans_in(request: &ExportTraceServiceRequest) -> u64 {
    request
        .resource_spans
        .iter()
        .flat_map(|process| &process.scope_spans)
        .map(|scope| scope.spans.len() as u64)
        .sum()
}
