//! Finding the files that paths stand for, and reading them.

use super::on_disk::OnDisk;
use super::read::read;
use crate::chunk::Recording;
use crate::error::{Error, ErrorKind};
use crate::vocabulary::{Nanos, Order};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The first so many files stay open, well within any limit on descriptors. A stream deletes those first.
const KEPT_OPEN: usize = 128;

#[derive(Default)]
pub struct Opener {
    /// Chunks stay in their files, and are checked only when they are read.
    pub leaves_chunks: bool,
    /// Files that were found to be bad then, and why.
    pub bad_files: HashMap<PathBuf, String>,
}

impl Opener {
    /// A folder stands for the `.perfmark` files in it. Nobody chose those one by one, so a bad one is
    /// skipped with a remark, unless all are bad.
    pub fn open_all(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<(Vec<Recording>, Vec<String>), Error> {
        let mut found = Found::default();
        let mut skipped = Vec::new();
        for path in paths {
            let path = path.as_ref();
            if !path.is_dir() {
                self.read(path, &mut found)?;
                continue;
            }
            skipped.extend(files_in(path)?.iter().filter_map(|file| self.read(file, &mut found).err()));
        }
        if found.recordings.is_empty() && !skipped.is_empty() {
            return Err(skipped.swap_remove(0));
        }
        let mut remarks: Vec<String> =
            skipped.iter().map(|error| format!("a file is skipped: {error}")).collect();
        remarks.order_by(Ord::cmp);
        remarks.dedup();
        Ok((found.recordings, remarks))
    }

    fn read(&self, path: &Path, found: &mut Found) -> Result<(), Error> {
        if let Some(why) = self.bad_files.get(path) {
            return Err(Error::new(ErrorKind::BadFile, format!("cannot open {}: {why}", path.display())));
        }
        found.files += 1;
        let source = self.leaves_chunks.then(|| Arc::new(OnDisk::new(path, found.files <= KEPT_OPEN)));
        read(path, source)?.into_iter().for_each(|recording| found.add(recording));
        Ok(())
    }
}

#[derive(Default)]
struct Found {
    recordings: Vec<Recording>,
    files: usize,
    /// For each process, the index of the recording that has its latest totals.
    with_totals: HashMap<(u32, Nanos), usize>,
}

impl Found {
    /// Older totals go at once, since many files may each have them.
    fn add(&mut self, recording: Recording) {
        let (identity, new) = (recording.identity(), self.recordings.len());
        let has_totals = recording.totals.is_some();
        self.recordings.push(recording);
        if let Some(known) = has_totals.then(|| self.with_totals.insert(identity, new)).flatten() {
            let mut both = [known, new];
            both.order_by_key(|&index| {
                self.recordings[index].totals.as_ref().map(|totals| totals.time.until)
            });
            self.recordings[both[0]].totals = None;
            self.with_totals.insert(identity, both[1]);
        }
    }
}

pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| Error::at("read", folder, cause))?;
    files.retain(|file| {
        // A link to nothing is kept, so that it gets named.
        (file.is_file() || !file.exists())
            && file.extension().is_some_and(|end| end.eq_ignore_ascii_case("perfmark"))
    });
    files.order_by(Ord::cmp);
    if files.is_empty() {
        let message = format!("cannot read {}: the folder has no .perfmark file", folder.display());
        return Err(Error::new(ErrorKind::Io, message));
    }
    Ok(files)
}
