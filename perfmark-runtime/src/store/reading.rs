//! Reading this process: all its tracks, as one recording.

use super::copies::{Copies, read_ring};
use super::{Limits, causes, current_sites, guests, history, pending, registry, totals};
use crate::chunk::{Keeping, Reading, Recording, SITE_TEXT_LIMIT, Timebase, Totals, Track, Window};
use crate::os;
use crate::record::cost::CallCost;
use crate::record::{Ring, allocations, clock, switch};
use crate::vocabulary::cut;
use crate::vocabulary::{Anchor, TrackId};
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

pub const OUT_OF_MEMORY: &str = "the process was short of memory";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everything,
    RingsOnly,
}

/// One ring with its history, as a recording.
pub fn read_track(ring: &Ring) -> Recording {
    let began = clock::now();
    let mut tracks = vec![read_ring(ring, began, &mut Window::default())];
    add_history(&mut tracks);
    finish(tracks, began, Reading::default(), Reach::Everything)
}

/// All that the process holds.
pub fn read_process() -> Recording {
    allocations::publish_own();
    Copies::read().into_recording(Reach::Everything)
}

/// Its totals, and its tracks without their marks. `None` unless it keeps totals.
pub fn read_only_totals() -> Option<Recording> {
    allocations::publish_own();
    let began = clock::now();
    let totals = totals::read(&Timebase::of_this_process(), began)?;
    let slowest = totals.rows.iter().filter_map(|(_, figures)| figures.slowest.as_ref());
    let named: HashSet<TrackId> = slowest.map(|call| call.track).collect();
    let contents = registry::contents();
    let ended = contents.ended.iter().map(|track| &track.about).filter(|about| named.contains(&about.id));
    let abouts = contents.live.iter().map(|ring| ring.about()).chain(ended.cloned());
    let tracks = abouts.map(|about| Track::new(about, Vec::new()));
    let reading = Reading { cleared: contents.cleared, ..Reading::default() };
    let recording = finish(tracks.collect(), began, reading, Reach::RingsOnly);
    Some(Recording { totals: Some(Arc::new(totals)), ..recording })
}

fn read_totals(timebase: &Timebase, began: Anchor, reach: Reach) -> Option<Totals> {
    const LONGEST_IN_SNAPSHOT: usize = 256;
    if reach == Reach::Everything {
        return totals::read(timebase, began);
    }
    // A snapshot is of an earlier moment, and there are many.
    let mut totals = totals::read(timebase, timebase.latest)?;
    totals.keep_longest(LONGEST_IN_SNAPSHOT);
    Some(totals)
}

impl Copies {
    pub fn into_recording(self, reach: Reach) -> Recording {
        let Self {
            mut tracks,
            began,
            mut losses,
            cleared,
            last_cleared_mark,
            mut is_shortened,
            lacks_rings,
            ..
        } = self;
        if reach == Reach::Everything && !is_shortened {
            is_shortened = !add_history(&mut tracks);
        }
        let is_gone = |track: &mut Track| track.about.ended.is_some() && track.slots() == 0;
        tracks.extract_if(.., is_gone).for_each(|track| losses.evict(&track.about));

        let mut recording = finish(
            tracks,
            began,
            Reading { cleared, losses, last_cleared_mark, ..Reading::default() },
            reach,
        );
        recording.keeping.is_shortened = is_shortened;
        if lacks_rings {
            recording.say_incomplete(format!("some threads are left out, since {OUT_OF_MEMORY}"));
        } else if is_shortened {
            recording
                .remarks
                .push(format!("the trace is shorter than what was recorded, since {OUT_OF_MEMORY}"));
        }
        pending::add_to(&mut recording, began);
        recording.causes = causes::read(&recording.tracks).map(Arc::new);
        let rings = recording.tracks.len();
        add_guests(&mut recording);
        // The totals know nothing of guests, so they cannot stand for a trace that has some.
        if recording.tracks.len() == rings {
            recording.totals = read_totals(&recording.timebase, began, reach).map(Arc::new);
        }
        recording
    }
}

/// `tracks` are by id. Returns false if there is no memory for it.
fn add_history(tracks: &mut [Track]) -> bool {
    if !Limits::current().keeps_all {
        return true;
    }
    let is_wanted = |id| tracks.binary_search_by_key(&id, |track| track.about.id).is_ok();
    let Some(mut history) = history::read(is_wanted) else { return false };
    for track in tracks {
        let (about, Some(first)) = (&track.about, track.chunks.first()) else { continue };
        let mut older = history.remove(&about.id).unwrap_or_default();
        older.retain(|chunk| {
            chunk.end() > about.floor && chunk.start < first.start && chunk.end() <= first.end()
        });
        // In place, since the list is long. A history that began late has some chunks twice.
        older.sort_unstable_by_key(|chunk| (chunk.start, Reverse(chunk.end())));
        older.dedup_by(|next, kept| next.end() <= kept.end());
        for chunk in &mut older {
            chunk.excused = 0..about.marks_below_floor;
            if chunk.start < about.floor {
                *chunk = chunk.starting_at(about.floor, about.marks_below_floor);
            }
        }
        older.reserve_exact(track.chunks.len());
        older.append(&mut track.chunks);
        track.chunks = older;
    }
    true
}

/// It comes after the rings, so that it knows every site in them, and the clock until their last mark.
fn finish(mut tracks: Vec<Track>, began: Anchor, reading: Reading, reach: Reach) -> Recording {
    let mut recording = describe_process(reach);
    tracks.iter_mut().for_each(|track| track.sites = recording.sites.clone());
    recording.tracks = tracks;
    recording.silences.retain(|silence| silence.until.is_none_or(|until| until.nanos > reading.cleared));
    recording.set_reading(Reading { at: recording.timebase.at(began), ticks: began.ticks, ..reading });
    recording
}

fn add_guests(recording: &mut Recording) {
    let rings = recording.tracks.len();
    let read_at = recording.read_at();
    for mut track in guests::all().iter().flat_map(|guest| guest.tracks()) {
        // One of our own recorders may have been registered as well.
        if recording.tracks[..rings].binary_search_by_key(&track.about.id, |known| known.about.id).is_err() {
            track.set_end(track.end(&recording.timebase).max(read_at));
            recording.tracks.push(Track { read_at, ..track });
        }
    }
}

/// This process as it is now, without tracks.
pub fn describe_process(reach: Reach) -> Recording {
    let limits = Limits::current();
    let timebase = Timebase::of_this_process();
    let veto = cfg!(perfmark_off).then(|| "the program was built with --cfg perfmark_off".to_owned());
    let (enabled, silences) = {
        let switch = switch::lock();
        (switch.is_enabled(), switch.all_silences())
    };
    Recording {
        pid: os::process_id(),
        program: os::program_name(),
        service: cut(os::service_name(), SITE_TEXT_LIMIT).to_owned(),
        to_wall: os::wall_nanos().wrapping_sub(os::monotonic_nanos()),
        zero: timebase.origin.nanos,
        timebase,
        uses_counter: clock::uses_counter(),
        counter_refusal: clock::counter_refusal(),
        enabled,
        counts_allocations: allocations::are_counted(),
        call_cost: CallCost::of_this_process(limits.keeps_totals, limits.has_history()),
        pruned: Vec::new(),
        notes_polls: true,
        keeping: Keeping {
            buffer: limits.ring_slots as u64 * 16,
            memory: limits.memory,
            keeps_all: limits.keeps_all,
            reads_all: reach == Reach::Everything,
            ..Keeping::default()
        },
        sites: current_sites(),
        readings: vec![Reading::default()],
        tracks: Vec::new(),
        silences,
        incidents: Vec::new(),
        futures: Vec::new(),
        remarks: veto.into_iter().collect(),
        totals: None,
        causes: None,
        declarations: Default::default(),
    }
}
