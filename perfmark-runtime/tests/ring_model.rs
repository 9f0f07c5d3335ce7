//! The real ring under loom: a reader against a writer that laps it, or that takes its block over, with
//! every reordering that the memory model allows.
#![cfg(all(target_arch = "x86_64", unix))]

use cells::{Cell, Cells, Cursor, Lapping};
use loom::sync::{Arc, atomic};
use vocabulary::{Position, Slot};

#[allow(dead_code, missing_docs)]
#[path = "../src/record/cells.rs"]
mod cells;
#[path = "../src/record/tenancy.rs"]
mod tenancy;
#[allow(dead_code, missing_docs)]
#[path = "../src/vocabulary/slot.rs"]
mod vocabulary;

const CAPACITY: u64 = 8;

#[derive(Default)]
struct Shared {
    claimed: atomic::AtomicU64,
    published: atomic::AtomicU64,
    cells: [Cell; CAPACITY as usize],
}

impl Shared {
    fn ring(&self) -> Cells<'_> {
        Cells { claimed: &self.claimed, published: &self.published, cells: &self.cells }
    }

    /// As the fast path does, it writes its first `ahead` slots without a claim.
    fn write(&self, slots: u64, ahead: u64) {
        let cursor = Cursor(self.published.load(atomic::Ordering::Relaxed));
        let ahead = &self.cells[(cursor.position().0 % CAPACITY) as usize..][..ahead as usize];
        let mut batch = self.ring().batch(cursor, ahead);
        (0..slots).for_each(|_| batch.push(slot_at(batch.cursor().position().0)));
        batch.publish();
    }
}

/// A draft, and then the longest group that makes no claim of its own.
fn write_after_draft(shared: &Shared) {
    let position = Cursor(shared.published.load(atomic::Ordering::Relaxed)).position();
    let draft = shared.ring().draft(position, Slot { head: 0, body: 0 });
    cells::change(draft, |_| Some(slot_at(position.0)));
    let mut batch = shared
        .ring()
        .batch(Cursor::at(position + 1), &shared.cells[(position.0 % CAPACITY) as usize + 1..][..4]);
    (0..4).for_each(|_| batch.push(slot_at(batch.cursor().position().0)));
    batch.publish();
}

#[test]
fn a_reader_drops_what_the_group_after_a_draft_overwrites() {
    loom::model(|| {
        let shared = Arc::new(Shared::default());
        (0..CAPACITY).for_each(|_| shared.write(1, 0));
        let for_reader = shared.clone();
        let reader = loom::thread::spawn(move || {
            let mut slots = Vec::new();
            let first = for_reader.ring().copy_intact(Position(4)..Position(5), &mut slots);
            assert!(slots.iter().all(|slot| *slot == slot_at(first.0)), "torn or stale");
        });
        write_after_draft(&shared);
        reader.join().unwrap();
    });
}

fn slot_at(position: u64) -> Slot {
    Slot { head: position + 1, body: !position }
}

/// `groups` are written while the reader copies at most `copied` slots, from `start` on.
fn model(before: u64, groups: &'static [(u64, u64)], start: u64, copied: u64) {
    static KEPT_ALL_FROM: std::sync::Mutex<Vec<u64>> = std::sync::Mutex::new(Vec::new());
    loom::model(move || {
        let shared = Arc::new(Shared::default());
        (0..before).for_each(|_| shared.write(1, 0));
        let for_reader = shared.clone();
        let reader = loom::thread::spawn(move || {
            let ring = for_reader.ring();
            let end = ring.published().0.clamp(start, start + copied);
            let mut slots = Vec::new();
            let first = ring.copy_intact(Position(start)..Position(end), &mut slots);
            for (position, slot) in (first.0..).zip(&slots) {
                assert_eq!(*slot, slot_at(position), "torn or stale at {position}");
            }
            KEPT_ALL_FROM.lock().unwrap().extend((slots.len() as u64 == copied).then_some(start));
        });
        groups.iter().for_each(|&(slots, ahead)| shared.write(slots, ahead));
        reader.join().unwrap();
    });
    assert!(KEPT_ALL_FROM.lock().unwrap().contains(&start), "the reader never kept anything");
}

#[test]
fn a_reader_sees_whole_slots_once_they_are_published() {
    model(1, &[(1, 1), (1, 0)], 1, 2);
}

#[test]
fn a_reader_drops_what_the_fast_path_overwrites() {
    model(8, &[(1, 1), (4, 4)], 4, 2);
}

#[test]
fn a_reader_drops_what_a_long_group_overwrites() {
    model(8, &[(6, 4)], 5, 2);
}

#[test]
fn a_reader_sees_one_track_or_none_in_a_block_that_is_used_again() {
    const ID: usize = 2;
    const NAME: usize = 3;
    #[derive(Default)]
    struct Block {
        /// The claimed and the published cursor, the id and the name.
        header: [atomic::AtomicU64; 4],
        cells: [Cell; CAPACITY as usize],
    }
    impl Block {
        fn ring(&self) -> Cells<'_> {
            Cells { claimed: &self.header[0], published: &self.header[1], cells: &self.cells }
        }

        fn record(&self, track: u64) {
            tenancy::move_in(&self.header[ID], track, || {
                self.header[NAME].store(track, atomic::Ordering::Release)
            });
            let mut batch = self.ring().batch(Cursor(0), &self.cells[..1]);
            batch.push(Slot { head: track, body: track });
            batch.publish();
        }
    }
    static SEEN: std::sync::Mutex<Vec<u64>> = std::sync::Mutex::new(Vec::new());
    // With any number of preemptions it takes minutes.
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(|| {
        let block = Arc::new(Block::default());
        block.record(1);
        let for_reader = block.clone();
        let reader = loom::thread::spawn(move || {
            let word = |at: usize| for_reader.header[at].load(atomic::Ordering::Relaxed);
            let read = || {
                let (name, ring, mut slots) = (word(NAME), for_reader.ring(), Vec::new());
                ring.copy_intact(Position(0)..ring.published(), &mut slots);
                (name, slots)
            };
            let Some((name, slots)) = tenancy::read_one_tenant(|| word(ID), read) else { return };
            assert!(name != 0 && slots.iter().all(|&slot| slot == Slot { head: name, body: name }), "mixed");
            assert!(name == 2 || slots.len() == 1, "the ended track lost its mark");
            SEEN.lock().unwrap().extend(slots.first().map(|slot| slot.head));
        });
        tenancy::move_out(&block.header[ID], &block.header);
        block.record(2);
        reader.join().unwrap();
    });
    assert!([1, 2].iter().all(|track| SEEN.lock().unwrap().contains(track)), "a track was never read");
}
