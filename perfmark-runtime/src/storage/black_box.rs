//! The black box: a `.perfmark` file whose sections are the live rings.

use super::file::{self, BoxState, section};
use super::{Recording, Site, Source, current_sites, folder};
use crate::error::warn;
use crate::os::{self, Mapping};
use crate::record::Block;
use crate::record::registry::Losses;
use crate::record::window::{Reading, read_ring};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PREFIX: &str = "blackbox";

/// Files of earlier runs that are kept, and their bytes in all.
const OLD_FILES: usize = 8;
const OLD_BYTES: u64 = 1 << 30;

/// Rings of ended threads that stay in the file before the oldest is used again.
const SPARE_RINGS: usize = 16;

pub struct BlackBox {
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    path: PathBuf,
    state: BoxState,
    /// In the order in which they were last handed out. A block is free when only this list has it.
    blocks: Vec<Arc<Block>>,
    sites_written: usize,
}

impl BlackBox {
    pub fn create(folder: &Path) -> io::Result<Self> {
        prune(folder);
        let (file, path) = folder::create(folder, PREFIX)?;
        // The lock tells readers, and later runs, that this process is alive.
        _ = file.try_lock();
        let recording = Recording::of_this_process(Source::current(), Vec::new(), Losses::default());
        let mut start = file::header().to_vec();
        start.extend(file::sealed(section::STATE, &BoxState::default().to_bytes()));
        start.extend(file::sealed(section::PROCESS, &file::process(&recording)));
        start.extend(file::sealed(section::SITES, &file::sites(&recording.source.sites)));
        let mut black_box = Self {
            identity: identity(&file)?,
            file,
            path,
            state: BoxState::default(),
            blocks: Vec::new(),
            sites_written: recording.source.sites.len(),
        };
        black_box.append(&start).inspect_err(|_| _ = std::fs::remove_file(&black_box.path))?;
        Ok(black_box)
    }

    /// Writing every byte reserves the space, so that a full disk is an error here and not a
    /// `SIGBUS` later. Readers see the bytes only once they are all there.
    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let (start, end) = (self.state.length, self.state.length + bytes.len() as u64);
        os::check_file_size(end)?;
        self.file()?.write_all_at(bytes, start).inspect_err(|_| _ = self.file.set_len(start))?;
        self.state.length = end;
        self.save_state();
        Ok(start)
    }

    /// A daemon may close every descriptor, and then get this one's number for a file of its own.
    fn file(&self) -> io::Result<&File> {
        let is_ours = identity(&self.file).is_ok_and(|identity| identity == self.identity);
        is_ours.then_some(&self.file).ok_or_else(|| io::Error::other("the program closed its descriptor"))
    }

    fn save_state(&self) {
        _ = self.file().and_then(|file| file.write_all_at(&self.state.to_bytes(), file::STATE_OFFSET));
    }

    /// `None`, after one line on stderr, if the file has no room for another ring.
    pub fn block(&mut self, slots: usize) -> Option<Arc<Block>> {
        let block = self.recycle().map_or_else(|| self.grow(slots), Ok).inspect_err(|cause| {
            if self.state.missing_tracks == 0 {
                warn(format_args!(
                    "cannot grow {}: {cause}; new threads record in memory",
                    self.path.display()
                ));
            }
            self.state.missing_tracks += 1;
            self.save_state();
        });
        self.blocks.push(block.ok()?);
        self.blocks.last().cloned()
    }

    fn grow(&mut self, slots: usize) -> io::Result<Arc<Block>> {
        let bytes = Block::bytes(slots);
        let mut ring = Vec::new();
        ring.try_reserve_exact(file::SECTION_HEADER + bytes)?;
        ring.extend(file::section_header(section::RING, bytes as u64, 0));
        ring.resize(file::SECTION_HEADER + bytes, 0);
        let offset = self.append(&ring)? + file::SECTION_HEADER as u64;
        Ok(Arc::new(Block::new(Mapping::of_file(&self.file, offset, bytes)?)))
    }

    fn recycle(&mut self) -> Option<Arc<Block>> {
        let free = || self.blocks.iter().enumerate().filter(|(_, block)| Arc::strong_count(block) == 1);
        free().nth(SPARE_RINGS)?;
        let (oldest, _) =
            free().min_by_key(|(_, block)| block.view().track().ended.unwrap_or_default().nanos)?;
        let block = self.blocks.remove(oldest);
        let (track, ring) = (block.view().track(), block.view().ring());
        let window = Arc::new(read_ring(&ring, ring.capacity(), track.floor));
        self.state.losses.evict(&Reading { track, window });
        self.save_state();
        block.recycle();
        Some(block)
    }

    /// Writes the names of sites that registered late.
    pub fn add_sites(&mut self) {
        let sites = current_sites();
        let new: &[Site] = sites.get(self.sites_written..).unwrap_or_default();
        if !new.is_empty() && self.append(&file::sealed(section::MORE_SITES, &file::sites(new))).is_ok() {
            self.sites_written = sites.len();
        }
    }

    pub fn note_clear(&mut self) {
        self.blocks.iter().filter(|block| Arc::strong_count(block) == 1).for_each(|block| block.recycle());
        self.state.losses = Losses::default();
        self.save_state();
    }

    pub fn note_exit(&mut self) {
        self.state.exited = true;
        self.save_state();
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|about| (about.dev(), about.ino()))
}

/// Runs that ended normally go before runs that crashed, and running ones never.
fn prune(folder: &Path) {
    let dead = folder::own_files(folder, PREFIX).filter(|own| !os::is_locked(&own.file));
    let mut old: Vec<_> = dead.map(|own| (file::has_exited(&own.file), own.path, own.bytes)).collect();
    old.sort_by_key(|&(exited, ..)| exited);
    folder::prune(old.into_iter().map(|(_, path, bytes)| (path, bytes)), OLD_FILES, OLD_BYTES);
}
