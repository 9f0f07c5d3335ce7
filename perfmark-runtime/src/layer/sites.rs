//! The sites that stand for `tracing`'s callsites, and for the places of `log` records.

use crate::os::{Inherit, Inside, PerProcess};
use crate::record::backend::Callsite;
use crate::vocabulary::SiteKind;
use std::cell::Cell;
use std::collections::HashMap;
use tracing_core::{Metadata, callsite::Identifier};

/// Fields of a span or event that are recorded.
pub const FIELD_LIMIT: usize = 32;
/// A record's target and file may be made up at run time.
const MOST_LOG_SITES: usize = 4096;
const CACHED: usize = 64;

type Known = Cell<Option<(&'static Metadata<'static>, &'static Callsite)>>;

thread_local! {
    static KNOWN: [Known; CACHED] = const { [const { Cell::new(None) }; CACHED] };
    static KNOWN_OF_LOG: [Cell<Option<&'static Callsite>>; CACHED] = const { [const { Cell::new(None) }; CACHED] };
}

impl<Key: Clone + Send + 'static> Inherit for HashMap<Key, &'static Callsite> {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

/// Callsites are statics, so these are finitely many. `None` inside perfmark's own work.
pub fn of_callsite(metadata: &'static Metadata<'static>) -> Option<&'static Callsite> {
    static SITES: PerProcess<HashMap<Identifier, &'static Callsite>> = PerProcess::new();
    KNOWN.with(|known| {
        let known = &known[std::ptr::from_ref(metadata).addr() / size_of::<Metadata<'_>>() % CACHED];
        if let Some((_, site)) = known.get().filter(|&(known, _)| std::ptr::eq(known, metadata)) {
            return Some(site);
        }
        let _inside = Inside::try_enter()?;
        let site = *SITES.lock().entry(metadata.callsite()).or_insert_with(|| new_site(metadata));
        known.set(Some((metadata, site)));
        Some(site)
    })
}

fn new_site(metadata: &'static Metadata<'static>) -> &'static Callsite {
    let keys: Vec<&str> = metadata.fields().iter().take(FIELD_LIMIT).map(|field| field.name()).collect();
    let (kind, name) = match metadata.name() {
        name if metadata.is_span() => (SiteKind::Task, name),
        name if name.starts_with("event ") => (SiteKind::Event, metadata.level().as_str()),
        name => (SiteKind::Event, name),
    };
    let (file, line) = (metadata.file().unwrap_or(""), metadata.line().unwrap_or(0));
    Box::leak(Box::new(Callsite::new(kind, name, None, metadata.target(), file, line, keys.leak())))
}

/// `tracing-log` has one callsite for each level, and puts the rest in fields.
pub fn is_of_log(metadata: &Metadata<'_>) -> bool {
    metadata.name() == "log event" && metadata.target() == "log"
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LogPlace<'a> {
    pub level: &'static str,
    pub target: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl LogPlace<'_> {
    fn of(site: &'static Callsite) -> LogPlace<'static> {
        LogPlace { level: site.name(), target: site.module, file: site.file, line: site.line }
    }

    /// `None` also if there are too many.
    pub fn site(self) -> Option<&'static Callsite> {
        static SITES: PerProcess<HashMap<LogPlace<'static>, &'static Callsite>> = PerProcess::new();
        KNOWN_OF_LOG.with(|known| {
            let known = &known[(self.line as usize).wrapping_add(self.file.len()) % CACHED];
            if let Some(site) = known.get().filter(|&site| LogPlace::of(site) == self) {
                return Some(site);
            }
            let _inside = Inside::try_enter()?;
            let mut sites = SITES.lock();
            let borrowed: &HashMap<LogPlace<'_>, &'static Callsite> = &sites;
            known.set(borrowed.get(&self).copied());
            if known.get().is_none() && sites.len() < MOST_LOG_SITES {
                let site = self.new_site();
                sites.insert(LogPlace::of(site), site);
                known.set(Some(site));
            }
            known.get()
        })
    }

    fn new_site(self) -> &'static Callsite {
        let [target, file] = [self.target, self.file].map(|text| &*text.to_owned().leak());
        Box::leak(Box::new(Callsite::new(
            SiteKind::Event,
            self.level,
            None,
            target,
            file,
            self.line,
            &["message"],
        )))
    }
}
