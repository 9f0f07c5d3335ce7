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

// None has a destructor, so they are plain loads and can be used at any point of a thread's life.
thread_local! {
    /// The block of `HOLDER`, or one of the states above.
    static RING: Cell<*mut Header> = const { Cell::new(UNSET) };
    /// Null, or an `Arc` that only `retire` releases.
    static HOLDER: Cell<*const Holder> = const { Cell::new(ptr::null()) };
    /// In a forked child, past every position that an inherited guard may name.
    static FIRST_POSITION: Cell<u64> = const { Cell::new(0) };
}

/// Which side of a checkpoint the clock is read on, so that a task is not charged for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Opening,
    /// Also for any mark that must not be a thread's first.
    Closing,
}

/// `LocalKey::set` is not always inlined.
#[inline(always)]
fn set_ring(state: *mut Header) {
    compiler_fence(Ordering::SeqCst);
    RING.with(
        #[inline(always)]
        |ring| ring.set(state),
    );
    compiler_fence(Ordering::SeqCst);
}

/// The calling thread's ring, while nothing is being written to it. It is for immediate use.
///
/// The compiler takes a thread-local for a call, and saves whatever is live across it. So the fast
/// paths get this before they load anything else.
#[derive(Clone, Copy)]
pub struct Here(NonNull<Header>);

impl Here {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        NonNull::new(RING.get()).filter(|state| state.addr().get() > ENDED.addr()).map(Self)
    }

    #[inline(always)]
    fn take<'a>(self) -> View<'a> {
        set_ring(BUSY);
        // SAFETY: the pointer is none of the special states, so it is the block of `HOLDER`. That
        // lives until this thread retires it, which no caller does before it calls `give_back`.
        unsafe { View::from_raw(self.0) }
    }

    #[inline(always)]
    fn give_back(self, writer: Writer<'_>) {
        writer.publish();
        set_ring(self.0.as_ptr());
    }

    /// Runs `write` with the ring and the time, if that takes nothing out of the ordinary. `write`
    /// runs none of the user's code and does not panic.
    #[inline(always)]
    pub fn try_write<R>(self, write: impl FnOnce(&mut Writer<'_>, u64) -> R) -> Option<R> {
        let Some(mut writer) = Writer::fast(self.take()) else {
            set_ring(self.0.as_ptr());
            return None;
        };
        let result = write(&mut writer, clock::counter());
        self.give_back(writer);
        Some(result)
    }
}

/// The same in every case: first mark, checkpoint, OS clock. If it cannot write, it counts `marks`
/// as lost.
#[inline(always)]
pub fn record<R>(edge: Edge, marks: u64, write: impl FnOnce(&mut Writer<'_>, u64) -> R) -> Option<R> {
    let here = Here::get().or_else(|| first_or_lost(edge, marks))?;
    let block = here.take();
    let now = if block.fast_batch().is_some() { clock::counter() } else { prepare(edge) };
    let mut writer = Writer::new(block);
    let result = write(&mut writer, now);
    here.give_back(writer);
    Some(result)
}

#[cold]
#[inline(never)]
fn first_or_lost(edge: Edge, marks: u64) -> Option<Here> {
    if RING.get() == UNSET {
        if edge == Edge::Closing {
            // A guard from before a fork: its task belongs to the parent.
            return None;
        }
        os::keeping_errno(attach);
    }
    Here::get().or_else(|| {
        count_lost(marks);
        None
    })
}

/// Writes a checkpoint if one is due, and gives the time.
#[cold]
#[inline(never)]
fn prepare(edge: Edge) -> u64 {
    let early = (edge == Edge::Closing).then(clock::ticks);
    with_holder(Holder::prepare);
    early.unwrap_or_else(clock::ticks)
}

pub fn count_lost(marks: u64) {
    // What a traced allocator sees of perfmark setting a ring up is none of the host's work.
    if with_holder(|holder| holder.count_dropped(marks)).is_none() && Inside::try_enter().is_some() {
        registry::count_homeless(marks);
    }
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
    let opened = if os::at_thread_exit(retire) {
        registry::open(thread_name(), os::thread_id(), FIRST_POSITION.get())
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

/// `thread::current` panics late in a thread's end, as in a C library's destructor. A scope gets the
/// same handle without that, or a nameless one, but shows it only through `Debug`.
fn thread_name() -> String {
    if std::thread::scope(|scope| format!("{scope:?}").contains("name: None")) {
        return String::new();
    }
    std::thread::current().name().unwrap_or_default().to_owned()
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

/// In a forked child, lets go of the parent's ring without writing to it.
pub fn forget_parent() {
    with_holder(|holder| FIRST_POSITION.set(holder.view().header().cursor.published()));
    RING.set(UNSET);
    HOLDER.set(ptr::null());
}
