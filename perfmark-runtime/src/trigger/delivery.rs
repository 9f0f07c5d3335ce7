//! Where a snapshot goes: into the folder, and then to the handler; and beside that to a collector.

use super::lane::Lane;
use super::progress::{Progress, Stage};
use super::{Snapshot, arm};
use crate::chunk::{Incident, Recording};
use crate::file::snapshots;
use crate::os::{PerProcess, warn};
use std::path::PathBuf;
use std::sync::TryLockError;
use std::sync::atomic::{AtomicBool, Ordering};

const DEFAULT_FOLDER_SIZE: u64 = 256 << 20;

/// One reading of the rings, for one trigger or for calls that were slow together.
pub struct Parcel {
    pub recording: Recording,
    pub triggers: Vec<(Incident, Progress)>,
    /// It goes ahead of those that wait.
    pub is_urgent: bool,
    pub path: Option<PathBuf>,
}

static TO_FOLDER: Lane = Lane {
    thread_name: "perfmark saver",
    excuse: "saving had fallen behind",
    work: save,
    without_thread: |parcel, _| save(parcel),
    without_room: Lane::skip,
    queue: PerProcess::new(),
};

static TO_HANDLER: Lane = Lane {
    thread_name: "perfmark handler",
    excuse: "the snapshot handler had fallen behind",
    work: hand_over,
    without_thread: |_, cause| {
        warn(format_args!("a snapshot is not handed over, since no thread can be started: {cause}"))
    },
    without_room: Lane::skip,
    queue: PerProcess::new(),
};

pub fn send(parcel: Parcel) {
    #[cfg(feature = "otlp")]
    if arm::orders().config.sends_spans() {
        super::outbox::push(&parcel.recording, parcel.is_urgent);
    }
    if arm::saves_snapshots() { TO_FOLDER.push(parcel) } else { pass_on(parcel) }
}

fn save(mut parcel: Parcel) {
    static FAILING: AtomicBool = AtomicBool::new(false);
    let config = arm::orders().config;
    let size = config.snapshots_size.unwrap_or(DEFAULT_FOLDER_SIZE);
    let saved = config.snapshots_folder().map(|folder| snapshots::save(&parcel.recording, folder, size));
    let saved = saved.transpose();
    // A full disk gets one line, not one a second.
    if !FAILING.swap(saved.is_err(), Ordering::Relaxed)
        && let Err(error) = &saved
    {
        warn(error);
    }
    parcel.path = saved.ok().flatten().filter(|path| path.exists());
    pass_on(parcel);
}

fn pass_on(parcel: Parcel) {
    parcel.triggers.iter().for_each(|(_, progress)| progress.reach(Stage::Saved));
    if arm::orders().handler.is_some() {
        TO_HANDLER.push(parcel);
    }
}

fn hand_over(Parcel { recording, triggers, path, .. }: Parcel) {
    let snapshot_for = Snapshot::sharing(recording, path);
    for (incident, progress) in triggers {
        let Some(handler) = arm::orders().handler else { return };
        let snapshot = snapshot_for(incident);
        progress.reach(Stage::InHandler);
        // A panic in the handler costs the other triggers nothing.
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match handler.try_lock() {
            Ok(mut handler) => handler(snapshot),
            Err(TryLockError::Poisoned(after_panic)) => after_panic.into_inner()(snapshot),
            Err(TryLockError::WouldBlock) => {
                warn("a snapshot is not handed over: the process forked while the handler ran")
            }
        }));
    }
}
