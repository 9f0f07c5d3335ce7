//! A recording: all that is known of one process, from one look at its rings or from many.

use super::{Causes, SiteTable, Timebase, Totals, Track};
use crate::record::about::About;
use crate::record::cost::CallCost;
use crate::record::silence::Silence;
use crate::vocabulary::{Ending, Interval, Nanos, Position, Slot, Ticks, TrackId, TrackSet, WorkId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

#[derive(Clone)]
pub struct Recording {
    pub pid: u32,
    pub program: String,
    /// Its `OTEL_SERVICE_NAME`, or nothing.
    pub service: String,
    /// Added to a time, it gives nanoseconds since 1970. It wraps.
    pub to_wall: u64,
    /// The time that its trace calls 0, unless a mark is earlier.
    pub zero: Nanos,
    pub timebase: Timebase,
    pub uses_counter: bool,
    /// Why it does not, unless a setting said so.
    pub counter_refusal: Option<String>,
    pub enabled: bool,
    /// Whether the program has the allocator.
    pub counts_allocations: bool,
    pub call_cost: Option<CallCost>,
    /// The functions that `cargo perfmark` built without a site, each as its module and its name.
    pub pruned: Vec<[String; 2]>,
    /// Whether `About::works_for` tells of futures too. In version 1 files it only tells of links.
    pub notes_polls: bool,
    pub keeping: Keeping,
    /// The process's own table. A track that was built by hand has another.
    pub sites: SiteTable,
    /// At least one, oldest first.
    pub readings: Vec<Reading>,
    pub tracks: Vec<Track>,
    pub silences: Vec<Silence>,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    /// By id.
    pub futures: Vec<FutureState>,
    /// The tags that pending futures have kept, each after a declaration.
    pub declarations: BTreeMap<WorkId, Vec<Slot>>,
    /// What else a reader must be told, such as that the file was cut.
    pub remarks: Vec<String>,
    /// If the process kept them.
    pub totals: Option<Arc<Totals>>,
    /// If the process recorded them. A black box has none, although its polls have their wakes.
    pub causes: Option<Arc<Causes>>,
}

impl Recording {
    /// Equal for two recordings of one process.
    pub fn identity(&self) -> (u32, Nanos) {
        (self.pid, self.timebase.origin.nanos)
    }

    /// That of its service, or else of its program.
    pub fn name(&self) -> &str {
        if self.service.is_empty() { &self.program } else { &self.service }
    }

    /// The time of the latest reading.
    pub fn read_at(&self) -> Nanos {
        self.readings.iter().map(|reading| reading.at).max().unwrap_or_default()
    }

    /// Notes that marks are missing which nobody counted.
    pub fn say_incomplete(&mut self, remark: String) {
        self.readings.iter_mut().for_each(|reading| reading.extent = Extent::Cut);
        self.remarks.push(remark);
    }

    /// Makes all its tracks those of one reading.
    pub fn set_reading(&mut self, reading: Reading) {
        self.tracks.iter_mut().for_each(|track| track.read_at = reading.at);
        self.readings = vec![reading];
    }
}

/// The settings that decided how much was kept. Sizes are in bytes, and 0 where a file does not say.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keeping {
    pub buffer: u64,
    pub memory: u64,
    /// The process keeps a history.
    pub keeps_all: bool,
    /// The reading took it in, as a snapshot and a black box do not.
    pub reads_all: bool,
    /// It has limits of its own for ended threads.
    pub is_black_box: bool,
    /// The reading has less than the process kept, so no setting would have helped.
    pub is_shortened: bool,
    /// It comes from a stream, which has limits of its own.
    pub is_stream: bool,
}

/// One look at a process's rings.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reading {
    /// The last `clear()`, or 0.
    pub cleared: Nanos,
    /// It began then. Each ring was read at that time or just after.
    pub at: Nanos,
    pub extent: Extent,
    pub losses: Losses,
    /// `at` as the marks' own clock has it, and the time of the latest mark that any `clear()` has
    /// dropped. They tell whether marks were dropped between two readings. 0 where a file does not say.
    pub ticks: Ticks,
    pub last_cleared_mark: Ticks,
}

/// How much of a reading a recording has.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// The part that a trace was narrowed to. It claims nothing of the time before `since`.
    Narrowed { since: Nanos },
    /// Marks are missing that nobody counted.
    Cut,
    /// Every track that the process had.
    #[default]
    Whole,
}

/// Lost marks that belong to no surviving track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Losses {
    /// Marks of ended threads that had to make room, and when the last of those ended.
    pub evicted: u64,
    pub evicted_until: Nanos,
    pub evicted_worked_for: TrackSet,
    /// Marks made before a thread had its ring or after it gave it up, and when the last one was.
    pub homeless: u64,
    pub homeless_until: Nanos,
}

impl Losses {
    /// Takes in the evicted tracks of another.
    pub fn add(&mut self, other: Self) {
        self.evicted = self.evicted.saturating_add(other.evicted);
        self.evicted_until = self.evicted_until.max(other.evicted_until);
        self.evicted_worked_for |= other.evicted_worked_for;
    }

    pub fn evict(&mut self, track: &About) {
        self.evicted = self.evicted.saturating_add(track.marks_written());
        self.evicted_until = self.evicted_until.max(track.ended.unwrap_or_default().nanos);
        self.evicted_worked_for |= track.works_for;
    }
}

/// Why a snapshot was taken.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Incident {
    pub time: Nanos,
    pub reason: String,
    pub focus: Option<Focus>,
    /// Triggers that the rate limit refused since the one before.
    pub skipped: u64,
    pub excess: Option<Excess>,
}

/// The slow call that an incident is about, as far as it takes to rank snapshots without reading them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Excess {
    /// Its site's path.
    pub site: String,
    pub took: Nanos,
}

/// The task that an incident is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Focus {
    /// It has a start, a poll or an end at this position, or a multiple of 2³² before.
    Marked(TrackId, Position),
    /// It began on this track, and took this time. For tracks that are renumbered.
    Spanning(TrackId, Interval),
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned.
    Finished,
    /// It was still running or pending at the dump, or its guard was leaked.
    Unfinished,
    /// It is a future that was dropped before it was ready.
    Cancelled,
    /// A panic unwound through it.
    Panicked,
    /// Its end may have been overwritten. It is shown until it was last seen, and took at least that
    /// long. It is in no percentile, and in no list of pending futures.
    Unknown,
}

impl Outcome {
    /// In the order of their numbers in files and pages.
    pub(crate) const ALL: [Self; 5] =
        [Self::Finished, Self::Unfinished, Self::Cancelled, Self::Panicked, Self::Unknown];

    /// A poll that stays pending is unfinished.
    #[inline(always)]
    pub(crate) fn of_ending(ending: Ending) -> Self {
        match ending {
            Ending::Returned => Self::Finished,
            Ending::Panicked => Self::Panicked,
            Ending::Pending => Self::Unfinished,
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Unfinished => "unfinished",
            Self::Cancelled => "cancelled",
            Self::Panicked => "panicked",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the task's true end is known.
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Unfinished | Self::Unknown)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

/// What is known of a future beyond its marks: from a larger trace, or from the future itself.
#[derive(Clone, Copy)]
pub struct FutureState {
    pub id: WorkId,
    pub end: Nanos,
    pub outcome: Outcome,
    pub polls: u64,
    pub busy: Nanos,
}
