//! Two words that the hot path turns into a slot's head with little or no work.

use super::layout::{AUX_BITS, AUX_SHIFT, KIND_AND_FLAGS, SITE_BITS, head, kind};
use crate::vocabulary::{Position, SiteId};

/// The state of a site. While the site is on, it is the head of its start, ready to store. So one
/// load answers the switch and the filter, and gives the site's id and the generation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SiteWord(u64);

impl SiteWord {
    pub const OFF: Self = Self(0);
    pub const UNREGISTERED: Self = Self(1);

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
        self.0 > Self::UNREGISTERED.0
    }

    /// 0 unless it is on.
    #[inline(always)]
    pub fn generation(self) -> u32 {
        (self.0 >> AUX_SHIFT) as u32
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

/// What a stop needs to know of its start. It is the stop's head, with the writer's notes in place
/// of the kind and the flags.
///
/// ```text
/// | start's position: 32 | site: 20 | began unwinding: 1 | 0: 3 | level: 8 |
/// ```
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Token {
    /// No start was written.
    pub const NONE: Self = Self(0);
    const UNWINDING: u64 = 1 << 11;

    /// `level` is the task's place on the writer's stack.
    #[inline(always)]
    pub fn new(word: SiteWord, start: Position, level: u8) -> Self {
        Self(u64::from(start.low_half()) << AUX_SHIFT | word.site_bits() | u64::from(level))
    }

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 != 0
    }

    /// Notes that the task began during a panic, which is then not its own.
    #[inline(always)]
    pub fn while_unwinding(self, unwinding: bool) -> Self {
        Self(self.0 | if unwinding { Self::UNWINDING } else { 0 })
    }

    #[inline(always)]
    pub fn began_unwinding(self) -> bool {
        self.0 & Self::UNWINDING != 0
    }

    #[inline(always)]
    pub fn level(self) -> u8 {
        self.0 as u8
    }

    /// The low half of the start's position.
    #[inline(always)]
    pub fn start(self) -> u32 {
        (self.0 >> AUX_SHIFT) as u32
    }

    #[inline(always)]
    pub(super) fn head(self, kind: u8) -> u64 {
        self.0 & !KIND_AND_FLAGS | u64::from(kind)
    }

    #[inline(always)]
    pub(super) fn site_bits(self) -> u64 {
        self.0 & SITE_BITS
    }
}
