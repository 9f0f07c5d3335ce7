//! What the fold remembers of one track: its open tasks, with their tags.

use super::kept::SlotCell;
use super::labels::{LabelId, Named};
use super::tree::NodeId;
use crate::os::{OnDemand, Paged, Word, zeroable};
use crate::vocabulary::Slot;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub const FRAMES_IN_BLOCK: usize = 256;
/// Slots of its own marks that an open task keeps.
const NOTES_OF_FRAME: u64 = 62;

pub mod flag {
    pub const POLL: u64 = 1;
    /// The future was declared or polled before.
    pub const FOLLOWS: u64 = 2;
    pub const START_IS_LOST: u64 = 4;
    pub const HAS_ERROR: u64 = 8;
    /// A start from `raw`.
    pub const NO_SITE: u64 = 16;
    pub const HAS_TAGS: u64 = 32;
}

zeroable! {
    pub struct Stack {
        pub(super) depth: Word,
        /// Of the latest mark. It is 0 before the first.
        pub(super) time: Word,
        /// The same, as the latest mark with a time of the user's left it. That may lie ahead of the clock.
        pub(super) given_time: Word,
        /// Open tasks for which there is no frame. Their lengths are unknown.
        pub(super) too_deep: Word,
        /// A tag at this position is attached to no task, but to this future or else to nothing.
        pub(super) elsewhere_at: Word,
        pub(super) elsewhere_future: Word,
        pub(super) notes_len: Word,
        pub(super) ring: RingState,
        /// The first is no task's, and stands under all.
        pub(super) frames: Paged<Frame, FRAMES_IN_BLOCK, 256>,
        notes: OnDemand<[SlotCell; 1 << 16]>,
        /// For each site, how many of its tasks are open.
        open: [AtomicU32; 1 << LabelId::BITS],
    }

    /// For a track that is folded from its ring.
    pub struct RingState {
        pub position: Word,
        pub marks: Word,
        /// Where it last began anew.
        pub restarted_at: Word,
        /// From before the slots that are still to come.
        pub anchor: [Word; 2],
        /// For marks in nanoseconds. It is fixed at the first, so that their lengths keep their proportions.
        pub rate: Word,
    }

    pub struct Frame {
        /// The head of its stop while it is *plain*: a macro's start and nothing more. Otherwise 0.
        pub plain_stop: Word,
        pub ids: Word,
        pub position: Word,
        pub start: Word,
        /// The time of the tasks inside it that have ended.
        pub children: Word,
        /// The rest holds only if it is not plain.
        pub flags: Word,
        pub first_note: Word,
        pub lost_time: Word,
        /// For a poll: its future's id, earlier polls, first poll and busy time.
        pub progress: [Word; 4],
    }
}

/// A frame's labels and its node, in one word.
#[derive(Clone, Copy)]
pub struct Ids(pub u64);

impl Ids {
    pub fn new(named: Named, node: NodeId) -> Self {
        Self(u64::from(named.label) << 32 | u64::from(node) << 16 | u64::from(named.site))
    }

    #[inline(always)]
    pub fn site(self) -> LabelId {
        self.0 as LabelId
    }

    #[inline(always)]
    pub fn node(self) -> NodeId {
        (self.0 >> 16) as NodeId
    }

    pub fn named(self) -> Named {
        Named { site: self.site(), label: (self.0 >> 32) as LabelId }
    }
}

impl Frame {
    #[inline(always)]
    pub fn ids(&self) -> Ids {
        Ids(self.ids.get())
    }

    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.plain_stop.get() != 0
    }

    #[inline]
    pub fn has(&self, flag: u64) -> bool {
        !self.is_plain() && self.flags.get() & flag != 0
    }

    fn words(&self) -> impl Iterator<Item = &Word> {
        let Self { plain_stop, ids, position, start, children, flags, first_note, lost_time, progress } =
            self;
        [plain_stop, ids, position, start, children, flags, first_note, lost_time].into_iter().chain(progress)
    }
}

impl Stack {
    /// The innermost task's, or the one under all. `None` if there is no memory.
    #[inline]
    pub(super) fn top(&self) -> Option<&Frame> {
        self.frames.get_or_make(self.depth.get() as usize)
    }

    /// `None` outside any task, and inside one that has no frame.
    #[inline]
    pub(super) fn innermost(&self) -> Option<&Frame> {
        self.top().filter(|_| self.depth.get() > 0 && self.too_deep.get() == 0)
    }

    /// The top frame and the next, if those are in one block.
    #[inline(always)]
    pub(super) fn top_and_above(&self) -> Option<(&Frame, &Frame)> {
        self.pair_at(self.depth.get() as usize)
    }

    /// The same for the innermost task's parent and its own.
    #[inline(always)]
    pub(super) fn under_and_top(&self) -> Option<(&Frame, &Frame)> {
        self.pair_at((self.depth.get() as usize).checked_sub(1)?)
    }

    #[inline(always)]
    fn pair_at(&self, depth: usize) -> Option<(&Frame, &Frame)> {
        let frames = self.frames.block_of(depth).filter(|_| self.too_deep.get() == 0)?;
        Some((&frames[depth % FRAMES_IN_BLOCK], frames.get(depth % FRAMES_IN_BLOCK + 1)?))
    }

    /// Outermost first.
    pub(super) fn open_frames(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        (1..=self.depth.get() as usize).filter_map(|depth| self.frames.get(depth))
    }

    #[inline(always)]
    pub(super) fn open_of(&self, site: LabelId) -> u32 {
        self.open[usize::from(site)].load(Relaxed)
    }

    /// Gives the new count.
    #[inline(always)]
    pub(super) fn count_open(&self, site: LabelId, change: i32) -> u32 {
        let count = self.open_of(site).wrapping_add_signed(change);
        self.open[usize::from(site)].store(count, Relaxed);
        count
    }

    /// Adds slots to the innermost task's notes, if all of them fit. Its frame is not plain.
    #[inline(always)]
    pub(super) fn note(&self, frame: &Frame, first: Option<Slot>, rest: impl ExactSizeIterator<Item = Slot>) {
        let start = self.notes_len.get();
        let end = start + first.iter().len() as u64 + rest.len() as u64;
        let cells = self.notes.get_or_make().and_then(|notes| notes.get(start as usize..end as usize));
        let Some(cells) = cells.filter(|_| end.wrapping_sub(frame.first_note.get()) <= NOTES_OF_FRAME) else {
            return;
        };
        let (for_first, for_rest) = cells.split_at(first.iter().len().min(cells.len()));
        for_first.iter().zip(first).for_each(|(cell, slot)| cell.set(slot));
        for_rest.iter().zip(rest).for_each(|(cell, slot)| cell.set(slot));
        self.notes_len.set(end);
    }

    #[inline]
    pub(super) fn notes(&self, range: Range<u64>) -> impl ExactSizeIterator<Item = Slot> + Clone {
        let notes = self.notes.get().map_or(&[][..], |notes| notes);
        let slot = |index: usize| notes.get(index).map(SlotCell::get).unwrap_or_default();
        (range.start as usize..range.end as usize).map(slot)
    }

    /// Forgets its open tasks.
    pub(super) fn restart(&self) {
        self.open_frames().for_each(|frame| _ = self.count_open(frame.ids().site(), -1));
        [&self.depth, &self.time, &self.too_deep, &self.notes_len].into_iter().for_each(|word| word.set(0));
        self.top().inspect(|root| root.children.set(0));
    }

    /// Becomes a copy of another, which may be changing. It is ready for marks only after
    /// [`count_frames`](Self::count_frames).
    pub(super) fn copy_from(&self, other: &Self) {
        self.words().zip(other.words()).for_each(|(own, theirs)| own.set(theirs.get()));
        for depth in 0..=self.depth.get() as usize {
            if let Some((own, theirs)) = self.frames.get_or_make(depth).zip(other.frames.get_or_make(depth)) {
                own.words().zip(theirs.words()).for_each(|(own, theirs)| own.set(theirs.get()));
            }
        }
        if let Some(notes) = other.notes.get().and_then(|_| self.notes.get_or_make()) {
            notes.iter().zip(other.notes(0..self.notes_len.get())).for_each(|(cell, slot)| cell.set(slot));
        }
    }

    pub(super) fn count_frames(&self) {
        self.open_frames().for_each(|frame| _ = self.count_open(frame.ids().site(), 1));
    }

    fn words(&self) -> impl Iterator<Item = &Word> {
        let RingState { position, marks, restarted_at, anchor, rate } = &self.ring;
        let Self { depth, time, too_deep, elsewhere_at, elsewhere_future, notes_len, .. } = self;
        let own = [depth, time, too_deep, elsewhere_at, elsewhere_future, notes_len];
        own.into_iter().chain([position, marks, restarted_at, rate]).chain(anchor)
    }
}
