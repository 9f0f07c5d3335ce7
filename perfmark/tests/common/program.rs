//! Random programs: threads with nested tasks, futures that move between them, cancels, links, tags
//! and switches. One step runs at a time, so a seed always gives the same marks.

use super::{Random, leaves};
use futures_lite::future::{block_on, poll_once, yield_now, zip};
use perfmark::{Link, TaskGuard, event, link, linked, linked_async, tag, task, task_async, traced};
use std::pin::Pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;
type Step = Box<dyn FnOnce(&mut Vec<TaskGuard>) + Send>;

struct Worker {
    steps: Sender<Step>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn spawn() -> Self {
        let (steps, inbox) = channel::<Step>();
        let thread = std::thread::spawn(move || {
            let mut open = Vec::new();
            inbox.into_iter().for_each(|step| step(&mut open));
            while open.pop().is_some() {}
        });
        Self { steps, thread }
    }

    fn run(&self, step: impl FnOnce(&mut Vec<TaskGuard>) + Send + 'static) {
        let (done, finished) = channel();
        self.steps.send(Box::new(move |open| (step(open), done.send(()).unwrap()).0)).unwrap();
        finished.recv().unwrap();
    }
}

/// What the threads pass to each other.
#[derive(Default)]
struct Shared {
    links: Vec<Link>,
    closures: Vec<Box<dyn FnOnce() + Send>>,
    futures: Vec<Job>,
}

pub struct Program {
    random: Random,
    workers: Vec<Worker>,
    shared: Arc<Mutex<Shared>>,
    switches: bool,
}

#[traced]
fn optional() {
    leaves(1);
}

#[traced(tag = "n")]
fn call(n: u64, depth: u64) {
    let mut random = Random(n);
    for _ in 0..random.below(4) {
        match random.below(6) {
            0 if depth < 4 => call(random.below(1 << 30), depth + 1),
            1 => tag!(late = random.below(100)),
            2 => event!("event", n),
            3 => optional(),
            _ => leaves(random.below(30) as usize),
        }
    }
}

#[traced(tag = "n")]
async fn request(n: u64, depth: u64) {
    let mut random = Random(n);
    for _ in 0..random.below(7) {
        let n = random.below(1 << 30);
        match random.below(8) {
            0 if depth < 2 => job(n, depth + 1).await,
            1 if depth < 2 => _ = zip(job(n, depth + 1), job(n + 1, depth + 1)).await,
            2 => call(n, 2),
            3 => tag!(late = n),
            4 => std::thread::spawn(linked!("closure", n, move || call(n, 3))).join().unwrap(),
            _ => yield_now().await,
        }
    }
}

fn job(n: u64, depth: u64) -> Job {
    match n % 3 {
        0 => Box::pin(task_async!("wrapped", n; request(n, depth))),
        _ => Box::pin(request(n, depth)),
    }
}

impl Program {
    /// Without `switches`, every site is on all the time.
    pub fn new(seed: u64, switches: bool) -> Self {
        let workers = (0..3).map(|_| Worker::spawn()).collect();
        Self { random: Random(seed), workers, shared: Arc::default(), switches }
    }

    /// Ends all its tasks and threads.
    pub fn finish(self) {
        let shared = self.shared;
        self.workers[0].run(move |_| *shared.lock().unwrap() = Shared::default());
        for Worker { steps, thread } in self.workers {
            drop(steps);
            thread.join().unwrap();
        }
    }

    /// Runs it on one of the program's threads, inside whatever that has open.
    pub fn on_any_thread(&mut self, work: impl FnOnce() + Send + 'static) {
        self.workers[self.random.below(3) as usize].run(|_| work());
    }

    pub fn step(&mut self) {
        // One thread is quiet, so that its ring reaches further back than the others'.
        let worker = [0, 0, 0, 0, 1, 1, 1, 2][self.random.below(8) as usize];
        let (choice, n) = (self.random.below(100), self.random.below(1 << 30));
        match choice {
            0 => {
                let Worker { steps, thread } = std::mem::replace(&mut self.workers[worker], Worker::spawn());
                drop(steps);
                thread.join().unwrap();
            }
            1 if self.switches => perfmark::set_filter(["", "", "-optional", "-request"][n as usize % 4]),
            2 if self.switches => _ = perfmark::set_enabled(!n.is_multiple_of(4)),
            _ => {
                let shared = self.shared.clone();
                self.workers[worker].run(move |open| act(choice, n, open, &mut shared.lock().unwrap()));
            }
        }
    }
}

fn act(choice: u64, n: u64, open: &mut Vec<TaskGuard>, shared: &mut Shared) {
    let any = |len: usize| n as usize % len.max(1);
    match choice {
        ..11 if open.len() < 6 => open.push(task!("scope", n)),
        ..20 => drop(open.pop()),
        20..23 => leaves(n as usize % 200),
        23..33 => call(n, 0),
        33..37 => tag!(late = n),
        37..41 => shared.links.push(link!()),
        41..45 => {
            let _task = task!("receiver", n);
            link!(shared.links.get(any(shared.links.len())).copied().unwrap_or_default());
        }
        45..48 => shared.closures.push(Box::new(linked!("closure", n, move || call(n, 1)))),
        48..51 => shared.closures.pop().into_iter().for_each(|closure| closure()),
        51 => shared.futures.push(Box::pin(task_async!("watched", n, slow = "1ns"; job(n, 0)))),
        52..59 => shared.futures.push(job(n, 0)),
        59..62 => shared.futures.push(Box::pin(linked_async!("spawned", n, job(n, 0)))),
        _ if shared.futures.is_empty() => {}
        62..65 => drop(shared.futures.swap_remove(any(shared.futures.len()))),
        _ => {
            let index = any(shared.futures.len());
            if block_on(poll_once(&mut shared.futures[index])).is_some() {
                drop(shared.futures.swap_remove(index));
            }
        }
    }
}
