//! The general path for starts, tags, events and links.

use super::Tally;
use super::futures::Pending;
use super::labels::Named;
use super::links::{Found, Key, Sent};
use super::stack::{Frame, Ids, flag};
use super::tree::{NodeId, ROOT};
use crate::codec::{LinkEnd, Mark, MarkKind, Progress, Retold, SpanState, TagOwner};
use crate::vocabulary::{Allocated, Position, SiteId, Slot, WorkId};

/// A mark, with its times in the tally's unit.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub mark: Mark<'a>,
    pub position: Position,
    /// No earlier than that of the mark before.
    pub time: u64,
}

impl<'a> Tally<'a> {
    /// A start, made up or not, or a poll. Only a poll is asked for its progress.
    pub fn open(&self, start: Timed<'_>, progress: impl FnOnce() -> Progress<u64>) {
        let Timed { mark, position, time } = start;
        let named = self.tables.labels.of_mark(mark);
        let (flags, progress) = match (mark.kind(), mark.polled()) {
            (MarkKind::Poll { follows: true }, _) => (flag::POLL | flag::FOLLOWS, progress()),
            (MarkKind::Poll { .. }, _) => (flag::POLL, progress()),
            (MarkKind::LostStart, future) => {
                return self.open_lost(mark, future.map(|id| id.0), position, time);
            }
            _ => (if mark.site() == SiteId::NONE { flag::NO_SITE } else { 0 }, Progress::default()),
        };
        let earlier = (progress.polls > 0).then(|| self.futures.find(progress.id)).flatten();
        let node =
            earlier.map(|future| future.get()).filter(|future| future.slices > 0).map(|future| future.node);
        let Some((frame, parent)) = self.push(named, node, position, time) else { return };
        let first = mark.slots()[0];
        let is_plain = flags == 0 && mark.is_bare() && first.as_plain_start().is_some();
        if is_plain || first.is_poll_in_ticks() && node.is_none() && !mark.has_parts() {
            let (key, [known_key, ids]) = self.shortcut(parent, mark.site());
            known_key.set(key);
            ids.set(frame.ids.get());
        }
        match flags & flag::POLL {
            _ if is_plain => frame.plain_stop.set(first.head_of_stop(position)),
            0 => self.make_rich(frame, flags, mark.slots()),
            _ => self.make_poll(frame, flags, mark.slots(), progress),
        }
    }

    /// A task whose start is lost. It has the names of `mark`, and may be a poll of this future.
    pub(super) fn open_lost(&self, mark: Mark<'_>, short_id: Option<u32>, position: Position, time: u64) {
        let named = self.tables.labels.of_mark(mark);
        let Some((frame, _)) = self.push(named, None, position, time) else { return };
        let start = self.retold(named).start(time, true);
        self.make_rich(frame, flag::START_IS_LOST | short_id.map_or(0, |_| flag::POLL), &[start]);
        if short_id.is_none() && mark.site() == SiteId::NONE {
            self.stack.note(frame, None, mark.slots()[1..].iter().copied());
        }
        frame.progress[0].set(short_id.unwrap_or(0).into());
    }

    /// Gives the new frame, and its parent's node. Without one, the task counts at once.
    fn push(
        &self,
        named: Named,
        node: Option<NodeId>,
        position: Position,
        time: u64,
    ) -> Option<(&'a Frame, NodeId)> {
        let depth = self.stack.depth.get() + 1;
        let frames = self.stack.frames.get_or_make(depth as usize).zip(self.stack.top());
        let Some((frame, parent)) = frames.filter(|_| self.stack.too_deep.get() == 0) else {
            self.stack.too_deep.add(1);
            self.count_frameless(named, position, time);
            return None;
        };
        let parent = parent.ids().node();
        let node = node.unwrap_or_else(|| self.tables.tree.child(parent, named.site));
        self.begin_frame(frame, Ids::new(named, node), position, time);
        self.stack.depth.set(depth);
        Some((frame, parent))
    }

    #[inline(always)]
    pub(super) fn make_rich(&self, frame: &Frame, flags: u64, start: &[Slot]) {
        frame.plain_stop.set(0);
        frame.flags.set(flags);
        frame.lost_time.set(0);
        frame.first_note.set(self.stack.notes_len.get());
        self.stack.note(frame, Some(Slot::placing(Position(frame.position.get()))), start.iter().copied());
    }

    /// The innermost task's frame, ready for notes.
    fn rich_innermost(&self) -> Option<&'a Frame> {
        let frame = self.stack.innermost()?;
        if frame.is_plain() {
            self.make_rich(frame, 0, &[self.retold(frame.ids().named()).start(frame.start.get(), false)]);
        }
        Some(frame)
    }

    pub(super) fn retold(&self, named: Named) -> Retold {
        Retold { site: self.tables.labels.site_id(named.site), in_ticks: self.terms.in_ticks }
    }

    /// The innermost task with a frame was open, but nothing says who took the time.
    pub fn lose_time(&self, length: u64) {
        let too_deep = self.stack.too_deep.take();
        if let Some(frame) = self.rich_innermost() {
            frame.lost_time.add(length);
        }
        self.stack.too_deep.set(too_deep);
    }

    /// So much of the innermost task's time is neither its own nor lost.
    pub fn leave_out(&self, length: u64) {
        self.stack.top().inspect(|frame| frame.children.add(length));
    }

    /// Any mark that neither starts nor stops. Only a future's end is asked for its progress.
    pub fn other(&mut self, timed: Timed<'_>, progress: impl FnOnce() -> Progress<u64>) {
        let mark = timed.mark;
        let owner = match mark.kind() {
            MarkKind::Tag(owner) => return self.tag(timed, owner),
            MarkKind::Allocated(allocated) => {
                self.stack.top().inspect(|frame| self.count_allocated(frame, allocated));
                return;
            }
            MarkKind::Send(link) => return self.send(timed, link),
            MarkKind::Receive { link, adopts } => return self.receive(timed, link, adopts),
            MarkKind::Declare { id, repeats: false } => self.declare(mark, id),
            // The first one may be older than the totals.
            MarkKind::Declare { id, .. } if self.is_of_new_span(mark, id) => self.declare(mark, id),
            MarkKind::FutureEnd(ending) => {
                self.end_future(timed, progress(), ending);
                WorkId::NONE
            }
            MarkKind::Event => {
                let row = self.bank.rows.get_or_make(self.tables.labels.of_mark(mark).label.into());
                row.inspect(|row| row.events.add(1));
                WorkId::NONE
            }
            _ => WorkId::NONE,
        };
        self.attach_next_to(owner, timed);
    }

    #[inline(never)]
    pub(super) fn count_allocated(&self, frame: &Frame, Allocated { count, bytes }: Allocated) {
        let ids = frame.ids();
        let Some(row) = self.bank.rows.get_or_make(ids.named().label.into()).filter(|_| ids.node() != ROOT)
        else {
            return;
        };
        self.bank.has_allocations.set(1);
        for [counts, sizes] in [&row.allocated, &self.bank.allocated_in_nodes[usize::from(ids.node())]] {
            counts.add(count);
            sizes.add(bytes);
        }
    }

    fn attach_next_to(&self, future: WorkId, Timed { mark, position, .. }: Timed<'_>) {
        self.stack.elsewhere_at.set((position + mark.slots().len() as u64).0);
        self.stack.elsewhere_future.set(future.0);
    }

    fn tag(&self, timed: Timed<'_>, owner: TagOwner) {
        let Timed { mark, position, .. } = timed;
        let labels = &self.tables.labels;
        if owner == TagOwner::MarkBefore && self.stack.elsewhere_at.get() == position.0 {
            let id = WorkId(self.stack.elsewhere_future.get());
            if let Some(future) = (id != WorkId::NONE).then(|| self.futures.find(id)).flatten() {
                future.describe(mark.slots().iter().copied());
                if labels.is_error(mark) {
                    future.set(Pending { has_error: true, ..future.get() });
                }
            }
            return self.attach_next_to(id, timed);
        }
        let is_its_own = |frame: &&Frame| {
            owner != TagOwner::TaskOfSite || frame.ids().site() == labels.of_site(mark.site())
        };
        let Some(frame) = self.rich_innermost().filter(is_its_own) else {
            return self.attach_next_to(WorkId::NONE, timed);
        };
        let error = if labels.is_error(mark) { flag::HAS_ERROR } else { 0 };
        frame.flags.set(frame.flags.get() | flag::HAS_TAGS | error);
        self.note(frame, timed);
    }

    fn note(&self, frame: &Frame, Timed { mark, position, .. }: Timed<'_>) {
        self.stack.note(
            frame,
            (!mark.is_attached()).then(|| Slot::placing(position)),
            mark.slots().iter().copied(),
        );
    }

    fn is_of_new_span(&self, declaration: Mark<'_>, id: WorkId) -> bool {
        declaration.span_state().is_some() && self.futures.find(id).is_none_or(|known| !known.get().is_span)
    }

    /// Gives the id if the tags that follow are for the future's entry.
    fn declare(&self, mark: Mark<'_>, id: WorkId) -> WorkId {
        let named = self.tables.labels.of_mark(mark);
        let new = Pending { has_first_tags: true, ..Pending::new(named) };
        let Some(future) = self.futures.find(id).or_else(|| self.futures.add(id, new, self.terms.epoch))
        else {
            self.bank.untracked_polls.add(1);
            return WorkId::NONE;
        };
        let mut known = Pending { named, ..future.get() };
        let parts = mark.slots()[1..].iter().copied();
        if let Some(SpanState { version, visits, .. }) = mark.span_state() {
            // A thread that stays inside a span hands its marks over later than others that change it.
            if version < known.version {
                return WorkId::NONE;
            }
            known = Pending { is_span: true, version, visits, has_first_tags: true, ..known };
            future.forget_description();
            future.describe(parts.map(SpanState::as_retold));
        } else {
            future.describe(parts);
        }
        future.set(known);
        id
    }

    fn send(&self, timed: Timed<'_>, link: LinkEnd) {
        let Some(ids) = self.stack.top().map(Frame::ids) else { return };
        let key = Key::new(link, timed.mark.generation().unwrap_or(0));
        self.tables.links.send(key, Sent { time: timed.time, node: ids.node(), site: ids.site() });
        self.note_link(timed);
    }

    fn receive(&self, timed: Timed<'_>, link: LinkEnd, adopts: bool) {
        let Some(frame) = self.stack.top() else { return };
        let named = frame.ids().named();
        let key = Key::new(link, timed.mark.generation().unwrap_or(0));
        let sent = match self.tables.links.receive(key, timed.time) {
            Found::Sent(sent) => Some(sent),
            Found::Never => None,
            Found::Forgotten if link.id.is_nobodys() && !link.by_user => None,
            Found::Forgotten => {
                self.bank.unmatched_links.add(1);
                None
            }
        };
        if adopts && self.stack.innermost().is_some() {
            let node = self.tables.tree.child(sent.map_or(ROOT, |sent| sent.node), named.site);
            frame.ids.set(Ids::new(named, node).0);
        }
        if let Some(sent) = sent.filter(|sent| sent.time >= self.terms.cleared) {
            self.count_wait(sent, named, timed.time.saturating_sub(sent.time));
        }
        self.note_link(timed);
    }

    fn count_wait(&self, sent: Sent, receiver: Named, wait: u64) {
        let label = self.tables.labels.of_link(sent.site, receiver.site);
        let Some(row) = label.and_then(|label| self.bank.rows.get_or_make(label.into())) else {
            return self.bank.unmatched_links.add(1);
        };
        self.bank.count_length(row, wait);
        row.total.add(wait);
        row.bar.set(row.bar.get().max(wait.saturating_add(1)));
    }

    /// A task that links without end must leave room for its tags.
    fn note_link(&self, timed: Timed<'_>) {
        const MOST_NOTES: u64 = 24;
        let has_room = |frame: &&Frame| self.stack.notes_len.get() < frame.first_note.get() + MOST_NOTES;
        self.rich_innermost().filter(has_room).inspect(|frame| self.note(frame, timed));
    }
}
