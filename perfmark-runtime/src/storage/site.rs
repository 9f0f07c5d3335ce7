//! Sites as readers see them: owned, since a file or another process has no statics.

use crate::front::{SiteKind, cut};
use crate::os::{Inherit, PerProcess};
use crate::record::site::{Callsite, UNREGISTERED};
use crate::record::{name, switch};
use std::fmt;
use std::sync::Arc;

/// Bytes kept of a site's name, module, file and keys.
pub const SITE_TEXT_LIMIT: usize = 1024;

/// A place in the code that records: one use of the attribute or of a macro.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site(pub(crate) Arc<SiteData>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SiteData {
    pub kind: u8,
    pub enabled: bool,
    pub line: u32,
    pub name: String,
    pub of_trait: String,
    pub module: String,
    pub file: String,
    pub keys: Vec<String>,
}

/// The site with id `n` is at `n - 1`.
pub type SiteTable = Arc<Vec<Site>>;

impl Site {
    /// `function`, `Type::method`, or the name that was given.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The module path. Empty for a name chosen at run time.
    pub fn module(&self) -> &str {
        &self.0.module
    }

    /// The module and the name: what filters and `Trace::named` look at.
    pub fn path(&self) -> String {
        match self.module() {
            "" => self.name().to_owned(),
            module => format!("{module}::{}", self.name()),
        }
    }

    /// The source file. Empty for a name chosen at run time.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line in that file.
    pub fn line(&self) -> u32 {
        self.0.line
    }

    /// Whether the switch and the filter let it record, when this value was made.
    pub fn is_enabled(&self) -> bool {
        self.0.enabled
    }

    pub(crate) fn is(&self, kind: SiteKind) -> bool {
        self.0.kind == kind as u8
    }

    /// `file:line`, or nothing.
    pub(crate) fn location(&self) -> String {
        if self.file().is_empty() { String::new() } else { format!("{}:{}", self.file(), self.line()) }
    }

    /// Stands in for the site of a name chosen at run time.
    pub(crate) fn named(name: &str) -> Self {
        Self(Arc::new(SiteData { name: name.to_owned(), enabled: true, ..SiteData::default() }))
    }

    fn of(site: &Callsite) -> Self {
        let (names, text) = (name::names(site), |text: &str| cut(text, SITE_TEXT_LIMIT).to_owned());
        Self(Arc::new(SiteData {
            kind: site.kind as u8,
            enabled: site.raw_word() > UNREGISTERED,
            line: site.line,
            name: text(&names.name),
            of_trait: text(&names.of_trait),
            module: text(site.module),
            file: text(site.file),
            keys: site.keys.iter().map(|key| text(key)).collect(),
        }))
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Site({} at {})", self.path(), self.location())
    }
}

#[derive(Default)]
struct Cache {
    version: u64,
    table: SiteTable,
}

impl Inherit for Cache {}

/// Names are worked out outside the switch's lock, and only again after a change.
pub fn current_sites() -> SiteTable {
    static CACHE: PerProcess<Cache> = PerProcess::new();
    let mut cache = CACHE.lock();
    let switch = switch::lock();
    if switch.version != cache.version {
        let (version, sites) = (switch.version, switch.sites.clone());
        drop(switch);
        *cache = Cache { version, table: Arc::new(sites.into_iter().map(Site::of).collect()) };
    }
    cache.table.clone()
}
