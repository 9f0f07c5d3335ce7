//! Snapshots: putting one together, saving it, and handing it to the user.

use super::arm;
use super::worker::{self, Request};
use crate::chunk::{Incident, Recording};
use crate::error::Error;
use crate::export::{self, Format};
use crate::file::folder;
use crate::os::warn;
use crate::store::{Reach, read_process};
use crate::trace::{Task, Trace};
use std::path::{Path, PathBuf};
use std::sync::TryLockError;
use std::sync::atomic::{AtomicBool, Ordering};

const PREFIX: &str = "snapshot";
const DEFAULT_FOLDER_SIZE: u64 = 256 << 20;

/// What the rings held when a trigger fired.
#[derive(Clone, Debug)]
pub struct Snapshot {
    trace: Trace,
    path: Option<PathBuf>,
}

impl Snapshot {
    /// Why it was taken, such as `query took 12.0 ms, over its limit of 5.00 ms`.
    pub fn reason(&self) -> &str {
        self.incident().map_or("", |incident| &incident.reason)
    }

    /// The slow call; or the task that panicked or called `snapshot`, if one was open.
    pub fn task(&self) -> Option<Task<'_>> {
        self.trace.incident_tasks().next()
    }

    /// All threads' recent marks. Its first notice says how much of the task they cover.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// How many triggers the rate limit refused since the snapshot before.
    pub fn skipped(&self) -> u64 {
        self.incident().map_or(0, |incident| incident.skipped)
    }

    /// Where it was saved, if a folder is set.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn incident(&self) -> Option<&Incident> {
        self.trace.incidents().next().map(|row| self.trace.model.incident(row))
    }
}

pub fn read(Request { reason, focus, own }: Request, skipped: u64) -> Recording {
    let mut recording = read_process(Reach::RingsOnly, own);
    recording.incidents.push(Incident { time: recording.read_at(), reason, focus, skipped });
    recording
}

pub fn deliver(recording: Recording) {
    static FAILING: AtomicBool = AtomicBool::new(false);
    let (orders, trace) = (arm::orders(), Trace::of(vec![recording]));
    let size = orders.config.snapshots_size.unwrap_or(DEFAULT_FOLDER_SIZE);
    let saved = orders.config.snapshots.map(|folder| save(&trace, &folder, size)).transpose();
    // A full disk gets one line, not one a second.
    if !FAILING.swap(saved.is_err(), Ordering::Relaxed)
        && let Err(error) = &saved
    {
        warn(error);
    }
    if let Some(handler) = orders.handler {
        let snapshot = Snapshot { trace, path: saved.ok().flatten() };
        worker::run_aside(|| match handler.try_lock() {
            Ok(mut handler) => handler(snapshot),
            Err(TryLockError::Poisoned(after_panic)) => after_panic.into_inner()(snapshot),
            Err(TryLockError::WouldBlock) => {
                warn("a snapshot is not handed over: the process forked while the handler ran")
            }
        });
    }
}

fn save(trace: &Trace, folder: &Path, size: u64) -> Result<PathBuf, Error> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::at("save a snapshot in", folder, cause))?;
    let path = folder::new_path(folder, PREFIX);
    export::save(trace, Format::Perfmark, &path, export::Access::Private)?;
    folder::prune(folder::own_files(folder, PREFIX).map(|own| (own.path, own.bytes)), usize::MAX, size);
    Ok(path)
}
