//! `cargo perfmark`: profiles a workspace with no edit.
//!
//! It runs Cargo with a target folder of its own, and with itself in the place of rustc. There it compiles copies
//! of the sources that have the attribute on each function.

#[cfg(unix)]
mod compile;
#[cfg(unix)]
mod drive;
#[cfg(unix)]
mod plan;
#[cfg(unix)]
mod source;

use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        say(&error.to_string());
        ExitCode::FAILURE
    })
}

#[cfg(unix)]
fn run() -> io::Result<ExitCode> {
    let arguments: Vec<std::ffi::OsString> = std::env::args_os().collect();
    compile::stand_in(&arguments).unwrap_or_else(|| drive::run(&arguments[1..]))
}

#[cfg(not(unix))]
fn run() -> io::Result<ExitCode> {
    Err(io::Error::other("`cargo perfmark` needs Unix; here, use #[perfmark::traced] and PERFMARK_OUT"))
}

/// Standard output is the program's.
fn say(message: &str) {
    _ = writeln!(io::stderr(), "perfmark: {}", perfmark_runtime::command::printable(message));
}
