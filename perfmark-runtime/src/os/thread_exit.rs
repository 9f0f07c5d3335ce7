//! Running code when a thread ends, with one value that outlives its thread-locals. macOS, Android and
//! windows-gnu free those early, and a later access finds their initial values.
#![allow(unsafe_code)]

use std::ptr::NonNull;

pub type Hook = unsafe fn(NonNull<()>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtExit {
    Nothing,
    /// The hook will get this.
    Value(NonNull<()>),
    HasRun,
}

pub use imp::{at_thread_exit, forget_thread_exit, thread_exit};

/// A pthread key's destructor that waits one round. So it runs after Rust's thread-local destructors and
/// other keys', and their marks are still recorded.
#[cfg(unix)]
mod imp {
    use super::{AtExit, Hook, NonNull};
    use std::ffi::c_void;
    use std::ptr;
    use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

    /// The key plus one.
    static KEY: AtomicUsize = AtomicUsize::new(0);
    static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

    /// A bit in the key's value. With no other bit, it says that the hook has run.
    const HAS_WAITED: usize = 1;

    /// Has `hook` called with `value` when this thread ends, unless it returns false.
    ///
    /// # Safety
    /// Every caller passes the same hook, and a value at an even address that the hook may then have.
    pub unsafe fn at_thread_exit(hook: Hook, value: NonNull<()>) -> bool {
        HOOK.store(hook as *mut (), Ordering::Release);
        make_key();
        set(value.as_ptr().cast())
    }

    pub fn thread_exit() -> AtExit {
        // SAFETY: the key is never deleted.
        let value = key().map_or(ptr::null_mut(), |key| unsafe { libc::pthread_getspecific(key) });
        match without_bit(value) {
            Some(value) => AtExit::Value(value),
            None if value.is_null() => AtExit::Nothing,
            None => AtExit::HasRun,
        }
    }

    pub fn forget_thread_exit() {
        set(ptr::null_mut());
    }

    unsafe extern "C" fn run(value: *mut c_void) {
        let Some(for_hook) = without_bit(value) else { return };
        if value.addr() & HAS_WAITED == 0 && set(value.map_addr(|address| address | HAS_WAITED)) {
            return;
        }
        set(ptr::without_provenance_mut(HAS_WAITED));
        // SAFETY: `at_thread_exit` stored the hook before the value, which its caller meant for it.
        unsafe { std::mem::transmute::<*mut (), Hook>(HOOK.load(Ordering::Acquire))(for_hook) };
    }

    fn without_bit(value: *mut c_void) -> Option<NonNull<()>> {
        NonNull::new(value.map_addr(|address| address & !HAS_WAITED).cast())
    }

    fn key() -> Option<libc::pthread_key_t> {
        KEY.load(Ordering::Acquire).checked_sub(1).map(|key| key as libc::pthread_key_t)
    }

    fn set(value: *mut c_void) -> bool {
        // SAFETY: the key is never deleted.
        key().is_some_and(|key| unsafe { libc::pthread_setspecific(key, value) == 0 })
    }

    fn make_key() {
        if key().is_some() {
            return;
        }
        let mut made = 0;
        // SAFETY: `made` is writable, and `stay_loaded` keeps `run` valid.
        let is_made = unsafe { libc::pthread_key_create(&mut made, Some(run)) } == 0;
        if is_made && KEY.compare_exchange(0, made as usize + 1, Ordering::AcqRel, Ordering::Acquire).is_err()
        {
            // SAFETY: no other thread has seen this key.
            unsafe { libc::pthread_key_delete(made) };
        }
    }
}

/// A thread-local that owns the value.
#[cfg(not(unix))]
mod imp {
    use super::{AtExit, Hook, NonNull};
    use std::cell::Cell;

    struct RunOnDrop(Cell<Option<(Hook, NonNull<()>)>>);

    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            if let Some((hook, value)) = self.0.get() {
                // SAFETY: the caller of `at_thread_exit` meant the value for this hook.
                unsafe { hook(value) };
            }
        }
    }

    thread_local!(static PENDING: RunOnDrop = const { RunOnDrop(Cell::new(None)) });

    /// # Safety
    /// As on Unix.
    pub unsafe fn at_thread_exit(hook: Hook, value: NonNull<()>) -> bool {
        PENDING.try_with(|pending| pending.0.set(Some((hook, value)))).is_ok()
    }

    pub fn thread_exit() -> AtExit {
        let state =
            |pending: &RunOnDrop| pending.0.get().map_or(AtExit::Nothing, |(_, value)| AtExit::Value(value));
        PENDING.try_with(state).unwrap_or(AtExit::HasRun)
    }

    pub fn forget_thread_exit() {
        _ = PENDING.try_with(|pending| pending.0.set(None));
    }
}
