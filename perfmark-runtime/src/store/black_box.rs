//! The black box: a `.perfmark` file whose sections are the live rings.

use super::{Reach, current_sites, describe_process, pending, registry};
use crate::chunk::{Losses, Site};
use crate::file::{self, BoxState, Fate, Section, folder};
use crate::os::{self, Inherit, Inside, PerProcess, warn};
use crate::record::about::About;
use crate::record::block::Block;
use crate::record::silence::Silence;
use crate::record::{clock, switch};
use crate::vocabulary::{Nanos, Order, TrackId};
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PREFIX: &str = "blackbox";
const PAGE: usize = 4096;

/// Files of earlier runs that are kept, and their bytes in all.
const OLD_FILES: usize = 8;
const OLD_BYTES: u64 = 1 << 30;

/// So many forked children that vanished inside a task are kept as if they had surely crashed.
const SUSPECT_CHILDREN: usize = 2;

/// Rings of ended threads that stay in the file before the oldest is used again.
const SPARE_RINGS: usize = 16;

static BLACK_BOX: PerProcess<Option<BlackBox>> = PerProcess::new();

impl Inherit for Option<BlackBox> {}

/// Gives this process a black box in a folder.
pub fn open(folder: &Path) -> io::Result<()> {
    extern "C" fn note_exit() {
        if let Some(_inside) = Inside::try_enter() {
            with(BlackBox::note_exit);
        }
    }
    let black_box = BlackBox::create(folder)?;
    *BLACK_BOX.lock() = Some(black_box);
    os::at_exit(note_exit);
    Ok(())
}

/// Notes the time of a fork, after which a daemon's first process ends without a word. It may run in a
/// signal handler, so it neither allocates nor waits for long.
pub fn note_fork() {
    let mut black_box = BLACK_BOX.lock_briefly();
    let own = black_box.as_deref_mut().and_then(Option::as_mut).filter(|own| own.pid == os::process_id());
    let Some(own) = own else { return };
    own.state.last_fork = Nanos(os::monotonic_nanos());
    if own.has_its_descriptor() {
        _ = own.file.write_all_at(&own.state.last_fork.0.to_le_bytes(), own.last_fork_offset);
    }
}

/// `None` if this process has none.
pub fn with<R>(work: impl FnOnce(&mut BlackBox) -> R) -> Option<R> {
    BLACK_BOX.lock().as_mut().map(work)
}

pub struct BlackBox {
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    path: PathBuf,
    state: BoxState,
    /// Those of ended threads, oldest first. One is free once no reader has it any more.
    spare: VecDeque<Arc<Block>>,
    /// A forked child may see its parent's.
    pid: u32,
    last_fork_offset: u64,
    sites_written: usize,
    /// Where the section of pending futures has its payload, once there is one.
    pending_offset: Option<u64>,
}

/// Keeps the pending futures in the black box up to date.
#[derive(Default)]
pub struct PendingWriter {
    lists_written: u64,
    /// Tells whether the last of them still holds.
    fingerprint: u64,
}

impl PendingWriter {
    pub fn update(&mut self) {
        let now = clock::now();
        let futures = pending::begun_by(now.ticks);
        if futures.is_empty() && self.lists_written == 0 {
            return;
        }
        let mut hasher = DefaultHasher::new();
        futures.iter().for_each(|future| future.version().hash(&mut hasher));
        let half = (hasher.finish() != self.fingerprint).then(|| {
            let contents = registry::contents();
            let ended = contents.ended.iter().map(|track| (track.about.id, &track.about));
            let live: Vec<About> = contents.live.iter().map(|ring| ring.about()).collect();
            let tracks: BTreeMap<TrackId, &About> =
                live.iter().map(|about| (about.id, about)).chain(ended).collect();
            // Any poll so far counts, since the fingerprint may have seen it.
            let read = |future: &Arc<_>| pending::read(future, clock::now(), |id| tracks.get(&id).copied());
            file::pending::encode_half(self.lists_written + 1, futures.iter().filter_map(read))
        });
        let turn = (self.lists_written % 2) as usize;
        let written = with(|black_box| black_box.write_pending(half.as_deref(), turn, now.nanos));
        if half.is_some() && matches!(written, Some(Ok(()))) {
            *self = Self { lists_written: self.lists_written + 1, fingerprint: hasher.finish() };
        }
    }
}

impl BlackBox {
    fn create(folder: &Path) -> io::Result<Self> {
        prune(folder);
        let (file, path) = folder::create(folder, PREFIX)?;
        // The lock tells readers, and later runs, that this process is alive.
        _ = os::lock_for_life(&path);
        let recording = describe_process(Reach::RingsOnly);
        let is_daemon = os::has_forked_since_launch() && !os::shares_parents_session();
        let state = BoxState {
            inode: os::inode(&file),
            silence: Silence::around(recording.silences.iter()),
            is_forked: os::has_forked_since_launch() && !is_daemon,
            is_daemon,
            ..BoxState::default()
        };
        let mut start = file::file_header().to_vec();
        start.extend(file::sealed(Section::State, &state.encode()));
        start.extend(file::sealed(Section::Process, &file::encode_process(&recording)));
        // The state is written again and again, and a thread whose ring shared its page would wait for that.
        let mut sites = file::encode_sites(&recording.sites.0);
        sites.resize(sites.len().max(PAGE), 0);
        start.extend(file::sealed(Section::Sites, &sites));
        let mut black_box = Self {
            identity: identity(&file)?,
            file,
            path,
            last_fork_offset: file::STATE_OFFSET + state.encode().len() as u64 - 8,
            state,
            spare: VecDeque::new(),
            pid: os::process_id(),
            sites_written: recording.sites.0.len(),
            pending_offset: None,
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
    fn has_its_descriptor(&self) -> bool {
        identity(&self.file).is_ok_and(|identity| identity == self.identity)
    }

    fn file(&self) -> io::Result<&File> {
        let file = self.has_its_descriptor().then_some(&self.file);
        file.ok_or_else(|| io::Error::other("the program closed its descriptor"))
    }

    fn save_state(&self) {
        _ = self.file().and_then(|file| file.write_all_at(&self.state.encode(), file::STATE_OFFSET));
    }

    /// `None`, after one line on stderr, if the file has no room for another ring.
    ///
    /// Its frame is large, and inlined it would cost every thread a page of stack.
    #[inline(never)]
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
        block.ok()
    }

    /// Its thread has ended.
    pub fn take_back(&mut self, block: Arc<Block>) {
        self.spare.push_back(block);
    }

    fn grow(&mut self, slots: usize) -> io::Result<Arc<Block>> {
        let bytes = Block::bytes(slots);
        let mut ring = Vec::new();
        ring.try_reserve_exact(file::SECTION_HEADER + bytes)?;
        ring.extend(file::section_header(Section::Ring, bytes as u64, 0));
        ring.resize(file::SECTION_HEADER + bytes, 0);
        let offset = self.append(&ring)? + file::SECTION_HEADER as u64;
        Ok(Arc::new(Block::in_file(&self.file, offset, slots)?))
    }

    fn recycle(&mut self) -> Option<Arc<Block>> {
        let mut surplus = self.spare.iter_mut().rev().skip(SPARE_RINGS).rev();
        let oldest_free = surplus.position(|block| Arc::get_mut(block).is_some())?;
        let block = self.spare.remove(oldest_free)?;
        self.state.losses.evict(&block.about());
        self.save_state();
        block.wipe();
        Some(block)
    }

    /// Writes the names of sites that registered late, and when any were off.
    pub fn note_sites(&mut self) {
        let switch = switch::lock();
        let has_new_sites = switch.sites.len() > self.sites_written;
        let is_after_clear =
            |silence: &&Silence| silence.until.is_none_or(|end| end.nanos > self.state.cleared);
        self.state.silence = Silence::around(switch.all_silences().iter().filter(is_after_clear));
        drop(switch);
        if has_new_sites {
            let sites = current_sites();
            let new: &[Site] = &sites.0[self.sites_written..];
            if self.append(&file::sealed(Section::MoreSites, &file::encode_sites(new))).is_ok() {
                self.sites_written = sites.0.len();
            }
        }
        self.save_state();
    }

    /// Writes one of the two halves, if it is given, and then that the newer one held at `time`.
    fn write_pending(&mut self, half: Option<&[u8]>, turn: usize, time: Nanos) -> io::Result<()> {
        use file::pending::{HALF_BYTES, TIME_BYTES};
        let offset = match self.pending_offset {
            Some(offset) => offset,
            None => {
                let section = file::sealed(Section::Pending, &vec![0; TIME_BYTES + 2 * HALF_BYTES]);
                self.append(&section)? + file::SECTION_HEADER as u64
            }
        };
        self.pending_offset = Some(offset);
        let file = self.file()?;
        half.map_or(Ok(()), |half| {
            file.write_all_at(half, offset + (TIME_BYTES + turn * HALF_BYTES) as u64)
        })?;
        file.write_all_at(&time.0.to_le_bytes(), offset)
    }

    pub fn note_clear(&mut self) {
        self.spare.iter_mut().filter_map(Arc::get_mut).for_each(|block| block.wipe());
        self.state.losses = Losses::default();
        self.state.cleared = Nanos(os::monotonic_nanos());
        self.note_sites();
    }

    fn note_exit(&mut self) {
        self.state.exited = true;
        self.save_state();
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|about| (about.dev(), about.ino()))
}

/// Runs that ended normally go before runs that crashed, and running ones never.
fn prune(folder: &Path) {
    let dead = || folder::own_files(folder, PREFIX).filter(|own| !os::is_locked(&own.file));
    let sizes: Vec<u64> = dead().map(|own| own.bytes).collect();
    if sizes.len() <= OLD_FILES && sizes.iter().sum::<u64>() <= OLD_BYTES {
        return;
    }
    let mut old: Vec<_> = dead().map(|own| (Fate::of(&own), own.path, own.bytes)).collect();
    let suspects = old.iter_mut().filter(|(fate, ..)| *fate == Fate::ChildVanishedInTask);
    suspects.take(SUSPECT_CHILDREN).for_each(|(fate, ..)| *fate = Fate::Died);
    old.order_by_key(|&(fate, ..)| fate);
    let mut total = 0;
    for (index, (_, path, bytes)) in old.into_iter().enumerate() {
        if index >= OLD_FILES || index > 0 && total + bytes > OLD_BYTES {
            _ = std::fs::remove_file(path);
        } else if bytes <= OLD_BYTES {
            total += bytes;
        }
    }
}
