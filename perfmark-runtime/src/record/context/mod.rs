//! Which trace of several processes a task works for.
//!
//! A task that receives or sends a [`TraceParent`] gets a [`Context`] on its thread's stack, where the tasks inside
//! it find it. A future takes its own along between polls, and linked tasks inherit their senders'. Until a
//! program first uses any of this, all that its other marks pay is a test of [`is_used`], off the fast path.

mod handover;
mod stack;

use super::thread::{Edge, record, with_writer};
use super::writer::Opened;
use super::{clock, switch};
use crate::codec::{ContextMark, Role, Token};
use crate::os::{self, PerProcessOnce};
use crate::vocabulary::{Salt, SpanIds, State, TaskKey, Ticks, TraceParent, WorkId};
use stack::{Holder, with_stack};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The flags of a trace that begins here. A service that is told otherwise would sample none of it.
const SAMPLED: u8 = 1;

static IS_USED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

#[inline]
fn note_use() {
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
#[derive(Default)]
pub struct Context {
    joined: Option<Joined>,
    first_send: Option<ContextMark>,
}

impl Context {
    fn of(joined: Joined) -> Self {
        Self { joined: Some(joined), first_send: None }
    }
}

impl Joined {
    fn new_trace(task_id: u64, time: Ticks) -> Self {
        let ids = SpanIds { trace: salt().trace_id(task_id), span: 0, flags: SAMPLED };
        Self { mark: ContextMark { role: Role::Began, ids, time }, state: State::NONE }
    }

    fn received(TraceParent { ids, state }: TraceParent) -> Self {
        Self { mark: ContextMark { role: Role::Received, ids, time: Ticks(0) }, state }
    }
}

fn salt() -> Salt {
    static SALT: PerProcessOnce<Salt> = PerProcessOnce::new();
    *SALT.get_or_set(|| Salt::of(os::process_id(), clock::origin().nanos))
}

/// The id of the innermost task, and the trace that it works for. With none on the stack, that is named after the
/// thread's outermost task.
fn current() -> Option<(u64, Joined)> {
    let own_id = salt_id(with_writer(|writer| writer.innermost_key())??);
    let joined = with_stack(|stack| stack.joined().cloned())?.or_else(|| {
        Some(Joined::new_trace(salt_id(with_writer(|writer| writer.outermost_key())??), Ticks(0)))
    });
    Some((own_id, joined?))
}

fn salt_id(key: TaskKey) -> u64 {
    salt().task_id(key)
}

/// Writes the mark with the present time, and gives it and the task that it belongs to.
#[inline(always)]
fn write_now(mark: ContextMark, state: Option<&str>) -> Option<(ContextMark, Holder)> {
    let word = switch::word()?;
    record(Edge::Opening, 1, |group, time| {
        let task = group.ledger.open.innermost_task()?;
        let mark = ContextMark { time, ..mark };
        group.note_context(mark.role);
        mark.encode(group, word, state);
        Some((mark, Holder::Task(task.start())))
    })?
}

/// The innermost task joins the sender's trace, or begins a new one.
pub fn receive_parent(parent: Option<TraceParent>) {
    note_use();
    let new_trace =
        || Some(Joined::new_trace(salt_id(with_writer(|writer| writer.innermost_key())??), Ticks(0)));
    let Some(Joined { mark, state }) = parent.map(Joined::received).or_else(new_trace) else { return };
    if let Some((mark, holder)) = write_now(mark, state.text()) {
        with_stack(|stack| stack.context_of(holder).joined = Some(Joined { mark, state }));
    }
}

pub fn send_parent() -> Option<TraceParent> {
    send(Role::Sent)
}

/// Where nothing is recorded, it hands on what was received.
pub fn send(role: Role) -> Option<TraceParent> {
    note_use();
    let sent = current().and_then(|(own_id, Joined { mark, state })| {
        let ids = SpanIds { span: own_id, ..mark.ids };
        let (mark, holder) = write_now(ContextMark { role, ids, ..mark }, None)?;
        with_stack(|stack| _ = stack.context_of(holder).first_send.get_or_insert(mark));
        Some(TraceParent { ids, state })
    });
    sent.or_else(|| {
        let Joined { mark, state } = with_stack(|stack| stack.joined().cloned())??;
        (mark.ids.span != 0).then_some(TraceParent { ids: mark.ids, state })
    })
}

/// Whether a task on this thread has joined or begun a trace.
#[cfg(feature = "tower")]
pub fn has_trace() -> bool {
    with_stack(|stack| stack.joined().is_some()) == Some(true)
}

/// For a request that is not recorded: calls that `work` makes still go on in its trace.
#[cfg(feature = "tower")]
pub fn passing_on<R>(parent: &TraceParent, work: impl FnOnce() -> R) -> R {
    struct Scope;
    impl Drop for Scope {
        fn drop(&mut self) {
            with_stack(stack::Stack::end_scope);
        }
    }
    let context = Context::of(Joined::received(parent.clone()));
    let _scope = with_stack(|stack| stack.push(Holder::Scope, context)).map(|()| Scope);
    work()
}

/// What a task gets that belongs to the innermost one. It is empty outside any task.
#[cold]
pub fn bequest() -> Context {
    let inherited = |(sender, Joined { mark, state }): (u64, Joined)| {
        let ids = SpanIds { span: sender, ..mark.ids };
        Joined { mark: ContextMark { role: Role::Inherited, ids, ..mark }, state }
    };
    Context { joined: current().map(inherited), first_send: None }
}

/// The innermost task has sent this link for a closure.
#[cold]
pub fn leave_for_closure(link: WorkId) {
    bequest().joined.into_iter().for_each(|joined| handover::put(link, joined));
}

/// A closure has begun, inside whatever its thread was doing.
#[cold]
pub fn begin_closure(link: WorkId, opened: Opened) {
    begin_linked(Context { joined: handover::get(link), first_send: None }, opened);
}

/// A linked task has begun. Without a trace from its sender, it has one of its own.
pub fn begin_linked(context: Context, opened: Opened) {
    match context.joined {
        _ if !opened.token.is_open() => {}
        Some(joined) => resume(
            Context::of(Joined { mark: ContextMark { time: opened.time, ..joined.mark }, ..joined }),
            opened,
        ),
        None => receive_parent(None),
    }
}

/// A poll has begun. It repeats the future's marks, since its earlier polls may be overwritten.
pub fn resume(context: Context, opened: Opened) {
    if let Some(word) = switch::word() {
        let marks = || context.joined.iter().map(|joined| joined.mark).chain(context.first_send);
        record(Edge::Closing, marks().count() as u64, |group, _| {
            for mark in marks() {
                group.note_context(mark.role);
                mark.encode(group, word, None);
            }
        });
    }
    with_stack(|stack| stack.push(Holder::Task(opened.token.start()), context));
}

/// A poll is about to stop.
pub fn suspend(poll: Token) -> Option<Context> {
    with_stack(|stack| stack.take(Holder::Task(poll.start())))?
}
