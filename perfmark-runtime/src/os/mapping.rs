//! Zeroed memory that is touched only when used. It comes straight from the system, since the global
//! allocator may be traced, locked or interrupted.
#![allow(unsafe_code)]

use std::io;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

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

/// `WORDS` words that are mapped when the first thread asks for them, and never unmapped. No thread
/// waits for another.
pub struct OnDemand<const WORDS: usize>(AtomicPtr<[AtomicU64; WORDS]>);

impl<const WORDS: usize> OnDemand<WORDS> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&[AtomicU64; WORDS]> {
        // SAFETY: `get_or_map` only stores the start of so many words, and leaks them.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// `None` if the system has no memory.
    pub fn get_or_map(&self) -> Option<&[AtomicU64; WORDS]> {
        self.get().or_else(|| {
            let pages = Pages::anonymous(WORDS * 8).ok()?;
            let (none, start) = (ptr::null_mut(), pages.start().cast());
            if self.0.compare_exchange(none, start, Ordering::AcqRel, Ordering::Acquire).is_ok() {
                std::mem::forget(pages);
            }
            self.get()
        })
    }

    /// Gives the memory back to the system, where that can be done. The words keep their place, and
    /// then hold either zero or what they held.
    pub fn discard(&self) {
        #[cfg(all(unix, not(miri)))]
        if let Some(words) = self.get() {
            // SAFETY: the range is one whole private mapping, and its words are atomics, which may
            // change at any time.
            unsafe { libc::madvise(ptr::from_ref(words).cast_mut().cast(), WORDS * 8, libc::MADV_DONTNEED) };
        }
    }
}

#[cfg(all(any(unix, windows), not(miri)))]
struct Pages(memmap2::MmapRaw);

#[cfg(all(any(unix, windows), not(miri)))]
impl Pages {
    fn anonymous(bytes: usize) -> io::Result<Self> {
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

    fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

/// Where there is no system to ask, the heap stands in.
#[cfg(not(all(any(unix, windows), not(miri))))]
struct Pages(Vec<AtomicU64>);

#[cfg(not(all(any(unix, windows), not(miri))))]
impl Pages {
    fn anonymous(bytes: usize) -> io::Result<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(bytes / 8)?;
        words.resize_with(bytes / 8, AtomicU64::default);
        Ok(Self(words))
    }

    #[cfg(unix)]
    fn of_file(_file: &std::fs::File, _offset: u64, _bytes: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    fn len(&self) -> usize {
        self.0.len() * 8
    }
}
