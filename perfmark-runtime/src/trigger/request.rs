//! What a trigger asks of the worker.

use super::own_ring::OwnRing;
use super::progress::Progress;
use crate::chunk::Excess;
use crate::record::KeptPoll;
use crate::vocabulary::{Nanos, Position, SiteId};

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
    /// Of a slow future.
    pub polls: Vec<KeptPoll>,
}

/// A request that the rate limit has let pass.
pub struct Letter {
    pub cause: Cause,
    pub request: Request,
    /// Triggers that were refused since the one before.
    pub skipped: u64,
    pub progress: Progress,
}
