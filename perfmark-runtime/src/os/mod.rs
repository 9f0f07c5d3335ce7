//! The few things that perfmark needs from the operating system.

mod ancestors;
mod cgroup;
mod headroom;
mod launch;
#[cfg(unix)]
mod life_lock;
mod mapping;
mod per_process;
#[cfg(not(unix))]
mod portable;
pub mod scheduler;
#[cfg(unix)]
pub mod signal;
mod thread;
mod thread_exit;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows_exit;
mod zeroed;

pub use cgroup::Quota;
pub use headroom::{give_back, has_room_for};
#[cfg(unix)]
pub use launch::has_forked_since_launch;
pub use launch::{folder_at_launch, is_name_at_launch, launcher_waits, run_id};
#[cfg(unix)]
pub use life_lock::{is_locked, lock_for_life, release_parents_lock};
pub use mapping::{Mapping, OwnPages, Scratch};
pub use per_process::{Inherit, Inside, Locked, PerProcess, PerProcessOnce, forks, note_fork};
#[cfg(not(unix))]
pub use portable::*;
#[cfg(unix)]
pub use signal::without_signals;
pub use thread::OsThread;
pub use thread_exit::{AtExit, at_thread_exit, forget_thread_exit, thread_exit};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows_exit::{at_exit, is_last_thread};

pub(crate) use zeroed::zeroable;
pub use zeroed::{OnDemand, Paged, Pool, Tiered, Word, Zeroable, Zeroed};

use std::ffi::OsString;

/// Whether there is an operating system at all: `std`'s clocks and ids panic on bare wasm.
pub const HOSTED: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// What perfmark's own thread is called.
pub const WORKER_NAME: &str = "perfmark";

/// Whether the system has ended all other threads, as Windows does before a process's last words.
#[cfg(not(windows))]
pub fn is_last_thread() -> bool {
    false
}

/// Runs `work` and puts `errno` back, since the host may be just about to read it.
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(any(unix, windows))]
    let saved = errno::errno();
    let result = work();
    #[cfg(any(unix, windows))]
    errno::set_errno(saved);
    result
}

/// One line on stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub fn warn(message: impl std::fmt::Display) {
    write_to_stderr(&format!("perfmark: {message}\n"));
}

pub fn process_id() -> u32 {
    if cfg!(target_family = "wasm") { 1 } else { std::process::id() }
}

/// Nanoseconds since 1970.
pub fn wall_nanos() -> u64 {
    let elapsed = HOSTED.then(|| std::time::UNIX_EPOCH.elapsed().ok()).flatten();
    elapsed.map_or(0, |elapsed| elapsed.as_nanos() as u64)
}

pub fn program_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_stem().map_or("program".into(), |stem| stem.to_string_lossy().into_owned())
}

/// An environment variable, without the spaces and quotes that `.env` files and unit files leave in. `None` if it is
/// empty, or if the program has more rights than its user.
pub fn setting(name: &str) -> Option<OsString> {
    let raw = std::env::var_os(name).filter(|_| !is_set_uid())?;
    let trimmed = raw.to_str().map(|text| text.trim().trim_matches(['"', '\'']).trim().into());
    Some(trimmed.unwrap_or(raw)).filter(|value| !value.is_empty())
}

/// What OpenTelemetry's variable calls this program, or nothing.
pub fn service_name() -> &'static str {
    static NAME: PerProcessOnce<String> = PerProcessOnce::new();
    NAME.get_or_set(|| setting("OTEL_SERVICE_NAME").unwrap_or_default().to_string_lossy().into_owned())
}
