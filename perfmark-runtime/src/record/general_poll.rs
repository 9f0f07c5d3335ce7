//! A poll that cannot take the inlined path: one that is out of the ordinary, one of a stream, and any while
//! wakes are recorded.

use super::future::FutureTask;
use super::thread::{Edge, record, try_record};
use super::writer::Opened;
use super::{Group, pace, waker};
use crate::codec::{Sink, Yielded};
use crate::vocabulary::Ending;
use std::cell::Cell;
use std::task::{Context, Poll};

impl FutureTask {
    /// `poll` returns whether the future is ready.
    #[inline(never)]
    pub(crate) fn poll_general(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
    ) {
        self.poll_and_then(cx, poll, |_| ());
    }

    /// `poll` returns whether the stream has an item, if it is ready.
    #[inline(never)]
    pub(crate) fn poll_stream(
        &mut self,
        items: &mut u64,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<bool>,
    ) {
        let (before, count) = (*items, Cell::from_mut(items));
        let mut has_ended = |cx: &mut Context<'_>| {
            let has_item = poll(cx);
            count.set(before + u64::from(has_item == Poll::Ready(true)));
            has_item == Poll::Ready(false)
        };
        self.poll_and_then(cx, &mut has_ended, |polls| {
            let slot = Yielded::new(count.get(), count.get() > before, polls).to_slot();
            let write_fast = |group: &mut Group<'_>| {
                group.push_mark(slot);
                Some(())
            };
            try_record(write_fast).or_else(|| record(Edge::Closing, 1, |group, _| group.push_mark(slot)));
        });
    }

    /// `before_stop` gets the number of the poll, if that is recorded.
    #[inline(always)]
    fn poll_and_then(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
        before_stop: impl FnOnce(u32),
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
        if opened.token.is_open() {
            before_stop(self.polls);
        }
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
