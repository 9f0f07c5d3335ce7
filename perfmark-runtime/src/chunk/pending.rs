//! Pending futures that have kept for themselves what the rings may have lost of them.

use super::{Chunk, FutureState, Outcome, Recording};
use crate::vocabulary::{Nanos, Order, Slot, TrackId, WorkId};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct PendingFuture {
    pub id: WorkId,
    /// The futures that stayed pending inside its last poll.
    pub awaited: Vec<WorkId>,
    /// A declaration with its tags.
    pub declaration: Vec<Slot>,
    pub polls: Vec<(TrackId, Chunk)>,
    /// If it was polled after those: how often it was in all, and for how long.
    pub later_polls: Option<(u64, Nanos)>,
}

impl Recording {
    /// They were all pending at `time`.
    pub fn add_pending(&mut self, futures: Vec<PendingFuture>, time: Nanos) {
        let mut polls: BTreeMap<TrackId, Vec<Chunk>> = BTreeMap::new();
        let end = time.min(self.read_at());
        for PendingFuture { id, awaited, declaration, polls: own, later_polls } in futures {
            let state =
                |id| FutureState { id, end, outcome: Outcome::Unfinished, polls: 0, busy: Nanos::ZERO };
            let (count, busy) = later_polls.unwrap_or_default();
            self.futures.push(FutureState { polls: count, busy, ..state(id) });
            self.futures.extend(awaited.into_iter().map(state));
            self.declarations.insert(id, declaration);
            own.into_iter().for_each(|(track, chunk)| polls.entry(track).or_default().push(chunk));
        }
        self.futures.order_by_key(|future| (future.id, Reverse(future.polls)));
        self.futures.dedup_by_key(|future| future.id);
        for track in &mut self.tracks {
            let (Some(mut polls), Some(last)) = (polls.remove(&track.about.id), track.chunks.last()) else {
                continue;
            };
            polls.retain(|poll| poll.start >= track.about.floor && poll.end() < last.end());
            track.add_chunks(polls, &self.timebase);
        }
    }
}
