//! Settings, from code and from the environment.

use crate::error::{Error, ErrorKind};
use crate::export::Format;
use crate::os::{self, warn};
use std::path::PathBuf;

/// Settings made in code. Each has an environment variable, and a variable that is set wins.
///
/// What is left unset keeps its present value. Install it first thing in `main`: the ring size, the
/// clock and the black box are fixed once any thread has recorded.
#[derive(Clone, Debug, Default)]
#[must_use = "settings apply only once `install` is called"]
pub struct Config {
    pub(crate) enabled: Option<bool>,
    pub(crate) filter: Option<String>,
    pub(crate) out: Option<PathBuf>,
    pub(crate) buffer: Option<u64>,
    pub(crate) keep: Option<Keep>,
    pub(crate) memory: Option<u64>,
    pub(crate) clock: Option<Clock>,
    pub(crate) snapshots: Option<PathBuf>,
    pub(crate) snapshots_size: Option<u64>,
    pub(crate) signal: Option<i32>,
    pub(crate) blackbox: Option<PathBuf>,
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

/// Which clock to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU's counter where it can be trusted, else the operating system's clock.
    Auto,
    /// The operating system's monotonic clock.
    Os,
}

const SMALLEST_BUFFER: u64 = 4 << 10;
const LARGEST_BUFFER: u64 = 1 << 30;

macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident($argument:ident: $ty:ty);)*) => {
        impl Config {
            $($(#[$doc])* pub fn $field(self, $argument: $ty) -> Self {
                Self { $field: Some($argument.into()), ..self }
            })*

            /// These settings, and `weaker`'s where these have none.
            pub(crate) fn or(&self, weaker: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(weaker.$field.as_ref()).cloned()),* }
            }
        }
    };
}

settings! {
    /// Switches recording on or off. `PERFMARK=on` or `off`.
    enabled(on: bool);
    /// Sets the filter, as `set_filter` does. `PERFMARK=app::db,-app::db::pool`.
    filter(filter: impl Into<String>);
    /// Saves the trace there at exit, Ctrl-C or `SIGTERM`. `{pid}` is replaced. `PERFMARK_OUT`.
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
}

impl Config {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same, ready to be applied, unless a value is invalid.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        let refuse = |setting: &str, why: String| {
            Error::new(ErrorKind::Config, format!("cannot set {setting}: {why}"))
        };
        self.buffer.map(check_buffer).transpose().map_err(|why| refuse("buffer", why))?;
        self.signal.map(check_signal).transpose().map_err(|why| refuse("signal", why))?;
        self.out.as_deref().map(Format::of_path).transpose()?;
        Ok(self.with_absolute_paths())
    }

    pub(crate) fn forces_os_clock(&self) -> bool {
        self.clock == Some(Clock::Os)
    }

    pub(crate) fn ring_slots(&self) -> usize {
        (self.buffer.unwrap_or(512 << 10).max(SMALLEST_BUFFER).next_power_of_two() / 16) as usize
    }

    pub(crate) fn keeps_all(&self) -> bool {
        self.keep.map_or(self.out.is_some(), |keep| keep == Keep::All)
    }

    pub(crate) fn memory_cap(&self) -> u64 {
        self.memory.unwrap_or(if self.keeps_all() { 2 << 30 } else { 64 << 20 })
    }

    /// A bad value gives one line on stderr, and counts as unset.
    pub(crate) fn from_environment() -> Self {
        let switch = variable("PERFMARK", |text| {
            Ok(match &*text.to_ascii_lowercase() {
                "on" | "1" | "true" | "yes" => (true, Some(String::new())),
                "off" | "0" | "false" | "no" => (false, None),
                _ => (true, Some(text.to_owned())),
            })
        });
        let usable = |out: &PathBuf| {
            Format::of_path(out)
                .inspect_err(|error| warn(format_args!("PERFMARK_OUT is ignored: {error}")))
                .is_ok()
        };
        let config = Self {
            enabled: switch.as_ref().map(|switch| switch.0),
            filter: switch.and_then(|switch| switch.1),
            out: path("PERFMARK_OUT").filter(usable),
            buffer: variable("PERFMARK_BUFFER", |text| parse_size(text).and_then(check_buffer)),
            keep: variable("PERFMARK_KEEP", |text| choose(text, [("last", Keep::Last), ("all", Keep::All)])),
            memory: variable("PERFMARK_MEMORY", parse_size),
            clock: variable("PERFMARK_CLOCK", |text| {
                choose(text, [("auto", Clock::Auto), ("os", Clock::Os)])
            }),
            snapshots: path("PERFMARK_SNAPSHOTS"),
            snapshots_size: variable("PERFMARK_SNAPSHOTS_SIZE", parse_size),
            signal: variable("PERFMARK_SIGNAL", |text| parse_signal(text).and_then(check_signal)),
            blackbox: path("PERFMARK_BLACKBOX"),
        };
        config.with_absolute_paths()
    }

    /// The program may change its directory later.
    fn with_absolute_paths(mut self) -> Self {
        for path in [&mut self.out, &mut self.snapshots, &mut self.blackbox].into_iter().flatten() {
            *path = std::path::absolute(&*path).unwrap_or_else(|_| path.clone());
        }
        self
    }
}

/// Without the spaces and quotes that `.env` files and unit files leave in. `None` if it is empty.
fn path(name: &str) -> Option<PathBuf> {
    let raw = std::env::var_os(name).filter(|_| !os::is_set_uid())?;
    let path =
        raw.to_str().map_or(PathBuf::from(&raw), |text| text.trim().trim_matches(['"', '\'']).trim().into());
    Some(path).filter(|path| !path.as_os_str().is_empty())
}

fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
    let text = path(name)?.to_string_lossy().into_owned();
    parse(&text).inspect_err(|why| warn(format_args!("{name}={text:?} is ignored: {why}"))).ok()
}

fn choose<T: Copy>(text: &str, choices: [(&str, T); 2]) -> Result<T, String> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| format!("write {} or {}", choices[0].0, choices[1].0))
}

/// `k`, `kb` and `KiB` are all 1024 bytes.
fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if number.contains(',') {
        return Err("a comma could mark decimals or thousands; write 1.5GiB or 1500MiB".into());
    }
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let number = number.ok_or("write a size, such as 64MiB or 512k")?;
    let shift = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" if unit == "b" || number == 0.0 => 0,
        "" => return Err(format!("a size needs a unit, such as {number}MiB or {number}k")),
        "k" => 10,
        "m" => 20,
        "g" => 30,
        "t" => 40,
        _ => return Err(format!("{unit:?} is no unit; write B, KiB, MiB or GiB")),
    };
    Ok((number * (1_u64 << shift) as f64) as u64)
}

fn check_buffer(bytes: u64) -> Result<u64, String> {
    match bytes {
        1024..=LARGEST_BUFFER => Ok(bytes),
        1..1024 => Err(format!("{bytes} bytes hold almost nothing; the default is 512KiB")),
        0 => Err("a ring cannot be empty; PERFMARK=off switches recording off".into()),
        _ => Err("a ring holds at most 1GiB; PERFMARK_KEEP=all keeps more".into()),
    }
}

#[cfg(unix)]
fn parse_signal(text: &str) -> Result<i32, String> {
    match text.to_ascii_uppercase().trim_start_matches("SIG") {
        "USR1" => Ok(libc::SIGUSR1),
        "USR2" => Ok(libc::SIGUSR2),
        "HUP" => Ok(libc::SIGHUP),
        "QUIT" => Ok(libc::SIGQUIT),
        other => other.parse().map_err(|_| "write USR1, USR2, HUP, QUIT or a number".into()),
    }
}

#[cfg(unix)]
fn check_signal(signal: i32) -> Result<i32, String> {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM};
    match signal {
        SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGINT | SIGKILL | SIGSEGV | SIGSTOP | SIGTERM => {
            Err(format!("signal {signal} must end or stop the process; choose another, such as USR1"))
        }
        1..=64 => Ok(signal),
        _ => Err(format!("there is no signal {signal}")),
    }
}

#[cfg(not(unix))]
fn parse_signal(_: &str) -> Result<i32, String> {
    check_signal(0)
}

#[cfg(not(unix))]
fn check_signal(_: i32) -> Result<i32, String> {
    Err("only Unix has signals".into())
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["64MiB", "64 mb", "64M", "64Mi", "65_536k", "0.0625 GB", "67108864B", "64\u{a0}MB"] {
            assert_eq!(parse_size(text), Ok(64 << 20), "{text}");
        }
        assert_eq!(parse_size("0"), Ok(0));
    }

    #[test]
    fn unclear_sizes_say_what_is_unclear() {
        for (text, cause) in [
            ("64", "needs a unit"),
            ("1,5G", "comma"),
            ("64 parsecs", "no unit"),
            ("-1k", "write a size"),
            ("lots", "write a size"),
        ] {
            assert!(parse_size(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
