//! Contenders take turns in one process, a batch at a time, so that noise hits all alike.

use crate::subjects::{counter, floor};
use std::time::Instant;

pub const BATCH: u32 = 1000;

pub struct Contender<'a> {
    pub name: &'static str,
    /// Runs a batch, and gives the nanoseconds of one call.
    batch: Box<dyn FnMut() -> f64 + 'a>,
    pub samples: Vec<f64>,
}

/// The nanoseconds of one call in a batch of `call`.
#[inline(always)]
pub fn time_batch(mut call: impl FnMut(u32)) -> f64 {
    time_once(|| (0..BATCH).for_each(&mut call)) / f64::from(BATCH)
}

#[inline(always)]
pub fn time_once(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e9
}

impl<'a> Contender<'a> {
    pub fn new(name: &'static str, mut call: impl FnMut(u32) + 'a) -> Self {
        Self::of_batches(name, move || time_batch(&mut call))
    }

    /// For a contender that has untimed work around each batch.
    pub fn of_batches(name: &'static str, batch: impl FnMut() -> f64 + 'a) -> Self {
        Self { name, batch: Box::new(batch), samples: Vec::new() }
    }

    pub fn floor() -> Self {
        Self::new("floor", |_| floor())
    }

    pub fn median(&self) -> f64 {
        percentile(&mut self.samples.clone(), 50.0)
    }

    pub fn mean(&self) -> f64 {
        self.samples.iter().sum::<f64>() / self.samples.len() as f64
    }
}

/// A tenth more rounds come first, to warm up.
pub fn take_turns(contenders: &mut [Contender<'_>], rounds: usize) {
    for round in 0..rounds + rounds / 10 {
        for contender in contenders.iter_mut() {
            let sample = (contender.batch)();
            if round >= rounds / 10 {
                contender.samples.push(sample);
            }
        }
    }
}

/// The floor alone, in nanoseconds, for work that is too long to take turns with it.
pub fn floor_nanos() -> f64 {
    let mut floor = [Contender::floor()];
    take_turns(&mut floor, 1000);
    floor[0].median()
}

pub fn percentile(samples: &mut [f64], percent: f64) -> f64 {
    let rank = ((samples.len() as f64 * percent / 100.0).ceil() as usize).max(1);
    *samples.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}

/// The nanoseconds of each single call. They include one read of the counter.
#[inline(always)]
pub fn time_each(calls: u32, mut call: impl FnMut(u32)) -> Vec<f64> {
    let mut ticks = vec![1; calls as usize];
    let (start, first) = (Instant::now(), counter());
    for (index, took) in (0..).zip(&mut ticks) {
        let before = counter();
        call(index);
        *took = counter() - before;
    }
    let scale = start.elapsed().as_secs_f64() * 1e9 / (counter() - first) as f64;
    ticks.into_iter().map(|ticks| ticks as f64 * scale).collect()
}
