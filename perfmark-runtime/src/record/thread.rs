//! The calling thread's writer: the way to it, and its life from first mark to the thread's end.
#![allow(unsafe_code)]

use super::hooks::HOOKS;
use super::{Group, Ring, Writer, clock, homeless};
use crate::os::{self, Inside, warn};
use crate::vocabulary::{Position, Ticks};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};

/// No mark yet.
const UNSET: *mut Writer = ptr::null_mut();
/// The writer is in use. A mark that interrupts that is dropped and counted.
const BUSY: *mut Writer = ptr::without_provenance_mut(1);
/// The thread is ending, or got no ring. Late marks never start a new one.
const ENDED: *mut Writer = ptr::without_provenance_mut(2);

// None has a destructor, so they are plain loads and can be used at any point of a thread's life.
thread_local! {
    /// One of the states above, or a `Box` that only `retire` releases.
    static WRITER: Cell<*mut Writer> = const { Cell::new(UNSET) };
    /// Null, or that writer's ring.
    static RING: Cell<*const Ring> = const { Cell::new(ptr::null()) };
    /// In a forked child, past every position that an inherited guard may name.
    static FIRST_POSITION: Cell<Position> = const { Cell::new(Position(0)) };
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
fn set_writer(state: *mut Writer) {
    compiler_fence(Ordering::SeqCst);
    WRITER.with(
        #[inline(always)]
        |writer| writer.set(state),
    );
    compiler_fence(Ordering::SeqCst);
}

/// Lends the thread's writer to `work`, if the thread has one and is not using it already. If `work`
/// panics, the thread records nothing more.
#[inline(always)]
pub fn with_writer<R>(work: impl FnOnce(&mut Writer) -> R) -> Option<R> {
    let mut writer = NonNull::new(WRITER.get()).filter(|state| state.addr().get() > ENDED.addr())?;
    set_writer(BUSY);
    // SAFETY: the pointer is none of the special states, so it is the box from `attach`. While the
    // state is `BUSY`, nothing else can reach or free that box.
    let result = work(unsafe { writer.as_mut() });
    set_writer(writer.as_ptr());
    Some(result)
}

/// Runs `write` with a group and the time, if that takes nothing out of the ordinary and `check` gives
/// something to pass on.
///
/// The compiler takes a thread-local for a call, and saves whatever is live across it. So `check`
/// comes after it, and does the loads that the caller would otherwise do first.
#[inline(always)]
pub fn try_record<T, R>(
    check: impl FnOnce() -> Option<T>,
    write: impl FnOnce(&mut Group<'_>, T, Ticks) -> R,
) -> Option<R> {
    with_writer(
        #[inline(always)]
        |writer| {
            let checked = check()?;
            let mut group = writer.fast_group()?;
            let result = write(&mut group, checked, clock::counter());
            group.publish();
            Some(result)
        },
    )?
}

/// The same in every case: first mark, checkpoint, OS clock. If it cannot write, it counts `marks` as
/// lost.
#[inline(always)]
pub fn record<R>(edge: Edge, marks: u64, write: impl FnOnce(&mut Group<'_>, Ticks) -> R) -> Option<R> {
    if WRITER.get().addr() <= ENDED.addr() {
        attach_or_count(edge, marks);
    }
    with_writer(
        #[inline(always)]
        |writer| {
            let now = if writer.pen.is_fast() { clock::counter() } else { prepare(writer, edge) };
            let mut group = writer.group();
            let result = write(&mut group, now);
            group.publish();
            result
        },
    )
}

#[cold]
#[inline(never)]
fn attach_or_count(edge: Edge, marks: u64) {
    if WRITER.get() == UNSET {
        if edge == Edge::Closing {
            // A guard from before a fork: its task belongs to the parent.
            return;
        }
        os::keeping_errno(attach);
    }
    if WRITER.get().addr() <= ENDED.addr() {
        count_lost(marks);
    }
}

/// Writes a checkpoint if one is due, and gives the time.
#[cold]
#[inline(never)]
fn prepare(writer: &mut Writer, edge: Edge) -> Ticks {
    let early = (edge == Edge::Closing).then(clock::ticks);
    writer.prepare();
    early.unwrap_or_else(clock::ticks)
}

fn count_lost(marks: u64) {
    // What a traced allocator sees of perfmark setting a ring up is none of the host's work.
    if with_ring(|ring| ring.count_dropped(marks)).is_none() && Inside::try_enter().is_some() {
        homeless::count(marks);
    }
}

/// Private, since `read` must not end the thread's ring.
fn with_ring<R>(read: impl FnOnce(&Ring) -> R) -> Option<R> {
    // SAFETY: a non-null `RING` lives until this thread runs `retire`, which no caller's `read` does.
    unsafe { RING.get().as_ref() }.map(read)
}

/// The calling thread's ring, if it has one.
pub fn ring() -> Option<Arc<Ring>> {
    let ring = Some(RING.get()).filter(|ring| !ring.is_null())?;
    // SAFETY: a non-null `RING` came from `Arc::as_ptr`, and the thread's writer still has that `Arc`.
    unsafe {
        Arc::increment_strong_count(ring);
        Some(Arc::from_raw(ring))
    }
}

/// Where the calling thread's ring is to begin.
pub fn first_position() -> Position {
    FIRST_POSITION.get()
}

fn attach() {
    let Some(_inside) = Inside::try_enter() else { return };
    super::set_up();
    // A signal handler may have made the first mark since the caller looked.
    if WRITER.get() != UNSET {
        return;
    }
    let opened = if os::at_thread_exit(retire) {
        (HOOKS.open_ring)(thread_name())
    } else {
        Err(std::io::Error::other("no thread destructor can be set"))
    };
    match opened {
        Ok(writer) => {
            let writer = Box::new(writer);
            RING.set(Arc::as_ptr(writer.ring()));
            set_writer(Box::into_raw(writer));
        }
        Err(cause) => {
            static WARNED: AtomicBool = AtomicBool::new(false);
            set_writer(ENDED);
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
    let writer = WRITER.get();
    set_writer(ENDED);
    RING.set(ptr::null());
    compiler_fence(Ordering::SeqCst);
    if writer.addr() > ENDED.addr() {
        let _inside = Inside::enter();
        // SAFETY: it came from `Box::into_raw` in `attach`, was not in use, and `WRITER` no longer has it.
        (HOOKS.close_ring)(*unsafe { Box::from_raw(writer) });
    }
}

/// In a forked child, lets go of the parent's ring without writing to it.
pub fn forget_parent() {
    with_writer(|writer| FIRST_POSITION.set(writer.pen.position()));
    set_writer(UNSET);
    RING.set(ptr::null());
}
