//! A poll that cannot take the inlined path: one that is out of the ordinary, and any while wakes are recorded.

use super::future::FutureTask;
use super::waker::Relay;
use super::writer::Opened;
use super::{pace, waker};
use crate::vocabulary::Ending;
use std::sync::Arc;
use std::task::{Context, Waker};

/// What becomes of a task after one of its polls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AfterPoll {
    Waits,
    /// It is not done, but its next part is expected at once.
    #[cfg_attr(not(feature = "tower"), expect(dead_code))]
    GoesOn,
    Ends,
}

/// A poll that has begun.
struct Polling {
    opened: Opened,
    relay: Option<Arc<Relay>>,
    watches_waker: bool,
}

impl FutureTask {
    /// `poll` returns whether the future is ready.
    #[inline(never)]
    pub(crate) fn poll_general(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
    ) {
        self.poll_between(Self::begin_poll, Self::end_poll, cx, |cx| {
            ((), if poll(cx) { AfterPoll::Ends } else { AfterPoll::Waits })
        });
    }

    /// For a task of several parts, such as a response and its body. It is generic, and so leaves the marks to
    /// functions of this crate: inlined into another, they would export the thread's seat.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn poll_part<R>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> (R, AfterPoll),
    ) -> R {
        #[inline(never)]
        fn begin(task: &mut FutureTask, waker: &Waker) -> Polling {
            task.begin_poll(waker)
        }
        #[inline(never)]
        fn end(task: &mut FutureTask, polling: Polling, after: AfterPoll) {
            task.end_poll(polling, after);
        }
        self.poll_between(begin, end, cx, poll)
    }

    #[inline(always)]
    fn poll_between<R>(
        &mut self,
        begin: impl FnOnce(&mut Self, &Waker) -> Polling,
        end: impl FnOnce(&mut Self, Polling, AfterPoll),
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> (R, AfterPoll),
    ) -> R {
        let mut polling = begin(self, cx.waker());
        let on_panic = Unwinding { task: self, opened: polling.opened };
        let (result, after) =
            if polling.watches_waker { waker::lend(&mut polling.relay, cx.waker(), poll) } else { poll(cx) };
        std::mem::forget(on_panic);
        end(self, polling, after);
        result
    }

    #[inline(always)]
    fn begin_poll(&mut self, waker: &Waker) -> Polling {
        let relay = self.kept.as_mut().and_then(|kept| kept.relay.take());
        let opened = self.enter(relay.as_ref().map(|relay| relay.take_wake()));
        if self.has_limit() {
            self.list_if_it_may_stick(opened);
        }
        let watches_waker = pace::records_wakes() && opened.token.is_open() && !waker::is_watched(waker);
        Polling { opened, relay, watches_waker }
    }

    #[inline(always)]
    fn end_poll(&mut self, Polling { opened, relay, watches_waker }: Polling, after: AfterPoll) {
        match after {
            AfterPoll::Ends => return self.leave(opened, Ending::Returned),
            AfterPoll::Waits => self.leave(opened, Ending::Pending),
            AfterPoll::GoesOn => self.pause(opened),
        }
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
