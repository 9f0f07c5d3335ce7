//! The times when sites were switched off. What they did then is in no trace, and is not counted.

use crate::vocabulary::{Anchor, SiteId};
use std::cmp::max_by_key;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

/// Silences that a process remembers one by one. Older ones become one, with unlisted sites.
const REMEMBERED: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Silence {
    pub from: Anchor,
    /// `None` while it lasts.
    pub until: Option<Anchor>,
    pub sites: Silenced,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silenced {
    /// By the switch.
    All,
    /// By the filter. They are in order.
    Listed(Arc<[SiteId]>),
    /// By the budget, for most of the time. They are in order.
    Muted(Arc<[SiteId]>),
    /// Any of them, for any part of the time.
    Unlisted,
}

impl Silenced {
    pub fn may_have(&self, site: SiteId) -> bool {
        match self {
            Self::Listed(sites) | Self::Muted(sites) => sites.binary_search(&site).is_ok(),
            Self::All | Self::Unlisted => true,
        }
    }
}

impl Silence {
    /// One silence that holds them all. They are in the order of their beginnings.
    pub fn around<'a>(mut silences: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let first = silences.next()?;
        let sites = if first.sites == Silenced::All { Silenced::All } else { Silenced::Unlisted };
        let widen = |wide: Self, next: &Self| {
            let until =
                wide.until.zip(next.until).map(|(one, other)| max_by_key(one, other, |end| end.nanos));
            Self { until, sites: Silenced::Unlisted, ..wide }
        };
        Some(silences.fold(Self { sites, ..*first }, widen))
    }

    /// The same for two, but muted sites keep their names.
    fn joined(&self, next: &Self) -> Option<Self> {
        let (Silenced::Muted(own), Silenced::Muted(others)) = (&self.sites, &next.sites) else {
            return Self::around([self, next].into_iter());
        };
        let sites: BTreeSet<SiteId> = own.iter().chain(&**others).copied().collect();
        Some(Self { from: self.from, until: next.until, sites: Silenced::Muted(sites.into_iter().collect()) })
    }
}

/// Oldest first. Only the newest can last.
#[derive(Clone, Default)]
pub struct SilenceLog(VecDeque<Silence>);

impl SilenceLog {
    /// Notes which sites are off from now on, if any are. Returns whether that is a change.
    pub fn change(&mut self, now: Anchor, sites: Option<Silenced>) -> bool {
        if self.lasting().map(|lasting| &lasting.sites) == sites.as_ref() {
            return false;
        }
        self.lasting().into_iter().for_each(|lasting| lasting.until = Some(now));
        self.0.extend(sites.map(|sites| Silence { from: now, until: None, sites }));
        if self.0.len() > REMEMBERED
            && let Some(both) = self.0[0].joined(&self.0[1])
        {
            self.0.pop_front();
            self.0[0] = both;
        }
        true
    }

    /// Adds a site that was just registered, and is off, to the silence that lasts. It would have been
    /// off `since` then.
    pub fn add(&mut self, since: Anchor, site: SiteId) {
        match self.lasting().map(|lasting| &mut lasting.sites) {
            Some(Silenced::Listed(sites)) => *sites = sites.iter().copied().chain([site]).collect(),
            Some(_) => {}
            None => _ = self.change(since, Some(Silenced::Listed([site].into()))),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Silence> {
        self.0.iter()
    }

    fn lasting(&mut self) -> Option<&mut Silence> {
        self.0.back_mut().filter(|newest| newest.until.is_none())
    }
}
