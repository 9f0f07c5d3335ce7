//! The mark that counts allocations. It is the only one that grows after it is written.

use super::layout::{AUX_SHIFT, head, kind};
use crate::vocabulary::{Allocated, SiteId, Slot};

impl Slot {
    #[inline(always)]
    pub fn of_allocation(bytes: u64) -> Self {
        Self { head: head(kind::ALLOCATED, SiteId::NONE, 1), body: bytes }
    }

    /// Such a slot with one more. `None` if its count is full.
    #[inline(always)]
    pub fn with_allocation(self, bytes: u64) -> Option<Self> {
        Some(Self { head: self.head.checked_add(1 << AUX_SHIFT)?, body: self.body.wrapping_add(bytes) })
    }

    #[inline(always)]
    pub fn as_allocated(self) -> Option<Allocated> {
        (self.kind() == kind::ALLOCATED).then(|| Allocated { count: self.aux().into(), bytes: self.body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_count_does_not_wrap() {
        let nearly_full = Slot { head: head(kind::ALLOCATED, SiteId::NONE, u32::MAX - 1), body: 5 };
        let full = nearly_full.with_allocation(3).unwrap();
        assert_eq!(full.as_allocated(), Some(Allocated { count: u32::MAX.into(), bytes: 8 }));
        assert_eq!(full.with_allocation(1), None);
    }
}
