//! Resident memory.

use crate::row;
use floors::memory;
use floors::subjects::{integer, plain};
use floors::turns::percentile;
use std::sync::Barrier;
use std::time::Instant;

const RING_BYTES: f64 = 512.0 * 1024.0;

/// Runs `measure` before and after each of `count` live threads has run `work`.
fn with_threads(count: usize, work: fn(), mut measure: impl FnMut()) {
    let barrier = Barrier::new(count + 1);
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                (0..2).for_each(|_| _ = barrier.wait());
                work();
                (0..2).for_each(|_| _ = barrier.wait());
            });
        }
        for _ in 0..2 {
            barrier.wait();
            measure();
            barrier.wait();
        }
    });
}

fn fill_ring() {
    (0..20_000).for_each(|id| if id % 4 == 0 { integer(id) } else { plain() });
}

pub fn of_a_thread() {
    const THREADS: usize = 500;
    plain();
    let growth = |work| {
        let mut resident = Vec::new();
        with_threads(THREADS, work, || resident.push(memory("VmRSS")));
        (resident[1] - resident[0]) / THREADS as f64
    };
    row("a thread after one call, beyond its one page", (growth(plain) - 4096.0) / 1024.0, "KiB", Some(8.0));
    row(
        "a thread with a full ring, beyond the ring",
        (growth(fill_ring) - RING_BYTES) / 1024.0,
        "KiB",
        Some(8.0),
    );
}

pub fn of_a_dump(rings: usize) {
    let mut filled = false;
    with_threads(rings, fill_ring, || {
        if std::mem::replace(&mut filled, true) {
            let before = memory("VmRSS");
            assert_eq!(perfmark::dump().threads().count(), rings);
            let peak = (memory("VmHWM") - before) / (rings as f64 * RING_BYTES);
            // Not the first dump, for which a virtual machine's host must still find the memory.
            let mut samples = [(); 5].map(|()| {
                let start = Instant::now();
                let _trace = perfmark::dump();
                start.elapsed().as_secs_f64() * 1e6
            });
            let micros = percentile(&mut samples, 50.0);
            row(&format!("a dump of {rings} full rings"), peak, "times their bytes", Some(3.0));
            row("  its time", micros / rings as f64, "µs a ring", None);
        }
    });
}
