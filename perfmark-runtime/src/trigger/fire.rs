//! The part of a trigger that runs on the triggering thread: it copies its own ring, before the next
//! calls overwrite it, and leaves the rest to the worker.

use super::arm::is_armed;
use super::worker::{self, Cause, Request};
use crate::chunk::{Focus, Window};
use crate::os::{self, Inside};
use crate::record::slow::Overrun;
use crate::record::{self, clock, name, thread};
use crate::store::read_ring;
use crate::vocabulary::{Position, cut};
use std::panic::PanicHookInfo;

/// Bytes kept of a reason.
const REASON_LIMIT: usize = 1024;

pub fn slow_call(call: &Overrun) {
    let reason =
        || format!("{} took {}, over its limit of {}", name::names(call.site).name, call.took, call.limit);
    fire(Cause::SlowCall, reason, Some(call.start));
}

pub fn by_hand(reason: &str) {
    fire(Cause::Request, || reason.to_owned(), innermost_start());
}

fn innermost_start() -> Option<Position> {
    thread::with_writer(|writer| writer.innermost_start())?
}

/// It waits for the worker, since the process may abort next.
pub fn panic(info: &PanicHookInfo<'_>) {
    let payload = info.payload();
    let message =
        payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let place =
        || info.location().map_or(String::new(), |place| format!(" at {}:{}", place.file(), place.line()));
    let reason = || format!("panic{}: {}", place(), message.unwrap_or("(no message)"));
    if !record::is_formatting_tag() && !worker::is_current() && fire(Cause::Panic, reason, innermost_start())
    {
        worker::wait_until_idle();
    }
}

/// `start` is that of the task that it is about, on this thread.
fn fire(cause: Cause, reason: impl FnOnce() -> String, start: Option<Position>) -> bool {
    let Some(_inside) = Inside::try_enter().filter(|_| is_armed()) else { return false };
    os::keeping_errno(|| {
        worker::submit(cause, || {
            let now = clock::now();
            let own = thread::ring().map(|ring| read_ring(&ring, now, &mut Window::default()));
            Request {
                reason: cut(&reason(), REASON_LIMIT).to_owned(),
                focus: own.as_ref().zip(start).map(|(own, start)| Focus::Marked(own.about.id, start)),
                own: own.map(|own| (own, now)),
            }
        })
    })
}
