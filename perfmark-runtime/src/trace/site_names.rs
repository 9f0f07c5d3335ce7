//! The names that tables and flame graphs give to sites.

use crate::chunk::Site;
use crate::record::name::Spelling;
use std::collections::HashMap;

/// A name for each site, as short as it can be without being another's.
pub fn site_names(sites: &[Site]) -> Vec<String> {
    let mut names: Vec<String> = sites.iter().map(|site| site.name().to_owned()).collect();
    for spelling in Spelling::ALL {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        names.iter().enumerate().for_each(|(site, name)| groups.entry(name.clone()).or_default().push(site));
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let longer: Vec<String> =
                group.iter().map(|&site| sites[site].identity().spelled(spelling)).collect();
            if longer.iter().any(|name| *name != longer[0]) {
                group.into_iter().zip(longer).for_each(|(site, name)| names[site] = name);
            }
        }
    }
    names
}
