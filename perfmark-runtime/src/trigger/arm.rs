//! What the triggers are to do. Nothing here starts or is installed unless a setting asks for it.

use super::{Snapshot, exit, fire, mailbox, stream, watcher, worker};
use crate::config::Config;
use crate::os::{self, Inherit, PerProcess};
use crate::record::{clock, slow};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

pub type Handler = Box<dyn FnMut(Snapshot) + Send>;

#[derive(Clone, Default)]
pub struct Orders {
    pub config: Config,
    pub handler: Option<Arc<Mutex<Handler>>>,
}

impl Inherit for Orders {
    fn inherit(&self) -> Self {
        self.clone()
    }
}

pub static ORDERS: PerProcess<Orders> = PerProcess::new();

static ARMED: AtomicBool = AtomicBool::new(false);

/// The signal that is set to take snapshots while nothing is armed, until that has been said.
static IDLE_SIGNAL: AtomicI32 = AtomicI32::new(0);

pub fn orders() -> Orders {
    ORDERS.lock().clone()
}

pub fn is_armed() -> bool {
    ARMED.load(Ordering::Relaxed)
}

pub fn stream_cap() -> u64 {
    ORDERS.lock().config.stream_cap()
}

pub fn saves_snapshots() -> bool {
    ORDERS.lock().config.snapshots_folder().is_some()
}

/// For when recording begins: until then, a program may well set the signal first and a handler next.
pub fn warn_of_idle_signal() {
    if let signal @ 1.. = IDLE_SIGNAL.swap(0, Ordering::Relaxed) {
        os::warn(format_args!(
            "no trigger is armed, so signal {signal} takes no snapshot and may end the program; beside \
             PERFMARK_SIGNAL, set PERFMARK_SNAPSHOTS or call on_snapshot"
        ));
    }
}

pub fn configure(config: &Config) {
    let mut orders = ORDERS.lock();
    orders.config = config.clone();
    apply(&orders);
}

pub fn set_handler(handler: Handler) {
    let mut orders = ORDERS.lock();
    let earlier = orders.handler.replace(Arc::new(Mutex::new(handler)));
    apply(&orders);
    // Dropping it runs the user's code, which may call back.
    drop((orders, earlier));
    hook_panics();
}

fn apply(Orders { config, handler }: &Orders) {
    static EXIT_HOOKED: AtomicBool = AtomicBool::new(false);
    let armed = config.snapshots_folder().is_some() || handler.is_some() || config.sends_spans();
    let saves_at_exit = config.out_path().is_some();
    let signal = config.signal.filter(|&signal| signal != 0);
    IDLE_SIGNAL.store(signal.filter(|_| !armed && os::forks() == 0).unwrap_or(0), Ordering::Relaxed);
    watcher::configure(config);
    let streams = config.stream_folder().is_some();
    if streams {
        stream::start();
    }
    if (armed || saves_at_exit || streams) && !EXIT_HOOKED.swap(true, Ordering::AcqRel) {
        os::at_exit(exit::at_exit);
    }
    if !armed && !saves_at_exit {
        return;
    }
    if saves_at_exit {
        // Now, so that forked children have the same.
        os::run_id();
    }
    worker::start();
    if armed {
        mailbox::get().inspect(|mailbox| mailbox.spare.refill(Vec::new()));
        ARMED.store(true, Ordering::Relaxed);
        slow::watch(clock::rate());
        watcher::start_if_calls_may_stick();
    }
    #[cfg(unix)]
    super::signals::install(saves_at_exit, signal.filter(|_| armed));
}

/// The caller holds none of perfmark's locks: this waits for any hook that is running, and that hook
/// may call traced code.
pub fn hook_panics() {
    static HOOKED: AtomicBool = AtomicBool::new(false);
    if !is_armed() || HOOKED.load(Ordering::Acquire) {
        return;
    }
    if std::thread::panicking() {
        // Setting a hook would panic again, so the worker does it.
        worker::wake();
    } else if !HOOKED.swap(true, Ordering::AcqRel) {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            fire::panic(info);
            earlier(info);
        }));
    }
}
