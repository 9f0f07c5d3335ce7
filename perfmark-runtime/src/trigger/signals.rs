//! Signals. The handlers only leave a note and wake the worker.

use super::worker::{self, Cause, Request};
use crate::os::{self, signal, warn};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};

/// The signal that is to end the process once the trace is saved, below the id of that process.
static FATAL: AtomicU64 = AtomicU64::new(0);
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

fn fatal() -> Option<i32> {
    let note = FATAL.load(SeqCst);
    (note >> 32 == u64::from(os::process_id())).then_some(note as i32)
}

extern "C" fn on_ending_signal(number: i32) {
    os::keeping_errno(|| {
        if signal::is_handled_by(number, on_ending_signal) {
            let impatient = fatal().is_some() && number == libc::SIGINT;
            FATAL.store(u64::from(os::process_id()) << 32 | number as u64, SeqCst);
            if impatient || !worker::wake() {
                signal::die_of(number);
            }
        }
    });
}

extern "C" fn on_snapshot_signal(number: i32) {
    REQUESTED.store(number, SeqCst);
    os::keeping_errno(worker::wake);
}

pub fn is_waiting() -> bool {
    fatal().is_some() || REQUESTED.load(SeqCst) != 0
}

pub fn submit_requested() {
    if let number @ 1.. = REQUESTED.swap(0, SeqCst) {
        worker::submit(Cause::Request, || Request {
            reason: format!("signal {number}"),
            focus: None,
            own: None,
        });
    }
}

pub fn end_if_told() {
    if fatal().is_some() {
        super::exit::save_trace();
        die_if_told();
    }
}

/// Process 1 survives this, as it would have survived the signal.
pub fn die_if_told() {
    if let Some(number) = fatal() {
        signal::die_of(number);
        FATAL.store(0, SeqCst);
    }
}
