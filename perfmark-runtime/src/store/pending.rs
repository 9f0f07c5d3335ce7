//! Reading the pending futures that have a limit.

use super::kept_polls::chunk_of;
use crate::chunk::{PendingFuture, Recording};
use crate::codec::{Items, MarkKind, Retold};
use crate::record::about::About;
use crate::record::pending::{self, Pending};
use crate::record::{KeptPoll, clock};
use crate::vocabulary::{Anchor, Ending, Position, ShortId, Ticks, TrackId, WorkId, human};
use std::collections::HashSet;
use std::sync::Arc;

/// A recording gets so many, oldest first.
const MOST: usize = 10_000;

/// Those that had begun by `time`, oldest first.
pub fn begun_by(time: Ticks) -> Vec<Arc<Pending>> {
    let mut all = pending::all(|future| future.first_poll <= time);
    all.sort_unstable_by_key(|future| (future.first_poll, future.id));
    all
}

/// The recording was read at `began`, which is past. So whatever had begun by then and is listed now was
/// pending then.
pub fn add_to(recording: &mut Recording, began: Anchor) {
    let all = begun_by(began.ticks);
    let tracks = &recording.tracks;
    let about =
        |id: TrackId| Some(&tracks[tracks.binary_search_by_key(&id, |track| track.about.id).ok()?].about);
    let futures = all.iter().take(MOST).filter_map(|future| read(future, began, about)).collect();
    recording.add_pending(futures, recording.read_at());
    if all.len() > MOST {
        let [most, all] = [MOST, all.len()].map(|count| human::count(count as u64));
        recording.remarks.push(format!(
            "of {all} pending futures with a limit, only the oldest {most} are sure to be here"
        ));
    }
}

/// As it was at `time`. `None` if no poll of it has stayed pending yet, or none since the last `clear()`.
pub fn read<'a>(
    future: &Pending,
    time: Anchor,
    about: impl Fn(TrackId) -> Option<&'a About>,
) -> Option<PendingFuture> {
    // Copied first, so that the future finds its lock free.
    let shown = future.shown()?.clone();
    let beyond = future.beyond(&shown);
    let had_stopped = |poll: &KeptPoll| poll.slots.last().is_some_and(|stop| Ticks(stop.body) <= time.ticks);
    let mut declaration = Vec::new();
    Retold { site: future.site, in_ticks: true }.declare(future.id, &mut declaration);
    declaration.extend(&shown.tags);
    let polls = shown.earlier_polls.iter().chain([&shown.last_poll]).filter(|poll| had_stopped(poll));
    let polls: Vec<_> =
        polls.filter_map(|poll| Some((poll.track, chunk_of(poll, about(poll.track)?, time)?))).collect();
    if polls.is_empty() && beyond.is_none() && had_stopped(&shown.last_poll) {
        return None;
    }
    Some(PendingFuture {
        id: future.id,
        awaited: if beyond.is_none() && had_stopped(&shown.last_poll) {
            awaited_in(&shown.last_poll)
        } else {
            Vec::new()
        },
        declaration,
        later_polls: beyond.map(|(polls, busy)| (polls.into(), clock::last_rate().nanos(busy))),
        polls,
    })
}

/// The futures that were pending when the poll stopped. Its last stop is its own.
fn awaited_in(poll: &KeptPoll) -> Vec<WorkId> {
    let marks = || Items::new(Position(0), &poll.slots[poll.restated..]).marks().map(|(_, mark)| mark);
    let mut pending: HashSet<ShortId> = HashSet::new();
    for mark in marks() {
        match (mark.first_slot().as_poll_stop(), mark.kind()) {
            (Some((future, Ending::Pending)), _) => _ = pending.insert(future),
            (Some((future, _)), _) => _ = pending.remove(&future),
            (_, MarkKind::FutureEnd(_)) => _ = pending.remove(&mark.progress().id.short()),
            _ => {}
        }
    }
    let restated = poll.slots[..poll.restated].split(|slot| slot.as_restatement().is_some());
    let starts =
        restated.filter_map(|group| Items::new(Position(0), group).marks().next()).map(|(_, mark)| mark);
    let polls =
        starts.chain(marks()).filter(|mark| mark.polled().is_some_and(|future| pending.contains(&future)));
    polls.map(|poll| poll.progress().id).collect()
}
