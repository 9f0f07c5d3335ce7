//! The guards that end a synchronous task.

use super::Link;
use crate::backend::{self, Callsite, Deadline, Opened, SiteWord, Token};
use crate::vocabulary::{Entry, Value};
use core::cell::Cell;
use core::fmt;
use core::marker::PhantomData;
use core::panic::RefUnwindSafe;
use core::time::Duration;

/// Ends a task when dropped. Made by `task!`.
///
/// It is not `Send`: a task starts and stops on one thread. Around an `.await`, use `task_async!`.
#[must_use = "the task ends when this guard drops: bind it with `let _task = ..`"]
pub struct TaskGuard {
    token: Cell<Token>,
    not_send: PhantomData<*const ()>,
}

impl RefUnwindSafe for TaskGuard {}

impl TaskGuard {
    #[inline(always)]
    fn new(token: Token) -> Self {
        Self { token: Cell::new(token), not_send: PhantomData }
    }
}

impl Drop for TaskGuard {
    #[inline(always)]
    fn drop(&mut self) {
        let token = self.token.get();
        if token.is_open() {
            backend::stop(token);
        }
    }
}

impl fmt::Debug for TaskGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskGuard").finish_non_exhaustive()
    }
}

/// A start that no guard owns yet.
pub struct Started(Opened);

impl Started {
    pub const OFF: Self = Self(Opened::NONE);

    #[inline(always)]
    pub fn plain(site: &'static Callsite) -> Self {
        Self(backend::start(site))
    }

    #[inline(always)]
    pub fn with(word: SiteWord, sub: Option<&str>, tags: &[Value<'_>]) -> Self {
        Self(backend::start_with(word, Entry { sub, tags, owner: 0 }))
    }

    #[inline(always)]
    pub fn linked(word: SiteWord, sub: Option<&str>, tags: &[Value<'_>], link: Link) -> Self {
        Self(backend::start_with(word, Entry { sub, tags, owner: link.id() }))
    }

    #[inline(always)]
    pub fn guard(self) -> TaskGuard {
        TaskGuard::new(self.0.token)
    }
}

#[inline(always)]
pub fn slow_guard(site: &'static Callsite, limit: Duration, started: Started) -> SlowGuard {
    SlowGuard { site, opened: started.0, limit, not_send: PhantomData }
}

/// The whole of a plain `#[traced]`, in one call to keep the expansion small. Inlined without optimising, it
/// would put all of it into each function of a debug build.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn task(site: &'static Callsite) -> TaskGuard {
    Started::plain(site).guard()
}

/// Ends the guard's task and starts the site's. `None` means that the site has no tags, or is off.
#[inline(always)]
pub fn then(guard: &TaskGuard, site: &'static Callsite, entry: Option<(Option<&str>, &[Value<'_>])>) {
    let token = guard.token.get();
    if token.is_open() || site.may_be_on() {
        let entry = entry.map(|(sub, tags)| Entry { sub, tags, owner: 0 });
        guard.token.set(backend::then(token, site, entry));
    }
}

/// A guard that triggers a snapshot when its task took longer than the limit.
pub struct SlowGuard {
    site: &'static Callsite,
    opened: Opened,
    limit: Duration,
    not_send: PhantomData<*const ()>,
}

impl Drop for SlowGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if self.opened.token.is_open() {
            backend::stop_slow(self.site, self.opened, self.limit);
        }
    }
}

/// The same, for a task that also triggers one while it is still running.
pub struct StuckGuard {
    // Dropped first, so that a call which has ended is never stuck.
    _deadline: Option<Deadline>,
    _task: SlowGuard,
}

#[inline(always)]
pub fn stuck_guard(limit: Duration, task: SlowGuard) -> StuckGuard {
    StuckGuard { _deadline: Deadline::new(task.site, task.opened, limit), _task: task }
}

#[inline(always)]
pub const fn nanos(count: u64) -> Duration {
    Duration::from_nanos(count)
}
