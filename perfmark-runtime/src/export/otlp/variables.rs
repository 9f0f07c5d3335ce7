//! The kinds of values that OpenTelemetry's environment variables have.

use crate::os::{self, warn};
use percent_encoding::percent_decode_str;
use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

pub fn text(name: &str) -> Option<String> {
    Some(os::setting(name)?.to_string_lossy().into_owned())
}

/// They are read for each snapshot, and a bad one is reported once.
fn ignore(name: &str, why: &str) {
    static REPORTED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    if REPORTED.try_lock().is_ok_and(|mut reported| reported.insert(name.to_owned())) {
        warn(format_args!("{name} is ignored: {why}"));
    }
}

pub fn number(name: &str) -> Option<usize> {
    text(name)?.parse().inspect_err(|_| ignore(name, "write a whole number")).ok()
}

/// `key=value` pairs with commas between, and percent signs for other bytes. The error has no value, which may be secret.
pub fn parse_pairs(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let decoded = |part: &str| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned();
    let pair = |entry: &str| {
        let pair = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        pair.map(|(key, value)| (decoded(key), decoded(value)))
            .ok_or("write key=value, with commas between the pairs")
    };
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

pub fn pairs(name: &str) -> Vec<(String, String)> {
    text(name)
        .and_then(|text| parse_pairs(&text).inspect_err(|why| ignore(name, why)).ok())
        .unwrap_or_default()
}
