//! Building a list from marks: made by hand, or taken from other lists.

use super::mark::is_timed;
use super::{Mark, MarkList, Operation, Site, SiteTable, Source};
use crate::record::holder::next_track_id;
use crate::record::ring::{Slot, Window};
use crate::record::slot::{MAX_SITE, SITE_BITS, SITE_SHIFT, flag, kind, part};
use crate::record::track::Track;
use crate::record::window::Reading;
use std::collections::HashMap;
use std::sync::Arc;

/// Collects marks into a [`MarkList`].
pub struct MarkListBuilder {
    track: Track,
    sites: SiteTable,
    imported: HashMap<Site, u32>,
    slots: Vec<Slot>,
    /// The old and the new token of each open task.
    open: Vec<(u32, u32)>,
    /// The same, for tasks that a stop has passed over.
    passed: HashMap<u32, u32>,
    strays: u32,
    end: u64,
}

impl MarkListBuilder {
    pub(super) fn new(name: &str) -> Self {
        Self::with(
            Track { id: next_track_id(), name: name.to_owned(), ..Track::default() },
            SiteTable::default(),
            0,
        )
    }

    /// For a part of `list`, with times in nanoseconds and without checkpoints.
    pub(crate) fn like(list: &MarkList) -> Self {
        Self::with(
            Track { floor: 0, marks_below_floor: 0, ..list.track.clone() },
            list.source.sites.clone(),
            list.end,
        )
    }

    fn with(track: Track, sites: SiteTable, end: u64) -> Self {
        Self {
            track,
            sites,
            imported: HashMap::new(),
            slots: Vec::new(),
            open: Vec::new(),
            passed: HashMap::new(),
            strays: 0,
            end,
        }
    }

    /// Sets the operating system's id of the thread.
    #[must_use]
    pub fn thread_id(mut self, id: u64) -> Self {
        self.track.thread_id = id;
        self
    }

    /// Says how many marks are missing from the list, so that traces show it.
    #[must_use]
    pub fn lost_marks(mut self, count: u64) -> Self {
        self.track.dropped = count;
        self
    }

    /// Adds marks, oldest first.
    #[must_use]
    pub fn marks<'a>(mut self, marks: impl IntoIterator<Item = Mark<'a>>) -> Self {
        marks.into_iter().for_each(|mark| self.push(&mark));
        self
    }

    /// Adds one mark.
    pub fn push(&mut self, mark: &Mark<'_>) {
        let (at, site) = (self.slots.len(), self.site_id(mark));
        self.slots.extend_from_slice(&mark.slots);
        let first = &mut self.slots[at];
        first.head = first.head & !(flag::COPY | SITE_BITS) | u64::from(site) << SITE_SHIFT;
        if is_timed(first.kind()) {
            (first.head, first.body) = (first.head | flag::NANOS, mark.time);
            self.end = self.end.max(mark.time);
        }
        if matches!(first.kind(), kind::POLL | kind::FUTURE_END)
            && let Some(times) = self.slots.get_mut(at + 2).filter(|slot| slot.kind() == kind::MORE)
        {
            let progress = mark.progress();
            *times = Slot::more(progress.busy, mark.time.saturating_sub(progress.age));
        }
        match mark.operation() {
            Operation::TaskStart => self.open.push((mark.position as u32, at as u32)),
            Operation::TaskEnd => self.point_at_start(at, mark.token()),
            _ => {}
        }
    }

    /// The finished list.
    pub fn build(self) -> MarkList {
        let reading = Reading { track: self.track, window: Arc::new(Window { base: 0, slots: self.slots }) };
        MarkList::new(Arc::new(Source::of_sites(self.sites)), reading, self.end)
    }

    fn site_id(&mut self, mark: &Mark<'_>) -> u32 {
        match mark.site() {
            Some(_) if Arc::ptr_eq(&self.sites, &mark.source.sites) => mark.first().site(),
            Some(site) if self.sites.len() < MAX_SITE as usize => {
                *self.imported.entry(site.clone()).or_insert_with(|| {
                    Arc::make_mut(&mut self.sites).push(site.clone());
                    self.sites.len() as u32
                })
            }
            _ => 0,
        }
    }

    /// Makes the stop at `at` name its start's position in this list.
    fn point_at_start(&mut self, at: usize, token: Option<u32>) {
        let Some(old) = token else { return };
        let new = match self.open.last() {
            Some(&(top, new)) if top == old => self.open.pop().map(|_| new),
            _ => {
                self.passed.extend(self.open.drain(..));
                self.passed.remove(&old)
            }
        };
        // A start that is not here lies before the list, and the later its stop, the earlier.
        let new = new.unwrap_or_else(|| {
            self.strays = self.strays.wrapping_sub(1);
            self.strays
        });
        let stop = &mut self.slots[at..];
        if stop[0].kind() != kind::END {
            stop[0].head = u64::from(stop[0].head as u32) | u64::from(new) << 32;
        } else if let Some(slot) =
            stop.iter_mut().find(|slot| slot.kind() == kind::PART && slot.key() == part::TOKEN)
        {
            slot.body = new.into();
        }
    }
}

impl std::fmt::Debug for MarkListBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MarkListBuilder").field("name", &self.track.name).finish_non_exhaustive()
    }
}
