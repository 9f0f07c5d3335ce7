//! The process that marks came from.

use super::timebase::Timebase;
use super::{MarkList, SiteTable, current_sites};
use crate::os;
use crate::record::clock::{self, Anchor, Rate};
use crate::record::registry::Losses;
use crate::record::switch;
use std::sync::{Arc, LazyLock};

/// What it takes to read a list's slots.
#[derive(Clone)]
pub struct Source {
    pub sites: SiteTable,
    pub timebase: Timebase,
}

impl Source {
    pub fn current() -> Arc<Self> {
        let timebase = Timebase { origin: clock::origin(), rate: clock::rate(), latest: Anchor::now() };
        Arc::new(Self { sites: current_sites(), timebase })
    }

    /// For marks whose times are nanoseconds already.
    pub fn of_sites(sites: SiteTable) -> Self {
        Self {
            sites,
            timebase: Timebase { origin: Anchor::default(), rate: Rate::ONE, latest: Anchor::default() },
        }
    }

    pub fn empty() -> &'static Self {
        static EMPTY: LazyLock<Source> = LazyLock::new(|| Source::of_sites(SiteTable::default()));
        &EMPTY
    }
}

/// What one process had recorded at one moment.
#[derive(Clone)]
pub struct Recording {
    pub pid: u32,
    pub program: String,
    /// Added to a time, it gives nanoseconds since 1970. It wraps.
    pub to_wall: u64,
    pub uses_counter: bool,
    pub enabled: bool,
    /// Marks are missing that nobody counted.
    pub cut: bool,
    pub source: Arc<Source>,
    pub lists: Vec<MarkList>,
    pub losses: Losses,
    pub reason: Option<Reason>,
    /// What else a reader must be told, such as that the file was cut.
    pub remarks: Vec<String>,
}

impl Recording {
    pub fn of_this_process(source: Arc<Source>, lists: Vec<MarkList>, losses: Losses) -> Self {
        let veto = cfg!(perfmark_off).then(|| "the program was built with --cfg perfmark_off".to_owned());
        Self {
            pid: os::process_id(),
            program: os::program_name(),
            to_wall: os::wall_nanos().wrapping_sub(os::monotonic_nanos()),
            uses_counter: clock::uses_counter(),
            enabled: switch::word() != 0,
            cut: false,
            source,
            lists,
            losses,
            reason: None,
            remarks: veto.into_iter().collect(),
        }
    }

    /// When perfmark started in the process.
    pub fn origin(&self) -> u64 {
        self.source.timebase.origin.nanos
    }

    /// Equal for two recordings of one process.
    pub fn identity(&self) -> (u32, u64) {
        (self.pid, self.origin())
    }
}

/// Why a snapshot was taken.
#[derive(Clone)]
pub struct Reason {
    pub text: String,
    /// The track and the task that it is about.
    pub focus: Option<(u64, Focus)>,
}

#[derive(Clone, Copy)]
pub enum Focus {
    /// The last task of the site with this id to stop.
    LastStopped(u32),
    InnermostOpen,
    /// The task with this start and end.
    Spanning(u64, u64),
}
