//! Coverage: what is missing from a trace, where, and when. Whatever would state a figure that missing
//! marks could change asks here first.

use super::Gap;
use crate::chunk::{Extent, Reading, Recording, Track};
use crate::record::silence::Silenced;
use crate::vocabulary::{Interval, Nanos, TrackId, TrackSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// Marks that were written and are not in the trace.
#[derive(Clone, Copy)]
pub struct Loss {
    pub cause: Cause,
    pub recording: usize,
    /// Its number among the tracks of all recordings, if it belongs to one that survives.
    pub track: Option<usize>,
    /// They lie within it.
    pub time: Interval,
    pub marks: u64,
    /// The tracks whose work may be among them.
    pub works_for: TrackSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// They took so many slots, and the track went on for so many more.
    Overwritten { slots: u64, slots_after: u64 },
    /// They interrupted another mark.
    Dropped,
    /// Their ended thread had to make room.
    Evicted,
    /// Their thread had no ring.
    Homeless,
    /// `clear()` dropped them after one reading and before the next, and nobody counted them.
    Cleared,
    /// A file is cut or torn, and nobody counted them.
    Uncounted,
}

impl Loss {
    pub fn is_overwritten(&self) -> bool {
        matches!(self.cause, Cause::Overwritten { .. })
    }
}

/// A time when sites were switched off.
pub struct OffTime {
    pub time: Interval,
    pub sites: Silenced,
}

/// All times are the trace's. Recordings are added in turn, each with its tracks.
#[derive(Default)]
pub struct Coverage {
    losses: Vec<Loss>,
    /// For each track, where its losses stand.
    losses_of_track: Vec<Range<usize>>,
    processes: Vec<Process>,
}

struct Process {
    /// For each bucket of tracks, the latest time at which a mark of their futures may be missing.
    hidden_until: [Nanos; TrackSet::BUCKETS],
    /// Marks are missing for another reason than `clear()`.
    has_holes: bool,
    off_times: Vec<OffTime>,
    /// For each track that the process's last reading lacks: when it was last read, and its marks.
    departed: Vec<(Nanos, u64)>,
}

impl Process {
    fn hide(&mut self, tracks: TrackSet, until: Nanos) {
        tracks.buckets().for_each(|bucket| self.hidden_until[bucket] = self.hidden_until[bucket].max(until));
    }
}

impl Coverage {
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The indexes of one track's losses. What was overwritten is in the order of time.
    pub fn losses_of(&self, track: usize) -> Range<usize> {
        self.losses_of_track[track].clone()
    }

    /// What was overwritten on a track within this time, if any of it was.
    pub fn gaps_in(&self, track: usize, time: Interval) -> impl Iterator<Item = &Loss> {
        let losses = &self.losses[self.losses_of(track)];
        let first = losses.partition_point(|loss| loss.is_overwritten() && loss.time.until <= time.from);
        losses[first..].iter().take_while(move |loss| loss.is_overwritten() && loss.time.from < time.until)
    }

    /// Whether a future that this track made may have been polled or dropped after `time`, unseen.
    pub fn may_hide_future(&self, recording: usize, maker: TrackId, time: Nanos) -> bool {
        self.processes[recording].hidden_until[TrackSet::bucket_of(maker)] > time
    }

    /// Whether any of a process's marks are missing, other than by `clear()`.
    pub fn has_holes(&self, recording: usize) -> bool {
        self.processes[recording].has_holes
    }

    pub fn off_times(&self, recording: usize) -> &[OffTime] {
        &self.processes[recording].off_times
    }

    pub fn begin_recording(&mut self) {
        let hidden_until = [Nanos::ZERO; TrackSet::BUCKETS];
        self.processes.push(Process {
            hidden_until,
            has_holes: false,
            off_times: Vec::new(),
            departed: Vec::new(),
        });
    }

    /// The track has these gaps, lies within `time`, and has had so many marks.
    pub fn add_track(
        &mut self,
        recording: &Recording,
        track: &Track,
        gaps: &[Gap],
        time: Interval,
        marks: u64,
    ) {
        let index = self.processes.len() - 1;
        let process = &mut self.processes[index];
        let works_for = track.about.works_for;
        let place = Some(self.losses_of_track.len());
        let loss =
            |cause, time, marks| Loss { cause, recording: index, track: place, time, marks, works_for };
        let first_loss = self.losses.len();
        let end = track.chunks.last().map(|last| last.end()).unwrap_or_default();
        for gap in gaps {
            process.hide(if recording.notes_polls { works_for } else { TrackSet::ALL }, gap.time.until);
            if gap.lost_marks > 0 {
                process.has_holes = true;
                let cause =
                    Cause::Overwritten { slots: gap.lost_slots, slots_after: end.since(gap.resumes_at) };
                self.losses.push(loss(cause, gap.time, gap.lost_marks));
            }
        }
        if track.about.dropped > 0 {
            self.losses.push(loss(Cause::Dropped, time, track.about.dropped));
        }
        self.losses_of_track.push(first_loss..self.losses.len());
        if track.read_at < recording.read_at() {
            process.departed.push((track.read_at, marks.saturating_sub(track.about.marks_below_floor)));
        }
    }

    /// `to_trace` turns the process's times into the trace's.
    pub fn end_recording(&mut self, recording: &Recording, to_trace: impl Fn(Nanos) -> Nanos) {
        let index = self.processes.len() - 1;
        let process = &mut self.processes[index];
        let mut lose = |process: &mut Process, cause, until: Nanos, marks, works_for| {
            let time = Interval { from: Nanos::ZERO, until: to_trace(until) };
            process.hide(if recording.notes_polls { works_for } else { TrackSet::ALL }, time.until);
            process.has_holes = true;
            self.losses.push(Loss { cause, recording: index, track: None, time, marks, works_for });
        };
        for Reading { cleared, at, extent, losses, .. } in latest_since_each_clear(&recording.readings) {
            // The marks of tracks that an earlier reading has are counted there.
            let departed = process.departed.iter().filter(|(read_at, _)| (cleared..at).contains(read_at));
            let known = departed.fold(0, |sum: u64, (_, marks)| sum.saturating_add(*marks));
            let known = if matches!(extent, Extent::Narrowed { .. }) { 0 } else { known };
            if let evicted @ 1.. = losses.evicted.saturating_sub(known) {
                lose(process, Cause::Evicted, losses.evicted_until, evicted, losses.evicted_worked_for);
            }
            if losses.homeless > 0 {
                lose(process, Cause::Homeless, losses.homeless_until.min(at), losses.homeless, TrackSet::ALL);
            }
        }
        for reading in recording.readings.iter().filter(|reading| reading.extent == Extent::Cut) {
            lose(process, Cause::Uncounted, reading.at, 0, TrackSet::ALL);
        }
        for pair in recording.readings.windows(2).filter(|pair| has_cleared_marks_between(&pair[0], &pair[1]))
        {
            let time = Interval { from: to_trace(pair[0].at), until: to_trace(pair[1].cleared) };
            let (track, works_for) = (None, TrackSet::ALL);
            process.has_holes = true;
            self.losses.push(Loss {
                cause: Cause::Cleared,
                recording: index,
                track,
                time,
                marks: 0,
                works_for,
            });
        }
        process.has_holes |= recording.readings.iter().any(|reading| reading.extent != Extent::Whole);
        process.hide(TrackSet::ALL, all_tracks_known_since(recording).map_or(Nanos::MAX, &to_trace));

        process.off_times.extend(recording.silences.iter().map(|silence| {
            let from = to_trace(recording.timebase.at(silence.from));
            let until = silence.until.map_or(Nanos::MAX, |until| to_trace(recording.timebase.at(until)));
            OffTime { time: Interval { from, until }, sites: silence.sites.clone() }
        }));
    }
}

fn has_cleared_marks_between(earlier: &Reading, later: &Reading) -> bool {
    later.cleared > earlier.at && later.last_cleared_mark > earlier.ticks
}

/// Each has counted all that those before it had. A narrowed one has only its own part.
fn latest_since_each_clear(readings: &[Reading]) -> impl Iterator<Item = Reading> {
    let mut latest: BTreeMap<Nanos, Reading> = BTreeMap::new();
    let rank = |reading: &Reading| (!matches!(reading.extent, Extent::Narrowed { .. }), reading.at);
    for reading in readings {
        let known = latest.entry(reading.cleared).or_insert(*reading);
        *known = std::cmp::max_by_key(*known, *reading, rank);
    }
    latest.into_values()
}

/// A thread may come and go between one reading and a `clear()`, and no file would tell. `None` if the
/// latest reading is not whole.
fn all_tracks_known_since(recording: &Recording) -> Option<Nanos> {
    let latest = recording.readings.iter().rfind(|reading| reading.extent == Extent::Whole)?;
    let is_only_one = recording.readings.iter().all(|reading| reading.cleared == latest.cleared);
    (latest.at >= recording.read_at()).then_some(if is_only_one { Nanos::ZERO } else { latest.cleared })
}
