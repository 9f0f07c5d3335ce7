//! Sites: the statics that the macros make.

use super::{slot, switch};
use crate::front::SiteKind;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub const OFF: u64 = 0;
pub const UNREGISTERED: u64 = 1;
/// Any word from here up is that of a site that is on.
pub const FIRST_ON: u64 = 2;

/// One use of a macro or of the attribute.
#[repr(C)]
pub struct Callsite {
    /// `OFF`, `UNREGISTERED`, or the head of this site's start, ready to store. So one load answers
    /// the switch and the filter, and gives the id and the generation.
    pub(super) word: AtomicU64,
    /// 0 until it is registered.
    pub(super) id: AtomicU32,
    pub(crate) line: u32,
    pub(crate) kind: SiteKind,
    pub(super) name: &'static str,
    /// The `type_name` of an item inside the function, from which `Type::method` is read.
    pub(super) path: Option<fn() -> &'static str>,
    pub(crate) module: &'static str,
    pub(crate) file: &'static str,
    pub(crate) keys: &'static [&'static str],
}

/// What `inventory` collects.
pub struct Registration(pub &'static Callsite);

inventory::collect!(Registration);

impl Callsite {
    pub const fn new(
        kind: SiteKind,
        name: &'static str,
        path: Option<fn() -> &'static str>,
        module: &'static str,
        file: &'static str,
        line: u32,
        keys: &'static [&'static str],
    ) -> Self {
        Self {
            word: AtomicU64::new(UNREGISTERED),
            id: AtomicU32::new(0),
            line,
            kind,
            name,
            path,
            module,
            file,
            keys,
        }
    }

    /// Whether tags should be evaluated.
    #[inline(always)]
    pub fn is_on(&'static self) -> bool {
        self.word() != OFF
    }

    /// The one test that is inlined into a function without tags.
    #[inline(always)]
    pub(crate) fn may_be_on(&self) -> bool {
        self.raw_word() != OFF
    }

    #[inline(always)]
    pub(crate) fn raw_word(&self) -> u64 {
        self.word.load(Relaxed)
    }

    /// `OFF`, or the head of a start.
    #[inline(always)]
    pub(crate) fn word(&'static self) -> u64 {
        match self.raw_word() {
            OFF => OFF,
            UNREGISTERED => switch::register(self),
            word => word,
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    /// The word that the site has while it is on.
    pub(crate) fn word_in(&self, generation: u32) -> u64 {
        slot::with_aux(slot::kind::START, generation) | u64::from(self.id()) << slot::SITE_SHIFT
    }
}
