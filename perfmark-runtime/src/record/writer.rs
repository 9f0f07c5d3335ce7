//! The one writer of a ring. Whoever has it by `&mut` may write.

use super::about::About;
use super::block::{Block, word};
use super::checkpoint::{Checkpoints, Located};
use super::open::{Entry, NOTES_KEPT, OpenStack, SENDS_KEPT};
use super::pen::{Pen, Stroke};
use super::{Ring, clock, next_track_id, slow};
use crate::codec::{LinkEnd, Mark, MarkKind, Role, Sink, SiteWord, Stamp, Token};
use crate::os::OsThread;
use crate::vocabulary::{Anchor, Ending, Position, Slot, TaskKey, Ticks, TrackId, TrackSet, WorkId};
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

#[cfg(feature = "tracing")]
impl Ledger {
    #[inline(always)]
    pub fn track(&self) -> TrackId {
        self.last_id.maker()
    }
}

/// A new track, and the right to be its one writer. A `Writer` is too large to pass around.
pub struct NewTrack {
    ring: Arc<Ring>,
    first: Position,
    began: Anchor,
}

impl NewTrack {
    /// The block is zeroed. The first slot will stand at `first`.
    pub fn new(block: Arc<Block>, name: String, thread: Option<OsThread>, first: Position) -> Self {
        let began = clock::now();
        let thread_id = thread.as_ref().map_or(0, |thread| thread.id);
        let about = About { id: next_track_id(), thread_id, name, began, floor: first, ..About::default() };
        Self { ring: Arc::new(Ring::new(block, &about, thread)), first, began }
    }

    pub fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }
}

impl Writer {
    #[inline(always)]
    pub fn new(NewTrack { ring, first, began }: NewTrack) -> Self {
        Self {
            checkpoints: Checkpoints::new(&ring.block, first, began),
            pen: Pen::new(ring.block.clone(), first),
            ledger: Ledger {
                other_slots: first.0,
                last_id: WorkId::new(ring.id(), 0),
                open: OpenStack::new(),
            },
            ring,
        }
    }

    pub fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    /// How many marks it has published.
    pub fn marks(&self) -> u64 {
        self.pen.published().0 - self.ledger.other_slots
    }

    pub fn last_checkpoint(&self) -> Position {
        self.checkpoints.last()
    }

    /// Where the innermost task's start was written, as far as 32 bits tell.
    pub fn innermost_start(&self) -> Option<Position> {
        Some(self.pen.position().latest_with(self.ledger.open.innermost_task()?.start()))
    }

    pub fn innermost_key(&mut self) -> Option<TaskKey> {
        Some(self.key_of(self.ledger.open.innermost_task()?))
    }

    pub fn outermost_key(&mut self) -> Option<TaskKey> {
        Some(self.key_of(self.ledger.open.outermost_task()?))
    }

    /// It reads the task's start back from the ring, which says whether that is a poll, and whose.
    fn key_of(&mut self, task: Entry) -> TaskKey {
        let (track, checkpoint) = (self.ring.id(), self.checkpoints.last());
        let group = self.group();
        let Located { origin, slots } = group.locate(task, checkpoint, group.position());
        let first_slots = [slots.start, slots.start + 1].map(|position| group.stroke.cells().peek(position));
        let start = Mark::of(&first_slots);
        match start.kind() {
            MarkKind::Poll { .. } if !slots.is_empty() => TaskKey::of_future(start.progress().id),
            _ => TaskKey::of_start(track, origin),
        }
    }

    /// The caller runs [`prepare`](Self::prepare) first, unless the pen is fast.
    #[inline(always)]
    pub fn group(&mut self) -> Group<'_> {
        Group::new(self.pen.stroke(), &mut self.ledger)
    }

    /// Hands over the last slots, and notes that no more will come.
    pub fn end(mut self) -> Arc<Ring> {
        self.pen.publish_draft();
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

impl<'a> Group<'a> {
    #[inline(always)]
    pub(super) fn new(stroke: Stroke<'a>, ledger: &'a mut Ledger) -> Self {
        Self { stroke, ledger, other_slots: 0 }
    }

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
        let token = Token::new(word, self.position());
        self.ledger.open.push(token).unwrap_or(token.off_the_stack())
    }

    /// On the fast path, has `write` write a start or a poll at this time. `None` if the stack is full.
    #[inline(always)]
    pub fn open_now(&mut self, word: SiteWord, write: impl FnOnce(&mut Self, Ticks)) -> Option<Opened> {
        if !self.ledger.open.grow() {
            return None;
        }
        let start = self.position();
        let time = clock::counter();
        write(self, time);
        Some(Opened { token: self.ledger.open.set_top(Token::new(word, start)), time })
    }

    /// Announces a stop, and gives the plain token for it.
    #[inline(always)]
    pub fn close(&mut self, token: Token) -> Token {
        self.ledger.open.close(token);
        token.made_plain()
    }

    /// The same on the fast path, where it gives the time. The token is then a plain one. `None` if the
    /// task has notes, is older than a checkpoint, or stops out of turn.
    #[inline(always)]
    pub fn close_now(&mut self, token: Token) -> Option<Ticks> {
        if !self.ledger.open.is_fresh_top(token) {
            return None;
        }
        let time = clock::counter();
        self.ledger.open.pop();
        Some(time)
    }

    /// Stops a task and starts the next in its place, where [`close_now`](Self::close_now) would work.
    #[inline(always)]
    pub fn replace_now(&mut self, token: Token, word: SiteWord) -> Option<Token> {
        if !self.ledger.open.is_fresh_top(token) {
            return None;
        }
        let time = clock::counter();
        self.stop(token, Ending::Returned, time);
        let next = self.ledger.open.set_top(Token::new(word, self.position()));
        self.start(word, time);
        Some(next)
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

    /// The same for a [`ContextMark`](crate::codec::ContextMark). The task then stops on the general path.
    #[inline(always)]
    pub fn note_context(&mut self, role: Role) {
        self.ledger.open.note(self.position(), if role.is_outgoing() { SENDS_KEPT } else { NOTES_KEPT });
    }

    /// An id that no other track gives out.
    #[inline(always)]
    pub fn next_id(&mut self) -> WorkId {
        self.ledger.last_id = self.ledger.last_id.next();
        self.ledger.last_id
    }

    #[inline(always)]
    pub fn send_link(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        self.note_link(SENDS_KEPT);
        self.send(word, link, time);
    }

    #[inline(always)]
    pub fn receive_link(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        self.note_link(NOTES_KEPT);
        self.receive(word, link, time);
        if link.by_user {
            self.work_for_anyone();
        } else {
            self.work_for(link.id);
        }
    }

    #[inline(always)]
    fn note_link(&mut self, limit: u8) {
        self.ledger.open.note(self.position(), limit);
        if slow::is_watched() {
            self.ledger.open.mark_linked();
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
