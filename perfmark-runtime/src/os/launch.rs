//! What the process was like before `main`. By its first mark it may have changed its folder, its name
//! or its parent.
#![allow(unsafe_code)]

use super::thread::{RawName, own_name, text_of};
use super::{Inside, ancestors, process_id};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The variables that may hold relative paths.
const PATHS: [&str; 4] = ["PERFMARK_OUT", "PERFMARK_SNAPSHOTS", "PERFMARK_BLACKBOX", "PERFMARK_STREAM"];

struct Launch {
    pid: u32,
    thread_name: RawName,
    /// These two are looked up only if a variable calls for it.
    folder: Option<PathBuf>,
    run: Option<u64>,
}

#[cfg(not(any(perfmark_off, miri, target_family = "wasm")))]
#[used]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(any(windows, target_vendor = "apple")), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_launch() {
        super::keeping_errno(launch);
    }
    note_launch
};

fn launch() -> &'static Launch {
    static LAUNCH: OnceLock<Launch> = OnceLock::new();
    // The allocator may be traced.
    let _inside = Inside::enter();
    LAUNCH.get_or_init(|| {
        let is_set = |name: &str| std::env::var_os(name).is_some();
        Launch {
            pid: process_id(),
            thread_name: own_name(),
            folder: PATHS.into_iter().any(is_set).then(|| std::env::current_dir().ok()).flatten(),
            run: std::env::var_os(PATHS[0]).and_then(|value| ancestors::run_id(Some((PATHS[0], &value)))),
        }
    })
}

/// The working folder, if a variable held a path.
pub fn folder_at_launch() -> Option<&'static Path> {
    launch().folder.as_deref()
}

/// Every thread that nobody names has this name.
pub fn is_name_at_launch(name: &str) -> bool {
    name == text_of(&launch().thread_name)
}

pub fn has_forked_since_launch() -> bool {
    launch().pid != process_id()
}

/// Whether this is a forked child of the process that was launched, and that one is still there.
pub fn launcher_waits() -> bool {
    #[cfg(unix)]
    return has_forked_since_launch() && std::os::unix::process::parent_id() == launch().pid;
    #[cfg(not(unix))]
    has_forked_since_launch()
}

/// The same for all processes of one Cargo run or process tree.
pub fn run_id() -> u64 {
    static OWN: OnceLock<u64> = OnceLock::new();
    launch()
        .run
        .unwrap_or_else(|| *OWN.get_or_init(|| ancestors::run_id(None).unwrap_or_else(super::wall_nanos)))
}
