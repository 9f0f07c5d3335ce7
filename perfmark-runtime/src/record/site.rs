//! Sites: the statics that the macros make.

use super::switch;
use crate::codec::SiteWord;
use crate::vocabulary::{SiteId, SiteKind};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// One use of a macro or of the attribute.
#[repr(C)]
pub struct Callsite {
    /// A [`SiteWord`].
    word: AtomicU64,
    /// A [`SiteId`]: `NONE` until it is registered.
    id: AtomicU32,
    pub(crate) line: u32,
    pub(crate) kind: SiteKind,
    /// It has `slow` or `stuck`.
    pub(crate) has_limit: bool,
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

/// Stands for a site where there is none, so that one test of a word answers both questions.
pub(super) static NOWHERE: Callsite = Callsite {
    word: AtomicU64::new(SiteWord::OFF.to_bits()),
    ..Callsite::new(SiteKind::Task, "", None, "", "", 0, &[])
};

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
            word: AtomicU64::new(SiteWord::UNREGISTERED.to_bits()),
            id: AtomicU32::new(0),
            line,
            kind,
            has_limit: false,
            name,
            path,
            module,
            file,
            keys,
        }
    }

    /// `Here` is a type inside the function. Each argument that an expansion is spared shortens the user's build.
    pub const fn of_function<Here>(
        name: &'static str,
        module: &'static str,
        file: &'static str,
        line: u32,
    ) -> Self {
        Self::new(SiteKind::Task, name, Some(std::any::type_name::<Here>), module, file, line, &[])
    }

    pub const fn with_keys(mut self, keys: &'static [&'static str]) -> Self {
        self.keys = keys;
        self
    }

    pub const fn with_limit(mut self) -> Self {
        self.has_limit = true;
        self
    }

    /// Whether tags should be evaluated.
    #[inline(always)]
    pub fn is_on(&'static self) -> bool {
        self.word().is_some()
    }

    /// Unlike [`is_on`](Self::is_on), it never registers the site.
    #[inline(always)]
    pub(crate) fn may_be_on(&self) -> bool {
        self.raw_word() != SiteWord::OFF
    }

    #[inline(always)]
    pub(crate) fn raw_word(&self) -> SiteWord {
        SiteWord::from_bits(self.word.load(Relaxed))
    }

    /// `None` while it is off.
    #[inline(always)]
    pub fn word(&'static self) -> Option<SiteWord> {
        match self.raw_word() {
            word if word.is_on() => Some(word),
            word if word.is_unregistered() => switch::register(self),
            _ => None,
        }
    }

    /// For marks that must be written whatever the switch says now, such as a future's end.
    pub(crate) fn word_even_if_off(&self) -> SiteWord {
        SiteWord::on(self.id(), switch::generation())
    }

    #[cfg(feature = "tracing")]
    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn id(&self) -> SiteId {
        SiteId(self.id.load(Relaxed))
    }

    pub(super) fn set(&self, id: SiteId, word: SiteWord) {
        self.id.store(id.0, Relaxed);
        self.word.store(word.to_bits(), Relaxed);
    }
}
