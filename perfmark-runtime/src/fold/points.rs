//! An even sample of a long trace's events and counter points.

use crate::chunk::{Call, Placed};
use crate::codec::{MarkKind, TagOwner};
use crate::vocabulary::{Position, SiteId, Slot, TrackId};
use std::collections::HashMap;

const MOST_SLOTS: usize = 1 << 17;

/// Of each site, it keeps the first and then one in `stride`.
pub struct Points {
    pub stride: u64,
    seen: HashMap<SiteId, u64>,
    /// Each with its number among its site's.
    kept: Vec<(u64, TrackId, Vec<Slot>)>,
    slots: usize,
    /// Where a tag of the last one that was kept would stand.
    after_last: Option<(TrackId, Position)>,
}

impl Points {
    pub fn new() -> Self {
        Self { stride: 1, seen: HashMap::new(), kept: Vec::new(), slots: 0, after_last: None }
    }

    /// It takes any mark that neither starts nor stops.
    pub fn offer(&mut self, track: TrackId, Placed { mark, position, .. }: Placed<'_>) {
        match mark.kind() {
            MarkKind::Tag(TagOwner::MarkBefore) if self.after_last == Some((track, position)) => {}
            MarkKind::Event | MarkKind::Counter => {
                while self.slots > MOST_SLOTS && self.stride < 1 << 62 {
                    self.stride *= 2;
                    self.kept.retain(|(number, ..)| number % self.stride == 0);
                    self.slots = self.kept.iter().map(|(.., slots)| slots.len()).sum();
                }
                let seen = self.seen.entry(mark.site()).or_default();
                let number = std::mem::replace(seen, *seen + 1);
                if !number.is_multiple_of(self.stride) {
                    return;
                }
                self.kept.push((number, track, vec![Slot::placing(position)]));
                self.slots += 1;
            }
            _ => return,
        }
        self.kept.last_mut().into_iter().for_each(|(.., slots)| slots.extend_from_slice(mark.slots()));
        self.slots += mark.slots().len();
        self.after_last = Some((track, position + mark.slots().len() as u64));
    }

    pub fn into_calls(self) -> impl Iterator<Item = Call> {
        self.kept.into_iter().map(|(_, track, slots)| Call { track, slots: slots.into(), ..Call::default() })
    }
}
