//! [`Trace`]: the fold kept in rows, and the questions that those answer.

mod advice;
mod build;
mod count;
mod focus;
mod futures;
mod incidents;
mod links;
mod lost_time;
pub(crate) mod model;
mod names;
mod narrow;
mod notices;
mod off_times;
mod query;
mod reach;
mod relations;
mod row_set;
mod rows;
mod scope;
mod stacks;
mod summary;
mod table;
mod task;
mod tree;

#[cfg(test)]
mod clock_tests;

pub(crate) use lost_time::LOST_NAME;
pub(crate) use notices::Notice;
pub use query::Trace;
pub(crate) use reach::FOREIGN_TASK;
pub(crate) use row_set::RowSet;
pub use summary::{LinkSummary, SiteSummary, Summary};
pub use task::{CounterPoint, Event, Task, Thread};
