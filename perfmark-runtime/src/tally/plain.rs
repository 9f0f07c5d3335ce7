//! The fast path: a macro's start with at most its first tags, and the stop with which it returns. Whatever
//! is new or unusual is left to the general one, which then prepares the way for the next time.

use super::Tally;
use super::bank::{Row, SHORTCUTS};
use super::stack::{FRAMES_IN_BLOCK, Frame, Ids, flag};
use super::tree::NodeId;
use crate::codec::Mark;
use crate::os::Word;
use crate::record::cells::{Cell, load};
use crate::vocabulary::{Position, SiteId, Slot};

/// Ticks from one mark to the next beyond which the clock may have jumped.
pub const USUAL_STEP: u64 = 1 << 31;

impl Tally<'_> {
    /// Takes slots as far as they are plain, but not the last by itself. It gives their number.
    #[inline(never)]
    pub(super) fn plain_cells(&self, first: Position, cells: &[Cell]) -> usize {
        let depth = self.stack.depth.get() as usize;
        let Some(frames) = self.stack.frames.block_of(depth) else { return 0 };
        let (mut top, mut time, mut taken) = (depth as u8, self.stack.time.get(), 0);
        // A first mark tells since when the track is known, also where the clock has begun lately.
        if time == 0 {
            return 0;
        }
        // Tags are passed over, since most tasks end without anyone needing them.
        let mut lowest_with_tags = None;
        while let Some([cell, next, ..]) = cells.get(taken..) {
            let (slot, frame) = (load(cell), &frames[usize::from(top)]);
            if slot.body.wrapping_sub(time) >= USUAL_STEP {
                // A number of bytes looks like no usual time, so other slots pay nothing for this.
                let Some(allocated) = slot.as_allocated() else { break };
                self.count_allocated(frame, allocated);
                taken += 1;
                continue;
            }
            if slot.head == frame.plain_stop.get() {
                let Some(under) = top.checked_sub(1) else { break };
                let Some(()) = self.plain_stop(&frames[usize::from(under)], frame, slot.body) else { break };
                (top, time, taken) = (under, slot.body, taken + 1);
                continue;
            }
            let Some(ids) = self.known_child(frame, slot) else { break };
            let (position, mut next, mut len) = (first + taken as u64, load(next), 1);
            let stop = slot.head_of_stop(position);
            if next.head != stop && next.continues_group() {
                let Some(after) = self.end_of_tags(cells, taken + 1) else { break };
                (next, len) = (load(&cells[after]), after - taken);
                lowest_with_tags = Some(lowest_with_tags.map_or(top, |lowest: u8| lowest.min(top)));
            }
            // A task without children needs no frame.
            let length = next.body.wrapping_sub(slot.body);
            if next.head == stop && self.count_usual(frame, ids, length, 0, 0).is_some() {
                (time, taken) = (next.body, taken + len + 1);
                continue;
            }
            let Some(above) = top.checked_add(1) else { break };
            self.begin_frame(&frames[usize::from(above)], ids, position, slot.body).set(stop);
            (top, time, taken) = (above, slot.body, taken + len);
        }
        self.stack.depth.set((depth - depth % FRAMES_IN_BLOCK + usize::from(top)) as u64);
        self.stack.time.set(time);
        if let Some(under) = lowest_with_tags {
            self.note_first_tags(
                frames.get(usize::from(under) + 1..=usize::from(top)).unwrap_or_default(),
                first,
                cells,
            );
        }
        taken
    }

    /// The index of the next group, unless a slot before it is neither a tag nor part of one, or is an error.
    #[inline(always)]
    fn end_of_tags(&self, cells: &[Cell], mut index: usize) -> Option<usize> {
        loop {
            let slot = load(cells.get(index)?);
            if !slot.continues_tags() {
                return (!slot.continues_group()).then_some(index);
            }
            if slot.is_tag() && self.tables.labels.is_error(Mark::of(&[slot])) {
                return None;
            }
            index += 1;
        }
    }

    /// For the frames that are still open, and may have begun among these cells.
    #[inline(never)]
    fn note_first_tags(&self, frames: &[Frame], first: Position, cells: &[Cell]) {
        for frame in frames.iter().filter(|frame| frame.is_plain() && frame.position.get() >= first.0) {
            let start = Position(frame.position.get()).since(first) as usize;
            let Some(end) = self.end_of_tags(cells, start + 1).filter(|&end| end > start + 1) else {
                continue;
            };
            self.make_rich(frame, flag::HAS_TAGS, &[load(&cells[start])]);
            for tag in cells[start + 1..end].chunk_by(|_, next| !load(next).is_tag()) {
                self.stack.note(frame, None, tag.iter().map(load));
            }
        }
    }

    /// The same for a mark of one slot, at a time no earlier than the last. It changes nothing if it gives
    /// `None`.
    #[inline(always)]
    pub fn plain_mark(&self, slot: Slot, is_start: bool, position: Position, time: u64) -> Option<()> {
        if is_start {
            let (parent, above) = self.stack.top_and_above()?;
            let ids = self.known_child(parent, slot)?;
            self.begin_frame(above, ids, position, time).set(slot.head_of_stop(position));
            self.stack.depth.add(1);
        } else {
            let (parent, frame) = self.stack.under_and_top()?;
            (slot.head == frame.plain_stop.get()).then(|| self.plain_stop(parent, frame, time))??;
            self.stack.depth.add(u64::MAX);
        }
        Some(())
    }

    /// The same for a whole task without children.
    #[inline(always)]
    pub fn plain_leaf(&self, start: Slot, length: u64) -> Option<()> {
        let (parent, _) = self.stack.top_and_above()?;
        self.count_usual(parent, self.known_child(parent, start)?, length, 0, 0).map(drop)
    }

    #[inline(always)]
    fn known_child(&self, parent: &Frame, start: Slot) -> Option<Ids> {
        self.known_site(parent, start.as_plain_start()?)
    }

    #[inline(always)]
    pub(super) fn known_site(&self, parent: &Frame, site: SiteId) -> Option<Ids> {
        let (key, [known_key, ids]) = self.shortcut(parent.ids().node(), site);
        (known_key.get() == key).then(|| Ids(ids.get()))
    }

    /// Gives the word that says whether it is plain.
    #[inline(always)]
    pub(super) fn begin_frame<'a>(
        &self,
        frame: &'a Frame,
        ids: Ids,
        position: Position,
        time: u64,
    ) -> &'a Word {
        frame.ids.set(ids.0);
        frame.position.set(position.0);
        frame.start.set(time);
        frame.children.set(0);
        self.stack.count_open(ids.site(), 1);
        &frame.plain_stop
    }

    /// A key that is never 0, and where it and its [`Ids`] would stand.
    #[inline(always)]
    pub(super) fn shortcut(&self, parent: NodeId, site: SiteId) -> (u64, &[Word; 2]) {
        let key = u64::from(site.0) << 17 | u64::from(parent) << 1 | 1;
        let index = (usize::from(parent) * 37 + site.0 as usize) % SHORTCUTS;
        (key, &self.bank.shortcuts[index])
    }

    /// It changes nothing if it gives `None`.
    #[inline(always)]
    fn plain_stop(&self, parent: &Frame, frame: &Frame, time: u64) -> Option<()> {
        let length = time.wrapping_sub(frame.start.get());
        self.count_usual(parent, frame.ids(), length, frame.children.get(), 1)?;
        self.stack.count_open(frame.ids().site(), -1);
        Some(())
    }

    /// `own_frames` says how many of its site's open tasks it is itself.
    #[inline(always)]
    pub(super) fn count_usual(
        &self,
        parent: &Frame,
        ids: Ids,
        length: u64,
        children: u64,
        own_frames: u32,
    ) -> Option<&Row> {
        let row =
            self.bank.rows.first.get(usize::from(ids.site())).filter(|row| length < row.usual_below.get())?;
        self.bank.near_bucket(row, length)?.add(1);
        let self_time = length.wrapping_sub(children);
        row.self_time.add(self_time);
        if self.stack.open_of(ids.site()) == own_frames {
            row.total.add(length);
        }
        let node = &self.bank.nodes[usize::from(ids.node())];
        node.calls.add(1);
        node.self_time.add(self_time);
        parent.children.add(length);
        Some(row)
    }
}
