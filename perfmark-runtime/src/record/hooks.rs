//! All that recording needs from the folders below it.
//!
//! There is no set-up call, so the first mark must find the settings by itself. The table is a
//! constant that the crate's root puts together, and this file is the only one that names it.

use super::slow::Overrun;
use super::{Backlog, NewTrack, Writer, Written};
use crate::vocabulary::WorkId;
use std::io;

pub struct Hooks {
    /// Applies the settings, unless this process has done so already.
    pub set_up: fn(),
    /// Makes the ring of the calling thread, which has this name.
    pub open_ring: fn(String) -> io::Result<NewTrack>,
    /// Takes what a ring holds when its writer is done.
    pub close_ring: fn(Writer),
    /// Sees slots before they can be overwritten. It runs in the middle of a mark, so it must not
    /// allocate, take a lock or panic.
    pub drain: fn(Backlog<'_>),
    /// Adds the newest slots to the totals, under the same rules.
    pub tally: fn(Written<'_>),
    /// The same goes for this: a future that was declared is dropped without a poll, and leaves no mark.
    pub never_polled: fn(Written<'_>, WorkId),
    /// A site was added or switched. The caller holds no lock.
    pub sites_changed: fn(),
    pub slow_call: fn(&Overrun<'_>),
    /// There is something new for perfmark's thread to watch: a call with a `stuck` limit if this is true,
    /// and otherwise a pending future that has any limit.
    pub watch_limits: fn(bool),
}

pub(super) const HOOKS: &Hooks = &crate::HOOKS;

/// Applies the settings, unless this process has done so already.
pub fn set_up() {
    (HOOKS.set_up)();
}
