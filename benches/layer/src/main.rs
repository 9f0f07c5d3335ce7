//! The `tracing` layer: what its filter saves, and its cost among many open spans.

use floors::turns::{BATCH, Contender, percentile, take_turns, time_batch};
use perfmark::{TracingFilter, TracingLayer};
use tracing::{Level, Span, info_span};
use tracing_subscriber::prelude::*;

const OPEN_SPANS: u32 = 100_000;

#[inline(never)]
fn site_of_another_crate(id: u32) {
    tracing::trace!(id, "a detail");
}

#[inline(never)]
fn span(id: u32) {
    info_span!("work", id).in_scope(floors::subjects::nothing);
}

fn in_floors(call: impl FnMut(u32)) -> f64 {
    let mut contenders = [Contender::floor(), Contender::new("case", call)];
    take_turns(&mut contenders, 500);
    contenders[1].median() / contenders[0].median()
}

fn unwanted_sites() {
    let row = |case: &str| println!("`trace!`, {case:<44}{:>7.2} floors", in_floors(site_of_another_crate));
    let filtered = |level: Level| TracingLayer::new().with_filter(TracingFilter::new(level));
    row("with no subscriber");
    {
        let _subscriber = tracing_subscriber::registry().with(filtered(Level::INFO)).set_default();
        row("under the filter's level");
    }
    {
        let _subscriber = tracing_subscriber::registry().with(filtered(Level::TRACE)).set_default();
        row("recorded");
        assert!(perfmark::dump().events().count() >= BATCH as usize, "nothing was recorded");
        perfmark::set_filter("-layer");
        row("left out by perfmark's filter");
        perfmark::set_filter("");
        perfmark::set_enabled(false);
        row("switched off");
    }
    let _subscriber = tracing_subscriber::registry().with(TracingLayer::new()).set_default();
    row("switched off, with no filter");
    perfmark::set_enabled(true);
}

fn many_open_spans() {
    let _subscriber = tracing_subscriber::registry().with(TracingLayer::new()).set_default();
    let cost = || percentile(&mut [(); 51].map(|()| time_batch(span)), 50.0);
    let mut ratios = [(); 21].map(|()| {
        let alone = cost();
        let open: Vec<Span> = (0..OPEN_SPANS).map(|id| info_span!("open", id)).collect();
        open.iter().for_each(|span| drop(span.enter()));
        cost() / alone
    });
    println!("a span among {OPEN_SPANS} open ones, over one alone: {:.2}", percentile(&mut ratios, 50.0));
}

fn main() {
    unwanted_sites();
    many_open_spans();
}
