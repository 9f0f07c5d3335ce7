//! [`Trace`] and the questions that it answers.

use super::model::{Kind, Label, Model, RowId};
use super::narrow::{FOREIGN_TASK, Scope};
use super::{CounterPoint, Event, Task, Thread, build};
use crate::front::SiteKind;
use crate::record::registry::Losses;
use crate::storage::{self, MarkList, Recording, Site, Source};
use crate::{Error, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, time::Duration};

/// A copy of what was recorded: tasks with their tags, parents, children and links.
///
/// Narrow it, ask it, print it or save it. Cloning and narrowing share the data. `Display` prints a
/// tree without times or thread ids, for snapshot tests.
#[derive(Clone)]
pub struct Trace {
    pub(crate) model: Arc<Model>,
    pub(crate) scope: Arc<Scope>,
}

impl Trace {
    pub(crate) fn of(recordings: Vec<Recording>) -> Self {
        let model = Arc::new(build::build(recordings));
        Self { scope: Arc::new(Scope::whole(&model)), model }.without_repeats()
    }

    /// Reads a `.perfmark` file: a saved trace, a snapshot, or a black box, even one in use.
    ///
    /// # Errors
    /// If the file cannot be read, is of another kind, is damaged, or has a newer format. A file
    /// that was cut short gives what is whole, and says so in [`notices`](Self::notices).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_all([path])
    }

    /// Reads several `.perfmark` files onto one timeline, by their wall clocks. Where files of one
    /// process overlap, each task is taken from the newest.
    ///
    /// # Errors
    /// As for [`open`](Self::open), on the first file that fails.
    pub fn open_all(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut recordings = Vec::new();
        for path in paths {
            recordings.extend(storage::file::read(path.as_ref())?);
        }
        Ok(Self::of(recordings))
    }

    /// The trace of any lists, such as ones built by hand. Time 0 is the initial time of this
    /// process, or the lists' own 0 if they have a mark from before it.
    pub fn from_mark_lists(lists: impl IntoIterator<Item = MarkList>) -> Self {
        Self::of_lists(lists.into_iter().collect(), None)
    }

    pub(crate) fn of_lists(lists: Vec<MarkList>, origin: Option<u64>) -> Self {
        let initial = storage::Storage::initial_time();
        let is_older =
            |list: &MarkList| list.iter().find_map(|mark| mark.time()).is_some_and(|first| first < initial);
        let mut source = Source::current();
        if let Some(origin) = origin.or(lists.iter().any(is_older).then_some(0)) {
            Arc::make_mut(&mut source).timebase.origin.nanos = origin;
        }
        Self::of(vec![Recording::of_this_process(source, lists, Losses::default())])
    }

    /// All tasks: thread by thread, and on each in the order of their starts.
    pub fn tasks(&self) -> impl Iterator<Item = Task<'_>> {
        self.model.ids().filter_map(|id| self.task(id))
    }

    /// The tasks of this name.
    ///
    /// A name matches a `::` suffix of the full path, so `get` finds `users::get` and `orders::get`.
    /// A sub-name may be left out: `rpc` finds `rpc.get`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let labels = self.labels_named(name);
        self.tasks().filter(move |task| labels[self.model.row(task.id).label as usize])
    }

    /// All instants from `event!`, in the order of [`tasks`](Self::tasks).
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.rows_of(Kind::Event).map(|id| Event { trace: self, id })
    }

    /// All points from `counter!`, in the order of [`tasks`](Self::tasks).
    pub fn counters(&self) -> impl Iterator<Item = CounterPoint<'_>> {
        self.rows_of(Kind::Counter).map(|id| CounterPoint(Event { trace: self, id }))
    }

    /// The threads and recorders that have something in this trace, or lost something of it.
    pub fn threads(&self) -> impl Iterator<Item = Thread<'_>> {
        let lanes = (0..self.model.lanes.len()).filter(|&lane| self.scope.shows_lane(&self.model, lane));
        lanes.map(|lane| Thread { model: &self.model, lane })
    }

    /// How many tasks and events have this name, for assertions.
    ///
    /// # Errors
    /// A test must not pass because it saw nothing. So this fails, rather than give too low a
    /// number, if no site has the name, if one that has it is off, or if marks were lost.
    pub fn count(&self, name: &str) -> Result<usize, Error> {
        if self.scope.is_foreign {
            return Err(Error::new(ErrorKind::MarksLost, format!("cannot count {name:?}: {FOREIGN_TASK}")));
        }
        let labels = self.labels_named(name);
        let tables = self.model.recordings.iter().flat_map(|recording| recording.source.sites.iter());
        let is_countable = |site: &&Site| !site.is(SiteKind::Tags) && !site.is(SiteKind::Counter);
        let sites: Vec<&Site> = tables
            .chain(&self.model.sites)
            .filter(is_countable)
            .filter(|site| could_record(site, name))
            .collect();
        if sites.is_empty() && !labels.contains(&true) {
            return Err(Error::new(
                ErrorKind::NoSuchSite,
                format!("cannot count {name:?}: no task or event has that name"),
            ));
        }
        if let Some(off) = sites.iter().find(|site| !site.is_enabled()) {
            let message =
                format!("cannot count {name:?}: {} is switched off, by the switch or the filter", off.path());
            return Err(Error::new(ErrorKind::SiteOff, message));
        }
        if self.lost_marks() > 0 || self.model.recordings.iter().any(|recording| recording.cut) {
            return Err(Error::new(
                ErrorKind::MarksLost,
                format!("cannot count {name:?}: {}", self.notices().join("; ")),
            ));
        }
        let events = self.rows_of(Kind::Event).filter(|&id| labels[self.model.row(id).label as usize]);
        Ok(events.count() + self.named(name).count())
    }

    /// How many marks that may have belonged in this trace were overwritten or dropped.
    pub fn lost_marks(&self) -> u64 {
        let lanes = (0..self.model.lanes.len()).map(|lane| self.lost_on(lane));
        let others = self.scope.losses.iter().flat_map(|losses| [losses.evicted, losses.homeless]);
        lanes.chain(others).fold(0, u64::saturating_add)
    }

    /// The time from perfmark's start to the dump. Every task's `start` lies within it.
    pub fn end(&self) -> Duration {
        Duration::from_nanos(self.model.end)
    }

    pub(crate) fn lost_on(&self, lane: usize) -> u64 {
        let (track, counted) = (&self.model.list(&self.model.lanes[lane]).track, self.scope.counted[lane]);
        (track.overwritten * u64::from(counted.overwritten))
            .saturating_add(track.dropped * u64::from(counted.dropped))
    }

    /// `None` unless the row stands for a task of this trace.
    #[inline]
    pub(crate) fn task(&self, id: RowId) -> Option<Task<'_>> {
        (self.model.is_task(id) && self.scope.has_task(&self.model, id)).then_some(Task { trace: self, id })
    }

    pub(crate) fn rows_of(&self, kind: Kind) -> impl Iterator<Item = RowId> {
        self.model.ids().filter(move |&id| self.model.row(id).kind == kind && self.scope.has(id))
    }

    fn labels_named(&self, name: &str) -> Vec<bool> {
        let matches = |label: &Label| {
            let site = &self.model.sites[label.site as usize];
            let is_named = |own: &str| ends_with_path(&format!("{}::{own}", site.module()), name);
            !site.is(SiteKind::Tags)
                && !site.is(SiteKind::Counter)
                && (is_named(site.name()) || label.name.len() > site.name().len() && is_named(&label.name))
        };
        self.model.labels.iter().map(matches).collect()
    }
}

pub(super) fn ends_with_path(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}

fn could_record(site: &Site, name: &str) -> bool {
    let path = site.path();
    let before_sub_name =
        name.match_indices('.').map(|(dot, _)| &name[..dot]).filter(|_| site.is(SiteKind::SubNamed));
    before_sub_name.chain([name]).any(|name| ends_with_path(&path, name))
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("tasks", &self.tasks().count())
            .field("lost_marks", &self.lost_marks())
            .finish()
    }
}
