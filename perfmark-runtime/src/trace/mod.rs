//! From marks to tasks: the walker that repairs a list, the table that it fills, and [`Trace`].

mod build;
pub(crate) mod human;
mod links;
pub(crate) mod model;
mod names;
mod narrow;
mod notices;
mod query;
mod relations;
mod repair;
mod spans;
mod stacks;
mod summary;
mod table;
mod task;
mod tree;
mod walker;

#[cfg(test)]
mod clock_tests;

pub(crate) use notices::Notice;
pub use query::Trace;
pub(crate) use repair::walk_list;
pub use summary::{LinkSummary, SiteSummary, Summary};
pub use task::{CounterPoint, Event, Outcome, Task, Thread};
pub(crate) use walker::Step;
pub use walker::{MarkListWalker, UNKNOWN_TASK_NAME, Unmatched};
