//! Giving sites, names and keys their numbers in the model, each once.

use super::UNKNOWN_TASK_NAME;
use super::model::{Label, Model, NONE};
use crate::record::slot::{self, part};
use crate::storage::{Mark, Site, SiteTable};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Names {
    /// The table of the list being read, and the label of each site in it that was met.
    table: SiteTable,
    labels_by_id: Vec<u32>,
    /// The label without a sub-name. Equal sites of several processes are one.
    plain: HashMap<Site, u32>,
    by_run_time_name: HashMap<String, u32>,
    sub_named: HashMap<u32, HashMap<String, u32>>,
    /// By site of the model.
    keys_of_site: Vec<Vec<u32>>,
    keys: HashMap<String, u32>,
    scratch: String,
}

impl Names {
    pub fn use_table(&mut self, table: &SiteTable) {
        if !Arc::ptr_eq(&self.table, table) {
            (self.table, self.labels_by_id) = (table.clone(), vec![NONE; table.len() + 1]);
        }
    }

    #[inline(always)]
    pub fn label(&mut self, model: &mut Model, mark: &Mark<'_>) -> u32 {
        match self.labels_by_id.get(mark.first().site() as usize) {
            Some(&label) if label != NONE && mark.slots.len() == 1 => label,
            _ => self.find_label(model, mark),
        }
    }

    #[inline(never)]
    fn find_label(&mut self, model: &mut Model, mark: &Mark<'_>) -> u32 {
        let plain = match mark.site().filter(|_| mark.part(part::NAME).is_none()) {
            Some(site) => self.label_of_id(model, mark.first().site(), site),
            None => {
                let name = decoded(&mut self.scratch, mark, part::NAME).unwrap_or(UNKNOWN_TASK_NAME);
                self.by_run_time_name.get(name).copied().unwrap_or_else(|| {
                    let site = Site::named(
                        decoded(&mut self.scratch, mark, part::NAME).unwrap_or(UNKNOWN_TASK_NAME),
                    );
                    let label = self.label_of_site(model, &site);
                    self.by_run_time_name.insert(site.name().to_owned(), label);
                    label
                })
            }
        };
        let Some(sub) = decoded(&mut self.scratch, mark, part::SUB_NAME) else { return plain };
        let known = self.sub_named.entry(plain).or_default();
        known.get(sub).copied().unwrap_or_else(|| {
            let Label { site, name } = &model.labels[plain as usize];
            model.labels.push(Label { site: *site, name: format!("{name}.{sub}").into() });
            known.insert(sub.to_owned(), model.labels.len() as u32 - 1);
            model.labels.len() as u32 - 1
        })
    }

    #[inline]
    fn label_of_id(&mut self, model: &mut Model, id: u32, site: &Site) -> u32 {
        if self.labels_by_id[id as usize] == NONE {
            self.labels_by_id[id as usize] = self.label_of_site(model, site);
        }
        self.labels_by_id[id as usize]
    }

    fn label_of_site(&mut self, model: &mut Model, site: &Site) -> u32 {
        if let Some(&label) = self.plain.get(site) {
            return label;
        }
        let keys = site.0.keys.iter().map(|key| self.key(model, key)).collect();
        self.keys_of_site.push(keys);
        model.labels.push(Label { site: model.sites.len() as u32, name: site.name().into() });
        model.sites.push(site.clone());
        self.plain.insert(site.clone(), model.labels.len() as u32 - 1);
        model.labels.len() as u32 - 1
    }

    /// The model's number for a macro's site.
    #[inline]
    pub fn site(&mut self, model: &mut Model, mark: &Mark<'_>) -> Option<u32> {
        let label = self.label_of_id(model, mark.first().site(), mark.site()?);
        Some(model.labels[label as usize].site)
    }

    #[inline]
    pub fn key_of_tag(&mut self, model: &mut Model, tag: &Mark<'_>) -> u32 {
        let of_site = self
            .site(model, tag)
            .and_then(|site| self.keys_of_site[site as usize].get(usize::from(tag.first().key())));
        of_site.copied().unwrap_or_else(|| self.key(model, tag.key().unwrap_or(UNKNOWN_TASK_NAME)))
    }

    pub fn key(&mut self, model: &mut Model, key: &str) -> u32 {
        self.keys.get(key).copied().unwrap_or_else(|| {
            model.keys.push(key.into());
            self.keys.insert(key.to_owned(), model.keys.len() as u32 - 1);
            model.keys.len() as u32 - 1
        })
    }
}

fn decoded<'t>(scratch: &'t mut String, mark: &Mark<'_>, key: u8) -> Option<&'t str> {
    scratch.clear();
    slot::decode(mark.part(key)?, scratch).as_str()
}
