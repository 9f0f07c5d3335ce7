//! The contenders, each set up as its own documentation advises.

mod fastrace;
mod hotpath;
mod perfetto;
mod perfmark;
mod puffin;
mod tracing;
mod tracy;

use crate::cases::{Scope, Timer, Worker};
use floors::subjects::floor;

/// How many plain calls an audit makes.
const AUDITED: u32 = 10_000;

pub struct Peer {
    pub name: &'static str,
    pub is_rival: bool,
    pub has_switch: bool,
    pub scope: Scope,
    pub plain: fn(u32),
    pub tagged: Option<fn(u32)>,
    pub nested: fn(u32),
    pub polls: Option<fn(Timer) -> Vec<f64>>,
    pub link: Option<fn(Timer, &Worker) -> Vec<f64>>,
    /// Panics unless calls are really recorded, gives their bytes if each is kept, and switches off.
    pub audit_and_stop: fn() -> Option<f64>,
}

/// One floor for each task, in every case.
const FLOOR: Peer = Peer {
    name: "floor",
    is_rival: false,
    has_switch: true,
    scope: |batch| batch(),
    plain: |_| floor(),
    tagged: Some(|_| floor()),
    nested: |depth| (0..depth).for_each(|_| floor()),
    polls: Some(|timer| timer.time(|_| floor())),
    link: Some(|timer, _| timer.time(|_| floor())),
    audit_and_stop: || None,
};

/// A peer that has only what it sets.
const RIVAL: Peer = Peer { is_rival: true, tagged: None, polls: None, link: None, ..FLOOR };

/// The floor comes first, and perfmark second.
/// The floor, perfmark, and hotpath or tracing-chrome.
pub fn for_whole_runs(rival: &str) -> Vec<Peer> {
    let chrome = || tracing::start().into_iter().next().expect("tracing-chrome");
    vec![FLOOR, perfmark::start(), if rival == "hotpath" { hotpath::start() } else { chrome() }]
}

pub fn all() -> Vec<Peer> {
    let [chrome, layer, registry] = tracing::start();
    vec![
        FLOOR,
        perfmark::start(),
        fastrace::start(),
        hotpath::start(),
        tracy::start(),
        puffin::start(),
        perfetto::start(),
        chrome,
        layer,
        registry,
    ]
}
