//! The folder of snapshots: adding one, and choosing those that go when it is over its cap.

use super::draft::{self, Access};
use super::folder::{self, OwnFile};
use super::{FileWriter, read, replace};
use crate::chunk::{Incident, Recording};
use crate::error::Error;
use crate::vocabulary::Nanos;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const PREFIX: &str = "snapshot";

/// `cap` is in bytes. It may delete the new file itself, if all others are worth more.
pub fn save(recording: &Recording, folder: &Path, cap: u64) -> Result<PathBuf, Error> {
    fs::create_dir_all(folder).map_err(|cause| Error::at("save a snapshot in", folder, cause))?;
    let path = folder::new_path(folder, PREFIX);
    let saved = replace(&path, Access::Private, &|out| {
        let mut file = FileWriter::new(out)?;
        file.recording(recording)?;
        file.finish()
    });
    draft::sweep(folder);
    prune(folder, cap);
    saved.map_err(|cause| Error::at("save", &path, cause)).map(|()| path)
}

fn prune(folder: &Path, cap: u64) {
    let mut total: u64 = folder::own_files(folder, PREFIX).map(|own| own.bytes).sum();
    if total <= cap {
        return;
    }
    let files: Vec<Saved> = folder::own_files(folder, PREFIX).map(Saved::read).collect();
    for index in least_wanted_first(&files).into_iter().take(files.len().saturating_sub(1)) {
        if total <= cap {
            break;
        }
        _ = fs::remove_file(&files[index].path);
        total = total.saturating_sub(files[index].bytes);
    }
}

/// What a snapshot was taken for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    SlowSite(String),
    Panic,
    Other,
}

struct Saved {
    path: PathBuf,
    bytes: u64,
    /// At least one, each with the time that its call took, or 0.
    subjects: Vec<(Nanos, Subject)>,
}

impl Saved {
    fn read(own: OwnFile) -> Self {
        let subject_of = |incident: Incident| match incident.excess {
            Some(excess) => (excess.took, Subject::SlowSite(excess.site)),
            None if incident.reason.starts_with("panic") => (Nanos::ZERO, Subject::Panic),
            None => (Nanos::ZERO, Subject::Other),
        };
        let mut subjects: Vec<_> = read::incidents(&own.file).into_iter().flatten().map(subject_of).collect();
        if subjects.is_empty() {
            subjects.push((Nanos::ZERO, Subject::Other));
        }
        Self { path: own.path, bytes: own.bytes, subjects }
    }
}

/// `files` has the newest first, so a higher index is an older file.
///
/// First go the dullest of whichever subject takes the most room. Then goes the newest file, which was
/// spared until then, and last the worst of each subject, oldest first.
fn least_wanted_first(files: &[Saved]) -> Vec<usize> {
    let mut worst: BTreeMap<&Subject, (Nanos, Reverse<usize>)> = BTreeMap::new();
    for (index, file) in files.iter().enumerate() {
        for (took, subject) in &file.subjects {
            let known = worst.entry(subject).or_insert((*took, Reverse(index)));
            *known = (*known).max((*took, Reverse(index)));
        }
    }
    let mut is_worst = vec![false; files.len()];
    worst.values().for_each(|&(_, Reverse(index))| is_worst[index] = true);

    let mut dull: BTreeMap<&Subject, Vec<(Nanos, Reverse<usize>)>> = BTreeMap::new();
    for (index, file) in files.iter().enumerate().skip(1).filter(|&(index, _)| !is_worst[index]) {
        if let Some((took, subject)) = file.subjects.iter().max() {
            dull.entry(subject).or_default().push((*took, Reverse(index)));
        }
    }
    // Each file is ranked by the room that it takes together with its subject's better ones.
    let mut ranked: Vec<(u64, usize)> = Vec::new();
    for mut of_subject in dull.into_values() {
        of_subject.sort_unstable();
        let mut room = 0;
        for (_, Reverse(index)) in of_subject.into_iter().rev() {
            room += files[index].bytes;
            ranked.push((room, index));
        }
    }
    ranked.sort_unstable();

    let mut order: Vec<usize> = ranked.into_iter().rev().map(|(_, index)| index).collect();
    order.extend((is_worst.first() == Some(&false)).then_some(0));
    order.extend((0..files.len()).rev().filter(|&index| is_worst[index]));
    order
}
