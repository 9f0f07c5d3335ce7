//! The way from a trigger to the worker. A sender never waits.

use super::limit::Limits;
use super::own_ring::Spare;
use super::progress::{Pending, Progress, Watch};
use super::request::{Cause, Letter, Request};
use crate::os::{self, PerProcessOnce};
use crate::vocabulary::Order;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::Thread;

const PLACES: usize = 64;
const PLACES_FOR_PANICS: usize = 8;

pub struct Mailbox {
    worker: Thread,
    /// Senders only try these locks. The number is the order of arrival.
    places: Vec<Mutex<Option<(u64, Letter)>>>,
    arrivals: AtomicU64,
    limits: Limits,
    skipped: AtomicU64,
    pub spare: Spare,
    pub pending: Pending,
}

static MAILBOX: PerProcessOnce<Mailbox> = PerProcessOnce::new();

/// `None` until there is a worker, which a forked child must start for itself. Safe in a signal handler.
pub fn get() -> Option<&'static Mailbox> {
    MAILBOX.get()
}

pub fn open(worker: Thread) {
    MAILBOX.set(Mailbox {
        worker,
        places: std::iter::repeat_with(Mutex::default).take(PLACES).collect(),
        arrivals: AtomicU64::new(0),
        limits: Limits::new(),
        skipped: AtomicU64::new(0),
        spare: Spare::default(),
        pending: Pending::default(),
    });
}

impl Mailbox {
    /// Safe in a signal handler.
    pub fn wake_worker(&self) {
        self.worker.unpark();
    }

    /// Makes the request only if the rate limit lets it pass.
    pub fn submit(&'static self, cause: Cause, request: impl FnOnce() -> Request) -> Option<Watch> {
        let places = &self.places[if cause == Cause::Panic { 0 } else { PLACES_FOR_PANICS }..];
        let free = || places.iter().find_map(|place| place.try_lock().ok().filter(|place| place.is_none()));
        let Some(mut place) = self.limits.admits(cause, os::monotonic_nanos()).then(free).flatten() else {
            self.count_skipped(1);
            return None;
        };
        let progress = Progress::new(&self.pending);
        let watch = progress.watch();
        let letter = Letter { cause, request: request(), skipped: self.take_skipped(), progress };
        *place = Some((self.arrivals.fetch_add(1, SeqCst), letter));
        drop(place);
        self.wake_worker();
        Some(watch)
    }

    /// In the order of their arrival.
    pub fn take_letters(&self) -> Vec<Letter> {
        // One that comes during the search could overtake an earlier one whose place is behind.
        let arrived = self.arrivals.load(SeqCst);
        let take =
            |place: &Mutex<Option<(u64, Letter)>>| place.lock().ok()?.take_if(|(order, _)| *order < arrived);
        let mut letters: Vec<_> = self.places.iter().filter_map(take).collect();
        letters.order_by_key(|&(order, _)| order);
        letters.into_iter().map(|(_, letter)| letter).collect()
    }

    pub fn count_skipped(&self, triggers: u64) {
        self.skipped.fetch_add(triggers, SeqCst);
    }

    /// The triggers that were refused since the last call.
    pub fn take_skipped(&self) -> u64 {
        self.skipped.swap(0, SeqCst)
    }
}
