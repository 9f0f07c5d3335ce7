//! The end of the process.

use super::progress::{PATIENCE, wait_until};
use super::{mailbox, out_file, stream, worker};
use crate::os::{self, Inside, warn};
use crate::vocabulary::human;
use std::time::Instant;

pub extern "C" fn at_exit() {
    // An exit from a signal handler may have interrupted perfmark while it held a lock.
    if Inside::try_enter().is_none() {
        return;
    }
    stream::finish();
    let Some(mailbox) = mailbox::get() else { return out_file::save() };
    if os::is_last_thread() {
        if !mailbox.pending.are_saved() {
            warn("a snapshot is lost: the process exited before it was saved");
        }
    } else if worker::is_own_thread() {
        // The handler has called `exit`, and cannot wait for itself.
        wait_until(Instant::now() + PATIENCE, || mailbox.pending.are_saved());
    } else if !wait_until(Instant::now() + PATIENCE, || mailbox.pending.are_done()) {
        let late = if mailbox.pending.are_saved() { "the snapshot handler" } else { "saving a snapshot" };
        warn(format_args!("{late} is not done after {PATIENCE:?}, so the process exits without it"));
    }
    if let skipped @ 1.. = mailbox.take_skipped() {
        warn(format_args!(
            "the rate limit skipped {} triggers after the last snapshot",
            human::count(skipped)
        ));
    }
    out_file::save();
    #[cfg(feature = "otlp")]
    super::outbox::finish(!os::is_last_thread());
    #[cfg(unix)]
    super::signals::die_if_told();
}
