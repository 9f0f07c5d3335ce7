//! The one writer of a ring. Whoever has it by `&mut` may write.

use super::about::About;
use super::block::{Block, word};
use super::checkpoint::Checkpoints;
use super::open::{NOTES_KEPT, OpenStack, SENDS_KEPT};
use super::pen::{Pen, Stroke};
use super::{Ring, clock, next_track_id};
use crate::codec::{LinkEnd, Sink, SiteWord, Stamp, Token};
use crate::vocabulary::{Ending, Position, Slot, Ticks, TrackId, TrackSet, WorkId};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A start that was written, or [`Opened::NONE`].
#[derive(Clone, Copy)]
pub struct Opened {
    pub token: Token,
    pub time: Ticks,
}

impl Opened {
    pub const NONE: Self = Self { token: Token::NONE, time: Ticks(0) };
}

pub struct Writer {
    pub(super) pen: Pen,
    pub(super) ledger: Ledger,
    pub(super) checkpoints: Checkpoints,
    pub(super) ring: Arc<Ring>,
}

/// What the writer remembers of the slots so far.
pub(super) struct Ledger {
    /// Positions that are not the first of a mark.
    other_slots: u64,
    last_id: WorkId,
    pub open: OpenStack,
}

impl Writer {
    /// A new track in a zeroed block. Its first slot will stand at `first`.
    pub fn new(block: Arc<Block>, name: String, thread_id: u64, first: Position) -> Self {
        let id = next_track_id();
        let about = About { id, thread_id, name, began: clock::now(), floor: first, ..About::default() };
        Self {
            ledger: Ledger {
                other_slots: first.0,
                last_id: WorkId::before_first_of(id),
                open: OpenStack::new(),
            },
            ring: Arc::new(Ring::new(block.clone(), &about)),
            checkpoints: Checkpoints::new(&block, &about),
            pen: Pen::new(block, first),
        }
    }

    pub fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    /// How many marks it has written.
    pub fn marks(&self) -> u64 {
        self.pen.position().0 - self.ledger.other_slots
    }

    /// Where the innermost task's start was written, as far as 32 bits tell.
    pub fn innermost_start(&self) -> Option<Position> {
        Some(self.pen.position().latest_with(self.ledger.open.innermost_task()?.start()))
    }

    /// The caller runs [`prepare`](Self::prepare) first, unless the pen is fast.
    #[inline(always)]
    pub fn group(&mut self) -> Group<'_> {
        Group { stroke: self.pen.stroke(), ledger: &mut self.ledger, other_slots: 0 }
    }

    /// `None` if writing takes anything out of the ordinary.
    #[inline(always)]
    pub(super) fn fast_group(&mut self) -> Option<Group<'_>> {
        let stroke = self.pen.fast_stroke().filter(|_| !self.ledger.open.overflows())?;
        Some(Group { stroke, ledger: &mut self.ledger, other_slots: 0 })
    }

    /// Hands over the last slots, and notes that no more will come.
    pub fn end(mut self) -> Arc<Ring> {
        self.drain(clock::now());
        self.ring.end(self.marks());
        self.ring
    }
}

/// Marks that readers will see together, once they are published.
pub struct Group<'a> {
    pub(super) stroke: Stroke<'a>,
    pub(super) ledger: &'a mut Ledger,
    /// To be added to the ledger's.
    other_slots: u64,
}

impl Sink for Group<'_> {
    #[inline(always)]
    fn push_mark(&mut self, slot: Slot) {
        self.stroke.push(slot);
    }

    #[inline(always)]
    fn push_other(&mut self, slot: Slot) {
        self.stroke.push(slot);
        self.other_slots += 1;
    }
}

impl Group<'_> {
    #[inline(always)]
    pub fn publish(self) {
        self.ledger.other_slots = self.ledger.other_slots.wrapping_add(self.other_slots);
        self.stroke.publish();
    }

    /// Of the next slot.
    #[inline(always)]
    pub fn position(&self) -> Position {
        self.stroke.position()
    }

    /// Announces that the next mark is a start or a poll.
    #[inline(always)]
    pub fn open(&mut self, word: SiteWord) -> Token {
        self.open_at(self.ledger.open.next_level(), word)
    }

    #[inline(always)]
    fn open_at(&mut self, level: u8, word: SiteWord) -> Token {
        self.ledger.open.open_at(level, self.position());
        Token::new(word, self.position(), level)
    }

    /// Announces a stop.
    #[inline(always)]
    pub fn close(&mut self, token: Token) {
        self.ledger.open.close(token);
    }

    /// Stops a task and starts the next in its place. It gives [`Token::NONE`], and writes nothing, if
    /// the task is not on the stack.
    #[inline(always)]
    pub fn replace(&mut self, token: Token, word: SiteWord, time: Ticks) -> Token {
        if !self.ledger.open.has(token) {
            return Token::NONE;
        }
        self.stop(token, Ending::Returned, time);
        let next = self.open_at(token.level(), word);
        self.start(word, time);
        next
    }

    /// Announces that the next mark is a start that has no guard.
    pub fn open_raw(&mut self) {
        self.ledger.open.open_raw(self.position());
    }

    /// Announces its stop, and gives the low half of the start's position if that is known.
    pub fn close_raw(&mut self) -> Option<u32> {
        self.ledger.open.close_raw()
    }

    /// Announces a tag for the innermost task, so that checkpoints keep it.
    #[inline(always)]
    pub fn note_tag(&mut self) {
        self.ledger.open.note(self.position(), NOTES_KEPT);
    }

    /// An id that no other track gives out.
    #[inline(always)]
    pub fn next_id(&mut self) -> WorkId {
        self.ledger.last_id = self.ledger.last_id.next();
        self.ledger.last_id
    }

    #[inline(always)]
    pub fn send_link(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        self.ledger.open.note(self.position(), SENDS_KEPT);
        self.send(word, link, time);
    }

    #[inline(always)]
    pub fn receive_link(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        self.ledger.open.note(self.position(), NOTES_KEPT);
        self.receive(word, link, time);
        if link.by_user {
            self.work_for_anyone();
        } else {
            self.work_for(link.id);
        }
    }

    /// Gives the task that was just started to the link's sender.
    #[inline(always)]
    pub fn join_sender(&mut self, word: SiteWord, link: WorkId, time: Ticks) {
        self.adopt(word, link, time);
        self.work_for(link);
    }

    /// Notes that this track has marks of work that began on the track that made `id`.
    #[inline(always)]
    pub fn work_for(&mut self, id: WorkId) {
        self.note_work_for(id.maker());
    }

    /// A user's own id does not tell who sent it.
    #[cold]
    fn work_for_anyone(&mut self) {
        (0..TrackSet::BUCKETS as u64).for_each(|track| self.note_work_for(TrackId(track)));
    }

    #[inline(always)]
    fn note_work_for(&mut self, track: TrackId) {
        self.stroke.header()[word::WORKS_FOR + TrackSet::bucket_of(track)].store(1, Relaxed);
    }
}
