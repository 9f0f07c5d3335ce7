//! Everything that holds marks in this process.

use super::{MarkList, Recording, Source, ThreadRecorder};
use crate::os::{self, Inherit, PerProcess};
use crate::record::clock::{self, Anchor};
use crate::record::registry::{self, Reach};
use crate::record::window::Reading;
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

type Shared = dyn MarkHolder + Send + Sync;

#[derive(Clone, Default)]
struct Registered(Vec<Weak<Shared>>);

impl Inherit for Registered {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

static REGISTERED: PerProcess<Registered> = PerProcess::new();

/// They are called after the lock is released, since they may call back.
fn registered() -> Vec<Arc<Shared>> {
    crate::setup::ensure();
    REGISTERED.lock().0.iter().filter_map(Weak::upgrade).collect()
}

/// The marks of the whole process.
#[derive(Debug)]
#[non_exhaustive]
pub struct Storage;

impl Storage {
    /// The time when perfmark started in this process: the zero of its traces.
    pub fn initial_time() -> u64 {
        crate::setup::ensure();
        clock::origin().nanos
    }

    /// The time, in nanoseconds on the system's monotonic clock.
    pub fn now() -> u64 {
        os::monotonic_nanos()
    }

    /// The marks of all threads, recorders and registered holders.
    pub fn read() -> Vec<MarkList> {
        read_process(Reach::Everything, None).lists
    }

    /// The marks of the calling thread, if it has recorded.
    pub fn read_for_thread() -> Option<MarkList> {
        ThreadRecorder.read().pop()
    }

    /// Forgets the marks of the calling thread.
    pub fn reset_for_thread() {
        ThreadRecorder.reset_for_thread();
        registered().iter().for_each(|holder| holder.reset_for_thread());
    }

    /// Forgets all marks. No writer has to stop for it.
    pub fn reset_for_all() {
        crate::setup::clear();
        registered().iter().for_each(|holder| holder.reset_for_all());
    }

    /// Adds a holder to what is read and reset. It is held weakly: dropping it unregisters it.
    pub fn register<H: MarkHolder + Send + Sync + 'static>(holder: &Arc<H>) {
        Self::unregister(holder);
        REGISTERED.lock().0.push(Arc::<H>::downgrade(holder));
    }

    /// Takes a holder out again.
    pub fn unregister<H: MarkHolder + Send + Sync + 'static>(holder: &Arc<H>) {
        crate::setup::ensure();
        let stays = |known: &Weak<Shared>| {
            known.strong_count() > 0 && !std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(holder))
        };
        REGISTERED.lock().0.retain(stays);
    }
}

/// With `earlier`, it gives the process as it was when that reading was taken. Were the other tracks to
/// go on, futures that ended on the earlier one would seem to be pending.
pub fn read_process(reach: Reach, earlier: Option<(Reading, Anchor)>) -> Recording {
    crate::setup::ensure();
    let (mut readings, losses) = registry::read(reach);
    let taken = earlier.as_ref().map(|&(_, taken)| taken);
    if let Some((earlier, _)) = earlier {
        match readings.binary_search_by_key(&earlier.track.id, |reading| reading.track.id) {
            Ok(index) => readings[index] = earlier,
            Err(index) => readings.insert(index, earlier),
        }
    }
    // After the rings, so that it knows every site in them and ends after every mark.
    let source = Source::current();
    let mut lists: Vec<_> =
        readings.into_iter().map(|reading| MarkList::of_reading(&source, reading)).collect();
    if let Some(taken) = taken {
        lists.iter_mut().for_each(|list| list.rewind(source.timebase.at(taken)));
    }
    let rings = lists.len();
    for mut list in registered().iter().flat_map(|holder| holder.read()) {
        // One of our own recorders may have been registered as well.
        if lists[..rings].binary_search_by_key(&list.track.id, |known| known.track.id).is_err() {
            list.end = list.end.max(source.timebase.at(source.timebase.latest));
            lists.push(list);
        }
    }
    Recording::of_this_process(source, lists, losses)
}
