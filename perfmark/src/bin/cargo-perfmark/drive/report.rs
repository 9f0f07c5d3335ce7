//! After the run: saving its trace, and saying what it shows.

use super::arguments::Arguments;
use super::prune::TooSmall;
use super::workspace::Workspace;
use crate::plan::at;
use crate::say;
use perfmark::{Format, SiteSummary, Summary};
use perfmark_runtime::command::{FullTable, files_of, with_files};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const TOP: usize = 15;

/// Those of the program's processes. A build script may link a traced library too.
pub fn traces_in(folder: &Path) -> Vec<PathBuf> {
    let is_of_build_script = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().replace('_', "-").starts_with("build-script-"))
    };
    files_of(folder).into_iter().filter(|file| !is_of_build_script(file)).collect()
}

pub fn report(
    traces: &[PathBuf],
    workspace: &Workspace,
    arguments: &Arguments,
    too_small: &mut TooSmall,
    has_panicked: bool,
) -> io::Result<()> {
    let chosen =
        |format| arguments.output.clone().filter(|path| Format::of_path(path).is_ok_and(|own| own == format));
    let trace = chosen(Format::Perfmark).unwrap_or_else(|| workspace.own_folder.join("last.perfmark"));
    let page = chosen(Format::Html).unwrap_or_else(|| workspace.own_folder.join("last.html"));
    let other = arguments.output.iter().filter(|path| ![&trace, &page].contains(path));
    let pruned = too_small.site_names();
    let (summary, has_threads) = with_files(traces, |opened| {
        let opened = opened.with_pruned(&pruned);
        [&trace, &page].into_iter().chain(other.clone()).try_for_each(|path| opened.trace().save(path))?;
        Ok((opened.summary()?, opened.is_large() || opened.trace().threads().count() > 1))
    })?;

    // A run that was cut short is no usual one.
    let learnt = if has_panicked { 0 } else { too_small.learn(&summary)? };
    let sites: Vec<&SiteSummary> = summary.sites().iter().take(TOP).collect();
    _ = write!(io::stderr(), "\n{}\n", FullTable { summary: &summary, sites: &sites, is_brief: true });
    remarks(&summary, arguments, has_threads).for_each(say);
    if !pruned.is_empty() {
        say("if a function that was left out may have grown, --fresh traces all again");
    }
    if learnt > 0 {
        let noun = if learnt == 1 { "function" } else { "functions" };
        say(&format!("run it again for truer times: the next build leaves out {learnt} {noun} as too small"));
    }
    say(&format!("for more rows: perfmark summary {}", short(&trace)));
    say(&format!("the page is {}", std::path::absolute(&page).map_err(at(&page))?.display()));
    Ok(())
}

fn remarks(
    summary: &Summary,
    arguments: &Arguments,
    has_threads: bool,
) -> impl Iterator<Item = &'static str> {
    let lacks_allocations = summary.sites().iter().any(|row| row.allocations.is_none());
    let remarks = [
        (
            has_threads,
            "times are on the clock, so a function that waits for another thread has that wait as self time",
        ),
        (arguments.profile() == "debug", "this is a debug build; add --release for the times that users see"),
        (
            arguments.counts_allocations && lacks_allocations,
            "allocations are not counted, since the global allocator is out of reach; wrap it in perfmark::Allocator",
        ),
    ];
    remarks.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text)
}

fn short(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}
