//! A number for each row of the totals: sites, sub-names, and the pairs of sites that links join.

use super::kept::{self, SlotCell};
use super::scattered;
use crate::chunk::{Label, SiteTable};
use crate::codec::{EncodedValue, Mark, Part};
use crate::os::{Paged, Word, zeroable};
use crate::vocabulary::{SiteId, Slot, TEXT_LIMIT};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A call that has this tag has failed. It is the one that the attribute's `err` records.
pub const ERROR_KEY: &str = "err";

/// So many of a site are kept apart, the first to be seen.
pub const SUB_NAMES: u32 = 32;
/// Sub-names, names from `raw` and pairs of linked sites, all together.
const HASHED: u32 = 4096;
/// Sub-names stop here, since they can be pooled and the others cannot.
const HASHED_SUB_NAMES: u32 = 3072;

pub type LabelId = u16;

pub const NO_TASK: LabelId = 0;
/// For a mark without a name, or one for which there is no room.
const UNKNOWN: LabelId = 1;

mod kind {
    pub const SITE: u64 = 1;
    pub const NAMED: u64 = 2;
    pub const SUB_NAME: u64 = 3;
    pub const LINK: u64 = 4;
}

zeroable! {
    pub struct Labels {
        /// Beyond the two that are always there.
        made: AtomicU32,
        hashed: AtomicU32,
        /// Most of a hash, above its label.
        by_hash: [AtomicU64; 2 * HASHED as usize],
        of_sites: Paged<OfSite, 4096, 256>,
        entries: Paged<Entry, 256, 256>,
        names: Paged<[SlotCell; 2 + TEXT_LIMIT / 15], 64, 1024>,
    }

    struct OfSite {
        label: AtomicU32,
        /// One more than the index of [`ERROR_KEY`] among its keys.
        error_key: AtomicU32,
    }

    struct Entry {
        kind: Word,
        /// A site, the label that has the sub-name, or a link's two labels.
        about: Word,
        name_len: Word,
        sub_names: AtomicU32,
        other_sub_names: AtomicU32,
    }
}

/// The labels of a task or an event.
#[derive(Clone, Copy)]
pub struct Named {
    pub site: LabelId,
    /// With its sub-name.
    pub label: LabelId,
}

impl Labels {
    /// It must know a site before that site's first tag.
    pub fn learn(&self, sites: &SiteTable) {
        for (index, site) in sites.0.iter().enumerate() {
            if let Some(key) = site.0.keys.iter().rposition(|key| key == ERROR_KEY)
                && let Some(of_site) = self.of_sites.get_or_make(index + 1)
            {
                of_site.error_key.store(key as u32 + 1, Relaxed);
            }
        }
    }

    #[inline]
    pub fn is_error(&self, tag: Mark<'_>) -> bool {
        if tag.site() == SiteId::NONE {
            return tag.part(Part::Key).is_some_and(|key| key.is_word(ERROR_KEY));
        }
        let of_site = self.of_sites.get(tag.site().0 as usize);
        of_site.is_some_and(|site| site.error_key.load(Relaxed) as usize == tag.key_index() + 1)
    }

    #[inline]
    pub fn of_mark(&self, mark: Mark<'_>) -> Named {
        if !mark.has_parts() {
            let site = self.of_site(mark.site());
            return Named { site, label: site };
        }
        let site = match mark.part(Part::Name) {
            Some(name) => self.hashed(kind::NAMED, 0, name.slots(), || true).unwrap_or(UNKNOWN),
            None => self.of_site(mark.site()),
        };
        Named { site, label: mark.part(Part::SubName).map_or(site, |name| self.sub_named(site, name)) }
    }

    #[inline]
    pub fn of_site(&self, site: SiteId) -> LabelId {
        let of_site = self.of_sites.get_or_make(site.0 as usize).filter(|_| site != SiteId::NONE);
        let label = of_site.and_then(|of_site| self.once(&of_site.label, kind::SITE, site.0.into()));
        label.unwrap_or(UNKNOWN)
    }

    /// `None` if there is no room.
    pub fn of_link(&self, from: LabelId, to: LabelId) -> Option<LabelId> {
        self.hashed(kind::LINK, u64::from(from) << 16 | u64::from(to), &[], || true)
    }

    pub fn site_id(&self, label: LabelId) -> SiteId {
        let entry = self.entries.get(label.into()).filter(|entry| entry.kind.get() == kind::SITE);
        SiteId(entry.map_or(0, |entry| entry.about.get() as u32))
    }

    fn sub_named(&self, site: LabelId, name: EncodedValue<'_>) -> LabelId {
        let Some(entry) = self.entries.get_or_make(site.into()) else { return site };
        let has_room = || take_one(&entry.sub_names, SUB_NAMES).is_some();
        let own = self.hashed(kind::SUB_NAME, site.into(), name.slots(), has_room);
        own.or_else(|| self.once(&entry.other_sub_names, kind::SUB_NAME, site.into())).unwrap_or(site)
    }

    /// Of threads that make one at the same time, all get the first's.
    #[inline]
    fn once(&self, known: &AtomicU32, kind: u64, about: u64) -> Option<LabelId> {
        if let label @ 1.. = known.load(Acquire) {
            return Some(label as LabelId);
        }
        let new = self.make(kind, about, &[])?;
        Some(
            known
                .compare_exchange(0, new.into(), AcqRel, Acquire)
                .map_or_else(|first| first as LabelId, |_| new),
        )
    }

    fn hashed(&self, kind: u64, about: u64, name: &[Slot], may_add: impl Fn() -> bool) -> Option<LabelId> {
        let words = [kind, about].into_iter().chain(name.iter().flat_map(|slot| [slot.head, slot.body]));
        let hash = words.fold(0, |hash, word| scattered(scattered(hash ^ word).rotate_left(32))) >> 16;
        let limit = if kind == kind::SUB_NAME { HASHED_SUB_NAMES } else { HASHED };
        let mut new = None;
        // It is never more than half full.
        for index in (hash >> 35) as usize.. {
            let place = &self.by_hash[index % self.by_hash.len()];
            let mut found = place.load(Acquire);
            if found == 0 {
                if new.is_none() {
                    may_add().then(|| take_one(&self.hashed, limit))??;
                    new = self.make(kind, about, name);
                }
                let own = hash << 16 | u64::from(new?);
                found = place.compare_exchange(0, own, AcqRel, Acquire).err().unwrap_or(own);
            }
            if found >> 16 == hash {
                return Some(found as LabelId);
            }
        }
        None
    }

    #[cold]
    fn make(&self, kind: u64, about: u64, name: &[Slot]) -> Option<LabelId> {
        let label = take_one(&self.made, u32::from(LabelId::MAX - UNKNOWN))? as LabelId + UNKNOWN + 1;
        let entry = self.entries.get_or_make(label.into())?;
        if !name.is_empty() {
            entry.name_len.set(kept::store(self.names.get_or_make(label.into())?, name));
        }
        entry.about.set(about);
        entry.kind.set(kind);
        Some(label)
    }

    pub fn len(&self) -> usize {
        self.made.load(Relaxed) as usize + 2
    }

    /// All so far, by their numbers.
    pub fn all(&self) -> Vec<Label> {
        let made = (2..self.len()).map(|label| self.read(label).unwrap_or_default());
        [Label::Unused, Label::Site(SiteId::NONE)].into_iter().chain(made).collect()
    }

    fn read(&self, label: usize) -> Option<Label> {
        let entry = self.entries.get(label)?;
        let about = entry.about.get() as u32;
        let name = || {
            let slots: Vec<Slot> = kept::load(self.names.get(label)?, entry.name_len.get()).collect();
            Some(EncodedValue::of(&slots)?.decode(&mut String::new()).to_string())
        };
        let task = |label: u32| (label != u32::from(NO_TASK)).then_some(label);
        Some(match entry.kind.get() {
            kind::SITE => Label::Site(SiteId(about)),
            kind::NAMED => Label::Named(name()?),
            kind::SUB_NAME => Label::SubName { of: about, name: name() },
            kind::LINK => Label::Link { from: task(about >> 16), to: task(about & 0xffff) },
            _ => return None,
        })
    }
}

/// Gives the count before, unless that has reached the limit.
pub(super) fn take_one(count: &AtomicU32, limit: u32) -> Option<u32> {
    count.fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).ok()
}
