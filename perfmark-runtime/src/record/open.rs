//! The writer's stack of open tasks, with their later tags and links. It says what a checkpoint must
//! write again.

use crate::codec::Token;
use crate::vocabulary::Position;

/// Entries on the stack. A level is one byte, which needs no bounds check.
pub const OPEN_LIMIT: usize = u8::MAX as usize;

/// Tags and received links that one task keeps when the ring laps, after its entry tags.
pub const NOTES_KEPT: u8 = 24;
/// A task that sends without end must leave room for its tags.
pub const SENDS_KEPT: u8 = 8;

/// A task, or a *note*: a tag or a link of the task before it.
///
/// ```text
/// | from raw: 1 | notes so far: 7 | copy: 24 | position of its group: 32 |
/// ```
#[derive(Clone, Copy)]
pub struct Entry(u64);

/// Where the last checkpoint put an entry's group.
#[derive(Clone, Copy)]
pub enum LastCopy {
    /// The group is newer than that checkpoint.
    NotYet,
    /// It is announced so many slots after the checkpoint's first.
    At(u64),
    /// There was no room.
    Gone,
}

impl Entry {
    const FROM_RAW: u64 = 1 << 63;
    const NOTES_SHIFT: u32 = 56;
    const COPY_SHIFT: u32 = 32;
    const COPY_GONE: u64 = 0xff_ffff;

    #[inline(always)]
    fn new(position: Position, notes: u8) -> Self {
        Self(u64::from(position.low_half()) | u64::from(notes) << Self::NOTES_SHIFT)
    }

    /// The low half of the position at which its group was first written.
    #[inline(always)]
    pub fn start(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn is_task(self) -> bool {
        self.notes() == 0
    }

    pub fn last_copy(self) -> LastCopy {
        match self.0 >> Self::COPY_SHIFT & Self::COPY_GONE {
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
        self.0 = self.0 & !(Self::COPY_GONE << Self::COPY_SHIFT) | bits << Self::COPY_SHIFT;
    }

    #[inline(always)]
    fn notes(self) -> u8 {
        (self.0 >> Self::NOTES_SHIFT) as u8 & 0x7f
    }
}

pub struct OpenStack {
    /// At most `OPEN_LIMIT + 1`, which it is while the stack overflows.
    depth: usize,
    /// Open tasks from `raw` that found the stack full.
    raw_overflow: u64,
    /// The last one takes the writes that overflow.
    entries: [Entry; OPEN_LIMIT + 1],
}

impl OpenStack {
    pub fn new() -> Self {
        Self { depth: 0, raw_overflow: 0, entries: [Entry(0); OPEN_LIMIT + 1] }
    }

    #[inline(always)]
    pub fn overflows(&self) -> bool {
        self.depth > OPEN_LIMIT
    }

    /// The level that the next task gets.
    #[inline(always)]
    pub fn next_level(&self) -> u8 {
        self.depth.min(OPEN_LIMIT) as u8
    }

    /// Outermost first, without those that overflowed.
    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.next_level().into()]
    }

    pub fn entry_mut(&mut self, level: u8) -> &mut Entry {
        &mut self.entries[usize::from(level)]
    }

    /// The notes of the task at this level.
    pub fn notes_of(&self, level: u8) -> impl Iterator<Item = Entry> {
        let above = self.entries().get(usize::from(level) + 1..).unwrap_or_default();
        above.iter().copied().take_while(|entry| !entry.is_task())
    }

    /// While the stack overflows, it is only the latest task to have begun.
    pub fn innermost_task(&self) -> Option<Entry> {
        self.entries[..self.depth].iter().copied().rfind(|entry| entry.is_task())
    }

    /// Makes a task the innermost, in place of all from its level on.
    #[inline(always)]
    pub fn open_at(&mut self, level: u8, start: Position) {
        self.entries[usize::from(level)] = Entry::new(start, 0);
        self.depth = usize::from(level) + 1;
    }

    /// A guard that outlived its parent finds its entry gone, or taken by another task.
    #[inline(always)]
    pub fn has(&self, token: Token) -> bool {
        let level = usize::from(token.level());
        level < self.depth && self.entries[level].start() == token.start()
    }

    #[inline(always)]
    pub fn close(&mut self, token: Token) {
        if self.has(token) {
            self.depth = token.level().into();
        }
    }

    /// Adds the group at `position` to the innermost task, unless that has `limit` notes already.
    #[inline(always)]
    pub fn note(&mut self, position: Position, limit: u8) {
        if (1..OPEN_LIMIT - 1).contains(&self.depth) {
            let notes = self.entries[self.depth - 1].notes();
            if notes < limit {
                self.entries[self.depth] = Entry::new(position, notes + 1);
                self.depth += 1;
            }
        }
    }

    /// Opens a task that has no guard to remember it.
    pub fn open_raw(&mut self, start: Position) {
        let level = self.next_level();
        self.open_at(level, start);
        if self.overflows() {
            self.raw_overflow += 1;
        } else {
            self.entry_mut(level).0 |= Entry::FROM_RAW;
        }
    }

    /// Closes the innermost task that has no guard. It gives the low half of its position, if that is
    /// known.
    pub fn close_raw(&mut self) -> Option<u32> {
        if self.raw_overflow > 0 {
            self.raw_overflow -= 1;
            return None;
        }
        self.depth = self.entries().iter().rposition(|entry| entry.0 & Entry::FROM_RAW != 0)?;
        Some(self.entries[self.depth].start())
    }
}
