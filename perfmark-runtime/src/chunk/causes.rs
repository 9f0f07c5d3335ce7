//! What the operating system did with a process's threads. Wakes are not here: each is part of its poll.

use crate::vocabulary::human::Printable;
use crate::vocabulary::{Anchor, Nanos, Order, ThreadState, TrackId};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Causes {
    pub schedules: BTreeMap<TrackId, Schedule>,
    /// Oldest first.
    pub throttles: Vec<Throttle>,
    /// Why some threads are only sampled, or not known at all.
    pub shortfall: Option<String>,
}

/// Of one thread.
#[derive(Clone, Default)]
pub struct Schedule {
    /// Oldest first. Each state holds until the next switch, and the last one says where knowledge ends.
    pub switches: Vec<Switch>,
    /// It was only looked at now and then. The time in each state between two looks is known, but not the order.
    pub is_sampled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Switch {
    pub at: Anchor,
    /// `None` if it is not known.
    pub state: Option<ThreadState>,
}

/// The cgroup was throttled between two looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Throttle {
    pub between: [Anchor; 2],
    /// Summed over all CPUs.
    pub amount: Nanos,
}

impl Causes {
    /// Takes in those of a later reading of the same process.
    pub fn add_later(&mut self, later: &Self) {
        for (&track, later) in &later.schedules {
            self.schedules.entry(track).or_default().add_later(later);
        }
        self.throttles.extend(&later.throttles);
        self.throttles.order_by_key(|throttle| throttle.between[1].nanos);
        self.throttles.dedup();
        self.shortfall = later.shortfall.clone().or(self.shortfall.take());
    }

    pub fn say_shortfall(&self) -> Option<String> {
        let why = Printable(self.shortfall.as_ref()?);
        Some(match self.schedules.is_empty() {
            true => format!("the scheduler was not recorded: {why}"),
            false => format!("threads were only sampled, every 10 ms or so: {why}"),
        })
    }

    /// Only what tells of these tracks and this time.
    pub fn part(&self, has_track: impl Fn(TrackId) -> bool, from: Nanos, until: Nanos) -> Self {
        let schedules = self.schedules.iter().filter(|(track, _)| has_track(**track));
        let overlaps =
            |throttle: &&Throttle| throttle.between[0].nanos <= until && throttle.between[1].nanos >= from;
        Self {
            schedules: schedules.map(|(&track, schedule)| (track, schedule.part(from, until))).collect(),
            throttles: self.throttles.iter().filter(overlaps).copied().collect(),
            shortfall: self.shortfall.clone(),
        }
    }
}

impl Schedule {
    fn add_later(&mut self, later: &Self) {
        let (Some(first), Some(last)) = (later.switches.first(), later.switches.last()) else { return };
        let before = self.switches.partition_point(|switch| switch.at.nanos < first.at.nanos);
        let within = self.switches.partition_point(|switch| switch.at.nanos <= last.at.nanos);
        self.switches.splice(before..within.max(before), later.switches.iter().copied());
        self.is_sampled |= later.is_sampled;
    }

    fn part(&self, from: Nanos, until: Nanos) -> Self {
        let first = self.switches.partition_point(|switch| switch.at.nanos <= from).saturating_sub(1);
        let end = self.switches.partition_point(|switch| switch.at.nanos < until) + 1;
        let mut switches = self.switches[first..end.clamp(first, self.switches.len())].to_vec();
        switches.last_mut().into_iter().for_each(|last| last.state = None);
        Self { switches, is_sampled: self.is_sampled }
    }
}
