//! The context of an HTTP request, which it has from its first mark on.

use super::stack::{Holder, with_stack, with_unchecked_stack};
use super::{Context, Joined, note_use, outermost_trace, send_parent};
use crate::codec::{ContextMark, Role, SiteWord};
use crate::record::Group;
use crate::vocabulary::{Salt, SpanIds, State, TaskKey, Ticks, TraceParent};

/// What the headers of a request say.
pub enum Origin {
    Server(Option<TraceParent>),
    /// Only if no task around it has a trace.
    Client(Option<TraceParent>),
}

impl Context {
    /// Takes all that is known before the request has a mark. For a client, it gives the state to send.
    #[inline(always)]
    pub fn prepare(&mut self, origin: Origin) -> Option<State> {
        note_use();
        let is_client = matches!(origin, Origin::Client(_));
        let (Origin::Server(received) | Origin::Client(received)) = origin;
        (self.joined, self.first_send) = (received.map(Joined::received), None);
        if !is_client {
            return None;
        }
        let around = || with_stack(|stack| stack.joined().cloned())?.or_else(outermost_trace);
        let Joined { mark, state } = self.joined.clone().or_else(around).unwrap_or(Joined::UNNAMED);
        self.first_send = Some(ContextMark { role: Role::Called, ..mark });
        Some(state)
    }

    /// Its task has begun.
    #[inline(always)]
    pub fn begin(&mut self, salt: Salt, task: TaskKey, time: Ticks) {
        let own_id = salt.task_id(task);
        if self.first_send.map_or(self.joined.is_none(), |send| send.ids.trace == 0) {
            self.joined = Some(Joined::new_trace(salt, own_id));
        }
        if let Some(joined) = &mut self.joined {
            joined.mark.time = time;
        }
        if let Some(send) = &mut self.first_send {
            let ids = self.joined.as_ref().map_or(send.ids, |joined| joined.mark.ids);
            (send.ids, send.time) = (SpanIds { span: own_id, ..ids }, time);
        }
    }

    /// Without a task of its own, it speaks for the one around it, or leaves the request's headers as they are.
    #[inline(always)]
    pub fn to_send(&self, state: State, has_task: bool) -> Option<TraceParent> {
        match has_task {
            true => Some(TraceParent { ids: self.first_send?.ids, state }),
            false => self.joined.is_none().then(send_parent)?,
        }
    }

    /// Writes its marks into the group of a poll that has just begun.
    #[inline(always)]
    pub fn attach(&self, group: &mut Group<'_>, word: SiteWord, is_first: bool) {
        if let Some(Joined { mark, state }) = &self.joined {
            mark.encode(group, word, true, state.text().filter(|_| is_first));
        }
        if let Some(send) = self.first_send {
            send.encode(group, word, true, None);
        }
    }
}

/// Whether a task on this thread has joined or begun a trace.
pub fn has_trace() -> bool {
    with_stack(|stack| stack.joined().is_some()) == Some(true)
}

/// Returns whether the stack has taken it.
#[inline(always)]
pub fn lend(holder: Holder, context: Box<Context>) -> bool {
    with_stack(|stack| stack.push(holder, context)).is_some()
}

#[inline(always)]
pub fn take_back(holder: Holder) -> Option<Box<Context>> {
    with_unchecked_stack(|stack| stack.take(holder))?
}
