//! [`Trace`]: the fold kept in rows, and the questions that those answer.

mod advice;
mod build;
mod cause_summary;
mod causes;
mod count;
mod focus;
mod futures;
mod incidents;
mod kept_calls;
mod large;
mod lazy;
mod links;
mod lost_time;
pub(crate) mod model;
mod names;
mod narrow;
mod notices;
mod off_times;
mod overview;
mod own_summary;
mod query;
mod reach;
mod relations;
mod row_set;
mod rows;
mod scope;
mod site_names;
mod stacks;
mod summary;
mod table;
mod task;
mod totals_summary;
mod tree;
mod why;

#[cfg(test)]
mod clock_tests;

pub use cause_summary::CauseSummary;
pub(crate) use causes::Stretch;
pub(crate) use lost_time::LOST_NAME;
pub(crate) use notices::Notice;
pub(crate) use overview::Overview;
pub use query::Trace;
pub(crate) use reach::FOREIGN_TASK;
pub(crate) use row_set::RowSet;
pub(crate) use site_names::site_names;
pub use summary::{EventSummary, LinkSummary, SiteSummary, SubNameSummary, Summary};
pub(crate) use summary::{NO_TASK_NAME, OTHER_NAME};
pub use task::{CounterPoint, Event, Task, Thread};
pub use why::{Explainer, Step, StepKind, Why};
