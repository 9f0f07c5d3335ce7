//! What `unix.rs` offers, for Windows and wasm.
#![allow(unsafe_code)]

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

pub fn monotonic_nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static STEPS: AtomicU64 = AtomicU64::new(1);
    // With no clock, marks still get their order.
    if super::HOSTED { START.elapsed().as_nanos() as u64 + 1 } else { STEPS.fetch_add(1, Ordering::Relaxed) }
}

pub fn thread_id() -> u64 {
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        GetCurrentThreadId().into()
    }
    #[cfg(not(windows))]
    0
}

pub fn is_set_uid() -> bool {
    false
}

pub fn at_exit(_hook: extern "C" fn()) {
    #[cfg(windows)]
    // SAFETY: `_hook` is a valid function, and the C library runs it before unloading its code.
    unsafe {
        libc::atexit(_hook);
    }
}

pub fn around_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn write_to_stderr(text: &str) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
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
