//! The marks of one thread or recorder.

use super::mark::Place;
use super::{Mark, MarkListBuilder, Storage};
use crate::chunk::{Placed, Reader, Reading, Recording, Timebase, Track};
use crate::codec::MarkKind;
use crate::store::{Reach, describe_process};
use crate::trace::Trace;
use crate::vocabulary::{Nanos, Slot};
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The marks of one thread or recorder, oldest first.
///
/// If the ring has lapped, it begins with the starts and tags of the tasks that were open at its
/// oldest surviving mark.
#[derive(Clone)]
pub struct MarkList {
    pub(super) track: Track,
    pub(super) timebase: Timebase,
    /// Made when the first mark is asked for.
    unpacked: Arc<OnceLock<Unpacked>>,
}

#[derive(Default)]
struct Unpacked {
    slots: Vec<Slot>,
    marks: Vec<(Range<usize>, Place)>,
    overwritten: u64,
}

impl MarkList {
    /// Starts a list by hand, for a track of this name.
    pub fn builder(name: &str) -> MarkListBuilder {
        MarkListBuilder::new(name)
    }

    /// The marks.
    pub fn iter(&self) -> impl Iterator<Item = Mark<'_>> {
        let Unpacked { slots, marks, .. } = self.unpacked();
        marks
            .iter()
            .map(|(range, place)| Mark::new(Cow::Borrowed(&slots[range.clone()]), &self.track.sites, *place))
    }

    /// The number of marks.
    pub fn len(&self) -> usize {
        self.unpacked().marks.len()
    }

    /// Whether it has no mark.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of the thread or recorder. It may be empty.
    pub fn thread_name(&self) -> &str {
        &self.track.about.name
    }

    /// The operating system's id of the thread, if this is one.
    pub fn thread_id(&self) -> Option<u64> {
        Some(self.track.about.thread_id).filter(|&id| id != 0)
    }

    /// Tells the recorders of one process apart. Unlike a thread id, it is never used again.
    pub fn recorder_id(&self) -> u64 {
        self.track.about.id.0
    }

    /// How many marks were overwritten or dropped.
    pub fn lost_marks(&self) -> u64 {
        self.unpacked().overwritten.saturating_add(self.track.about.dropped)
    }

    pub(super) fn new(track: Track, timebase: Timebase) -> Self {
        Self { track, timebase, unpacked: Arc::default() }
    }

    pub(super) fn all_of(recording: Recording) -> Vec<Self> {
        let without_holes = |mut track: Track| {
            // A history can have a hole, which a list has no way to show.
            let last_run = track.runs().last().map_or(0, |run| run.chunks.len());
            track.chunks.drain(..track.chunks.len() - last_run);
            Self::new(track, recording.timebase)
        };
        recording.tracks.into_iter().map(without_holes).collect()
    }

    fn unpacked(&self) -> &Unpacked {
        self.unpacked.get_or_init(|| Unpacked::of(&self.track, self.timebase))
    }
}

impl Unpacked {
    fn of(track: &Track, timebase: Timebase) -> Self {
        let mut unpacked = Self::default();
        let mut reader = Reader::new(timebase);
        if let Some(run) = track.runs().last() {
            let mut groups = run.opening().groups;
            groups.retain(|group| group.first_mark().kind() != MarkKind::LostStart);
            reader.read_older(run, &groups, |mark| unpacked.push(mark));
            let before = run.first().marks_before.saturating_sub(track.about.marks_below_floor);
            unpacked.overwritten = before.saturating_sub(unpacked.marks.len() as u64);
            reader.read_run(run, |mark| unpacked.push(mark));
        }
        // Marks before the first that tells its generation get that one.
        let first =
            unpacked.marks.iter().map(|(_, place)| place.generation).find(|&generation| generation != 0);
        let untold = unpacked.marks.iter_mut().take_while(|(_, place)| place.generation == 0);
        let is_untold = |range: &Range<usize>| {
            crate::codec::Mark::of(&unpacked.slots[range.clone()]).generation().is_none()
        };
        untold
            .filter(|(range, _)| is_untold(range))
            .for_each(|(_, place)| place.generation = first.unwrap_or(0));
        unpacked
    }

    fn push(&mut self, placed: Placed<'_>) {
        let before = self.marks.last().map_or(0, |(_, place)| place.generation);
        let start = self.slots.len();
        self.slots.extend_from_slice(placed.mark.slots());
        self.marks.push((start..self.slots.len(), Place::of(placed, before)));
    }
}

impl fmt::Debug for MarkList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MarkList({:?}) ", self.thread_name())?;
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Trace {
    /// The trace of any lists, such as ones built by hand. Time 0 is the initial time of this
    /// process, or the lists' own 0 if they have a mark from before it.
    pub fn from_mark_lists(lists: impl IntoIterator<Item = MarkList>) -> Self {
        of_lists(lists.into_iter().collect(), None)
    }
}

pub(super) fn of_lists(lists: Vec<MarkList>, zero: Option<Nanos>) -> Trace {
    let initial = Nanos(Storage::initial_time());
    let is_older = |list: &MarkList| {
        let run = list.track.runs().next();
        run.and_then(|run| Reader::new(list.timebase).first_time(run)).is_some_and(|first| first < initial)
    };
    let mut recording = describe_process(Reach::Everything);
    recording.zero = zero.unwrap_or(if lists.iter().any(is_older) { Nanos::ZERO } else { initial });
    // Lists from rings keep the times that their marks have shown.
    let of_rings = lists.iter().filter(|list| !list.track.is_renumbered).map(|list| list.timebase);
    match of_rings.max_by_key(|timebase| timebase.latest.nanos) {
        Some(timebase) => recording.timebase = timebase,
        None => {
            recording.silences.clear();
            (recording.call_cost, recording.counts_allocations) = (None, false);
        }
    }
    let at = lists.iter().map(|list| list.track.end(&recording.timebase)).max().unwrap_or(recording.zero);
    recording.tracks = lists.into_iter().map(|list| list.track).collect();
    recording.set_reading(Reading { at, ..Reading::default() });
    Trace::of(vec![recording])
}
