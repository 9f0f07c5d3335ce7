//! The mark with which each poll of a stream ends.

use super::layout::{head, kind};
use crate::vocabulary::{SiteId, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Yielded {
    /// So far, with this poll's.
    pub items: u64,
    pub has_item: bool,
    /// The low bits of the number of this poll, from 1.
    poll: u32,
}

impl Yielded {
    const POLL_BITS: u32 = u32::MAX >> 1;

    pub fn new(items: u64, has_item: bool, poll: u32) -> Self {
        Self { items, has_item, poll: poll & Self::POLL_BITS }
    }

    /// Whether its count still holds after so many polls.
    pub fn is_of_poll(self, polls: u64) -> bool {
        polls as u32 & Self::POLL_BITS == self.poll
    }

    #[inline(always)]
    pub fn to_slot(self) -> Slot {
        Slot {
            head: head(kind::YIELDED, SiteId::NONE, self.poll << 1 | u32::from(self.has_item)),
            body: self.items,
        }
    }

    pub(super) fn of(slot: Slot) -> Self {
        Self::new(slot.body, slot.aux() & 1 != 0, slot.aux() >> 1)
    }
}
