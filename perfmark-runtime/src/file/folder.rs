//! The folders that perfmark fills by itself: naming its files there, and keeping them few.

use super::MAGIC;
use crate::os;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// Creates `PREFIX-NANOS-PID.perfmark`, private to the user. Names sort by age.
#[cfg(unix)]
pub fn create(folder: &Path, prefix: &str) -> std::io::Result<(File, PathBuf)> {
    fs::create_dir_all(folder)?;
    let path = new_path(folder, prefix);
    let mut options = File::options();
    os::make_private(options.read(true).write(true).create_new(true));
    Ok((options.open(&path)?, path))
}

pub fn new_path(folder: &Path, prefix: &str) -> PathBuf {
    folder.join(format!("{prefix}-{:020}-{}.perfmark", os::wall_nanos(), os::process_id()))
}

pub struct OwnFile {
    pub path: PathBuf,
    pub file: File,
    pub bytes: u64,
}

/// The files that have both our kind of name and our magic number, newest first.
pub fn own_files(folder: &Path, prefix: &str) -> impl Iterator<Item = OwnFile> {
    let has_our_name = |name: &str| {
        let numbers = name
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".perfmark")?.split_once('-'));
        numbers.is_some_and(|(time, pid)| {
            time.len() == 20 && time.parse::<u64>().is_ok() && pid.parse::<u32>().is_ok()
        })
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| {
        entry.file_name().to_str().is_some_and(has_our_name)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    });
    let mut paths: Vec<PathBuf> = ours.map(|entry| entry.path()).collect();
    paths.sort_unstable();
    paths.into_iter().rev().filter_map(|path| {
        let (mut file, mut magic) = (File::open(&path).ok()?, [0; MAGIC.len()]);
        file.read_exact(&mut magic).ok()?;
        let bytes = file.metadata().ok()?.len();
        (magic == *MAGIC).then_some(OwnFile { path, file, bytes })
    })
}
