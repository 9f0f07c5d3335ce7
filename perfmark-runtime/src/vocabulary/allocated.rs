//! What the allocator was asked for.

use std::ops::{Add, AddAssign};

/// Sums saturate, since files may hold any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocated {
    pub count: u64,
    pub bytes: u64,
}

impl Add for Allocated {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count.saturating_add(other.count), bytes: self.bytes.saturating_add(other.bytes) }
    }
}

impl AddAssign for Allocated {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
