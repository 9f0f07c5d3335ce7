//! Writing marks to a block. The caller is the block's only writer.

use super::block::{Header, OPEN_LIMIT, View};
use super::checkpoint::OpenEntry;
use super::ring::{Batch, Slot};
use super::slot::{self, ID_SHIFT, SITE_BITS, Sink, flag, kind, part};
use super::track::{sender_bit, word};
use crate::Value;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a stop needs to know of its start: `| position: 32 | site: 20 | unwinding: 1 | 0: 3 | level: 8 |`.
/// It is 0 if no start was written.
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Token {
    pub const NONE: Self = Self(0);
    const UNWINDING: u64 = 1 << 11;

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 != 0
    }

    /// Notes that the task began during a panic, which is then not its own.
    #[inline(always)]
    pub fn while_unwinding(self, unwinding: bool) -> Self {
        Self(self.0 | if unwinding { Self::UNWINDING } else { 0 })
    }

    #[inline(always)]
    pub fn began_unwinding(self) -> bool {
        self.0 & Self::UNWINDING != 0
    }

    #[inline(always)]
    pub fn level(self) -> usize {
        usize::from(self.0 as u8)
    }
}

#[derive(Clone, Copy)]
pub struct Opened {
    pub token: Token,
    pub time: u64,
}

impl Opened {
    pub const NONE: Self = Self { token: Token::NONE, time: 0 };
}

/// Tags and received links that one task keeps when the ring laps, after its entry tags.
const NOTES_KEPT: u8 = 24;
/// A task that sends without end must leave room for its tags.
const SENDS_KEPT: u8 = 8;

pub struct Writer<'a> {
    pub header: &'a Header,
    pub batch: Batch<'a>,
    /// Slots of this batch that are not the first of a mark.
    extra: u64,
    /// As in the header. Past `OPEN_LIMIT` while the stack overflows.
    depth: usize,
}

/// Adds to a word that only this thread writes, without a locked instruction.
#[inline(always)]
fn add(word: &AtomicU64, amount: u64) -> u64 {
    let sum = word.load(Relaxed).wrapping_add(amount);
    word.store(sum, Relaxed);
    sum
}

impl Sink for Writer<'_> {
    #[inline(always)]
    fn mark(&mut self, slot: Slot) {
        self.batch.push(slot);
    }

    #[inline(always)]
    fn extra(&mut self, slot: Slot) {
        self.batch.push(slot);
        self.extra += 1;
    }
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn new(block: View<'a>) -> Self {
        Self::of_batch(block.header(), block.ring().batch())
    }

    /// `None` if writing takes anything out of the ordinary.
    #[inline(always)]
    pub fn fast(block: View<'a>) -> Option<Self> {
        Some(Self::of_batch(block.header(), block.fast_batch()?)).filter(|writer| writer.depth <= OPEN_LIMIT)
    }

    #[inline(always)]
    fn of_batch(header: &'a Header, batch: Batch<'a>) -> Self {
        Self { header, batch, extra: 0, depth: header.depth.load(Relaxed) }
    }

    #[inline(always)]
    fn set_depth(&mut self, depth: usize) {
        self.depth = depth;
        self.header.depth.store(depth, Relaxed);
    }

    #[inline(always)]
    pub fn publish(self) {
        if self.extra > 0 {
            add(&self.header.extra, self.extra);
        }
        self.batch.publish();
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.depth.min(OPEN_LIMIT)
    }

    /// Writes the first slot of a start or poll.
    #[inline(always)]
    pub fn open(&mut self, head: u64, time: u64) -> Token {
        self.open_at(self.depth(), head, time)
    }

    #[inline(always)]
    fn open_at(&mut self, level: usize, head: u64, time: u64) -> Token {
        let position = self.batch.position;
        self.header.open[level].store(OpenEntry::task(position).0, Relaxed);
        self.set_depth(level + 1);
        self.mark(Slot { head, body: time });
        Token(position << 32 | head & SITE_BITS | level as u64)
    }

    /// A guard that outlived its parent finds its entry gone, or taken by another task.
    #[inline(always)]
    fn is_on_stack(&self, token: Token) -> bool {
        token.level() < self.depth
            && self.header.open[token.level()].load(Relaxed) as u32 == (token.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn close(&mut self, token: Token, kind: u8, time: u64) {
        self.mark(Slot { head: slot::head(kind, token.0), body: time });
        if self.is_on_stack(token) {
            self.set_depth(token.level());
        }
    }

    /// Gives [`Token::NONE`], and writes nothing, if the task is not on the stack.
    #[inline(always)]
    pub fn replace(&mut self, token: Token, head: u64, time: u64) -> Token {
        if !self.is_on_stack(token) {
            return Token::NONE;
        }
        self.mark(Slot { head: slot::head(kind::STOP, token.0), body: time });
        self.open_at(token.level(), head, time)
    }

    /// Notes that the next group belongs to the innermost task, so that checkpoints keep it.
    #[inline(always)]
    fn note(&mut self, limit: u8) {
        let depth = self.depth();
        if (1..OPEN_LIMIT - 1).contains(&depth) {
            let notes = OpenEntry(self.header.open[depth - 1].load(Relaxed)).notes();
            if notes < limit {
                self.header.open[depth].store(OpenEntry::note(self.batch.position, notes + 1).0, Relaxed);
                self.set_depth(depth + 1);
            }
        }
    }

    /// Announces a tag for the innermost task.
    #[inline(always)]
    pub fn note_tag(&mut self) {
        self.note(NOTES_KEPT);
    }

    /// Writes the sub-name and tags of the mark before.
    #[inline(always)]
    pub fn describe(&mut self, word: u64, sub: Option<&str>, tags: &[Value<'_>]) {
        if let Some(sub) = sub {
            self.part(part::SUB_NAME, Value::Text(sub));
        }
        for (key, value) in tags.iter().enumerate() {
            self.tag(word & SITE_BITS | flag::ATTACHED, key as u8, value);
        }
    }

    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub fn copy(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| if slot.is_mark() { self.mark(slot) } else { self.extra(slot) });
    }

    /// An id that no other track gives out.
    #[inline(always)]
    pub fn next_id(&mut self) -> u64 {
        add(&self.header.last_id, 1)
    }

    /// `head` has the generation and any flags.
    #[inline(always)]
    pub fn send(&mut self, head: u64, id: u64, by_user: bool, time: u64) {
        self.note(SENDS_KEPT);
        self.mark(Slot { head: head | u64::from(kind::SEND), body: time });
        self.extra(Slot::more(by_user.into(), id));
    }

    #[inline(always)]
    pub fn receive(&mut self, head: u64, id: u64, by_user: bool, time: u64) {
        if head & flag::ATTACHED == 0 {
            self.note(NOTES_KEPT);
        }
        self.mark(Slot { head: head | u64::from(kind::RECEIVE), body: time });
        self.extra(Slot::more(by_user.into(), id));
        let senders = &self.header.track[word::SENDERS];
        let sender = if by_user { u64::MAX } else { sender_bit(id >> ID_SHIFT) };
        senders.store(senders.load(Relaxed) | sender, Relaxed);
    }

    /// Writes the first slot of a start that has no guard to remember it.
    pub fn open_raw(&mut self, head: u64, time: u64) {
        let level = self.depth();
        self.open(head, time);
        if level == OPEN_LIMIT {
            add(&self.header.raw_overflow, 1);
        } else {
            self.header.open[level].fetch_or(OpenEntry::RAW, Relaxed);
        }
    }

    /// Closes the innermost start that has no guard, and gives its position if that is known.
    pub fn close_raw(&mut self) -> Option<u32> {
        if self.header.raw_overflow.load(Relaxed) > 0 {
            add(&self.header.raw_overflow, u64::MAX);
            return None;
        }
        let (header, depth) = (self.header, self.depth());
        let open = &header.open[..depth];
        let level = open.iter().rposition(|entry| entry.load(Relaxed) & OpenEntry::RAW != 0)?;
        self.set_depth(level);
        Some(open[level].load(Relaxed) as u32)
    }
}
