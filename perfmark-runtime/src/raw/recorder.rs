//! The trait of all recorders.

use super::{Generation, Name};
use crate::vocabulary::Value;

/// Records marks with names chosen at run time.
///
/// Every operation calls [`unimplemented`](Self::unimplemented) unless it is overridden. Take the
/// generation from [`Generation::current`], and record nothing when that is `None`; keep it for the
/// stop, so that a task ends even if recording was switched off meanwhile.
///
/// Times are nanoseconds on the clock of [`Storage::now`](super::Storage::now). Within one recorder
/// they should not go backwards: a mark that does is shown at the time of the mark before it.
#[allow(unused_variables)]
pub trait MarkRecorder {
    /// Starts a task now.
    fn start(&self, generation: Generation, name: Name<'_>) {
        self.unimplemented();
    }

    /// Starts a task at the given time.
    fn start_at(&self, generation: Generation, name: Name<'_>, time: u64) {
        self.unimplemented();
    }

    /// Ends the innermost task that this recorder started. The name is shown if the start is lost.
    fn stop(&self, generation: Generation, name: Option<Name<'_>>) {
        self.unimplemented();
    }

    /// The same at the given time.
    fn stop_at(&self, generation: Generation, name: Option<Name<'_>>, time: u64) {
        self.unimplemented();
    }

    /// Records an instant now.
    fn event(&self, generation: Generation, name: Name<'_>) {
        self.unimplemented();
    }

    /// Records an instant at the given time.
    fn event_at(&self, generation: Generation, name: Name<'_>, time: u64) {
        self.unimplemented();
    }

    /// Sends the link `id` if it is positive, and receives the link `-id` if it is negative. These
    /// ids are the caller's own: they never meet those of `link!`.
    fn link(&self, generation: Generation, id: i64) {
        self.unimplemented();
    }

    /// The same at the given time.
    fn link_at(&self, generation: Generation, id: i64, time: u64) {
        self.unimplemented();
    }

    /// Tags the innermost task with a name, an id or both.
    fn attach_tag(&self, generation: Generation, name: Option<&str>, id: Option<i64>) {
        self.unimplemented();
    }

    /// Tags the innermost task with a key and a value.
    fn attach_keyed_tag(&self, generation: Generation, key: &str, value: Value<'_>) {
        self.unimplemented();
    }

    /// Called by each operation that is not overridden. It does nothing.
    fn unimplemented(&self) {}
}
