//! The waker that a traced future hands on in place of its executor's. It notes the first wake, and passes
//! everything on.
//!
//! Each clone owns exactly one clone of the executor's waker, and the future owns none. So the executor sees
//! the clones, wakes and drops that it would see anyway, and a task that nobody can wake is still freed.
#![allow(unsafe_code)]

use super::{clock, thread};
use crate::codec::Wake;
use crate::vocabulary::{Ticks, TrackId};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

const CHECK_BITS: u32 = u16::BITS;

pub struct Relay {
    /// The parts of the executor's waker. Only one who owns or borrows such a waker may use them.
    data: *const (),
    vtable: &'static RawWakerVTable,
    /// The relay that notes wakes for this one, if a clone of the executor's waker had other parts.
    original: Option<Arc<Relay>>,
    /// The time of the first wake that was not yet taken, or 0.
    woken: AtomicU64,
    /// The track that it came from, above the time's low bits. They differ if two wakes came at once.
    waking_track: AtomicU64,
}

// SAFETY: the pointer is only ever used as part of a `Waker`, which is `Send`.
unsafe impl Send for Relay {}
// SAFETY: and `Sync`.
unsafe impl Sync for Relay {}

impl Relay {
    fn new(inner: &Waker, original: Option<Arc<Self>>) -> Arc<Self> {
        let (woken, waking_track) = Default::default();
        Arc::new(Self { data: inner.data(), vtable: inner.vtable(), original, woken, waking_track })
    }

    #[inline(always)]
    fn stands_for(&self, inner: &Waker) -> bool {
        self.data == inner.data() && std::ptr::eq(self.vtable, inner.vtable())
    }

    /// # Safety
    /// The caller owns or borrows a waker with its parts, and uses the result as that one.
    #[inline(always)]
    unsafe fn inner(&self) -> ManuallyDrop<Waker> {
        // SAFETY: a waker is nothing but its parts.
        ManuallyDrop::new(unsafe { Waker::new(self.data, self.vtable) })
    }

    /// It comes before the executor is told, so the poll that follows sees it.
    #[inline(always)]
    fn note_wake(&self) {
        let relay = self.original.as_deref().unwrap_or(self);
        if relay.woken.load(Relaxed) == 0 {
            let (track, Ticks(time)) = (thread::track(), clock::ticks());
            relay.waking_track.store(track.0 << CHECK_BITS | u64::from(time as u16), Relaxed);
            relay.woken.store(time, Relaxed);
        }
    }

    /// A poll is about to begin.
    #[inline(always)]
    pub fn take_wake(&self) -> Wake<Ticks> {
        let time = self.woken.load(Relaxed);
        if time == 0 {
            return Wake { time: None, track: TrackId(0) };
        }
        let track = self.waking_track.load(Relaxed);
        self.woken.store(0, Relaxed);
        let track = TrackId(if track as u16 == time as u16 { track >> CHECK_BITS } else { 0 });
        Wake { time: Some(Ticks(time)), track }
    }
}

/// Whether a traced future further out watches it already.
#[inline(always)]
pub fn is_watched(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &RELAYED) || std::ptr::eq(waker.vtable(), &ON_DEMAND)
}

/// Runs `poll` with a waker that stands for `inner`. `relay` is the future's own, which is made only once a
/// poll clones or uses its waker.
#[inline(always)]
pub fn lend<R>(relay: &mut Option<Arc<Relay>>, inner: &Waker, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
    if let Some(relay) = relay.as_ref().filter(|relay| relay.stands_for(inner)) {
        // SAFETY: it is only lent out, and for less time than the relay and `inner` are borrowed.
        let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(relay).cast(), &RELAYED) });
        return poll(&mut Context::from_waker(&waker));
    }
    let on_demand = OnDemand { inner, relay: OnceLock::new() };
    // SAFETY: it is only lent out, and for less time than `on_demand` lives.
    let waker = ManuallyDrop::new(unsafe { Waker::new((&raw const on_demand).cast(), &ON_DEMAND) });
    let result = poll(&mut Context::from_waker(&waker));
    *relay = on_demand.relay.into_inner();
    result
}

/// The data is an `Arc<Relay>`. The waker owns or borrows one count of it, and one of the executor's waker.
static RELAYED: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker that is cloned keeps both alive, and neither is dropped here.
    let (relay, inner) = unsafe {
        let relay = ManuallyDrop::new(Arc::from_raw(data.cast::<Relay>()));
        let inner = relay.inner();
        (relay, inner)
    };
    let inner = ManuallyDrop::new(Waker::clone(&inner));
    let relay = match relay.stands_for(&inner) {
        true => Arc::clone(&relay),
        false => Relay::new(&inner, Some(Arc::clone(relay.original.as_ref().unwrap_or(&relay)))),
    };
    RawWaker::new(Arc::into_raw(relay).cast(), &RELAYED)
}

/// # Safety
/// The data is that of a waker which owns its counts, and is not used again.
#[inline(always)]
unsafe fn take_apart(data: *const ()) -> (Arc<Relay>, Waker) {
    // SAFETY: both counts pass to the caller.
    unsafe {
        let relay = Arc::from_raw(data.cast::<Relay>());
        let inner = ManuallyDrop::into_inner(relay.inner());
        (relay, inner)
    }
}

unsafe fn wake(data: *const ()) {
    // SAFETY: only an owner can wake by value, which uses the waker up.
    let (relay, inner) = unsafe { take_apart(data) };
    relay.note_wake();
    drop(relay);
    inner.wake();
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the waker keeps both alive.
    let (relay, inner) = unsafe { (&*data.cast::<Relay>(), (*data.cast::<Relay>()).inner()) };
    relay.note_wake();
    inner.wake_by_ref();
}

unsafe fn release(data: *const ()) {
    // SAFETY: only an owner can drop it.
    drop(unsafe { take_apart(data) });
}

/// A future that is ready at once allocates nothing.
struct OnDemand<'a> {
    inner: &'a Waker,
    relay: OnceLock<Arc<Relay>>,
}

/// The data is an [`OnDemand`]. Such a waker is never owned, so it is neither dropped nor woken by value.
static ON_DEMAND: RawWakerVTable = RawWakerVTable::new(clone_on_demand, |_| (), wake_on_demand, |_| ());

/// # Safety
/// It is the data of an `ON_DEMAND` waker. The result is that of a borrowed `RELAYED` one.
unsafe fn make_relay(data: *const ()) -> *const () {
    // SAFETY: `lend` keeps it alive while its waker can be reached.
    let on_demand = unsafe { &*data.cast::<OnDemand<'_>>() };
    Arc::as_ptr(on_demand.relay.get_or_init(|| Relay::new(on_demand.inner, None))).cast()
}

unsafe fn clone_on_demand(data: *const ()) -> RawWaker {
    // SAFETY: the `OnDemand` has a count of the relay, and borrows the executor's waker.
    unsafe { clone(make_relay(data)) }
}

unsafe fn wake_on_demand(data: *const ()) {
    // SAFETY: as above.
    unsafe { wake_by_ref(make_relay(data)) }
}
