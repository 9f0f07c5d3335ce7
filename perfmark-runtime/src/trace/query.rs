//! [`Trace`] and the questions that it answers.

use super::lazy::Lazy;
use super::model::{Kind, Label, Model, RowId};
use super::scope::Scope;
use super::{CounterPoint, Event, Task, Thread};
use crate::chunk::{self, Recording};
use crate::error::Error;
use crate::file::Opener;
use crate::vocabulary::SiteKind;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, time::Duration};

/// A copy of what was recorded: tasks with their tags, parents, children and links.
///
/// Narrow it, ask it, print it or save it. Cloning and narrowing share the data. `Display` prints a
/// tree without times or thread ids, for snapshot tests.
#[derive(Clone)]
pub struct Trace {
    pub(crate) model: Lazy<Model>,
    pub(crate) scope: Lazy<Scope>,
    /// For a whole trace that is large. See `large.rs`.
    pub(super) outline: Option<Arc<Self>>,
}

impl Trace {
    /// The union of the recordings.
    pub(crate) fn of(recordings: Vec<Recording>) -> Self {
        Self::with_remarks(recordings, Vec::new())
    }

    pub(crate) fn with_remarks(recordings: Vec<Recording>, remarks: Vec<String>) -> Self {
        Self::of_merged(chunk::merge(recordings), remarks, false)
    }

    /// Reads a `.perfmark` file: a saved trace, a snapshot, or a black box, even one in use. It may be
    /// a pipe, or several files that were joined. A folder stands for the `.perfmark` files in it.
    ///
    /// # Errors
    /// If the file cannot be read, is of another kind, is damaged, or has a newer format. A file
    /// that was cut short gives what is whole, and a bad one in a folder is skipped;
    /// [`notices`](Self::notices) says so.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_all([path])
    }

    /// Reads several files or folders onto one timeline, by their wall clocks. Files of one process
    /// make one trace that has each task once, however they overlap and in whichever order they come.
    ///
    /// # Errors
    /// As for [`open`](Self::open), on the first file that fails.
    pub fn open_all(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let (recordings, remarks) = Opener::default().open_all(paths)?;
        Ok(Self::with_remarks(recordings, remarks))
    }

    /// All tasks: thread by thread, and on each in the order of their starts.
    pub fn tasks(&self) -> impl Iterator<Item = Task<'_>> {
        self.scope.with_tasks.iter().filter(|&id| self.model.is_task(id)).map(|id| Task { trace: self, id })
    }

    /// The tasks of this name.
    ///
    /// A name matches a `::` suffix of the full path, so `get` finds `users::get` and `orders::get`.
    /// A sub-name may be left out: `rpc` finds `rpc.get`.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let mut matcher = Matcher::new(&self.model, name);
        self.tasks().filter(move |task| matcher.accepts(task.id))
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
        self.tracks().into_iter().map(|track| Thread { model: &self.model, track })
    }

    /// How many marks that may have belonged in this trace were overwritten or dropped.
    pub fn lost_marks(&self) -> u64 {
        self.outline().losses().map(|loss| loss.marks).fold(0, u64::saturating_add)
    }

    /// The time from perfmark's start until the rings were read. Every task's `start` lies within it.
    pub fn end(&self) -> Duration {
        self.outline().model.time.until.into()
    }

    /// `None` unless the row stands for a task of this trace.
    #[inline]
    pub(crate) fn task(&self, id: RowId) -> Option<Task<'_>> {
        (self.model.is_task(id) && self.scope.has_task(id)).then_some(Task { trace: self, id })
    }

    pub(crate) fn rows_of(&self, kind: Kind) -> impl Iterator<Item = RowId> {
        self.scope.rows.iter().filter(move |&id| self.model.row(id).kind == kind)
    }
}

/// Tells which rows have a name. It looks at each label only once, and only when it meets it.
pub(super) struct Matcher<'a> {
    model: &'a Model,
    name: String,
    /// By label.
    known: Vec<Option<bool>>,
}

impl<'a> Matcher<'a> {
    pub fn new(model: &'a Model, name: &str) -> Self {
        Self { model, name: name.to_owned(), known: vec![None; model.labels.len()] }
    }

    #[inline]
    pub fn accepts(&mut self, id: RowId) -> bool {
        let label = self.model.row(id).label as usize;
        *self.known[label].get_or_insert_with(|| is_named(self.model, &self.model.labels[label], &self.name))
    }
}

pub(super) fn is_named(model: &Model, label: &Label, name: &str) -> bool {
    let site = &model.sites[label.site as usize];
    let matches = |own: &str| ends_with_path(&format!("{}::{own}", site.module()), name);
    !site.is(SiteKind::Tags)
        && !site.is(SiteKind::Counter)
        && (matches(site.name()) || label.name.len() > site.name().len() && matches(&label.name))
}

pub(super) fn ends_with_path(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("tasks", &self.tasks().count())
            .field("lost_marks", &self.lost_marks())
            .finish()
    }
}
