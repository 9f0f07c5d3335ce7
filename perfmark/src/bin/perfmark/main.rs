//! The `perfmark` command: reads saved traces, snapshots and black boxes.

mod arguments;
mod input;
mod progress;
mod summary_json;

use arguments::{Arguments, Command};
use clap::Parser;
use perfmark::Format;
use progress::with_progress;
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, ExitCode, Stdio};

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            report(&error.to_string());
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// File names are anybody's text, and must not steer the terminal.
fn report(message: &str) {
    _ = writeln!(io::stderr(), "perfmark: {}", message.replace(char::is_control, "\u{fffd}"));
}

fn run(command: Command) -> io::Result<()> {
    match command {
        Command::Export { input, output } => {
            Format::of_path(&output)?;
            let trace = input.read()?;
            with_progress("writing", || trace.save(&output))?;
            trace.notices().iter().for_each(|notice| report(notice));
            Ok(())
        }
        Command::View { input, no_open } => {
            let trace = input.read()?;
            let page = with_progress("writing", || trace.view())?;
            if !no_open && let Err(cause) = open_in_browser(&page) {
                report(&format!("cannot start a browser: {cause}"));
            }
            print(&format!("{}\n", page.display()))
        }
        Command::Summary { input, json } => {
            let trace = input.read()?;
            let summary = with_progress("adding up", || trace.summary());
            print(&if json { summary_json::text(&trace, &summary) } else { format!("{summary:#}") })
        }
        Command::Stacks { input } => print(&input.read()?.stacks()),
    }
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}

fn open_in_browser(page: &Path) -> io::Result<()> {
    let opener = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    let spawned = process::Command::new(opener).arg(page).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    spawned.map(drop).map_err(|cause| io::Error::new(cause.kind(), format!("{opener}: {cause}")))
}
