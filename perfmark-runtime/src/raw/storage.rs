//! Everything that holds marks in this process.

use super::{MarkList, ThreadRecorder};
use crate::chunk::Track;
use crate::os;
use crate::record::clock;
use crate::setup;
use crate::store::guests::{self, Guest};
use crate::store::read_process;
use std::sync::{Arc, Weak};

/// Something that keeps marks. Register one with [`Storage::register`], and dumps include it.
pub trait MarkHolder {
    /// A copy of its marks.
    fn read(&self) -> Vec<MarkList>;

    /// The most marks that it can hold, if there is a limit. In a ring, a mark with text takes the
    /// room of several.
    fn max_marks(&self) -> Option<usize> {
        None
    }

    /// Forgets the marks of the calling thread. A holder with a single track forgets that track.
    fn reset_for_thread(&self) {}

    /// Forgets all marks.
    fn reset_for_all(&self) {}
}

struct Registered(Weak<dyn MarkHolder + Send + Sync>);

impl Guest for Registered {
    fn address(&self) -> Option<*const ()> {
        (self.0.strong_count() > 0).then(|| self.0.as_ptr().cast())
    }

    fn tracks(&self) -> Vec<Track> {
        let lists = self.0.upgrade().map(|holder| holder.read()).unwrap_or_default();
        lists.into_iter().map(|list| list.track).collect()
    }

    fn reset_for_thread(&self) {
        self.0.upgrade().into_iter().for_each(|holder| holder.reset_for_thread());
    }

    fn reset_for_all(&self) {
        self.0.upgrade().into_iter().for_each(|holder| holder.reset_for_all());
    }
}

/// The marks of the whole process.
#[derive(Debug)]
#[non_exhaustive]
pub struct Storage;

impl Storage {
    /// The time when perfmark started in this process: the zero of its traces.
    pub fn initial_time() -> u64 {
        setup::ensure();
        clock::origin().nanos.0
    }

    /// The time, in nanoseconds on the system's monotonic clock.
    pub fn now() -> u64 {
        os::monotonic_nanos()
    }

    /// The marks of all threads, recorders and registered holders.
    pub fn read() -> Vec<MarkList> {
        MarkList::all_of(read_process())
    }

    /// The marks of the calling thread, if it has recorded.
    pub fn read_for_thread() -> Option<MarkList> {
        ThreadRecorder.read().pop()
    }

    /// Forgets the marks of the calling thread.
    pub fn reset_for_thread() {
        setup::ensure();
        ThreadRecorder.reset_for_thread();
        guests::all().iter().for_each(|holder| holder.reset_for_thread());
    }

    /// Forgets all marks. No writer has to stop for it.
    pub fn reset_for_all() {
        setup::clear();
        guests::all().iter().for_each(|holder| holder.reset_for_all());
    }

    /// Adds a holder to what is read and reset. It is held weakly: dropping it unregisters it.
    pub fn register<H: MarkHolder + Send + Sync + 'static>(holder: &Arc<H>) {
        Self::unregister(holder);
        guests::add(Arc::new(Registered(Arc::<H>::downgrade(holder))));
    }

    /// Takes a holder out again.
    pub fn unregister<H: MarkHolder + Send + Sync + 'static>(holder: &Arc<H>) {
        setup::ensure();
        guests::remove(Arc::as_ptr(holder).cast());
    }
}
