//! The files that a command reads.

use crate::progress::with_progress;
use perfmark::Trace;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Input {
    /// .perfmark files, folders of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    paths: Vec<PathBuf>,
    /// Keep only the end of the trace, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    last: Option<Duration>,
}

impl Input {
    /// That of the first file or folder, without its extension.
    pub fn name(&self) -> &str {
        let name = self.paths.first().and_then(|path| path.file_stem()?.to_str());
        name.filter(|name| !name.starts_with(['.', '-'])).unwrap_or("trace")
    }

    pub fn read(&self) -> io::Result<Trace> {
        let paths = self
            .paths
            .iter()
            .map(|path| if path.as_os_str() == "-" && cfg!(unix) { "/dev/stdin".as_ref() } else { &**path });
        let trace = with_progress("reading", || Trace::open_all(paths))?;
        Ok(self.last.map_or_else(|| trace.clone(), |last| trace.last(last)))
    }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|why| format!("{why}; write a time such as 2s or 500ms"))
}
