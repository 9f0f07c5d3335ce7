//! The few things that perfmark needs from the operating system.

mod mapping;
mod per_process;
#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
pub mod signal;
mod thread_exit;
#[cfg(unix)]
mod unix;

pub use mapping::{Mapping, OnDemand, Scratch};
pub use per_process::{Inherit, Inside, Locked, PerProcess, PerProcessOnce, forks, note_fork};
#[cfg(not(unix))]
pub use portable::*;
pub use thread_exit::{AtExit, at_thread_exit, forget_thread_exit, thread_exit};
#[cfg(unix)]
pub use unix::*;

/// Whether there is an operating system at all: `std`'s clocks and ids panic on bare wasm.
pub const HOSTED: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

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
