//! Sending each snapshot's slow request to a collector. One thread makes the packages and another sends them, so a
//! collector that is slow holds only a few bytes up.

use super::delivery::Parcel;
use super::lane::Lane;
use super::progress::wait_until;
use super::{arm, worker};
use crate::chunk::Recording;
use crate::collector::{Collector, Delivery, Package};
use crate::export::otlp;
use crate::os::{Inherit, PerProcess, warn};
use crate::trace::Trace;
use crate::vocabulary::human;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MOST_BYTES: usize = 8 << 20;
/// The longest that an exit waits.
const PATIENCE: Duration = Duration::from_secs(1);
/// Between two lines on stderr.
const QUIET_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sent_spans: u64,
    pub dropped_spans: u64,
    /// Those that were never made into spans.
    pub dropped_snapshots: u64,
}

#[derive(Default)]
struct Outbox {
    collector: Option<Arc<Collector>>,
    /// Snapshots that are not packages yet.
    unpacked: u64,
    packages: VecDeque<(Arc<Collector>, Package)>,
    bytes: usize,
    /// With those that are being sent.
    waiting_spans: u64,
    has_thread: bool,
    /// The last try has failed.
    is_failing: bool,
    is_leaving: bool,
    counts: Counts,
    warned_at: Option<Instant>,
}

impl Inherit for Outbox {}

static OUTBOX: PerProcess<Outbox> = PerProcess::new();

static TO_PACKAGES: Lane = Lane {
    thread_name: "perfmark spans",
    excuse: "making spans had fallen behind",
    work: pack,
    without_thread: |_, cause| drop_snapshot(&format!("no thread can be started: {cause}")),
    without_room: |lane, _| drop_snapshot(lane.excuse),
    queue: PerProcess::new(),
};

pub fn counts() -> Counts {
    OUTBOX.lock().counts
}

pub fn push(recording: &Recording, is_urgent: bool) {
    OUTBOX.lock().unpacked += 1;
    TO_PACKAGES.push(Parcel { recording: recording.clone(), triggers: Vec::new(), is_urgent, path: None });
}

/// A collector that is down gets a line a minute, not one a snapshot.
fn complain(problem: &str) {
    let mut outbox = OUTBOX.lock();
    if outbox.warned_at.is_none_or(|last| last.elapsed() >= QUIET_TIME) {
        outbox.warned_at = Some(Instant::now());
        drop(outbox);
        warn(problem);
    }
}

fn drop_snapshot(why: &str) {
    complain(&format!("a snapshot is not sent: {why}"));
    let mut outbox = OUTBOX.lock();
    outbox.unpacked -= 1;
    outbox.counts.dropped_snapshots += 1;
}

/// It is made at its first use, by when the program has chosen its cryptography.
fn collector() -> Result<Arc<Collector>, String> {
    let endpoint = arm::orders().config.otlp_endpoint().cloned().ok_or("no collector is set")?;
    if let Some(known) = OUTBOX.lock().collector.clone().filter(|known| *known.endpoint() == endpoint) {
        return Ok(known);
    }
    let collector = Arc::new(Collector::new(endpoint)?);
    OUTBOX.lock().collector = Some(collector.clone());
    Ok(collector)
}

fn pack(parcel: Parcel) {
    let pack_all = |collector: Arc<Collector>| {
        let trace = Trace::of_this_process(parcel.recording);
        let queue_one = |request| collector.pack(&request).map(|package| queue(collector.clone(), package));
        otlp::for_each_batch(&trace, queue_one).map_err(|error| error.to_string())
    };
    match collector().and_then(pack_all) {
        Ok(()) => OUTBOX.lock().unpacked -= 1,
        Err(why) => drop_snapshot(&why),
    }
}

fn queue(collector: Arc<Collector>, package: Package) {
    let mut outbox = OUTBOX.lock();
    if outbox.bytes + package.body.len() > MOST_BYTES {
        outbox.counts.dropped_spans += package.spans;
        drop(outbox);
        return complain(&format!("spans are dropped, since {} takes them too slowly", collector.endpoint()));
    }
    outbox.bytes += package.body.len();
    outbox.waiting_spans += package.spans;
    outbox.packages.push_back((collector, package));
    let has_thread = std::mem::replace(&mut outbox.has_thread, true);
    drop(outbox);
    // If none can be started, the next package tries again.
    if !has_thread && worker::spawn("perfmark sender", send_all).is_err() {
        OUTBOX.lock().has_thread = false;
    }
}

fn send_all() {
    while let Some((collector, package)) = next_package() {
        let Delivery { dropped, problem, not_before } = collector.send(&package, |time| {
            OUTBOX.lock().is_failing = true;
            pause(time)
        });
        let verb = if dropped > 0 { "did not take all spans" } else { "warns" };
        problem.inspect(|why| complain(&format!("the collector at {} {verb}: {why}", collector.endpoint())));
        let mut outbox = OUTBOX.lock();
        outbox.bytes -= package.body.len();
        outbox.waiting_spans -= package.spans;
        outbox.is_failing = dropped == package.spans;
        outbox.counts.dropped_spans += dropped;
        outbox.counts.sent_spans += package.spans - dropped;
        drop(outbox);
        not_before.inspect(|time| _ = pause(time.saturating_duration_since(Instant::now())));
    }
}

fn next_package() -> Option<(Arc<Collector>, Package)> {
    let mut outbox = OUTBOX.lock();
    let next = outbox.packages.pop_front();
    outbox.has_thread = next.is_some();
    next
}

/// Returns whether there is still time to try again.
fn pause(time: Duration) -> bool {
    std::thread::sleep(time);
    !OUTBOX.lock().is_leaving
}

/// The process exits. It does not wait for a collector that fails.
pub fn finish(can_wait: bool) {
    OUTBOX.lock().is_leaving = true;
    let is_done = || {
        let outbox = OUTBOX.lock();
        outbox.is_failing || outbox.unpacked == 0 && outbox.waiting_spans == 0
    };
    wait_until(Instant::now() + if can_wait { PATIENCE } else { Duration::ZERO }, is_done);
    let outbox = OUTBOX.lock();
    let lost = [
        (outbox.counts.dropped_spans + outbox.waiting_spans, "span"),
        (outbox.counts.dropped_snapshots + outbox.unpacked, "snapshot"),
    ];
    drop(outbox);
    let lost: Vec<String> = lost
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, what)| human::counted(count, what))
        .collect();
    if !lost.is_empty() {
        warn(format_args!("the collector is not known to have got {}", lost.join(" and ")));
    }
}
