//! The file that `PERFMARK_OUT` names.

use super::meter::Meter;
use super::{arm, mailbox};
use crate::config::CARGO_SETUP_VARIABLE;
use crate::export::save_at_exit;
use crate::file::Claim;
use crate::os::{self, Inherit, PerProcess, warn};
use crate::store::{read_only_totals, read_process};
use crate::trace::{Summary, Trace};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

/// Where this process has saved before, if it has. It is locked during a save, so that an exit waits for
/// one that a signal began.
#[derive(Default)]
struct SavedAt(Option<PathBuf>);

impl Inherit for SavedAt {}

static SAVED_AT: PerProcess<SavedAt> = PerProcess::new();

static IS_BUILDING: AtomicBool = AtomicBool::new(false);
static MILLIS_OF_BUILDING: AtomicU64 = AtomicU64::new(0);

/// Whether a save is at the stage before its first byte, which waits for no file.
#[cfg(unix)]
pub fn is_building() -> bool {
    IS_BUILDING.load(SeqCst)
}

#[cfg(unix)]
pub fn time_of_building() -> std::time::Duration {
    std::time::Duration::from_millis(MILLIS_OF_BUILDING.load(SeqCst))
}

pub fn save() {
    let config = arm::orders().config;
    let Some(path) = config.out_path().map(filled_in) else { return };
    // A forked child saves only if it has recorded something itself.
    if os::forks() > 0 && mailbox::get().is_none() {
        return;
    }
    let mut saved_at = SAVED_AT.lock();
    let start = Instant::now();
    IS_BUILDING.store(true, SeqCst);
    let trace = catch_unwind(|| Trace::of_this_process(read_process()));
    MILLIS_OF_BUILDING.store(start.elapsed().as_millis() as u64, SeqCst);
    IS_BUILDING.store(false, SeqCst);

    if config.prints_summary() {
        _ = trace.and_then(|trace| catch_unwind(|| print_summary(&trace)));
        return;
    }
    let has_own_name = config.out_path().is_some_and(|out| out.to_string_lossy().contains("{pid}"));
    let is_worker = os::launcher_waits() && !has_own_name;
    let claim = Claim {
        run: os::run_id(),
        program: os::program_name(),
        is_reserved: is_worker,
        // A server may fork for each request.
        most_siblings: if os::forks() > 0 || is_worker { 16 } else { u32::MAX },
    };
    let earlier = saved_at.0.take();
    saved_at.0 = trace.and_then(|trace| catch_unwind(|| write(&trace, path, earlier, &claim))).ok().flatten();
}

fn print_summary(trace: &Trace) {
    let meter = Meter::new(trace.slots());
    // Nobody sees the timeline, so what it has lost would only cast doubt on the totals.
    let totals = trace.stored_totals().and_then(|_| read_only_totals()).map(Summary::of_this_process);
    let summary = totals.map_or_else(|| trace.summary_in_bounded_memory(&|slots| meter.advance(slots)), Ok);
    drop(meter);
    match summary {
        Ok(summary) => format!("{summary:#}").split_inclusive('\n').for_each(os::write_to_stderr),
        Err(cause) => warn(format_args!("cannot add up the trace: {cause}")),
    }
}

/// Gives the path that it has written.
fn write(trace: &Trace, path: PathBuf, earlier: Option<PathBuf>, claim: &Claim) -> Option<PathBuf> {
    _ = path.parent().map(std::fs::create_dir_all);
    let (path, claim) = earlier.map_or((path, Some(claim)), |own| (own, None));
    let meter = Meter::new(trace.slots());
    let sibling = save_at_exit(trace, &path, claim, &|slots| meter.advance(slots));
    drop(meter);
    let say = |sibling: &PathBuf| {
        let (taken, own) = (path.display(), sibling.display());
        warn(format_args!("{taken} is for another process of this run, so this one saved {own}"));
    };
    let saved = sibling.inspect_err(|error| warn(error)).ok()?.inspect(say).unwrap_or(path);
    // Under `cargo perfmark` the user has not chosen this file, and gets a report.
    let shortfall = trace.shortfall().filter(|_| std::env::var_os(CARGO_SETUP_VARIABLE).is_none());
    shortfall.inspect(|shortfall| warn(format_args!("{} {shortfall}", saved.display())));
    Some(saved)
}

fn filled_in(template: &Path) -> PathBuf {
    let Some(text) = template.to_str() else { return template.to_owned() };
    text.replace("{pid}", &os::process_id().to_string()).replace("{exe}", &os::program_name()).into()
}
