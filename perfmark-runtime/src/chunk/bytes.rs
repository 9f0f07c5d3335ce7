//! The packed slots of a chunk. Clones share them.

use crate::os::OwnPages;
use std::borrow::Cow;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub enum Bytes {
    OnHeap(Arc<Vec<u8>>),
    InOwnPages(Arc<OwnPages>),
    /// They are copied out each time that they are needed.
    Elsewhere {
        source: Arc<dyn Source>,
        offset: u64,
        len: u32,
    },
}

/// The history, or a file.
pub trait Source: Send + Sync + RefUnwindSafe {
    /// Nothing, if that fails.
    fn read(&self, offset: u64, len: usize) -> Vec<u8>;

    /// The file and the cause, if a read has failed.
    fn failure(&self) -> Option<(&Path, &str)> {
        None
    }
}

impl Bytes {
    /// `None` if there is no memory.
    pub fn try_copy(bytes: &[u8]) -> Option<Self> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len()).ok()?;
        copy.extend_from_slice(bytes);
        Some(Self::OnHeap(Arc::new(copy)))
    }

    pub fn load(&self) -> Cow<'_, [u8]> {
        match self {
            Self::OnHeap(bytes) => Cow::Borrowed(bytes),
            Self::InOwnPages(pages) => Cow::Borrowed(pages.bytes()),
            Self::Elsewhere { source, offset, len } => Cow::Owned(source.read(*offset, *len as usize)),
        }
    }

    /// Empty for those that are elsewhere.
    pub fn in_memory(&self) -> &[u8] {
        match self {
            Self::OnHeap(bytes) => bytes,
            Self::InOwnPages(pages) => pages.bytes(),
            Self::Elsewhere { .. } => &[],
        }
    }

    pub fn failure(&self) -> Option<(&Path, &str)> {
        if let Self::Elsewhere { source, .. } = self { source.failure() } else { None }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Elsewhere { len, .. } => *len as usize,
            _ => self.in_memory().len(),
        }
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
