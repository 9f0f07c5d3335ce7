//! Several processes of one run that all save to one path: the first gets it, and the others take
//! sibling names. A later run overwrites those files again.
//!
//! A file of any format can tell which run wrote it, by the digits of its modification time that come
//! after the milliseconds. A file system that drops them makes every writer overwrite.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MILLISECOND: u64 = 1_000_000;
/// The smallest step of a file's time, in nanoseconds.
const STEP: u64 = if cfg!(windows) { 100 } else { 1 };

pub struct Claim {
    /// The same for all processes of a run.
    pub run: u64,
    /// It goes into a sibling's name.
    pub program: String,
    /// Another process is still to write the path itself.
    pub is_reserved: bool,
    /// Of this program.
    pub most_siblings: u32,
}

impl Claim {
    /// Locks a folder until the result is dropped, so that two processes do not choose one name. It
    /// gives up after a second.
    pub(super) fn wait_for_turn(folder: &Path) -> Option<File> {
        let folder = File::open(folder).ok()?;
        for _ in 0..1000 {
            match folder.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                _ => break,
            }
        }
        Some(folder)
    }

    /// Marks a file as this run's, once it is written.
    pub(super) fn sign(&self, file: &File) {
        let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        _ = file.set_modified(
            UNIX_EPOCH + Duration::from_millis(millis) + Duration::from_nanos(self.signature()),
        );
    }

    /// `None` if the path itself is free.
    pub(super) fn sibling_if_taken(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        if !self.is_reserved && !self.has_signed(path) {
            return Ok(None);
        }
        let mut siblings = (1..=self.most_siblings).map(|number| self.sibling(path, number));
        siblings.find(|sibling| !self.has_signed(sibling)).map(Some).ok_or_else(|| {
            let count = self.most_siblings;
            io::Error::other(format!(
                "{count} forked children have saved already; put {{pid}} in the name for all"
            ))
        })
    }

    /// `run.json.gz` has the siblings `run.PROGRAM.json.gz`, `run.PROGRAM-2.json.gz` and so on.
    fn sibling(&self, path: &Path, number: u32) -> PathBuf {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let before_gz = if name.to_ascii_lowercase().ends_with(".gz") { name.len() - 3 } else { name.len() };
        let (stem, extension) = name.split_at(name[..before_gz].rfind('.').unwrap_or(before_gz));
        let program = &self.program;
        path.with_file_name(match number {
            _ if stem.split('.').any(|word| word == program) => format!("{stem}.{}{extension}", number + 1),
            1 => format!("{stem}.{program}{extension}"),
            _ => format!("{stem}.{program}-{number}{extension}"),
        })
    }

    fn has_signed(&self, path: &Path) -> bool {
        let modified = path.metadata().and_then(|about| about.modified()).ok();
        let since_1970 = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        since_1970.is_some_and(|time| u64::from(time.subsec_nanos()) % MILLISECOND == self.signature())
    }

    /// Never 0, which is what a coarse file system has there.
    fn signature(&self) -> u64 {
        (1 + self.run % (MILLISECOND / STEP - 1)) * STEP
    }
}
