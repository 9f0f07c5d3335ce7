//! Turning a poll that a slow future has kept back into a piece of its track.

use crate::chunk::{Chunk, OlderGroup, Opening};
use crate::codec::{Item, Items};
use crate::record::KeptPoll;
use crate::record::about::About;
use crate::vocabulary::{Anchor, Position};
use std::sync::Arc;

/// `None` if it was cleared. `now` is any later time.
pub fn chunk_of(poll: &KeptPoll, track: &About, now: Anchor) -> Option<Chunk> {
    if poll.start < track.floor {
        return None;
    }
    let (open, marks) = poll.slots.split_at(poll.restated);
    let first = poll.end.back(marks.len() as u64);
    let groups = Items::new(Position(0), open).filter_map(|(_, item)| match item {
        Item::Restated { origin, group } if (track.floor..first).contains(&origin) => {
            Some(OlderGroup { position: origin, slots: group.to_vec() })
        }
        _ => None,
    });
    let chunk = Chunk {
        start: first,
        marks_before: poll.marks_at_end.saturating_sub(Items::new(first, marks).marks().count() as u64),
        excused: 0..track.marks_below_floor,
        anchors: [poll.anchor, now],
        opening: Some(Arc::new(Opening { groups: groups.collect(), ..Opening::default() })),
        ..Chunk::default()
    };
    Some(chunk.with_slots(marks, &mut Vec::new()))
}
