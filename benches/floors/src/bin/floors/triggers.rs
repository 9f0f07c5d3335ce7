//! What a snapshot costs the host.

use crate::row;
use floors::memory;
use floors::subjects::plain;
use floors::turns::percentile;
use perfmark::{Config, Snapshot};
use std::sync::Barrier;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// As many as the rate limit lets through at once.
const SLOW_CALLS: usize = 10;

/// Gives the time just before its end.
#[perfmark::traced(slow = "1ms")]
fn slow_call() -> Instant {
    std::thread::sleep(Duration::from_millis(20));
    Instant::now()
}

fn arm(ring_bytes: u64) -> Receiver<Snapshot> {
    Config::new().buffer(ring_bytes).install().expect("a valid setting");
    let (sender, snapshots) = channel();
    perfmark::on_snapshot(move |snapshot| _ = sender.send(snapshot));
    snapshots
}

fn fill_ring(ring_bytes: u64) {
    (0..ring_bytes / 30).for_each(|_| plain());
}

pub fn pause(ring_bytes: u64) {
    let snapshots = arm(ring_bytes);
    let mut pauses = [(); SLOW_CALLS].map(|()| {
        fill_ring(ring_bytes);
        let micros = slow_call().elapsed().as_secs_f64() * 1e6;
        assert!(snapshots.recv().expect("a snapshot").task().is_some());
        micros
    });
    let case = format!("a trigger's pause, with a ring of {} KiB", ring_bytes >> 10);
    row(&case, percentile(&mut pauses, 50.0), "µs", Some(200.0));
    row("  the worst of ten", percentile(&mut pauses, 100.0), "µs", Some(200.0));
}

pub fn storm() {
    const THREADS: usize = 64;
    const RING_BYTES: u64 = 512 << 10;
    let snapshots = arm(RING_BYTES);
    let barrier = &Barrier::new(THREADS + 1);
    std::thread::scope(|scope| {
        for index in 0..THREADS {
            scope.spawn(move || {
                fill_ring(RING_BYTES);
                (0..2).for_each(|_| _ = barrier.wait());
                (index < SLOW_CALLS).then(slow_call);
                barrier.wait();
            });
        }
        barrier.wait();
        let before = memory("VmRSS");
        barrier.wait();
        assert!(snapshots.iter().take(SLOW_CALLS).all(|snapshot| snapshot.task().is_some()));
        std::thread::sleep(Duration::from_millis(500));
        let growth = |field| (memory(field) - before) / (THREADS as u64 * RING_BYTES) as f64;
        row("ten slow calls at once, at the peak", growth("VmHWM"), "times the rings", Some(3.0));
        row("  afterwards", growth("VmRSS"), "times the rings", None);
        barrier.wait();
    });
}
