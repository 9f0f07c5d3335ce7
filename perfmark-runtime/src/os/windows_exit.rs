//! Running code when a process ends on Windows, where `process::exit` skips the C library's hooks.
//!
//! The loader still calls the image's TLS callbacks then, after it has ended all other threads.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

static HOOK: Mutex<Option<extern "C" fn()>> = Mutex::new(None);
static IS_LAST_THREAD: AtomicBool = AtomicBool::new(false);

/// The linker sorts these sections by name. Rust's own callback, which frees thread-locals, is in `XLB`.
#[used]
#[unsafe(link_section = ".CRT$XLAZ")]
static CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = on_loader_event;

/// It takes one hook, which runs once.
pub fn at_exit(hook: extern "C" fn()) {
    if let Ok(mut slot) = HOOK.lock() {
        *slot = Some(hook);
    }
    // SAFETY: `run_hook` is a valid function, and the C library runs it before unloading its code. The
    // read is of a static, and keeps the linker from dropping that.
    unsafe {
        libc::atexit(run_hook);
        std::ptr::read_volatile(&raw const CALLBACK);
    }
}

/// Whether the system has ended all other threads.
pub fn is_last_thread() -> bool {
    IS_LAST_THREAD.load(Ordering::Relaxed)
}

fn take_hook() -> Option<extern "C" fn()> {
    HOOK.try_lock().ok()?.take()
}

extern "C" fn run_hook() {
    take_hook().inspect(|hook| hook());
}

extern "system" fn on_loader_event(_: *mut c_void, reason: u32, _: *mut c_void) {
    const PROCESS_DETACH: u32 = 0;
    let Some(hook) = (reason == PROCESS_DETACH).then(take_hook).flatten() else { return };
    IS_LAST_THREAD.store(true, Ordering::Relaxed);
    if super::per_process::is_any_locked() {
        super::warn("nothing is saved: the process exited while another thread held one of perfmark's locks");
    } else {
        hook();
    }
}
