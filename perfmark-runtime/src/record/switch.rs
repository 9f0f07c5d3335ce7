//! The list of sites, the process-wide switch and the filter.

use super::filter::{Candidate, Filter};
use super::hooks::HOOKS;
use super::silence::{Silence, SilenceLog, Silenced};
use super::site::{Callsite, Registration};
use super::{clock, homeless, name};
use crate::codec::SiteWord;
use crate::os::{self, Inherit, Inside, Locked, PerProcess, warn};
use crate::vocabulary::{Anchor, Order, SiteId, SiteKind};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The [`SiteWord`] of marks that have no site.
static WORD: AtomicU64 = AtomicU64::new(SiteWord::UNREGISTERED.to_bits());
/// The latest generation. It stays while recording is off.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub static SWITCH: PerProcess<Switch> = PerProcess::new();

/// It keeps verdicts of its own on sites. It is called without any lock, after the switch or the filter was set.
pub static FOLLOWER: OnceLock<fn()> = OnceLock::new();

pub fn tell_follower() {
    FOLLOWER.get().inspect(|follow| follow());
}

#[derive(Clone)]
pub struct Switch {
    /// In the order of their ids.
    pub sites: Vec<&'static Callsite>,
    /// Changes whenever a site is added or switched.
    pub version: u64,
    silences: SilenceLog,
    mutings: SilenceLog,
    /// By the budget.
    muted: BTreeSet<SiteId>,
    filter: Filter,
    /// When the switch or the filter was last set.
    set_at: Anchor,
}

impl Inherit for Switch {
    /// The child has no thread that would let muted sites back.
    fn inherit(&self) -> Self {
        let mut own = self.clone();
        if !own.muted.is_empty() {
            own.mute(&BTreeSet::new(), &BTreeSet::new());
        }
        own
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
            mutings: SilenceLog::default(),
            muted: BTreeSet::new(),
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
    pub fn set(&mut self, enabled: bool, filter: Option<&str>) {
        if enabled && !self.is_enabled() {
            GENERATION.store(generation() % SiteWord::LAST_GENERATION + 1, Relaxed);
        }
        let word = if enabled { SiteWord::on(SiteId::NONE, generation()) } else { SiteWord::OFF };
        WORD.store(word.to_bits(), Relaxed);
        if let Some(text) = filter {
            self.filter = self.parse_filter(text);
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

    fn parse_filter(&self, text: &str) -> Filter {
        if text.is_empty() {
            return Filter::default();
        }
        let sites: Vec<Candidate> = self.sites.iter().map(|site| candidate(site)).collect();
        let filter = Filter::parse(text, &sites);
        for term in filter.unmatched(&sites) {
            warn(format_args!(
                "no site matches {term:?} in the filter; it takes module paths and task names"
            ));
        }
        filter
    }

    /// Makes `muted` the sites that the budget has switched off. Those `on_trial` are on for a moment, but still
    /// count as muted. Returns whether readers have something new to learn.
    pub fn mute(&mut self, muted: &BTreeSet<SiteId>, on_trial: &BTreeSet<SiteId>) -> bool {
        let before = std::mem::replace(&mut self.muted, muted.clone());
        let all: Arc<[SiteId]> = muted.union(on_trial).copied().collect();
        let is_news = self.mutings.change(clock::now(), (!all.is_empty()).then_some(Silenced::Muted(all)));
        before.symmetric_difference(muted).for_each(|&id| _ = self.update(id));
        is_news
    }

    /// Oldest first.
    pub fn all_silences(&self) -> Vec<Silence> {
        let mut all: Vec<Silence> = self.silences.iter().chain(self.mutings.iter()).cloned().collect();
        all.order_by_key(|silence| silence.from.nanos);
        all
    }

    /// By the switch and the filter.
    pub fn allows(&self, site: &Callsite) -> bool {
        self.is_enabled()
            && (site.kind == SiteKind::Tags || self.filter.is_empty() || self.filter.allows(&candidate(site)))
    }

    /// Gives a site its id and its word, and returns whether the switch and the filter have it on.
    fn update(&self, id: SiteId) -> bool {
        let Some(site) = id.index().map(|index| self.sites[index]) else { return false };
        let is_on = self.allows(site);
        let records = is_on && !self.muted.contains(&id);
        site.set(id, if records { SiteWord::on(id, generation()) } else { SiteWord::OFF });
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

fn candidate(site: &Callsite) -> Candidate {
    name::names(site).identity(site).into()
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
