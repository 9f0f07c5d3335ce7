//! Matching stops to starts. Any input takes linear time.

use crate::codec::{Closes, Mark};
use crate::vocabulary::{Position, ShortId, SiteId};
use std::collections::HashMap;

#[derive(Clone, Copy)]
struct Frame<T> {
    /// The low half of its position.
    start: u32,
    future: Option<ShortId>,
    /// How many frames lie at or under the innermost one that has no site.
    siteless_depth: usize,
    task: T,
}

impl<T> Frame<T> {
    #[inline(always)]
    fn is_closed_by(&self, closes: Closes) -> bool {
        match closes {
            Closes::StartAt(start) => self.start == start,
            Closes::PollOf(future) => self.future == Some(future),
            Closes::InnermostWithoutSite => false,
        }
    }

    /// A poll has two: version 1 files name it by its position.
    fn names(&self) -> impl Iterator<Item = Closes> + use<T> {
        self.future.map(Closes::PollOf).into_iter().chain([Closes::StartAt(self.start)])
    }
}

/// What a stop closes.
pub enum Closed<T> {
    /// The open task with so many around it.
    AtDepth(usize),
    /// One that was [cut off](Nesting::cut_off) before.
    Late(T),
    Nothing,
}

/// The open tasks of a track, outermost first, each with a `T` of the caller's.
pub struct Nesting<T> {
    frames: Vec<Frame<T>>,
    /// The depths of `frames[..indexed]`. Filled only when a stop is not the innermost's.
    depths: HashMap<Closes, usize>,
    indexed: usize,
    cut_off: HashMap<Closes, T>,
}

impl<T> Default for Nesting<T> {
    fn default() -> Self {
        Self { frames: Vec::new(), depths: HashMap::new(), indexed: 0, cut_off: HashMap::new() }
    }
}

impl<T: Copy> Nesting<T> {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = T> {
        self.frames.iter().map(|frame| frame.task)
    }

    /// The innermost task, and the future of which it is a poll.
    pub fn innermost(&self) -> Option<(T, Option<ShortId>)> {
        self.frames.last().map(|frame| (frame.task, frame.future))
    }

    pub fn innermost_has_site(&self) -> bool {
        self.siteless_depth() < self.depth()
    }

    #[inline(always)]
    pub fn open(&mut self, start: Mark<'_>, position: Position, task: T) {
        let siteless_depth =
            if start.site() == SiteId::NONE { self.depth() + 1 } else { self.siteless_depth() };
        self.frames.push(Frame { start: position.low_half(), future: start.polled(), siteless_depth, task });
    }

    /// From now on, stops name the task at this depth as if it had started at `position`.
    pub fn rename(&mut self, depth: usize, position: Position) {
        self.frames[depth].start = position.low_half();
        self.indexed = self.indexed.min(depth);
    }

    /// Takes the innermost task off, if that is the one that the stop closes.
    #[inline(always)]
    pub fn close_innermost(&mut self, closes: Closes) -> Option<T> {
        self.frames.last().filter(|frame| frame.is_closed_by(closes))?;
        self.pop()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let frame = self.frames.pop()?;
        self.indexed = self.indexed.min(self.frames.len());
        Some(frame.task)
    }

    /// Takes the innermost task off, although its stop may still come.
    pub fn cut_off(&mut self) -> Option<T> {
        let frame = *self.frames.last()?;
        self.cut_off.extend(frame.names().map(|name| (name, frame.task)));
        self.pop()
    }

    pub fn has_cut_off(&self, start: Position) -> bool {
        self.cut_off.contains_key(&Closes::StartAt(start.low_half()))
    }

    pub fn find(&mut self, closes: Closes) -> Closed<T> {
        if closes == Closes::InnermostWithoutSite {
            return self.siteless_depth().checked_sub(1).map_or(Closed::Nothing, Closed::AtDepth);
        }
        if self.frames.last().is_some_and(|frame| frame.is_closed_by(closes)) {
            return Closed::AtDepth(self.depth() - 1);
        }
        for (depth, frame) in self.frames.iter().enumerate().skip(self.indexed) {
            self.depths.extend(frame.names().map(|name| (name, depth)));
        }
        self.indexed = self.frames.len();
        let is_there =
            |depth: &usize| self.frames.get(*depth).is_some_and(|frame| frame.is_closed_by(closes));
        match self.depths.get(&closes).copied().filter(is_there) {
            Some(depth) => Closed::AtDepth(depth),
            None => self.cut_off.remove(&closes).map_or(Closed::Nothing, Closed::Late),
        }
    }

    /// Takes off the task that a stop closes, and cuts off those inside it. `None` for a stray stop.
    pub fn close(&mut self, closes: Closes) -> Option<T> {
        match self.find(closes) {
            Closed::AtDepth(depth) => {
                while self.depth() > depth + 1 {
                    self.cut_off();
                }
                self.pop()
            }
            Closed::Late(task) => Some(task),
            Closed::Nothing => None,
        }
    }

    #[inline(always)]
    fn siteless_depth(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.siteless_depth)
    }
}
