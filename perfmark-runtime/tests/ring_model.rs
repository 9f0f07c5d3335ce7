//! The real ring under loom: a reader against a writer that laps it, in every interleaving and with
//! every reordering that the memory model allows.
#![cfg(all(target_arch = "x86_64", unix))]

use loom::sync::{Arc, atomic};
use ring::{Cell, Cursor, Lapping, Ring, Slot, Window};

#[allow(dead_code, missing_docs)]
#[path = "../src/record/ring.rs"]
mod ring;

const CAPACITY: u64 = 8;

#[derive(Default)]
struct Shared {
    cursor: Cursor,
    cells: [Cell; CAPACITY as usize],
}

impl Shared {
    fn ring(&self) -> Ring<'_> {
        Ring { cursor: &self.cursor, cells: &self.cells }
    }

    /// As the fast path does, it writes its first `ahead` slots without a claim.
    fn write(&self, slots: u64, ahead: u64) {
        let mut batch = self.ring().batch();
        batch.ahead = &self.cells[(batch.position % CAPACITY) as usize..][..ahead as usize];
        (0..slots).for_each(|_| batch.push(slot_at(batch.position)));
        batch.publish();
    }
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
            let end = ring.published().clamp(start, start + copied);
            let window = Window::read(&ring, start..end);
            for (position, slot) in (window.base..).zip(&window.slots) {
                assert_eq!(*slot, slot_at(position), "torn or stale at {position}");
            }
            KEPT_ALL_FROM.lock().unwrap().extend((window.slots.len() as u64 == copied).then_some(start));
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
