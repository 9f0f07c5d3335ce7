//! The union of recordings. Their order does not matter, and neither does one that is given twice.

use super::splice::splice;
use super::{Causes, Chunk, Extent, Recording, Timebase, Track};
use crate::vocabulary::{Nanos, Order, TrackId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// One recording for each process, in the order in which they began.
pub fn merge(recordings: Vec<Recording>) -> Vec<Recording> {
    let mut by_process: BTreeMap<(u32, Nanos), Vec<Recording>> = BTreeMap::new();
    for recording in recordings {
        by_process.entry(recording.identity()).or_default().push(recording);
    }
    let mut merged: Vec<Recording> = by_process.into_values().filter_map(merge_process).collect();
    merged.order_by_key(|recording| recording.zero.0.wrapping_add(recording.to_wall));
    merged
}

/// Where they differ, the newest one is right.
fn merge_process(mut recordings: Vec<Recording>) -> Option<Recording> {
    recordings.order_by_key(|recording| {
        let extent = recording.readings.last().map(|reading| reading.extent);
        (recording.read_at(), extent, recording.to_wall, recording.keeping)
    });
    // A file whose marks are in nanoseconds knows nothing of the clock after its origin.
    let timebases = recordings.iter().map(|recording| recording.timebase);
    let ceiling = timebases.clone().map(|timebase| timebase.ceiling).max()?;
    let timebase = Timebase { ceiling, ..timebases.max_by_key(|timebase| timebase.latest.nanos)? };

    let causes = recordings.iter_mut().filter_map(|recording| recording.causes.take()).reduce(join_causes);
    let mut merged = Recording { timebase, causes, ..recordings.pop()? };
    let newest_order: Vec<TrackId> = merged.tracks.iter().map(|track| track.about.id).collect();
    let newest_remarks = std::mem::take(&mut merged.remarks);
    let mut tracks = Vec::new();
    for older in recordings {
        merged.zero = merged.zero.min(older.zero);
        merged.notes_polls &= older.notes_polls;
        if older.sites.0.len() > merged.sites.0.len() {
            merged.sites = older.sites;
        }
        merged.totals = [merged.totals, older.totals].into_iter().flatten().max_by_key(|all| all.time.until);
        merged.readings.extend(older.readings);
        merged.silences.extend(older.silences);
        merged.incidents.extend(older.incidents);
        merged.futures.extend(older.futures);
        for (id, declaration) in older.declarations {
            // A future's tags only grow.
            let known = merged.declarations.entry(id).or_default();
            *known = std::cmp::max_by_key(std::mem::take(known), declaration, Vec::len);
        }
        merged.remarks.extend(older.remarks);
        tracks.extend(older.tracks);
    }
    merged.remarks.extend(newest_remarks);
    tracks.append(&mut merged.tracks);
    merged.tracks = merge_tracks(tracks, &newest_order, timebase);
    remove_repeats(&mut merged);
    Some(merged)
}

pub fn join_causes(mut earlier: Arc<Causes>, later: Arc<Causes>) -> Arc<Causes> {
    Arc::make_mut(&mut earlier).add_later(&later);
    earlier
}

fn remove_repeats(recording: &mut Recording) {
    // A reading knows all that an earlier one of its kind knew of the tracks' losses.
    let mut kinds = HashSet::new();
    recording.readings.order_by_key(|&reading| Reverse(reading));
    recording.readings.retain(|reading| {
        let kind = (reading.cleared, std::mem::discriminant(&reading.extent));
        kinds.insert(kind) || matches!(reading.extent, Extent::Narrowed { .. })
    });
    recording.readings.dedup();
    recording.readings.order_by_key(|reading| (reading.at, reading.extent));

    // An earlier reading saw it last, and a later one saw it end.
    recording
        .silences
        .order_by_key(|silence| (silence.from.nanos, Reverse(silence.until.map(|end| end.nanos))));
    recording.silences.dedup_by_key(|silence| silence.from);

    recording.incidents.order_by(Ord::cmp);
    recording.incidents.dedup();
    recording.futures.order_by_key(|future| (future.id, !future.outcome.is_final(), Reverse(future.end)));
    recording.futures.dedup_by_key(|future| future.id);
    let mut said = HashSet::new();
    recording.remarks.retain(|remark| said.insert(remark.clone()));
}

/// `tracks` has those of the oldest recording first. The result is by id, unless the newest one's
/// tracks were put in another order by hand.
fn merge_tracks(tracks: Vec<Track>, newest_order: &[TrackId], timebase: Timebase) -> Vec<Track> {
    let mut versions: BTreeMap<TrackId, Vec<Track>> = BTreeMap::new();
    for track in tracks {
        versions.entry(track.about.id).or_default().push(track);
    }
    let mut merged: Vec<Track> =
        versions.into_values().filter_map(|track| merge_track(track, timebase)).collect();
    if !newest_order.is_sorted() {
        let places: HashMap<TrackId, usize> = newest_order.iter().copied().zip(0..).collect();
        merged.order_by_key(|track| places.get(&track.about.id).copied());
    }
    merged
}

fn merge_track(mut versions: Vec<Track>, timebase: Timebase) -> Option<Track> {
    if versions.len() == 1 {
        return versions.pop();
    }
    versions.order_by_key(|track| (track.about.ended.is_some(), track.read_at));
    let mut merged = Track { chunks: Vec::new(), ..versions.last()?.clone() };
    for older in &versions {
        merged.about.works_for |= older.about.works_for;
        merged.about.dropped = merged.about.dropped.max(older.about.dropped);
        if older.sites.0.len() > merged.sites.0.len() {
            merged.sites = older.sites.clone();
        }
        if older.about.floor < merged.about.floor {
            merged.about.floor = older.about.floor;
            merged.about.marks_below_floor = older.about.marks_below_floor;
            merged.about.cleared = older.about.cleared;
        }
    }
    if !are_copies(&versions) {
        merged.left_out = None;
        if versions.iter().any(|track| track.is_renumbered) {
            return Some(splice(&versions, &merged, timebase));
        }
    }
    merged.add_chunks(versions.into_iter().flat_map(|track| track.chunks), &timebase);
    Some(merged)
}

fn are_copies(versions: &[Track]) -> bool {
    let is_same =
        |(one, other): (&Chunk, &Chunk)| one.start == other.start && one.bytes.load() == other.bytes.load();
    versions.windows(2).all(|pair| {
        pair[0].chunks.len() == pair[1].chunks.len()
            && pair[0].chunks.iter().zip(&pair[1].chunks).all(is_same)
    })
}
