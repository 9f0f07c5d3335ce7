//! The chunks that rings would overwrite, kept for `PERFMARK_KEEP=all` and on their way to a stream.
//!
//! Each thread packs its own at its checkpoints, and all go into the same segments. So at the cap the
//! oldest go first, whichever thread wrote them. Keeping one is safe in a signal handler and under a traced
//! allocator. A trace does not copy them, but holds their segments.

use super::segments::{Held, Segments};
use super::{Limits, read_ring, registry};
use crate::chunk::{Bytes, Chunk, Source, Window};
use crate::codec::{self, Packed};
use crate::os::{self, PerProcessOnce};
use crate::record::{Backlog, clock};
use crate::vocabulary::{Anchor, Position, TrackId};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static SEGMENTS: PerProcessOnce<Segments> = PerProcessOnce::new();

/// A stream has all of the segments with a lower ticket.
static STREAMED_BELOW: AtomicU64 = AtomicU64::new(0);

/// A record has so many words before a chunk's bytes.
const LABEL_WORDS: usize = 10;

fn append(track: TrackId, chunk: &ChunkHead, bytes: &[u8]) {
    let Some(segments) = SEGMENTS.get() else { return };
    let ChunkHead { start, len, marks_before, anchors: [before, after], has_loose_stops } = *chunk;
    let label: [u64; LABEL_WORDS] = [
        track.0,
        start.0,
        len,
        marks_before,
        before.ticks.0,
        before.nanos.0,
        after.ticks.0,
        after.nanos.0,
        has_loose_stops.into(),
        bytes.len() as u64,
    ];
    let (whole, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    segments.append(Limits::current().for_history(), LABEL_WORDS + whole.len() + 1, |words| {
        let (first, others) = words.split_at(LABEL_WORDS);
        first.iter().zip(label).for_each(|(word, value)| word.store(value, Relaxed));
        others.iter().zip(whole).for_each(|(word, value)| word.store(u64::from_le_bytes(*value), Relaxed));
        others[whole.len()].store(u64::from_le_bytes(last), Relaxed);
    });
}

struct ChunkHead {
    start: Position,
    len: u64,
    marks_before: u64,
    anchors: [Anchor; 2],
    has_loose_stops: bool,
}

impl Source for Held {
    fn read(&self, offset: u64, len: usize) -> Vec<u8> {
        let words = &self.words()[offset as usize..][..len.div_ceil(8)];
        let mut bytes =
            words.iter().map(|word| word.load(Relaxed).to_le_bytes()).collect::<Vec<_>>().into_flattened();
        bytes.truncate(len);
        bytes
    }
}

/// Visits the records from this word on, and gives the word after the last.
fn visit_records(segment: Held, mut offset: usize, mut visit: impl FnMut(TrackId, Chunk)) -> usize {
    let source = Arc::new(segment);
    let words = source.words();
    while let Some(label) = words[offset..].first_chunk::<LABEL_WORDS>() {
        let [track, start, len, marks_before, ticks, nanos, later_ticks, later_nanos, loose, byte_len] =
            label.each_ref().map(|word| word.load(Relaxed));
        offset += LABEL_WORDS;
        let chunk = Chunk {
            start: Position(start),
            len,
            marks_before,
            anchors: [[ticks, nanos], [later_ticks, later_nanos]].map(Anchor::from_words),
            has_loose_stops: loose != 0,
            bytes: Bytes::Elsewhere { source: source.clone(), offset: offset as u64, len: byte_len as u32 },
            ..Chunk::default()
        };
        visit(TrackId(track), chunk);
        offset += byte_len as usize / 8 + 1;
    }
    offset
}

/// Keeps a writer's newest slots, if the process keeps a history.
pub fn keep(backlog: Backlog<'_>) {
    let Backlog { track, cells, positions, marks_before, anchors, scratch } = backlog;
    let len = positions.end.since(positions.start);
    if len == 0 || !Limits::current().has_history() {
        return;
    }
    let Some(buffer) = scratch.bytes(codec::room_to_pack(len as usize)) else { return };
    let Packed { bytes, has_loose_stops } =
        codec::pack(positions.start, cells.peek_all(positions.clone()), buffer);
    append(track, &ChunkHead { start: positions.start, len, marks_before, anchors, has_loose_stops }, bytes);
}

/// Makes room for a history, unless this process has one. The caller holds the settings' lock.
pub(super) fn begin() {
    if SEGMENTS.get().is_some() {
        return;
    }
    match Segments::new() {
        Ok(segments) => SEGMENTS.set(segments),
        Err(cause) => return os::warn(format_args!("only the rings are kept: {cause}")),
    }
    STREAMED_BELOW.store(0, Relaxed);
}

/// Adds what the rings hold already.
pub(super) fn take_in_rings() {
    let mut window = Window::default();
    for ring in registry::contents().live {
        for chunk in read_ring(&ring, clock::now(), &mut window).chunks {
            let Chunk { start, len, marks_before, anchors, has_loose_stops, .. } = chunk;
            let head = ChunkHead { start, len, marks_before, anchors, has_loose_stops };
            append(ring.id(), &head, &chunk.bytes.load());
        }
    }
}

/// The chunks of the tracks that `is_wanted` accepts, in any order. `None` if there is no memory to list
/// them.
pub(super) fn read(is_wanted: impl Fn(TrackId) -> bool) -> Option<HashMap<TrackId, Vec<Chunk>>> {
    let mut tracks: HashMap<TrackId, Vec<Chunk>> = HashMap::new();
    let mut has_room = true;
    for segment in SEGMENTS.get().map_or(Vec::new(), |segments| segments.hold(|_, _| true)) {
        visit_records(segment, 0, |track, chunk| {
            if has_room && is_wanted(track) {
                let chunks = tracks.entry(track).or_default();
                has_room = chunks.try_reserve(1).is_ok();
                chunks.extend(has_room.then_some(chunk));
            }
        });
    }
    has_room.then_some(tracks)
}

/// How far a stream has read the history.
#[derive(Default)]
pub(super) struct Bookmark {
    /// By ticket.
    words_read: HashMap<u64, usize>,
}

impl Bookmark {
    pub fn unread_bytes(&self) -> u64 {
        let lengths = SEGMENTS.get().into_iter().flat_map(Segments::lengths);
        lengths.map(|(ticket, len)| 8 * len.saturating_sub(self.words_of(ticket)) as u64).sum()
    }

    /// Visits the chunks that have come since, in any order.
    pub fn read_on(&mut self, mut visit: impl FnMut(TrackId, Chunk)) {
        let Some(segments) = SEGMENTS.get() else { return };
        let closed_below = segments.closed_below();
        for segment in segments.hold(|ticket, len| len > self.words_of(ticket)) {
            let ticket = segment.ticket;
            self.words_read.insert(ticket, visit_records(segment, self.words_of(ticket), &mut visit));
        }
        let kept: HashMap<u64, usize> = segments.lengths().collect();
        self.words_read.retain(|ticket, _| kept.contains_key(ticket));
        STREAMED_BELOW.store(closed_below, Relaxed);
    }

    fn words_of(&self, ticket: u64) -> usize {
        self.words_read.get(&ticket).copied().unwrap_or(0)
    }
}

/// Forgets all chunks that no stream may still need, and gives their memory back.
pub fn clear() {
    let below = if Limits::current().streams { STREAMED_BELOW.load(Relaxed) } else { u64::MAX };
    SEGMENTS.get().inspect(|segments| segments.forget(below));
}
