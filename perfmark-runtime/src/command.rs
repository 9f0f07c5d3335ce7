//! What the `perfmark` command needs beyond the public API: reading files of any size in bounded memory.
//! It is no stable interface.

pub use crate::config::CARGO_SETUP_VARIABLE;
pub use crate::config::values::parse_percent;
pub use crate::trace::Explainer;
pub use crate::trace::table::FullTable;

use crate::chunk::{Reader, Recording, Site};
use crate::error::Error;
use crate::file::{self, Opener, files_in};
use crate::record::name::Spelling;
use crate::trace::{Grouping, SiteSummary, Summary, Task, Trace, Why, bytes_forced_into_rows};
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Interval, Nanos};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Files with more bytes in all stay on the disk, and are read as far as they are needed.
const READ_AT_ONCE: u64 = 8 << 20;

const MOST_BYTES_FOR_TASKS: u64 = 2 << 30;

/// A time as all outputs print it.
pub fn time_text(time: Duration) -> String {
    Nanos::from(time).to_string()
}

/// A count with commas.
pub fn count_text(count: u64) -> String {
    human::count(count)
}

/// A size as all outputs print it.
pub fn bytes_text(bytes: u64) -> String {
    human::bytes(bytes)
}

/// A share of 0.05 is `5.0%`.
pub fn percent_text(share: f64) -> String {
    human::percent(share)
}

/// A name as a frame of folded stacks.
pub fn folded_name(name: &str) -> String {
    crate::export::frame_name(name)
}

/// This crate's own files, each with its path: `cargo perfmark` builds them with the user's toolchain.
#[cfg(feature = "sources")]
pub fn sources() -> Vec<(PathBuf, &'static [u8])> {
    use include_dir::{Dir, include_dir};
    static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
    let viewer =
        crate::export::viewer_files().map(|(name, text)| (Path::new("viewer").join(name), text.as_bytes()));
    let (mut files, mut folders): (Vec<_>, _) = (viewer.collect(), vec![&SOURCES]);
    while let Some(folder) = folders.pop() {
        files.extend(folder.files().map(|file| (Path::new("src").join(file.path()), file.contents())));
        folders.extend(folder.dirs());
    }
    files
}

/// Lines with their cells in columns. The columns of text are aligned left.
pub fn table_text(rows: &[Vec<String>], is_text: impl Fn(usize) -> bool) -> String {
    let mut text = String::new();
    _ = crate::trace::table::table(&mut text, rows, is_text);
    text
}

/// A site's module, and its name with its trait: what tells it from others, and outlasts an edit.
pub fn lasting_name(site: &Site) -> [String; 2] {
    [site.module().to_owned(), site.identity().spelled(Spelling::WithTrait)]
}

/// The lasting name of each site of its programs, whether that ran or not, and whether it could record. One that
/// `cargo perfmark` left out could not, and neither could one that is switched off.
pub fn sites_of(summary: &Summary) -> Vec<([String; 2], bool)> {
    let recordings = summary.trace().outline().model.recordings.iter();
    let of_process = |recording: &Recording| {
        let sites = recording.sites.0.iter().map(|site| (lasting_name(site), site.is_enabled()));
        sites.chain(recording.pruned.iter().map(|name| (name.clone(), false))).collect::<Vec<_>>()
    };
    recordings.flat_map(of_process).collect()
}

/// False if marks were lost that no totals make up for, or if a file was cut.
pub fn counts_every_call(summary: &Summary) -> bool {
    summary.counts_every_call()
}

/// Whether `Summary::by` covers only the timeline, while the summary's sites are totals.
pub fn has_only_timeline(summary: &Summary, grouping: Grouping<'_>) -> bool {
    summary.has_only_timeline_for(grouping)
}

/// Those of the rows that `may_go` to leave out of a build. There are none while tracing adds less than the
/// `tolerated` share to the time on the clock.
pub fn too_costly_sites(
    summary: &Summary,
    tolerated: f64,
    may_go: impl Fn(&SiteSummary) -> bool,
) -> Vec<&SiteSummary> {
    summary.too_costly_sites(tolerated, may_go)
}

/// Text that stays on its line and cannot steer a terminal.
pub fn printable(text: &str) -> String {
    Printable(text).to_string()
}

/// Whether files of other processes might add to an explanation.
pub fn lacks_callees(why: &Why<'_>) -> bool {
    why.lacks_callees()
}

/// Where `perfmark export --otlp` sends spans.
#[cfg(feature = "otlp")]
pub struct Sender {
    collector: crate::collector::Collector,
    /// How many spans it has sent that were taken, and that were not.
    pub sent: u64,
    pub dropped: u64,
    /// What the collector said of those, or warned of.
    pub problem: Option<String>,
}

#[cfg(feature = "otlp")]
impl Sender {
    /// Without a URL, it goes by OpenTelemetry's variables.
    ///
    /// # Errors
    /// If the URL or a variable is invalid.
    pub fn new(url: Option<&str>) -> io::Result<Self> {
        use crate::collector::{Collector, Endpoint};
        let collector = url.map_or_else(Endpoint::standard, Endpoint::parse).and_then(Collector::new);
        Ok(Self { collector: collector.map_err(io::Error::other)?, sent: 0, dropped: 0, problem: None })
    }

    /// Without anything secret.
    pub fn url(&self) -> String {
        self.collector.endpoint().to_string()
    }

    /// Sends the requests of a trace's triggers, or all of it if it has none.
    ///
    /// # Errors
    /// At the first request of which the collector takes nothing.
    pub fn send(&mut self, trace: &Trace) -> io::Result<()> {
        crate::export::otlp::for_each_batch(trace, |request| {
            let package = self.collector.pack(&request)?;
            let delivery = self.collector.send(&package, |time| {
                std::thread::sleep(time);
                true
            });
            self.sent += package.spans - delivery.dropped;
            self.dropped += delivery.dropped;
            if let Some(why) = delivery.problem.as_ref().filter(|_| delivery.dropped == package.spans) {
                let sent = human::counted(self.sent, "span");
                return Err(io::Error::other(format!("cannot send to {}, after {sent}: {why}", self.url())));
            }
            self.problem = self.problem.take().or(delivery.problem);
            Ok(())
        })
    }
}

/// A trace that may be large.
pub struct Opened(Trace);

/// Runs `work` on the trace of these files and folders. If a file then turns out to be damaged, it does so
/// again without that file, or fails if the file was named.
///
/// # Errors
/// As for [`Trace::open_all`], and those of `work`.
pub fn with_files<R>(paths: &[PathBuf], mut work: impl FnMut(&Opened) -> io::Result<R>) -> io::Result<R> {
    let mut opener = Opener {
        leaves_chunks: paths.iter().map(|path| bytes_of(path)).sum::<u64>() > READ_AT_ONCE,
        ..Opener::default()
    };
    loop {
        let (recordings, remarks) = opener.open_all(paths)?;
        let forced = bytes_forced_into_rows(&recordings);
        if forced > MOST_BYTES_FOR_TASKS || forced > 0 && !crate::os::has_room_for(forced) {
            return Err(io::Error::other(
                "a file of format 1, or with marks made by hand, has all files beside it unpacked, and those \
                 are too large for that; open it apart from them",
            ));
        }
        let opened = Opened(Trace::with_remarks(recordings, remarks));
        let result = work(&opened);
        let Some((path, why)) = opened.0.failure() else { return result };
        opener.bad_files.insert(path.to_owned(), why.to_owned());
    }
}

/// The files that a file or folder stands for.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    let files: Result<_, Error> = if path.is_dir() { files_in(path) } else { Ok(vec![path.to_owned()]) };
    files.unwrap_or_default()
}

fn bytes_of(path: &Path) -> u64 {
    files_of(path).iter().filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum()
}

/// For each trigger of a snapshot, how long its call had taken, or zero. It reads only the file's beginning.
pub fn triggers_in(path: &Path) -> Vec<Duration> {
    let incidents = std::fs::File::open(path).ok().and_then(|file| file::incidents(&file));
    let took = incidents.into_iter().flatten().map(|incident| incident.excess.map(|excess| excess.took));
    took.map(|took| took.unwrap_or_default().into()).collect()
}

/// Why a snapshot was taken.
pub struct Trigger<'a> {
    /// Since the origin.
    pub time: Duration,
    /// As [`Snapshot::reason`](crate::Snapshot::reason).
    pub reason: &'a str,
    /// For a slow or stuck call, how long it had taken.
    pub took: Option<Duration>,
    /// Triggers that the rate limit refused since the one before.
    pub skipped: u64,
    /// As [`Snapshot::task`](crate::Snapshot::task).
    pub task: Option<Task<'a>>,
}

/// A task's name and tags, safe for a terminal.
pub fn caption(task: Task<'_>) -> String {
    format!("{}{}", Printable(task.name()), task.trace.tags_text(task.id))
}

impl Opened {
    /// It makes the trace's tasks, so see [`tasks_fit`](Self::tasks_fit).
    pub fn triggers(&self) -> impl Iterator<Item = Trigger<'_>> {
        self.0.incidents().map(|row| {
            let incident = self.0.model.incident(row);
            Trigger {
                time: row.time.into(),
                reason: &incident.reason,
                took: incident.excess.as_ref().map(|excess| excess.took.into()),
                skipped: incident.skipped,
                task: row.task.and_then(|task| self.0.task(task)),
            }
        })
    }

    /// The same, with a note that its build left out the functions of these lasting names.
    #[must_use]
    pub fn with_pruned(&self, pruned: &[[String; 2]]) -> Self {
        let model = &*self.0.outline().model;
        let noted = |recording: &Recording| Recording { pruned: pruned.to_vec(), ..recording.clone() };
        Self(Trace::with_remarks(model.recordings.iter().map(noted).collect(), model.remarks.clone()))
    }

    /// Equal for two files of one process.
    pub fn first_process(&self) -> Option<(u32, Duration)> {
        let (pid, began) = self.0.outline().model.recordings.first()?.identity();
        Some((pid, began.into()))
    }

    /// Whether a file has turned out to be damaged, once this part of it has its tasks. If so, [`with_files`]
    /// will try again.
    pub fn is_damaged_in(&self, part: &Self) -> bool {
        _ = part.0.tasks().next();
        self.0.failure().is_some()
    }

    /// What there is to say of its files, such as that one was skipped.
    pub fn remarks(&self) -> &[String] {
        &self.0.outline().model.remarks
    }

    /// Whether making its tasks takes more than a moment.
    pub fn is_large(&self) -> bool {
        self.0.is_large()
    }

    /// The wall-clock time that the trace calls 0.
    pub fn origin(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0.outline().model.origin)
    }

    /// The times since then that the trace spans.
    pub fn span(&self) -> Range<Duration> {
        let time = self.0.outline().model.time;
        time.from.into()..time.until.into()
    }

    /// What happened between two times since the origin. Without a time, it goes as far as the trace does.
    #[must_use]
    pub fn part(&self, from: Option<Duration>, until: Option<Duration>) -> Self {
        let time = Interval {
            from: from.map_or(Nanos::ZERO, Nanos::from),
            until: until.map_or(Nanos::MAX, Nanos::from),
        };
        Self(if from.or(until).is_some() { self.0.part(time) } else { self.0.clone() })
    }

    /// The tasks of one trace id, and all that they caused. `None` if it has none. It makes the trace's tasks.
    pub fn request(&self, trace_id: u128) -> Option<Self> {
        let mut tasks =
            self.0.tasks().filter(|task| task.trace_id() == trace_id).map(|task| task.id).peekable();
        tasks.peek().is_some().then(|| Self(self.0.caused_by_all(tasks)))
    }

    /// Saving it takes bounded memory. Before asking it for tasks, see [`tasks_fit`](Self::tasks_fit).
    pub fn trace(&self) -> &Trace {
        &self.0
    }

    /// Whether its tasks fit the memory that the command allows itself, and that the system has.
    pub fn tasks_fit(&self) -> bool {
        self.0.rows_fit(MOST_BYTES_FOR_TASKS)
    }

    /// No mark is from before this time since the origin, apart from the starts of tasks that went on.
    pub fn earliest_marks(&self) -> Duration {
        let model = &*self.0.outline().model;
        let firsts = model.recordings.iter().zip(&model.shifts).flat_map(|(recording, shift)| {
            let mut reader = Reader::new(recording.timebase);
            let runs = recording.tracks.iter().filter_map(|track| track.runs().next());
            runs.filter_map(move |run| Some(shift.apply(reader.first_time(run)?)))
        });
        firsts.min().unwrap_or_default().into()
    }

    /// As [`Trace::notices`].
    pub fn notices(&self) -> Vec<String> {
        self.0.outline().notices()
    }

    /// As [`Trace::summary`].
    ///
    /// # Errors
    /// If the system has no memory for the counters.
    pub fn summary(&self) -> io::Result<Summary> {
        self.0.summary_in_bounded_memory(&|_| ())
    }
}
