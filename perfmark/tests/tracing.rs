//! The layer for `tracing`.
#![cfg(feature = "tracing")]

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use tracing::{Instrument, field, info, info_span};
use tracing_subscriber::prelude::*;

fn subscribe() {
    _ = tracing_subscriber::registry().with(perfmark::TracingLayer::new()).try_init();
}

#[test]
fn spans_events_and_fields_nest_among_the_macros() {
    #[tracing::instrument(fields(late = field::Empty))]
    fn query(id: u64, text: &str) {
        info!(rows = 3, "found {}", "them");
        tracing::Span::current().record("late", true);
        leaf();
    }
    subscribe();
    let outer = perfmark::task!("outer");
    query(7, "x");
    drop(outer);
    assert_tree(
        "outer\n  query id=7 text=\"x\" late=true\n    * INFO message=\"found them\" rows=3\n    leaf",
    );
    assert_eq!(only(&mine(), "query").site().file(), file!());
}

#[test]
fn an_async_span_is_one_task_across_threads() {
    subscribe();
    let work = async {
        yield_now().await;
        spin(ms(3));
    };
    let mut future = Box::pin(work.instrument(info_span!("request", id = 1)));
    block_on(poll_once(&mut future));
    std::thread::sleep(ms(5));
    std::thread::spawn(|| block_on(future)).join().unwrap();
    assert_tree("request id=1");
    let trace = mine();
    assert!(only(&trace, "request").busy() >= ms(2) && only(&trace, "request").idle() >= ms(4));
}

#[test]
fn follows_from_is_a_link() {
    subscribe();
    let (cause, effect) = (info_span!("cause"), info_span!("effect"));
    cause.in_scope(|| _ = effect.follows_from(&cause));
    drop(cause);
    std::thread::spawn(move || effect.in_scope(leaf)).join().unwrap();
    assert_tree("cause\n  -> effect\n    leaf");
}

#[test]
fn the_filter_goes_by_target() {
    isolated(&[("PERFMARK", "-noisy")], || {
        subscribe();
        info_span!(target: "noisy", "hidden").in_scope(|| info_span!("shown").in_scope(|| ()));
        assert_tree("shown");
    });
}
