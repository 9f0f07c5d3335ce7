//! The task of an HTTP request: a future in several parts, which always has a context.
//!
//! It writes the marks that a traced future would, but in fewer groups, and it uses its memory again.

use super::context::{self, Context, Holder, Origin};
use super::future::{FutureTask, Kept};
use super::site::Callsite;
use super::thread::{Edge, hand_over, record, try_record, try_record_stop};
use super::waker::{self, Relay};
use super::writer::Opened;
use super::{Group, pace, pending, slow};
use crate::codec::Sink;
use crate::vocabulary::{Ending, Nanos, TaskKey, Ticks, TraceParent, Value};
use std::cell::RefCell;
use std::sync::Arc;
use std::task::{self, Waker};
use std::time::Duration;

pub const NO_LIMIT: Duration = Duration::MAX;
/// A thread keeps the memory of so many requests that have ended.
const MOST_SPARES: usize = 64;

/// A request that is older repeats its name and tags at its end, since it may be part of a slow one.
const SOON_OVERWRITTEN: Nanos = Nanos(1_000_000);

type Memory = (Box<Kept>, Box<Context>);

thread_local!(static SPARES: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) });

pub struct Request {
    task: FutureTask,
    /// While a slice is open, it is on the thread's stack.
    context: Option<Box<Context>>,
}

pub struct Description<'a> {
    pub site: &'static Callsite,
    pub slow: Duration,
    pub stuck: Duration,
    pub sub_name: &'a str,
    pub tags: &'a [Value<'a>],
}

/// What becomes of a request after one of its slices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Waits,
    /// It is not done, but its next part is expected at once.
    GoesOn,
    Ends,
}

/// An open slice. If it is dropped, a panic is unwinding through it.
pub struct Slice<'a> {
    request: &'a mut Request,
    opened: Opened,
    has_context: bool,
    relay: Option<Arc<Relay>>,
}

impl Request {
    #[inline(always)]
    pub fn none() -> Self {
        Self { task: FutureTask::off(), context: None }
    }

    /// Opens the first slice. It gives what a client is to send. If nothing is recorded, what a server has received
    /// is still handed on.
    #[inline(never)]
    pub fn begin(
        &mut self,
        description: &Description<'_>,
        origin: Origin,
    ) -> (Slice<'_>, Option<TraceParent>) {
        let spare = SPARES.try_with(|spares| spares.try_borrow_mut().ok()?.pop()).ok().flatten();
        let (kept, mut context) = spare.unwrap_or_default();
        *self.task.kept = Some(kept);
        let to_send = context.prepare(origin);
        let opened = self.write_beginning(description, &mut context);
        let to_send = to_send.and_then(|state| context.to_send(state, opened.token.is_open()));
        self.context = Some(context);
        if opened.token.is_open() && description.stuck != NO_LIMIT {
            self.task.list_if_it_may_stick(opened);
        }
        (self.slice(opened, None), to_send)
    }

    #[inline(always)]
    fn write_beginning(&mut self, description: &Description<'_>, context: &mut Context) -> Opened {
        let &Description { site, slow, stuck, sub_name, tags } = description;
        let Some(word) = site.word() else { return Opened::NONE };
        let task = &mut self.task;
        let Some(kept) = task.kept.as_deref_mut() else { return Opened::NONE };
        kept.tags.describe(word, Some(sub_name), tags);
        kept.stuck_limit = (stuck != NO_LIMIT).then(|| stuck.into());
        let salt = context::salt();
        let written = record(
            Edge::Opening,
            4 + tags.len() as u64,
            #[inline(always)]
            |group, time| {
                let id = group.next_id();
                group.declare(word, id, false);
                group.copy(&kept.tags);
                let token = group.open(word);
                group.first_poll(word, id, true, time);
                group.work_for(id);
                context.begin(salt, TaskKey::of_future(id), time);
                context.attach(group, word, true);
                (id, Opened { token, time })
            },
        );
        let Some((id, opened)) = written else { return Opened::NONE };
        (task.site, task.id, task.first_poll, task.polls) = (site, id, opened.time, 1);
        // A limit costs more than all the rest, and serves only snapshots and black boxes.
        if (slow != NO_LIMIT || stuck != NO_LIMIT) && (slow::is_watched() || pending::has_black_box()) {
            task.limit = slow.as_secs_f32() * 1e9;
        }
        opened
    }

    #[inline(never)]
    pub fn enter(&mut self) -> Slice<'_> {
        let (task, context) = (&mut self.task, &self.context);
        let relay = task.kept.as_mut().and_then(|kept| kept.relay.take());
        let wake = relay.as_ref().map(|relay| relay.take_wake());
        let word = task.site.raw_word();
        let opened = match context {
            Some(context) if word.is_on() && task.polls < u32::MAX => record(
                Edge::Opening,
                3,
                #[inline(always)]
                |group, time| {
                    let token = group.open(word);
                    task.write_later_poll(group, word, time, wake);
                    context.attach(group, word, false);
                    Opened { token, time }
                },
            ),
            _ => None,
        };
        let opened = opened.unwrap_or_else(|| task.enter(wake));
        self.slice(opened, relay)
    }

    #[inline(always)]
    fn slice(&mut self, opened: Opened, relay: Option<Arc<Relay>>) -> Slice<'_> {
        let has_context =
            self.context.take().is_some_and(|context| context::lend(Holder::of(opened), context));
        Slice { request: self, opened, has_context, relay }
    }

    #[inline]
    pub fn goes_on(&self) -> bool {
        self.context.is_some()
    }

    /// It is done, although it has no slice that says so.
    #[inline]
    pub fn finish(&mut self) {
        self.task.end_between_polls(Some(Ending::Returned));
        self.leave_memory();
    }

    #[inline(never)]
    fn leave_memory(&mut self) {
        let (Some(mut kept), Some(context)) = (self.task.kept.take(), self.context.take()) else { return };
        kept.clear();
        _ = SPARES.try_with(|spares| {
            let spares = spares.try_borrow_mut().ok().filter(|spares| spares.len() < MOST_SPARES);
            spares.map(|mut spares| spares.push((kept, context)))
        });
    }
}

impl Slice<'_> {
    /// Runs `poll` with a waker that notes wakes, if those are recorded.
    #[inline(always)]
    pub fn poll<R>(
        &mut self,
        cx: &mut task::Context<'_>,
        poll: impl FnOnce(&mut task::Context<'_>) -> R,
    ) -> R {
        if self.watches(cx.waker()) { waker::lend(&mut self.relay, cx.waker(), poll) } else { poll(cx) }
    }

    #[inline]
    fn watches(&self, waker: &Waker) -> bool {
        pace::records_wakes() && self.opened.token.is_open() && !waker::is_watched(waker)
    }

    /// `key` is an index into the site's keys. The slice ends next, so no checkpoint need restate it.
    #[inline(never)]
    pub fn tag(&mut self, key: u8, value: Value<'_>) {
        let task = &mut self.request.task;
        if self.opened.token.is_open() {
            let word = task.site.word_even_if_off();
            let write = |group: &mut Group<'_>| group.late_tag(word, true, key, &value);
            let write_fast = |group: &mut Group<'_>| {
                write(group);
                Some(())
            };
            try_record(write_fast).or_else(|| record(Edge::Closing, 1, |group, _| write(group)));
            task.kept().tags.attached_tag(word, key, &value);
        }
    }

    #[inline(always)]
    pub fn end(self, next: Next) {
        std::mem::ManuallyDrop::new(self).stop(next);
    }

    #[inline(never)]
    fn stop(&mut self, next: Next) {
        self.take_context_back();
        let (task, opened) = (&mut self.request.task, self.opened);
        if let Some(relay) = self.relay.take() {
            task.kept().relay = Some(relay);
        }
        match next {
            Next::Waits => task.leave(opened, Ending::Pending),
            Next::GoesOn if opened.token.is_open() => pause(task, opened),
            Next::GoesOn => {}
            Next::Ends => {
                if slow::watched_time(task.first_poll, opened.time) > SOON_OVERWRITTEN {
                    task.repeat_tags();
                }
                task.leave(opened, Ending::Returned);
                self.request.leave_memory();
            }
        }
    }

    #[inline(always)]
    fn take_context_back(&mut self) {
        if self.has_context {
            self.request.context = context::take_back(Holder::of(self.opened));
        }
    }
}

impl Drop for Slice<'_> {
    #[cold]
    fn drop(&mut self) {
        self.take_context_back();
        self.request.task.leave(self.opened, Ending::Panicked);
    }
}

/// Ends a poll after which it does not wait, and so need not be listed as pending.
#[inline(always)]
fn pause(task: &mut FutureTask, opened: Opened) {
    let add_time = |task: &mut FutureTask, time: Ticks| task.busy.add(time.since(opened.time));
    let stopped = try_record_stop(
        Ending::Returned,
        #[inline(always)]
        |group| {
            let time = group.close_now(opened.token)?;
            group.poll_stop(opened.token, task.id.short(), Ending::Pending, time);
            Some(time)
        },
    );
    match stopped {
        Some(time) => {
            add_time(task, time);
            hand_over();
        }
        None => task.stop_poll(opened, Ending::Pending, add_time),
    }
}
