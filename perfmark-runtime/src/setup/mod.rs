//! The wiring: it applies the settings to all the folders above, and fills `record`'s hooks.

mod fork;
mod install;
mod rings;

pub use install::ensure;
pub use rings::open_ring;

use crate::os::OsThread;
use crate::record::{Hooks, thread};
use crate::store::{history, registry, thread_names, totals};
use crate::trigger;

pub const fn hooks() -> Hooks {
    Hooks {
        set_up: || {
            ensure();
            trigger::warn_of_idle_signal();
        },
        open_ring: |name| {
            let os_thread = OsThread::current();
            open_ring(thread_names::choose(name, &os_thread.name), Some(os_thread), thread::first_position())
        },
        close_ring: registry::retire,
        drain: history::keep,
        tally: totals::tally,
        never_polled: totals::forget_future,
        sites_changed,
        slow_call: trigger::slow_call,
        watch_limits: trigger::watch_limits,
    }
}

pub fn sites_changed() {
    totals::learn_sites();
    #[cfg(unix)]
    crate::store::black_box::with(|black_box| black_box.note_sites());
}

pub fn clear() {
    ensure();
    registry::clear();
    totals::clear();
    #[cfg(unix)]
    crate::store::black_box::with(|black_box| black_box.note_clear());
}
