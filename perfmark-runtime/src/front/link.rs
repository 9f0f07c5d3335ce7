//! Links between tasks.

use crate::backend::{self, Callsite};
use crate::vocabulary::TraceParent;

/// Ties the task that made it with `link!()` to each task that passes it to `link!(link)`.
///
/// The default value, like one made while recording is off, links to nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    #[cfg(all(feature = "record", not(perfmark_off)))]
    id: u64,
}

#[cfg(all(feature = "record", not(perfmark_off)))]
impl Link {
    #[inline(always)]
    fn new(id: u64) -> Self {
        Self { id }
    }

    #[inline(always)]
    pub(super) fn id(self) -> u64 {
        self.id
    }
}

#[cfg(any(not(feature = "record"), perfmark_off))]
impl Link {
    #[inline(always)]
    fn new(_: u64) -> Self {
        Self {}
    }

    #[inline(always)]
    pub(super) fn id(self) -> u64 {
        0
    }
}

#[inline(always)]
pub fn send() -> Link {
    Link::new(backend::send())
}

/// Sends, if the site that would receive is on.
#[inline(always)]
pub fn send_from(site: &'static Callsite) -> Link {
    if site.is_on() { send() } else { Link::default() }
}

/// Sends a link from the innermost task to another process. Put it in a request's `traceparent` header, and its
/// [`state`](TraceParent::state) in `tracestate`.
///
/// It goes on in the trace that this task or one around it has received with `link!`, also across `.await`,
/// `linked!`, `linked_async!` and a `Link`. If there is none, the trace is that of the outermost task.
///
/// Outside any recorded task it gives what a server's layer has received, or else `None`.
#[inline]
#[must_use]
pub fn trace_parent() -> Option<TraceParent> {
    backend::send_parent()
}

/// Spells a link as the lengths of two slices.
///
/// A closure without `move` would borrow a local `Link` and could not outlive it, and `move` would
/// change the user's other captures. But a closure that uses `*slice` holds the `'static` reference
/// itself, so it carries the link by value.
#[inline(always)]
pub fn spell(link: Link) -> (&'static [()], &'static [()]) {
    const UNITS: &[()] = &[(); u32::MAX as usize];
    (&UNITS[..(link.id() >> 32) as usize], &UNITS[..link.id() as u32 as usize])
}

#[inline(always)]
pub fn unspell(high: &[()], low: &[()]) -> Link {
    Link::new((high.len() as u64) << 32 | low.len() as u64)
}
