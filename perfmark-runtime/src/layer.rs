//! The `tracing` layer. A span is recorded as a future is, with a slice for each time it is entered.

use crate::codec::{Sink, SiteWord};
use crate::front::Formatted;
use crate::os::{Inherit, Inside, PerProcess};
use crate::record::backend::{self, Callsite, FutureTask, Opened};
use crate::record::switch;
use crate::record::thread::{Edge, record};
use crate::vocabulary::{Ending, SiteKind, Slot, ToTag, Value};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber, callsite::Identifier};
use tracing_subscriber::layer::{Context, Layer};

/// Fields of a span or event that are recorded.
const FIELD_LIMIT: usize = 32;

/// A `tracing_subscriber` layer that records spans, events, fields and `follows_from` into
/// perfmark's rings, among the marks of its own macros.
///
/// A span is one task from its first entry to its last exit, with a slice for each entry. Its target
/// serves as its module, for filters and queries. An event is named after its level.
#[cfg_attr(docsrs, doc(cfg(feature = "tracing")))]
pub struct TracingLayer {
    /// The open spans, by a hash of their id. The registry's extensions would cost several times as
    /// much as recording does.
    buckets: Box<[Bucket; 1 << BUCKET_BITS]>,
}

const BUCKET_BITS: u32 = 10;

/// A cache line each, so that threads seldom share one.
#[derive(Default)]
#[repr(align(64))]
struct Bucket(Mutex<Vec<SpanState>>);

impl TracingLayer {
    /// The layer. Add it with `tracing_subscriber::registry().with(TracingLayer::new())`.
    pub fn new() -> Self {
        Self { buckets: Box::new(std::array::from_fn(|_| Bucket::default())) }
    }

    #[inline]
    fn bucket(&self, id: &Id) -> MutexGuard<'_, Vec<SpanState>> {
        // The registry counts reuses of a slot in the top bits. Without them, the bucket stays cached.
        let index = (id.into_u64() << 13 >> 13).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS);
        self.buckets[index as usize].0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `work` runs none of the user's code.
    #[inline]
    fn with_state<R>(&self, id: &Id, work: impl FnOnce(&mut SpanState) -> R) -> Option<R> {
        self.bucket(id).iter_mut().find(|state| state.id == *id).map(work)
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

struct SpanState {
    id: Id,
    site: &'static Callsite,
    task: FutureTask,
    /// Links to receive at its next entry.
    follows: Vec<u64>,
}

type Cached = Cell<Option<(&'static Metadata<'static>, &'static Callsite)>>;

thread_local! {
    static CACHE: [Cached; 64] = const { [const { Cell::new(None) }; 64] };
    static ENTERED: RefCell<Vec<(Id, Opened)>> = const { RefCell::new(Vec::new()) };
    static SCRATCH: Cell<Vec<Slot>> = const { Cell::new(Vec::new()) };
}

impl Inherit for HashMap<Identifier, &'static Callsite> {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

/// The site of a `tracing` callsite, if it is on. Those are statics, so these are finitely many.
fn site_of(metadata: &'static Metadata<'static>) -> Option<&'static Callsite> {
    static SITES: PerProcess<HashMap<Identifier, &'static Callsite>> = PerProcess::new();
    switch::word()?;
    let site = CACHE.with(|cache| {
        let cached = &cache[std::ptr::from_ref(metadata).addr() / size_of::<Metadata<'_>>() % cache.len()];
        if let Some((_, site)) = cached.get().filter(|&(known, _)| std::ptr::eq(known, metadata)) {
            return Some(site);
        }
        let _inside = Inside::try_enter()?;
        let site = *SITES
            .lock()
            .entry(metadata.callsite())
            .or_insert_with(|| Box::leak(Box::new(new_site(metadata))));
        cached.set(Some((metadata, site)));
        Some(site)
    });
    site.filter(|site| site.is_on())
}

fn new_site(metadata: &'static Metadata<'static>) -> Callsite {
    let keys: Vec<&str> = metadata.fields().iter().take(FIELD_LIMIT).map(|field| field.name()).collect();
    let (kind, name) = match metadata.name() {
        name if metadata.is_span() => (SiteKind::Task, name),
        name if name.starts_with("event ") => (SiteKind::Event, metadata.level().as_str()),
        name => (SiteKind::Event, name),
    };
    Callsite::new(
        kind,
        name,
        None,
        metadata.target(),
        metadata.file().unwrap_or(""),
        metadata.line().unwrap_or(0),
        keys.leak(),
    )
}

struct Fields {
    site: SiteWord,
    slots: Vec<Slot>,
}

/// Encodes all fields before the ring is touched, since `Debug` is the user's code.
fn with_fields(site: &Callsite, visit: impl FnOnce(&mut Fields), write: impl FnOnce(&[Slot])) {
    let mut fields =
        Fields { site: site.word_even_if_off(), slots: SCRATCH.try_with(Cell::take).unwrap_or_default() };
    fields.slots.clear();
    visit(&mut fields);
    write(&fields.slots);
    _ = SCRATCH.try_with(|scratch| scratch.set(fields.slots));
}

impl Fields {
    fn add(&mut self, field: &Field, value: Value<'_>) {
        if field.index() < FIELD_LIMIT {
            self.slots.attached_tag(self.site, field.index() as u8, &value);
        }
    }
}

macro_rules! plain_fields {
    ($($method:ident: $ty:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $ty) {
            self.add(field, value.to_tag());
        }
    )*};
}

impl Visit for Fields {
    plain_fields!(record_i64: i64, record_u64: u64, record_i128: i128, record_u128: u128);
    plain_fields!(record_f64: f64, record_bool: bool, record_str: &str);

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, Formatted::new(format_args!("{value:?}")).to_tag());
    }
}

fn is_innermost(id: &Id) -> bool {
    ENTERED.try_with(|entered| {
        entered.try_borrow().is_ok_and(|entered| entered.last().is_some_and(|(top, _)| top == id))
    }) == Ok(true)
}

impl<S: Subscriber> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let Some(site) = site_of(attributes.metadata()) else { return };
        let mut task = FutureTask::new(site);
        if !attributes.is_empty() {
            with_fields(site, |fields| attributes.record(fields), |tags| task.add_encoded_tags(tags));
        }
        self.bucket(id).push(SpanState { id: id.clone(), site, task, follows: Vec::new() });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        if let Some(site) = self.with_state(id, |state| state.site) {
            let add = |tags: &[Slot]| _ = self.with_state(id, |state| state.task.add_encoded_tags(tags));
            with_fields(site, |fields| values.record(fields), add);
        }
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, _: Context<'_, S>) {
        // An arrow starts inside a slice, so a cause that is not running gets one of no length.
        let send = |cause: &mut SpanState| {
            let slice = (!is_innermost(follows)).then(|| cause.task.enter(None));
            let link = backend::send();
            slice.into_iter().for_each(|slice| cause.task.leave(slice, Ending::Pending));
            link
        };
        match self.with_state(follows, send) {
            Some(link) if is_innermost(id) => backend::receive(link),
            Some(link) => _ = self.with_state(id, |state| state.follows.push(link)),
            None => {}
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(site) = site_of(event.metadata()) else { return };
        with_fields(site, |fields| event.record(fields), |tags| write_event(site, tags));
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        let opened = self.with_state(id, |state| {
            let opened = state.task.enter(None);
            if !state.follows.is_empty() {
                state.follows.drain(..).for_each(backend::receive);
            }
            opened
        });
        if let Some(opened) = opened {
            _ = ENTERED.try_with(|entered| {
                entered.try_borrow_mut().map(|mut entered| entered.push((id.clone(), opened)))
            });
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let opened = ENTERED.try_with(|entered| {
            let mut entered = entered.try_borrow_mut().ok()?;
            let index = entered.iter().rposition(|(open, _)| open == id)?;
            Some(entered.remove(index).1)
        });
        if let Ok(Some(opened)) = opened {
            let end = if std::thread::panicking() { Ending::Panicked } else { Ending::Pending };
            self.with_state(id, |state| state.task.leave(opened, end));
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        let mut bucket = self.bucket(&id);
        if let Some(index) = bucket.iter().position(|state| state.id == id) {
            bucket[index].task.end_between_polls(Some(Ending::Returned));
            bucket.swap_remove(index);
        }
    }
}

/// Outside the generic layer, which would export the thread's seat and so slow every mark down.
#[inline(never)]
fn write_event(site: &'static Callsite, tags: &[Slot]) {
    record(Edge::Opening, 1, |group, time| {
        group.event(site.word_even_if_off(), time);
        group.copy(tags);
    });
}
