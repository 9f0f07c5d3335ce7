//! What a reader's fast path needs: telling the usual slots without decoding them.

use super::layout::{AUX_SHIFT, KIND_AND_FLAGS, SITE_BITS, flag, kind};
use crate::vocabulary::{Ending, Position, ShortId, SiteId, Slot};

impl Slot {
    /// Its site, if it begins a true start in ticks.
    #[inline(always)]
    pub fn as_plain_start(self) -> Option<SiteId> {
        (self.head & KIND_AND_FLAGS == u64::from(kind::START)).then(|| self.site())
    }

    /// Whether it begins such a start, or a stop that may be one's.
    #[inline(always)]
    pub fn may_be_plain(self) -> bool {
        [kind::START, kind::STOP].map(u64::from).contains(&(self.head & KIND_AND_FLAGS))
    }

    #[inline(always)]
    pub fn is_poll_in_ticks(self) -> bool {
        self.head & KIND_AND_FLAGS & !flag::POLL_FOLLOWS == u64::from(kind::POLL)
    }

    pub fn is_poll_in_ticks_or_copy(self) -> bool {
        Self { head: self.head & !flag::COPY, ..self }.is_poll_in_ticks()
    }

    /// For a poll's second slot. If it does, there is a third.
    #[inline(always)]
    pub fn counts_earlier_polls(self) -> bool {
        self.narrow() > 0
    }

    /// Whether it holds more of the slot before it.
    #[inline(always)]
    pub fn is_more(self) -> bool {
        self.kind() == kind::MORE
    }

    /// Its future, if it is a poll's stop in ticks, and the poll did not panic.
    #[inline(always)]
    pub fn as_poll_stop(self) -> Option<(ShortId, Ending)> {
        const RETURNED: u64 = flag::STOP_OF_POLL | kind::STOP as u64;
        const PENDING: u64 = flag::STOP_OF_POLL | kind::STOP_PENDING as u64;
        match self.head & KIND_AND_FLAGS {
            RETURNED => Some((ShortId(self.aux()), Ending::Returned)),
            PENDING => Some((ShortId(self.aux()), Ending::Pending)),
            _ => None,
        }
    }

    /// Whether it begins a tag of the mark before, or goes on with a value.
    #[inline(always)]
    pub fn continues_tags(self) -> bool {
        self.kind() == kind::MORE || self.is_tag() && self.has(flag::ATTACHED)
    }

    /// The head of the stop with which this plain start returns.
    #[inline(always)]
    pub fn head_of_stop(self, start: Position) -> u64 {
        start.0 << AUX_SHIFT | self.head & SITE_BITS | u64::from(kind::STOP)
    }

    /// Whether it begins a mark that goes on with what another track may have begun.
    #[inline(always)]
    pub fn takes_over_work(self) -> bool {
        matches!(self.kind(), kind::RECEIVE | kind::POLL | kind::FUTURE_END)
    }

    /// How many slots after it belong to the same item, given those slots.
    pub fn rest_of_item(self, following: impl Iterator<Item = Self>) -> u64 {
        match self.as_restatement() {
            Some((_, len)) => len,
            None => following.take_while(|slot| slot.continues_mark()).count() as u64,
        }
    }
}
