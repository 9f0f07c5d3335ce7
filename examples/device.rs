//! Puts a device's jobs on a track of their own, at the times that the device reports.
//!
//!     cargo run --example device

use perfmark::raw::{Generation, MarkRecorder, Name, OwnedRecorder, Storage, ThreadRecorder};
use perfmark::{Value, task};
use std::time::Duration;

/// What a driver hands back: times on the device's own clock, in microseconds.
struct Completion {
    job: i64,
    kernel: &'static str,
    began: u64,
    ended: u64,
}

/// Stands in for a device that runs its queue in order.
fn run_on_device(kernels: &[&'static str]) -> Vec<Completion> {
    std::thread::sleep(Duration::from_millis(kernels.len() as u64));
    let completion =
        |(job, kernel)| Completion { job, kernel, began: job as u64 * 900 - 800, ended: job as u64 * 900 };
    (1..).zip(kernels.iter().copied()).map(completion).collect()
}

fn main() -> Result<(), perfmark::Error> {
    let Some(generation) = Generation::current() else { return Ok(()) };
    let kernels = ["upload", "multiply", "download"];

    let submit = task!("submit");
    (1..=kernels.len() as i64).for_each(|job| ThreadRecorder.link(generation, job));
    // The device's clock is taken to start now. A real driver gives a pair of readings for this.
    let device_zero = Storage::now();
    drop(submit);

    let queue = OwnedRecorder::new("device queue");
    for Completion { job, kernel, began, ended } in run_on_device(&kernels) {
        let [began, ended] = [began, ended].map(|micros| device_zero + micros * 1000);
        queue.start_at(generation, Name::new("kernel").with_sub_name(kernel), began);
        queue.link_at(generation, -job, began);
        queue.attach_keyed_tag(generation, "job", Value::I64(job));
        queue.stop_at(generation, None, ended);
    }

    let trace = perfmark::dump();
    println!("{trace}");
    trace.view().map(drop)
}
