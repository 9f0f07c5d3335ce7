//! Trace Event JSON from any mark lists.

use super::MarkList;
use super::list::of_lists;
use crate::error::Error;
use crate::export::Format;
use crate::vocabulary::Nanos;
use std::io::Write;

/// Writes any mark lists in Chrome's Trace Event format, as `Trace::save` does for `.json`.
///
/// For another format, use [`Trace::from_mark_lists`](crate::trace::Trace::from_mark_lists).
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(docsrs, doc(cfg(feature = "json")))]
pub struct TraceEventWriter {
    lists: Vec<MarkList>,
    initial_time: Option<u64>,
}

impl TraceEventWriter {
    /// A writer for these lists.
    pub fn new(lists: impl IntoIterator<Item = MarkList>) -> Self {
        Self { lists: lists.into_iter().collect(), initial_time: None }
    }

    /// The time that is written as 0, unless a mark is earlier.
    pub fn initial_time(self, time: u64) -> Self {
        Self { initial_time: Some(time), ..self }
    }

    /// The time at which unfinished tasks end. By default a list's end: when it was read, or for one
    /// built by hand, its last mark.
    pub fn now(mut self, time: u64) -> Self {
        self.lists.iter_mut().for_each(|list| list.track.set_end(Nanos(time)));
        self
    }

    /// Writes the JSON.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn write(self, writer: impl Write) -> Result<(), Error> {
        of_lists(self.lists, self.initial_time.map(Nanos)).write(Format::Json, writer)
    }
}
