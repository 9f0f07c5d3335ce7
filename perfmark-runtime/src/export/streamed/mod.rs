//! Writing a large trace's timeline straight from its chunks, in either Perfetto format.
//!
//! It remembers only what is open, so it differs from a trace in rows in two ways. What a slice learns
//! after its first child began is written with its end. And an arrow runs between two instants, since a
//! send's slice is long written by the time that the link is received.

mod shared;
mod turn;

use super::timeline::{ThreadTrack, Timeline};
use crate::chunk::{Progress, SiteTable, UNKNOWN_TASK_NAME};
use crate::codec::{self, Items, Part};
use crate::fold::{Pass, in_causal_order};
use crate::vocabulary::{Interval, Nanos, Position, Slot, Value};
use shared::Shared;
use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;
use turn::{TrackState, Turn};

#[derive(Clone)]
pub struct Name {
    /// That of its site, in the outline.
    pub label: Option<u32>,
    /// The whole name, unless it is the site's.
    pub text: Option<Rc<str>>,
}

#[derive(Clone, Copy)]
pub struct Args<'a> {
    /// Whole marks.
    tags: &'a [Slot],
    sites: &'a SiteTable,
    notes: &'a [(&'static str, Value<'static>)],
}

impl<'a> Args<'a> {
    pub fn of_notes(notes: &'a [(&'static str, Value<'static>)], sites: &'a SiteTable) -> Self {
        Self { tags: &[], sites, notes }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.tags.is_empty() && self.notes.is_empty()
    }

    #[cfg(feature = "json")]
    pub fn emptied(self) -> Self {
        Self { tags: &[], notes: &[], ..self }
    }

    pub fn for_each(self, mut visit: impl FnMut(&str, Value<'_>)) {
        let (mut key, mut text) = (String::new(), String::new());
        for (_, mark) in Items::new(Position(0), self.tags).marks() {
            let mut give = |key: &str, value: codec::EncodedValue<'_>| {
                text.clear();
                match value.decode(&mut text) {
                    Value::F32(number) => {
                        visit(key, Value::F64(number.to_string().parse().unwrap_or(number.into())))
                    }
                    value => visit(key, value),
                }
            };
            let of_site = self.sites.get(mark.site()).and_then(|site| site.0.keys.get(mark.key_index()));
            match mark.value() {
                Some(value) => give(
                    of_site
                        .map(String::as_str)
                        .or(mark.text(Part::Key, &mut key))
                        .unwrap_or(UNKNOWN_TASK_NAME),
                    value,
                ),
                None => {
                    let parts = [("tag", Part::TagName), ("id", Part::TagId)].into_iter();
                    parts
                        .filter_map(|(key, part)| Some((key, mark.part(part)?)))
                        .for_each(|(key, value)| give(key, value));
                }
            }
        }
        self.notes.iter().for_each(|&(key, value)| visit(key, value));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Begin,
    End,
    Instant,
}

/// A format. Times are the trace's.
pub trait Output {
    /// What follows is on this thread, unless it says otherwise.
    fn switch_to(&mut self, thread: &ThreadTrack);
    /// Nothing more of it will come.
    fn end_thread(&mut self, thread: &ThreadTrack);
    fn slice(&mut self, phase: Phase, time: Nanos, name: &Name, args: Args<'_>);
    fn counter(&mut self, process: usize, time: Nanos, label: u32, value: Value<'_>);
    /// It ends on the present thread.
    fn arrow(&mut self, id: u64, from: (&ThreadTrack, Nanos), to: (&ThreadTrack, Nanos));
    /// A whole future. They come roughly in the order of their ends.
    fn span(&mut self, process: usize, time: Interval, name: &Name, args: Args<'_>);
    fn buffer(&mut self) -> &mut Vec<u8>;
}

/// The timeline is an outline's.
pub fn write(
    timeline: &Timeline<'_>,
    out: &mut impl Output,
    writer: &mut dyn Write,
    progress: Progress<'_>,
) -> io::Result<()> {
    let model = timeline.model;
    let (mut first_track, mut first_label, mut arrows) = (0, 0, 0);
    for (process, recording) in model.recordings.iter().enumerate() {
        let shared = Shared {
            timeline,
            out: &mut *out,
            sites: &recording.sites,
            shift: model.shifts[process],
            process,
            first_label,
            futures: HashMap::new(),
            new_tag_slots: 0,
            sends: Default::default(),
            arrows,
        };
        let mut walk = Walk { shared, writer, first_track, tracks: HashMap::new() };
        in_causal_order(recording, &mut walk, progress)?;
        walk.shared.give_up_futures(Nanos::MAX, Some(model.shifts[process].apply(recording.read_at())));
        arrows = walk.shared.arrows;
        first_track += recording.tracks.len();
        first_label += recording.sites.0.len() as u32;
    }
    Ok(())
}

struct Walk<'a, O> {
    shared: Shared<'a, O>,
    writer: &'a mut dyn Write,
    first_track: usize,
    /// Those that have begun and not ended.
    tracks: HashMap<usize, TrackState>,
}

impl<'a, O: Output> Walk<'a, O> {
    /// `None` for a track that has no marks and no losses.
    fn thread(&self, index: usize) -> Option<&'a ThreadTrack> {
        let threads = &self.shared.timeline.threads;
        threads
            .binary_search_by_key(&(self.first_track + index), |thread| thread.track)
            .ok()
            .map(|found| &threads[found])
    }
}

impl<'a, O: Output> Pass for Walk<'a, O> {
    type Visitor<'b>
        = Turn<'a, 'b, O>
    where
        Self: 'b;

    fn visitor(&mut self, index: usize) -> io::Result<Turn<'a, '_, O>> {
        let thread = self.thread(index).inspect(|thread| self.shared.out.switch_to(thread));
        Ok(Turn { shared: &mut self.shared, track: self.tracks.entry(index).or_default(), thread })
    }

    fn after_turn(&mut self, index: usize, has_ended: bool) -> io::Result<()> {
        if has_ended {
            self.visitor(index)?.settle(&[]);
            self.thread(index).inspect(|thread| self.shared.out.end_thread(thread));
            self.tracks.remove(&index);
        }
        super::drain_if_full(self.shared.out.buffer(), self.writer)
    }
}
