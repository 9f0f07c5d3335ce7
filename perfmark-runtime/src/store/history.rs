//! The chunks that rings would overwrite, kept for `PERFMARK_KEEP=all`.
//!
//! Each thread packs its own at its checkpoints, and all go into one log. So at the cap the oldest go
//! first, whichever thread wrote them. Nothing here uses the global allocator or takes a lock, so it is
//! safe in a signal handler and under a traced allocator.

use super::log::{Log, Words};
use super::{Limits, read_ring, registry};
use crate::chunk::{Chunk, Window};
use crate::codec::{self, Packed};
use crate::os::OnDemand;
use crate::record::{Backlog, clock};
use crate::vocabulary::{Anchor, Position, TrackId};
use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

const PIECE_WORDS: usize = (16 << 20) / 8;
/// With pieces of 16 MiB, a history ends at 256 GiB.
const PIECES: usize = 1 << 14;

struct Pieces([OnDemand<PIECE_WORDS>; PIECES]);

impl Pieces {
    fn piece_of(&self, index: u64) -> Option<&OnDemand<PIECE_WORDS>> {
        self.0.get((index / PIECE_WORDS as u64) as usize)
    }
}

impl Words for Pieces {
    fn existing(&self, index: u64) -> Option<&[AtomicU64]> {
        Some(&self.piece_of(index)?.get()?[(index % PIECE_WORDS as u64) as usize..])
    }

    fn writable(&self, index: u64) -> Option<&[AtomicU64]> {
        self.piece_of(index)?.get_or_map()?;
        self.existing(index)
    }
}

static LOG: Log<Pieces> = Log {
    words: Pieces([const { OnDemand::new() }; PIECES]),
    head: AtomicU64::new(0),
    used: AtomicU64::new(0),
};

/// What a record has before a chunk's bytes.
struct Label {
    track: TrackId,
    start: Position,
    len: u64,
    marks_before: u64,
    anchors: [Anchor; 2],
    has_loose_stops: bool,
}

impl Label {
    const WORDS: usize = 10;

    fn append_with(self, bytes: &[u8]) {
        let [before, after] = self.anchors;
        let label: [u64; Self::WORDS] = [
            self.track.0,
            self.start.0,
            self.len,
            self.marks_before,
            before.ticks.0,
            before.nanos.0,
            after.ticks.0,
            after.nanos.0,
            self.has_loose_stops.into(),
            bytes.len() as u64,
        ];
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let words =
            label.into_iter().chain(whole.iter().chain([&last]).map(|word| u64::from_le_bytes(*word)));
        LOG.append(Limits::current().for_history() / 8, (Self::WORDS + whole.len() + 1) as u64, words);
    }
}

fn chunk_of(record: &[u64]) -> Option<(TrackId, Chunk)> {
    let (label, words) = record.split_first_chunk::<{ Label::WORDS }>()?;
    let [track, start, len, marks_before, ticks, nanos, later_ticks, later_nanos, loose, byte_len] = *label;
    let bytes: Vec<[u8; 8]> = words.iter().map(|word| word.to_le_bytes()).collect();
    let chunk = Chunk {
        start: Position(start),
        len,
        marks_before,
        anchors: [[ticks, nanos], [later_ticks, later_nanos]].map(Anchor::from_words),
        has_loose_stops: loose != 0,
        bytes: bytes.as_flattened().get(..byte_len as usize)?.into(),
        ..Chunk::default()
    };
    Some((TrackId(track), chunk))
}

/// Keeps a writer's newest slots, if the process keeps a history.
pub fn keep(backlog: Backlog<'_>) {
    let Backlog { track, cells, positions, marks_before, anchors, scratch } = backlog;
    let len = positions.end.since(positions.start);
    if len == 0 || !Limits::current().keeps_all {
        return;
    }
    let Some(buffer) = scratch.bytes(codec::room_to_pack(len as usize)) else { return };
    let Packed { bytes, has_loose_stops } =
        codec::pack(positions.start, cells.peek_all(positions.clone()), buffer);
    Label { track, start: positions.start, len, marks_before, anchors, has_loose_stops }.append_with(bytes);
}

/// Begins a history with what the rings hold already.
pub(super) fn take_in_rings() {
    let mut window = Window::default();
    for ring in registry::contents().live {
        for chunk in read_ring(&ring, clock::now(), &mut window).chunks {
            let Chunk { start, len, marks_before, anchors, has_loose_stops, .. } = chunk;
            Label { track: ring.id(), start, len, marks_before, anchors, has_loose_stops }
                .append_with(&chunk.bytes);
        }
    }
}

/// The chunks of the tracks that `is_wanted` accepts.
pub(super) fn read(is_wanted: impl Fn(TrackId) -> bool) -> HashMap<TrackId, Vec<Chunk>> {
    let mut tracks: HashMap<TrackId, Vec<Chunk>> = HashMap::new();
    LOG.read(|record| {
        if record.first().is_some_and(|&track| is_wanted(TrackId(track)))
            && let Some((track, chunk)) = chunk_of(record)
        {
            tracks.entry(track).or_default().push(chunk);
        }
    });
    tracks
}

pub(super) fn bytes() -> u64 {
    8 * LOG.used.load(std::sync::atomic::Ordering::Relaxed)
}

/// Forgets all chunks, and gives their memory back.
pub fn clear() {
    LOG.forget();
    let used = LOG.used.swap(0, std::sync::atomic::Ordering::Relaxed);
    LOG.words.0.iter().take(used.div_ceil(PIECE_WORDS as u64) as usize).for_each(OnDemand::discard);
}
