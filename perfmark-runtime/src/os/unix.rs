//! Unix system calls.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::{io, mem};

/// The monotonic clock, which all processes of one boot share.
pub fn monotonic_nanos() -> u64 {
    // Apple's `CLOCK_MONOTONIC` moves in steps of a microsecond.
    #[cfg(target_vendor = "apple")]
    const CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
    #[cfg(not(target_vendor = "apple"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    // SAFETY: all zeroes is a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = mem::zeroed();
        libc::clock_gettime(CLOCK, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether the process has rights that whoever set its environment may lack.
pub fn is_set_uid() -> bool {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    // SAFETY: it only reads the auxiliary vector.
    return unsafe { libc::getauxval(libc::AT_SECURE) != 0 };
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    // SAFETY: these take no arguments and cannot fail.
    return unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() };
}

/// A daemon does not, and a worker does.
pub fn shares_parents_session() -> bool {
    // SAFETY: these take and give plain numbers.
    unsafe { libc::getsid(0) == libc::getsid(libc::getppid()) }
}

/// Takes no lock: the host may hold the one on `std`'s stderr while it waits for one of ours.
pub fn write_to_stderr(text: &str) {
    // SAFETY: the pointer and the length are those of one string.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` is a valid function, and the C library runs it before unloading its code.
    unsafe { libc::atexit(hook) };
}

pub fn around_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: as in `at_exit`.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// In a shared library, makes `dlclose` leave the code in place: thread destructors, signal handlers
/// and the snapshot thread point into it, and the next `dlopen` finds the same rings.
pub fn stay_loaded() {
    if cfg!(any(miri, target_feature = "crt-static")) {
        return;
    }
    // SAFETY: all zeroes is a valid `Dl_info`; `dladdr` gives a C string that lives as long as this
    // code; `RTLD_NOLOAD` loads nothing, so no foreign code runs.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(stay_loaded as *const c_void, &mut info) == 0 || is_main_program(&info) {
            return;
        }
        // The handle is never closed, which is the point.
        if libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_null() {
            libc::dlerror();
        }
    }
}

/// For the main program, Linux gives `argv[0]` as the file, and `dlopen` would go looking for it.
fn is_main_program(_object: &libc::Dl_info) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: all zeroes is a valid `Dl_info`, and `dladdr` only compares the address.
    return unsafe {
        let mut main: libc::Dl_info = mem::zeroed();
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as *const c_void, &mut main);
        main.dli_fbase == _object.dli_fbase
    };
    #[cfg(not(target_os = "linux"))]
    false
}

/// Makes a file readable by its owner alone.
pub fn make_private(options: &mut std::fs::OpenOptions) {
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
}

/// Refuses a size that would kill the process with `SIGXFSZ`.
pub fn check_file_size(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if u128::from(size) > limit.rlim_cur as u128 {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}

pub fn inode(file: &File) -> Option<u64> {
    file.metadata().ok().as_ref().map(std::os::unix::fs::MetadataExt::ino)
}

/// Whether the path leads to this file. It needs no descriptor, since the host may have none left.
pub fn is_named(file: &File, path: &std::path::Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let (Ok(open), Ok(named)) = (file.metadata(), path.metadata()) else { return false };
    (open.dev(), open.ino()) == (named.dev(), named.ino())
}
