//! The thread that writes the stream. Recording threads never wait for it: if it falls behind, the oldest
//! chunks leave the history, and the files have a gap that readers count.

use super::progress::{PATIENCE, wait_until};
use super::{arm, worker};
use crate::file::stream::{StreamFiles, file_bytes};
use crate::os::{self, Inherit, PerProcess, PerProcessOnce, warn};
use crate::store::{Follower, registry};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How often it looks whether much is waiting, and how often it writes anyway.
const GLANCE: Duration = Duration::from_millis(10);
const PERIOD: Duration = Duration::from_millis(400);

static THREAD: PerProcessOnce<JoinHandle<()>> = PerProcessOnce::new();
static IS_TO_END: AtomicBool = AtomicBool::new(false);
static STREAM: PerProcess<Stream> = PerProcess::new();

#[derive(Default)]
struct Stream {
    follower: Follower,
    files: StreamFiles,
    /// The bytes that are to follow the last totals before the next are written.
    until_totals: u64,
    is_failing: bool,
}

impl Inherit for Stream {}

/// The caller holds `ORDERS`, so that only one is started.
pub fn start() {
    if THREAD.get().is_some() {
        return;
    }
    registry::begin_stream();
    IS_TO_END.store(false, SeqCst);
    match worker::spawn("perfmark stream", run) {
        Ok(thread) => THREAD.set(thread),
        Err(cause) => warn(format_args!("no stream is written, since no thread can be started: {cause}")),
    }
}

/// Has the last batch written, and waits a while for that.
pub fn finish() {
    let Some(thread) = THREAD.get() else { return };
    if os::is_last_thread() {
        return write_batch(true);
    }
    IS_TO_END.store(true, SeqCst);
    thread.thread().unpark();
    if !wait_until(Instant::now() + PATIENCE, || thread.is_finished()) {
        warn(format_args!(
            "the stream is not written after {PATIENCE:?}, so the process ends without its last marks"
        ));
    }
}

fn run() {
    let mut last = Instant::now();
    while !IS_TO_END.load(SeqCst) {
        std::thread::park_timeout(GLANCE);
        let much = file_bytes(arm::stream_cap()).min(2 << 20);
        if last.elapsed() >= PERIOD || STREAM.lock().follower.unread_bytes() >= much {
            last = Instant::now();
            write_batch(false);
        }
    }
    write_batch(true);
}

fn write_batch(is_last: bool) {
    let config = arm::orders().config;
    if let Some(folder) = config.stream_folder() {
        _ = catch_unwind(AssertUnwindSafe(|| STREAM.lock().write(folder, config.stream_cap(), is_last)));
    }
}

impl Stream {
    fn write(&mut self, folder: &Path, cap: u64, is_last: bool) {
        const ROOM: u64 = 2 << 20;
        if !os::has_room_for(ROOM) {
            return;
        }
        let begins_file = self.files.turn_if_due(folder, cap);
        let mut batch = self.follower.next_batch(begins_file, is_last || self.until_totals == 0);
        if let Some(totals) = batch.totals.as_mut().and_then(std::sync::Arc::get_mut) {
            totals.keep_longest((file_bytes(cap) / 256) as usize);
            // They take a twentieth of the stream, unless that would let the cap delete the newest.
            self.until_totals = (20 * totals.rough_bytes()).clamp(1 << 20, 64 << 20).min(cap / 4);
        }
        let written = self.files.add(&mut batch, folder, cap);
        // A full disk gets one line, not two a second.
        if !std::mem::replace(&mut self.is_failing, written.is_err())
            && let Err(cause) = &written
        {
            warn(format_args!(
                "cannot write the stream in {}: {cause}; it will have a gap",
                folder.display()
            ));
        }
        // A batch counts as at least this much, or a slow stream would keep old totals for hours.
        let least = if batch.slots() > 0 { 256 << 10 } else { 0 };
        self.until_totals = written.map_or(0, |bytes| self.until_totals.saturating_sub(bytes.max(least)));
        if is_last {
            self.files.close();
        }
    }
}
