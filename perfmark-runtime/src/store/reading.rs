//! Reading this process: all its tracks, as one recording.

use super::copies::{Copies, read_ring};
use super::{Limits, current_sites, guests, history};
use crate::chunk::{Chunk, Keeping, Reading, Recording, Timebase, Track, Window};
use crate::os;
use crate::record::{Ring, clock, switch};
use crate::vocabulary::Anchor;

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
    Copies::read().into_recording(Reach::Everything)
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
        if reach == Reach::Everything {
            is_shortened = is_shortened || !os::has_room_for(2 * history::bytes());
            if !is_shortened {
                add_history(&mut tracks);
            }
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
        add_guests(&mut recording);
        recording
    }
}

/// `tracks` are by id.
fn add_history(tracks: &mut [Track]) {
    let mut history = history::read(|id| tracks.binary_search_by_key(&id, |track| track.about.id).is_ok());
    if history.is_empty() {
        return;
    }
    let timebase = Timebase::of_this_process();
    for track in tracks {
        let about = &track.about;
        let ring_start = track.chunks.first().map_or(about.floor, |first| first.start);
        let chunks = history.remove(&about.id).unwrap_or_default().into_iter();
        let older =
            chunks.filter(|chunk| chunk.end() > about.floor && chunk.start < ring_start).map(|chunk| {
                let chunk = Chunk { excused: 0..about.marks_below_floor, ..chunk };
                if chunk.start < about.floor {
                    chunk.starting_at(about.floor, about.marks_below_floor)
                } else {
                    chunk
                }
            });
        let older: Vec<Chunk> = older.collect();
        track.add_chunks(older, &timebase);
    }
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
        (switch.is_enabled(), switch.silences.iter().cloned().collect())
    };
    Recording {
        pid: os::process_id(),
        program: os::program_name(),
        to_wall: os::wall_nanos().wrapping_sub(os::monotonic_nanos()),
        zero: timebase.origin.nanos,
        timebase,
        uses_counter: clock::uses_counter(),
        counter_refusal: clock::counter_refusal(),
        enabled,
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
    }
}
