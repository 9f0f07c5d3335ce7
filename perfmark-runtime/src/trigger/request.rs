//! What a trigger asks of the worker.

use super::own_ring::OwnRing;
use super::progress::Progress;
use crate::chunk::{Excess, Focus};
use crate::record::KeptPoll;
use crate::vocabulary::{Anchor, Nanos, Position, SiteId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    SlowCall { site: SiteId, took: Nanos },
    Request,
    Panic,
}

#[derive(Default)]
pub struct Request {
    pub reason: String,
    pub excess: Option<Excess>,
    /// Of the task that it is about, in `own`.
    pub start: Option<Position>,
    /// `None` if the triggering thread has no ring.
    pub own: Option<OwnRing>,
    /// For a call that was found stuck from outside: which it is, and when that was.
    pub stuck: Option<(Focus, Anchor)>,
    /// Of a slow future.
    pub polls: Vec<KeptPoll>,
}

impl Request {
    pub fn focus(&self) -> Option<Focus> {
        let own = self.own.as_ref().zip(self.start).map(|(own, start)| Focus::Marked(own.track(), start));
        own.or(self.stuck.map(|(focus, _)| focus))
    }

    pub fn time(&self) -> Option<Anchor> {
        self.own.as_ref().map(|own| own.time).or(self.stuck.map(|(_, time)| time))
    }
}

/// A request that the rate limit has let pass.
pub struct Letter {
    pub cause: Cause,
    pub request: Request,
    /// Triggers that were refused since the one before.
    pub skipped: u64,
    pub progress: Progress,
}
