//! The part of a trigger that runs on the triggering thread: it copies its newest marks, and leaves the
//! rest to the worker.

use super::arm::{self, is_armed};
use super::own_ring::OwnRing;
use super::progress::{PATIENCE, Stage, Watch, wait_until};
use super::request::{Cause, Request};
use super::{mailbox, worker};
use crate::chunk::{Excess, Focus};
use crate::os::{self, Inside};
use crate::record::slow::Overrun;
use crate::record::stuck::Stuck;
use crate::record::{self, name, switch, thread};
use crate::vocabulary::{Anchor, cut};
use std::panic::PanicHookInfo;
use std::time::{Duration, Instant};

/// Bytes kept of a reason.
const REASON_LIMIT: usize = 1024;
/// How long a panic waits for the handler to be done with another snapshot.
const GRACE: Duration = Duration::from_millis(500);

pub fn slow_call(&Overrun { site, took, limit, start, polls }: &Overrun<'_>) {
    fire(Cause::SlowCall { site: site.id(), took }, || {
        let name = name::names(site).name;
        Request {
            reason: format!("{name} took {took}, over its limit of {limit}"),
            excess: Some(Excess { site: format!("{}::{name}", site.module), took }),
            start: Some(start),
            polls: polls.to_vec(),
            ..Request::default()
        }
    });
}

/// perfmark's own thread has found them, at `time`.
pub fn stuck_calls(calls: &[Stuck], time: Anchor) {
    let Some(mailbox) = mailbox::get().filter(|_| !worker::is_ending()) else { return };
    for &Stuck { site: id, age, limit, track, start } in calls {
        let Some(site) = id.index().and_then(|index| switch::lock().sites.get(index).copied()) else {
            continue;
        };
        mailbox.submit(Cause::SlowCall { site: id, took: age }, || {
            let name = name::names(site).name;
            Request {
                reason: format!("{name} is stuck: it has not ended after {age}, over its limit of {limit}"),
                excess: Some(Excess { site: format!("{}::{name}", site.module), took: age }),
                stuck: Some((Focus::Marked(track, start), time)),
                ..Request::default()
            }
        });
    }
}

pub fn by_hand(reason: &str) {
    fire(Cause::Request, || about_innermost_task(cut(reason, REASON_LIMIT).to_owned()));
}

fn about_innermost_task(reason: String) -> Request {
    let start = thread::with_writer(|writer| writer.innermost_start()).flatten();
    Request { reason, start, ..Request::default() }
}

/// It waits for its snapshot, since the process may abort next.
pub fn panic(info: &PanicHookInfo<'_>) {
    if record::is_formatting_tag() || worker::is_own_thread() {
        return;
    }
    let payload = info.payload();
    let message =
        payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let message = cut(message.unwrap_or("(no message)"), REASON_LIMIT);
    let place =
        || info.location().map_or(String::new(), |place| format!(" at {}:{}", place.file(), place.line()));
    if let Some(watch) = fire(Cause::Panic, || about_innermost_task(format!("panic{}: {message}", place()))) {
        wait_for_own(&watch);
    }
}

fn wait_for_own(watch: &Watch) {
    let deadline = Instant::now() + PATIENCE;
    wait_until(deadline, || watch.has_reached(Stage::Saved));
    let has_only_the_handler = cfg!(panic = "abort") && !arm::saves_snapshots();
    let turn_by = if has_only_the_handler { deadline } else { deadline.min(Instant::now() + GRACE) };
    if wait_until(turn_by, || watch.has_reached(Stage::InHandler)) {
        wait_until(deadline, || watch.has_reached(Stage::Done));
    }
}

/// `describe` leaves the copy of the ring to this.
fn fire(cause: Cause, describe: impl FnOnce() -> Request) -> Option<Watch> {
    let _inside = Inside::try_enter().filter(|_| is_armed())?;
    // A save slows the program down, and its slow calls would put the end off again and again.
    let mailbox = mailbox::get().filter(|_| cause == Cause::Panic || !worker::is_ending())?;
    os::keeping_errno(|| {
        mailbox.submit(cause, || {
            let own = OwnRing::copy(&mailbox.spare);
            Request { own, ..describe() }
        })
    })
}
