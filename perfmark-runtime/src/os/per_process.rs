//! Global state behind a lock that a forked child never waits for.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between the first process and this one.
pub fn forks() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

/// Called in a forked child, which then gets every [`PerProcess`] anew.
pub fn note_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

pub trait Inherit: Default + Send + 'static {
    /// What a forked child starts with, if no thread held the lock at the fork.
    fn inherit(&self) -> Self {
        Self::default()
    }
}

struct Entry<T> {
    forks: u32,
    value: Mutex<T>,
}

impl<T> Entry<T> {
    fn lock_briefly(&self) -> Option<MutexGuard<'_, T>> {
        let pause = || std::thread::sleep(std::time::Duration::from_micros(100));
        (0..100).find_map(|_| self.value.try_lock().inspect_err(|_| pause()).ok())
    }
}

pub struct PerProcess<T>(AtomicPtr<Entry<T>>);

impl<T: Inherit> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn lock(&self) -> Locked<T> {
        let inside = Inside::enter();
        let counted = Counted::new();
        let guard = self.entry().value.lock().unwrap_or_else(PoisonError::into_inner);
        Locked { guard, _counted: counted, _inside: inside }
    }

    /// Gives up after a moment, and does not make the value if there is none.
    pub fn lock_briefly(&self) -> Option<MutexGuard<'static, T>> {
        self.current()?.lock_briefly()
    }

    fn current(&self) -> Option<&'static Entry<T>> {
        // SAFETY: an entry that was published is never freed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    fn entry(&self) -> &'static Entry<T> {
        loop {
            let current = self.current();
            let seen = current.map_or(ptr::null_mut(), |entry| ptr::from_ref(entry).cast_mut());
            if let Some(entry) = current.filter(|entry| entry.forks == forks()) {
                return entry;
            }
            let inherited = current.and_then(|parent| Some(parent.lock_briefly()?.inherit()));
            let value = Mutex::new(inherited.unwrap_or_default());
            let fresh = Box::into_raw(Box::new(Entry { forks: forks(), value }));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: `fresh` came from `Box::into_raw` and was not published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// A value that is set once in each process and read without a lock, even in a signal handler.
pub struct PerProcessOnce<T>(AtomicPtr<(u32, T)>);

impl<T: Sync + 'static> PerProcessOnce<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only leaked boxes are stored.
        let (owner, value) = unsafe { self.0.load(Ordering::Acquire).as_ref() }?;
        (*owner == forks()).then_some(value)
    }

    /// Of two threads that come at once, one's value is dropped.
    #[inline]
    pub fn get_or_set(&self, mut make: impl FnMut() -> T) -> &'static T {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            if let Some(value) = self.get() {
                return value;
            }
            let fresh = Box::into_raw(Box::new((forks(), make())));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: `fresh` came from `Box::into_raw` and was not published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }

    pub fn set(&self, value: T) {
        self.0.store(Box::into_raw(Box::new((forks(), value))), Ordering::Release);
    }
}

pub struct Locked<T: 'static> {
    guard: MutexGuard<'static, T>,
    _counted: Counted,
    _inside: Inside,
}

/// Locks that are held or waited for. Only Windows counts them, since it ends threads wherever they are.
static LOCKS: AtomicU32 = AtomicU32::new(0);

#[cfg(windows)]
pub fn is_any_locked() -> bool {
    LOCKS.load(Ordering::SeqCst) > 0
}

struct Counted;

impl Counted {
    fn new() -> Self {
        if cfg!(windows) {
            LOCKS.fetch_add(1, Ordering::SeqCst);
        }
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if cfg!(windows) {
            LOCKS.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl<T> Deref for Locked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Locked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

/// Marks this thread as doing perfmark's own work. A traced allocator or a signal handler that
/// interrupts such work must take none of perfmark's locks.
pub struct Inside {
    was: bool,
    not_send: PhantomData<*const ()>,
}

impl Inside {
    pub fn enter() -> Self {
        Self { was: INSIDE.replace(true), not_send: PhantomData }
    }

    /// `None` if this thread is inside already.
    pub fn try_enter() -> Option<Self> {
        Some(Self::enter()).filter(|inside| !inside.was)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.was);
    }
}
