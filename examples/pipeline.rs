//! Indexes and compresses the files of a folder on several threads, and saves the trace.
//!
//!     cargo run --release --example pipeline [FOLDER [TRACE]]

use flate2::{Compression, write::GzEncoder};
use perfmark::{Config, Keep, Link, counter, event, link, linked, tag, task, then, traced};
use std::collections::HashMap;
use std::error::Error;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;

const WORKERS: usize = 3;
/// Of a larger file, only the start is used.
const MOST_BYTES: u64 = 4 << 20;

static QUEUED: AtomicUsize = AtomicUsize::new(0);

struct Job {
    name: String,
    bytes: Vec<u8>,
    link: Link,
}

struct Outcome {
    words: HashMap<String, usize>,
    sizes: (usize, usize),
    link: Link,
}

#[derive(Default)]
struct Index {
    files: usize,
    words: HashMap<String, usize>,
    sizes: (usize, usize),
}

#[traced(tags(folder = %folder.display()))]
fn list(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "target" || name == "node_modules")
    };
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_source);
    let mut files = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Err(error) if error.depth() == 0 => return Err(error),
            Err(error) => event!("unreadable", %error),
            Ok(_) => {}
        }
    }
    tag!(files = files.len());
    Ok(files)
}

#[traced(tag = "name", err)]
fn read(path: &Path, name: String) -> io::Result<Job> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(Job { name, bytes, link: link!() })
}

#[traced(tags(name = job.name, bytes = job.bytes.len()))]
fn process(job: Job) -> io::Result<Outcome> {
    link!(job.link);
    let phase = task!("count words");
    let mut words = HashMap::new();
    for word in String::from_utf8_lossy(&job.bytes).split(|letter: char| !letter.is_alphabetic()) {
        *words.entry(word.to_lowercase()).or_default() += 1;
    }
    then!(phase, "compress");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&job.bytes)?;
    let packed = gzip.finish()?.len();
    tag!(packed);
    drop(phase);
    Ok(Outcome { words, sizes: (job.bytes.len(), packed), link: link!() })
}

impl Index {
    #[traced(tags(words = outcome.words.len()))]
    fn merge(&mut self, outcome: Outcome) {
        link!(outcome.link);
        outcome.words.into_iter().for_each(|(word, count)| *self.words.entry(word).or_default() += count);
        (self.files, self.sizes) =
            (self.files + 1, (self.sizes.0 + outcome.sizes.0, self.sizes.1 + outcome.sizes.1));
    }
}

fn index(folder: &Path) -> Result<Index, Box<dyn Error>> {
    let files = list(folder)?;
    let ((submit, jobs), (report, outcomes)) = (mpsc::sync_channel(8), mpsc::channel());
    let next_job = Mutex::new(jobs);
    thread::scope(|scope| {
        for number in 1..=WORKERS {
            let (next_job, report) = (&next_job, report.clone());
            thread::Builder::new().name(format!("worker {number}")).spawn_scoped(scope, move || {
                while let Some(job) = next_job.lock().ok().and_then(|jobs| jobs.recv().ok()) {
                    counter!("queued files", QUEUED.fetch_sub(1, Relaxed) - 1);
                    _ = report.send(process(job));
                }
            })?;
        }
        drop(report);
        let read_all = linked!("read all", move || {
            let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).display().to_string();
            for job in files.iter().filter_map(|path| read(path, name(path)).ok()) {
                counter!("queued files", QUEUED.fetch_add(1, Relaxed) + 1);
                _ = submit.send(job);
            }
        });
        thread::Builder::new().name("reader".into()).spawn_scoped(scope, read_all)?;
        let mut index = Index::default();
        for outcome in outcomes {
            index.merge(outcome?);
        }
        Ok(index)
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    Config::new().keep(Keep::All).install()?;
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."));
    let Index { files, words, sizes } = index(&arguments.next().unwrap_or(checkout.into()))?;
    println!("{files} files, {} different words, {} bytes packed to {}\n", words.len(), sizes.0, sizes.1);

    let trace = perfmark::dump();
    println!("{}", trace.summary());
    match arguments.next() {
        Some(path) => trace.save(path)?,
        None => _ = trace.view()?,
    }
    Ok(())
}
