//! Which trace of several processes a task works for.
//!
//! A task that receives or sends a [`TraceParent`] gets a [`Context`] on its thread's stack, where the tasks inside
//! it find it. A future takes its own along between polls, and linked tasks inherit their senders'. Until a
//! program first uses any of this, all that its other marks pay is a test of [`is_used`], off the fast path.

mod handover;
#[cfg(feature = "tower")]
mod request;
mod stack;

#[cfg(feature = "tower")]
pub use request::{Origin, has_trace, lend, take_back};
pub use stack::Holder;

use super::thread::{Edge, record, with_writer};
use super::writer::Opened;
use super::{clock, switch};
use crate::codec::{ContextMark, Role, Token};
use crate::os::{self, PerProcessOnce};
use crate::vocabulary::{Salt, SpanIds, State, Ticks, TraceParent, WorkId};
use stack::{with_stack, with_unchecked_stack};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The flags of a trace that begins here. A service that is told otherwise would sample none of it.
const SAMPLED: u8 = 1;

static IS_USED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

#[inline]
pub fn note_use() {
    if !is_used() {
        IS_USED.store(true, Relaxed);
    }
}

/// The trace that a task has joined, and how.
#[derive(Clone)]
struct Joined {
    mark: ContextMark,
    state: State,
}

/// What one task has to do with other processes.
#[derive(Clone, Default)]
pub struct Context {
    joined: Option<Joined>,
    first_send: Option<ContextMark>,
}

#[cfg(feature = "tracing")]
impl Context {
    /// The same, in the other one's trace if it has joined none.
    pub fn or_in_trace_of(mut self: Box<Self>, other: Option<Box<Self>>) -> Box<Self> {
        self.joined = self.joined.or_else(|| other?.joined);
        self
    }
}

impl Joined {
    /// A new trace that has no id yet.
    const UNNAMED: Self = Self {
        mark: ContextMark {
            role: Role::Began,
            ids: SpanIds { trace: 0, span: 0, flags: SAMPLED },
            time: Ticks(0),
        },
        state: State::NONE,
    };

    fn new_trace(salt: Salt, task_id: u64) -> Self {
        let mut new = Self::UNNAMED;
        new.mark.ids.trace = salt.trace_id(task_id);
        new
    }

    #[inline(always)]
    fn received(TraceParent { ids, state }: TraceParent) -> Self {
        Self { mark: ContextMark { role: Role::Received, ids, time: Ticks(0) }, state }
    }
}

#[inline]
pub fn salt() -> Salt {
    static SALT: PerProcessOnce<Salt> = PerProcessOnce::new();
    *SALT.get_or_set(|| Salt::of(os::process_id(), clock::origin().nanos))
}

fn innermost_id() -> Option<u64> {
    let key = with_writer(|writer| writer.innermost_key())??;
    Some(salt().task_id(key))
}

/// The trace of tasks that have joined none is named after the thread's outermost.
fn outermost_trace() -> Option<Joined> {
    let key = with_writer(|writer| writer.outermost_key())??;
    Some(Joined::new_trace(salt(), salt().task_id(key)))
}

/// The innermost task's trace, with its own id as the span's.
fn current(role: Role) -> Option<Joined> {
    let span = innermost_id()?;
    let Joined { mark, state } = with_stack(|stack| stack.joined().cloned())?.or_else(outermost_trace)?;
    Some(Joined { mark: ContextMark { role, ids: SpanIds { span, ..mark.ids }, ..mark }, state })
}

/// Writes the mark with the present time, and gives it and the task that it belongs to.
fn write_now(mark: ContextMark, state: Option<&str>) -> Option<(ContextMark, Holder)> {
    let word = switch::word()?;
    record(Edge::Opening, 1, |group, time| {
        let task = group.ledger.open.innermost_task()?;
        let mark = ContextMark { time, ..mark };
        group.note_context(mark.role);
        mark.encode(group, word, false, state);
        Some((mark, Holder::Task(task.start())))
    })?
}

/// The innermost task joins the sender's trace, or begins a new one.
pub fn receive_parent(parent: Option<TraceParent>) {
    note_use();
    let new_trace = || innermost_id().map(|id| Joined::new_trace(salt(), id));
    parent.map(Joined::received).or_else(new_trace).into_iter().for_each(join);
}

fn join(Joined { mark, state }: Joined) {
    if let Some((mark, holder)) = write_now(mark, state.text()) {
        with_stack(|stack| stack.context_of(holder).joined = Some(Joined { mark, state }));
    }
}

/// Where nothing is recorded, it hands on what was received.
pub fn send_parent() -> Option<TraceParent> {
    note_use();
    let sent = current(Role::Sent).and_then(|Joined { mark, state }| {
        let (mark, holder) = write_now(mark, None)?;
        with_stack(|stack| _ = stack.context_of(holder).first_send.get_or_insert(mark));
        Some(TraceParent { ids: mark.ids, state })
    });
    sent.or_else(|| {
        let Joined { mark, state } = with_stack(|stack| stack.joined().cloned())??;
        (mark.ids.span != 0).then_some(TraceParent { ids: mark.ids, state })
    })
}

/// The trace for work that the innermost task hands out. An unrecorded request hands on what it received.
fn heritage() -> Option<Joined> {
    current(Role::Inherited).or_else(|| with_stack(|stack| stack.joined().cloned())?)
}

/// What a task gets that belongs to the innermost one. It is empty outside any task.
#[cold]
pub fn bequest() -> Box<Context> {
    Box::new(Context { joined: heritage(), first_send: None })
}

/// The innermost task has sent this link.
#[cold]
pub fn leave_for_receiver(link: WorkId) {
    heritage().into_iter().for_each(|joined| handover::put(link, joined));
}

/// The innermost task has received this link. A request stays in its own trace. Any other task now works for the
/// sender, and not for whoever happened to start its thread.
#[cold]
pub fn follow_sender(link: WorkId) {
    let Some(own) = with_stack(|stack| stack.joined().map(|joined| joined.mark)) else { return };
    if own.is_some_and(|own| own.role != Role::Inherited) {
        return;
    }
    let own_trace = || own.or_else(|| Some(outermost_trace()?.mark)).map(|own| own.ids.trace);
    match handover::get(link) {
        Some(sent) if own_trace() == Some(sent.mark.ids.trace) => {}
        Some(sent) => join(sent),
        None if own.is_some() => unrelated_trace().into_iter().for_each(join),
        None => {}
    }
}

/// It counts as inherited, so that the next link replaces it.
fn unrelated_trace() -> Option<Joined> {
    let mut new = Joined::new_trace(salt(), innermost_id()?);
    new.mark.role = Role::Inherited;
    Some(new)
}

/// A closure has begun, inside whatever its thread was doing.
#[cold]
pub fn begin_closure(link: WorkId, opened: Opened) {
    if opened.token.is_open() {
        begin_linked(Box::new(Context { joined: handover::get(link), first_send: None }), opened);
    }
}

/// A linked task has begun. Without a trace from its sender, it has one of its own.
pub fn begin_linked(mut context: Box<Context>, opened: Opened) {
    let Some(joined) = &mut context.joined else { return unrelated_trace().into_iter().for_each(join) };
    joined.mark.time = opened.time;
    resume(context, opened);
}

/// A poll has begun. It repeats the future's marks, since its earlier polls may be overwritten.
pub fn resume(context: Box<Context>, opened: Opened) {
    if let Some(word) = switch::word() {
        let marks = || context.joined.iter().map(|joined| joined.mark).chain(context.first_send);
        record(Edge::Closing, marks().count() as u64, |group, _| {
            for mark in marks() {
                group.note_context(mark.role);
                mark.encode(group, word, false, None);
            }
        });
    }
    with_stack(|stack| stack.push(Holder::of(opened), context));
}

/// A poll is about to stop.
pub fn suspend(poll: Token) -> Option<Box<Context>> {
    with_unchecked_stack(|stack| stack.take(Holder::Task(poll.start())))?
}
