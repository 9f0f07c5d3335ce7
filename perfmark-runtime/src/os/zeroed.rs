//! Tables that a thread may make and fill in the middle of a mark. They begin as zeroes, come straight
//! from the system, and take memory only where they are written. Nothing here waits.
#![allow(unsafe_code)]

use super::mapping::Pages;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

/// # Safety
/// All zeroes are a valid value, and it needs an alignment of at most 8.
pub unsafe trait Zeroable: Send + Sync {}

// SAFETY: they are plain numbers.
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: as above.
unsafe impl Zeroable for AtomicU64 {}
// SAFETY: it is nothing but its items.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}
// SAFETY: zeroes are a null pointer, which stands for no table.
unsafe impl<T: Zeroable> Zeroable for OnDemand<T> {}
// SAFETY: it is an array of those.
unsafe impl<T: Zeroable, const BLOCK: usize, const BLOCKS: usize> Zeroable for Paged<T, BLOCK, BLOCKS> {}
// SAFETY: as above, with a number beside each.
unsafe impl<T: Zeroable> Zeroable for Pool<T> {}

/// Declares structs that are [`Zeroable`], since all their fields are.
macro_rules! zeroable {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_doc:meta])* $field_visibility:vis $field:ident: $ty:ty,)*
    })*) => {$(
        $(#[$doc])*
        $visibility struct $name {
            $($(#[$field_doc])* $field_visibility $field: $ty,)*
        }

        #[allow(unsafe_code)]
        // SAFETY: the bounds say that of each field.
        unsafe impl $crate::os::Zeroable for $name where $($ty: $crate::os::Zeroable),* {}
    )*};
}
pub(crate) use zeroable;

zeroable! {
    /// A number that one thread at a time changes, and any may read.
    #[derive(Default)]
    pub struct Word {
        bits: AtomicU64,
    }
}

impl Word {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.bits.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.bits.store(value, Ordering::Relaxed);
    }

    /// It wraps.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    /// Leaves 0, and touches no page that was never written.
    pub fn take(&self) -> u64 {
        let value = self.get();
        if value != 0 {
            self.set(0);
        }
        value
    }
}

#[repr(C)]
struct InPages<T> {
    /// Those that this very value lies in.
    pages: Pages,
    value: T,
}

/// A `Box` of zeroes.
pub struct Zeroed<T: Zeroable>(NonNull<InPages<T>>);

// SAFETY: it owns a `T`, which is `Send` and `Sync`.
unsafe impl<T: Zeroable> Send for Zeroed<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable> Sync for Zeroed<T> {}

impl<T: Zeroable> Zeroed<T> {
    pub fn new() -> std::io::Result<Self> {
        let pages = Pages::anonymous(size_of::<InPages<T>>().next_multiple_of(8))?;
        let start = pages.start().cast::<InPages<T>>();
        // SAFETY: the pages are large enough, aligned, not at address 0, and do not move with their owner.
        unsafe {
            (&raw mut (*start).pages).write(pages);
            Ok(Self(NonNull::new_unchecked(start)))
        }
    }
}

impl<T: Zeroable> Deref for Zeroed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it began as zeroes, which are valid, and lives as long as `self`.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T: Zeroable> Drop for Zeroed<T> {
    fn drop(&mut self) {
        let start = self.0.as_ptr();
        // SAFETY: nothing else leads to either field, and the pages go last.
        unsafe {
            (&raw mut (*start).value).drop_in_place();
            drop((&raw const (*start).pages).read());
        }
    }
}

/// One that is made when the first thread asks for it.
pub struct OnDemand<T: Zeroable>(AtomicPtr<InPages<T>>);

impl<T: Zeroable> OnDemand<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `make` only stores a `Zeroed`, which lives as long as `self`.
        unsafe { Some(&self.0.load(Ordering::Acquire).as_ref()?.value) }
    }

    /// `None` if the system has no memory.
    #[inline]
    pub fn get_or_make(&self) -> Option<&T> {
        self.get().or_else(|| self.make())
    }

    #[cold]
    fn make(&self) -> Option<&T> {
        let new = super::keeping_errno(Zeroed::<T>::new).ok()?;
        let none = ptr::null_mut();
        if self.0.compare_exchange(none, new.0.as_ptr(), Ordering::AcqRel, Ordering::Acquire).is_ok() {
            std::mem::forget(new);
        }
        self.get()
    }
}

impl<T: Zeroable> Drop for OnDemand<T> {
    fn drop(&mut self) {
        drop(NonNull::new(*self.0.get_mut()).map(Zeroed));
    }
}

/// An array whose blocks are made on demand.
pub struct Paged<T: Zeroable, const BLOCK: usize, const BLOCKS: usize>([OnDemand<[T; BLOCK]>; BLOCKS]);

impl<T: Zeroable, const BLOCK: usize, const BLOCKS: usize> Paged<T, BLOCK, BLOCKS> {
    /// The block that has this index.
    #[inline(always)]
    pub fn block_of(&self, index: usize) -> Option<&[T; BLOCK]> {
        self.0.get(index / BLOCK)?.get()
    }

    /// `None` if its block was never made.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        Some(&self.block_of(index)?[index % BLOCK])
    }

    /// `None` past the end, or if the system has no memory.
    #[inline]
    pub fn get_or_make(&self, index: usize) -> Option<&T> {
        Some(&self.0.get(index / BLOCK)?.get_or_make()?[index % BLOCK])
    }

    /// The items of the blocks that were made, with their indexes.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let blocks = self.0.iter().enumerate().filter_map(|(number, block)| Some((number, block.get()?)));
        blocks.flat_map(|(number, block)| (number * BLOCK..).zip(block))
    }
}

/// The same, but its first items are always there, and so are quicker to reach.
pub struct Tiered<T: Zeroable, const FIRST: usize, const BLOCKS: usize> {
    pub first: [T; FIRST],
    rest: Paged<T, FIRST, BLOCKS>,
}

// SAFETY: both its fields are.
unsafe impl<T: Zeroable, const FIRST: usize, const BLOCKS: usize> Zeroable for Tiered<T, FIRST, BLOCKS> {}

impl<T: Zeroable, const FIRST: usize, const BLOCKS: usize> Tiered<T, FIRST, BLOCKS> {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.first.get(index).or_else(|| self.rest.get(index - FIRST))
    }

    #[inline]
    pub fn get_or_make(&self, index: usize) -> Option<&T> {
        self.first.get(index).or_else(|| self.rest.get_or_make(index - FIRST))
    }
}

/// Tables of which any will do, so that a thread that finds one in use takes another. It grows to as
/// many as are in use at once.
pub struct Pool<T: Zeroable>([Place<T>; 256]);

/// As long as a cache line.
struct Place<T: Zeroable> {
    is_taken: AtomicU64,
    table: OnDemand<T>,
    _padding: [AtomicU64; 6],
}

impl<T: Zeroable> Pool<T> {
    /// It tries the one that the caller had last, whose number `last` keeps.
    #[inline]
    pub fn take(&self, last: &Word) -> Option<Taken<'_, T>> {
        self.take_at(last.get() as usize).or_else(|| {
            (0..self.0.len()).find_map(|number| self.take_at(number).inspect(|_| last.set(number as u64)))
        })
    }

    /// To look at, whether they are in use or not.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|place| place.table.get())
    }

    /// Those that are not in use.
    pub fn take_all(&self) -> impl Iterator<Item = Taken<'_, T>> {
        let made = (0..self.0.len()).filter(|&number| self.0[number].table.get().is_some());
        made.filter_map(|number| self.take_at(number))
    }

    #[inline]
    fn take_at(&self, number: usize) -> Option<Taken<'_, T>> {
        let Place { is_taken, table, .. } = self.0.get(number)?;
        let table = table.get_or_make()?;
        (is_taken.swap(1, Ordering::Acquire) == 0).then(|| Taken { is_taken, table })
    }
}

pub struct Taken<'a, T> {
    is_taken: &'a AtomicU64,
    table: &'a T,
}

impl<T> Deref for Taken<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.table
    }
}

impl<T> Drop for Taken<'_, T> {
    fn drop(&mut self) {
        self.is_taken.store(0, Ordering::Release);
    }
}
