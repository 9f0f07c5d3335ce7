//! Applying settings: those of the environment at the first mark, and those from code at any time.

use super::{fork, rings};
use crate::config::Config;
use crate::error::{Error, ErrorKind};
use crate::os::{self, Inherit, PerProcess};
use crate::record::{clock, switch};
use crate::store::{Limits, totals};
use crate::trigger;
use std::sync::atomic::{AtomicU32, Ordering};

/// One more than `os::forks()` once this process is set up, and 0 if none of its line ever was.
static READY: AtomicU32 = AtomicU32::new(0);

pub(super) static SETTINGS: PerProcess<Settings> = PerProcess::new();

#[derive(Clone)]
pub(super) struct Settings {
    environment: Config,
    code: Config,
}

impl Default for Settings {
    fn default() -> Self {
        let environment = if cfg!(perfmark_off) { Config::new() } else { Config::from_environment() };
        Self { environment, code: Config::new() }
    }
}

impl Inherit for Settings {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

fn is_ready() -> bool {
    READY.load(Ordering::Acquire) == os::forks() + 1
}

pub fn ensure() {
    if !is_ready() {
        _ = install(Config::new());
    }
}

impl Config {
    /// Applies the settings.
    ///
    /// # Errors
    /// If a value is invalid, or would change what is fixed since the first mark. Nothing is applied
    /// then.
    pub fn install(self) -> Result<(), Error> {
        install(self.checked()?).inspect(|()| switch::tell_follower())
    }
}

fn install(change: Config) -> Result<(), Error> {
    fork::watch();
    let mut settings = SETTINGS.lock();
    let is_first = READY.load(Ordering::Acquire) == 0;
    let code = change.or(&settings.code);
    let old = settings.environment.or(&settings.code);
    let new = settings.environment.or(&code);
    refuse_if_too_late(&old, &new)?;
    settings.code = code;

    if is_first || old.chosen_clock() != new.chosen_clock() {
        clock::start(new.chosen_clock());
    }
    let limits = Limits {
        ring_slots: new.ring_slots(),
        memory: new.memory_cap(),
        keeps_all: new.keeps_all(),
        streams: new.stream_folder().is_some() && !cfg!(perfmark_off),
        keeps_totals: new.keeps_totals() && !cfg!(perfmark_off),
        records_causes: new.records_causes() && !cfg!(perfmark_off),
    };
    limits.apply();
    set_switch(&change, &settings.environment, &new, is_first);
    totals::learn_sites();
    if !cfg!(perfmark_off) {
        if let Some(folder) =
            new.blackbox_folder().filter(|_| !is_ready() || old.blackbox_folder() != new.blackbox_folder())
        {
            rings::open_black_box(folder);
        }
        trigger::configure(&new);
    }
    READY.store(os::forks() + 1, Ordering::Release);
    drop(settings);
    super::sites_changed();
    trigger::hook_panics();
    Ok(())
}

fn refuse_if_too_late(old: &Config, new: &Config) -> Result<(), Error> {
    let setting = match () {
        () if !rings::are_fixed() => return Ok(()),
        () if old.ring_slots() != new.ring_slots() => "buffer",
        () if old.chosen_clock() != new.chosen_clock() => "clock",
        () if old.blackbox_folder() != new.blackbox_folder() => "blackbox",
        () if old.keeps_totals() && !new.keeps_totals() => "totals",
        () => return Ok(()),
    };
    let message =
        format!("cannot set {setting}: recording has begun; install the config before the first traced call");
    Err(Error::new(ErrorKind::Config, message))
}

/// Later installs leave alone what `set_enabled` and `set_filter` did, unless they say otherwise.
fn set_switch(change: &Config, environment: &Config, new: &Config, is_first: bool) {
    let sets_switch = is_first || change.enabled.is_some() && environment.enabled.is_none();
    let sets_filter = is_first || change.filter.is_some() && environment.filter.is_none();
    if sets_switch || sets_filter {
        let mut switch = switch::lock();
        let enabled = if sets_switch { new.enabled.unwrap_or(true) } else { switch.is_enabled() };
        let filter = new.filter.as_deref().filter(|_| sets_filter);
        switch.set(enabled && !cfg!(perfmark_off), filter);
    }
}
