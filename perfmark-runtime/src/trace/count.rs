//! Counting for assertions: the true number, or an error.

use super::Trace;
use super::model::Kind;
use super::query::{Matcher, ends_with_path, is_named};
use super::reach::FOREIGN_TASK;
use crate::chunk::Site;
use crate::error::{Error, ErrorKind};
use crate::vocabulary::{SiteId, SiteKind};

impl Trace {
    /// How many tasks and events have this name, for assertions.
    ///
    /// # Errors
    /// A test must not pass because it saw nothing. So this fails, rather than give too low a
    /// number, if no site has the name, if one that has it is off or was off for part of the trace,
    /// or if marks were lost.
    pub fn count(&self, name: &str) -> Result<usize, Error> {
        let refuse = |kind, why: &str| Err(Error::new(kind, format!("cannot count {name:?}: {why}")));
        if self.scope.is_foreign {
            return refuse(ErrorKind::MarksLost, FOREIGN_TASK);
        }
        let mut has_site = false;
        for (index, recording) in self.model.recordings.iter().enumerate() {
            let ids = (0..SiteId::LIMIT).map(SiteId::at);
            for (id, site) in ids.zip(recording.sites.0.iter()).filter(|(_, site)| could_record(site, name)) {
                has_site = true;
                if !site.is_enabled() {
                    let why =
                        format!("{} is switched off, by the switch, the filter or the budget", site.path());
                    return refuse(ErrorKind::SiteOff, &why);
                }
                if self.was_off(index, id) {
                    let why = format!("{} was switched off for part of the trace", site.path());
                    return refuse(ErrorKind::SiteOff, &why);
                }
            }
        }
        let has_site = has_site
            || self.model.sites.iter().any(|site| could_record(site, name))
            || self.model.labels.iter().any(|label| is_named(&self.model, label, name));
        if !has_site {
            return refuse(ErrorKind::NoSuchSite, "no task or event has that name");
        }
        if self.losses().next().is_some() || !self.model.remarks.is_empty() {
            return refuse(ErrorKind::MarksLost, &self.notices().join("; "));
        }
        let mut matcher = Matcher::new(&self.model, name);
        Ok(self.rows_of(Kind::Event).filter(|&id| matcher.accepts(id)).count() + self.named(name).count())
    }
}

fn could_record(site: &Site, name: &str) -> bool {
    if site.is(SiteKind::Tags) || site.is(SiteKind::Counter) {
        return false;
    }
    let path = site.path();
    let before_sub_name =
        name.match_indices('.').map(|(dot, _)| &name[..dot]).filter(|_| site.is(SiteKind::SubNamed));
    before_sub_name.chain([name]).any(|name| ends_with_path(&path, name))
}
