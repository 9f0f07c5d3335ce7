//! Totals: the figures of all calls of a process, whether their marks survive or not.

use super::{Call, Histogram};
use crate::vocabulary::{Allocated, Interval, Order, SiteId};

#[derive(Clone, Default)]
pub struct Totals {
    /// The unit of all lengths here: ticks, or else nanoseconds.
    pub in_ticks: bool,
    /// They have the calls of this time.
    pub time: Interval,
    pub rows: Vec<(Label, Figures)>,
    /// The call tree.
    pub stacks: Vec<StackNode>,
    /// The longest slices and futures, in any order.
    pub longest: Vec<Call>,
    pub missed: Missed,
    /// The time that threads spent outside all tasks, each from its first mark on.
    pub untraced: u64,
}

/// What a row is about. A number is the index of an earlier row that is a `Site` or `Named`.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Label {
    #[default]
    Unused,
    /// The calls without a sub-name.
    Site(SiteId),
    /// The same for a name that was chosen at run time.
    Named(String),
    /// Without a name, it has all those that found no room.
    SubName { of: u32, name: Option<String> },
    /// The waits of links. `None` stands for no task.
    Link { from: Option<u32>, to: Option<u32> },
}

#[derive(Clone, Default)]
pub struct Figures {
    pub total: u64,
    pub self_time: u64,
    pub lost_time: u64,
    /// The part of `total` in which futures waited.
    pub idle: u64,
    pub polls: u64,
    pub partial: u64,
    pub unknown: u64,
    pub errors: u64,
    pub panics: u64,
    pub cancelled: u64,
    pub events: u64,
    pub allocated: Allocated,
    /// All calls but the unknown ones.
    pub lengths: Histogram,
    pub max: u64,
    pub slowest: Option<Call>,
}

impl Figures {
    pub const SUMS: usize = 13;

    /// Those that add up, in the order that files have.
    pub fn sums(&mut self) -> [&mut u64; Self::SUMS] {
        let Self {
            total,
            self_time,
            lost_time,
            idle,
            polls,
            partial,
            unknown,
            errors,
            panics,
            cancelled,
            events,
            allocated: Allocated { count, bytes },
            ..
        } = self;
        [
            total, self_time, lost_time, idle, polls, partial, unknown, errors, panics, cancelled, events,
            count, bytes,
        ]
    }
}

#[derive(Clone, Copy, Default)]
pub struct StackNode {
    /// The index of an earlier node.
    pub parent: Option<u32>,
    /// The index of a row. `None` for the calls under its parent for which the tree had no room.
    pub label: Option<u32>,
    pub calls: u64,
    pub self_time: u64,
    pub lost_time: u64,
    pub allocated: Allocated,
}

/// What the totals lack.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Missed {
    pub marks: u64,
    /// Polls of futures that found no room while they were pending.
    pub untracked_polls: u64,
    /// Links whose send was forgotten by the time that they were received.
    pub unmatched_links: u64,
    /// Threads that were stuck in the middle of a mark.
    pub threads: u64,
}

impl Totals {
    /// Drops all but so many of its longest calls.
    pub fn keep_longest(&mut self, most: usize) {
        self.longest.order_by_key(|call| std::cmp::Reverse(call.length));
        self.longest.truncate(most);
        self.longest.shrink_to_fit();
    }

    /// About what it takes in a file.
    pub fn rough_bytes(&self) -> u64 {
        (2000 * self.rows.len() + 56 * self.stacks.len() + 130 * self.longest.len()) as u64
    }
}
