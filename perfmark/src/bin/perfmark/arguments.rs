//! The command line.

use crate::diff::Comparison;
use crate::export::Export;
use crate::input::Input;
use crate::summary::Question;
use crate::why::Choice;
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Reads perfmark's .perfmark files: saved traces, snapshots, and black boxes of dead or running
/// processes. Several files land on one timeline.
#[derive(Parser)]
#[command(
    name = "perfmark",
    version,
    after_help = "Examples:
  perfmark why snapshots/                      why the worst call was slow
  perfmark why front/ back/                    the same, across services
  perfmark list snapshots/                     all incidents, each with its cause
  perfmark stacks /dev/shm/app                 what each thread was inside
  perfmark summary snapshots/                  where the time went
  perfmark diff before/ after/                 what a change did
  perfmark view snapshots/ --last 2s           the last two seconds, in a browser
  perfmark summary stream/ --from 14:03 --to 14:05
  perfmark export a.perfmark b.perfmark -o both.pftrace"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Explain why a call was slow: the worst trigger's, or the one that you choose
    #[command(
        after_help = "Examples:\n  perfmark why snapshots/\n  perfmark why run.perfmark --task order --tag id=404 --json"
    )]
    Why {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        choice: Choice,
        /// Print JSON, with times in nanoseconds
        #[arg(long)]
        json: bool,
    },
    /// Print a line for each incident, worst first. Calls that were slow together are one incident
    #[command(after_help = "Example:\n  perfmark list snapshots/ --last 1h")]
    List {
        #[command(flatten)]
        input: Input,
        /// Print JSON, with times in nanoseconds
        #[arg(long)]
        json: bool,
    },
    /// Convert to another format, or send to an OpenTelemetry collector
    #[command(after_help = "Examples:
  perfmark export snapshots/ --last 2s -o slow.pftrace
  perfmark export front/ back/ --otlp http://localhost:4318")]
    Export(Export),
    /// Save the viewer's page, print its path and open it in a browser
    #[command(
        after_help = "Examples:\n  perfmark view snapshots/\n  perfmark view run.perfmark -o run.html --no-open"
    )]
    View {
        #[command(flatten)]
        input: Input,
        /// The page to write. By default it is a new one in ~/perfmark on Linux, where a confined browser
        /// can read it, and in the temporary folder elsewhere
        #[arg(short, long, value_name = "OUT.html")]
        output: Option<PathBuf>,
        /// Start no browser
        #[arg(long)]
        no_open: bool,
    },
    /// Print calls and times for each task, and the waits between linked tasks
    #[command(after_help = "Examples:
  perfmark summary run.perfmark --top 10 --sort p99
  perfmark summary run.perfmark --tree --under parse
  perfmark summary run.perfmark --by tag:customer --json")]
    Summary {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        question: Question,
        /// Print JSON, with times in nanoseconds
        #[arg(long)]
        json: bool,
    },
    /// Compare two runs, or two folders of runs: the change in each site's calls, times and allocations
    #[command(after_help = "Examples:
  perfmark diff before.perfmark after.perfmark -o change.svg
  perfmark diff main/ branch/ --fail-over 5% --fail-on-calls")]
    Diff(Comparison),
    /// Print what each thread is inside and for how long, and the pending futures
    #[command(after_help = "Example:\n  perfmark stacks /dev/shm/app")]
    Stacks {
        #[command(flatten)]
        input: Input,
    },
}
