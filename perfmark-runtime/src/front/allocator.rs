//! The wrapper for the global allocator.
#![allow(unsafe_code)]

use crate::backend::{count_allocation, without_first_mark};
use core::alloc::{GlobalAlloc, Layout};

/// Wraps a global allocator, and counts each allocation for the innermost task of its thread.
///
/// A reallocation counts as one allocation of the new size. Without the feature `record` it only passes
/// calls on.
#[derive(Debug, Default)]
pub struct Allocator<A>(A);

impl<A> Allocator<A> {
    /// Counts what `inner` allocates.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

#[inline(always)]
fn counted(block: *mut u8, bytes: usize) -> *mut u8 {
    if !block.is_null() {
        count_allocation(bytes);
    }
    block
}

// SAFETY: each method passes its call on unchanged. Counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the inner method asks for.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above, and the block is the inner allocator's.
        counted(unsafe { self.0.realloc(block, layout, new_size) }, new_size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// A program's own allocator, as `cargo perfmark` wraps it. It may call functions that are traced.
pub struct InStatic<A: 'static>(pub &'static A);

// SAFETY: each method passes its call on unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for InStatic<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the inner method asks for.
        without_first_mark(|| unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        without_first_mark(|| unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above, and the block is the inner allocator's.
        without_first_mark(|| unsafe { self.0.realloc(block, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        without_first_mark(|| unsafe { self.0.dealloc(block, layout) })
    }
}
