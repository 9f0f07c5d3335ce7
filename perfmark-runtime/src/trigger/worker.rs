//! perfmark's own thread. It builds and delivers snapshots, and acts on signals.

use super::limit::RateLimit;
use super::snapshot;
use crate::chunk::{Focus, Track};
use crate::os::{self, PerProcessOnce, warn};
use crate::vocabulary::Anchor;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::RecvTimeoutError;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a panic or an exit waits for pending snapshots.
const PATIENCE: Duration = Duration::from_secs(10);

/// Each has a rate limit of its own, so that a storm of slow calls cannot crowd out a panic.
#[derive(Clone, Copy)]
pub enum Cause {
    SlowCall,
    Request,
    Panic,
}

pub struct Request {
    pub reason: String,
    pub focus: Option<Focus>,
    /// The triggering thread's ring, and when it was copied.
    pub own: Option<(Track, Anchor)>,
}

struct Mailbox {
    thread: Thread,
    /// Senders only try these locks, so they never wait. The number is the order of arrival.
    letters: [Mutex<Option<(u64, Request)>>; 32],
    limits: [RateLimit; 3],
    submitted: AtomicU64,
    done: AtomicU64,
    skipped: AtomicU64,
}

static MAILBOX: PerProcessOnce<Mailbox> = PerProcessOnce::new();

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

pub fn is_current() -> bool {
    IS_WORKER.get()
}

/// False in a forked child until it has set itself up.
pub fn exists() -> bool {
    MAILBOX.get().is_some()
}

/// The caller holds `ORDERS`, so that only one is started.
pub fn start() {
    if exists() {
        return;
    }
    let spawn = || thread::Builder::new().name("perfmark".into()).spawn(run);
    #[cfg(unix)]
    let spawn = || os::signal::all_blocked(spawn);
    match spawn() {
        Ok(worker) => MAILBOX.set(Mailbox {
            thread: worker.thread().clone(),
            letters: Default::default(),
            limits: Default::default(),
            submitted: AtomicU64::new(0),
            done: AtomicU64::new(0),
            skipped: AtomicU64::new(0),
        }),
        Err(cause) => {
            warn(format_args!("no snapshots will be taken, since no thread can be started: {cause}"))
        }
    }
}

/// Safe in a signal handler. False if this process has no worker.
pub fn wake() -> bool {
    MAILBOX.get().inspect(|mailbox| mailbox.thread.unpark()).is_some()
}

/// Makes the request only if the rate limit lets it pass, and returns whether it did.
pub fn submit(cause: Cause, request: impl FnOnce() -> Request) -> bool {
    let Some(mailbox) = MAILBOX.get() else { return false };
    let free =
        || mailbox.letters.iter().find_map(|letter| letter.try_lock().ok().filter(|letter| letter.is_none()));
    let Some(mut letter) = mailbox.limits[cause as usize].admits(os::monotonic_nanos()).then(free).flatten()
    else {
        mailbox.skipped.fetch_add(1, SeqCst);
        return false;
    };
    *letter = Some((mailbox.submitted.fetch_add(1, SeqCst), request()));
    drop(letter);
    wake()
}

pub fn wait_until_idle() {
    let Some(mailbox) = MAILBOX.get().filter(|_| !is_current()) else { return };
    let (goal, start) = (mailbox.submitted.load(SeqCst), Instant::now());
    while mailbox.done.load(SeqCst) < goal && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
}

/// The triggers that were refused since the last call.
pub fn take_skipped() -> u64 {
    MAILBOX.get().map_or(0, |mailbox| mailbox.skipped.swap(0, SeqCst))
}

fn run() {
    IS_WORKER.set(true);
    loop {
        thread::park();
        let Some(mailbox) = MAILBOX.get() else { continue };
        super::arm::hook_panics();
        #[cfg(unix)]
        super::signals::submit_requested();
        let mut letters: Vec<_> =
            mailbox.letters.iter().filter_map(|letter| letter.lock().ok()?.take()).collect();
        letters.sort_by_key(|&(order, _)| order);
        // All are read before any is saved, since the other threads' rings are being overwritten.
        let read = |(_, request)| catch_unwind(AssertUnwindSafe(|| snapshot::read(request, take_skipped())));
        for taken in letters.into_iter().map(read).collect::<Vec<_>>() {
            _ = taken.and_then(|taken| catch_unwind(AssertUnwindSafe(|| snapshot::deliver(taken))));
            mailbox.done.fetch_add(1, SeqCst);
        }
        #[cfg(unix)]
        super::signals::end_if_told();
        // Waiting for the handler may have used up the wake-up.
        if mailbox.done.load(SeqCst) < mailbox.submitted.load(SeqCst) || signal_is_waiting() {
            wake();
        }
    }
}

/// Runs the user's code on a thread of its own, so that the worker can still end the process on a
/// signal if that code never returns. A panic in it goes no further.
pub fn run_aside(work: impl FnOnce() + Send) {
    let (running, finished) = std::sync::mpsc::channel::<()>();
    thread::scope(|scope| {
        let aside = thread::Builder::new().name("perfmark handler".into()).spawn_scoped(scope, move || {
            let _running = running;
            IS_WORKER.set(true);
            work();
        });
        while finished.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            #[cfg(unix)]
            super::signals::end_if_told();
        }
        match aside {
            Ok(aside) => _ = aside.join(),
            Err(cause) => {
                warn(format_args!("a snapshot is not handed over, since no thread can be started: {cause}"))
            }
        }
    });
}

fn signal_is_waiting() -> bool {
    #[cfg(unix)]
    return super::signals::is_waiting();
    #[cfg(not(unix))]
    false
}
