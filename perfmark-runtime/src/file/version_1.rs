//! What only version 1 files have, brought into today's terms.
//!
//! Their lists have times in nanoseconds, and neither checkpoints nor the positions of their rings.

use super::fields::Decoder;
use super::read::drop_last_group;
use crate::chunk::{
    Extent, Focus, Incident, Keeping, Losses, Moved, Reading, Recording, SITE_TEXT_LIMIT, SiteTable,
    Timebase, TrackBuilder,
};
use crate::codec::{self, Items, Mark, MarkKind, Progress, Stamp};
use crate::record::about::{About, word};
use crate::vocabulary::{Interval, Nanos, Position, Rate, Slot, TrackId, TrackSet};

/// The bytes before a ring's slots.
pub const RING_HEADER: u64 = 4096;

/// Where a track's words differ from today's.
const SENDERS: usize = 9;
const OVERWRITTEN: usize = 10;
const WHOLE_SINCE: usize = 11;

pub fn about(words: &[u64; word::COUNT]) -> About {
    About { marks_at_end: 0, cleared: None, ..About::from_words(words, TrackSet(words[SENDERS])) }
}

pub fn losses(input: &mut Decoder<'_>) -> Option<Losses> {
    let [evicted, evicted_until, senders, homeless] = input.numbers()?;
    Some(Losses {
        evicted,
        evicted_until: Nanos(evicted_until),
        evicted_worked_for: TrackSet(senders),
        homeless,
        homeless_until: Nanos::MAX,
    })
}

pub fn process(input: &mut Decoder<'_>) -> Option<Recording> {
    let pid = input.number()? as u32;
    let [uses_counter, enabled, has_reason, is_cut] = input.flags()?;
    let to_wall = input.number()?;
    let origin = input.anchor()?;
    let rate = Rate(input.number()?);
    let losses = losses(input)?;
    let [track, start, end] = input.numbers()?;
    let program = input.text(SITE_TEXT_LIMIT)?;
    let reason = input.text(usize::MAX)?;

    let task = Interval { from: Nanos(start), until: Nanos(end) };
    let focus = (track != 0).then_some(Focus::Spanning(TrackId(track), task));
    let incident =
        has_reason.then_some(Incident { time: Nanos::ZERO, reason, focus, skipped: 0, excess: None });
    let extent = if is_cut { Extent::Cut } else { Extent::Whole };
    Some(Recording {
        counter_refusal: None,
        pid,
        program,
        to_wall,
        zero: origin.nanos,
        timebase: Timebase { origin, rate, latest: origin, ceiling: Nanos::MAX },
        uses_counter,
        enabled,
        counts_allocations: false,
        call_cost: None,
        pruned: Vec::new(),
        service: String::new(),
        notes_polls: false,
        keeping: Keeping::default(),
        sites: SiteTable::default(),
        readings: vec![Reading { extent, losses, ..Reading::default() }],
        tracks: Vec::new(),
        silences: Vec::new(),
        incidents: incident.into_iter().collect(),
        futures: Vec::new(),
        remarks: input.list(|input| input.text(usize::MAX))?,
        totals: None,
        causes: None,
        declarations: Default::default(),
    })
}

pub fn add_list(recording: &mut Recording, input: &mut Decoder<'_>, is_cut: bool) -> Option<()> {
    let words = input.numbers()?;
    let [end, _] = input.numbers()?;
    let mut slots: Vec<Slot> = Decoder(input.0).slots().collect();
    codec::renew_ids(&mut slots);
    let mut about = about(&words);
    let mut builder = TrackBuilder::new();
    if is_cut {
        drop_last_group(&mut slots);
        about.ended = None;
    }
    let mut marks = Items::new(Position(0), &slots).marks().map(moved).peekable();
    if let overwritten @ 1.. = words[OVERWRITTEN] {
        let slots_lost = overwritten.saturating_mul(slots.len() as u64) / marks.clone().count().max(1) as u64;
        builder.skip(overwritten, slots_lost, 0);
        // The list begins with what its checkpoints had saved, and with the starts that were made up.
        let is_older =
            |mark: &Moved<'_>| mark.time.0 < words[WHOLE_SINCE] || mark.mark.kind() == MarkKind::LostStart;
        while let Some(mark) = marks.next_if(is_older) {
            builder.push_older(mark);
        }
    }
    marks.for_each(|mark| builder.push(mark));
    if !is_cut {
        builder.cover_until(Nanos(end));
    }
    let reading = recording.readings.last_mut()?;
    reading.at = reading.at.max(builder.end());
    let mut track = builder.build(about);
    track.sites = recording.sites.clone();
    track.read_at = if is_cut { Nanos::ZERO } else { Nanos::MAX };
    recording.tracks.push(track);
    Some(())
}

/// Fills in the time of the reading, which only the lists tell.
pub fn finish(recording: &mut Recording) {
    let read_at = recording.read_at();
    recording.tracks.iter_mut().for_each(|track| track.read_at = track.read_at.min(read_at));
    recording.incidents.iter_mut().for_each(|incident| incident.time = read_at);
}

fn moved((position, mark): (Position, Mark<'_>)) -> Moved<'_> {
    let nanos = |stamp: Stamp| match stamp {
        Stamp::Nanos(nanos) => nanos,
        Stamp::Ticks(ticks) => Nanos(ticks.0),
    };
    let Progress { id, polls, first_poll, busy } = mark.progress();
    let progress = Progress { id, polls, first_poll: nanos(first_poll), busy: nanos(busy) };
    Moved { mark, position, site: mark.site(), time: mark.stamp().map_or(Nanos::ZERO, nanos), progress }
}
