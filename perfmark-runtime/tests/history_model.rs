//! The history's real lease under loom: a segment is used again only when no reader has it.
#![cfg(all(target_arch = "x86_64", unix))]

use lease::Lease;
use loom::cell::UnsafeCell;
use loom::sync::{Arc, atomic};

#[path = "../src/store/lease.rs"]
mod lease;

/// Its contents are its ticket, or 0 once its memory is given back. Loom fails at any access that races.
#[derive(Default)]
struct Segment {
    lease: Lease,
    contents: UnsafeCell<u64>,
}

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
impl Segment {
    fn kept() -> Arc<Self> {
        let segment = Self::default();
        assert!(segment.lease.look().is_free() && segment.lease.take());
        segment.fill(1);
        Arc::new(segment)
    }

    fn fill(&self, ticket: u64) {
        self.contents.with_mut(|contents| unsafe { *contents = ticket });
        self.lease.keep(ticket);
        self.release();
    }

    fn release(&self) {
        self.lease.release(|| self.contents.with_mut(|contents| unsafe { *contents = 0 }));
    }

    fn read(&self) {
        if let Some(ticket) = self.lease.hold() {
            assert_eq!(self.contents.with(|contents| unsafe { *contents }), ticket);
            self.release();
        }
    }

    /// Returns whether it got it.
    fn reuse(&self, ticket: u64) -> bool {
        let has_it = self.lease.evict(1) || self.lease.take();
        if has_it {
            self.fill(ticket);
        }
        has_it
    }
}

fn beside<R: 'static>(segment: &Arc<Segment>, work: fn(&Segment) -> R) -> loom::thread::JoinHandle<R> {
    let segment = segment.clone();
    loom::thread::spawn(move || work(&segment))
}

#[test]
fn readers_never_see_a_segment_that_is_used_again() {
    // With three threads, a search without a bound takes many minutes.
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let segment = Segment::kept();
        let readers = [beside(&segment, Segment::read), beside(&segment, Segment::read)];
        let is_reused = segment.reuse(2);
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        let seen = segment.lease.look();
        assert!(if is_reused { seen.ticket() == Some(2) } else { seen.is_free() });
    });
}

#[test]
fn of_two_writers_only_one_gets_the_oldest() {
    loom::model(|| {
        let segment = Segment::kept();
        let other = beside(&segment, |segment| segment.reuse(2));
        assert_ne!(segment.reuse(3), other.join().unwrap());
        segment.read();
    });
}
