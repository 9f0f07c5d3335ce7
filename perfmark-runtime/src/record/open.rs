//! The writer's stack of open tasks, with their later tags and links. It says what a checkpoint must
//! write again.

use crate::codec::Token;
use crate::vocabulary::Position;
use std::sync::atomic::{Ordering, compiler_fence};

/// Entries on the stack. Its depth is one byte, which needs no bounds check.
pub const OPEN_LIMIT: u8 = u8::MAX;

/// Tags and received links that one task keeps when the ring laps, after its entry tags.
pub const NOTES_KEPT: u8 = 24;
/// A task that sends without end must leave room for its tags.
pub const SENDS_KEPT: u8 = 8;

/// A task, or a *note*: a tag or a link of the task before it.
///
/// A task begins as its own token, so that its stop knows it by one comparison. An entry that has more
/// to say is a [`Token::carrying`] these bits:
///
/// ```text
/// | from raw: 1 | notes so far: 5 | has links: 1 | last copy: 17 |
/// ```
#[derive(Clone, Copy)]
pub struct Entry(Token);

/// Where the last checkpoint put an entry's group.
#[derive(Clone, Copy)]
pub enum LastCopy {
    /// The group is newer than that checkpoint.
    NotYet,
    /// It is announced so many slots after the checkpoint's first.
    At(u32),
    /// There was no room.
    Gone,
}

impl Entry {
    const FROM_RAW: u32 = 1 << 23;
    const NOTES_SHIFT: u32 = 18;
    const HAS_LINKS: u32 = 1 << 17;
    const COPY_GONE: u32 = Self::HAS_LINKS - 1;

    /// The low half of the position at which its group was first written.
    #[inline(always)]
    pub fn start(self) -> u32 {
        self.0.start()
    }

    #[inline(always)]
    pub fn is_task(self) -> bool {
        self.notes() == 0
    }

    pub fn last_copy(self) -> LastCopy {
        match self.0.carried() & Self::COPY_GONE {
            0 => LastCopy::NotYet,
            Self::COPY_GONE => LastCopy::Gone,
            offset => LastCopy::At(offset),
        }
    }

    pub fn set_last_copy(&mut self, copy: LastCopy) {
        let bits = match copy {
            LastCopy::NotYet => 0,
            LastCopy::At(offset) => offset,
            LastCopy::Gone => Self::COPY_GONE,
        };
        debug_assert!(bits <= Self::COPY_GONE);
        self.0 = Token::carrying(self.start(), self.0.carried() & !Self::COPY_GONE | bits);
    }

    fn has_links(self) -> bool {
        self.0.carried() & Self::HAS_LINKS != 0
    }

    #[inline(always)]
    fn notes(self) -> u8 {
        ((self.0.carried() & !Self::FROM_RAW) >> Self::NOTES_SHIFT) as u8
    }
}

pub struct OpenStack {
    /// The index of the top entry.
    depth: u8,
    /// Open tasks from `raw` that found the stack full.
    raw_overflow: u64,
    /// The first is no task's, and stands under all.
    entries: [Entry; OPEN_LIMIT as usize + 1],
}

impl OpenStack {
    pub fn new() -> Self {
        Self { depth: 0, raw_overflow: 0, entries: [Entry(Token::NONE); OPEN_LIMIT as usize + 1] }
    }

    /// Outermost first. The last one of a full stack stands for all the tasks that found no room.
    #[inline(always)]
    pub fn entries(&self) -> &[Entry] {
        &self.entries[1..usize::from(self.depth) + 1]
    }

    pub fn entry_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.entries[index + 1]
    }

    /// The notes of an open task.
    #[inline(always)]
    pub fn notes_of(&self, token: Token) -> impl Iterator<Item = Entry> {
        let above = self.index_of(token).map_or(&[][..], |index| &self.entries()[index + 1..]);
        above.iter().copied().take_while(|entry| !entry.is_task())
    }

    pub fn innermost_task(&self) -> Option<Entry> {
        self.entries().iter().copied().rfind(|entry| entry.is_task())
    }

    pub fn outermost_task(&self) -> Option<Entry> {
        self.entries().first().copied()
    }

    /// `start` is the low half of its position.
    #[inline]
    pub fn has_task(&self, start: u32) -> bool {
        self.entries().iter().rev().any(|entry| entry.start() == start)
    }

    /// Whether a task around it has ended first.
    #[cfg(feature = "tracing")]
    #[inline]
    pub fn has_cut_off(&self, token: Token) -> bool {
        !token.is_off_the_stack() && !self.has_task(token.start())
    }

    /// `None` if it is full.
    #[inline(always)]
    pub fn push(&mut self, token: Token) -> Option<Token> {
        self.grow().then(|| self.set_top(token))
    }

    /// The first half of a push. It gives false if the stack is full.
    #[inline(always)]
    pub fn grow(&mut self) -> bool {
        // Adding first and undoing takes fewer instructions than asking first.
        self.depth = self.depth.wrapping_add(1);
        let has_room = self.depth != 0;
        if !has_room {
            self.undo_growth();
        }
        has_room
    }

    #[cold]
    #[inline]
    fn undo_growth(&mut self) {
        // Or the compiler would ask first after all.
        compiler_fence(Ordering::SeqCst);
        self.depth = OPEN_LIMIT;
    }

    #[inline(always)]
    pub fn set_top(&mut self, token: Token) -> Token {
        self.entries[usize::from(self.depth)] = Entry(token);
        token
    }

    /// Whether it is the top entry, and nothing has happened to it. Then the token is a plain one.
    #[inline(always)]
    pub fn is_fresh_top(&self, token: Token) -> bool {
        self.entries[usize::from(self.depth)].0 == token
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.depth = self.depth.wrapping_sub(1);
    }

    /// Takes a task off, with all above it.
    #[inline(always)]
    pub fn close(&mut self, token: Token) {
        if let Some(index) = self.index_of(token) {
            self.depth = index as u8;
        }
    }

    /// A guard that outlived its parent finds its entry gone.
    #[inline(always)]
    fn index_of(&self, token: Token) -> Option<usize> {
        if token.is_off_the_stack() {
            return None;
        }
        self.entries().iter().rposition(|entry| entry.start() == token.start())
    }

    /// Adds the group at `position` to the innermost task, unless that has `limit` notes already.
    #[inline(always)]
    pub fn note(&mut self, position: Position, limit: u8) {
        let notes = self.entries[usize::from(self.depth)].notes();
        if (1..OPEN_LIMIT - 1).contains(&self.depth) && notes < limit {
            self.push(Token::carrying(position.low_half(), u32::from(notes + 1) << Entry::NOTES_SHIFT));
        }
    }

    /// Takes back the latest note, if it is for the group at `position`.
    #[cfg(feature = "tracing")]
    pub fn take_note_back(&mut self, position: Position) {
        if self.entries().last().is_some_and(|top| !top.is_task() && top.start() == position.low_half()) {
            self.pop();
        }
    }

    /// Notes that a link was sent or received inside all open tasks. They then stop on the general path.
    pub fn mark_linked(&mut self) {
        let open = self.entries[1..usize::from(self.depth) + 1].iter_mut().rev();
        for entry in open.take_while(|entry| !entry.has_links()) {
            entry.0 = Token::carrying(entry.start(), entry.0.carried() | Entry::HAS_LINKS);
        }
    }

    pub fn has_links(&self, token: Token) -> bool {
        self.index_of(token).is_some_and(|index| self.entries()[index].has_links())
    }

    /// Opens a task that has no guard to remember it.
    pub fn open_raw(&mut self, start: Position) {
        if self.push(Token::carrying(start.low_half(), Entry::FROM_RAW)).is_none() {
            self.raw_overflow += 1;
        }
    }

    /// Closes the innermost task that has no guard. It gives the low half of its position, if that is
    /// known.
    pub fn close_raw(&mut self) -> Option<u32> {
        if self.raw_overflow > 0 {
            self.raw_overflow -= 1;
            return None;
        }
        let index = self.entries().iter().rposition(|entry| entry.0.carried() & Entry::FROM_RAW != 0)?;
        let start = self.entries()[index].start();
        self.depth = index as u8;
        Some(start)
    }
}
