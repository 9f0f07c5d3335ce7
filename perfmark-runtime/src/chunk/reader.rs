//! Reading chunks as marks, each with its position and its time in nanoseconds.

use super::timebase::Converter;
use super::{Chunk, OlderGroup, Run, Timebase};
use crate::codec::{ContextMark, Item, Items, Mark, MarkKind, Progress, Stamp, Wake};
use crate::vocabulary::{Interval, Nanos, Position, Slot, Ticks};

/// A mark in its track.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub mark: Mark<'a>,
    pub position: Position,
    /// For a mark without a time, that of the mark before it.
    pub time: Nanos,
    converter: &'a Converter,
}

impl<'a> Placed<'a> {
    /// Another mark in its place.
    pub fn with_mark(self, mark: Mark<'a>) -> Self {
        Self { mark, ..self }
    }

    /// Its time, unless it has none of its own.
    pub fn own_time(&self) -> Option<Nanos> {
        let is_link = matches!(self.mark.kind(), MarkKind::Send(_) | MarkKind::Receive { .. });
        // Those are written at 0, and happen at the time of the mark before or after them.
        let takes_time = is_link || self.mark.kind() == MarkKind::LostStart;
        self.mark.stamp().map(|_| self.time).filter(|time| !(takes_time && time.is_zero()))
    }

    /// What a poll says of the wake before it.
    #[inline(always)]
    pub fn wake(&self) -> Option<Wake<Nanos>> {
        let Wake { time, track } = self.mark.wake()?;
        Some(Wake { time: time.map(|ticks| self.converter.at(ticks).min(self.time)), track })
    }

    pub fn context(&self) -> Option<ContextMark<Nanos>> {
        let ContextMark { role, ids, time } = self.mark.context()?;
        Some(ContextMark { role, ids, time: self.converter.at(time) })
    }

    /// What a poll, or a future's end, says of the polls before it.
    pub fn progress(&self) -> Progress<Nanos> {
        let Progress { id, polls, first_poll, busy } = self.mark.progress();
        let first_poll = match first_poll {
            Stamp::Ticks(ticks) => self.converter.at(ticks),
            Stamp::Nanos(nanos) => nanos,
        };
        let busy = match busy {
            Stamp::Ticks(ticks) => self.converter.length(ticks),
            Stamp::Nanos(nanos) => nanos,
        };
        Progress { id, polls, first_poll: first_poll.min(self.time), busy }
    }
}

/// Reads the chunks of one process.
pub struct Reader {
    timebase: Timebase,
    slots: Vec<Slot>,
}

impl Reader {
    pub fn new(timebase: Timebase) -> Self {
        Self { timebase, slots: Vec::new() }
    }

    pub fn timebase(&self) -> &Timebase {
        &self.timebase
    }

    /// Visits a chunk's marks from position `from` on.
    #[inline(always)]
    pub fn read(&mut self, chunk: &Chunk, from: Position, visit: impl FnMut(Placed<'_>)) {
        let mut converter = Converter::new(self.timebase, chunk.anchors);
        place(chunk.items_from(from, &mut self.slots), &mut converter, visit);
    }

    /// Visits each mark of a run once.
    pub fn read_run(&mut self, run: Run<'_>, mut visit: impl FnMut(Placed<'_>)) {
        run.pieces().for_each(|(chunk, from)| self.read(chunk, from, &mut visit));
    }

    /// Visits the marks of groups from before a run.
    pub fn read_older(&self, run: Run<'_>, groups: &[OlderGroup], mut visit: impl FnMut(Placed<'_>)) {
        let mut converter = Converter::new(self.timebase, [run.track.about.began, run.first().anchors[1]]);
        for group in groups {
            place(Items::new(group.position, &group.slots), &mut converter, &mut visit);
        }
    }

    /// Visits marks that stand in no track, and have no time.
    pub fn read_loose(&self, slots: &[Slot], visit: impl FnMut(Placed<'_>)) {
        let mut converter = Converter::new(self.timebase, [self.timebase.latest; 2]);
        place(Items::new(Position(0), slots), &mut converter, visit);
    }

    /// The time of a run's first mark that has one.
    pub fn first_time(&mut self, run: Run<'_>) -> Option<Nanos> {
        run.chunks.iter().find_map(|chunk| {
            let mut converter = Converter::new(self.timebase, chunk.anchors);
            let mut time_of = |(position, mark): (Position, Mark<'_>)| {
                let time = convert(mark.stamp()?, &mut converter);
                Placed { mark, position, time, converter: &converter }.own_time()
            };
            // It is nearly always the first mark, so the whole chunk is seldom unpacked.
            let beginning = Chunk { len: chunk.len.min(16), ..chunk.clone() };
            let found = beginning.items_from(chunk.start, &mut self.slots).marks().find_map(&mut time_of);
            found.or_else(|| chunk.items_from(chunk.start, &mut self.slots).marks().find_map(&mut time_of))
        })
    }
}

/// What an [`OpenChunk`] is read into.
pub trait Sink {
    fn mark(&mut self, mark: Placed<'_>);
    /// A plain task without children. If it returns false, the start and the stop come as marks.
    fn leaf(&mut self, start: Slot, time: Interval) -> bool;
}

/// A chunk that is read bit by bit.
pub struct OpenChunk<'a> {
    chunk: &'a Chunk,
    next: Position,
    converter: Converter,
    /// All of the chunk's, or none.
    slots: Vec<Slot>,
}

impl<'a> OpenChunk<'a> {
    /// It begins at position `from`, and unpacks into `spare`.
    pub fn new(chunk: &'a Chunk, from: Position, timebase: Timebase, mut spare: Vec<Slot>) -> Self {
        chunk.slots_from(from, &mut spare);
        let converter = Converter::new(timebase, chunk.anchors);
        Self { chunk, next: from.max(chunk.start), converter, slots: spare }
    }

    /// Visits its marks up to the first one after `limit` that takes over another track's work. It gives
    /// the time of that one, or `None` at the chunk's end.
    #[inline(always)]
    pub fn read_until(&mut self, limit: Nanos, sink: &mut impl Sink) -> Option<Nanos> {
        if self.slots.is_empty() {
            self.chunk.slots_from(self.next, &mut self.slots);
        }
        let rest = self.slots.get(self.next.since(self.chunk.start) as usize..).unwrap_or_default();
        let pause = if limit == Nanos::MAX { None } else { first_taking_over(rest, limit, self.converter) };
        let len = pause.map_or(rest.len(), |(index, _)| index);
        place_with_leaves(Items::new(self.next, &rest[..len]), &mut self.converter, sink);
        self.next += len as u64;
        pause.map(|(_, time)| time)
    }

    /// Gives up its memory. It unpacks again if it is read further.
    pub fn take_slots(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.slots)
    }
}

fn first_taking_over(slots: &[Slot], limit: Nanos, mut converter: Converter) -> Option<(usize, Nanos)> {
    let mut index = 0;
    loop {
        index += slots
            .get(index..)?
            .iter()
            .position(|slot| slot.takes_over_work() || slot.as_restatement().is_some())?;
        let copied = slots[index].as_restatement().map(|(_, len)| len as usize);
        let stamp = Mark::of(&slots[index..=index]).stamp();
        match stamp.map(|stamp| convert(stamp, &mut converter)) {
            Some(time) if time > limit => return Some((index, time)),
            _ => index = index.saturating_add(1).saturating_add(copied.unwrap_or(0)),
        }
    }
}

#[inline(always)]
fn convert(stamp: Stamp, converter: &mut Converter) -> Nanos {
    match stamp {
        Stamp::Ticks(ticks) => converter.next(ticks),
        Stamp::Nanos(nanos) => nanos,
    }
}

#[inline(always)]
#[expect(clippy::redundant_closure, reason = "a call through `&mut` would not be inlined")]
fn place(items: Items<'_>, converter: &mut Converter, mut visit: impl FnMut(Placed<'_>)) {
    let mut time = Nanos::ZERO;
    items.visit(
        #[inline(always)]
        |position, item| {
            place_one(
                position,
                item,
                &mut time,
                converter,
                #[inline(always)]
                |mark| visit(mark),
            )
        },
    );
}

#[inline(always)]
fn place_with_leaves(mut items: Items<'_>, converter: &mut Converter, sink: &mut impl Sink) {
    let mut time = Nanos::ZERO;
    loop {
        if converter.is_steady() {
            items.take_leaves(
                #[inline(always)]
                |start, stop| {
                    let (from, until) = (converter.at(Ticks(start.body)), converter.at(Ticks(stop.body)));
                    time = until;
                    sink.leaf(start, Interval { from, until })
                },
            );
        }
        let goes_on = items.visit_one(
            #[inline(always)]
            |position, item| {
                place_one(
                    position,
                    item,
                    &mut time,
                    converter,
                    #[inline(always)]
                    |mark| sink.mark(mark),
                );
            },
        );
        if !goes_on {
            return;
        }
    }
}

/// `time` is that of the latest mark that had one.
#[inline(always)]
fn place_one(
    position: Position,
    item: Item<'_>,
    time: &mut Nanos,
    converter: &mut Converter,
    visit: impl FnOnce(Placed<'_>),
) {
    if let Item::Mark(mark) = item {
        if let Some(stamp) = mark.stamp() {
            *time = convert(stamp, converter);
        }
        visit(Placed { mark, position, time: *time, converter });
    }
}
