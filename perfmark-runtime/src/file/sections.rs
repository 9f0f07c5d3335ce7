//! The payloads of the sections, each with its writer beside its reader. A reader ignores what follows
//! the fields that it knows, so a later release can add more.

use super::fields::{Decoder, Encoder};
use crate::chunk::{
    Chunk, Excess, Extent, Focus, FutureState, Incident, Keeping, Losses, OlderGroup, Opening, Outcome,
    Reading, Recording, SITE_TEXT_LIMIT, Site, SiteData, SiteTable, Timebase, Track, Until,
};
use crate::record::about::About;
use crate::record::cost::CallCost;
use crate::record::silence::{Silence, Silenced};
use crate::vocabulary::{Interval, Nanos, Position, Rate, SiteId, Ticks, TrackId, TrackSet, WorkId};
use std::sync::Arc;

/// All of a recording but its sites and tracks.
pub fn encode_process(recording: &Recording) -> Vec<u8> {
    let Recording { timebase, keeping, .. } = recording;
    let mut out = Encoder::default();
    out.numbers(&[recording.pid.into()])
        .flags(&[
            recording.uses_counter,
            recording.enabled,
            recording.notes_polls,
            keeping.keeps_all,
            keeping.reads_all,
            keeping.is_black_box,
            keeping.is_shortened,
            keeping.is_stream,
            recording.counts_allocations,
        ])
        .numbers(&[recording.to_wall, recording.zero.0])
        .anchor(timebase.origin)
        .anchor(timebase.latest)
        .numbers(&[timebase.rate.0, timebase.ceiling.0, keeping.buffer, keeping.memory])
        .text(&recording.program)
        .list(&recording.readings, encode_reading)
        .list(&recording.silences, encode_silence)
        .list(&recording.incidents, encode_incident)
        .list(&recording.futures, encode_future)
        .texts(&recording.remarks)
        .list(&recording.readings, |out, reading| {
            _ = out.numbers(&[reading.ticks.0, reading.last_cleared_mark.0])
        })
        .list(&recording.incidents, |out, incident| {
            let (took, site) =
                incident.excess.as_ref().map_or((0, ""), |excess| (excess.took.0, &excess.site));
            out.numbers(&[took]).text(site);
        })
        .text(recording.counter_refusal.as_deref().unwrap_or_default())
        .list(&Vec::from_iter(&recording.declarations), |out, (id, slots)| {
            _ = out.numbers(&[id.0]).slot_list(slots)
        })
        .numbers(&recording.call_cost.map_or([0; 2], |cost| [cost.whole, cost.inside]))
        .list(&recording.pruned, |out, [module, name]| _ = out.text(module).text(name))
        .text(&recording.service);
    out.0
}

pub fn decode_process(input: &mut Decoder<'_>) -> Option<Recording> {
    let pid = input.number()? as u32;
    let [
        uses_counter,
        enabled,
        notes_polls,
        keeps_all,
        reads_all,
        is_black_box,
        is_shortened,
        is_stream,
        counts_allocations,
    ] = input.flags()?;
    let mut recording = Recording {
        pid,
        uses_counter,
        counter_refusal: None,
        enabled,
        counts_allocations,
        call_cost: None,
        pruned: Vec::new(),
        service: String::new(),
        notes_polls,
        to_wall: input.number()?,
        zero: input.nanos()?,
        timebase: Timebase {
            origin: input.anchor()?,
            latest: input.anchor()?,
            rate: Rate(input.number()?),
            ceiling: input.nanos()?,
        },
        keeping: Keeping {
            buffer: input.number()?,
            memory: input.number()?,
            keeps_all,
            reads_all,
            is_black_box,
            is_shortened,
            is_stream,
        },
        program: input.text(SITE_TEXT_LIMIT)?,
        readings: input.list(decode_reading).filter(|readings| !readings.is_empty())?,
        silences: input.list(decode_silence)?,
        incidents: input.list(decode_incident)?,
        futures: input.list(decode_future)?,
        remarks: input.list(|input| input.text(usize::MAX))?,
        sites: SiteTable::default(),
        tracks: Vec::new(),
        totals: None,
        causes: None,
        declarations: Default::default(),
    };
    _ = decode_optional_fields(input, &mut recording);
    Some(recording)
}

/// A file may end before any of them.
fn decode_optional_fields(input: &mut Decoder<'_>, recording: &mut Recording) -> Option<()> {
    for (reading, [at, last_cleared]) in recording.readings.iter_mut().zip(input.list(Decoder::numbers)?) {
        reading.ticks = Ticks(at);
        reading.last_cleared_mark = Ticks(last_cleared);
    }
    let excesses =
        input.list(|input| Some(Excess { took: input.nanos()?, site: input.text(usize::MAX)? }))?;
    for (incident, excess) in recording.incidents.iter_mut().zip(excesses) {
        incident.excess = Some(excess).filter(|excess| !excess.took.is_zero());
    }
    recording.counter_refusal = input.text(usize::MAX).filter(|why| !why.is_empty());
    let declarations = input.list(|input| Some((WorkId(input.number()?), input.list(Decoder::slot)?)))?;
    recording.declarations = declarations.into_iter().collect();
    let [whole, inside] = input.numbers()?;
    recording.call_cost = (whole > 0).then_some(CallCost { whole, inside });
    recording.pruned = input.list(|input| Some([input.text(usize::MAX)?, input.text(usize::MAX)?]))?;
    recording.service = input.text(SITE_TEXT_LIMIT)?;
    Some(())
}

fn encode_reading(out: &mut Encoder, reading: &Reading) {
    let extent = match reading.extent {
        Extent::Whole => [0, 0],
        Extent::Cut => [1, 0],
        Extent::Narrowed { since } => [2, since.0],
    };
    encode_losses(out.numbers(&[reading.cleared.0, reading.at.0]).numbers(&extent), reading.losses);
}

fn decode_reading(input: &mut Decoder<'_>) -> Option<Reading> {
    Some(Reading {
        cleared: input.nanos()?,
        at: input.nanos()?,
        extent: match input.numbers()? {
            [0, _] => Extent::Whole,
            [2, since] => Extent::Narrowed { since: Nanos(since) },
            _ => Extent::Cut,
        },
        losses: decode_losses(input)?,
        ..Reading::default()
    })
}

pub fn encode_losses(out: &mut Encoder, losses: Losses) {
    out.numbers(&[losses.evicted, losses.evicted_until.0, losses.evicted_worked_for.0]);
    out.numbers(&[losses.homeless, losses.homeless_until.0]);
}

pub fn decode_losses(input: &mut Decoder<'_>) -> Option<Losses> {
    Some(Losses {
        evicted: input.number()?,
        evicted_until: input.nanos()?,
        evicted_worked_for: TrackSet(input.number()?),
        homeless: input.number()?,
        homeless_until: input.nanos()?,
    })
}

pub fn encode_silence(out: &mut Encoder, silence: &Silence) {
    let (kind, sites): (u64, &[SiteId]) = match &silence.sites {
        Silenced::Unlisted => (0, &[]),
        Silenced::All => (1, &[]),
        Silenced::Listed(sites) => (2, sites),
        Silenced::Muted(sites) => (3, sites),
    };
    out.anchor(silence.from).anchor(silence.until.unwrap_or_default()).numbers(&[kind]);
    out.list(sites, |out, site| _ = out.numbers(&[site.0.into()]));
}

pub fn decode_silence(input: &mut Decoder<'_>) -> Option<Silence> {
    let from = input.anchor()?;
    let until = input.anchor()?.if_set();
    let kind = input.number()?;
    let listed = input.list(|input| Some(SiteId(input.number()? as u32)))?;
    let sites = match kind {
        1 => Silenced::All,
        2 => Silenced::Listed(listed.into()),
        3 => Silenced::Muted(listed.into()),
        _ => Silenced::Unlisted,
    };
    Some(Silence { from, until, sites })
}

fn encode_incident(out: &mut Encoder, incident: &Incident) {
    let focus = match incident.focus {
        None => [0; 4],
        Some(Focus::Marked(track, position)) => [1, track.0, position.0, 0],
        Some(Focus::Spanning(track, time)) => [2, track.0, time.from.0, time.until.0],
    };
    out.numbers(&[incident.time.0, incident.skipped]).numbers(&focus).text(&incident.reason);
}

fn decode_incident(input: &mut Decoder<'_>) -> Option<Incident> {
    Some(Incident {
        time: input.nanos()?,
        skipped: input.number()?,
        focus: match input.numbers()? {
            [1, track, position, _] => Some(Focus::Marked(TrackId(track), Position(position))),
            [2, track, from, until] => {
                Some(Focus::Spanning(TrackId(track), Interval { from: Nanos(from), until: Nanos(until) }))
            }
            _ => None,
        },
        reason: input.text(usize::MAX)?,
        excess: None,
    })
}

fn encode_future(out: &mut Encoder, future: &FutureState) {
    out.numbers(&[future.id.0, future.end.0, future.outcome as u64, future.polls, future.busy.0]);
}

fn decode_future(input: &mut Decoder<'_>) -> Option<FutureState> {
    Some(FutureState {
        id: WorkId(input.number()?),
        end: input.nanos()?,
        outcome: Outcome::ALL.get(input.number()? as usize).copied().unwrap_or(Outcome::Unknown),
        polls: input.number()?,
        busy: input.nanos()?,
    })
}

pub fn encode_sites(sites: &[Site]) -> Vec<u8> {
    let mut out = Encoder::default();
    out.list(sites, |out, Site(site)| {
        let flags = u64::from(site.enabled) << 8 | u64::from(site.has_limit) << 9;
        out.numbers(&[u64::from(site.kind) | flags | u64::from(site.line) << 32]);
        out.text(&site.name).text(&site.of_trait).text(&site.module).text(&site.file).texts(&site.keys);
    });
    out.0
}

pub fn decode_sites(input: &mut Decoder<'_>) -> Option<Vec<Site>> {
    let text = |input: &mut Decoder<'_>| input.text(SITE_TEXT_LIMIT);
    input.list(|input| {
        let bits = input.number()?;
        Some(Site(Arc::new(SiteData {
            kind: bits as u8,
            enabled: bits & 1 << 8 != 0,
            has_limit: bits & 1 << 9 != 0,
            line: (bits >> 32) as u32,
            name: text(input)?,
            of_trait: text(input)?,
            module: text(input)?,
            file: text(input)?,
            keys: input.list(text)?,
        })))
    })
}

/// All of a track but its sites and chunks.
pub fn encode_track(track: &Track) -> Vec<u8> {
    let mut out = Encoder::default();
    out.numbers(&track.about.to_words())
        .numbers(&[track.about.works_for.0, track.read_at.0])
        .flags(&[track.is_renumbered, track.left_out.is_some()])
        .numbers(&[track.chunks.len() as u64])
        .list(track.left_out.as_deref().unwrap_or_default(), |out, (start, time)| {
            _ = out.numbers(&[start.0, time.0])
        });
    out.0
}

/// With the number of chunks that follow.
pub fn decode_track(input: &mut Decoder<'_>) -> Option<(Track, u64)> {
    let about = About::from_words(&input.numbers()?, TrackSet(input.number()?));
    let read_at = input.nanos()?;
    let [is_renumbered, is_narrowed] = input.flags()?;
    let chunks = input.number()?;
    let left_out = input.list(|input| Some((Position(input.number()?), input.nanos()?)))?;
    let left_out = is_narrowed.then(|| left_out.into());
    Some((Track { read_at, is_renumbered, left_out, ..Track::new(about, Vec::new()) }, chunks))
}

/// All but the packed bytes, which come last and are so many.
pub fn encode_chunk(chunk: &Chunk, byte_len: usize) -> Vec<u8> {
    let mut out = Encoder(Vec::with_capacity(128));
    let until = if let Until::Time(time) = chunk.until { Some(time.0) } else { None };
    out.numbers(&[chunk.start.0, chunk.len, chunk.marks_before, chunk.excused.start, chunk.excused.end])
        .anchor(chunk.anchors[0])
        .anchor(chunk.anchors[1])
        .optional(until)
        .flags(&[chunk.until == Until::LaterAnchor, chunk.has_loose_stops, chunk.opening.is_some()]);
    if let Some(opening) = &chunk.opening {
        out.optional(opening.inside.map(|start| start.0))
            .flags(&[opening.follows_left_out, opening.is_partial]);
        out.list(&opening.groups, |out, group| {
            out.numbers(&[group.position.0]).slot_list(&group.slots);
        });
    }
    out.numbers(&[byte_len as u64]);
    out.0
}

/// If the payload is cut among the packed bytes, the chunk has those that are there.
pub fn decode_chunk(input: &mut Decoder<'_>) -> Option<Chunk> {
    let (chunk, byte_len) = decode_chunk_head(input)?;
    let bytes = &input.0[..byte_len.min(input.0.len() as u64) as usize];
    Some(Chunk { len: chunk.len.min(bytes.len() as u64 / 4), bytes: bytes.into(), ..chunk })
}

/// Without its packed bytes, but with their number.
pub fn decode_chunk_head(input: &mut Decoder<'_>) -> Option<(Chunk, u64)> {
    let [start, len, marks_before, excused_from, excused_until] = input.numbers()?;
    let anchors = [input.anchor()?, input.anchor()?];
    let time = input.optional()?;
    let [until_anchor, has_loose_stops, has_opening] = input.flags()?;
    let opening = if has_opening { Some(Arc::new(decode_opening(input)?)) } else { None };
    let byte_len = input.number()?;
    let chunk = Chunk {
        start: Position(start),
        len,
        marks_before,
        excused: excused_from..excused_until,
        anchors,
        until: match time {
            Some(time) => Until::Time(Nanos(time)),
            None if until_anchor => Until::LaterAnchor,
            None => Until::LastMark,
        },
        opening,
        has_loose_stops,
        ..Chunk::default()
    };
    // A slot takes at least four bytes.
    (chunk.start <= Position::LIMIT && len <= byte_len / 4).then_some((chunk, byte_len))
}

fn decode_opening(input: &mut Decoder<'_>) -> Option<Opening> {
    let inside = input.optional()?.map(Position);
    let [follows_left_out, is_partial] = input.flags()?;
    Some(Opening {
        inside,
        follows_left_out,
        is_partial,
        groups: input.list(|input| {
            let position = Position(input.number()?).min(Position::LIMIT);
            let slots = input.list(Decoder::slot).filter(|slots| !slots.is_empty())?;
            Some(OlderGroup { position, slots })
        })?,
    })
}
