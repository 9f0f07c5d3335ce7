//! The cost of counting allocations, and that of a program under a budget.

use crate::row;
use floors::subjects::nothing;
use floors::turns::{Contender, take_turns, time_batch};
use perfmark::{Allocator, Config, task, traced};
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

#[inline(never)]
#[traced]
fn limited() {
    nothing();
}

#[inline(never)]
#[traced]
fn filtered() {
    nothing();
}

/// Empty calls are the worst case. They take turns with those of a site that is switched off.
pub fn budget() {
    Config::new().filter("-filtered").budget(0.05).install().expect("a valid setting");
    let (start, mut times) = (Instant::now(), [0.0; 2]);
    while start.elapsed() < Duration::from_secs(10) {
        for (time, call) in times.iter_mut().zip([limited as fn(), filtered]) {
            *time += time_batch(|_| black_box(call)());
        }
    }
    row(
        "empty calls, with a budget of 5%",
        100.0 * (times[0] - times[1]) / (times[0] + times[1]),
        "% of the run",
        Some(5.0),
    );
}
