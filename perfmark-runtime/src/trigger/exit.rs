//! The end of the process.

use super::{arm, worker};
use crate::os::{self, Inherit, Inside, PerProcess, warn};
use crate::store::{Reach, read_process};
use crate::trace::Trace;
use crate::vocabulary::human;
use std::panic::catch_unwind;
use std::path::PathBuf;

/// Held while the trace is saved, so that an exit waits for a save that a signal began.
#[derive(Default)]
struct Saving;

impl Inherit for Saving {}

static SAVING: PerProcess<Saving> = PerProcess::new();

pub extern "C" fn at_exit() {
    // An exit from a signal handler may have interrupted perfmark while it held a lock.
    if Inside::try_enter().is_none() {
        return;
    }
    worker::wait_until_idle();
    if let skipped @ 1.. = worker::take_skipped() {
        warn(format_args!(
            "the rate limit skipped {} triggers after the last snapshot",
            human::count(skipped)
        ));
    }
    save_trace();
    #[cfg(unix)]
    super::signals::die_if_told();
}

pub fn save_trace() {
    let config = arm::orders().config;
    let Some(template) = &config.out else { return };
    let with_pid = template.to_str().filter(|text| text.contains("{pid}"));
    // A forked child saves only what it recorded itself, and never over its parent's file.
    if os::forks() > 0 && (with_pid.is_none() || !worker::exists()) {
        return;
    }
    let path = with_pid
        .map_or(template.clone(), |text| PathBuf::from(text.replace("{pid}", &os::process_id().to_string())));
    let _saving = SAVING.lock();
    _ = catch_unwind(|| {
        let trace = Trace::of(vec![read_process(Reach::Everything, None)]);
        _ = path.parent().map(std::fs::create_dir_all);
        match (trace.save(&path), trace.shortfall()) {
            (Err(error), _) => warn(error),
            (Ok(()), Some(shortfall)) => warn(format_args!("{} {shortfall}", path.display())),
            (Ok(()), None) => {}
        }
    });
}
