use super::{AUDITED, Peer, RIVAL};
use floors::memory;
use floors::subjects::nothing;
use tracy_client::{Client, span};

#[inline(never)]
fn plain(_: u32) {
    let _span = span!("plain", 0);
    nothing();
}

#[inline(never)]
fn tagged(id: u32) {
    let span = span!("tagged", 0);
    span.emit_value(id.into());
    nothing();
}

#[inline(never)]
fn nested(depth: u32) {
    let _span = span!("nested", 0);
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

pub fn start() -> Peer {
    Client::start();
    Peer {
        name: "tracy-client",
        has_switch: false,
        plain,
        tagged: Some(tagged),
        nested,
        // Until a viewer connects, the client queues everything in memory.
        audit_and_stop: || {
            let (before, calls) = (memory("VmRSS"), 100 * AUDITED);
            (0..calls).for_each(plain);
            let bytes = (memory("VmRSS") - before) / f64::from(calls);
            assert!(bytes > 16.0);
            Some(bytes)
        },
        ..RIVAL
    }
}
