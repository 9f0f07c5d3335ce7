//! The list of sites, the process-wide switch and the filter.

use super::filter::Filter;
use super::site::{Callsite, OFF, Registration, UNREGISTERED};
use super::slot::MAX_SITE;
use super::{name, registry};
use crate::error::warn;
use crate::front::SiteKind;
use crate::os::{self, Inherit, Inside, Locked, PerProcess};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The word of marks that have no site: `OFF`, `UNREGISTERED`, or the generation as an `aux`.
static WORD: AtomicU64 = AtomicU64::new(UNREGISTERED);
/// The latest generation. It stays while recording is off.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub static SWITCH: PerProcess<Switch> = PerProcess::new();

#[derive(Clone)]
pub struct Switch {
    /// The site with id `n` is at `n - 1`.
    pub sites: Vec<&'static Callsite>,
    /// Changes whenever a site is added or switched.
    pub version: u64,
    filter: Filter,
}

impl Inherit for Switch {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

impl Default for Switch {
    fn default() -> Self {
        let mut sites: Vec<_> = inventory::iter::<Registration>.into_iter().map(|entry| entry.0).collect();
        sites.truncate(MAX_SITE as usize);
        Self { sites, version: 1, filter: Filter::default() }
    }
}

pub fn lock() -> Locked<Switch> {
    SWITCH.lock()
}

/// 0 while recording is off, else the generation in the place that it has in a head.
#[inline(always)]
pub fn word() -> u64 {
    match WORD.load(Relaxed) {
        UNREGISTERED => first_word(),
        word => word,
    }
}

#[cold]
fn first_word() -> u64 {
    if let Some(_inside) = Inside::try_enter() {
        os::keeping_errno(crate::setup::ensure);
    }
    WORD.load(Relaxed) & !UNREGISTERED
}

pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

impl Switch {
    pub fn is_enabled(&self) -> bool {
        WORD.load(Relaxed) > UNREGISTERED
    }

    /// Switches recording, the filter or both, in one step for each site.
    pub fn set(&mut self, enabled: bool, filter: Option<Filter>) {
        if enabled && !self.is_enabled() {
            GENERATION.store(generation().checked_add(1).unwrap_or(1), Relaxed);
        }
        WORD.store(if enabled { u64::from(generation()) << 32 } else { OFF }, Relaxed);
        if let Some(filter) = filter {
            let paths: Vec<String> =
                self.sites.iter().filter(|_| !filter.is_empty()).map(|site| name::path(site)).collect();
            for term in filter.unmatched(&paths) {
                warn(format_args!(
                    "no site matches {term:?} in the filter; it takes module paths and task names"
                ));
            }
            self.filter = filter;
        }
        for (index, site) in self.sites.iter().enumerate() {
            self.update(index, site);
        }
        self.version += 1;
    }

    fn update(&self, index: usize, site: &Callsite) {
        let passes =
            || site.kind == SiteKind::Tags || self.filter.is_empty() || self.filter.allows(&name::path(site));
        site.id.store(index as u32 + 1, Relaxed);
        site.word
            .store(if self.is_enabled() && passes() { site.word_in(generation()) } else { OFF }, Relaxed);
    }
}

/// A site's first use. The first in the process sets everything up; later ones come from sites that
/// `inventory` missed.
#[cold]
#[inline(never)]
pub fn register(site: &'static Callsite) -> u64 {
    let Some(_inside) = Inside::try_enter() else { return OFF };
    os::keeping_errno(|| {
        crate::setup::ensure();
        let mut switch = lock();
        if site.raw_word() != UNREGISTERED {
            return;
        }
        if switch.sites.len() >= MAX_SITE as usize {
            return registry::count_homeless(1);
        }
        switch.sites.push(site);
        switch.version += 1;
        switch.update(switch.sites.len() - 1, site);
        drop(switch);
        crate::setup::sites_added();
    });
    Some(site.raw_word()).filter(|&word| word != UNREGISTERED).unwrap_or(OFF)
}
