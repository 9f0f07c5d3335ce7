//! Slots, and where they stand.

use std::ops::{Add, AddAssign};

/// Sixteen bytes of a track. Only `codec` knows what they mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub head: u64,
    pub body: u64,
}

/// The number of a slot in its track. Positions only grow, so one names a mark for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

impl Position {
    /// No track gets this far: it would take a thousand years. Files that claim more are refused.
    pub const LIMIT: Self = Self(1 << 62);

    /// The slots from `earlier` to here, or 0 if it is not earlier.
    #[inline(always)]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    #[inline(always)]
    pub fn back(self, slots: u64) -> Self {
        Self(self.0.saturating_sub(slots))
    }

    /// The part of a start's position that its stop repeats.
    #[inline(always)]
    pub fn low_half(self) -> u32 {
        self.0 as u32
    }

    /// The latest position up to here that has this low half.
    pub fn latest_with(self, low_half: u32) -> Self {
        self.back(self.low_half().wrapping_sub(low_half).into())
    }
}

impl Add<u64> for Position {
    type Output = Self;

    #[inline(always)]
    fn add(self, slots: u64) -> Self {
        Self(self.0.wrapping_add(slots))
    }
}

impl AddAssign<u64> for Position {
    #[inline(always)]
    fn add_assign(&mut self, slots: u64) {
        *self = *self + slots;
    }
}
