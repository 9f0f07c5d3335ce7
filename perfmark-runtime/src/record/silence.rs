//! The times when sites were switched off. What they did then is in no trace, and is not counted.

use crate::vocabulary::{Anchor, SiteId};
use std::collections::VecDeque;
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
    /// Any of them, for any part of the time.
    Unlisted,
}

impl Silenced {
    pub fn may_have(&self, site: SiteId) -> bool {
        match self {
            Self::Listed(sites) => sites.binary_search(&site).is_ok(),
            Self::All | Self::Unlisted => true,
        }
    }
}

impl Silence {
    /// One silence that holds them all. They are in order.
    pub fn around<'a>(mut silences: impl DoubleEndedIterator<Item = &'a Self>) -> Option<Self> {
        let first = silences.next()?;
        let last = silences.next_back();
        let sites =
            if last.is_none() && first.sites == Silenced::All { Silenced::All } else { Silenced::Unlisted };
        Some(Self { from: first.from, until: last.unwrap_or(first).until, sites })
    }
}

/// Oldest first. Only the newest can last.
#[derive(Clone, Default)]
pub struct SilenceLog(VecDeque<Silence>);

impl SilenceLog {
    /// Notes which sites are off from now on, if any are.
    pub fn change(&mut self, now: Anchor, sites: Option<Silenced>) {
        if let Some(lasting) = self.lasting() {
            if Some(&lasting.sites) == sites.as_ref() {
                return;
            }
            lasting.until = Some(now);
        }
        self.0.extend(sites.map(|sites| Silence { from: now, until: None, sites }));
        if self.0.len() > REMEMBERED
            && let Some(both) = Silence::around(self.0.range(..2))
        {
            self.0.pop_front();
            self.0[0] = both;
        }
    }

    /// Adds a site that was just registered, and is off, to the silence that lasts. It would have been
    /// off `since` then.
    pub fn add(&mut self, since: Anchor, site: SiteId) {
        match self.lasting().map(|lasting| &mut lasting.sites) {
            Some(Silenced::Listed(sites)) => *sites = sites.iter().copied().chain([site]).collect(),
            Some(Silenced::All | Silenced::Unlisted) => {}
            None => self.change(since, Some(Silenced::Listed([site].into()))),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Silence> {
        self.0.iter()
    }

    fn lasting(&mut self) -> Option<&mut Silence> {
        self.0.back_mut().filter(|newest| newest.until.is_none())
    }
}
