//! The numbers that name sites, tracks, links and futures within one process.

use std::ops::BitOrAssign;

/// A site's place in its process's table, counted from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

impl SiteId {
    /// For marks that have their name with them, or need none.
    pub const NONE: Self = Self(0);
    /// How many sites a process can have.
    pub const LIMIT: usize = (1 << 20) - 1;

    pub fn at(index: usize) -> Self {
        debug_assert!(index < Self::LIMIT);
        Self(index as u32 + 1)
    }

    #[inline(always)]
    pub fn index(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

/// Never 0, and never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId(pub u64);

/// Names a link or a future, by the track that made it and that track's own count.
///
/// ```text
/// | high bits of the track: 16 | count: 40 | low bits of the track: 8 |
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkId(pub u64);

impl WorkId {
    pub const NONE: Self = Self(0);
    const COUNT_SHIFT: u32 = 8;
    const COUNT_BITS: u32 = 40;

    /// A track's first has the count 1.
    pub fn new(track: TrackId, count: u64) -> Self {
        let high_bits = track.0 >> Self::COUNT_SHIFT << Self::COUNT_BITS;
        Self((high_bits | count) << Self::COUNT_SHIFT | u64::from(track.0 as u8))
    }

    /// Whether it has the count 0, which no link that was sent has.
    pub fn is_nobodys(self) -> bool {
        self == Self::new(self.maker(), 0)
    }

    /// Version 1 files have the whole track above the count.
    pub fn of_version_1(bits: u64) -> Self {
        Self::new(TrackId(bits >> Self::COUNT_BITS), bits & ((1 << Self::COUNT_BITS) - 1))
    }

    #[inline(always)]
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1 << Self::COUNT_SHIFT))
    }

    #[inline(always)]
    pub fn maker(self) -> TrackId {
        let high_bits = self.0 >> (Self::COUNT_SHIFT + Self::COUNT_BITS);
        TrackId(high_bits << Self::COUNT_SHIFT | self.short().maker().0)
    }

    #[inline(always)]
    pub fn short(self) -> ShortId {
        ShortId(self.0 as u32)
    }
}

/// The low half of a [`WorkId`]. It is what a poll's stop has room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShortId(pub u32);

impl ShortId {
    /// A track that no [`TrackSet`] tells from the future's maker.
    #[inline(always)]
    pub fn maker(self) -> TrackId {
        TrackId((self.0 as u8).into())
    }
}

/// A set of tracks that may hold too many: tracks whose ids differ by a multiple of 64 share a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrackSet(pub u64);

impl TrackSet {
    pub const BUCKETS: usize = 64;
    pub const ALL: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn bucket_of(track: TrackId) -> usize {
        track.0 as usize % Self::BUCKETS
    }

    pub fn of(track: TrackId) -> Self {
        Self(1 << Self::bucket_of(track))
    }

    pub fn may_have(self, track: TrackId) -> bool {
        self.may_meet(Self::of(track))
    }

    pub fn may_meet(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn buckets(self) -> impl Iterator<Item = usize> {
        (0..Self::BUCKETS).filter(move |bucket| self.0 >> bucket & 1 != 0)
    }
}

impl BitOrAssign for TrackSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
