//! The fold kept in counters. It makes [`Totals`](crate::chunk::Totals).
//!
//! A recording thread runs it in the middle of a mark, so it never waits, never panics whatever the slots
//! hold, and takes its memory straight from the system. Each table has a limit, and says what becomes of
//! the rest.
//!
//! It must see a future's polls in their order, and a send before its receives. Recording threads hand
//! over their marks at those points, and `fold/causal.rs` reads files so.

mod account;
mod bank;
mod calls;
mod ends;
mod futures;
mod kept;
mod labels;
mod links;
mod marks;
mod plain;
mod polls;
mod ring;
mod stack;
mod sum;
mod tree;

pub use account::{Account, Live};
pub use bank::Bank;
pub use ends::Close;
pub use futures::Futures;
pub use labels::{ERROR_KEY, SUB_NAMES};
pub use marks::Timed;
pub use stack::Stack;
pub use sum::Sum;

use crate::chunk::Longest;
use crate::os::zeroable;
use crate::vocabulary::TrackId;

zeroable! {
    /// What all tracks of a process share, but for its futures. It has no figures.
    pub struct Tables {
        pub labels: labels::Labels,
        tree: tree::Tree,
        links: links::Links,
    }
}

/// All that it takes to add up marks of one track.
pub struct Tally<'a> {
    pub tables: &'a Tables,
    pub futures: &'a Futures,
    /// The caller has these two to itself.
    pub bank: &'a Bank,
    pub stack: &'a Stack,
    /// It takes the longest calls in the bank's place, where the allocator may be used.
    pub longest: Option<&'a mut Longest>,
    pub track: TrackId,
    pub terms: Terms,
}

/// How the marks are to be taken.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// The unit of all times: ticks, or else nanoseconds.
    pub in_ticks: bool,
    /// Polls that are missing may be lost, and not just made while their site was off.
    pub has_holes: bool,
    /// The time of the last `clear()`.
    pub cleared: u64,
    /// How many readings of the totals came before these marks. See `account.rs`.
    pub epoch: u64,
}

/// Spreads all bits of a key over the high ones.
#[inline(always)]
fn scattered(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
