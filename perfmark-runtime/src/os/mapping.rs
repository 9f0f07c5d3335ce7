//! Zeroed memory, seen as atomic words, that is touched only when used.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicU64;

#[cfg(all(any(unix, windows), not(miri)))]
pub struct Mapping(memmap2::MmapRaw);

#[cfg(all(any(unix, windows), not(miri)))]
impl Mapping {
    /// Does not use the global allocator, which may be traced, locked or interrupted.
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        let mapping = Self(memmap2::MmapMut::map_anon(bytes)?.into());
        // Neighbouring rings would otherwise merge into huge pages, and be resident while empty.
        #[cfg(target_os = "linux")]
        let _ = mapping.0.advise(memmap2::Advice::NoHugePage);
        Ok(mapping)
    }

    /// `offset` is a multiple of 16, and the range lies within the file.
    #[cfg(unix)]
    pub fn of_file(file: &std::fs::File, offset: u64, bytes: usize) -> io::Result<Self> {
        assert!(offset.is_multiple_of(16));
        memmap2::MmapOptions::new().offset(offset).len(bytes).map_raw(file).map(Self)
    }

    /// Faults a range in with one system call, which costs less than a fault for each page.
    pub fn prepare(&self, _offset: usize, _bytes: usize) {
        #[cfg(target_os = "linux")]
        let _ = self.0.advise_range(memmap2::Advice::PopulateWrite, _offset, _bytes);
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to 16 bytes, initialised, writable, lives as long as `self`,
        // and is only ever accessed through these atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_mut_ptr().cast(), self.0.len() / 8) }
    }
}

#[cfg(not(all(any(unix, windows), not(miri))))]
pub struct Mapping(Vec<AtomicU64>);

#[cfg(not(all(any(unix, windows), not(miri))))]
impl Mapping {
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(bytes / 8)?;
        words.resize_with(bytes / 8, AtomicU64::default);
        Ok(Self(words))
    }

    #[cfg(unix)]
    pub fn of_file(_file: &std::fs::File, _offset: u64, _bytes: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn prepare(&self, _offset: usize, _bytes: usize) {}

    pub fn words(&self) -> &[AtomicU64] {
        &self.0
    }
}
