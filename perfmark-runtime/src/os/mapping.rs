//! Zeroed memory that is touched only when used. It comes straight from the system, since the global
//! allocator may be traced, locked or interrupted.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicU64;

/// Memory that threads or processes share, seen as atomic words.
pub struct Mapping(Pages);

impl Mapping {
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        Pages::anonymous(bytes).map(Self)
    }

    /// The range lies within the file.
    ///
    /// # Panics
    /// Unless `offset` is a multiple of 16.
    #[cfg(unix)]
    pub fn of_file(file: &std::fs::File, offset: u64, bytes: usize) -> io::Result<Self> {
        assert!(offset.is_multiple_of(16));
        Pages::of_file(file, offset, bytes).map(Self)
    }

    /// Puts zeroed memory of this process's own in the file's place. Safe in a signal handler.
    #[cfg(unix)]
    pub fn detach_from_file(&self) {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: these are exactly the pages of this mapping. They stay writable, and their words are
        // atomics, which may change at any time.
        unsafe {
            let before = self.0.start().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let first_page = self.0.start().wrapping_sub(before).cast();
            libc::mmap(first_page, before + self.0.len(), access, kind | libc::MAP_FIXED, -1, 0);
        }
    }

    /// Gives anonymous memory back to the system, where that can be done. The words keep their place, and
    /// then hold either zero or what they held.
    pub fn discard(&self) {
        #[cfg(all(unix, not(miri)))]
        // SAFETY: the range is this mapping, and its words are atomics, which may change at any time.
        unsafe {
            libc::madvise(self.0.start().cast(), self.0.len(), libc::MADV_DONTNEED);
        }
    }

    /// Makes these bytes resident at once, where that can be done. It costs less than a fault for each page.
    pub fn prepare(&self, _bytes: std::ops::Range<usize>) {
        #[cfg(all(target_os = "linux", not(miri)))]
        if let Some(len) = _bytes.end.min(self.0.len()).checked_sub(_bytes.start) {
            _ = self.0.0.advise_range(memmap2::Advice::PopulateWrite, _bytes.start, len);
        }
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the pages are aligned, initialised and writable, live as long as `self`, and are only
        // ever accessed through these atomics.
        unsafe { std::slice::from_raw_parts(self.0.start().cast(), self.0.len() / 8) }
    }
}

/// Bytes for one owner's passing use.
pub struct Scratch(Option<Pages>);

impl Scratch {
    pub fn new() -> Self {
        Self(None)
    }

    /// At least `len` bytes with any contents, if the system has them.
    pub fn bytes(&mut self, len: usize) -> Option<&mut [u8]> {
        if self.0.as_ref().is_none_or(|pages| pages.len() < len) {
            self.0 = Pages::anonymous(len.next_power_of_two().max(8)).ok();
        }
        let pages = self.0.as_ref()?;
        // SAFETY: the pages are initialised and writable, and only this `&mut self` leads to them.
        Some(unsafe { std::slice::from_raw_parts_mut(pages.start(), pages.len()) })
    }
}

/// Bytes that never change.
pub struct OwnPages {
    pages: Pages,
    len: usize,
}

impl OwnPages {
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let pages = Pages::anonymous(bytes.len().next_multiple_of(8))?;
        // SAFETY: the pages are writable, at least as long, and nothing else leads to them yet.
        unsafe { pages.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(Self { pages, len: bytes.len() })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `copy_of` has written so many, and nothing writes them again.
        unsafe { std::slice::from_raw_parts(self.pages.start(), self.len) }
    }
}

#[cfg(all(any(unix, windows), not(miri)))]
pub(super) struct Pages(memmap2::MmapRaw);

#[cfg(all(any(unix, windows), not(miri)))]
impl Pages {
    pub(super) fn anonymous(bytes: usize) -> io::Result<Self> {
        let pages = Self(memmap2::MmapMut::map_anon(bytes)?.into());
        // Neighbouring rings would otherwise merge into huge pages, and be resident while empty.
        #[cfg(target_os = "linux")]
        let _ = pages.0.advise(memmap2::Advice::NoHugePage);
        Ok(pages)
    }

    #[cfg(unix)]
    fn of_file(file: &std::fs::File, offset: u64, bytes: usize) -> io::Result<Self> {
        memmap2::MmapOptions::new().offset(offset).len(bytes).map_raw(file).map(Self)
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

/// Where there is no system to ask, the heap stands in.
#[cfg(not(all(any(unix, windows), not(miri))))]
pub(super) struct Pages(Vec<AtomicU64>);

#[cfg(not(all(any(unix, windows), not(miri))))]
impl Pages {
    pub(super) fn anonymous(bytes: usize) -> io::Result<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(bytes / 8)?;
        words.resize_with(bytes / 8, AtomicU64::default);
        Ok(Self(words))
    }

    #[cfg(unix)]
    fn of_file(_file: &std::fs::File, _offset: u64, _bytes: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    fn len(&self) -> usize {
        self.0.len() * 8
    }
}
