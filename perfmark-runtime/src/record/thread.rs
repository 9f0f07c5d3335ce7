//! The calling thread's ring: the way to it, and its life from first mark to the thread's end.
#![allow(unsafe_code)]

use super::block::{Header, View};
use super::holder::Holder;
use super::writer::Writer;
use super::{clock, registry};
use crate::error::warn;
use crate::os::{self, Inside};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};

/// No mark yet.
const UNSET: *mut Header = ptr::null_mut();
/// A mark is being written. One that interrupts it is dropped and counted.
const BUSY: *mut Header = ptr::without_provenance_mut(1);
/// The thread is ending, or got no ring. Late marks never start a new one.
const ENDED: *mut Header = ptr::without_provenance_mut(2);

// Neither has a destructor, so they are plain loads and can be used at any point of a thread's life.
thread_local! {
    /// The block of `HOLDER`, or one of the states above.
    static RING: Cell<*mut Header> = const { Cell::new(UNSET) };
    /// Null, or an `Arc` that only `retire` releases.
    static HOLDER: Cell<*const Holder> = const { Cell::new(ptr::null()) };
}

/// Which side of a checkpoint the clock is read on, so that a task is not charged for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Opening,
    /// Also for any mark that must not be a thread's first.
    Closing,
}

/// Runs `write` with the thread's ring and the time, if that takes nothing out of the ordinary.
/// `write` runs none of the user's code and does not panic.
#[inline(always)]
pub fn try_fast<R>(write: impl FnOnce(&mut Writer<'_>, u64) -> R) -> Option<R> {
    let state = RING.get();
    if state.addr() <= ENDED.addr() {
        return None;
    }
    RING.set(BUSY);
    compiler_fence(Ordering::SeqCst);
    // SAFETY: `state` is none of the special values, so it is the block of `HOLDER`, which lives
    // until this thread retires it.
    let mut writer = Writer::new(unsafe { View::from_raw(NonNull::new_unchecked(state)) });
    let mut result = None;
    if writer.batch.position < writer.header.fast_limit.load(Ordering::Relaxed) {
        result = Some(write(&mut writer, clock::counter()));
        writer.batch.publish();
    }
    compiler_fence(Ordering::SeqCst);
    RING.set(state);
    result
}

/// The same in every case: first mark, checkpoint, OS clock. If it cannot write, it counts `marks`
/// as lost.
#[inline(always)]
pub fn slowly<R>(edge: Edge, marks: u64, write: impl FnOnce(&mut Writer<'_>, u64) -> R) -> Option<R> {
    let (block, now) = enter(edge, marks)?;
    let mut writer = Writer::new(block);
    let result = write(&mut writer, now);
    writer.batch.publish();
    compiler_fence(Ordering::SeqCst);
    RING.set(block.as_raw());
    Some(result)
}

/// Writes by the fast path if it can.
#[inline(always)]
pub fn record<R>(edge: Edge, marks: u64, write: impl FnOnce(&mut Writer<'_>, u64) -> R + Copy) -> Option<R> {
    try_fast(write).or_else(|| slowly(edge, marks, write))
}

/// The block stays valid until the caller ends the `BUSY` state.
#[cold]
#[inline(never)]
fn enter<'a>(edge: Edge, marks: u64) -> Option<(View<'a>, u64)> {
    if RING.get() == UNSET {
        if edge == Edge::Closing {
            // A guard from before a fork: its task belongs to the parent.
            return None;
        }
        os::keeping_errno(attach);
    }
    let state = RING.get();
    if state.addr() <= ENDED.addr() {
        count_lost(marks);
        return None;
    }
    RING.set(BUSY);
    compiler_fence(Ordering::SeqCst);
    let early = (edge == Edge::Closing).then(clock::ticks);
    with_holder(Holder::prepare);
    // SAFETY: as in `try_fast`.
    let block = unsafe { View::from_raw(NonNull::new_unchecked(state)) };
    Some((block, early.unwrap_or_else(clock::ticks)))
}

pub fn count_lost(marks: u64) {
    with_holder(|holder| holder.count_dropped(marks)).unwrap_or_else(|| registry::count_homeless(marks));
}

/// `None` if the thread has no ring. `read` must not end the thread's ring.
pub fn with_holder<R>(read: impl FnOnce(&Holder) -> R) -> Option<R> {
    // SAFETY: a non-null `HOLDER` lives until this thread runs `retire`, which `read` does not.
    unsafe { HOLDER.get().as_ref() }.map(read)
}

fn attach() {
    let Some(_inside) = Inside::try_enter() else { return };
    crate::setup::ensure();
    // A signal handler may have made the first mark since the caller looked.
    if RING.get() != UNSET {
        return;
    }
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let opened = if os::at_thread_exit(retire) {
        registry::open(name, os::thread_id())
    } else {
        Err(std::io::Error::other("no thread destructor can be set"))
    };
    match opened {
        Ok(holder) => {
            let block = holder.view().as_raw();
            HOLDER.set(Arc::into_raw(holder));
            compiler_fence(Ordering::SeqCst);
            RING.set(block);
        }
        Err(cause) => {
            static WARNED: AtomicBool = AtomicBool::new(false);
            RING.set(ENDED);
            if !WARNED.swap(true, Ordering::Relaxed) {
                warn(format_args!("a thread gets no ring, so its marks are counted as lost: {cause}"));
            }
        }
    }
}

fn retire() {
    RING.set(ENDED);
    compiler_fence(Ordering::SeqCst);
    let holder = HOLDER.replace(ptr::null());
    compiler_fence(Ordering::SeqCst);
    if !holder.is_null() {
        let _inside = Inside::enter();
        // SAFETY: it came from `Arc::into_raw` in `attach`, and `HOLDER` no longer has it.
        let holder = unsafe { Arc::from_raw(holder) };
        registry::retire(&holder);
    }
}

/// In a forked child, lets go of the parent's ring without touching it.
pub fn forget_parent() {
    RING.set(UNSET);
    HOLDER.set(ptr::null());
}
