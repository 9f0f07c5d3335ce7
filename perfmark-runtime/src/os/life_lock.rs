//! A lock on a file that lasts exactly as long as this process.
//!
//! A lock belongs to an open file, and a forked child shares all of those, through descriptors and
//! through mappings. So this one has an open file of its own, which the child lets go of at once.
#![allow(unsafe_code)]

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// On Linux a mapping holds the lock, which also survives a daemon that closes all its descriptors.
#[cfg(target_os = "linux")]
struct Holder {
    _mapping: memmap2::MmapRaw,
}

#[cfg(target_os = "linux")]
impl Holder {
    fn of(file: File) -> io::Result<Self> {
        memmap2::MmapOptions::new().len(1).map_raw_read_only(&file).map(|_mapping| Self { _mapping })
    }

    fn is_still_ours(&self) -> bool {
        true
    }
}

#[cfg(not(target_os = "linux"))]
struct Holder {
    file: File,
    inode: Option<u64>,
}

#[cfg(not(target_os = "linux"))]
impl Holder {
    fn of(file: File) -> io::Result<Self> {
        Ok(Self { inode: super::inode(&file), file })
    }

    /// The program may have closed the descriptor, and got its number for a file of its own.
    fn is_still_ours(&self) -> bool {
        super::inode(&self.file) == self.inode
    }
}

static HOLDER: AtomicPtr<Holder> = AtomicPtr::new(ptr::null_mut());

/// A process does this at most once.
pub fn lock_for_life(path: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    // A process that looks whether it is locked holds the lock for a moment.
    for _ in 0..100 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_micros(100)),
            _ => break,
        }
    }
    HOLDER.store(Box::into_raw(Box::new(Holder::of(file)?)), Ordering::Release);
    Ok(())
}

/// For a forked child. Safe in a signal handler, since it frees no memory.
pub fn release_parents_lock() {
    // SAFETY: it is null or a leaked box, and the swap gives that to one caller only.
    if let Some(holder) = unsafe { HOLDER.swap(ptr::null_mut(), Ordering::AcqRel).as_mut() }
        && holder.is_still_ours()
    {
        // SAFETY: nothing else points to it, and it is not used again.
        unsafe { ptr::drop_in_place(holder) };
    }
}

/// Whether another open file holds the exclusive lock on this one.
pub fn is_locked(file: &File) -> bool {
    let locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    _ = file.unlock();
    locked
}
