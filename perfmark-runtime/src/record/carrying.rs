//! How a future takes its trace along from one poll to the next.

use super::context::{self, Context};
use super::future::FutureTask;
use super::writer::Opened;
use crate::vocabulary::SiteKind;

/// In place of a future's count of polls, it keeps the next one off the fast path, which so needs no test for this.
const TOO_MANY_POLLS: u32 = u32::MAX;

pub(super) struct Parked {
    context: Box<Context>,
    /// The true count.
    polls: u32,
}

impl FutureTask {
    /// It has just been declared, so its first poll takes the general path anyway.
    #[cold]
    pub(super) fn inherit_context(&mut self) {
        self.kept().context = Some(Parked { context: context::bequest(), polls: 0 });
    }

    /// A poll has stayed pending.
    pub(super) fn park(&mut self, context: Box<Context>) {
        let polls = std::mem::replace(&mut self.polls, TOO_MANY_POLLS);
        self.kept().context = Some(Parked { context, polls });
    }

    #[inline(always)]
    pub(super) fn unpark(&mut self) -> Option<Box<Context>> {
        let Parked { context, polls } = self.kept.as_mut()?.context.take()?;
        self.polls = polls;
        Some(context)
    }

    /// A poll has begun.
    #[inline(never)]
    pub(super) fn resume_context(&mut self, context: Box<Context>, opened: Opened) {
        match opened.token.is_open() {
            false => self.park(context),
            true if self.polls == 1 && self.site.kind == SiteKind::Linked => {
                context::begin_linked(context, opened)
            }
            true => context::resume(context, opened),
        }
    }
}
