//! What the triggers are to do. Nothing here starts or is installed unless a setting asks for it.

use super::{Snapshot, exit, fire, worker};
use crate::config::Config;
use crate::os::{self, Inherit, PerProcess};
use crate::record::{clock, slow};
use std::sync::atomic::{AtomicBool, Ordering};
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

pub fn orders() -> Orders {
    ORDERS.lock().clone()
}

pub fn is_armed() -> bool {
    ARMED.load(Ordering::Relaxed)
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
    let armed = config.snapshots.is_some() || handler.is_some();
    if !armed && config.out.is_none() {
        return;
    }
    worker::start();
    if !EXIT_HOOKED.swap(true, Ordering::AcqRel) {
        os::at_exit(exit::at_exit);
    }
    if armed {
        ARMED.store(true, Ordering::Relaxed);
        slow::watch(clock::rate());
    }
    #[cfg(unix)]
    super::signals::install(config.out.is_some(), config.signal.filter(|_| armed));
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
