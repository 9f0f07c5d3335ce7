//! The bits of a slot. Slots hold no pointers, and each says what kind it is, so that a reader can
//! start anywhere, in any process.
//!
//! ```text
//! head: | aux: 32 | site: 20 | flags: 4 | kind: 8 |      body: a time, or a value
//! ```
//!
//! A *mark* is one slot and the `PART` and `MORE` slots after it. A *group* is a mark and the
//! `ATTACHED` marks after it.

use crate::vocabulary::{Ending, SiteId, Slot};

pub mod kind {
    pub const START: u8 = 1;
    /// The three stops have the low half of their start's position as `aux`, or a future's short id.
    pub const STOP: u8 = 2;
    pub const STOP_PANICKED: u8 = 3;
    pub const STOP_PENDING: u8 = 4;
    /// A stop from `raw`: its `aux` is a generation.
    pub const RAW_STOP: u8 = 5;
    pub const EVENT: u8 = 6;
    pub const TAG: u8 = 7;
    pub const COUNTER: u8 = 8;
    pub const SEND: u8 = 9;
    pub const RECEIVE: u8 = 10;
    pub const POLL: u8 = 11;
    /// Tags of a future, outside its polls. Its body is the future's id.
    pub const DECLARE: u8 = 12;
    /// A future that ends outside a recorded poll.
    pub const FUTURE_END: u8 = 13;
    /// A typed field of the mark before it.
    pub const PART: u8 = 14;
    /// Fifteen more bytes of the slot before it.
    pub const MORE: u8 = 15;
    pub const CHECKPOINT: u8 = 16;
    /// Announces a copy of an older group: `aux` slots that were first written at position `body`.
    pub const RESTATE: u8 = 17;
    /// What the innermost task allocated since the mark before: a count as `aux`, and bytes as the body.
    pub const ALLOCATED: u8 = 32;
    /// Ties the innermost task to a trace of several processes. See `context.rs`.
    pub const CONTEXT: u8 = 33;
    /// How many items a stream has given. See `yielded.rs`.
    ///
    /// Higher kinds are kept for marks of later releases, and those from 18 to 31 for other slots.
    pub const YIELDED: u8 = 34;
}

pub mod flag {
    /// The time is in nanoseconds, not in ticks.
    pub const NANOS: u64 = 1 << 8;
    /// The first slot of a restated group.
    pub const COPY: u64 = 1 << 9;
    /// Belongs to the mark before it, not to the innermost task.
    pub const ATTACHED: u64 = 1 << 10;

    /// The last flag means something else on each kind.
    const OWN_MEANING: u64 = 1 << 11;
    /// The true start was lost, and lies at or before this time.
    pub const START_IS_LOST: u64 = OWN_MEANING;
    /// `aux` is a future's short id.
    pub const STOP_OF_POLL: u64 = OWN_MEANING;
    /// Only for a task of the same site.
    pub const TAG_OF_SITE: u64 = OWN_MEANING;
    /// The task belongs to the sender.
    pub const RECEIVE_ADOPTS: u64 = OWN_MEANING;
    /// A `DECLARE` or another poll came first.
    pub const POLL_FOLLOWS: u64 = OWN_MEANING;
    /// It repeats tags, in case the first were overwritten.
    pub const DECLARE_REPEATS: u64 = OWN_MEANING;
    /// It belongs to no task.
    pub const EVENT_IS_ROOT: u64 = OWN_MEANING;
    /// The task for which there was no room is a poll.
    pub const RESTATE_OF_POLL: u64 = OWN_MEANING;
}

/// The keys of `PART` slots.
pub mod part {
    pub const NAME: u8 = 0;
    pub const SUB_NAME: u8 = 1;
    pub const TAG_NAME: u8 = 2;
    pub const TAG_ID: u8 = 3;
    pub const KEY: u8 = 4;
    pub const GENERATION: u8 = 5;
    /// On a stop from `raw`: the low half of its start's position.
    pub const START: u8 = 6;
    pub const VALUE: u8 = 7;
    /// A stop's kind, on the end of a future that was not cancelled.
    pub const ENDING: u8 = 8;
    /// On a lost start that was a poll's: the future's short id.
    pub const FUTURE: u8 = 9;
    pub const TRACE_STATE: u8 = 10;
    /// On a declaration. See `span.rs`.
    pub const SPAN: u8 = 11;
}

pub const KIND_AND_FLAGS: u64 = 0xfff;
/// What a `MORE` slot holds beside its body stands above its kind.
pub const NARROW_SHIFT: u32 = 8;
pub const SITE_SHIFT: u32 = 12;
pub const SITE_BITS: u64 = (SiteId::LIMIT as u64) << SITE_SHIFT;
pub const AUX_SHIFT: u32 = 32;
pub const AUX_BITS: u64 = (u32::MAX as u64) << AUX_SHIFT;

#[inline(always)]
pub fn head(kind: u8, site: SiteId, aux: u32) -> u64 {
    debug_assert!(site.0 as usize <= SiteId::LIMIT);
    u64::from(aux) << AUX_SHIFT | u64::from(site.0) << SITE_SHIFT | u64::from(kind)
}

/// `flag` if the condition holds, else no bit.
#[inline(always)]
pub fn flag_if(condition: bool, flag: u64) -> u64 {
    if condition { flag } else { 0 }
}

#[inline(always)]
pub fn stop_kind(ending: Ending) -> u8 {
    match ending {
        Ending::Returned => kind::STOP,
        Ending::Panicked => kind::STOP_PANICKED,
        Ending::Pending => kind::STOP_PENDING,
    }
}

#[inline(always)]
pub fn ending_of(stop_kind: u8) -> Ending {
    match stop_kind {
        kind::STOP_PANICKED => Ending::Panicked,
        kind::STOP_PENDING => Ending::Pending,
        _ => Ending::Returned,
    }
}

/// Whether the body of a slot of this kind is a time.
#[inline(always)]
pub fn is_timed(kind: u8) -> bool {
    matches!(kind, kind::START..=kind::EVENT | kind::COUNTER..=kind::POLL | kind::FUTURE_END)
}

impl Slot {
    #[inline(always)]
    pub(super) const fn more(narrow: u64, body: u64) -> Self {
        Self { head: narrow << NARROW_SHIFT | kind::MORE as u64, body }
    }

    #[inline(always)]
    pub(super) fn kind(self) -> u8 {
        self.head as u8
    }

    #[inline(always)]
    pub(super) fn site(self) -> SiteId {
        SiteId(self.head as u32 >> SITE_SHIFT)
    }

    #[inline(always)]
    pub(super) fn aux(self) -> u32 {
        (self.head >> AUX_SHIFT) as u32
    }

    /// The 56 bits that a `MORE` slot has beside its body.
    #[inline(always)]
    pub(super) fn narrow(self) -> u64 {
        self.head >> NARROW_SHIFT
    }

    #[inline(always)]
    pub(super) fn has(self, flag: u64) -> bool {
        self.head & flag != 0
    }

    /// The key of a `TAG` or `PART`.
    #[inline(always)]
    pub(super) fn key(self) -> u8 {
        self.aux() as u8
    }

    #[inline(always)]
    pub(super) fn continues_mark(self) -> bool {
        matches!(self.kind(), kind::PART | kind::MORE)
    }

    /// Whether it is the first slot of a mark.
    #[inline(always)]
    pub fn is_mark(self) -> bool {
        matches!(self.kind(), kind::START..=kind::FUTURE_END | kind::ALLOCATED..)
    }

    #[inline(always)]
    pub fn continues_group(self) -> bool {
        self.continues_mark() || self.is_mark() && self.has(flag::ATTACHED)
    }

    pub fn is_checkpoint(self) -> bool {
        self.kind() == kind::CHECKPOINT
    }

    /// Whether a reader may begin here, knowing nothing of the slots before.
    pub fn is_entry_point(self) -> bool {
        self.is_checkpoint() || self.is_mark() && !self.has(flag::ATTACHED | flag::COPY)
    }
}
