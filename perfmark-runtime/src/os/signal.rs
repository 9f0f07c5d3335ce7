//! Signal handlers that give way to the program's own.
#![allow(unsafe_code)]

use std::{io, mem, ptr};

pub type Handler = extern "C" fn(i32);

fn current(signal: i32) -> io::Result<libc::sighandler_t> {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        match libc::sigaction(signal, ptr::null(), &mut action) {
            0 => Ok(action.sa_sigaction),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Installs `handler`, which must be async-signal-safe, unless the program handles or ignores the
/// signal. Returns whether `handler` now has it.
pub fn claim(signal: i32, handler: Handler) -> io::Result<bool> {
    if current(signal)? != libc::SIG_DFL {
        return Ok(is_handled_by(signal, handler));
    }
    // SAFETY: all zeroes is a valid `sigaction`, and `handler` has the signature that these flags
    // call for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = libc::SA_RESTART;
        match libc::sigaction(signal, &action, ptr::null_mut()) {
            0 => Ok(true),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// False when a later handler merely passes the signal on to ours, as Tokio's does.
pub fn is_handled_by(signal: i32, handler: Handler) -> bool {
    current(signal).is_ok_and(|current| current == handler as libc::sighandler_t)
}

/// Lets the signal do what it does to a process that has no handler for it.
pub fn die_of(signal: i32) {
    // SAFETY: these calls are async-signal-safe, and `set` is initialised before it is read.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::raise(signal);
    }
}

/// Runs `work` with signals held back, except those that a fault raises. A thread that it starts keeps
/// that mask, and so never takes a signal that the program is waiting for.
pub fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set was filled in by `pthread_sigmask`.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }
    if cfg!(miri) {
        return work();
    }
    // SAFETY: all zeroes is a valid set, and both sets outlive the calls.
    let _restore = unsafe {
        let (mut blocked, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        Restore(before)
    };
    work()
}
