//! The cost of counting allocations, and that of a program under a budget.

use crate::row;
use floors::subjects::{bare, plain};
use floors::turns::{Contender, take_turns, time_batch};
use perfmark::{Allocator, Config, task};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::time::{Duration, Instant};

static COUNTING: Allocator<System> = Allocator::new(System);

/// The global allocator is called as this is: through a function of its own.
#[inline(never)]
fn allocate_and_free(allocator: &impl GlobalAlloc) {
    let layout = black_box(Layout::new::<[u64; 4]>());
    // SAFETY: the size is not 0, and the block is freed as it was allocated.
    unsafe { allocator.dealloc(black_box(allocator.alloc(layout)), layout) }
}

pub fn allocations() {
    let in_one_task = |allocate: fn()| move || (task!("batch"), time_batch(|_| allocate())).1;
    let mut contenders = [
        Contender::floor(),
        Contender::of_batches("", in_one_task(|| allocate_and_free(&System))),
        Contender::of_batches("", in_one_task(|| allocate_and_free(&COUNTING))),
        Contender::new("", |_| drop((task!("one"), allocate_and_free(&System)))),
        Contender::new("", |_| drop((task!("one"), allocate_and_free(&COUNTING)))),
    ];
    take_turns(&mut contenders, 4000);
    let [floor, plain, counted, plain_alone, counted_alone] = contenders.map(|contender| contender.median());
    row("counting an allocation", (counted - plain) / floor, "floors", Some(0.15));
    row("counting a task's only allocation", (counted_alone - plain_alone) / floor, "floors", Some(0.15));
}

/// Empty calls are the worst case. It is set beside the same calls with their site switched off.
pub fn budget() {
    let calls_in_turn = |call: fn()| {
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed() < Duration::from_secs(5) {
            (0..10_000).for_each(|_| call());
            calls += 10_000.0;
        }
        calls
    };
    let work: fn() = || (plain(), (0..8).for_each(|_| bare())).0;
    perfmark::set_filter("-plain");
    let off = calls_in_turn(work);
    perfmark::set_filter("");
    let unlimited = calls_in_turn(work);
    Config::new().budget(0.05).install().expect("a valid setting");
    let limited = calls_in_turn(work);
    row("tiny calls, recorded", off / unlimited, "times as long", None);
    row("tiny calls, with a budget of 5%", off / limited, "times as long", Some(1.05));
}
