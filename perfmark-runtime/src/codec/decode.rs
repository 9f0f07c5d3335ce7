//! Slots to typed marks. Any slots decode to something, so the input need not be trusted.

use super::layout::{KIND_AND_FLAGS, ending_of, flag, is_timed, kind, part};
use super::{EncodedValue, LinkEnd, Progress, Stamp, Wake, Yielded};
use crate::vocabulary::{
    Allocated, Anchor, Ending, Nanos, Position, ShortId, SiteId, Slot, Ticks, TrackId, WorkId,
};

/// What stands next in a track.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Mark(Mark<'a>),
    Checkpoint(Checkpoint),
    /// A checkpoint's copy of the group at `origin`. It has at least one slot.
    Restated {
        origin: Position,
        group: &'a [Slot],
    },
    /// A task is open at `origin`, but the checkpoint had no room for it or for the tasks inside it.
    NotRestated {
        origin: Position,
        is_poll: bool,
    },
    /// A slot of a later release that is no mark, or the rest of something whose start is missing.
    Other,
}

#[derive(Clone, Copy)]
pub struct Checkpoint {
    /// How many marks the track has before it.
    pub marks: u64,
    pub time: Anchor,
}

/// The items of some slots, each with its position.
#[derive(Clone)]
pub struct Items<'a> {
    slots: &'a [Slot],
    position: Position,
}

impl<'a> Items<'a> {
    pub fn new(first: Position, slots: &'a [Slot]) -> Self {
        Self { slots, position: first }
    }

    /// Without checkpoints and their copies.
    pub fn marks(self) -> impl Iterator<Item = (Position, Mark<'a>)> + Clone {
        self.filter_map(|(position, item)| match item {
            Item::Mark(mark) => Some((position, mark)),
            _ => None,
        })
    }

    /// Like `for_each`, but faster. Most marks are a macro's start or stop of one slot. `visit` is
    /// inlined for each of those two, and the compiler leaves out what it does for other marks.
    #[inline(always)]
    #[expect(clippy::redundant_closure, reason = "a call through `&mut` would not be inlined")]
    pub fn visit(mut self, mut visit: impl FnMut(Position, Item<'_>)) {
        while self.visit_one(
            #[inline(always)]
            |position, item| visit(position, item),
        ) {}
    }

    /// It returns false at the end.
    #[inline(always)]
    pub fn visit_one(&mut self, visit: impl FnOnce(Position, Item<'_>)) -> bool {
        let position = self.position;
        let bare_kind = match *self.slots {
            [first, next, ..] if !next.continues_mark() => Some((first, first.head & KIND_AND_FLAGS)),
            _ => None,
        };
        match bare_kind {
            Some((first, PLAIN_START)) => visit(position, self.take_plain(first, PLAIN_START)),
            Some((first, PLAIN_STOP)) => visit(position, self.take_plain(first, PLAIN_STOP)),
            _ => match self.next() {
                Some((position, item)) => visit(position, item),
                None => return false,
            },
        }
        true
    }

    /// Takes plain tasks without children, each a start and its stop, for as long as `accept` does.
    #[inline(always)]
    pub fn take_leaves(&mut self, mut accept: impl FnMut(Slot, Slot) -> bool) {
        while let [start, stop, next, ..] = *self.slots
            && start.head & KIND_AND_FLAGS == PLAIN_START
            && stop.head == start.head_of_stop(self.position)
            && !next.continues_group()
            && accept(start, stop)
        {
            self.take_slots(2);
        }
    }

    /// It writes the kind and the flags into the head again, since only then does the compiler know them.
    #[inline(always)]
    fn take_plain(&mut self, first: Slot, kind_and_flags: u64) -> Item<'a> {
        let first = Slot { head: first.head & !KIND_AND_FLAGS | kind_and_flags, ..first };
        Item::Mark(Mark { first, slots: self.take_slots(1) })
    }

    #[inline(always)]
    fn take_slots(&mut self, count: usize) -> &'a [Slot] {
        let (taken, rest) = self.slots.split_at(count.min(self.slots.len()));
        self.slots = rest;
        self.position += taken.len() as u64;
        taken
    }
}

const PLAIN_START: u64 = kind::START as u64;
const PLAIN_STOP: u64 = kind::STOP as u64;

impl<'a> Iterator for Items<'a> {
    type Item = (Position, Item<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&first, rest) = self.slots.split_first()?;
        let position = self.position;
        if let Some((origin, len)) = first.as_restatement() {
            let group = &self.take_slots(1 + len.min(rest.len() as u64) as usize)[1..];
            let item = match len {
                0 => Item::NotRestated { origin, is_poll: first.stands_for_poll() },
                _ if group.len() as u64 == len => Item::Restated { origin, group },
                _ => Item::Other,
            };
            return Some((position, item));
        }
        let slots = self.take_slots(1 + rest.iter().take_while(|slot| slot.continues_mark()).count());
        let item = match *slots {
            _ if first.is_mark() => Item::Mark(Mark { first, slots }),
            [_, ticks, nanos, ..] if first.is_checkpoint() => Item::Checkpoint(Checkpoint {
                marks: first.body,
                time: Anchor::from_words([ticks.body, nanos.body]),
            }),
            _ => Item::Other,
        };
        Some((position, item))
    }
}

impl Slot {
    /// If it announces a copy: where the group was first written, and how many slots follow.
    #[inline(always)]
    pub fn as_restatement(self) -> Option<(Position, u64)> {
        (self.kind() == kind::RESTATE).then_some((Position(self.body), self.aux().into()))
    }

    /// Whether it begins a poll, or says that there was no room to restate one.
    #[inline(always)]
    pub fn stands_for_poll(self) -> bool {
        self.kind() == kind::POLL || self.kind() == kind::RESTATE && self.has(flag::RESTATE_OF_POLL)
    }

    /// Whether it begins a tag.
    pub fn is_tag(self) -> bool {
        self.kind() == kind::TAG
    }

    pub fn declares(self, id: WorkId) -> bool {
        self.kind() == kind::DECLARE && self.body == id.0
    }
}

/// One thing that was recorded: a view of its slots.
#[derive(Clone, Copy)]
pub struct Mark<'a> {
    /// A copy of `slots[0]`, which the compiler can keep in registers.
    pub(super) first: Slot,
    slots: &'a [Slot],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    Start,
    /// A start that was made up, since the true one is lost.
    LostStart,
    /// `follows` says that the future has an earlier mark.
    Poll {
        follows: bool,
    },
    Stop(Ending),
    Event,
    Counter,
    Tag(TagOwner),
    Send(LinkEnd),
    /// `adopts` gives the task to the sender.
    Receive {
        link: LinkEnd,
        adopts: bool,
    },
    Declare {
        id: WorkId,
        repeats: bool,
    },
    /// Without an ending, the future was cancelled.
    FutureEnd(Option<Ending>),
    /// By the innermost task.
    Allocated(Allocated),
    /// [`Mark::context`] tells the rest.
    Context,
    /// By the innermost task, which is a poll of a stream.
    Yielded(Yielded),
    /// Of a later release.
    Unknown,
}

/// What a tag belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagOwner {
    MarkBefore,
    InnermostTask,
    /// The innermost task, if that has the tag's site.
    TaskOfSite,
}

/// How a stop names its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closes {
    /// By the low half of its position.
    StartAt(u32),
    PollOf(ShortId),
    InnermostWithoutSite,
}

/// The fields that a mark may have after its first slot.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Part {
    Name = part::NAME,
    SubName = part::SUB_NAME,
    TagName = part::TAG_NAME,
    TagId = part::TAG_ID,
    Key = part::KEY,
    TraceState = part::TRACE_STATE,
}

impl<'a> Mark<'a> {
    /// The mark that these slots are. There is at least one.
    #[inline(always)]
    pub fn of(slots: &'a [Slot]) -> Self {
        Self { first: slots[0], slots }
    }

    #[inline(always)]
    pub fn slots(self) -> &'a [Slot] {
        self.slots
    }

    #[inline(always)]
    pub fn first_slot(self) -> Slot {
        self.first
    }

    #[inline(always)]
    pub fn kind(self) -> MarkKind {
        let first = self.first;
        match first.kind() {
            kind::START if first.has(flag::START_IS_LOST) => MarkKind::LostStart,
            kind::START => MarkKind::Start,
            kind::STOP..=kind::RAW_STOP => MarkKind::Stop(ending_of(first.kind())),
            kind::POLL => MarkKind::Poll { follows: first.has(flag::POLL_FOLLOWS) },
            kind::EVENT => MarkKind::Event,
            kind::COUNTER => MarkKind::Counter,
            kind::TAG if !EncodedValue(self.slots).is_known() => MarkKind::Unknown,
            kind::TAG if first.has(flag::ATTACHED) => MarkKind::Tag(TagOwner::MarkBefore),
            kind::TAG if first.has(flag::TAG_OF_SITE) => MarkKind::Tag(TagOwner::TaskOfSite),
            kind::TAG => MarkKind::Tag(TagOwner::InnermostTask),
            kind::SEND => MarkKind::Send(self.link()),
            kind::RECEIVE => MarkKind::Receive { link: self.link(), adopts: first.has(flag::RECEIVE_ADOPTS) },
            kind::DECLARE => {
                MarkKind::Declare { id: WorkId(first.body), repeats: first.has(flag::DECLARE_REPEATS) }
            }
            kind::FUTURE_END => {
                MarkKind::FutureEnd(self.number(part::ENDING).map(|kind| ending_of(kind as u8)))
            }
            kind::CONTEXT if self.context().is_some() => MarkKind::Context,
            kind::YIELDED => MarkKind::Yielded(Yielded::of(first)),
            _ => first.as_allocated().map_or(MarkKind::Unknown, MarkKind::Allocated),
        }
    }

    /// Whether it begins a slice: a start, made up or not, or a poll.
    #[inline(always)]
    pub fn opens(self) -> bool {
        matches!(self.first.kind(), kind::START | kind::POLL)
    }

    /// Whether it is a poll of a future that has an earlier mark.
    #[inline(always)]
    pub fn follows(self) -> bool {
        self.first.kind() == kind::POLL && self.first.has(flag::POLL_FOLLOWS)
    }

    /// What it closes, if it is a stop.
    #[inline(always)]
    pub fn closes(self) -> Option<Closes> {
        let first = self.first;
        Some(match first.kind() {
            kind::STOP..=kind::STOP_PENDING if first.has(flag::STOP_OF_POLL) => {
                Closes::PollOf(ShortId(first.aux()))
            }
            kind::STOP..=kind::STOP_PENDING => Closes::StartAt(first.aux()),
            kind::RAW_STOP => match self.number(part::START) {
                Some(start) => Closes::StartAt(start as u32),
                None => Closes::InnermostWithoutSite,
            },
            _ => return None,
        })
    }

    /// The future, if this is a poll, or the lost start of one.
    #[inline(always)]
    pub fn polled(self) -> Option<ShortId> {
        match self.kind() {
            MarkKind::Poll { .. } => Some(WorkId(self.second().body).short()),
            MarkKind::LostStart => self.number(part::FUTURE).map(|id| ShortId(id as u32)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn site(self) -> SiteId {
        self.first.site()
    }

    /// Tags and declarations have no time.
    #[inline(always)]
    pub fn stamp(self) -> Option<Stamp> {
        is_timed(self.first.kind()).then(|| self.in_unit(self.first.body))
    }

    /// A macro's stops and tags do not say.
    pub fn generation(self) -> Option<u32> {
        match self.first.kind() {
            kind::STOP..=kind::STOP_PENDING | kind::TAG => {
                self.number(part::GENERATION).map(|own| own as u32)
            }
            _ => Some(self.first.aux()),
        }
    }

    /// Whether it belongs to the mark before it, rather than to the innermost task.
    #[inline(always)]
    pub fn is_attached(self) -> bool {
        self.first.has(flag::ATTACHED)
    }

    /// Whether it has nothing but its first slot.
    #[inline(always)]
    pub fn is_bare(self) -> bool {
        self.slots.len() == 1
    }

    #[inline(always)]
    pub fn has_parts(self) -> bool {
        self.slots.iter().any(|slot| slot.kind() == kind::PART)
    }

    /// What a poll, or a future's end, says of the polls before it.
    #[inline]
    pub fn progress(self) -> Progress<Stamp> {
        let times = self.slots.get(2).filter(|slot| slot.kind() == kind::MORE);
        Progress {
            id: WorkId(self.second().body),
            polls: self.second().narrow(),
            first_poll: self.in_unit(times.map_or(self.first.body, |slot| slot.body)),
            busy: self.in_unit(times.map_or(0, |slot| slot.narrow())),
        }
    }

    /// What a later poll says of the wake before it, if its waker was watched.
    #[inline(always)]
    pub fn wake(self) -> Option<Wake<Ticks>> {
        let slot = self.slots.get(3).filter(|slot| self.first.is_poll_in_ticks() && slot.is_more())?;
        Some(Wake { time: (slot.body != 0).then_some(Ticks(slot.body)), track: TrackId(slot.narrow()) })
    }

    /// A macro's tag has its key at this index among its site's.
    #[inline(always)]
    pub fn key_index(self) -> usize {
        self.first.key().into()
    }

    /// The value of a counter, or of a tag that has a key.
    #[inline(always)]
    pub fn value(self) -> Option<EncodedValue<'a>> {
        if !self.first.is_tag() {
            return self.find(part::VALUE);
        }
        let has_key = self.site() != SiteId::NONE || self.part(Part::Key).is_some();
        has_key.then_some(EncodedValue(self.slots))
    }

    #[inline]
    pub fn part(self, part: Part) -> Option<EncodedValue<'a>> {
        self.find(part as u8)
    }

    /// A part that is text. It is decoded into `scratch`.
    pub fn text(self, part: Part, scratch: &mut String) -> Option<&str> {
        scratch.clear();
        self.part(part)?.decode(scratch).as_str()
    }

    #[inline]
    fn find(self, key: u8) -> Option<EncodedValue<'a>> {
        let at = self.slots.iter().position(|slot| slot.kind() == kind::PART && slot.key() == key)?;
        Some(EncodedValue(&self.slots[at..]))
    }

    pub(super) fn number(self, key: u8) -> Option<u64> {
        self.find(key).map(|value| value.0[0].body)
    }

    #[inline(always)]
    fn second(self) -> Slot {
        self.slots.get(1).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn link(self) -> LinkEnd {
        LinkEnd { id: WorkId(self.second().body), by_user: self.second().narrow() & 1 != 0 }
    }

    #[inline(always)]
    fn in_unit(self, time: u64) -> Stamp {
        if self.first.has(flag::NANOS) { Stamp::Nanos(Nanos(time)) } else { Stamp::Ticks(Ticks(time)) }
    }
}
