//! The cases. Every figure is for one task.

use crate::peers::Peer;
use floors::turns::{BATCH, time_batch, time_each};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

#[derive(Clone, Copy)]
pub enum Case {
    Plain,
    Tagged,
    Nested,
    Poll,
    Link,
    TwoThreads,
    Off,
}

pub const CASES: [(&str, Case); 6] = [
    ("plain", Case::Plain),
    ("tagged", Case::Tagged),
    ("ten deep", Case::Nested),
    ("poll", Case::Poll),
    ("link", Case::Link),
    ("two threads", Case::TwoThreads),
];

#[derive(Clone, Copy)]
pub enum Timer {
    Batch,
    EachCall,
}

impl Timer {
    #[inline(always)]
    pub fn time(self, call: impl FnMut(u32)) -> Vec<f64> {
        match self {
            Self::Batch => vec![time_batch(call)],
            // The first calls find the caches filled by the contender before.
            Self::EachCall => time_each(BATCH, call).split_off(10),
        }
    }
}

/// What a peer needs around a batch, such as a root span or a frame. It is not timed.
pub type Scope = fn(&mut dyn FnMut() -> Vec<f64>) -> Vec<f64>;

type Job = Box<dyn FnOnce() -> Vec<f64> + Send>;

/// The second thread.
pub struct Worker {
    jobs: mpsc::Sender<Job>,
    results: mpsc::Receiver<Vec<f64>>,
}

impl Worker {
    pub fn start() -> Self {
        let ((jobs, inbox), (outbox, results)) = (mpsc::channel::<Job>(), mpsc::channel());
        std::thread::spawn(move || inbox.into_iter().try_for_each(|job| outbox.send(job())));
        Self { jobs, results }
    }

    fn begin(&self, job: impl FnOnce() -> Vec<f64> + Send + 'static) {
        self.jobs.send(Box::new(job)).expect("the worker lives");
    }

    fn result(&self) -> Vec<f64> {
        self.results.recv().expect("the worker lives")
    }

    /// One task sends a link, and one on this thread receives it. Handing it over is not timed.
    pub fn link<L: Send + 'static>(
        &self,
        timer: Timer,
        scope: Scope,
        send: fn(u32) -> L,
        receive: fn(L),
    ) -> Vec<f64> {
        let mut links = Vec::with_capacity(BATCH as usize);
        let sends = scope(&mut || timer.time(|id| links.push(send(id))));
        let mut links = links.into_iter();
        self.begin(move || scope(&mut || timer.time(|_| links.next().map_or((), receive))));
        sends.iter().zip(self.result()).map(|(send, receive)| (send + receive) / 2.0).collect()
    }
}

impl Case {
    /// `None` if the peer has nothing for this case.
    pub fn run(self, peer: &Peer, timer: Timer, worker: &Worker) -> Option<Vec<f64>> {
        let (scope, plain) = (peer.scope, peer.plain);
        let calls = move |call: fn(u32)| scope(&mut || timer.time(call));
        match self {
            Self::Plain => Some(calls(plain)),
            Self::Tagged => peer.tagged.map(calls),
            Self::Nested => {
                Some(scope(&mut || timer.time(|_| (peer.nested)(10))).iter().map(|ten| ten / 10.0).collect())
            }
            Self::Poll => peer.polls.map(|polls| scope(&mut || polls(timer))),
            Self::Link => peer.link.map(|link| link(timer, worker)),
            Self::Off => peer.has_switch.then(|| timer.time(plain)),
            Self::TwoThreads => {
                static BOTH: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
                let together = move |me: usize| {
                    scope(&mut || {
                        BOTH[me].store(true, SeqCst);
                        while !BOTH[1 - me].swap(false, SeqCst) {}
                        timer.time(plain)
                    })
                };
                worker.begin(move || together(1));
                Some([together(0), worker.result()].concat())
            }
        }
    }
}

/// Polls a future that stays pending.
pub fn polls(timer: Timer, future: impl Future) -> Vec<f64> {
    let mut future = std::pin::pin!(future);
    timer.time(|_| floors::subjects::poll(future.as_mut()))
}
