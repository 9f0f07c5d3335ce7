//! Time, on the CPU's counter and in nanoseconds.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A reading of the clock that marks hold, or the difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

impl Ticks {
    /// 0 if the clock went backwards.
    #[inline(always)]
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

/// A moment or a length of time. Sums and differences saturate, since files may hold any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

impl From<Duration> for Nanos {
    #[inline(always)]
    fn from(time: Duration) -> Self {
        Self(time.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(time: Nanos) -> Self {
        Self::from_nanos(time.0)
    }
}

/// A stretch of time, with both its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub from: Nanos,
    pub until: Nanos,
}

impl Interval {
    pub fn since(from: Nanos) -> Self {
        Self { from, until: Nanos::MAX }
    }

    #[inline(always)]
    pub fn length(self) -> Nanos {
        self.until - self.from
    }

    /// The length of what both have.
    pub fn shared_with(self, other: Self) -> Nanos {
        self.until.min(other.until) - self.from.max(other.from)
    }

    /// Whether they share any moment, if only an end.
    pub fn touches(self, other: Self) -> bool {
        self.from <= other.until && other.from <= self.until
    }
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    pub ticks: Ticks,
    /// On the operating system's monotonic clock.
    pub nanos: Nanos,
}

impl Anchor {
    pub fn from_words([ticks, nanos]: [u64; 2]) -> Self {
        Self { ticks: Ticks(ticks), nanos: Nanos(nanos) }
    }

    pub fn to_words(self) -> [u64; 2] {
        [self.ticks.0, self.nanos.0]
    }

    /// In rings and files, an anchor of zeroes stands for none.
    pub fn if_set(self) -> Option<Self> {
        Some(self).filter(|anchor| !anchor.nanos.is_zero())
    }
}

/// Nanoseconds per tick, with 32 bits after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(pub u64);

impl Rate {
    pub const ONE: Self = Self(1 << 32);

    /// `None` if either clock stood still or ran backwards.
    pub fn between(from: Anchor, to: Anchor) -> Option<Self> {
        let nanos = u128::from(to.nanos.0.checked_sub(from.nanos.0)?);
        let rate = (nanos << 32).checked_div(to.ticks.0.checked_sub(from.ticks.0)?.into())?;
        u64::try_from(rate).ok().filter(|&rate| rate != 0).map(Self)
    }

    /// The rate over a longer time, unless a suspend or a jump lies within that time.
    pub fn refined(self, from: Anchor, to: Anchor) -> Self {
        Self::between(from, to).filter(|long| long.0.abs_diff(self.0) <= self.0 / 1500).unwrap_or(self)
    }

    pub fn ticks(self, nanos: Nanos) -> Ticks {
        Ticks(((u128::from(nanos.0) << 32) / u128::from(self.0.max(1))) as u64)
    }

    #[inline(always)]
    pub fn nanos(self, ticks: Ticks) -> Nanos {
        Nanos(((u128::from(ticks.0) * u128::from(self.0)) >> 32) as u64)
    }
}
