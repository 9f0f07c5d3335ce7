use super::{AUDITED, Peer, RIVAL};
use floors::subjects::nothing;
use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::{EventContext, TrackEvent, TrackEventDebugArg, TrackEventFlow};
use perfetto_sdk::{scoped_track_event, track_event_categories};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

track_event_categories! {
    pub mod perfetto_te_ns {
        ("race", "The race", []),
    }
}

thread_local!(static SESSION: Cell<Option<TracingSession>> = const { Cell::new(None) });

/// An encoded `TraceConfig`: one ring buffer of 4,096 KiB, and the source `track_event` with our category.
const CONFIG: &[u8] = b"\x0a\x03\x08\x80\x20\x12\x18\x0a\x16\x0a\x0btrack_event\x8a\x07\x06\x12\x04race";

fn new_session() -> TracingSession {
    let mut session = TracingSession::in_process().expect("the in-process backend");
    session.setup(CONFIG);
    session.start_blocking();
    session
}

#[inline(never)]
fn plain(_: u32) {
    scoped_track_event!("race", "plain");
    nothing();
}

#[inline(never)]
fn tagged(id: u32) {
    scoped_track_event!("race", "tagged", |event: &mut EventContext| {
        event.add_debug_arg("id", TrackEventDebugArg::Uint64(id.into()));
    });
    nothing();
}

#[inline(never)]
fn nested(depth: u32) {
    scoped_track_event!("race", "nested");
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

#[inline(never)]
fn send(id: u32) -> u32 {
    scoped_track_event!("race", "send", |event: &mut EventContext| {
        event.set_flow(&TrackEventFlow::process_scoped_flow(id.into()));
    });
    id
}

#[inline(never)]
fn receive(id: u32) {
    scoped_track_event!("race", "receive", |event: &mut EventContext| {
        event.set_terminating_flow(&TrackEventFlow::process_scoped_flow(id.into()));
    });
}

fn stop_and_count(mut session: TracingSession) -> usize {
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    session.stop_blocking();
    session.read_trace_blocking(|data, _| _ = BYTES.fetch_add(data.len(), Relaxed));
    BYTES.swap(0, Relaxed)
}

pub fn start() -> Peer {
    Producer::init(ProducerInitArgsBuilder::new().backends(Backends::IN_PROCESS).build());
    TrackEvent::init();
    perfetto_te_ns::register().expect("new categories");
    SESSION.set(Some(new_session()));
    Peer {
        name: "perfetto-sdk",
        plain,
        tagged: Some(tagged),
        nested,
        link: Some(|timer, worker| worker.link(timer, RIVAL.scope, send, receive)),
        audit_and_stop: || {
            assert!(stop_and_count(SESSION.take()?) > 1 << 20);
            let session = new_session();
            (0..AUDITED / 10).for_each(plain);
            Some(stop_and_count(session) as f64 / f64::from(AUDITED / 10))
        },
        ..RIVAL
    }
}
