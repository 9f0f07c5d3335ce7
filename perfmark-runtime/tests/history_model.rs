//! The history's real log under loom: writers that race and lap each other, against a reader.
#![cfg(all(target_arch = "x86_64", unix))]

use log::{Log, Words};
use loom::sync::{Arc, atomic};

#[path = "../src/store/log.rs"]
mod log;

/// A record of two words, with its frame.
const RECORD: u64 = 5;

struct Memory(Vec<atomic::AtomicU64>);

impl Words for Memory {
    fn existing(&self, index: u64) -> Option<&[atomic::AtomicU64]> {
        self.0.get(index as usize..).filter(|rest| !rest.is_empty())
    }

    fn writable(&self, index: u64) -> Option<&[atomic::AtomicU64]> {
        self.existing(index)
    }
}

#[derive(Clone)]
struct History(Arc<Log<Memory>>);

impl History {
    fn with_room_for(records: u64) -> Self {
        let words = Memory((0..records * RECORD).map(|_| Default::default()).collect());
        Self(Arc::new(Log { words, head: Default::default(), used: Default::default() }))
    }

    fn append(&self, number: u64) {
        self.0.append(self.0.words.0.len() as u64, 2, [number, !number].into_iter());
    }

    fn numbers(&self) -> Vec<u64> {
        let mut numbers = Vec::new();
        self.0.read(|record| {
            assert_eq!(record, [record[0], !record[0]], "torn");
            numbers.push(record[0]);
        });
        numbers
    }

    fn beside(&self, work: impl FnOnce(Self) + 'static) -> loom::thread::JoinHandle<()> {
        let history = self.clone();
        loom::thread::spawn(move || work(history))
    }
}

/// With any number of preemptions it takes minutes.
fn model(run: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(run);
}

#[test]
fn writers_that_race_lose_nothing() {
    model(|| {
        let history = History::with_room_for(2);
        let other = history.beside(|history| history.append(1));
        history.append(2);
        other.join().unwrap();
        assert!(matches!(history.numbers()[..], [1, 2] | [2, 1]));
    });
}

#[test]
fn a_reader_gets_whole_records_in_order_while_the_oldest_is_overwritten() {
    model(|| {
        let history = History::with_room_for(2);
        [1, 2].into_iter().for_each(|number| history.append(number));
        let reader = history.beside(|history| {
            assert!(matches!(history.numbers()[..], [1, 2] | [2] | [2, 3]));
        });
        history.append(3);
        reader.join().unwrap();
        assert_eq!(history.numbers(), [2, 3]);
    });
}

#[test]
fn a_writer_that_is_lapped_in_its_sleep_tears_no_record() {
    model(|| {
        let history = History::with_room_for(1);
        let other = history.beside(|history| history.append(1));
        history.append(2);
        other.join().unwrap();
        assert!(matches!(history.numbers()[..], [] | [1] | [2]));
    });
}

#[test]
fn what_is_forgotten_stays_so_beside_a_writer() {
    model(|| {
        let history = History::with_room_for(2);
        history.append(1);
        let other = history.beside(|history| history.append(2));
        history.0.forget();
        other.join().unwrap();
        assert!(matches!(history.numbers()[..], [] | [2]));
    });
}
