//! Reading chunks as marks, each with its position and its time in nanoseconds.

use super::timebase::Converter;
use super::{Chunk, OlderGroup, Run, Timebase};
use crate::codec::{Item, Items, Mark, MarkKind, Progress, Stamp};
use crate::vocabulary::{Nanos, Position, Slot};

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

#[inline(always)]
fn convert(stamp: Stamp, converter: &mut Converter) -> Nanos {
    match stamp {
        Stamp::Ticks(ticks) => converter.next(ticks),
        Stamp::Nanos(nanos) => nanos,
    }
}

#[inline(always)]
fn place(items: Items<'_>, converter: &mut Converter, mut visit: impl FnMut(Placed<'_>)) {
    let mut time = Nanos::ZERO;
    items.visit(
        #[inline(always)]
        |position, item| {
            if let Item::Mark(mark) = item {
                if let Some(stamp) = mark.stamp() {
                    time = convert(stamp, converter);
                }
                visit(Placed { mark, position, time, converter });
            }
        },
    );
}
