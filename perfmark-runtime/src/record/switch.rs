//! The list of sites, the process-wide switch and the filter.

use super::filter::Filter;
use super::hooks::HOOKS;
use super::silence::{SilenceLog, Silenced};
use super::site::{Callsite, Registration};
use super::{clock, homeless, name};
use crate::codec::SiteWord;
use crate::os::{self, Inherit, Inside, Locked, PerProcess, warn};
use crate::vocabulary::{Anchor, SiteId, SiteKind};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The [`SiteWord`] of marks that have no site.
static WORD: AtomicU64 = AtomicU64::new(SiteWord::UNREGISTERED.to_bits());
/// The latest generation. It stays while recording is off.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub static SWITCH: PerProcess<Switch> = PerProcess::new();

#[derive(Clone)]
pub struct Switch {
    /// In the order of their ids.
    pub sites: Vec<&'static Callsite>,
    /// Changes whenever a site is added or switched.
    pub version: u64,
    pub silences: SilenceLog,
    filter: Filter,
    /// When the switch or the filter was last set.
    set_at: Anchor,
}

impl Inherit for Switch {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

impl Default for Switch {
    fn default() -> Self {
        let mut sites: Vec<_> = inventory::iter::<Registration>.into_iter().map(|entry| entry.0).collect();
        sites.truncate(SiteId::LIMIT);
        Self {
            sites,
            version: 1,
            silences: SilenceLog::default(),
            filter: Filter::default(),
            set_at: Anchor::default(),
        }
    }
}

pub fn lock() -> Locked<Switch> {
    SWITCH.lock()
}

/// The word for marks that have no site, or `None` while recording is off.
#[inline(always)]
pub fn word() -> Option<SiteWord> {
    match raw_word() {
        SiteWord::OFF => None,
        SiteWord::UNREGISTERED => first_word(),
        word => Some(word),
    }
}

#[inline(always)]
fn raw_word() -> SiteWord {
    SiteWord::from_bits(WORD.load(Relaxed))
}

#[cold]
fn first_word() -> Option<SiteWord> {
    if let Some(_inside) = Inside::try_enter() {
        os::keeping_errno(super::set_up);
    }
    Some(raw_word()).filter(|word| word.is_on())
}

pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

impl Switch {
    pub fn is_enabled(&self) -> bool {
        raw_word().is_on()
    }

    /// Switches recording, the filter or both, in one step for each site.
    pub fn set(&mut self, enabled: bool, filter: Option<Filter>) {
        if enabled && !self.is_enabled() {
            GENERATION.store(generation() % SiteWord::LAST_GENERATION + 1, Relaxed);
        }
        let word = if enabled { SiteWord::on(SiteId::NONE, generation()) } else { SiteWord::OFF };
        WORD.store(word.to_bits(), Relaxed);
        if let Some(filter) = filter {
            self.warn_of_unmatched_terms(&filter);
            self.filter = filter;
        }
        let off: Vec<SiteId> = (0..self.sites.len()).map(SiteId::at).filter(|&id| !self.update(id)).collect();
        let silenced = match enabled {
            false => Some(Silenced::All),
            true => (!off.is_empty()).then(|| Silenced::Listed(off.into())),
        };
        self.set_at = clock::now();
        self.silences.change(self.set_at, silenced);
        self.version += 1;
    }

    fn warn_of_unmatched_terms(&self, filter: &Filter) {
        if filter.is_empty() {
            return;
        }
        let paths: Vec<String> = self.sites.iter().map(|site| name::path(site)).collect();
        for term in filter.unmatched(&paths) {
            warn(format_args!(
                "no site matches {term:?} in the filter; it takes module paths and task names"
            ));
        }
    }

    /// Gives a site its id and its word, and returns whether it is on.
    fn update(&self, id: SiteId) -> bool {
        let Some(site) = id.index().map(|index| self.sites[index]) else { return false };
        let passes =
            || site.kind == SiteKind::Tags || self.filter.is_empty() || self.filter.allows(&name::path(site));
        let is_on = self.is_enabled() && passes();
        site.set(id, if is_on { SiteWord::on(id, generation()) } else { SiteWord::OFF });
        is_on
    }

    fn add(&mut self, site: &'static Callsite) {
        let id = SiteId::at(self.sites.len());
        self.sites.push(site);
        self.version += 1;
        if !self.update(id) {
            self.silences.add(self.set_at, id);
        }
    }
}

/// A site's first use. The first in the process sets everything up; later ones come from sites that
/// `inventory` missed.
#[cold]
#[inline(never)]
pub fn register(site: &'static Callsite) -> Option<SiteWord> {
    let _inside = Inside::try_enter()?;
    os::keeping_errno(|| {
        super::set_up();
        let mut switch = lock();
        if site.raw_word() != SiteWord::UNREGISTERED {
            return;
        }
        if switch.sites.len() >= SiteId::LIMIT {
            return homeless::count(1);
        }
        switch.add(site);
        drop(switch);
        (HOOKS.sites_changed)();
    });
    Some(site.raw_word()).filter(|word| word.is_on())
}
