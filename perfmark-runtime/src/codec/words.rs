//! Words that the hot path turns into a slot's head with little or no work.

use super::layout::{AUX_BITS, AUX_SHIFT, KIND_AND_FLAGS, NARROW_SHIFT, SITE_BITS, flag_if, head, kind};
use crate::vocabulary::{Position, SiteId, Slot, Ticks};

/// The state of a site. While the site is on, it is the head of its start, ready to store. So one
/// load answers the switch and the filter, and gives the site's id and the generation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SiteWord(u64);

impl SiteWord {
    pub const OFF: Self = Self(0);
    pub const UNREGISTERED: Self = Self(u64::MAX);
    /// So that the sign tells the three states apart.
    pub const LAST_GENERATION: u32 = i32::MAX as u32;

    pub fn on(site: SiteId, generation: u32) -> Self {
        Self(head(kind::START, site, generation))
    }

    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn is_on(self) -> bool {
        self.0 as i64 > 0
    }

    #[inline(always)]
    pub fn is_unregistered(self) -> bool {
        (self.0 as i64) < 0
    }

    /// 0 unless it is on.
    #[inline(always)]
    pub fn generation(self) -> u32 {
        if self.is_on() { (self.0 >> AUX_SHIFT) as u32 } else { 0 }
    }

    /// The head of another kind of mark, with the same site and generation.
    #[inline(always)]
    pub(super) fn head(self, kind: u8) -> u64 {
        debug_assert!(self.0 & KIND_AND_FLAGS == u64::from(kind::START));
        self.0 + u64::from(kind - kind::START)
    }

    /// The same without the site.
    #[inline(always)]
    pub(super) fn siteless_head(self, kind: u8) -> u64 {
        self.0 & AUX_BITS | u64::from(kind)
    }

    #[inline(always)]
    pub(super) fn site_bits(self) -> u64 {
        self.0 & SITE_BITS
    }
}

/// What a stop needs to know of its start. A *plain* one is the head of a stop that returns, ready to
/// store. Others have the writer's notes in place of the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token(u64);

impl Token {
    /// No start was written.
    pub const NONE: Self = Self(0);
    const OFF_THE_STACK: u64 = 1 << 10;
    const UNWINDING: u64 = 1 << 11;

    #[inline(always)]
    pub fn new(word: SiteWord, start: Position) -> Self {
        Self(u64::from(start.low_half()) << AUX_SHIFT | u64::from(word.head(kind::STOP) as u32))
    }

    /// One that is equal to no task's, and holds 24 bits for the caller.
    #[inline(always)]
    pub fn carrying(start: u32, bits: u32) -> Self {
        debug_assert!(bits < 1 << 24);
        Self(u64::from(start) << AUX_SHIFT | u64::from(bits << 8))
    }

    /// Those bits, or 0 for a task's token.
    #[inline(always)]
    pub fn carried(self) -> u32 {
        if self.0 as u8 == kind::STOP { 0 } else { self.0 as u32 >> 8 }
    }

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 != 0
    }

    /// Notes that the task began during a panic, which is then not its own.
    #[inline(always)]
    pub fn while_unwinding(self, unwinding: bool) -> Self {
        Self(self.0 | flag_if(unwinding, Self::UNWINDING))
    }

    #[inline(always)]
    pub fn began_unwinding(self) -> bool {
        self.0 & Self::UNWINDING != 0
    }

    /// Notes that the writer's stack had no room for the task.
    #[inline(always)]
    pub fn off_the_stack(self) -> Self {
        Self(self.0 | Self::OFF_THE_STACK)
    }

    #[inline(always)]
    pub fn is_off_the_stack(self) -> bool {
        self.0 & Self::OFF_THE_STACK != 0
    }

    /// The low half of the start's position.
    #[inline(always)]
    pub fn start(self) -> u32 {
        (self.0 >> AUX_SHIFT) as u32
    }

    #[inline(always)]
    pub(super) fn plain_head(self) -> u64 {
        debug_assert!(self == self.made_plain());
        self.0
    }

    #[inline(always)]
    pub fn made_plain(self) -> Self {
        Self(self.0 & !KIND_AND_FLAGS | u64::from(kind::STOP))
    }
}

/// A future's busy time, as the head of the slot in which each poll repeats it.
#[derive(Clone, Copy)]
pub struct BusyWord(pub u64);

impl BusyWord {
    pub const ZERO: Self = Self(Slot::more(0, 0).head);

    #[inline(always)]
    pub fn add(&mut self, time: Ticks) {
        self.0 = self.0.wrapping_add(time.0 << NARROW_SHIFT);
    }

    pub fn ticks(self) -> Ticks {
        Ticks(self.0 >> NARROW_SHIFT)
    }
}
