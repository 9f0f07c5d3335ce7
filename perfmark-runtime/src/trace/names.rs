//! Giving sites, names and keys their numbers in the model, each once.

use super::model::{Label, Model, NONE};
use crate::chunk::{Site, SiteData, SiteTable, UNKNOWN_TASK_NAME};
use crate::codec::{Mark, Part};
use std::collections::HashMap;

#[derive(Default)]
pub struct Names {
    /// The table of the track being read, and the label of each site in it that was met, by id.
    table: SiteTable,
    labels_by_id: Vec<u32>,
    /// The label without a sub-name. Equal sites of several processes are one.
    plain: HashMap<SiteData, u32>,
    by_run_time_name: HashMap<String, u32>,
    sub_named: HashMap<u32, HashMap<String, u32>>,
    /// By site of the model.
    keys_of_site: Vec<Vec<u32>>,
    keys: HashMap<String, u32>,
    scratch: String,
}

impl Names {
    pub fn use_table(&mut self, table: &SiteTable) {
        if !self.table.is(table) {
            self.table = table.clone();
            self.labels_by_id = vec![NONE; table.0.len() + 1];
        }
    }

    #[inline(always)]
    pub fn label(&mut self, model: &mut Model, mark: Mark<'_>) -> u32 {
        match self.labels_by_id.get(mark.site().0 as usize) {
            Some(&label) if label != NONE && mark.is_bare() => label,
            _ => self.find_label(model, mark),
        }
    }

    #[inline(never)]
    fn find_label(&mut self, model: &mut Model, mark: Mark<'_>) -> u32 {
        let of_site = mark.part(Part::Name).is_none().then(|| self.label_of_id(model, mark)).flatten();
        let plain = of_site.unwrap_or_else(|| self.label_of_run_time_name(model, mark));
        let Some(sub) = mark.text(Part::SubName, &mut self.scratch) else { return plain };
        let known = self.sub_named.entry(plain).or_default();
        known.get(sub).copied().unwrap_or_else(|| {
            let Label { site, name } = &model.labels[plain as usize];
            model.labels.push(Label { site: *site, name: format!("{name}.{sub}").into() });
            known.insert(sub.to_owned(), model.labels.len() as u32 - 1);
            model.labels.len() as u32 - 1
        })
    }

    fn label_of_run_time_name(&mut self, model: &mut Model, mark: Mark<'_>) -> u32 {
        let name = mark.text(Part::Name, &mut self.scratch).unwrap_or(UNKNOWN_TASK_NAME);
        if let Some(&label) = self.by_run_time_name.get(name) {
            return label;
        }
        let site = Site::named(name);
        let label = self.label_of_site(model, &site);
        self.by_run_time_name.insert(site.name().to_owned(), label);
        label
    }

    /// `None` unless a macro made the mark.
    #[inline]
    fn label_of_id(&mut self, model: &mut Model, mark: Mark<'_>) -> Option<u32> {
        let id = mark.site().0 as usize;
        if *self.labels_by_id.get(id)? == NONE {
            let site = self.table.get(mark.site())?.clone();
            self.labels_by_id[id] = self.label_of_site(model, &site);
        }
        Some(self.labels_by_id[id])
    }

    fn label_of_site(&mut self, model: &mut Model, site: &Site) -> u32 {
        let place = site.place();
        if let Some(&label) = self.plain.get(&place) {
            return label;
        }
        let keys = site.0.keys.iter().map(|key| self.key(model, key)).collect();
        self.keys_of_site.push(keys);
        model.labels.push(Label { site: model.sites.len() as u32, name: site.name().into() });
        model.sites.push(site.clone());
        self.plain.insert(place, model.labels.len() as u32 - 1);
        model.labels.len() as u32 - 1
    }

    /// The model's number for a macro's site.
    #[inline]
    pub fn site(&mut self, model: &mut Model, mark: Mark<'_>) -> Option<u32> {
        let label = self.label_of_id(model, mark)?;
        Some(model.labels[label as usize].site)
    }

    #[inline]
    pub fn key_of_tag(&mut self, model: &mut Model, tag: Mark<'_>) -> u32 {
        let of_site =
            self.site(model, tag).and_then(|site| self.keys_of_site[site as usize].get(tag.key_index()));
        of_site.copied().unwrap_or_else(|| {
            let mut scratch = std::mem::take(&mut self.scratch);
            let key = self.key(model, tag.text(Part::Key, &mut scratch).unwrap_or(UNKNOWN_TASK_NAME));
            self.scratch = scratch;
            key
        })
    }

    pub fn key(&mut self, model: &mut Model, key: &str) -> u32 {
        self.keys.get(key).copied().unwrap_or_else(|| {
            model.keys.push(key.into());
            self.keys.insert(key.to_owned(), model.keys.len() as u32 - 1);
            model.keys.len() as u32 - 1
        })
    }
}
