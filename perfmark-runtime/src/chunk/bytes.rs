//! The packed slots of a chunk. Clones share them.

use crate::os::OwnPages;
use std::ops::Deref;
use std::sync::Arc;

#[derive(Clone)]
pub enum Bytes {
    OnHeap(Arc<Vec<u8>>),
    InOwnPages(Arc<OwnPages>),
}

impl Bytes {
    /// `None` if there is no memory.
    pub fn try_copy(bytes: &[u8]) -> Option<Self> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len()).ok()?;
        copy.extend_from_slice(bytes);
        Some(Self::OnHeap(Arc::new(copy)))
    }

    /// Moves them to where dropping them gives the memory back to the system. An allocator would keep
    /// it, and a snapshot would cost the host that much for good.
    pub fn leave_heap(&mut self) {
        const WORTH_IT: usize = 8 << 10;
        if let Self::OnHeap(bytes) = self
            && bytes.len() >= WORTH_IT
            && let Ok(pages) = OwnPages::copy_of(bytes)
        {
            *self = Self::InOwnPages(Arc::new(pages));
        }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::OnHeap(Arc::default())
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self::OnHeap(Arc::new(bytes.to_vec()))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::OnHeap(bytes) => bytes,
            Self::InOwnPages(pages) => pages.bytes(),
        }
    }
}
