//! The three recorders. All write the rings that the macros write.

use super::op::{Op, OpSink};
use super::{Generation, MarkHolder, MarkList, MarkRecorder, Name, Source};
use crate::Value;
use crate::error::warn;
use crate::record::holder::Holder;
use crate::record::thread::{self, Edge};
use crate::record::writer::Writer;
use crate::record::{clock, registry};
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

/// Records into the calling thread's own ring, among the marks of the macros. It is wait-free.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadRecorder;

/// A ring that is a track of its own and can move between threads: for a fibre or a device queue.
/// It is wait-free. Dumps include it, and after it is dropped it is kept as an ended thread is.
#[derive(Debug)]
pub struct OwnedRecorder {
    ring: OwnRing,
    not_sync: PhantomData<Cell<()>>,
}

/// A track that threads share under a lock. A stop ends the innermost task of the track, whichever
/// thread started it.
#[derive(Debug)]
pub struct SynchronizedRecorder {
    ring: OwnRing,
    turn: Mutex<()>,
}

impl ThreadRecorder {
    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        if !cfg!(perfmark_off) {
            thread::record(Edge::Opening, 1, |writer, ticks| writer.op(generation, op, time, ticks));
        }
    }

    fn with_holder<R>(&self, read: impl FnOnce(&Holder) -> R) -> Option<R> {
        thread::with_holder(read)
    }
}

impl OwnedRecorder {
    /// A new track of this name, with a ring of the configured size.
    pub fn new(name: &str) -> Self {
        Self { ring: OwnRing::new(name), not_sync: PhantomData }
    }

    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        self.ring.write(generation, op, time, || ());
    }

    fn with_holder<R>(&self, read: impl FnOnce(&Holder) -> R) -> Option<R> {
        self.ring.holder().map(read)
    }
}

impl SynchronizedRecorder {
    /// A new track of this name, with a ring of the configured size.
    pub fn new(name: &str) -> Self {
        Self { ring: OwnRing::new(name), turn: Mutex::new(()) }
    }

    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        self.ring.write(generation, op, time, || self.turn.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn with_holder<R>(&self, read: impl FnOnce(&Holder) -> R) -> Option<R> {
        self.ring.holder().map(read)
    }
}

struct OwnRing(Option<Arc<Holder>>);

impl OwnRing {
    fn new(name: &str) -> Self {
        if cfg!(perfmark_off) {
            return Self(None);
        }
        crate::setup::ensure();
        let complain = |cause: &_| {
            warn(format_args!("{name:?} gets no ring, so its marks are counted as lost: {cause}"))
        };
        Self(registry::open(name.to_owned(), 0, 0).inspect_err(complain).ok())
    }

    /// `None` also in a forked child, where the ring is the parent's.
    fn holder(&self) -> Option<&Holder> {
        self.0.as_deref().filter(|holder| registry::is_ours(holder))
    }

    /// `exclude` keeps other writers out for as long as its result lives.
    fn write<G>(&self, generation: Generation, op: Op<'_>, time: Option<u64>, exclude: impl FnOnce() -> G) {
        let Some(holder) = self.holder() else {
            return registry::count_homeless(u64::from(!cfg!(perfmark_off)));
        };
        let _turn = exclude();
        holder.prepare();
        let mut writer = Writer::new(holder.view());
        writer.op(generation, op, time, clock::ticks());
        writer.publish();
    }
}

impl Drop for OwnRing {
    fn drop(&mut self) {
        match self.holder() {
            Some(holder) => registry::retire(holder),
            None => std::mem::forget(self.0.take()),
        }
    }
}

impl fmt::Debug for OwnRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.holder().map(|holder| holder.view().track().name).fmt(f)
    }
}

macro_rules! recorder {
    ($($recorder:ident)*) => {$(
        impl MarkRecorder for $recorder {
            fn start(&self, generation: Generation, name: Name<'_>) {
                self.write(generation, Op::Start(name), None);
            }

            fn start_at(&self, generation: Generation, name: Name<'_>, time: u64) {
                self.write(generation, Op::Start(name), Some(time));
            }

            fn stop(&self, generation: Generation, name: Option<Name<'_>>) {
                self.write(generation, Op::Stop(name), None);
            }

            fn stop_at(&self, generation: Generation, name: Option<Name<'_>>, time: u64) {
                self.write(generation, Op::Stop(name), Some(time));
            }

            fn event(&self, generation: Generation, name: Name<'_>) {
                self.write(generation, Op::Event(name), None);
            }

            fn event_at(&self, generation: Generation, name: Name<'_>, time: u64) {
                self.write(generation, Op::Event(name), Some(time));
            }

            fn link(&self, generation: Generation, id: i64) {
                self.write(generation, Op::Link(id), None);
            }

            fn link_at(&self, generation: Generation, id: i64, time: u64) {
                self.write(generation, Op::Link(id), Some(time));
            }

            fn attach_tag(&self, generation: Generation, name: Option<&str>, id: Option<i64>) {
                self.write(generation, Op::Tag(name, id), None);
            }

            fn attach_keyed_tag(&self, generation: Generation, key: &str, value: Value<'_>) {
                self.write(generation, Op::KeyedTag(key, value), None);
            }
        }

        impl MarkHolder for $recorder {
            fn read(&self) -> Vec<MarkList> {
                let reading = self.with_holder(Holder::read);
                reading.map(|reading| MarkList::of_reading(&Source::current(), reading)).into_iter().collect()
            }

            fn max_marks(&self) -> Option<usize> {
                Some(self.with_holder(|holder| holder.view().ring().cells.len()).unwrap_or_else(crate::setup::ring_slots))
            }

            fn reset_for_thread(&self) {
                self.reset_for_all();
            }

            fn reset_for_all(&self) {
                self.with_holder(Holder::clear);
            }
        }
    )*};
}

recorder!(ThreadRecorder OwnedRecorder SynchronizedRecorder);
