//! The three recorders. All write the rings that the macros write.

use super::op::Op;
use super::{Generation, MarkHolder, MarkList, MarkRecorder, Name};
use crate::chunk::Window;
use crate::codec::Stamp;
use crate::os::warn;
use crate::record::thread::{self, Edge};
use crate::record::{Ring, Writer, clock, homeless};
use crate::setup;
use crate::store::{self, Limits, registry};
use crate::vocabulary::{Nanos, Position, Ticks, Value};
use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// Records into the calling thread's own ring, among the marks of the macros. It is wait-free.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadRecorder;

/// A ring that is a track of its own and can move between threads: for a fibre or a device queue.
/// It is wait-free. Dumps include it, and after it is dropped it is kept as an ended thread is.
pub struct OwnedRecorder {
    ring: OwnRing,
    writer: RefCell<Option<Writer>>,
}

/// A track that threads share under a lock. A stop ends the innermost task of the track, whichever
/// thread started it.
pub struct SynchronizedRecorder {
    ring: OwnRing,
    writer: Mutex<Option<Writer>>,
}

fn stamp(given: Option<u64>, now: Ticks) -> Stamp {
    given.map_or(Stamp::Ticks(now), |time| Stamp::Nanos(Nanos(time)))
}

impl ThreadRecorder {
    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        if !cfg!(perfmark_off) {
            thread::record(Edge::Opening, 1, |group, now| op.record(group, generation, stamp(time, now)));
            if matches!(op, Op::Link(_)) {
                thread::hand_over();
            }
        }
    }

    fn ring(&self) -> Option<Arc<Ring>> {
        thread::ring()
    }
}

impl OwnedRecorder {
    /// A new track of this name, with a ring of the configured size.
    pub fn new(name: &str) -> Self {
        let writer = open(name);
        Self { ring: OwnRing::of(writer.as_ref()), writer: RefCell::new(writer) }
    }

    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        let Some(ring) = self.ring.or_count_lost() else { return };
        match self.writer.try_borrow_mut() {
            Ok(mut writer) => write(&mut writer, generation, op, time),
            // A signal handler has interrupted a mark.
            Err(_) => ring.count_dropped(1),
        }
    }

    fn ring(&self) -> Option<Arc<Ring>> {
        self.ring.get().cloned()
    }
}

impl Drop for OwnedRecorder {
    fn drop(&mut self) {
        retire(self.writer.get_mut());
    }
}

impl SynchronizedRecorder {
    /// A new track of this name, with a ring of the configured size.
    pub fn new(name: &str) -> Self {
        let writer = open(name);
        Self { ring: OwnRing::of(writer.as_ref()), writer: Mutex::new(writer) }
    }

    fn write(&self, generation: Generation, op: Op<'_>, time: Option<u64>) {
        if self.ring.or_count_lost().is_some() {
            write(&mut self.writer.lock().unwrap_or_else(PoisonError::into_inner), generation, op, time);
        }
    }

    fn ring(&self) -> Option<Arc<Ring>> {
        self.ring.get().cloned()
    }
}

impl Drop for SynchronizedRecorder {
    fn drop(&mut self) {
        retire(self.writer.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

/// What readers need of a recorder, without its writer.
struct OwnRing(Option<Arc<Ring>>);

impl OwnRing {
    fn of(writer: Option<&Writer>) -> Self {
        Self(writer.map(|writer| writer.ring().clone()))
    }

    /// `None` also in a forked child, where the ring is the parent's.
    fn get(&self) -> Option<&Arc<Ring>> {
        self.0.as_ref().filter(|ring| ring.is_of_this_process())
    }

    fn or_count_lost(&self) -> Option<&Arc<Ring>> {
        if self.get().is_none() && !cfg!(perfmark_off) {
            homeless::count(1);
        }
        self.get()
    }

    fn debug(&self, recorder: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(recorder)
            .field("ring", &self.get().map(|ring| ring.about().name))
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for OwnedRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ring.debug("OwnedRecorder", f)
    }
}

impl fmt::Debug for SynchronizedRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ring.debug("SynchronizedRecorder", f)
    }
}

fn open(name: &str) -> Option<Writer> {
    if cfg!(perfmark_off) {
        return None;
    }
    setup::ensure();
    let complain =
        |cause: &_| warn(format_args!("{name:?} gets no ring, so its marks are counted as lost: {cause}"));
    setup::open_ring(name.to_owned(), None, Position(0)).inspect_err(complain).ok().map(Writer::new)
}

fn write(writer: &mut Option<Writer>, generation: Generation, op: Op<'_>, time: Option<u64>) {
    let Some(writer) = writer else { return };
    writer.prepare();
    let mut group = writer.group();
    op.record(&mut group, generation, stamp(time, clock::ticks()));
    group.publish();
    if matches!(op, Op::Link(_)) {
        writer.hand_over();
    }
}

fn retire(writer: &mut Option<Writer>) {
    if let Some(writer) = writer.take().filter(|writer| writer.ring().is_of_this_process()) {
        registry::retire(writer);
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
                self.ring().map(|ring| MarkList::all_of(store::read_track(&ring))).unwrap_or_default()
            }

            fn max_marks(&self) -> Option<usize> {
                setup::ensure();
                Some(Limits::current().ring_slots)
            }

            fn reset_for_thread(&self) {
                self.reset_for_all();
            }

            fn reset_for_all(&self) {
                self.ring().into_iter().for_each(|ring| _ = registry::clear_ring(&ring, &mut Window::default()));
            }
        }
    )*};
}

recorder!(ThreadRecorder OwnedRecorder SynchronizedRecorder);
