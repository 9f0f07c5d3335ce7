//! Drafts: files that are written under a hidden name, and get their own once they are whole.

use crate::os;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

const PREFIX: &str = ".perfmark-";
const SUFFIX: &str = ".tmp";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Usual,
    Private,
}

/// It is locked while it lives, which tells it from one whose writer was killed. Dropping it deletes it.
pub struct Draft {
    pub file: File,
    /// `None` once it has its own name.
    path: Option<PathBuf>,
}

impl Draft {
    pub fn beside(path: &Path, access: Access) -> io::Result<Self> {
        let name = |number| path.with_file_name(format!("{PREFIX}{}-{number}{SUFFIX}", os::process_id()));
        let (file, path) = create_unused(name, access)?;
        _ = file.try_lock();
        Ok(Self { file, path: Some(path) })
    }

    pub fn rename(&mut self, to: &Path) -> io::Result<()> {
        self.path.iter().try_for_each(|path| fs::rename(path, to))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// Creates the first of the numbered paths that is free, counting from 1.
pub fn create_unused(path: impl Fn(u32) -> PathBuf, access: Access) -> io::Result<(File, PathBuf)> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    if access == Access::Private {
        os::make_private(&mut options);
    }
    let mut attempts = (1..u32::MAX).map(path).map(|path| Ok((options.open(&path)?, path)));
    let is_taken = |attempt: &io::Result<_>| {
        attempt.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists)
    };
    attempts.find(|attempt| !is_taken(attempt)).unwrap_or_else(|| Err(io::ErrorKind::AlreadyExists.into()))
}

/// Deletes the drafts in a folder that nobody is writing any more.
pub fn sweep(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let drafts = entries.filter(|entry| {
        entry.file_name().to_str().is_some_and(is_name_of_draft)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    });
    for path in drafts.map(|entry| entry.path()) {
        // The lock is kept until it is gone, or a new draft might take its name in between.
        if let Some(_locked) = File::open(&path).ok().filter(is_abandoned) {
            _ = fs::remove_file(path);
        }
    }
}

/// The same, unless this process has done so before. Listing a folder for each of many files is slow.
pub fn sweep_once(folder: &Path) {
    const REMEMBERED: usize = 16;
    static SWEPT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let Ok(mut swept) = SWEPT.try_lock() else { return };
    if !swept.iter().any(|known| known == folder) {
        swept.insert(0, folder.to_owned());
        swept.truncate(REMEMBERED);
        sweep(folder);
    }
}

fn is_name_of_draft(name: &str) -> bool {
    let numbers = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX)?.split_once('-'));
    numbers.is_some_and(|(pid, number)| pid.parse::<u32>().is_ok() && number.parse::<u32>().is_ok())
}

fn is_abandoned(draft: &File) -> bool {
    // An empty one may be just about to get its lock.
    let has_had_its_lock = draft.metadata().is_ok_and(|about| {
        let age = about.modified().ok().and_then(|time| time.elapsed().ok());
        about.len() > 0 || age.is_some_and(|age| age > Duration::from_secs(60))
    });
    has_had_its_lock && draft.try_lock_shared().is_ok()
}
