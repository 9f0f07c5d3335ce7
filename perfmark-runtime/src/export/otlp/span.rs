//! One task as a span.

use super::attributes::{Attributes, Limits, USUAL_COUNT};
use super::variables::number;
use crate::chunk::Outcome;
use crate::codec::Role;
use crate::trace::model::{Kind, Model, RowId};
use crate::trace::{Explainer, Task, Trace};
use crate::vocabulary::{CLIENT_NAME, HTTP_MODULE, Nanos, Order, SERVER_NAME, SpanIds, Value};
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, SpanFlags, Status};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// Beside the triggers, so many of the longest requests say why they took their time.
const MOST_EXPLAINED: usize = 100;

/// The tags of the `tower` layers, as OpenTelemetry's conventions name them.
const HTTP_KEYS: [(&str, &str); 5] = [
    ("path", "url.path"),
    ("host", "server.address"),
    ("status", "http.response.status_code"),
    ("grpc_status", "rpc.grpc.status_code"),
    ("err", "error.type"),
];

pub struct SpanMaker<'a> {
    trace: &'a Trace,
    model: &'a Model,
    explainer: Explainer<'a>,
    explained: HashSet<RowId>,
    /// Why a snapshot was taken, by its task.
    reasons: HashMap<RowId, &'a str>,
    /// It is said of each trigger, or else of each request.
    lost_marks: u64,
    of_spans: Limits,
    of_events: Limits,
    most_events: usize,
    most_links: usize,
}

impl<'a> SpanMaker<'a> {
    pub fn new(trace: &'a Trace, tasks: &[Task<'_>]) -> Self {
        let model = &*trace.model;
        let reasons: HashMap<RowId, &str> =
            trace.incidents().filter_map(|row| Some((row.task?, &*model.incident(row).reason))).collect();
        let mut roots: Vec<RowId> =
            tasks.iter().map(|task| task.id).filter(|&id| model.member(id).root == id).collect();
        roots.order_by_key(|&root| Reverse(model.extent(root).length()));
        Self {
            trace,
            model,
            explainer: Explainer::new(trace),
            explained: roots.into_iter().take(MOST_EXPLAINED).chain(reasons.keys().copied()).collect(),
            reasons,
            lost_marks: trace.lost_marks(),
            of_spans: Limits::of("SPAN"),
            of_events: Limits::of("EVENT"),
            most_events: number("OTEL_SPAN_EVENT_COUNT_LIMIT").unwrap_or(USUAL_COUNT),
            most_links: number("OTEL_SPAN_LINK_COUNT_LIMIT").unwrap_or(USUAL_COUNT),
        }
    }

    pub fn span(&self, task: Task<'a>) -> Span {
        let (member, time) = (self.model.member(task.id), self.model.extent(task.id));
        let state =
            member.state.and_then(|index| self.model.remote.contexts[index as usize].state.as_deref());
        let attributes = self.attributes(task);
        let (events, dropped_events_count) = within(self.most_events, self.events(task));
        let (links, dropped_links_count) = within(self.most_links, self.links(task));
        Span {
            trace_id: member.ids.trace.to_be_bytes().into(),
            span_id: task.id().to_be_bytes().into(),
            trace_state: state.unwrap_or_default().into(),
            parent_span_id: if member.ids.span == 0 {
                Vec::new()
            } else {
                member.ids.span.to_be_bytes().into()
            },
            flags: flags(member.ids, member.has_remote_parent),
            name: name(task),
            kind: self.kind(task).into(),
            start_time_unix_nano: self.since_1970(time.from),
            end_time_unix_nano: self.since_1970(time.until),
            attributes: attributes.kept,
            dropped_attributes_count: attributes.dropped,
            events,
            dropped_events_count,
            links,
            dropped_links_count,
            status: status(task),
        }
    }

    fn since_1970(&self, time: Nanos) -> u64 {
        self.model.origin.saturating_add(time.0)
    }

    fn kind(&self, task: Task<'_>) -> SpanKind {
        let has =
            |wanted: Role| self.model.remote.contexts_of(task.id).iter().any(|row| row.mark.role == wanted);
        match is_http(task).then(|| task.site().name()) {
            Some(SERVER_NAME) => SpanKind::Server,
            Some(CLIENT_NAME) => SpanKind::Client,
            _ if has(Role::Received) => SpanKind::Server,
            _ if has(Role::Sent) => SpanKind::Client,
            _ => SpanKind::Internal,
        }
    }

    /// What says that a figure is only a bound comes first, so that no limit drops it.
    fn attributes(&self, task: Task<'a>) -> Attributes {
        let mut attributes = Attributes::new(self.of_spans);
        self.add_doubts(task, &mut attributes);
        if self.explained.contains(&task.id) {
            let why = self.explainer.why(task);
            attributes.text("perfmark.why", &why.sentence());
            self.reasons.get(&task.id).inspect(|reason| attributes.text("perfmark.trigger", reason));
            let lost = if self.lost_marks > 0 { self.trace.caused_by(task).lost_marks() } else { 0 };
            let lost = (lost > 0)
                .then(|| "marks that may have been its own were lost, so spans may be missing".to_owned());
            let notices: Vec<String> = lost.into_iter().chain(why.notices()).collect();
            if !notices.is_empty() {
                attributes.text("perfmark.notices", &notices.join("\n"));
            }
        }
        let (site, thread) = (task.site(), task.thread());
        if !site.file().is_empty() {
            attributes.text("code.file.path", site.file());
            attributes.set("code.line.number", Value::U64(site.line().into()));
        }
        attributes.text("thread.name", &thread.title());
        if task.polls() > 0 {
            attributes.set("perfmark.busy_ns", Value::Duration(task.busy()));
            attributes.set("perfmark.polls", Value::U64(task.polls()));
        }
        if let Some(name) = request_name(task) {
            let (method, route) =
                name.split_once(' ').map_or((name, None), |(method, route)| (method, Some(route)));
            attributes.text("http.request.method", method);
            route.inspect(|route| attributes.text("http.route", route));
        }
        for (key, value) in task.tags() {
            let usual = HTTP_KEYS.iter().find(|&&(own, _)| own == key && is_http(task));
            // A type must be one of a few. The span's status has the error's text.
            let is_free_text = key == "err" && value.as_str().is_none_or(|text| text.parse::<u16>().is_err());
            let value = if usual.is_some() && is_free_text { Value::Text("_OTHER") } else { value };
            attributes.set(usual.map_or(key, |&(_, usual)| usual), value);
        }
        attributes
    }

    fn add_doubts(&self, task: Task<'_>, attributes: &mut Attributes) {
        if task.outcome() != Outcome::Finished {
            attributes.text("perfmark.outcome", task.outcome().word());
        }
        if task.start_is_lost() {
            attributes.text("perfmark.start", "lost");
        }
        if task.tags_are_lost() {
            attributes.text("perfmark.tags", "lost");
        }
        if !task.lost_time().is_zero() {
            attributes.set("perfmark.lost_ns", Value::Duration(task.lost_time()));
        }
    }

    fn events(&self, task: Task<'_>) -> impl Iterator<Item = Event> {
        let is_shown = |&id: &RowId| self.model.row(id).kind == Kind::Event && self.trace.scope.has(id);
        self.model.contents(task.id).into_iter().filter(is_shown).map(|id| {
            let mut attributes = Attributes::new(self.of_events);
            self.model.tag_values(id).for_each(|(key, value)| attributes.set(key, value));
            Event {
                time_unix_nano: self.since_1970(self.model.row(id).start),
                name: self.model.label(id).name.to_string(),
                attributes: attributes.kept,
                dropped_attributes_count: attributes.dropped,
            }
        })
    }

    /// To each span that it had work from, apart from its parent.
    fn links(&self, task: Task<'_>) -> impl Iterator<Item = Link> {
        let member = self.model.member(task.id);
        let of_task =
            |id: RowId| (SpanIds { span: self.model.task_id(id), ..self.model.member(id).ids }, false);
        let headers =
            self.model.remote.contexts_of(task.id).iter().filter(|row| row.mark.role == Role::Received);
        let senders = task.linked_from().map(|sender| sender.id).chain(member.other_origin);
        let mut known = HashSet::from([member.ids.span]);
        let all: Vec<(SpanIds, bool)> =
            headers.map(|row| (row.mark.ids, true)).chain(senders.map(of_task)).collect();
        all.into_iter().filter(move |(ids, _)| known.insert(ids.span)).map(|(ids, is_remote)| Link {
            trace_id: ids.trace.to_be_bytes().into(),
            span_id: ids.span.to_be_bytes().into(),
            flags: flags(ids, is_remote),
            ..Link::default()
        })
    }
}

/// The first so many, and how many more there are.
fn within<T>(limit: usize, mut items: impl Iterator<Item = T>) -> (Vec<T>, u32) {
    (items.by_ref().take(limit).collect(), items.count() as u32)
}

fn flags(ids: SpanIds, is_remote: bool) -> u32 {
    let remote = if is_remote { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
    u32::from(ids.flags) | SpanFlags::ContextHasIsRemoteMask as u32 | remote
}

fn is_http(task: Task<'_>) -> bool {
    task.site().module() == HTTP_MODULE
}

/// Its method and its route.
fn request_name(task: Task<'_>) -> Option<&str> {
    task.name().get(task.site().name().len() + 1..).filter(|_| is_http(task))
}

fn name(task: Task<'_>) -> String {
    request_name(task).map_or_else(|| task.name().to_owned(), |name| name.replacen("_OTHER", "HTTP", 1))
}

fn status(task: Task<'_>) -> Option<Status> {
    let panic = || (task.outcome() == Outcome::Panicked).then(|| "panicked".to_owned());
    let message = task.tag("err").map(|error| error.to_string()).or_else(panic)?;
    Some(Status { code: StatusCode::Error.into(), message })
}
