//! Building a list from marks: made by hand, or taken from other lists.

use super::{Mark, MarkList};
use crate::chunk::{Moved, Site, Timebase, Track, TrackBuilder};
use crate::record::about::About;
use crate::record::next_track_id;
use crate::vocabulary::SiteId;
use std::collections::HashMap;

/// Collects marks into a [`MarkList`].
pub struct MarkListBuilder {
    about: About,
    track: TrackBuilder,
    sites: Vec<Site>,
    site_ids: HashMap<Site, SiteId>,
}

impl MarkListBuilder {
    pub(super) fn new(name: &str) -> Self {
        let about = About { id: next_track_id(), name: name.to_owned(), ..About::default() };
        Self { about, track: TrackBuilder::new(), sites: Vec::new(), site_ids: HashMap::new() }
    }

    /// Sets the operating system's id of the thread.
    #[must_use]
    pub fn thread_id(mut self, id: u64) -> Self {
        self.about.thread_id = id;
        self
    }

    /// Says how many marks are missing from the list, so that traces show it.
    #[must_use]
    pub fn lost_marks(mut self, count: u64) -> Self {
        self.about.dropped = count;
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
        let site = mark.site().map_or(SiteId::NONE, |site| self.id_of(site));
        let place = mark.place;
        self.track.push(Moved {
            mark: mark.view(),
            position: place.position,
            site,
            time: place.time,
            progress: place.progress,
        });
    }

    /// The finished list.
    pub fn build(self) -> MarkList {
        let track = Track { sites: self.sites.into_iter().collect(), ..self.track.build(self.about) };
        MarkList::new(track, Timebase::of_nanos())
    }

    fn id_of(&mut self, site: &Site) -> SiteId {
        if self.sites.len() == SiteId::LIMIT {
            return SiteId::NONE;
        }
        *self.site_ids.entry(site.clone()).or_insert_with(|| {
            self.sites.push(site.clone());
            SiteId::at(self.sites.len() - 1)
        })
    }
}

impl std::fmt::Debug for MarkListBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MarkListBuilder").field("name", &self.about.name).finish_non_exhaustive()
    }
}
