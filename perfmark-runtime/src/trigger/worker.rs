//! perfmark's own thread. It reads the rings for snapshots, and acts on signals. It never waits for a
//! file or for the user's code.

use super::delivery::{self, Parcel};
use super::mailbox::{self, Mailbox};
use super::request::{Cause, Letter};
use crate::chunk::Incident;
use crate::os::{self, warn};
use crate::store::{Copies, Reach};
use crate::vocabulary::{Interval, Order};
use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

thread_local!(static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) });

/// Whether [`spawn`] has started the calling thread.
pub fn is_own_thread() -> bool {
    IS_OWN_THREAD.get()
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    /// A thread's usual stack, and something for it to work with.
    const ROOM: u64 = 3 << 20;
    if !os::has_room_for(ROOM) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    os::without_signals(|| {
        thread::Builder::new().name(name.into()).spawn(|| {
            IS_OWN_THREAD.set(true);
            work();
        })
    })
}

/// The caller holds `ORDERS`, so that only one is started.
pub fn start() {
    if mailbox::get().is_some() {
        return;
    }
    match spawn(os::WORKER_NAME, run) {
        Ok(worker) => mailbox::open(worker.thread().clone()),
        Err(cause) => {
            warn(format_args!("no snapshots will be taken, since no thread can be started: {cause}"))
        }
    }
}

/// Safe in a signal handler. False if this process has no worker.
pub fn wake() -> bool {
    mailbox::get().inspect(|mailbox| mailbox.wake_worker()).is_some()
}

/// Whether a signal has come that is to end the process.
pub fn is_ending() -> bool {
    #[cfg(unix)]
    return super::signals::fatal().is_some();
    #[cfg(not(unix))]
    false
}

fn run() {
    loop {
        thread::park();
        let Some(mailbox) = mailbox::get() else { continue };
        super::arm::hook_panics();
        super::watcher::start_if_calls_may_stick();
        #[cfg(unix)]
        super::signals::submit_requested(mailbox);
        // Whatever happens below, the next trigger is served. Code that parks may use up a wake-up.
        let serve = || catch_unwind(AssertUnwindSafe(|| serve(mailbox))).unwrap_or(true);
        while serve() && !is_ending() {}
        #[cfg(unix)]
        super::signals::end_if_told(|| _ = serve());
    }
}

/// Returns whether there was a letter.
fn serve(mailbox: &Mailbox) -> bool {
    let mut letters = mailbox.take_letters();
    if letters.is_empty() {
        return false;
    }
    let mut copies = Copies::read_for_snapshots();
    // In a burst, the first trigger wakes the worker and the others come while it reads.
    let late = mailbox.take_letters();
    if !late.is_empty() {
        copies = copies.refreshed();
        letters.extend(late);
    }
    let mut groups = group(letters);
    groups.order_by_key(|group| group[0].cause != Cause::Panic);
    for letters in groups {
        delivery::send(parcel(letters, &copies, mailbox));
    }
    true
}

/// Calls that were slow at the same time make one snapshot. Any other trigger has its own.
fn group(letters: Vec<Letter>) -> Vec<Vec<Letter>> {
    let mut groups: Vec<Vec<Letter>> = Vec::new();
    for letter in letters {
        let overlaps = |other: &Letter| match (time_of_call(&letter), time_of_call(other)) {
            (Some(one), Some(other)) => one.from < other.until && other.from < one.until,
            _ => false,
        };
        // A snapshot ends at its last slow call, which may be before another was found stuck.
        let overlaps = |other: &Letter| {
            overlaps(other) && other.request.stuck.is_some() == letter.request.stuck.is_some()
        };
        match groups.iter_mut().find(|group| overlaps(&group[0])) {
            Some(group) => group.push(letter),
            None => groups.push(vec![letter]),
        }
    }
    groups
}

fn time_of_call(letter: &Letter) -> Option<Interval> {
    let Cause::SlowCall { took, .. } = letter.cause else { return None };
    let until = letter.request.time()?.nanos;
    Some(Interval { from: until - took, until })
}

fn parcel(mut letters: Vec<Letter>, copies: &Copies, mailbox: &Mailbox) -> Parcel {
    letters.order_by_key(|letter| letter.request.own.as_ref().map(|own| own.time.nanos));
    let is_urgent = letters[0].cause == Cause::Panic;
    let mut tails = Vec::new();
    let mut polls = Vec::new();
    let mut rest = Vec::new();
    for Letter { request, skipped, progress, .. } in letters {
        let (focus, time) = (request.focus(), request.time());
        let incident = Incident {
            time: Default::default(),
            reason: request.reason,
            focus,
            skipped,
            excess: request.excess,
        };
        rest.push((incident, time, progress));
        tails.extend(request.own.map(|own| own.pack(&mailbox.spare)));
        polls.extend(request.polls);
    }
    let mut copies = copies.as_of(tails);
    copies.add_polls(&polls);
    let mut recording = copies.into_recording(Reach::RingsOnly);
    let mut triggers = Vec::new();
    for (incident, time, progress) in rest {
        let time = time.map_or(recording.read_at(), |time| recording.timebase.at(time));
        let incident = Incident { time, ..incident };
        recording.incidents.push(incident.clone());
        triggers.push((incident, progress));
    }
    recording.incidents.order_by(Ord::cmp);
    Parcel { recording, triggers, is_urgent, path: None }
}
