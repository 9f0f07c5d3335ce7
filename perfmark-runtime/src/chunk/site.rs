//! Sites as readers see them: owned, since a file or another process has no statics.

use crate::record::name::{self, Identity, Spelling};
use crate::record::site::Callsite;
use crate::vocabulary::{SiteId, SiteKind, cut};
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
    pub has_limit: bool,
    pub line: u32,
    pub name: String,
    pub of_trait: String,
    pub module: String,
    pub file: String,
    pub keys: Vec<String>,
}

/// The name of a task whose start is lost and whose stop has none.
pub const UNKNOWN_TASK_NAME: &str = "(unknown)";

/// In the order of their ids.
#[derive(Clone, Default)]
pub struct SiteTable(pub Arc<Vec<Site>>);

impl SiteTable {
    #[inline]
    pub fn get(&self, id: SiteId) -> Option<&Site> {
        self.0.get(id.index()?)
    }

    /// Whether both are the very same table, which is quick to tell.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl FromIterator<Site> for SiteTable {
    fn from_iter<I: IntoIterator<Item = Site>>(sites: I) -> Self {
        Self(Arc::new(sites.into_iter().collect()))
    }
}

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
        self.identity().spelled(Spelling::Path)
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

    pub(crate) fn identity(&self) -> Identity<'_> {
        let SiteData { name, of_trait, module, file, line, .. } = &*self.0;
        Identity { name, of_trait, module, file, line: *line }
    }

    /// `file:line`, or nothing.
    pub(crate) fn location(&self) -> String {
        if self.file().is_empty() { String::new() } else { format!("{}:{}", self.file(), self.line()) }
    }

    /// Stands in for the site of a name chosen at run time.
    pub(crate) fn named(name: &str) -> Self {
        Self(Arc::new(SiteData { name: name.to_owned(), enabled: true, ..SiteData::default() }))
    }

    /// Equal for one place in the code, whether it was on or off.
    pub(crate) fn place(&self) -> SiteData {
        SiteData { enabled: true, has_limit: false, ..SiteData::clone(&self.0) }
    }

    pub(crate) fn of(site: &Callsite) -> Self {
        let names = name::names(site);
        let text = |text: &str| cut(text, SITE_TEXT_LIMIT).to_owned();
        Self(Arc::new(SiteData {
            kind: site.kind as u8,
            enabled: site.raw_word().is_on(),
            has_limit: site.has_limit,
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
