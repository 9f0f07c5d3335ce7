use super::{AUDITED, Peer, RIVAL};
use crate::cases::polls;
use fastrace::collector::{Config, Reporter, SpanRecord};
use fastrace::prelude::*;
use floors::subjects::nothing;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static REPORTED: AtomicUsize = AtomicUsize::new(0);

struct Counter;

impl Reporter for Counter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        REPORTED.fetch_add(spans.len(), Relaxed);
    }
}

/// Local spans are recorded only under a root. Handing them over when it ends is not timed.
fn under_a_root(batch: &mut dyn FnMut() -> Vec<f64>) -> Vec<f64> {
    let root = Span::root("root", SpanContext::random());
    let parent = root.set_local_parent();
    let times = batch();
    drop((parent, root));
    fastrace::flush();
    times
}

#[inline(never)]
#[trace]
fn plain(_: u32) {
    nothing();
}

#[inline(never)]
#[trace(properties = { "id": "{id}" })]
fn tagged(id: u32) {
    nothing();
}

#[inline(never)]
#[trace]
fn nested(depth: u32) {
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

#[trace(enter_on_poll = true)]
async fn pending() {
    std::future::pending::<()>().await;
}

#[inline(never)]
#[trace]
fn send(_: u32) -> Option<SpanContext> {
    SpanContext::current_local_parent()
}

#[inline(never)]
fn receive(parent: Option<SpanContext>) {
    drop(Span::root("receive", parent.expect("a recording sender")));
}

pub fn start() -> Peer {
    fastrace::set_reporter(Counter, Config::default());
    Peer {
        name: "fastrace",
        scope: under_a_root,
        plain,
        tagged: Some(tagged),
        nested,
        polls: Some(|timer| polls(timer, pending())),
        link: Some(|timer, worker| worker.link(timer, under_a_root, send, receive)),
        audit_and_stop: || {
            let before = REPORTED.load(Relaxed);
            under_a_root(&mut || (0..AUDITED).map(plain).map(|()| 0.0).collect());
            assert_eq!(REPORTED.load(Relaxed) - before, AUDITED as usize + 1);
            Some(size_of::<SpanRecord>() as f64)
        },
        ..RIVAL
    }
}
