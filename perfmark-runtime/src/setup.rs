//! The wiring. There is no set-up call, so the first mark calls up to here, which applies the
//! settings to all the layers. It is the only module that lower layers call upwards.

use crate::config::{Clock, Config};
use crate::error::warn;
use crate::os::{self, Inherit, PerProcess};
use crate::record::filter::Filter;
use crate::record::{Block, Overrun, clock, holder, registry, switch, thread};
#[cfg(unix)]
use crate::storage::black_box::BlackBox;
use crate::{Error, ErrorKind, trigger};
use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, MutexGuard};

/// One more than `os::forks()` once this process is set up, and 0 if none of its line ever was.
static READY: AtomicU32 = AtomicU32::new(0);
static RING_SLOTS: AtomicUsize = AtomicUsize::new(0);
/// Set once a ring or a black box depends on the clock and the ring size.
static FIXED: AtomicBool = AtomicBool::new(false);

static SETTINGS: PerProcess<Settings> = PerProcess::new();

#[derive(Clone)]
struct Settings {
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

pub fn is_ready() -> bool {
    READY.load(Ordering::Acquire) == os::forks() + 1
}

pub fn ensure() {
    if !is_ready() {
        _ = install(Config::new());
    }
}

pub fn install(change: Config) -> Result<(), Error> {
    static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);
    if !WATCHING_FORKS.swap(true, Ordering::AcqRel) {
        os::stay_loaded();
        os::around_fork(before_fork, release_after_fork, in_forked_child);
    }
    let mut settings = SETTINGS.lock();
    let (first, code) = (READY.load(Ordering::Acquire) == 0, change.or(&settings.code));
    let (old, new) = (settings.environment.or(&settings.code), settings.environment.or(&code));
    let forces_os = |config: &Config| config.clock == Some(Clock::Os);
    let changed = [
        ("buffer", old.ring_slots() != new.ring_slots()),
        ("clock", forces_os(&old) != forces_os(&new)),
        ("blackbox", old.blackbox != new.blackbox),
    ];
    if let Some((setting, _)) = changed.iter().find(|(_, changed)| *changed && FIXED.load(Ordering::Acquire))
    {
        let message = format!(
            "cannot set {setting}: recording has begun; install the config before the first traced call"
        );
        return Err(Error::new(ErrorKind::Config, message));
    }
    settings.code = code;

    if first || changed[1].1 {
        clock::start(forces_os(&new));
    }
    RING_SLOTS.store(new.ring_slots(), Ordering::Relaxed);
    holder::KEEP_ALL.store(new.keeps_all(), Ordering::Relaxed);
    registry::MEMORY_CAP.store(new.memory_cap(), Ordering::Relaxed);
    // Later installs leave alone what `set_enabled` and `set_filter` did, unless they say otherwise.
    let asks = |in_code: bool, in_environment: bool| first || in_code && !in_environment;
    let sets_switch = asks(change.enabled.is_some(), settings.environment.enabled.is_some());
    let sets_filter = asks(change.filter.is_some(), settings.environment.filter.is_some());
    if sets_switch || sets_filter {
        let mut switch = switch::lock();
        let enabled = if sets_switch { new.enabled.unwrap_or(true) } else { switch.is_enabled() };
        switch.set(
            enabled && !cfg!(perfmark_off),
            new.filter.as_deref().filter(|_| sets_filter).map(Filter::parse),
        );
    }
    if !cfg!(perfmark_off) {
        if let Some(folder) = new.blackbox.as_deref().filter(|_| !is_ready() || changed[2].1) {
            open_black_box(folder);
        }
        trigger::configure(&new);
    }
    READY.store(os::forks() + 1, Ordering::Release);
    drop(settings);
    trigger::hook_panics();
    Ok(())
}

type Guard<T> = Option<MutexGuard<'static, T>>;
type Inherited = (Guard<Settings>, Guard<trigger::Orders>, Guard<switch::Switch>);

thread_local! {
    static HELD_FOR_FORK: Cell<ManuallyDrop<Inherited>> = const { Cell::new(ManuallyDrop::new((None, None, None))) };
}

/// Keeps other threads from being halfway through what the child inherits. It waits only briefly, so
/// that it can never hang a fork.
extern "C" fn before_fork() {
    let held = (SETTINGS.lock_briefly(), trigger::ORDERS.lock_briefly(), switch::SWITCH.lock_briefly());
    HELD_FOR_FORK.set(ManuallyDrop::new(held));
}

extern "C" fn release_after_fork() {
    drop(ManuallyDrop::into_inner(HELD_FOR_FORK.take()));
}

/// The child sets itself up at its next mark, so a child that only calls `exec` does nothing.
extern "C" fn in_forked_child() {
    release_after_fork();
    os::note_fork();
    thread::forget_parent();
    registry::forget_parent();
}

pub fn ring_slots() -> usize {
    ensure();
    RING_SLOTS.load(Ordering::Relaxed)
}

pub fn new_block() -> io::Result<Arc<Block>> {
    if !FIXED.load(Ordering::Acquire) {
        let _no_install_meanwhile = SETTINGS.lock();
        FIXED.store(true, Ordering::Release);
    }
    let slots = RING_SLOTS.load(Ordering::Relaxed);
    #[cfg(unix)]
    if let Some(block) = with_black_box(|black_box| black_box.block(slots)).flatten() {
        return Ok(block);
    }
    Block::in_memory(slots).map(Arc::new)
}

pub fn sites_added() {
    #[cfg(unix)]
    with_black_box(BlackBox::add_sites);
}

pub fn clear() {
    ensure();
    registry::clear();
    #[cfg(unix)]
    with_black_box(BlackBox::note_clear);
}

pub fn slow_call(overrun: &Overrun<'_>) {
    trigger::slow_call(overrun);
}

#[cfg(unix)]
static BLACK_BOX: PerProcess<Option<BlackBox>> = PerProcess::new();

#[cfg(unix)]
impl Inherit for Option<BlackBox> {}

#[cfg(unix)]
fn with_black_box<R>(work: impl FnOnce(&mut BlackBox) -> R) -> Option<R> {
    BLACK_BOX.lock().as_mut().map(work)
}

#[cfg(unix)]
fn open_black_box(folder: &Path) {
    extern "C" fn note_exit() {
        if let Some(_inside) = os::Inside::try_enter() {
            with_black_box(BlackBox::note_exit);
        }
    }
    match BlackBox::create(folder) {
        Ok(black_box) => {
            *BLACK_BOX.lock() = Some(black_box);
            FIXED.store(true, Ordering::Release);
            os::at_exit(note_exit);
        }
        Err(cause) => warn(format_args!(
            "cannot keep a black box in {}: {cause}; recording in memory",
            folder.display()
        )),
    }
}

#[cfg(not(unix))]
fn open_black_box(_: &Path) {
    warn("the black box needs Unix; recording in memory");
}
