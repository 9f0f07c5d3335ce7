//! The files that a command reads.

use crate::progress::with_progress;
use perfmark::{Format, Trace};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Input {
    /// .perfmark files, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    paths: Vec<PathBuf>,
    /// Keep only the end of the trace, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    last: Option<Duration>,
}

impl Input {
    pub fn read(&self) -> io::Result<Trace> {
        let mut files = Vec::new();
        for path in &self.paths {
            files.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
        }
        let trace = with_progress("reading", || Trace::open_all(&files))?;
        Ok(self.last.map_or_else(|| trace.clone(), |last| trace.last(last)))
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let refuse =
        |why: &dyn std::fmt::Display| io::Error::other(format!("cannot read {}: {why}", folder.display()));
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| refuse(&cause))?;
    files.retain(|file| {
        file.is_file() && Format::of_path(file).is_ok_and(|format| format == Format::Perfmark)
    });
    files.sort();
    if files.is_empty() { Err(refuse(&"the folder has no .perfmark file")) } else { Ok(files) }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|why| format!("{why}; write a time such as 2s or 500ms"))
}
