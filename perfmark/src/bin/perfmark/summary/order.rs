//! `--sort` and `--top`.

use perfmark::{GroupSummary, SiteSummary, StackSummary};
use std::cmp::Reverse;
use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    #[value(name = "self")]
    SelfTime,
    Total,
    Calls,
    P50,
    P99,
    Max,
    Errors,
    #[value(alias = "allocations")]
    Allocs,
    Bytes,
    #[value(alias = "task")]
    Name,
}

pub trait Row {
    fn name(&self) -> &str;
    /// `None` if such rows have no such column.
    fn figure(&self, key: Key) -> Option<u128>;
}

fn usual_figure(key: Key, calls: u64, total: Duration, self_time: Duration) -> Option<u128> {
    match key {
        Key::Calls => Some(calls.into()),
        Key::Total => Some(total.as_nanos()),
        Key::SelfTime => Some(self_time.as_nanos()),
        _ => None,
    }
}

fn percentile(key: Key, times: [Duration; 3]) -> Option<u128> {
    [Key::P50, Key::P99, Key::Max].iter().position(|&own| own == key).map(|index| times[index].as_nanos())
}

impl Row for &SiteSummary {
    fn name(&self) -> &str {
        &self.name
    }

    fn figure(&self, key: Key) -> Option<u128> {
        match key {
            Key::Errors => Some(self.errors.into()),
            Key::Allocs => Some(self.allocations?.own_count.into()),
            Key::Bytes => Some(self.allocations?.own_bytes.into()),
            _ => usual_figure(key, self.calls, self.total, self.self_time)
                .or(percentile(key, [self.p50, self.p99, self.max])),
        }
    }
}

impl Row for StackSummary {
    fn name(&self) -> &str {
        &self.name
    }

    fn figure(&self, key: Key) -> Option<u128> {
        usual_figure(key, self.calls, self.total, self.self_time)
    }
}

impl Row for GroupSummary {
    fn name(&self) -> &str {
        &self.name
    }

    fn figure(&self, key: Key) -> Option<u128> {
        usual_figure(key, self.calls, self.total, self.self_time)
            .or(percentile(key, [self.p50, self.p99, self.max].map(Option::unwrap_or_default)))
    }
}

/// Without a key, the rows keep their order.
pub fn first_by<R: Row>(mut rows: Vec<R>, key: Option<Key>, top: Option<NonZeroUsize>) -> io::Result<Vec<R>> {
    match key {
        None => {}
        Some(Key::Name) => rows.sort_by(|one, other| one.name().cmp(other.name())),
        Some(key) if rows.iter().all(|row| row.figure(key).is_some()) => {
            rows.sort_by_key(|row| Reverse(row.figure(key)))
        }
        Some(Key::Allocs | Key::Bytes) => {
            let needs = "only the table of sites has them, from a program with perfmark::Allocator";
            return Err(io::Error::other(format!("cannot sort by allocations: {needs}")));
        }
        Some(_) => return Err(io::Error::other("cannot sort by a column that this table does not have")),
    }
    rows.truncate(top.map_or(usize::MAX, NonZeroUsize::get));
    Ok(rows)
}

/// They still make a tree, since a row comes before those inside it, and has at least their time.
pub fn heaviest_of_tree(rows: Vec<StackSummary>, top: Option<NonZeroUsize>) -> Vec<StackSummary> {
    let mut numbered: Vec<(usize, StackSummary)> = rows.into_iter().enumerate().collect();
    numbered.sort_by_key(|(_, row)| Reverse(row.total));
    numbered.truncate(top.map_or(usize::MAX, NonZeroUsize::get));
    numbered.sort_by_key(|&(place, _)| place);
    numbered.into_iter().map(|(_, row)| row).collect()
}
