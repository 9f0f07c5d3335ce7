//! [`Snapshot`]: what the user's handler gets.

use crate::chunk::{Incident, Recording};
use crate::trace::{Task, Trace};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// What the rings held when a trigger fired.
///
/// Calls that were slow at the same time each get one, and share its data and its file.
#[derive(Clone)]
pub struct Snapshot {
    shared: Arc<Shared>,
    incident: Incident,
    /// The shared trace, about this incident alone.
    trace: OnceLock<Trace>,
}

struct Shared {
    recording: Recording,
    /// It is several times the size of the recording, so it is built only if asked for.
    trace: OnceLock<Trace>,
    path: Option<PathBuf>,
}

impl Snapshot {
    /// Gives the snapshot for each of a recording's incidents.
    pub(super) fn sharing(recording: Recording, path: Option<PathBuf>) -> impl Fn(Incident) -> Self {
        let shared = Arc::new(Shared { recording, trace: OnceLock::new(), path });
        move |incident| Self { shared: shared.clone(), incident, trace: OnceLock::new() }
    }

    /// Why it was taken, such as `query took 12.0 ms, over its limit of 5.00 ms`.
    pub fn reason(&self) -> &str {
        &self.incident.reason
    }

    /// The slow call; or the task that panicked or called `snapshot`, if one was open.
    pub fn task(&self) -> Option<Task<'_>> {
        self.trace().incident_tasks().next()
    }

    /// All threads' recent marks. Its first notice says how much of the task they cover.
    ///
    /// The first call to this or to [`task`](Self::task) unpacks them, which takes as long as a `dump`.
    pub fn trace(&self) -> &Trace {
        let Shared { recording, trace, .. } = &*self.shared;
        self.trace.get_or_init(|| {
            trace.get_or_init(|| Trace::of_this_process(recording.clone())).about(&self.incident)
        })
    }

    /// How many triggers were refused since the snapshot before, by the rate limit or for lack of room.
    pub fn skipped(&self) -> u64 {
        self.incident.skipped
    }

    /// Where it was saved, if a folder is set and its cap had room for it.
    pub fn path(&self) -> Option<&Path> {
        self.shared.path.as_deref()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("trace", self.trace()).field("path", &self.path()).finish()
    }
}
