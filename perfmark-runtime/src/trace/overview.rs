//! Totals as the source of a trace's summary and flame graph: those that its processes kept, if it has lost
//! marks, or else those of its own marks, if it is too large for rows.

use super::{Summary, Trace};
use crate::chunk::{Call, Label, Missed, Progress, Recording, Site, SiteData, Totals, UNKNOWN_TASK_NAME};
use crate::fold::Points;
use crate::fold::add_up::{Request, add_up};
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Interval, Nanos, Rate, Ticks, WorkId};
use std::collections::HashMap;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

/// The tasks on the page of a large trace.
const LONGEST_ON_PAGE: usize = 100_000;

pub struct Overview {
    pub(super) whole: Trace,
    /// Its outline.
    pub(super) trace: Trace,
    /// By recording.
    pub(crate) parts: Vec<Part>,
    /// Those of all parts, each once.
    pub(crate) sites: Vec<Site>,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// The trace is only there to name the process.
    ThisProcess,
    Stored,
    /// With one in so many events and counter points.
    OwnMarks {
        stride: u64,
    },
}

/// The totals of one process.
pub struct Part {
    pub totals: Arc<Totals>,
    /// For each row that is a site's, its index in the overview.
    pub sites: Vec<Option<u32>>,
    rate: Rate,
    pub(super) points: Vec<Call>,
}

impl Part {
    pub fn nanos(&self, length: u64) -> Nanos {
        if self.totals.in_ticks { self.rate.nanos(Ticks(length)) } else { Nanos(length) }
    }

    pub fn site_of(&self, row: u32) -> Option<u32> {
        *self.sites.get(row as usize)?
    }
}

/// Whether the marks from before the totals hold more calls than those have counted.
fn began_too_late(totals: &Totals, recording: &Recording) -> bool {
    let chunks = recording.tracks.iter().flat_map(|track| &track.chunks);
    let earlier = chunks.filter(|chunk| recording.timebase.at(chunk.anchors[1]) < totals.time.from);
    let calls = totals.stacks.iter().fold(0, |sum: u64, node| sum.saturating_add(node.calls));
    earlier.map(|chunk| chunk.len).sum::<u64>() / 2 > calls
}

impl Trace {
    /// `None` unless it is whole and has lost marks that the totals of all its processes have.
    pub(crate) fn stored_totals(&self) -> Option<Overview> {
        let outline = Some(self.outline()).filter(|outline| outline.scope.is_whole)?;
        let totals: Vec<Arc<Totals>> = outline
            .model
            .recordings
            .iter()
            .map(|recording| recording.totals.clone().filter(|totals| !began_too_late(totals, recording)))
            .collect::<Option<_>>()?;
        let missed = totals.iter().fold(0, |sum: u64, totals| sum.saturating_add(totals.missed.marks));
        let parts = totals.into_iter().map(|totals| (totals, Vec::new()));
        (self.lost_marks() > missed).then(|| Overview::new(self.clone(), parts, Origin::Stored))
    }

    /// `None` if its own rows serve.
    pub(crate) fn overview(&self, for_page: bool, progress: Progress<'_>) -> io::Result<Option<Overview>> {
        let stored = self.stored_totals();
        if stored.is_some() || !self.is_large() {
            return Ok(stored);
        }
        let model = &*self.outline().model;
        let (mut parts, mut stride) = (Vec::new(), 1);
        for (index, (recording, shift)) in model.recordings.iter().zip(&model.shifts).enumerate() {
            let mut points = Points::new();
            let request = Request {
                since: shift.undo(model.times[index].from),
                has_holes: model.coverage.has_holes(index),
                may_hide_future: &|id: WorkId, time| {
                    model.coverage.may_hide_future(index, id.maker(), shift.apply(time))
                },
                longest: if for_page { LONGEST_ON_PAGE / model.recordings.len() } else { 0 },
                points: for_page.then_some(&mut points),
                progress,
            };
            let totals = Arc::new(add_up(recording, request)?);
            stride = stride.max(points.stride);
            parts.push((totals, points.into_calls().collect()));
        }
        Ok(Some(Overview::new(self.clone(), parts, Origin::OwnMarks { stride })))
    }

    /// As [`summary`](Self::summary), but a large trace makes no rows.
    pub(crate) fn summary_in_bounded_memory(&self, progress: Progress<'_>) -> io::Result<Summary> {
        Ok(self
            .overview(false, progress)?
            .map_or_else(|| self.summary_of_tasks(), |overview| overview.summary()))
    }
}

impl Summary {
    /// The recording has totals, and tracks without marks.
    pub(crate) fn of_this_process(recording: Recording) -> Self {
        let parts = recording.totals.clone().map(|totals| (totals, Vec::new()));
        Overview::new(Trace::of_model(super::build::outline(vec![recording])), parts, Origin::ThisProcess)
            .summary()
    }
}

impl Overview {
    fn new(whole: Trace, totals: impl IntoIterator<Item = (Arc<Totals>, Vec<Call>)>, origin: Origin) -> Self {
        let trace = whole.outline().clone();
        let mut sites = Vec::new();
        let mut known: HashMap<SiteData, u32> = HashMap::new();
        let mut parts = Vec::new();
        for (recording, (totals, points)) in trace.model.recordings.iter().zip(totals) {
            let mut index_of = |label: &Label| {
                let site = match label {
                    Label::Site(id) => {
                        recording.sites.get(*id).cloned().unwrap_or_else(|| Site::named(UNKNOWN_TASK_NAME))
                    }
                    Label::Named(name) => Site::named(name),
                    _ => return None,
                };
                Some(*known.entry(site.place()).or_insert_with(|| {
                    sites.push(site);
                    sites.len() as u32 - 1
                }))
            };
            let of_rows = totals.rows.iter().map(|(label, _)| index_of(label)).collect();
            parts.push(Part { totals, sites: of_rows, rate: recording.timebase.rate, points });
        }
        Self { whole, trace, parts, sites, origin }
    }

    /// A copy without events and counters, in which only these parts have any figures.
    pub(super) fn of_parts(&self, wanted: impl RangeBounds<usize>) -> Self {
        let copy = |(index, part): (usize, &Part)| {
            let totals = if wanted.contains(&index) { part.totals.clone() } else { Arc::default() };
            Part { totals, sites: part.sites.clone(), rate: part.rate, points: Vec::new() }
        };
        let parts = self.parts.iter().enumerate().map(copy).collect();
        let (whole, trace) = (self.whole.clone(), self.trace.clone());
        Self { whole, trace, parts, sites: self.sites.clone(), origin: self.origin }
    }

    pub(super) fn wall_time(&self) -> Nanos {
        let model = &*self.trace.model;
        let times =
            self.parts.iter().zip(&model.shifts).map(|(part, shift)| shift.apply_to(part.totals.time));
        times.zip(&model.times).map(|(counted, shown)| counted.shared_with(Interval::since(shown.from))).sum()
    }

    /// So many of its notices come first, and say why the trace was taken.
    pub(crate) fn count_of_reasons(&self) -> usize {
        self.trace.count_of_reasons()
    }

    /// All of them, or only those that `Display` and `.folded` have.
    pub(crate) fn notices(&self, in_full: bool) -> Vec<String> {
        let mut why_taken = if in_full { self.trace.notices() } else { self.trace.stable_notices() };
        let others = why_taken.split_off(self.trace.count_of_reasons());
        let source = match self.origin {
            Origin::Stored => {
                Some(format!("{}; {}", self.say_what_is_counted(), self.say_what_timeline_has()))
            }
            Origin::ThisProcess => in_full.then(|| self.say_what_is_counted()),
            Origin::OwnMarks { .. } => {
                in_full.then(|| "the trace is large, so its percentiles are good to 2%".to_owned())
            }
        };
        let own =
            source.into_iter().chain(self.say_what_is_missed()).map(|text| Printable(&text).to_string());
        why_taken.into_iter().chain(own).chain(others).collect()
    }

    /// Without those about the timeline.
    pub(super) fn notices_about_totals(&self) -> Vec<String> {
        let off_times = (0..self.parts.len()).flat_map(|index| self.trace.say_what_was_off(index));
        let texts = self.say_what_is_missed().chain(self.trace.say_what_is_pruned());
        let texts = texts.chain(off_times.map(|(_, text)| text));
        texts.map(|text| Printable(&text).to_string()).collect()
    }

    fn say_what_is_counted(&self) -> String {
        let model = &*self.trace.model;
        let times =
            self.parts.iter().zip(&model.shifts).map(|(part, shift)| shift.apply_to(part.totals.time));
        let (from, until) = times.fold((Nanos::MAX, Nanos::ZERO), |(from, until), time| {
            (from.min(time.from), until.max(time.until))
        });
        // Those of a stream that was killed are older than its last marks.
        let is_up_to_date = model.time.until - until < Nanos(1_000_000);
        let time = match (from.is_zero(), is_up_to_date) {
            (true, true) => format!("the whole run of {until}"),
            (true, false) => format!("the first {until} of {}", model.time.until),
            (false, _) => format!("the {} from {from} on", until - from),
        };
        format!("the figures are totals of {time}, with percentiles good to 2%")
    }

    fn say_what_timeline_has(&self) -> String {
        let losses = self.trace.losses().map(|loss| loss.time.until);
        match self.trace.model.time.until - losses.max().unwrap_or_default() {
            Nanos::ZERO => "the timeline has only a part".to_owned(),
            complete => format!("the timeline has all of the last {complete}"),
        }
    }

    pub(super) fn missed(&self) -> Missed {
        self.parts.iter().map(|part| part.totals.missed).fold(Missed::default(), |sum, more| Missed {
            marks: sum.marks.saturating_add(more.marks),
            untracked_polls: sum.untracked_polls.saturating_add(more.untracked_polls),
            unmatched_links: sum.unmatched_links.saturating_add(more.unmatched_links),
            threads: sum.threads.saturating_add(more.threads),
        })
    }

    fn say_what_is_missed(&self) -> impl Iterator<Item = String> {
        let Missed { marks, untracked_polls, unmatched_links, threads } = self.missed();
        let sentences = [
            (marks, "mark", "could not be counted"),
            (threads, "thread", "could not be read, so the figures lack some calls"),
            (
                untracked_polls,
                "poll",
                "came while too many futures were pending; those count only once they end, and lack their tags",
            ),
            (unmatched_links, "link", "came too long after the send to be matched, so the waits lack them"),
        ];
        let sentences = sentences.into_iter().filter(|&(count, ..)| count > 0);
        sentences.map(|(count, noun, rest)| format!("{} {rest}", human::counted(count, noun)))
    }
}
