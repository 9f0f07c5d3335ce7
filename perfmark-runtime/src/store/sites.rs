//! This process's sites, as readers see them.

use crate::chunk::{Site, SiteTable};
use crate::os::{Inherit, PerProcess};
use crate::record::switch;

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
        let version = switch.version;
        let sites = switch.sites.clone();
        drop(switch);
        *cache = Cache { version, table: sites.into_iter().map(Site::of).collect() };
    }
    cache.table.clone()
}
