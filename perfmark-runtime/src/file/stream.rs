//! A stream's files: adding batches, going on to the next file, and deleting the oldest.

use super::draft::{self, Access, Draft};
use super::replace::Counted;
use super::{FileWriter, folder};
use crate::chunk::{Recording, SiteTable};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

const PREFIX: &str = "stream";

#[derive(Default)]
pub struct StreamFiles {
    current: Option<Current>,
}

struct Current {
    /// It is locked, so that another process with the same folder leaves it alone.
    file: File,
    path: PathBuf,
    len: u64,
    sites: SiteTable,
}

/// A file is closed once it is this large. `cap` is that of the folder.
pub fn file_bytes(cap: u64) -> u64 {
    (cap / 16).min(64 << 20)
}

impl StreamFiles {
    /// Whether the next batch will begin a file. It closes the present one, if that is full or gone.
    pub fn turn_if_due(&mut self, folder: &Path, cap: u64) -> bool {
        let is_due = |current: &mut Current| {
            current.len >= file_bytes(cap) || current.path.parent() != Some(folder) || !current.is_in_place()
        };
        if let Some(current) = self.current.take_if(is_due) {
            current.close();
        }
        self.current.is_none()
    }

    /// Gives the number of bytes. After a failure, the next batch begins a file.
    pub fn add(&mut self, batch: &mut Recording, folder: &Path, cap: u64) -> io::Result<u64> {
        // The oldest marks of a batch that is too large would be deleted at once.
        while bytes_of(batch) > cap / 2 && drop_older_half(batch) {}
        let len_before = self.current.as_ref().map_or(0, |current| current.len);
        let current = match self.current.take() {
            Some(current) => current.append(batch),
            None => Current::begin(batch, folder),
        };
        prune(folder, cap);
        Ok(self.current.insert(current?).len - len_before)
    }

    pub fn close(&mut self) {
        self.current.take().into_iter().for_each(Current::close);
    }
}

impl Current {
    /// The file gets its name only with a whole batch in it.
    fn begin(batch: &Recording, folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        draft::sweep_once(folder);
        let path = folder::new_path(folder, PREFIX);
        let mut draft = Draft::beside(&path, Access::Private)?;
        FileWriter::new(&mut Counted::at(&draft.file, 0))?.batch(batch)?;
        let (file, len) = (draft.file.try_clone()?, draft.file.stream_position()?);
        // On Windows, the lock would keep readers out.
        if cfg!(windows) {
            _ = file.unlock();
        }
        draft.rename(&path)?;
        Ok(Self { file, path, len, sites: batch.sites.clone() })
    }

    fn append(mut self, batch: &Recording) -> io::Result<Self> {
        let sites = std::mem::replace(&mut self.sites, batch.sites.clone());
        let written = FileWriter::going_on(&mut Counted::at(&self.file, self.len), sites).batch(batch);
        match written.and_then(|()| self.file.stream_position()) {
            Ok(len) => Ok(Self { len, ..self }),
            Err(cause) => {
                _ = self.file.set_len(self.len).and_then(|()| self.file.seek(io::SeekFrom::End(0)));
                self.close();
                Err(cause)
            }
        }
    }

    /// Somebody may have deleted it, or a daemon closed its descriptor and got the number again.
    fn is_in_place(&self) -> bool {
        crate::os::is_named(&self.file, &self.path)
    }

    fn close(self) {
        if self.is_in_place() {
            _ = FileWriter::going_on(&mut Counted::at(&self.file, self.len), SiteTable::default()).finish();
            // A forked child may have the descriptor too, and would keep the lock.
            _ = self.file.unlock();
        } else if self.path.exists() {
            // The descriptor is somebody else's now.
            std::mem::forget(self.file);
        }
    }
}

fn bytes_of(batch: &Recording) -> u64 {
    batch.tracks.iter().flat_map(|track| &track.chunks).map(|chunk| chunk.bytes.len() as u64).sum()
}

/// Returns false if no track has two chunks.
fn drop_older_half(batch: &mut Recording) -> bool {
    let dropped = batch.tracks.iter_mut().map(|track| track.chunks.drain(..track.chunks.len() / 2).count());
    dropped.sum::<usize>() > 0
}

/// The newest file stays, and so do those that are being written.
fn prune(folder: &Path, cap: u64) {
    let mut total = 0;
    for (index, own) in folder::own_files(folder, PREFIX).enumerate() {
        total += own.bytes;
        if total > cap && index > 0 && own.file.try_lock_shared().is_ok() {
            _ = fs::remove_file(own.path);
        }
    }
}
