//! Settings from the environment. A bad value gives one line on stderr, and counts as unset.

use super::values::{self, check_buffer, check_signal, check_stream_size, choose, parse_signal, parse_size};
use super::{Config, Keep, STDERR};
#[cfg(feature = "otlp")]
use crate::collector::{Endpoint, endpoint_of_environment};
use crate::export::Format;
use crate::os::{self, warn};
use crate::record::clock::Clock;
use std::path::{Path, PathBuf};

impl Config {
    pub(crate) fn from_environment() -> Self {
        let switch = variable("PERFMARK", |text| {
            Ok(match values::on_or_off(text) {
                Some(true) => (true, Some(String::new())),
                Some(false) => (false, None),
                None => (true, Some(text.to_owned())),
            })
        });
        let clocks = [("auto", Clock::Auto), ("os", Clock::Os), ("counter", Clock::Counter)];
        #[cfg(not(feature = "otlp"))]
        variable("PERFMARK_OTLP", |text| {
            if says_off(text) { Ok(()) } else { Err("it needs the feature `otlp`".into()) }
        });
        Self {
            #[cfg(feature = "otlp")]
            collector: collector("PERFMARK_OTLP"),
            #[cfg(feature = "otlp")]
            otlp: None,
            enabled: switch.as_ref().map(|switch| switch.0),
            filter: switch.and_then(|switch| switch.1),
            out: out_file("PERFMARK_OUT"),
            buffer: variable("PERFMARK_BUFFER", |text| parse_size(text).and_then(check_buffer)),
            keep: variable("PERFMARK_KEEP", |text| choose(text, &[("last", Keep::Last), ("all", Keep::All)])),
            memory: variable("PERFMARK_MEMORY", parse_size),
            clock: variable("PERFMARK_CLOCK", |text| choose(text, &clocks)),
            snapshots: folder("PERFMARK_SNAPSHOTS"),
            snapshots_size: variable("PERFMARK_SNAPSHOTS_SIZE", parse_size),
            signal: variable("PERFMARK_SIGNAL", |text| match says_off(text) {
                true => Ok(0),
                false => parse_signal(text).and_then(check_signal),
            }),
            blackbox: folder("PERFMARK_BLACKBOX"),
            totals: on_or_off("PERFMARK_TOTALS"),
            causes: on_or_off("PERFMARK_CAUSES"),
            budget: variable("PERFMARK_BUDGET", |text| match says_off(text) {
                true => Ok(0.0),
                false => values::parse_percent(text).and_then(values::check_budget),
            }),
            stream: stream_folder("PERFMARK_STREAM"),
            stream_size: variable("PERFMARK_STREAM_SIZE", |text| {
                parse_size(text).and_then(check_stream_size)
            }),
        }
    }
}

/// `PERFMARK_OTLP` wins over OpenTelemetry's variables, which may be meant for another exporter. The messages have no
/// value, since a URL may hold a password.
#[cfg(feature = "otlp")]
fn collector(name: &str) -> Option<Option<Endpoint>> {
    let chosen = match trimmed(name).map(|text| text.to_string_lossy().into_owned()) {
        None => endpoint_of_environment()?,
        Some(text) if says_off(&text) => Ok(None),
        Some(text) if values::on_or_off(&text).is_some() => Endpoint::standard().map(Some),
        Some(url) => Endpoint::parse(&url).map(Some).map_err(|why| format!("{name}: {why}")),
    };
    chosen.inspect_err(|why| warn(format_args!("the environment names no collector: {why}"))).ok()
}

fn trimmed(name: &str) -> Option<PathBuf> {
    os::setting(name).map(PathBuf::from)
}

fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
    let text = trimmed(name)?.to_string_lossy().into_owned();
    parse(&text).inspect_err(|why| warn(format_args!("{name}={text:?} is ignored: {why}"))).ok()
}

fn on_or_off(name: &str) -> Option<bool> {
    variable(name, |text| values::on_or_off(text).ok_or("write on or off".into()))
}

fn says_off(text: &str) -> bool {
    values::on_or_off(text) == Some(false) || text.eq_ignore_ascii_case("none")
}

/// It is empty if the variable says `off`. A relative one starts where the program was started.
fn path(name: &str) -> Option<PathBuf> {
    let typed = trimmed(name)?;
    variable(name, |text| match says_off(text) {
        true => Ok(PathBuf::new()),
        false => values::resolve(&typed, os::folder_at_launch().unwrap_or(Path::new("."))),
    })
}

fn stream_folder(name: &str) -> Option<PathBuf> {
    if trimmed(name)?.as_os_str() == STDERR {
        warn(format_args!("{name} is ignored: a stream goes to a folder, not to -"));
        return None;
    }
    folder(name)
}

fn folder(name: &str) -> Option<PathBuf> {
    if let Some(word) = trimmed(name)?.to_str().filter(|word| values::on_or_off(word) == Some(true)) {
        warn(format_args!("{name} takes a folder, so it uses ./{word}; write that to say so"));
    }
    path(name)
}

fn out_file(name: &str) -> Option<PathBuf> {
    let has_format = |out: &Path| {
        Format::of_path(out).inspect_err(|error| warn(format_args!("{name} is ignored: {error}"))).is_ok()
    };
    if let Some(dash) = trimmed(name).filter(|out| out.as_os_str() == STDERR) {
        return Some(dash);
    }
    path(name).filter(|out| out.as_os_str().is_empty() || has_format(out))
}
