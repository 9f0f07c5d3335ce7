//! A black box as a file: its state, and the recording that its rings make.

use super::fields::Decoder;
use super::read::{Failure, damaged};
use super::ring::{Condition, FileRing, RingBytes};
use super::{sections, version_1};
use crate::chunk::{Losses, PendingFuture, Reader, Reading, Recording, Site, Timebase, Track, Until, Window};
use crate::codec;
use crate::os;
use crate::record::silence::Silence;
use crate::vocabulary::{Nanos, Order, Ticks, human};
use std::fs::File;

/// The state is the first section.
#[cfg(unix)]
pub const STATE_OFFSET: u64 = 2 * super::SECTION_HEADER as u64;

/// The part of a black box that changes outside its rings. It always takes the same bytes.
#[derive(Clone, Default)]
pub struct BoxState {
    /// The bytes of the file that are whole.
    pub length: u64,
    pub exited: bool,
    /// Threads for which the file had no room.
    pub missing_tracks: u64,
    pub losses: Losses,
    /// Tells the file from a copy of it. Version 1 has none.
    pub inode: Option<u64>,
    pub cleared: Nanos,
    /// One around all that the process has had. It lists no sites.
    pub silence: Option<Silence>,
    /// Its process is a forked worker, and no daemon. Those often end with `_exit`, which leaves no word of it.
    pub is_forked: bool,
    /// Its process was forked, and has left its parent's session.
    pub is_daemon: bool,
    /// When its process last forked, or 0. It is the last field.
    pub last_fork: Nanos,
}

impl BoxState {
    #[cfg(unix)]
    pub fn encode(&self) -> Vec<u8> {
        use crate::record::silence::Silenced;
        let none = Silence { from: Default::default(), until: None, sites: Silenced::Unlisted };
        let mut out = super::fields::Encoder::default();
        out.numbers(&[self.length, self.exited.into(), self.missing_tracks]);
        sections::encode_losses(&mut out, self.losses);
        out.optional(self.inode).numbers(&[self.cleared.0]);
        sections::encode_silence(&mut out, self.silence.as_ref().unwrap_or(&none));
        out.flags(&[self.is_forked, self.is_daemon]).numbers(&[self.last_fork.0]);
        out.0
    }

    pub(super) fn decode(input: &mut Decoder<'_>, version: u32) -> Option<Self> {
        let [length, exited, missing_tracks] = input.numbers()?;
        let state = Self { length, exited: exited != 0, missing_tracks, ..Self::default() };
        if version == 1 {
            return Some(Self { losses: version_1::losses(input)?, ..state });
        }
        let state = Self {
            losses: sections::decode_losses(input)?,
            inode: input.optional()?,
            cleared: input.nanos()?,
            silence: Some(sections::decode_silence(input)?).filter(|silence| silence.from.if_set().is_some()),
            ..state
        };
        let [is_forked, is_daemon] = input.flags().unwrap_or_default();
        Some(Self { is_forked, is_daemon, last_fork: input.nanos().unwrap_or_default(), ..state })
    }
}

/// How the process of a black box seems to have ended, the likeliest crash first.
#[cfg(unix)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Died,
    /// Its last act was a fork. It may have left a daemon behind.
    VanishedAfterFork,
    /// A forked child that was inside a task. It may have called `_exit` there.
    ChildVanishedInTask,
    ChildVanishedIdle,
    Exited,
}

#[cfg(unix)]
impl Fate {
    pub fn of(own: &super::folder::OwnFile) -> Self {
        use std::os::unix::fs::FileExt;
        let mut start = [0; STATE_OFFSET as usize + 256];
        _ = own.file.read_at(&mut start, 0);
        let state = BoxState::decode(&mut Decoder(&start[STATE_OFFSET as usize..]), start[8].into());
        let recording = || super::read::read(&own.path, None).ok()?.pop();
        let is_in_task = || recording().is_some_and(|all| all.tracks.iter().any(Track::ends_inside_task));
        let has_forked_last = |state: &BoxState| {
            !state.last_fork.is_zero() && recording().is_some_and(|all| state.last_fork > all.read_at())
        };
        match state.unwrap_or_default() {
            state if state.exited => Self::Exited,
            state if !state.is_forked && !state.is_daemon && has_forked_last(&state) => {
                Self::VanishedAfterFork
            }
            state if !state.is_forked => Self::Died,
            _ if is_in_task() => Self::ChildVanishedInTask,
            _ => Self::ChildVanishedIdle,
        }
    }
}

pub struct BoxReader {
    pub state: BoxState,
    pub late_sites: Vec<Site>,
    /// With the time at which they were last seen.
    pub pending: Option<(Vec<PendingFuture>, Nanos)>,
    version: u32,
    /// Before the first ring was read.
    began: Nanos,
    tracks: Vec<(Track, Condition)>,
    window: Window,
}

impl BoxReader {
    pub fn new(state: BoxState, version: u32) -> Self {
        let began = Nanos(os::monotonic_nanos());
        Self {
            state,
            late_sites: Vec::new(),
            pending: None,
            version,
            began,
            tracks: Vec::new(),
            window: Window::default(),
        }
    }

    /// Its section is at `offset`, and should have `len` bytes.
    pub fn read_ring(&mut self, bytes: RingBytes<'_>, len: u64, offset: u64) -> Result<(), Failure> {
        let ring = FileRing::new(bytes, len, self.version);
        let ring = ring.ok_or_else(|| damaged(offset, "a ring has an impossible size"))?;
        if let Some((about, condition)) = ring.read(&mut self.window)? {
            if self.version == 1 {
                codec::renew_ids(&mut self.window.slots);
            }
            let mut chunks = self.window.cut(&about, about.ended.unwrap_or_default());
            if condition == Condition::Ruined {
                // No checkpoint is left to count them. At the floor, it makes no gap in another copy.
                chunks[0].start = about.floor;
                chunks[0].marks_before = about.marks_below_floor;
            }
            self.tracks.push((Track::new(about, chunks), condition));
        }
        Ok(())
    }

    /// `original` is the file, if it may be the black box itself rather than a copy.
    pub fn finish(mut self, recording: &mut Recording, original: Option<&File>) {
        recording.sites = recording.sites.0.iter().cloned().chain(self.late_sites.drain(..)).collect();
        recording.timebase = self.timebase(recording.timebase);
        recording.silences = self.state.silence.iter().cloned().collect();
        recording.keeping.is_black_box = true;
        let is_running = original.is_some_and(os::is_locked);
        let last_mark = self.last_mark(recording.timebase);
        let at = if is_running { self.began } else { last_mark };
        let BoxState { cleared, losses, .. } = self.state;
        // It does not say what a `clear()` dropped, so that may have been anything.
        let reading =
            Reading { cleared, at, losses, last_cleared_mark: Ticks(u64::MAX), ..Reading::default() };
        recording.readings = vec![reading];
        recording.remarks.push(self.fate(is_running, original, last_mark));
        self.remark_on_damage(recording);

        for (mut track, condition) in self.tracks {
            let has_its_end = matches!(condition, Condition::Whole | Condition::Torn);
            track.sites = recording.sites.clone();
            track.read_at = if has_its_end { at } else { Nanos::ZERO };
            track.about.ended = track.about.ended.filter(|_| has_its_end);
            if let Some(last) = track.chunks.last_mut().filter(|_| track.about.ended.is_none()) {
                last.anchors[1] = recording.timebase.latest;
                last.until = if has_its_end { Until::Time(at) } else { Until::LastMark };
            }
            recording.tracks.push(track);
        }
        recording.tracks.order_by_key(|track| track.about.id);
        if let Some((futures, seen_at)) = self.pending.filter(|&(_, seen_at)| seen_at > cleared) {
            recording.add_pending(futures, seen_at);
        }
    }

    /// The file has only the first, quick measurement of the rate. The rings' anchors give a better one.
    fn timebase(&self, Timebase { origin, rate, .. }: Timebase) -> Timebase {
        let anchors = self.tracks.iter().flat_map(|(track, _)| &track.chunks).flat_map(|chunk| chunk.anchors);
        let latest = anchors.max_by_key(|anchor| anchor.nanos).unwrap_or(origin);
        let is_long_enough = latest.nanos - origin.nanos > Nanos(10_000_000);
        let rate = if is_long_enough { rate.refined(origin, latest) } else { rate };
        Timebase { origin, rate, latest, ceiling: Nanos::MAX }
    }

    fn last_mark(&self, timebase: Timebase) -> Nanos {
        let mut reader = Reader::new(timebase);
        let mut latest = Nanos::ZERO;
        for chunk in self.tracks.iter().flat_map(|(track, _)| track.chunks.iter().rev().take(2)) {
            let mut chunk = chunk.clone();
            chunk.anchors[1] = chunk.anchors[1].if_set().unwrap_or(timebase.latest);
            reader.read(&chunk, chunk.start, |mark| latest = latest.max(mark.time));
        }
        latest
    }

    fn fate(&self, is_running: bool, original: Option<&File>, last_mark: Nanos) -> String {
        let is_copy = match self.state.inode {
            Some(inode) => original.and_then(os::inode) != Some(inode),
            None => original.is_none(),
        };
        let is_torn = self.count(Condition::Torn) + self.count(Condition::Ruined) > 0;
        let died = match () {
            () if self.state.is_forked => "a forked process that ended with _exit, or was killed or crashed",
            () if self.state.last_fork > last_mark && !self.state.is_daemon => {
                "a process that was killed or crashed, or ended with _exit after a fork, as daemon() does"
            }
            () => "a process that was killed or crashed",
        };
        match () {
            () if is_running => "this is the black box of a process that was still running".to_owned(),
            () if self.state.exited => "this is the black box of a process that exited".to_owned(),
            () if is_torn => "this is a copy of the black box of a process that was still running".to_owned(),
            () if is_copy => format!(
                "this is a copy of the black box of {died}, unless the copy was made while it ran; open tasks \
                 end at its last mark"
            ),
            () => format!("this is the black box of {died}; open tasks end at its last mark"),
        }
    }

    fn remark_on_damage(&self, recording: &mut Recording) {
        const ADVICE: &str = "`perfmark export` takes a whole copy of a live black box";
        if let torn @ 1.. = self.count(Condition::Torn) {
            let rings = human::counted(torn, "ring");
            recording
                .remarks
                .push(format!("the copy is torn, and lost the oldest marks of {rings}; {ADVICE}"));
        }
        if let ruined @ 1.. = self.count(Condition::Ruined) {
            let rings = human::counted(ruined, "ring");
            recording.say_incomplete(format!("the copy is torn, and lost all marks of {rings}; {ADVICE}"));
        }
        if let missing @ 1.. = self.state.missing_tracks {
            let threads = human::counted(missing, "thread");
            recording.say_incomplete(format!("the file had no room for {threads}, whose marks are missing"));
        }
    }

    fn count(&self, wanted: Condition) -> u64 {
        self.tracks.iter().filter(|(_, condition)| *condition == wanted).count() as u64
    }
}
