//! The thread that looks around now and then: for calls that are stuck, at the scheduler, at the budget, and at
//! the pending futures that a black box is to have. It starts only once there is any such thing to look at.

use super::budget::{self, Budget};
use super::{arm, fire, worker};
use crate::config::Config;
use crate::os::{self, Inside, PerProcessOnce, scheduler, warn};
use crate::record::{clock, pending};
use crate::store::{Limits, causes, registry};
use crate::vocabulary::Order;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::Thread;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);
/// A job that has much to look at rests so many times as long as it took, up to a second.
const REST: u32 = 50;

static THREAD: PerProcessOnce<Thread> = PerProcessOnce::new();
/// One more than `os::forks()` once this process has tried to start it.
static STARTED: AtomicU32 = AtomicU32::new(0);
static HAS_STUCK_LIMITS: AtomicBool = AtomicBool::new(false);

pub fn configure(config: &Config) {
    pending::set_black_box(cfg!(unix) && config.blackbox_folder().is_some());
    budget::set_share(config.budget_share());
    if config.records_causes() && scheduler::TELLS_OF_THREADS || config.budget_share() > 0.0 {
        start();
    }
}

/// See `Hooks::watch_limits`.
#[inline]
pub fn watch_limits(is_stuck_limit: bool) {
    if is_stuck_limit && !HAS_STUCK_LIMITS.load(Relaxed) {
        HAS_STUCK_LIMITS.store(true, Relaxed);
    }
    if STARTED.load(Relaxed) != os::forks() + 1 {
        ask_for_start(is_stuck_limit);
    }
}

/// A function may be called inside the allocator, where no thread can be started, so the worker does that. A
/// future that is listed has just allocated.
#[cold]
fn ask_for_start(is_stuck_limit: bool) {
    if is_stuck_limit && arm::is_armed() {
        os::keeping_errno(|| _ = worker::wake());
    } else if pending::has_black_box()
        && let Some(_inside) = Inside::try_enter()
    {
        os::keeping_errno(start);
    }
}

/// A future may have been pending since before the triggers were armed.
pub fn start_if_calls_may_stick() {
    if arm::is_armed() && HAS_STUCK_LIMITS.load(Relaxed) {
        start();
    }
}

/// A thread has made its first mark, and the scheduler's log can begin.
pub fn watch_new_thread() {
    THREAD.get().filter(|_| Limits::current().records_causes).inspect(|watcher| watcher.unpark());
}

#[cold]
fn start() {
    if STARTED.swap(os::forks() + 1, Relaxed) == os::forks() + 1 {
        return;
    }
    match worker::spawn("perfmark watch", run) {
        Ok(watcher) => THREAD.set(watcher.thread().clone()),
        Err(cause) => warn(format_args!(
            "stuck calls, the scheduler and the budget are not watched, since no thread can be started: {cause}"
        )),
    }
}

fn run() {
    #[cfg(unix)]
    let (mut box_is_due, mut writer) = (Instant::now(), crate::store::black_box::PendingWriter::default());
    let mut stuck_is_due = Instant::now();
    let (mut budget_is_due, mut budget) = (Instant::now(), Budget::new());
    loop {
        _ = catch_unwind(causes::look);
        if_due(&mut budget_is_due, || budget.look(PERIOD));
        if arm::is_armed() && HAS_STUCK_LIMITS.load(Relaxed) {
            if_due(&mut stuck_is_due, report_stuck_calls);
        }
        #[cfg(unix)]
        if pending::has_black_box() {
            if_due(&mut box_is_due, || writer.update());
        }
        std::thread::park_timeout(PERIOD);
    }
}

fn if_due(due: &mut Instant, job: impl FnOnce()) {
    let (began, cpu_before) = (Instant::now(), scheduler::cpu_time(0));
    if began >= *due {
        _ = catch_unwind(AssertUnwindSafe(job));
        let cpu_time = scheduler::cpu_time(0).zip(cpu_before).map(|(now, before)| (now - before).into());
        *due = began + (cpu_time.unwrap_or(began.elapsed()) * REST).min(Duration::from_secs(1));
    }
}

fn report_stuck_calls() {
    let now = clock::now();
    let mut stuck = Vec::new();
    for ring in registry::live() {
        stuck.extend(ring.deadlines.take_stuck(ring.id(), ring.cells(), now.ticks));
    }
    let futures = pending::all(|future| future.stuck_limit.is_some());
    stuck.extend(futures.into_iter().filter_map(|future| future.take_stuck(now.ticks)));
    // If the rate limit refuses some, the oldest are the likeliest cause of the others.
    stuck.order_by_key(|call| std::cmp::Reverse(call.age));
    fire::stuck_calls(&stuck, now);
}
