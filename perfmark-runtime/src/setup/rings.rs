//! Where rings come from: a black box if there is one, or else memory.

use super::install::SETTINGS;
use crate::os::{OsThread, warn};
use crate::record::NewTrack;
use crate::record::block::Block;
use crate::store::{Limits, registry, totals};
use crate::trigger;
use crate::vocabulary::Position;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

static FIXED: AtomicBool = AtomicBool::new(false);

/// Whether a ring or a black box depends on the clock and the ring size already.
pub fn are_fixed() -> bool {
    FIXED.load(Ordering::Acquire)
}

/// A new track, whose first slot will stand at `first`.
pub fn open_ring(name: String, thread: Option<OsThread>, first: Position) -> io::Result<NewTrack> {
    if !are_fixed() {
        let _no_install_meanwhile = SETTINGS.lock();
        FIXED.store(true, Ordering::Release);
    }
    let track = NewTrack::new(new_block(Limits::current().ring_slots)?, name, thread, first);
    registry::add(track.ring());
    totals::add(track.ring());
    trigger::watch_new_thread();
    Ok(track)
}

fn new_block(slots: usize) -> io::Result<Arc<Block>> {
    #[cfg(unix)]
    if let Some(block) = crate::store::black_box::with(|black_box| black_box.block(slots)).flatten() {
        return Ok(block);
    }
    Block::in_memory(slots).map(Arc::new)
}

#[cfg(unix)]
pub fn open_black_box(folder: &Path) {
    match crate::store::black_box::open(folder) {
        Ok(()) => FIXED.store(true, Ordering::Release),
        Err(cause) => {
            warn(format_args!(
                "cannot keep a black box in {}: {cause}; recording in memory",
                folder.display()
            ));
        }
    }
}

#[cfg(not(unix))]
pub fn open_black_box(_: &Path) {
    warn("the black box needs Unix; recording in memory");
}
