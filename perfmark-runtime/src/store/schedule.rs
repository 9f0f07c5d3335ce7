//! Following one thread through the scheduler: by the kernel's log, or else by looking at it now and then.

use crate::chunk::{Schedule, Switch};
use crate::os::scheduler::{self, SwitchLog, ThreadCounters};
use crate::record::clock;
use crate::vocabulary::ThreadState::{self, Blocked, Preempted, Running};
use crate::vocabulary::{Anchor, Nanos, Rate, Ticks};
use std::collections::VecDeque;

pub struct Followed {
    /// `None` once it has ended.
    source: Option<Source>,
    switches: Switches,
    is_sampled: bool,
}

enum Source {
    Log(SwitchLog),
    Samples(Sample),
}

#[derive(Clone, Copy)]
struct Sample {
    thread: u64,
    cpu_time: Nanos,
    counters: ThreadCounters,
}

struct Switches {
    all: VecDeque<Switch>,
    /// It keeps so many.
    most: usize,
    /// The last state holds until then.
    known_until: Anchor,
    /// The thread was runnable when it was first seen, and no switch has told yet whether it had a CPU.
    began_runnable: bool,
}

impl Followed {
    /// Without a log, it is sampled. `None` if the thread is gone.
    pub fn new(thread: u64, log: Option<SwitchLog>) -> Option<Self> {
        let now = clock::now();
        let sample = Sample {
            thread,
            cpu_time: scheduler::cpu_time(thread)?,
            counters: ThreadCounters::read(thread)?,
        };
        let (is_sampled, is_runnable) = (log.is_none(), sample.counters.is_runnable);
        let first = Switch { at: now, state: Some(if is_runnable { Running } else { Blocked }) };
        let all = (!is_sampled).then_some(first).into_iter().collect();
        let switches =
            Switches { all, most: 1, known_until: now, began_runnable: is_runnable && !is_sampled };
        Some(Self { source: Some(log.map_or(Source::Samples(sample), Source::Log)), switches, is_sampled })
    }

    pub fn has_log(&self) -> bool {
        matches!(self.source, Some(Source::Log(_)))
    }

    pub fn len(&self) -> usize {
        self.switches.all.len()
    }

    /// Takes in what has happened since the last look, and keeps so many switches.
    pub fn look(&mut self, rate: Rate, most: usize) {
        let now = clock::now();
        let switches = &mut self.switches;
        switches.most = most;
        match &mut self.source {
            Some(Source::Log(log)) => {
                log.drain(|switch| match switch {
                    Some((time, state)) => switches.add_logged(anchor_at(time, now, rate), state),
                    None => switches.forget_last_state(),
                });
                switches.known_until = now;
            }
            Some(Source::Samples(last)) => _ = switches.add_sample(last, now, rate),
            None => {}
        }
    }

    /// Its thread has ended, and was looked at since.
    pub fn end(&mut self) {
        self.source = None;
        self.switches.all.shrink_to_fit();
    }

    /// From the state that held at `since`. `None` if nothing is known after that.
    pub fn schedule(&self, since: Nanos) -> Option<Schedule> {
        let Switches { all, known_until, .. } = &self.switches;
        let last = all.back().filter(|_| known_until.nanos >= since)?.at;
        let end =
            Switch { at: if last.nanos > known_until.nanos { last } else { *known_until }, state: None };
        let first = all.partition_point(|switch| switch.at.nanos <= since).saturating_sub(1);
        Some(Schedule {
            switches: all.range(first..).copied().chain([end]).collect(),
            is_sampled: self.is_sampled,
        })
    }
}

impl Switches {
    /// It makes room first, or the queue's memory would double.
    fn push(&mut self, switch: Switch) {
        self.all.drain(..(self.all.len() + 1).saturating_sub(self.most));
        self.all.push_back(switch);
    }

    fn add_logged(&mut self, at: Anchor, state: ThreadState) {
        if let Some(first) = self.all.back_mut().filter(|_| std::mem::take(&mut self.began_runnable)) {
            first.state = Some(if state == Running { Preempted } else { Running });
        }
        // The log was opened just before the first look.
        if self.all.back().is_some_and(|last| last.at.nanos > at.nanos) {
            self.all.pop_back();
        }
        self.push(Switch { at, state: Some(state) });
    }

    fn forget_last_state(&mut self) {
        self.all.back_mut().into_iter().for_each(|last| last.state = None);
    }

    fn add_sample(&mut self, last: &mut Sample, now: Anchor, rate: Rate) -> Option<()> {
        let cpu_time = scheduler::cpu_time(last.thread)?;
        let has_slept_on = cpu_time == last.cpu_time && !last.counters.is_runnable;
        let counters = if has_slept_on { last.counters } else { ThreadCounters::read(last.thread)? };
        let from = std::mem::replace(&mut self.known_until, now).nanos;
        let running = (cpu_time - last.cpu_time).min(now.nanos - from);
        let rest = now.nanos - from - running;
        let has_never_slept = last.counters.is_runnable && counters.sleeps == last.counters.sleeps;
        let preempted = if has_never_slept { rest } else { rest.min(counters.waited - last.counters.waited) };
        // The order is a guess: a thread that was asleep went on sleeping first.
        let mut shares = [(Running, running), (Preempted, preempted), (Blocked, rest - preempted)];
        if !last.counters.is_runnable {
            shares.reverse();
        }
        let mut at = from;
        for (state, length) in shares.into_iter().filter(|(_, length)| !length.is_zero()) {
            // Reading two clocks is never quite simultaneous.
            let is_noise = length.0 < (now.nanos - from).0 / 100 && !self.all.is_empty();
            if !is_noise && self.all.back().is_none_or(|last| last.state != Some(state)) {
                self.push(Switch { at: anchor_at(at, now, rate), state: Some(state) });
            }
            at += length;
        }
        *last = Sample { cpu_time, counters, ..*last };
        Some(())
    }
}

/// A time near `now` on both clocks. They drift apart over hours, and the marks have only the ticks.
fn anchor_at(time: Nanos, now: Anchor, rate: Rate) -> Anchor {
    let (before, after) = (rate.ticks(now.nanos - time), rate.ticks(time - now.nanos));
    Anchor { ticks: Ticks(now.ticks.0.wrapping_sub(before.0).wrapping_add(after.0)), nanos: time }
}
