//! All tracks of the process: the live ones, and what the ended ones wrote.

use super::history::History;
use super::holder::{Holder, with_history};
use super::window::Reading;
use crate::os::{self, Inherit, PerProcess};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The cap on histories and ended tracks, in bytes.
pub static MEMORY_CAP: AtomicU64 = AtomicU64::new(0);
static MEMORY_USED: AtomicU64 = AtomicU64::new(0);
static LIVE_BYTES: AtomicU64 = AtomicU64::new(0);
/// Marks made on threads that had no ring.
static HOMELESS: AtomicU64 = AtomicU64::new(0);

static REGISTRY: PerProcess<Registry> = PerProcess::new();

#[derive(Default)]
struct Registry {
    live: BTreeMap<u64, Arc<Holder>>,
    /// Oldest first.
    ended: VecDeque<Arc<Ended>>,
    evicted: Losses,
}

impl Inherit for Registry {}

struct Ended {
    reading: Reading,
    history: Option<Arc<History>>,
}

impl Ended {
    /// Without the history, which accounts for itself.
    fn bytes(&self) -> u64 {
        const BOOKKEEPING: usize = 320;
        (self.reading.window.slots.capacity() * 16 + self.reading.track.name.capacity() + BOOKKEEPING) as u64
    }
}

/// Lost marks that belong to no surviving track.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    /// Marks of ended threads that the memory cap pushed out.
    pub evicted: u64,
    /// When the last of those threads ended, in nanoseconds.
    pub evicted_until: u64,
    /// The `senders` of those threads.
    pub senders: u64,
    /// Marks made before a thread had its ring, or after it gave it up.
    pub homeless: u64,
}

impl Losses {
    pub fn evict(&mut self, reading: &Reading) {
        self.evicted += reading.marks_written();
        self.evicted_until = self.evicted_until.max(reading.track.ended.unwrap_or_default().nanos);
        self.senders |= reading.track.senders;
    }
}

/// Memory for a history. It leaves room for what the live rings keep when their threads end, and
/// a little for later threads, or a history that had filled the cap would be pushed out by one ring.
pub fn reserve(bytes: u64) -> bool {
    let cap = MEMORY_CAP.load(Relaxed);
    let room = LIVE_BYTES.load(Relaxed).saturating_add(cap / 64).min(cap / 2);
    let fits = MEMORY_USED.fetch_add(bytes, Relaxed) + bytes <= cap - room;
    if !fits {
        release(bytes);
    }
    fits
}

pub fn release(bytes: u64) {
    MEMORY_USED.fetch_sub(bytes, Relaxed);
}

pub fn count_homeless(marks: u64) {
    HOMELESS.fetch_add(marks, Relaxed);
}

/// A forked child leaves its parent's tracks where they are, and counts from nothing.
pub fn forget_parent() {
    MEMORY_USED.store(0, Relaxed);
    LIVE_BYTES.store(0, Relaxed);
    HOMELESS.store(0, Relaxed);
}

pub fn open(name: String, thread_id: u64, first_position: u64) -> io::Result<Arc<Holder>> {
    let holder = Arc::new(Holder::new(crate::setup::new_block()?, name, thread_id, first_position));
    LIVE_BYTES.fetch_add(holder.bytes(), Relaxed);
    REGISTRY.lock().live.insert(holder.id, holder.clone());
    Ok(holder)
}

/// Keeps what a track wrote and gives up its ring. Nobody writes to it any more.
pub fn retire(holder: &Holder) {
    holder.end();
    let history = Some(holder.history.clone()).filter(|history| history.bytes() > 0);
    let mut reading = holder.read_recent();
    let mut registry = REGISTRY.lock();
    // `clear` holds the lock too, so after this look it cannot be missed.
    if holder.view().track().floor != reading.track.floor {
        reading = holder.read_recent();
    }
    registry.live.remove(&holder.id);
    LIVE_BYTES.fetch_sub(holder.bytes(), Relaxed);
    let ended = Ended { reading, history };
    if ended.reading.window.slots.is_empty() && ended.reading.track.dropped == 0 {
        return;
    }
    let mut used = MEMORY_USED.fetch_add(ended.bytes(), Relaxed) + ended.bytes();
    registry.ended.push_back(Arc::new(ended));
    while used > MEMORY_CAP.load(Relaxed)
        && let Some(oldest) = registry.ended.pop_front()
    {
        registry.evicted.evict(&oldest.reading);
        release(oldest.bytes());
        used -= oldest.bytes() + oldest.history.as_ref().map_or(0, |history| history.bytes());
    }
}

pub fn clear() {
    let mut registry = REGISTRY.lock();
    registry.live.values().for_each(|holder| holder.clear());
    registry.ended.drain(..).for_each(|ended| release(ended.bytes()));
    registry.evicted = Losses::default();
    HOMELESS.store(0, Relaxed);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everything,
    RingsOnly,
}

/// Every track, by id. The lock is not held while rings are copied.
pub fn read(reach: Reach) -> (Vec<Reading>, Losses) {
    let (live, ended, evicted) = {
        let registry = REGISTRY.lock();
        (registry.live.values().cloned().collect::<Vec<_>>(), registry.ended.clone(), registry.evicted)
    };
    let whole = reach == Reach::Everything;
    let live = live.iter().map(|holder| if whole { holder.read() } else { holder.read_recent() });
    let ended = ended.iter().map(|ended| match &ended.history {
        Some(history) if whole => with_history(ended.reading.clone(), history),
        _ => ended.reading.clone(),
    });
    let mut readings: Vec<Reading> = live.chain(ended).collect();
    readings.sort_unstable_by_key(|reading| reading.track.id);
    (readings, Losses { homeless: HOMELESS.load(Relaxed), ..evicted })
}

/// Whether a holder was made by this process rather than by its parent.
pub fn is_ours(holder: &Holder) -> bool {
    holder.forks == os::forks()
}
