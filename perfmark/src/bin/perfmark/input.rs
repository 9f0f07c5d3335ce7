//! The files that a command reads.

use crate::moment::Moment;
use perfmark::TraceParent;
use perfmark_runtime::command::{Opened, files_of, triggers_in, with_files};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::NamedTempFile;

#[derive(Clone, clap::Args)]
pub struct Input {
    /// .perfmark files, folders of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    paths: Vec<PathBuf>,
    /// Keep only the end of the trace, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "from")]
    last: Option<Duration>,
    /// Begin at a time since the start, such as 90s, or on the clock, such as 14:03:22 or
    /// 2030-05-17T12:03:22Z. A time without a zone is local
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    from: Option<Moment>,
    /// End at such a time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    to: Option<Moment>,
    /// Keep only the request with this trace id, in all processes. A whole traceparent header will do
    #[arg(long, value_name = "ID", value_parser = parse_trace_id)]
    pub trace_id: Option<u128>,
}

impl Input {
    /// The same input, narrowed to one request.
    pub fn of_request(&self, trace_id: u128) -> Self {
        Self { trace_id: Some(trace_id), ..self.clone() }
    }

    /// That of the first file or folder, without its extension.
    pub fn name(&self) -> &str {
        let name = self.paths.first().and_then(|path| path.file_stem()?.to_str());
        name.filter(|name| !name.starts_with(['.', '-'])).unwrap_or("trace")
    }

    /// Runs `work` on the part of the trace that was asked for, and again if a file turns out to be damaged.
    pub fn with_trace<R>(&self, mut work: impl FnMut(&Opened) -> io::Result<R>) -> io::Result<R> {
        self.with_files_of_request()?.with_whole(|whole| work(&self.part_of(whole)?))
    }

    /// The same files, but only those with the request that was asked for. The others could make it too large.
    fn with_files_of_request(&self) -> io::Result<Self> {
        let files: Vec<PathBuf> = self.paths.iter().flat_map(|path| files_of(path)).collect();
        let Some(id) = self.trace_id.filter(|_| files.len() > 1 && files.iter().all(|file| file.is_file()))
        else {
            return Ok(self.clone());
        };
        let has_it = |file: &PathBuf| {
            let found = with_files(std::slice::from_ref(file), |one| {
                Ok(!one.tasks_fit() || one.request(id).is_some())
            });
            found.inspect_err(|error| crate::report(&format!("a file is skipped: {error}"))).unwrap_or(false)
        };
        let paths: Vec<PathBuf> = files.into_iter().filter(has_it).collect();
        if paths.is_empty() { Err(no_such_request(id)) } else { Ok(Self { paths, ..self.clone() }) }
    }

    fn with_whole<R>(&self, work: impl FnMut(&Opened) -> io::Result<R>) -> io::Result<R> {
        let copies = self.paths.iter().map(|path| copy_if_piped(path)).collect::<io::Result<Vec<_>>>()?;
        let pairs = || self.paths.iter().zip(&copies);
        let paths: Vec<PathBuf> =
            pairs().map(|(path, copy)| copy.as_ref().map_or(&**path, NamedTempFile::path).into()).collect();
        with_files(&paths, work).map_err(|error| {
            let with_true_name = |text: String, (path, copy): (&PathBuf, &Option<NamedTempFile>)| match copy {
                Some(copy) => text.replace(&*copy.path().to_string_lossy(), &name_of_pipe(path)),
                None => text,
            };
            io::Error::new(error.kind(), pairs().fold(error.to_string(), with_true_name))
        })
    }

    /// Runs `work` on a trace with its tasks. Many snapshots make a large one, so those are given one by one
    /// instead, for as long as `work` returns true: the most promising first, and none without promise. It returns
    /// whether they were.
    pub fn with_tasks(
        &self,
        command: &str,
        promise: impl Fn(&Path) -> Option<Duration>,
        mut work: impl FnMut(&Opened) -> bool,
    ) -> io::Result<bool> {
        let files: Vec<PathBuf> = self.paths.iter().flat_map(|path| files_of(path)).collect();
        let are_snapshots = files.len() > 1
            && self.trace_id.is_none()
            && files.iter().all(|file| file.is_file())
            && files.iter().any(|file| !triggers_in(file).is_empty());
        // What `work` keeps must not be from a file that is then skipped.
        let mut work_unless_damaged = |whole: &Opened, part: &Opened| {
            check_that_tasks_fit(part, command).map(|()| whole.is_damaged_in(part) || work(part))
        };
        let span = self.with_files_of_request()?.with_whole(|whole| {
            let part = self.part_of(whole)?;
            if are_snapshots && part.is_large() {
                return Ok(Some([part.span().start, part.span().end].map(|time| part.origin() + time)));
            }
            work_unless_damaged(whole, &part).map(|_| None)
        })?;
        let Some(span) = span else { return Ok(false) };
        let mut files: Vec<_> = files.into_iter().filter_map(|file| Some((promise(&file)?, file))).collect();
        files.sort_by(|one, other| other.cmp(one));
        for (_, file) in files {
            let goes_on = with_files(&[file], |one| {
                let [from, until] = span.map(|time| time.duration_since(one.origin()).unwrap_or_default());
                let is_narrowed = self.last.is_some() || self.from.is_some() || self.to.is_some();
                let part = one.part(is_narrowed.then_some(from), is_narrowed.then_some(until));
                let is_outside = is_narrowed && !(from..=until).contains(&one.span().end);
                Ok(is_outside || work_unless_damaged(one, &part)?)
            });
            match goes_on {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => crate::report(&format!("a file is skipped: {error}")),
            }
        }
        Ok(true)
    }

    fn part_of(&self, whole: &Opened) -> io::Result<Opened> {
        let part = self.stretch_of(whole)?;
        let Some(id) = self.trace_id else { return Ok(part) };
        check_that_tasks_fit(&part, "--trace-id")?;
        part.request(id).ok_or_else(|| no_such_request(id))
    }

    fn stretch_of(&self, whole: &Opened) -> io::Result<Opened> {
        let resolve = |flag: &str, moment: &Option<Moment>| {
            let time = moment.as_ref().map(|moment| moment.since_origin(whole)).transpose();
            time.map_err(|why| io::Error::other(format!("{flag}: {why}")))
        };
        let (span, to) = (whole.span(), resolve("--to", &self.to)?);
        let last = self.last.map(|last| to.unwrap_or(span.end).min(span.end).saturating_sub(last));
        let from = last.or(resolve("--from", &self.from)?);
        let why = match () {
            () if from > Some(span.end) => "--from is after the trace's end",
            () if to.is_some_and(|to| to < span.start) => "--to is before the trace's beginning",
            () if to.is_some() && from > to => "--from is after --to",
            () if to.is_some_and(|to| to < whole.earliest_marks()) => {
                &format!("--to is before the oldest marks that are left, at {:.3?}", whole.earliest_marks())
            }
            () => return Ok(whole.part(from, to)),
        };
        Err(io::Error::other(format!("{why}; {}", crate::moment::describe_span(whole))))
    }
}

pub fn check_that_tasks_fit(opened: &Opened, command: &str) -> io::Result<()> {
    let advice = "choose a shorter part with --last, such as --last 10ms, or with --from and --to";
    let refusal =
        || io::Error::other(format!("the trace has too many tasks for `{command}` to hold; {advice}"));
    opened.tasks_fit().then_some(()).ok_or_else(refusal)
}

/// A pipe can be read only once, and from front to back.
fn copy_if_piped(path: &Path) -> io::Result<Option<NamedTempFile>> {
    let mut pipe: Box<dyn Read> = match path.metadata() {
        _ if path.as_os_str() == "-" => Box::new(io::stdin()),
        Ok(about) if is_pipe(&about) => Box::new(std::fs::File::open(path)?),
        _ => return Ok(None),
    };
    let copied = NamedTempFile::new().and_then(|mut copy| io::copy(&mut pipe, &mut copy).map(|_| Some(copy)));
    let advice = "set TMPDIR, or save it to a file first";
    copied.map_err(|cause| io::Error::other(format!("cannot copy {}: {cause}; {advice}", name_of_pipe(path))))
}

fn is_pipe(_about: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::FileTypeExt::is_fifo(&_about.file_type());
    #[cfg(not(unix))]
    false
}

fn name_of_pipe(path: &Path) -> String {
    if path.as_os_str() == "-" { "/dev/stdin".into() } else { path.display().to_string() }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|why| format!("{why}; write a time such as 2s or 500ms"))
}

fn no_such_request(trace_id: u128) -> io::Error {
    io::Error::other(format!(
        "no task has the trace id {trace_id:032x}; a request is kept only while it is in a ring or a snapshot"
    ))
}

/// Some tools leave out its first zeroes, or write it as a UUID.
fn parse_trace_id(text: &str) -> Result<u128, String> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.trim_start_matches("0x").replace('-', "");
    let id = text
        .parse()
        .map(|parent: TraceParent| parent.trace_id())
        .ok()
        .or(u128::from_str_radix(&digits, 16).ok());
    id.filter(|&id| id != 0).ok_or("write its 32 hexadecimal digits".into())
}
