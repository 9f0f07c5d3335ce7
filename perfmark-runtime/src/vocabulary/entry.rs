//! What the macros tell the recorder, with and without `record`.

use super::Value;

/// What a site records. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum SiteKind {
    /// A call, a `task!` or a future.
    Task = 0,
    /// A task or event whose name goes on at run time.
    SubNamed = 1,
    /// A task that belongs to the sender of a link.
    Linked = 2,
    /// An instant.
    Event = 3,
    /// A point on a counter track.
    Counter = 4,
    /// A `tag!`. It only names keys, and no filter applies to it.
    Tags = 5,
}

/// What is written together with a task's start.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub struct Entry<'a> {
    pub sub: Option<&'a str>,
    pub tags: &'a [Value<'a>],
    /// The link whose sender owns the task, or 0.
    pub owner: u64,
}

/// How a call or a poll ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Panicked,
    /// A poll that is not the future's last.
    Pending,
}
