//! The `perfmark` command: reads saved traces, snapshots and black boxes.

mod arguments;
mod input;
mod page;
mod progress;
mod summary_json;

use arguments::{Arguments, Command};
use clap::Parser;
use perfmark::Format;
use progress::with_progress;
use std::io::{self, Write};
use std::process::ExitCode;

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
        Command::View { input, output, no_open } => {
            output.as_deref().map(page::check_name).transpose()?;
            let trace = input.read()?;
            let page = with_progress("writing", || page::save(&trace, output, input.name()))?;
            if !no_open && let Err(cause) = page::open_in_browser(&page) {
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
