//! Settings, from code and from the environment.

mod environment;
pub mod values;

#[cfg(feature = "otlp")]
use crate::collector::Endpoint;
use crate::error::{Error, ErrorKind};
use crate::export::Format;
use crate::record::clock::Clock;
use std::path::{Path, PathBuf};
use values::{check_budget, check_buffer, check_signal, check_stream_size};

/// Settings made in code. Each has an environment variable, and a variable that is set wins.
///
/// What is left unset keeps its present value. Install it first thing in `main`: the ring size, the
/// clock and the black box are fixed once any thread has recorded.
#[derive(Clone, Debug, Default)]
#[must_use = "settings apply only once `install` is called"]
pub struct Config {
    pub(crate) enabled: Option<bool>,
    pub(crate) filter: Option<String>,
    /// A path is empty if its variable says `off`, so that this too wins over the code.
    out: Option<PathBuf>,
    pub(crate) buffer: Option<u64>,
    pub(crate) keep: Option<Keep>,
    pub(crate) memory: Option<u64>,
    pub(crate) clock: Option<Clock>,
    snapshots: Option<PathBuf>,
    pub(crate) snapshots_size: Option<u64>,
    /// 0 if its variable says `off`.
    pub(crate) signal: Option<i32>,
    blackbox: Option<PathBuf>,
    totals: Option<bool>,
    stream: Option<PathBuf>,
    stream_size: Option<u64>,
    causes: Option<bool>,
    /// 0 if it is off.
    budget: Option<f64>,
    /// As it was given, until it is checked.
    #[cfg(feature = "otlp")]
    otlp: Option<String>,
    /// The inner one is `None` if a variable says `off`.
    #[cfg(feature = "otlp")]
    collector: Option<Option<Endpoint>>,
}

/// How much of a run to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// What is in the rings.
    Last,
    /// Everything, until the memory cap is reached. From then on the oldest marks go.
    All,
}

/// As the file of a whole run, it stands for a summary on stderr.
const STDERR: &str = "-";

/// `cargo perfmark` sets it for all that it starts.
pub const CARGO_SETUP_VARIABLE: &str = "PERFMARK_CARGO_SETUP";

const SMALLEST_BUFFER: u64 = 4 << 10;

macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident($argument:ident: $ty:ty);)*) => {
        impl Config {
            $($(#[$doc])* pub fn $field(self, $argument: $ty) -> Self {
                Self { $field: Some($argument.into()), ..self }
            })*

            /// These settings, and `weaker`'s where these have none.
            pub(crate) fn or(&self, weaker: &Self) -> Self {
                Self {
                    $($field: self.$field.as_ref().or(weaker.$field.as_ref()).cloned(),)*
                    #[cfg(feature = "otlp")]
                    otlp: None,
                    #[cfg(feature = "otlp")]
                    collector: self.collector.clone().or(weaker.collector.clone()),
                }
            }
        }
    };
}

settings! {
    /// Switches recording on or off. `PERFMARK=on` or `off`.
    enabled(on: bool);
    /// Sets the filter, as `set_filter` does. `PERFMARK=app::db,-app::db::pool`.
    filter(filter: impl Into<String>);
    /// Saves the trace there at exit, Ctrl-C or `SIGTERM`. `{pid}` and `{exe}` are replaced, and `-` prints
    /// the summary on stderr. `PERFMARK_OUT`.
    out(path: impl Into<PathBuf>);
    /// Bytes of each thread's ring: rounded up to a power of two of at least 4 KiB, at most 1 GiB,
    /// by default 512 KiB. `PERFMARK_BUFFER`.
    buffer(bytes: u64);
    /// The default is [`Keep::All`] with [`out`](Self::out), else [`Keep::Last`]. `PERFMARK_KEEP`.
    keep(keep: Keep);
    /// The cap on marks outside live rings, those of ended threads included. The default is 64 MiB,
    /// or 2 GiB with [`Keep::All`]. `PERFMARK_MEMORY`.
    memory(bytes: u64);
    /// Chooses the clock. `PERFMARK_CLOCK`.
    clock(clock: Clock);
    /// Arms the triggers, and saves their snapshots in this folder. `PERFMARK_SNAPSHOTS`.
    snapshots(folder: impl Into<PathBuf>);
    /// The cap on the snapshots in the folder, by default 256 MiB. `PERFMARK_SNAPSHOTS_SIZE`.
    snapshots_size(bytes: u64);
    /// A Unix signal that takes a snapshot while the triggers are armed. `PERFMARK_SIGNAL=USR1`.
    signal(number: i32);
    /// Keeps the rings in a file in this folder, where they outlive the process. Unix only.
    /// `PERFMARK_BLACKBOX`.
    blackbox(folder: impl Into<PathBuf>);
    /// Counts every call, for `totals()` and for the summary of a trace that has lost marks. It is on by
    /// default with [`out`](Self::out) or [`stream`](Self::stream). `PERFMARK_TOTALS`.
    totals(on: bool);
    /// Writes all marks to `.perfmark` files in this folder, as the program runs. `PERFMARK_STREAM`.
    stream(folder: impl Into<PathBuf>);
    /// The cap on the stream's files in that folder, by default 1 GiB. `PERFMARK_STREAM_SIZE`.
    stream_size(bytes: u64);
    /// Records who wakes each traced future, and on Linux when each thread runs, for `Task::why`. Traced
    /// futures then hand on a waker of their own, which an executor such as embassy refuses. `PERFMARK_CAUSES`.
    causes(on: bool);
    /// Mutes the sites with the shortest calls while recording takes more than this share of a thread's time:
    /// 0.05 for 5%, or 0 for no limit. `PERFMARK_BUDGET=5%`.
    budget(share: f64);
}

impl Config {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Arms the triggers, and sends each snapshot's request to the OpenTelemetry collector at this URL, such as
    /// `http://localhost:4318`. `PERFMARK_OTLP`, or else `OTEL_EXPORTER_OTLP_ENDPOINT`.
    #[cfg(feature = "otlp")]
    pub fn otlp(self, url: impl Into<String>) -> Self {
        Self { otlp: Some(url.into()), ..self }
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn otlp_endpoint(&self) -> Option<&Endpoint> {
        self.collector.as_ref()?.as_ref()
    }

    pub(crate) fn sends_spans(&self) -> bool {
        #[cfg(feature = "otlp")]
        return self.otlp_endpoint().is_some();
        #[cfg(not(feature = "otlp"))]
        false
    }

    /// The same, ready to be applied, unless a value is invalid.
    pub(crate) fn checked(mut self) -> Result<Self, Error> {
        let refuse = |setting: &str, why: String| {
            Error::new(ErrorKind::Config, format!("cannot set {setting}: {why}"))
        };
        self.buffer.map(check_buffer).transpose().map_err(|why| refuse("buffer", why))?;
        self.signal.map(check_signal).transpose().map_err(|why| refuse("signal", why))?;
        self.stream_size.map(check_stream_size).transpose().map_err(|why| refuse("stream_size", why))?;
        self.budget.map(check_budget).transpose().map_err(|why| refuse("budget", why))?;
        if self.stream.as_ref().is_some_and(|folder| folder.as_os_str() == STDERR) {
            return Err(refuse("stream", "a stream goes to a folder, not to -".into()));
        }
        #[cfg(feature = "otlp")]
        if let Some(url) = self.otlp.take() {
            self.collector = Some(Some(Endpoint::parse(&url).map_err(|why| refuse("otlp", why))?));
        }
        let prints = self.out.take_if(|out| out.as_os_str() == STDERR);
        self.out.as_deref().map(Format::of_path).transpose()?;
        for (setting, path) in [
            ("out", &mut self.out),
            ("snapshots", &mut self.snapshots),
            ("blackbox", &mut self.blackbox),
            ("stream", &mut self.stream),
        ] {
            let resolved = path.as_deref().map(|path| values::resolve(path, Path::new(".")));
            *path = resolved.transpose().map_err(|why| refuse(setting, why))?;
        }
        Ok(Self { out: prints.or(self.out), ..self })
    }

    pub(crate) fn chosen_clock(&self) -> Clock {
        self.clock.unwrap_or(Clock::Auto)
    }

    pub(crate) fn out_path(&self) -> Option<&Path> {
        unless_off(&self.out)
    }

    pub(crate) fn prints_summary(&self) -> bool {
        self.out_path().is_some_and(|out| out.as_os_str() == STDERR)
    }

    pub(crate) fn stream_folder(&self) -> Option<&Path> {
        unless_off(&self.stream)
    }

    pub(crate) fn stream_cap(&self) -> u64 {
        self.stream_size.unwrap_or(1 << 30)
    }

    pub(crate) fn keeps_totals(&self) -> bool {
        self.totals.unwrap_or(self.out_path().is_some() || self.stream_folder().is_some())
    }

    pub(crate) fn records_causes(&self) -> bool {
        self.causes == Some(true)
    }

    pub(crate) fn budget_share(&self) -> f64 {
        self.budget.unwrap_or(0.0)
    }

    pub(crate) fn snapshots_folder(&self) -> Option<&Path> {
        unless_off(&self.snapshots)
    }

    pub(crate) fn blackbox_folder(&self) -> Option<&Path> {
        unless_off(&self.blackbox)
    }

    pub(crate) fn ring_slots(&self) -> usize {
        (self.buffer.unwrap_or(512 << 10).max(SMALLEST_BUFFER).next_power_of_two() / 16) as usize
    }

    pub(crate) fn keeps_all(&self) -> bool {
        let needs_marks = self.out_path().is_some() && !(self.prints_summary() && self.keeps_totals());
        self.keep.map_or(needs_marks, |keep| keep == Keep::All)
    }

    pub(crate) fn memory_cap(&self) -> u64 {
        self.memory.unwrap_or(if self.keeps_all() { 2 << 30 } else { 64 << 20 })
    }
}

fn unless_off(path: &Option<PathBuf>) -> Option<&Path> {
    path.as_deref().filter(|path| !path.as_os_str().is_empty())
}
