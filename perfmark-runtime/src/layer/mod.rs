//! The `tracing` layer. A span is recorded as a future is, with a slice for each time it is entered.

mod entered;
mod fields;
mod filter;
mod sites;
mod spans;

pub use filter::TracingFilter;

use crate::codec::{self, Sink};
use crate::record::backend::{self, Callsite};
use crate::record::span::SpanTask;
use crate::record::switch;
use crate::record::thread::{Edge, record};
use crate::vocabulary::Slot;
use spans::Spans;
use std::fmt;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// A `tracing_subscriber` layer that records spans, events, fields and `follows_from` into
/// perfmark's rings, among the marks of its own macros.
///
/// A span is one task from its first entry to its last exit, with a slice for each entry. Its parent is the one that
/// it names, or else the innermost task where it was made. Its target serves as its module, for filters and queries.
/// An event is named after its level.
#[cfg_attr(docsrs, doc(cfg(feature = "tracing")))]
pub struct TracingLayer {
    spans: Spans,
}

impl TracingLayer {
    /// The layer. It takes everything, so give it a [`TracingFilter`] with `with_filter`.
    pub fn new() -> Self {
        Self { spans: Spans::new() }
    }

    /// Runs `work` inside this span. If that is not recorded, the innermost task stands in for it.
    fn inside<R>(&self, parent: Option<&Id>, work: impl FnOnce() -> R) -> Option<R> {
        let mut work = Some(work);
        let mut run = || work.take().map(|work| work());
        parent.and_then(|id| self.spans.with(id, |span| span.task.inside(&mut run))).unwrap_or_else(run)
    }
}

impl Default for TracingLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TracingLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracingLayer").finish_non_exhaustive()
    }
}

fn site_if_on(metadata: &'static Metadata<'static>) -> Option<&'static Callsite> {
    switch::word()?;
    sites::of_callsite(metadata).filter(|site| site.is_on())
}

fn site_of_event(event: &Event<'_>) -> Option<&'static Callsite> {
    switch::word()?;
    let of_record = sites::is_of_log(event.metadata()).then(|| fields::site_of_record(event)).flatten();
    of_record.or_else(|| sites::of_callsite(event.metadata())).filter(|site| site.is_on())
}

impl<S: Subscriber> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let Some(site) = site_if_on(attributes.metadata()) else { return };
        let tags = if attributes.is_empty() {
            Vec::new()
        } else {
            fields::encode(site, |fields| attributes.record(fields))
        };
        let task = match attributes.is_root() {
            true => Some(SpanTask::root(site, tags)),
            false => self.inside(attributes.parent(), || SpanTask::child(site, tags)),
        };
        task.into_iter().for_each(|task| self.spans.insert(id, task));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        let Some(site) = self.spans.with(id, |span| span.task.site).filter(|site| site.is_on()) else {
            return;
        };
        let tags = fields::encode(site, |fields| values.record(fields));
        self.spans.with(id, |span| span.task.change_fields(|fields| fields::merge(fields, &tags)));
        fields::recycle(tags);
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, _: Context<'_, S>) {
        match self.spans.with(follows, |cause| cause.task.inside(backend::send)) {
            Some(link) if entered::is_innermost(&self.spans, id) => backend::receive(link),
            Some(link) => _ = self.spans.with(id, |span| span.follows.push(link)),
            None => {}
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(site) = site_of_event(event) else { return };
        let tags = fields::encode(site, |fields| event.record(fields));
        self.inside(event.parent(), || write_event(site, &tags, event.is_root()));
        fields::recycle(tags);
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        let entry = self.spans.with(id, |span| {
            let entry = span.task.enter();
            if !span.follows.is_empty() {
                span.follows.drain(..).for_each(backend::receive);
            }
            entry
        });
        let Some(entry) = entry else { return };
        let is_noted = entered::note(&self.spans, id, entry);
        // Late in a thread's end, nothing could tell its exit which slice to stop.
        if let Some(entry) = entry.filter(|_| !is_noted) {
            self.spans.with(id, |span| span.task.exit(entry));
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        if !entered::leave(&self.spans, id) {
            self.spans.with(id, |span| span.stray_exits = span.stray_exits.saturating_add(1));
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        // If its last exit closes it, a filter keeps that exit from us.
        if !self.spans.close(&id) {
            entered::leave(&self.spans, &id);
        }
    }
}

/// Outside the generic layer, which would export the thread's seat and so slow every mark down.
#[inline(never)]
fn write_event(site: &'static Callsite, tags: &[Slot], is_root: bool) {
    record(Edge::Opening, 1, |group, time| {
        let word = site.word_even_if_off();
        if is_root {
            codec::root_event(group, word, time)
        } else {
            group.event(word, time)
        }
        group.copy(tags);
    });
}
