//! The same spans under three subscribers: tracing-chrome, perfmark's layer, and the registry that
//! both stand on, alone.

use super::{AUDITED, Peer, RIVAL};
use crate::cases::{Scope, polls};
use floors::subjects::nothing;
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tracing::{Dispatch, Id, Span, dispatcher, instrument};
use tracing_chrome::{ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::prelude::*;

static SUBSCRIBERS: Mutex<Vec<Dispatch>> = Mutex::new(Vec::new());
static CHROME: Mutex<Option<FlushGuard>> = Mutex::new(None);
static BYTES: AtomicUsize = AtomicUsize::new(0);
static FLUSHES: AtomicUsize = AtomicUsize::new(0);

struct Counter;

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BYTES.fetch_add(bytes.len(), SeqCst);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        FLUSHES.fetch_add(1, SeqCst);
        Ok(())
    }
}

fn under(subscriber: usize, batch: &mut dyn FnMut() -> Vec<f64>) -> Vec<f64> {
    let dispatch = SUBSCRIBERS.lock().expect("no panic")[subscriber].clone();
    dispatcher::with_default(&dispatch, batch)
}

/// Waits for the writer's thread afterwards, so that it does not slow the next contender.
fn under_chrome(batch: &mut dyn FnMut() -> Vec<f64>) -> Vec<f64> {
    let times = under(0, batch);
    let (chrome, flushes) = (CHROME.lock().expect("no panic"), FLUSHES.load(SeqCst));
    chrome.as_ref().expect("a running writer").flush();
    while FLUSHES.load(SeqCst) == flushes {
        std::thread::yield_now();
    }
    times
}

fn under_layer(batch: &mut dyn FnMut() -> Vec<f64>) -> Vec<f64> {
    under(1, batch)
}

#[inline(never)]
#[instrument(skip_all)]
fn plain(_: u32) {
    nothing();
}

#[inline(never)]
#[instrument]
fn tagged(id: u32) {
    nothing();
}

#[inline(never)]
#[instrument(skip_all)]
fn nested(depth: u32) {
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

#[instrument]
async fn pending() {
    std::future::pending::<()>().await;
}

#[inline(never)]
#[instrument(skip_all)]
fn send(_: u32) -> Span {
    Span::current()
}

#[inline(never)]
#[instrument(skip_all, follows_from = [Option::<Id>::from(&cause)])]
fn receive(cause: Span) {}

fn run_audited(scope: Scope) {
    scope(&mut || (0..AUDITED).map(plain).map(|()| 0.0).collect());
}

pub fn start() -> [Peer; 3] {
    let (chrome, guard) = ChromeLayerBuilder::new().writer(Counter).include_args(true).build();
    *CHROME.lock().expect("no panic") = Some(guard);
    *SUBSCRIBERS.lock().expect("no panic") = vec![
        tracing_subscriber::registry().with(chrome).into(),
        tracing_subscriber::registry().with(perfmark::TracingLayer::new()).into(),
        tracing_subscriber::registry().with(tracing_subscriber::layer::Identity::new()).into(),
    ];
    let spans = || Peer {
        plain,
        tagged: Some(tagged),
        nested,
        polls: Some(|timer| polls(timer, pending())),
        ..RIVAL
    };
    let chrome = Peer {
        name: "tracing-chrome",
        scope: under_chrome,
        link: Some(|timer, worker| worker.link(timer, under_chrome, send, receive)),
        audit_and_stop: || {
            let before = BYTES.load(SeqCst);
            run_audited(under_chrome);
            Some((BYTES.load(SeqCst) - before) as f64 / f64::from(AUDITED))
                .inspect(|&bytes| assert!(bytes > 50.0))
        },
        ..spans()
    };
    let layer = Peer {
        name: "tracing, into perfmark",
        is_rival: false,
        scope: under_layer,
        link: Some(|timer, worker| worker.link(timer, under_layer, send, receive)),
        audit_and_stop: || {
            let bytes = super::perfmark::audit("tracing::plain", || run_audited(under_layer));
            perfmark::set_enabled(false);
            SUBSCRIBERS.lock().expect("no panic").clear();
            tracing::callsite::rebuild_interest_cache();
            bytes
        },
        ..spans()
    };
    let registry = Peer {
        name: "tracing, recording nothing",
        is_rival: false,
        scope: |batch| under(2, batch),
        ..spans()
    };
    [chrome, layer, registry]
}
