//! Folding all tracks of a process side by side, with memory for only a chunk of each. A visitor then sees
//! a future's polls in their order, and a send before its receives.

use super::{Fold, Visitor};
use crate::chunk::{OpenChunk, Placed, Progress, Reader, Recording, Run, Sink, Track};
use crate::vocabulary::{Interval, Nanos, Slot};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

/// So many tracks keep their chunk unpacked while they wait for their turn.
const MOST_UNPACKED: usize = 128;

/// Tracks are given by their index in the recording.
pub trait Pass {
    type Visitor<'a>: Visitor<Task = ()>
    where
        Self: 'a;

    /// For the track's next marks.
    fn visitor(&mut self, track: usize) -> io::Result<Self::Visitor<'_>>;
    /// Comes after each visitor, which has had at most a chunk.
    fn after_turn(&mut self, track: usize, has_ended: bool) -> io::Result<()>;
}

pub fn in_causal_order(
    recording: &Recording,
    pass: &mut impl Pass,
    progress: Progress<'_>,
) -> io::Result<()> {
    let begins = |track: &Track| {
        track.chunks.first().map_or(Nanos::ZERO, |first| recording.timebase.at(first.anchors[0]))
    };
    let mut turns: BinaryHeap<_> = recording.tracks.iter().map(begins).zip(0..).map(Reverse).collect();
    let mut cursors: Vec<Option<Box<Cursor<'_>>>> = recording.tracks.iter().map(|_| None).collect();
    let mut shared =
        Shared { reader: Reader::new(recording.timebase), spare: Vec::new(), unpacked: 0, progress };
    while let Some(Reverse((_, index))) = turns.pop() {
        let track: &Track = &recording.tracks[index];
        let cursor = cursors[index].get_or_insert_with(|| Box::new(Cursor::new(track)));
        let limit = turns.peek().map_or(Nanos::MAX, |Reverse((time, _))| *time);
        let mut visitor = pass.visitor(index)?;
        let next_turn = cursor.advance(limit, &mut shared, &mut visitor);
        match next_turn {
            Some(time) => turns.push(Reverse((time, index))),
            None => {
                cursor.fold.end_track(track, recording.read_at(), &mut visitor);
                cursors[index] = None;
            }
        }
        drop(visitor);
        pass.after_turn(index, next_turn.is_none())?;
    }
    Ok(())
}

struct Shared<'a> {
    reader: Reader,
    spare: Vec<Slot>,
    /// Tracks that wait in the middle of a chunk.
    unpacked: usize,
    progress: Progress<'a>,
}

struct Folding<'a, V> {
    fold: &'a mut Fold<()>,
    visitor: &'a mut V,
}

impl<V: Visitor<Task = ()>> Sink for Folding<'_, V> {
    #[inline(always)]
    fn mark(&mut self, mark: Placed<'_>) {
        self.fold.mark(mark, self.visitor);
    }

    #[inline(always)]
    fn leaf(&mut self, start: Slot, time: Interval) -> bool {
        self.fold.leaf(start, time, self.visitor)
    }
}

struct Cursor<'a> {
    fold: Fold<()>,
    /// Those that are still to come, the next one last.
    runs: Vec<Run<'a>>,
    /// The index of that run's chunk that is being read, or will be next.
    chunk: usize,
    open: Option<OpenChunk<'a>>,
}

impl<'a> Cursor<'a> {
    fn new(track: &'a Track) -> Self {
        let mut runs: Vec<Run<'a>> = track.runs().collect();
        runs.reverse();
        Self { fold: Fold::new(), runs, chunk: 0, open: None }
    }

    /// Goes on until another track may have to come first. Gives the time of its next turn, if it has one.
    fn advance(
        &mut self,
        limit: Nanos,
        shared: &mut Shared<'_>,
        visitor: &mut impl Visitor<Task = ()>,
    ) -> Option<Nanos> {
        let run = *self.runs.last()?;
        let chunk = &run.chunks[self.chunk];
        shared.unpacked -= usize::from(self.open.is_some());
        let open = self.open.get_or_insert_with(|| {
            let from = self.chunk.checked_sub(1).map_or(chunk.start, |before| run.chunks[before].end());
            if self.chunk == 0 {
                self.fold.resume(run, &mut shared.reader, visitor);
            }
            self.fold.enter(chunk, from, visitor);
            OpenChunk::new(chunk, from, *shared.reader.timebase(), std::mem::take(&mut shared.spare))
        });
        let pause = open.read_until(limit, &mut Folding { fold: &mut self.fold, visitor });
        if pause.is_some() {
            shared.unpacked += 1;
            if shared.unpacked > MOST_UNPACKED {
                drop(open.take_slots());
            }
            return pause;
        }
        shared.spare = open.take_slots();
        (shared.progress)(chunk.len);
        self.open = None;
        self.chunk = (self.chunk + 1) % run.chunks.len();
        if self.chunk > 0 {
            return Some(self.fold.time());
        }
        let last_mark = self.fold.time();
        self.fold.end_run(run, &shared.reader);
        self.runs.pop();
        self.runs.last().map(|_| last_mark)
    }
}
