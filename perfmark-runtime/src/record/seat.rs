//! Where a thread's writer lives, and the one word that guards it.
//!
//! A signal handler may make a mark in the middle of another. So a mark shuts the *gate* first, and one
//! that finds it shut is dropped. While open, the gate holds the pen's fast limit, so the fast path
//! needs one comparison for both.
#![allow(unsafe_code)]

use super::cells::{self, Cursor};
use super::pen::Pen;
use super::{Group, NewTrack, Ring, Writer};
use crate::vocabulary::Slot;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering, compiler_fence};

/// Below every cursor. The gate is signed for the sake of this one value.
const SHUT: i64 = -1;

struct Place {
    gate: AtomicI64,
    /// `None` only in [`VACANT`].
    ring: Option<Arc<Ring>>,
    /// Only whoever shut the gate may use it.
    writer: UnsafeCell<MaybeUninit<Writer>>,
}

// SAFETY: only `VACANT` is shared. Its gate never opens, so its writer is never written to.
unsafe impl Sync for Place {}

static VACANT: Place =
    Place { gate: AtomicI64::new(SHUT), ring: None, writer: UnsafeCell::new(MaybeUninit::zeroed()) };

/// It is not `Send`, and is valid until it is [left](Self::leave).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat(NonNull<Place>);

impl Seat {
    /// For all threads that have no writer.
    pub const VACANT: Self = Self(NonNull::from_ref(&VACANT));

    pub fn new(track: NewTrack) -> Self {
        // Allocating first lets the writer be made in place, and saves the thread a page of stack.
        let place = Box::write(
            Box::new_uninit(),
            Place {
                gate: AtomicI64::new(0),
                ring: Some(track.ring().clone()),
                writer: UnsafeCell::new(MaybeUninit::new(Writer::new(track))),
            },
        );
        Self(Box::leak(place).into())
    }

    /// Frees the seat and gives its writer, unless that is in use.
    ///
    /// # Safety
    /// No copy of this seat is used afterwards.
    pub unsafe fn leave(self) -> Option<Writer> {
        if self.shut() == SHUT {
            return None;
        }
        // SAFETY: the gate was open, so it is the box from `new`, and nobody has its writer.
        unsafe { Some(Box::from_raw(self.0.as_ptr()).writer.into_inner().assume_init()) }
    }

    pub fn to_raw(self) -> NonNull<()> {
        self.0.cast()
    }

    /// # Safety
    /// It came from [`to_raw`](Self::to_raw) on this thread, and the seat was not left since.
    pub unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }

    pub fn ring(&self) -> Option<&Arc<Ring>> {
        self.place().ring.as_ref()
    }

    #[inline(always)]
    pub fn is_shut(self) -> bool {
        self.place().gate.load(Ordering::Relaxed) == SHUT
    }

    /// Where the pen stands, even while it is in use.
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        // SAFETY: the bytes are a writer's or zeroes. Only this thread writes them, and not during this read.
        unsafe { Pen::cursor_of(&raw const (*self.writer()).pen) }
    }

    /// Lends the writer to `work`, unless it is in use. If `work` panics, the gate stays shut.
    #[inline(always)]
    pub fn with_writer<R>(self, work: impl FnOnce(&mut Writer) -> R) -> Option<R> {
        if self.shut() == SHUT {
            return None;
        }
        // SAFETY: the gate was open, so there is a writer, and nothing else reaches it until `open`.
        let writer = unsafe { &mut *self.writer() };
        let result = work(writer);
        self.open(writer.pen.fast_limit().0 as i64);
        Some(result)
    }

    /// Changes the draft, if there is one and the writer is not in use. It leaves the gate open, which saves two stores:
    /// a signal handler that marks in between only has the draft published before it is changed.
    #[inline(always)]
    pub fn change_draft(self, new: impl FnOnce(Slot) -> Option<Slot>) -> Option<()> {
        if self.is_shut() {
            return None;
        }
        // SAFETY: the gate is open, so there is a writer, and nothing further up the stack has it.
        cells::change(unsafe { (*self.writer()).pen.draft_cell() }?, new)
    }

    /// Lends a group to `write`, if that takes nothing out of the ordinary. It is published if `write`
    /// gives something.
    #[inline(always)]
    pub fn with_fast_group<R>(self, write: impl FnOnce(&mut Group<'_>) -> Option<R>) -> Option<R> {
        let limit = self.shut();
        let mut result = None;
        if (self.cursor().0 as i64) < limit {
            // SAFETY: as in `with_writer`, since no cursor is below a shut gate.
            let Writer { pen, ledger, .. } = unsafe { &mut *self.writer() };
            // SAFETY: an open gate holds a fast limit that this pen has had.
            let mut group = Group::new(unsafe { pen.fast_stroke() }, ledger);
            result = write(&mut group);
            if result.is_some() {
                group.publish();
            }
        }
        self.open(limit);
        result
    }

    /// Gives what the gate held. A signal handler that comes between the load and the store may raise
    /// the limit, but the older one is still good.
    #[inline(always)]
    fn shut(self) -> i64 {
        let limit = self.place().gate.load(Ordering::Relaxed);
        self.place().gate.store(SHUT, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        limit
    }

    #[inline(always)]
    fn open(self, limit: i64) {
        compiler_fence(Ordering::SeqCst);
        self.place().gate.store(limit, Ordering::Relaxed);
    }

    #[inline(always)]
    fn writer(self) -> *mut Writer {
        self.place().writer.get().cast()
    }

    #[inline(always)]
    fn place(&self) -> &Place {
        // SAFETY: it is `VACANT`, or a box that only `leave` frees.
        unsafe { self.0.as_ref() }
    }
}
