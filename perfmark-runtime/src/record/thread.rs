//! The calling thread's writer: the way to it, and its life from first mark to the thread's end.
#![allow(unsafe_code)]

use super::hooks::HOOKS;
use super::seat::Seat;
use super::{Group, Ring, Writer, clock, homeless, pace};
use crate::os::{self, AtExit, Inside, warn};
use crate::vocabulary::{Ending, Position, Slot, Ticks, TrackId};
use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};

// None has a destructor, so they are plain loads and can be used at any point of a thread's life.
thread_local! {
    static SEAT: Cell<Seat> = const { Cell::new(Seat::VACANT) };
    /// The same, for code that is inlined into other crates. That exports a thread-local, and each use of
    /// it then takes an instruction more.
    static EXPORTED: Exported = const {
        Exported { seat: Cell::new(Seat::VACANT), for_polls: Cell::new(Seat::VACANT), for_pending_stops: Cell::new(Seat::VACANT) }
    };
    /// The thread is ending, or got no ring. Late marks never start a new one.
    static HAS_ENDED: Cell<bool> = const { Cell::new(false) };
    /// In a forked child, past every position that an inherited guard may name.
    static FIRST_POSITION: Cell<Position> = const { Cell::new(Position(0)) };
}

struct Exported {
    seat: Cell<Seat>,
    /// Vacant while wakes are recorded, which sends polls down the general path at no cost otherwise.
    for_polls: Cell<Seat>,
    /// The same for these stops, while totals are kept.
    for_pending_stops: Cell<Seat>,
}

/// Which side of a checkpoint the clock is read on, so that a task is not charged for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Opening,
    /// Also for any mark that must not be a thread's first.
    Closing,
}

/// `LocalKey::get` is not always inlined, and may panic.
#[inline(always)]
fn seat() -> Seat {
    let seat = SEAT.try_with(
        #[inline(always)]
        |seat| seat.get(),
    );
    seat.unwrap_or(Seat::VACANT)
}

#[inline(always)]
fn exported_seat(which: impl FnOnce(&Exported) -> &Cell<Seat>) -> Seat {
    let seat = EXPORTED.try_with(
        #[inline(always)]
        |seats| which(seats).get(),
    );
    seat.unwrap_or(Seat::VACANT)
}

fn set_seat(seat: Seat) {
    compiler_fence(Ordering::SeqCst);
    SEAT.set(seat);
    EXPORTED.with(|seats| seats.seat.set(seat));
    notice_settings();
    compiler_fence(Ordering::SeqCst);
}

/// Other threads do it at their next checkpoints.
pub fn notice_settings() {
    EXPORTED.with(|seats| {
        seats.for_polls.set(if pace::records_wakes() { Seat::VACANT } else { seat() });
        seats.for_pending_stops.set(if pace::keeps_totals() { Seat::VACANT } else { seat() });
    });
}

/// Lends the thread's writer to `work`, if the thread has one and is not using it already.
#[inline(always)]
pub fn with_writer<R>(work: impl FnOnce(&mut Writer) -> R) -> Option<R> {
    seat().with_writer(work)
}

/// The same for a caller that threads without a writer use all the time. They then write to nothing shared.
#[inline(always)]
pub fn with_free_writer<R>(work: impl FnOnce(&mut Writer) -> R) -> Option<R> {
    Some(seat()).filter(|seat| !seat.is_shut())?.with_writer(work)
}

/// For code that is inlined into other crates.
#[inline(always)]
pub fn change_draft(new: impl FnOnce(Slot) -> Option<Slot>) -> Option<()> {
    exported_seat(|seats| &seats.seat).change_draft(new)
}

/// Runs `write`, if that takes nothing out of the ordinary. It may give up before it has written
/// anything.
#[inline(always)]
pub fn try_record<R>(write: impl FnOnce(&mut Group<'_>) -> Option<R>) -> Option<R> {
    seat().with_fast_group(write)
}

/// The same, for code that is inlined into other crates.
#[inline(always)]
pub fn try_record_inlined<R>(write: impl FnOnce(&mut Group<'_>) -> Option<R>) -> Option<R> {
    exported_seat(|seats| &seats.seat).with_fast_group(write)
}

/// The same for a poll's start. While wakes are recorded, it works only on the general path.
#[inline(always)]
pub fn try_record_poll<R>(is_general: bool, write: impl FnOnce(&mut Group<'_>) -> Option<R>) -> Option<R> {
    exported_seat(|seats| if is_general { &seats.seat } else { &seats.for_polls }).with_fast_group(write)
}

/// The same for a poll's stop.
#[inline(always)]
pub fn try_record_stop<R>(ending: Ending, write: impl FnOnce(&mut Group<'_>) -> Option<R>) -> Option<R> {
    exported_seat(|seats| if ending == Ending::Pending { &seats.for_pending_stops } else { &seats.seat })
        .with_fast_group(write)
}

/// Follows each mark at which work may pass between threads. The totals take it in at once, so that they
/// see a future's polls, and a link's two ends, in the order in which those happened.
#[inline(always)]
pub fn hand_over() {
    #[inline(never)]
    fn tally() {
        with_writer(Writer::tally);
    }
    if pace::keeps_totals() {
        tally();
    }
}

/// Runs `write` with a group and the time in every case: first mark, checkpoint, OS clock. If it cannot
/// write, it counts `marks` as lost.
#[inline(always)]
pub fn record<R>(edge: Edge, marks: u64, write: impl FnOnce(&mut Group<'_>, Ticks) -> R) -> Option<R> {
    let mut seat = seat();
    if seat.is_shut() {
        seat = attach_or_count(edge, marks);
    }
    seat.with_writer(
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
fn attach_or_count(edge: Edge, marks: u64) -> Seat {
    if is_new() {
        if edge == Edge::Closing {
            // A guard from before a fork: its task belongs to the parent.
            return seat();
        }
        os::keeping_errno(attach);
    }
    if seat().is_shut() {
        count_lost(marks);
    }
    seat()
}

fn is_new() -> bool {
    seat() == Seat::VACANT && !HAS_ENDED.get()
}

/// Writes a checkpoint if one is due, and gives the time.
#[cold]
#[inline(never)]
fn prepare(writer: &mut Writer, edge: Edge) -> Ticks {
    let early = (edge == Edge::Closing).then(clock::ticks);
    writer.prepare();
    notice_settings();
    early.unwrap_or_else(clock::ticks)
}

fn count_lost(marks: u64) {
    match seat().ring() {
        Some(ring) => ring.count_dropped(marks),
        // What a traced allocator sees of perfmark setting a ring up is none of the host's work.
        None if Inside::try_enter().is_none() => {}
        None => homeless::count(marks),
    }
}

/// The calling thread's ring, if it has one.
pub fn ring() -> Option<Arc<Ring>> {
    seat().ring().cloned()
}

/// Lends the calling thread's ring to `work`, if it has one.
#[inline(always)]
pub fn with_ring<R>(work: impl FnOnce(&Ring) -> R) -> Option<R> {
    seat().ring().map(|ring| work(ring))
}

/// Where the calling thread's next slot will stand.
#[inline(always)]
pub fn position() -> Position {
    seat().cursor().position()
}

/// The calling thread's track, or 0.
#[inline(always)]
pub fn track() -> TrackId {
    with_ring(Ring::id).unwrap_or_default()
}

/// Where the calling thread's ring is to begin.
pub fn first_position() -> Position {
    FIRST_POSITION.get()
}

fn attach() {
    let Some(_inside) = Inside::try_enter() else { return };
    super::set_up();
    // A signal handler may have made the first mark since the caller looked, or the system may have
    // freed the thread-locals of an ending thread.
    match os::thread_exit() {
        AtExit::Nothing => {}
        // SAFETY: it is the value from `take_seat`, and `retire` has not had it.
        AtExit::Value(seat) => return set_seat(unsafe { Seat::from_raw(seat) }),
        AtExit::HasRun => return HAS_ENDED.set(true),
    }
    // A handler that forks in between would leave its child with the parent's ring.
    if let Err(cause) = os::without_signals(take_seat) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        HAS_ENDED.set(true);
        if !WARNED.swap(true, Ordering::Relaxed) {
            warn(format_args!("a thread gets no ring, so its marks are counted as lost: {cause}"));
        }
    }
}

fn take_seat() -> io::Result<()> {
    let seat = Seat::new((HOOKS.open_ring)(thread_name())?);
    // SAFETY: `retire` takes a seat of this thread, and nothing else is given to `at_thread_exit`.
    if unsafe { os::at_thread_exit(retire, seat.to_raw()) } {
        set_seat(seat);
        return Ok(());
    }
    // SAFETY: the seat is this thread's, and was given to nobody.
    unsafe { retire(seat.to_raw()) };
    Err(io::Error::other("no thread destructor can be set"))
}

/// `thread::current` panics late in a thread's end, as in a C library's destructor. A scope gets the
/// same handle without that, or a nameless one, but shows it only through `Debug`.
fn thread_name() -> String {
    if std::thread::scope(|scope| format!("{scope:?}").contains("name: None")) {
        return String::new();
    }
    std::thread::current().name().unwrap_or_default().to_owned()
}

/// # Safety
/// It is this thread's seat, and none of the thread's marks will go on afterwards.
#[inline(never)]
unsafe fn retire(seat: NonNull<()>) {
    os::without_signals(|| {
        HAS_ENDED.set(true);
        set_seat(Seat::VACANT);
        let _inside = Inside::enter();
        // SAFETY: the thread-locals had the only other copies.
        if let Some(writer) = unsafe { Seat::from_raw(seat).leave() } {
            (HOOKS.close_ring)(writer);
        }
    });
}

/// In a forked child, lets go of the parent's ring without writing to it.
pub fn forget_parent() {
    // If a signal handler forked in the middle of a mark, the child will finish that mark.
    #[cfg(unix)]
    seat().ring().inspect(|ring| ring.block.leave_file());
    FIRST_POSITION.set(FIRST_POSITION.get().max(seat().cursor().position()));
    set_seat(Seat::VACANT);
    HAS_ENDED.set(false);
    os::forget_thread_exit();
}
