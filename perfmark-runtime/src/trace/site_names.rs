//! The names that tables and flame graphs give to sites.

use crate::chunk::Site;
use std::collections::HashMap;

/// A name for each site, as short as it can be without being another's.
pub fn site_names(sites: &[Site]) -> Vec<String> {
    let mut names: Vec<String> = sites.iter().map(|site| site.name().to_owned()).collect();
    for length in 1..=4 {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        names.iter().enumerate().for_each(|(site, name)| groups.entry(name.clone()).or_default().push(site));
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let longer: Vec<String> = group.iter().map(|&site| longer_name(&sites[site], length)).collect();
            if longer.iter().any(|name| *name != longer[0]) {
                group.into_iter().zip(longer).for_each(|(site, name)| names[site] = name);
            }
        }
    }
    names
}

fn longer_name(site: &Site, length: u8) -> String {
    match (length, site.name().rsplit_once("::"), site.module().rsplit("::").next()) {
        (1, Some((ty, method)), _) if !site.0.of_trait.is_empty() => {
            format!("<{ty} as {}>::{method}", site.0.of_trait)
        }
        (2, _, Some(module)) if !module.is_empty() => format!("{module}::{}", site.name()),
        (3, ..) => site.path(),
        (4, ..) if !site.file().is_empty() => format!("{} ({})", site.name(), site.location()),
        _ => site.name().to_owned(),
    }
}
