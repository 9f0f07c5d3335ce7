//! Forks. A child inherits the settings and the switch, and nothing that its parent has recorded.

use super::install::{SETTINGS, Settings};
use crate::os;
use crate::record::switch::{SWITCH, Switch};
use crate::record::{homeless, thread};
use crate::trigger;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};

/// The locks on all that a child inherits, as far as they could be had.
#[derive(Default)]
struct Held {
    _settings: Option<MutexGuard<'static, Settings>>,
    _orders: Option<MutexGuard<'static, trigger::Orders>>,
    _switch: Option<MutexGuard<'static, Switch>>,
}

thread_local!(static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) });

pub fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Ordering::AcqRel) {
        os::stay_loaded();
        os::around_fork(hold, release, in_child);
    }
}

/// Keeps other threads from being halfway through what the child inherits. It waits only briefly, so
/// that it can never hang a fork.
extern "C" fn hold() {
    #[cfg(unix)]
    crate::store::black_box::note_fork();
    HELD.set(Some(ManuallyDrop::new(Held {
        _settings: SETTINGS.lock_briefly(),
        _orders: trigger::ORDERS.lock_briefly(),
        _switch: SWITCH.lock_briefly(),
    })));
}

extern "C" fn release() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

/// The child sets itself up at its next mark, so a child that only calls `exec` does nothing.
extern "C" fn in_child() {
    release();
    os::note_fork();
    #[cfg(unix)]
    os::release_parents_lock();
    thread::forget_parent();
    homeless::forget();
}
