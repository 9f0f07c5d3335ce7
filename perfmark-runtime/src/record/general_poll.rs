//! A poll that cannot take the inlined path: one that is out of the ordinary, and any while wakes are recorded.

use super::future::FutureTask;
use super::writer::Opened;
use super::{pace, waker};
use crate::vocabulary::Ending;
use std::task::Context;

impl FutureTask {
    /// `poll` returns whether the future is ready.
    #[inline(never)]
    pub(crate) fn poll_general(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
    ) {
        let mut relay = self.kept.as_mut().and_then(|kept| kept.relay.take());
        let opened = self.enter(relay.as_ref().map(|relay| relay.take_wake()));
        if self.has_limit() {
            self.list_if_it_may_stick(opened);
        }
        let watches_waker = pace::records_wakes() && opened.token.is_open() && !waker::is_watched(cx.waker());
        let on_panic = Unwinding { task: self, opened };
        let is_ready = if watches_waker { waker::lend(&mut relay, cx.waker(), poll) } else { poll(cx) };
        std::mem::forget(on_panic);
        if is_ready {
            return self.leave(opened, Ending::Returned);
        }
        self.leave(opened, Ending::Pending);
        if watches_waker && relay.is_some() {
            self.kept().relay = relay;
        }
    }
}

/// Ends the slice of a poll that panics.
struct Unwinding<'a> {
    task: &'a mut FutureTask,
    opened: Opened,
}

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        self.task.leave(self.opened, Ending::Panicked);
    }
}
