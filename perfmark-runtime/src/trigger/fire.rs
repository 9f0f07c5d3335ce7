//! The part of a trigger that runs on the triggering thread: it copies its own ring, before the next
//! calls overwrite it, and leaves the rest to the worker.

use super::arm::is_armed;
use super::worker::{self, Cause, Request};
use crate::front::cut;
use crate::os::{self, Inside};
use crate::record::clock::Anchor;
use crate::record::holder::Holder;
use crate::record::ring::Slot;
use crate::record::slot::{self, flag, kind};
use crate::record::{self, Overrun, name, switch, thread};
use crate::storage::{Focus, Reason};
use crate::trace::human;
use std::panic::PanicHookInfo;
use std::sync::Arc;

/// Bytes kept of a reason.
const REASON_LIMIT: usize = 1024;

pub fn slow_call(call: &Overrun<'_>) {
    let nanos = |time: std::time::Duration| human::time(time.as_nanos() as u64);
    let reason = || {
        format!(
            "{} took {}, over its limit of {}",
            name::names(call.site).name,
            nanos(call.took),
            nanos(call.limit)
        )
    };
    let repeat = |(id, tags): (u64, &[Slot])| {
        let head = slot::head(kind::DECLARE, call.site.word_in(switch::generation())) | flag::REPEATED;
        [&[Slot { head, body: id }], tags].concat()
    };
    let tags = || call.future.filter(|(_, tags)| !tags.is_empty()).map(repeat).unwrap_or_default();
    fire(Cause::SlowCall, reason, Focus::LastStopped(call.site.id()), tags);
}

pub fn by_hand(reason: &str) {
    fire(Cause::Request, || reason.to_owned(), Focus::InnermostOpen, Vec::new);
}

/// It waits for the worker, since the process may abort next.
pub fn panic(info: &PanicHookInfo<'_>) {
    let payload = info.payload();
    let message =
        payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let place =
        || info.location().map_or(String::new(), |place| format!(" at {}:{}", place.file(), place.line()));
    let reason = || format!("panic{}: {}", place(), message.unwrap_or("(no message)"));
    if !record::is_formatting_tag()
        && !worker::is_current()
        && fire(Cause::Panic, reason, Focus::InnermostOpen, Vec::new)
    {
        worker::wait_until_idle();
    }
}

fn fire(
    cause: Cause,
    reason: impl FnOnce() -> String,
    focus: Focus,
    more_marks: impl FnOnce() -> Vec<Slot>,
) -> bool {
    let Some(_inside) = Inside::try_enter().filter(|_| is_armed()) else { return false };
    os::keeping_errno(|| {
        worker::submit(cause, || {
            let now = Anchor::now();
            let mut own = thread::with_holder(Holder::read_recent);
            if let Some(window) = own.as_mut().and_then(|own| Arc::get_mut(&mut own.window)) {
                window.slots.extend(more_marks());
            }
            let focus = own.as_ref().map(|own| (own.track.id, focus));
            Request {
                reason: Reason { text: cut(&reason(), REASON_LIMIT).to_owned(), focus },
                own: own.map(|own| (own, now)),
            }
        })
    })
}
