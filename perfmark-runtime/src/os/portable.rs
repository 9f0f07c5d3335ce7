//! What `unix.rs` offers, for Windows and wasm.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

pub fn monotonic_nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static STEPS: AtomicU64 = AtomicU64::new(1);
    // With no clock, marks still get their order.
    if super::HOSTED { START.elapsed().as_nanos() as u64 + 1 } else { STEPS.fetch_add(1, Ordering::Relaxed) }
}

pub fn is_set_uid() -> bool {
    false
}

#[cfg(not(windows))]
pub fn at_exit(_hook: extern "C" fn()) {}

pub fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    work()
}

pub fn around_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn write_to_stderr(text: &str) {
    // A thread that was ended may have had the lock on `std`'s stderr.
    #[cfg(windows)]
    if super::is_last_thread() {
        let handle = std::os::windows::io::AsHandle::as_handle(&std::io::stderr()).try_clone_to_owned();
        _ = handle.and_then(|handle| std::fs::File::from(handle).write_all(text.as_bytes()));
        return;
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn stay_loaded() {}

pub fn make_private(_options: &mut std::fs::OpenOptions) {}

pub fn check_file_size(_size: u64) -> std::io::Result<()> {
    Ok(())
}

pub fn is_locked(_file: &std::fs::File) -> bool {
    false
}

pub fn inode(_file: &std::fs::File) -> Option<u64> {
    None
}

pub fn is_named(_file: &std::fs::File, path: &std::path::Path) -> bool {
    path.exists()
}
