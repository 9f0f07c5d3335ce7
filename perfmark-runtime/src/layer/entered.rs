//! The spans that this thread is inside. They may be left in any order, but slices must nest.

use super::spans::Spans;
use crate::record::span::{Entry, SpanTask};
use std::cell::RefCell;
use tracing_core::span::Id;

/// Of the entries that outlive one around them, so many get new slices at once. More would make leaving many spans
/// in the order of their entry take quadratic time.
const MOST_RESUMED: usize = 8;

struct Stay {
    layer: usize,
    id: Id,
    /// `None` if it records nothing.
    entry: Option<Entry>,
}

thread_local!(static STAYS: RefCell<Vec<Stay>> = const { RefCell::new(Vec::new()) });

/// `None` late in a thread's end.
#[inline]
fn with_stays<R>(work: impl FnOnce(&mut Vec<Stay>) -> R) -> Option<R> {
    STAYS.try_with(|stays| stays.try_borrow_mut().ok().map(|mut stays| work(&mut stays))).ok()?
}

impl Stay {
    fn is_in(&self, spans: &Spans, id: &Id) -> bool {
        self.id == *id && self.layer == spans.layer
    }

    fn is_paused(&self) -> bool {
        self.entry.is_some_and(|entry| entry.is_paused())
    }

    fn apply(&mut self, spans: &Spans, change: fn(&mut SpanTask, &mut Entry)) {
        if let Some(entry) = self.entry.as_mut().filter(|_| self.layer == spans.layer) {
            spans.with(&self.id, |span| change(&mut span.task, entry));
        }
    }
}

pub fn is_innermost(spans: &Spans, id: &Id) -> bool {
    with_stays(|stays| stays.last().is_some_and(|stay| stay.is_in(spans, id))) == Some(true)
}

/// Returns false if it cannot be noted.
#[inline]
pub fn note(spans: &Spans, id: &Id, entry: Option<Entry>) -> bool {
    let push = |stays: &mut Vec<Stay>| {
        if stays.len() == stays.capacity() {
            make_room(spans, stays);
        }
        stays.push(Stay { layer: spans.layer, id: id.clone(), entry });
    };
    with_stays(push).is_some()
}

/// A guard that is dropped on another thread leaves its stay behind.
#[cold]
fn make_room(spans: &Spans, stays: &mut Vec<Stay>) {
    stays.retain(|stay| stay.layer != spans.layer || spans.with(&stay.id, |_| ()).is_some());
    stays.reserve(stays.len());
}

/// Ends this thread's latest entry into the span. Those that came after it go on. Returns whether there was one.
pub fn leave(spans: &Spans, id: &Id) -> bool {
    let mut is_closed = false;
    let left = with_stays(|stays| {
        let index = stays.iter().rposition(|stay| stay.is_in(spans, id))?;
        let Some(entry) = stays.remove(index).entry else { return Some(()) };
        for later in stays[index..].iter_mut().rev().filter(|later| !later.is_paused()) {
            later.apply(spans, SpanTask::pause);
        }
        spans.with(id, |span| {
            span.task.exit(entry);
            is_closed = span.is_closed;
        });
        // If none came after it, the one that is now innermost may still be paused.
        let count = (stays.len() - index).clamp(1, MOST_RESUMED);
        let recording = (0..stays.len()).rev().filter(|&index| stays[index].entry.is_some());
        let first = recording.take(count).last().unwrap_or(stays.len());
        for stay in stays[first..].iter_mut().filter(|stay| stay.is_paused()) {
            stay.apply(spans, SpanTask::resume);
        }
        Some(())
    });
    if is_closed {
        spans.close(id);
    }
    left.flatten().is_some()
}
