//! Writers at full speed, under a reader that checks every mark by itself.

mod common;

use common::*;
use perfmark::raw::{Operation, Storage};

fn scramble(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Its halves lie in two slots, and each tells what the other must be.
fn wide(number: u64) -> u128 {
    u128::from(number) << 64 | u128::from(scramble(number))
}

fn text(number: u64) -> &'static str {
    &"the quick brown fox jumps over the lazy dog again"[number as usize % 7..][..number as usize % 41]
}

#[perfmark::traced(tags(wide = wide(number), text = text(number)))]
fn step(number: u64) {}

fn stress(marks: u64) {
    const WRITERS: u64 = 2;
    let (mut dumps, mut checked) = (0, 0_u64);
    let writers =
        [(); WRITERS as usize].map(|()| std::thread::spawn(move || (0..marks / 4 / WRITERS).for_each(step)));
    while !writers.iter().all(|writer| writer.is_finished()) {
        dumps += 1;
        for list in Storage::read() {
            let (mut number, mut time) = (None, 0);
            for mark in list.iter() {
                match (mark.operation(), mark.key(), mark.value()) {
                    (Operation::TaskStart | Operation::TaskEnd, ..) => {
                        assert_eq!(mark.name(), Some("step"));
                        assert!(
                            mark.time().unwrap() + 1_000_000
                                >= std::mem::replace(&mut time, mark.time().unwrap())
                        );
                    }
                    (_, Some("wide"), Some(perfmark::Value::U128(value))) => {
                        let found = (value >> 64) as u64;
                        assert_eq!(value, wide(found));
                        assert!(number.replace(found).is_none_or(|before| before + 1 == found));
                    }
                    (_, Some("text"), Some(value)) => assert_eq!(value, text(number.unwrap())),
                    _ => panic!("torn: {mark:?}"),
                }
                checked += 1;
            }
        }
    }
    writers.into_iter().for_each(|writer| writer.join().unwrap());
    let lists = Storage::read();
    for list in &lists {
        assert_eq!(list.len() as u64 + list.lost_marks(), marks / WRITERS);
    }
    // A reader can cause a hole in a history. A dump has the marks before that, but a list counts them as lost.
    let may_have_hole = std::env::var("PERFMARK_KEEP").is_ok_and(|keep| keep == "all");
    let accounted = lists.iter().map(|list| list.len() as u64).sum::<u64>() + perfmark::dump().lost_marks();
    assert!(accounted == marks || may_have_hole && accounted < marks, "{accounted}");
    assert!(checked > 0);
    eprintln!("{marks} marks written, {checked} checked in {dumps} dumps, none torn");
}

#[test]
fn no_mark_is_torn() {
    for (buffer, keep) in [("4k", "last"), ("64k", "last"), ("4k", "all")] {
        isolated(
            &[("PERFMARK_BUFFER", buffer), ("PERFMARK_KEEP", keep), ("PERFMARK_MEMORY", "1MiB")],
            || stress(4_000_000),
        );
    }
}

#[test]
#[ignore = "long: run it with --release"]
fn no_mark_in_a_billion_is_torn() {
    eprint!("{}", isolated(&[("PERFMARK_BUFFER", "16k")], || stress(1_000_000_000)));
}
