//! `perfmark diff`: what changed between two runs, or two sets of runs.

mod change;
mod flame;
mod gate;
mod report;
mod runs;
mod sites;

use perfmark_runtime::command::parse_percent;
use runs::Side;
use std::io;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Comparison {
    /// A .perfmark file, or a folder with one for each run. Five runs on each side tell a change from noise
    old: PathBuf,
    /// The same, after the change
    new: PathBuf,
    /// Fail if a task with at least 1% of the time takes this much longer in all, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_over: Option<f64>,
    /// Fail if a task is called more often
    #[arg(long)]
    fail_on_calls: bool,
    /// Draw a differential flame graph: .svg, .html, or .folded for other tools
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Show only so many rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

/// Gives what to print, and whether the gate lets it pass.
pub fn run(comparison: &Comparison) -> io::Result<(String, io::Result<()>)> {
    let graph = comparison.output.as_deref().map(flame::Output::of_path).transpose()?;
    let sides =
        [Side::open(&comparison.old, graph.is_some())?, Side::open(&comparison.new, graph.is_some())?];
    let matching = sites::Matching::new(&sides);
    let changes = matching.changes(&sides);
    graph.map(|graph| graph.save(&sides, &matching)).transpose()?;

    let failures = gate::failures(comparison, &sides, &changes);
    if let Some(doubt) = gate::doubt(comparison, &changes).filter(|_| failures.is_empty()) {
        crate::report(&doubt);
    }
    let shown = &changes.sites[..changes.sites.len().min(comparison.top.unwrap_or(usize::MAX))];
    let text = match comparison.json {
        true => report::json(&sides, &changes.all, shown, &failures),
        false => report::table(&sides, &changes.all, shown),
    };
    let verdict = if failures.is_empty() { Ok(()) } else { Err(io::Error::other(failures.join("; "))) };
    Ok((text, verdict))
}
