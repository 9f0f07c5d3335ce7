//! Running code when a process ends on Windows, where `process::exit` skips the C library's hooks.
//!
//! The loader still calls the image's TLS callbacks then, after it has ended all other threads. Wine
//! does not for a program, but it destroys the exiting thread's fiber-local values.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

static HOOK: Mutex<Option<extern "C" fn()>> = Mutex::new(None);
static IS_LAST_THREAD: AtomicBool = AtomicBool::new(false);

const NO_KEY: u32 = u32::MAX;
static FIBER_KEY: AtomicU32 = AtomicU32::new(NO_KEY);
/// It is looked up early: a destructor that took the loader's lock could deadlock with a new thread.
static IS_EXITING: OnceLock<Option<Query>> = OnceLock::new();

type Query = unsafe extern "system" fn() -> u8;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn FlsAlloc(destructor: extern "system" fn(*mut c_void)) -> u32;
    fn FlsSetValue(key: u32, value: *const c_void) -> i32;
    fn FlsFree(key: u32) -> i32;
    fn GetModuleHandleA(name: *const c_char) -> *mut c_void;
    fn GetProcAddress(module: *mut c_void, name: *const c_char) -> Option<Query>;
}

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
    const PROCESS_ATTACH: u32 = 1;
    const THREAD_ATTACH: u32 = 2;
    if reason == PROCESS_ATTACH && from_ntdll(c"wine_get_version").is_some() {
        IS_EXITING.get_or_init(|| from_ntdll(c"RtlDllShutdownInProgress"));
        // SAFETY: the key is freed below, before the destructor's code is unloaded.
        FIBER_KEY.store(unsafe { FlsAlloc(on_fiber_end) }, Ordering::Relaxed);
    }
    match (reason, FIBER_KEY.load(Ordering::Relaxed)) {
        (PROCESS_DETACH, NO_KEY) => run_hook_alone(),
        (_, NO_KEY) => {}
        // SAFETY: the key is ours, and its value is never read.
        (PROCESS_ATTACH | THREAD_ATTACH, key) => _ = unsafe { FlsSetValue(key, std::ptr::dangling()) },
        // SAFETY: the key is ours, and no event follows this one.
        (PROCESS_DETACH, key) => _ = unsafe { FlsFree(key) },
        _ => {}
    }
}

extern "system" fn on_fiber_end(_: *mut c_void) {
    // SAFETY: that function takes nothing and gives a byte.
    if IS_EXITING.get().copied().flatten().is_some_and(|is_exiting| unsafe { is_exiting() } != 0) {
        run_hook_alone();
    }
}

fn from_ntdll(name: &std::ffi::CStr) -> Option<Query> {
    // SAFETY: both names are C strings, and every process has that library loaded.
    unsafe { GetProcAddress(GetModuleHandleA(c"ntdll.dll".as_ptr()), name.as_ptr()) }
}

fn run_hook_alone() {
    let Some(hook) = take_hook() else { return };
    IS_LAST_THREAD.store(true, Ordering::Relaxed);
    if super::per_process::is_any_locked() {
        super::warn("nothing is saved: the process exited while another thread held one of perfmark's locks");
    } else {
        hook();
    }
}
