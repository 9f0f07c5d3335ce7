//! The `perfmark` command: reads saved traces, snapshots and black boxes.

mod arguments;
mod diff;
mod export;
mod input;
mod json;
mod list;
mod moment;
mod page;
mod progress;
mod summary;
mod why;

use arguments::{Arguments, Command};
use clap::Parser;
use perfmark_runtime::command::Opened;
use progress::with_progress;
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    match run(Arguments::parse_from(export::with_url_joined(std::env::args_os())).command) {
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
        Command::Why { input, choice, json } => {
            print(&with_progress("reading", || why::run(&input, &choice, json))?)
        }
        Command::List { input, json } => print(&with_progress("reading", || list::run(&input, json))?),
        Command::Export(export) => export::run(&export),
        Command::View { input, output, no_open } => {
            output.as_deref().map(page::check_name).transpose()?;
            let save = |opened: &Opened| page::save(opened.trace(), output.clone(), input.name());
            let page = with_progress("making the page", || input.with_trace(save))?;
            if !no_open && let Err(cause) = page::open_in_browser(&page) {
                report(&format!("cannot start a browser: {cause}"));
            }
            print(&format!("{}\n", page.display()))
        }
        Command::Summary { input, question, json } => {
            print(&with_progress("adding up", || summary::run(&input, &question, json))?)
        }
        Command::Diff(comparison) => {
            let (text, verdict) = with_progress("adding up", || diff::run(&comparison))?;
            // A reader that has gone, such as `head`, must not open the gate.
            let printed = print(&text);
            verdict.and(printed)
        }
        Command::Stacks { input } => print(&with_progress("reading", || input.with_trace(stacks))?),
    }
}

fn stacks(opened: &Opened) -> io::Result<String> {
    input::check_that_tasks_fit(opened, "stacks")?;
    Ok(opened.trace().stacks())
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}
