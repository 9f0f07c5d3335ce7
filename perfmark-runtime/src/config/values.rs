//! The values of settings, as people type them. An error says what to write instead.

use crate::vocabulary::human;
use std::path::{Path, PathBuf};

const LARGEST_BUFFER: u64 = 1 << 30;

pub fn on_or_off(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "on" | "1" | "true" | "yes" => Some(true),
        "off" | "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// Makes a path absolute, since the program may change its folder later. No shell has expanded the `~`
/// of a unit file or a Dockerfile.
pub fn resolve(path: &Path, base: &Path) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => {
            let home = std::env::home_dir().filter(|home| home.is_absolute());
            home.ok_or("there is no home folder for `~`")?.join(rest)
        }
        Err(_) => base.join(path),
    };
    Ok(std::path::absolute(&path).unwrap_or(path))
}

pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
    found.map(|&(_, value)| value).ok_or_else(|| format!("write {}", words.join(" or ")))
}

/// `k`, `kb` and `KiB` are all 1024 bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if number.contains(',') {
        return Err("a comma could mark decimals or thousands; write 1.5GiB or 1500MiB".into());
    }
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let number = number.ok_or("write a size, such as 64MiB or 512k")?;
    let shift = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" if unit == "b" || number == 0.0 => 0,
        "" if number >= 4096.0 => {
            return Err(format!(
                "a size needs a unit; for so many bytes, write {}",
                human::size(number as u64)
            ));
        }
        "" => return Err(format!("a size needs a unit, such as {number}MiB or {number}k")),
        "k" => 10,
        "m" => 20,
        "g" => 30,
        "t" => 40,
        _ => return Err(format!("{unit:?} is no unit; write B, KiB, MiB or GiB")),
    };
    Ok((number * (1_u64 << shift) as f64) as u64)
}

/// Gives 0.05 for `5%`.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').trim().replace(',', ".");
    let number = number.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    let number = number.ok_or("write a percentage, such as 5%")?;
    match text.ends_with('%') {
        true => Ok(number / 100.0),
        false if number < 1.0 => {
            Err(format!("it could mean {number}% or {}%; write the sign", (number * 1e8).round() / 1e6))
        }
        false => Err(format!("a percentage needs its sign: {number}%")),
    }
}

pub fn check_budget(share: f64) -> Result<f64, String> {
    match share == 0.0 || (0.001..1.0).contains(&share) {
        true => Ok(share),
        false => Err("a budget is at least 0.1% (0.001) and less than 100% (1.0)".into()),
    }
}

pub fn check_buffer(bytes: u64) -> Result<u64, String> {
    match bytes {
        1024..=LARGEST_BUFFER => Ok(bytes),
        1..1024 => Err(format!("{bytes} bytes hold almost nothing; the default is 512KiB")),
        0 => Err("a ring cannot be empty; PERFMARK=off switches recording off".into()),
        _ => Err("a ring holds at most 1GiB; PERFMARK_KEEP=all keeps more".into()),
    }
}

pub fn check_stream_size(bytes: u64) -> Result<u64, String> {
    if bytes >= 1 << 20 { Ok(bytes) } else { Err("a stream needs at least 1MiB".into()) }
}

#[cfg(unix)]
pub fn parse_signal(text: &str) -> Result<i32, String> {
    match text.to_ascii_uppercase().trim_start_matches("SIG") {
        "USR1" => Ok(libc::SIGUSR1),
        "USR2" => Ok(libc::SIGUSR2),
        "HUP" => Ok(libc::SIGHUP),
        "QUIT" => Ok(libc::SIGQUIT),
        other => other.parse().map_err(|_| "write USR1, USR2, HUP, QUIT or a number".into()),
    }
}

#[cfg(unix)]
pub fn check_signal(signal: i32) -> Result<i32, String> {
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
pub fn parse_signal(_: &str) -> Result<i32, String> {
    check_signal(0)
}

#[cfg(not(unix))]
pub fn check_signal(_: i32) -> Result<i32, String> {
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
            ("1048576", "write 1MiB"),
            ("1000000", "write 1000000B"),
            ("1,5G", "comma"),
            ("64 parsecs", "no unit"),
            ("-1k", "write a size"),
            ("lots", "write a size"),
        ] {
            assert!(parse_size(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
