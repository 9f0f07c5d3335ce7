//! Signals. The handlers only leave a note and wake the worker.

use super::mailbox::{self, Mailbox};
use super::progress::wait_until;
use super::request::{Cause, Request};
use super::{meter, out_file, stream, worker};
use crate::file;
use crate::os::{self, signal, warn};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long a save may write nothing before the signal that asked for it ends the process.
const STALL: Duration = Duration::from_secs(5);
/// Within so many nanoseconds, a second `SIGTERM` is an echo: `timeout` sends one to its child and one
/// to the group.
const ECHO: u64 = 50_000_000;

/// The signal that is to end the process once the trace is saved, below the id of that process.
static FATAL: AtomicU64 = AtomicU64::new(0);
/// When it came.
static FATAL_AT: AtomicU64 = AtomicU64::new(0);
/// The signal that asked for a snapshot.
static REQUESTED: AtomicI32 = AtomicI32::new(0);

pub fn install(saves_at_exit: bool, snapshot_signal: Option<i32>) {
    for ending in [libc::SIGINT, libc::SIGTERM].into_iter().filter(|_| saves_at_exit) {
        _ = signal::claim(ending, on_ending_signal);
    }
    match snapshot_signal.map(|number| (number, signal::claim(number, on_snapshot_signal))) {
        Some((number, Ok(false))) => {
            warn(format_args!("signal {number} takes no snapshots: the program handles or ignores it"))
        }
        Some((number, Err(cause))) => warn(format_args!("signal {number} takes no snapshots: {cause}")),
        _ => {}
    }
}

pub fn fatal() -> Option<i32> {
    let note = FATAL.load(SeqCst);
    (note >> 32 == u64::from(os::process_id())).then_some(note as i32)
}

extern "C" fn on_ending_signal(number: i32) {
    os::keeping_errno(|| {
        if !signal::is_handled_by(number, on_ending_signal) {
            return;
        }
        let now = os::monotonic_nanos();
        if fatal().is_none() {
            FATAL_AT.store(now, SeqCst);
            FATAL.store(u64::from(os::process_id()) << 32 | number as u64, SeqCst);
        } else if number == libc::SIGINT || now > FATAL_AT.load(SeqCst) + ECHO {
            signal::die_of(number);
        }
        if !worker::wake() {
            signal::die_of(number);
        }
    });
}

extern "C" fn on_snapshot_signal(number: i32) {
    REQUESTED.store(number, SeqCst);
    os::keeping_errno(worker::wake);
}

pub fn submit_requested(mailbox: &'static Mailbox) {
    if let number @ 1.. = REQUESTED.swap(0, SeqCst) {
        let request = || Request { reason: format!("signal {number}"), ..Request::default() };
        mailbox.submit(Cause::Request, request);
    }
}

/// Saves on another thread, so that this one can end the process even if that blocks. `serve` takes the
/// snapshots that were asked for meanwhile.
pub fn end_if_told(serve: impl Fn()) {
    if fatal().is_none() {
        return;
    }
    match worker::spawn("perfmark saver", || [stream::finish, out_file::save].iter().for_each(|step| step()))
    {
        Ok(saver) => {
            let is_done = || {
                serve();
                saver.is_finished() && mailbox::get().is_none_or(|mailbox| mailbox.pending.are_saved())
            };
            if !wait_while_saving(is_done) {
                warn_briefly("saving makes no progress, so the process ends without it");
            }
        }
        Err(_) => out_file::save(),
    }
    die_if_told();
}

/// Stderr may be blocked too.
fn warn_briefly(message: &'static str) {
    if let Ok(writer) = worker::spawn("perfmark saver", move || warn(message)) {
        wait_until(Instant::now() + Duration::from_millis(200), || writer.is_finished());
    }
}

/// A large trace may take any time, as long as its file grows.
fn wait_while_saving(is_done: impl Fn() -> bool) -> bool {
    loop {
        if !wait_until(Instant::now() + Duration::from_secs(60), || !out_file::is_building()) {
            return false;
        }
        // A writer's own work before its first byte grows as that of building does.
        let patience = STALL + 4 * out_file::time_of_building();
        let progress = || (file::bytes_written(), meter::steps());
        let before = progress();
        if wait_until(Instant::now() + patience, &is_done) {
            return true;
        }
        if progress() == before && !out_file::is_building() {
            return false;
        }
    }
}

/// Process 1 survives this, as it would have survived the signal.
pub fn die_if_told() {
    if let Some(number) = fatal() {
        signal::die_of(number);
        FATAL.store(0, SeqCst);
    }
}
