use super::{Peer, RIVAL};
use crate::cases::polls;
use floors::subjects::nothing;
use hotpath::{Format, HotpathGuard, HotpathGuardBuilder};
use std::cell::Cell;
use std::path::PathBuf;

thread_local!(static GUARD: Cell<Option<HotpathGuard>> = const { Cell::new(None) });

fn report() -> PathBuf {
    std::env::temp_dir().join(format!("race-hotpath-{}.json", std::process::id()))
}

#[inline(never)]
#[hotpath::measure]
fn plain(_: u32) {
    nothing();
}

#[inline(never)]
#[hotpath::measure]
fn nested(depth: u32) {
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

#[hotpath::future_fn]
async fn pending() {
    std::future::pending::<()>().await;
}

pub fn start() -> Peer {
    GUARD.set(Some(HotpathGuardBuilder::new("race").format(Format::Json).output_path(report()).build()));
    Peer {
        name: "hotpath",
        has_switch: false,
        plain,
        nested,
        polls: Some(|timer| polls(timer, pending())),
        audit_and_stop: || {
            drop(GUARD.take());
            let text = std::fs::read_to_string(report()).expect("hotpath's report");
            std::fs::remove_file(report()).expect("hotpath's report");
            assert!(["::plain", "::nested", "::pending"].iter().all(|name| text.contains(name)), "{text}");
            None
        },
        ..RIVAL
    }
}
