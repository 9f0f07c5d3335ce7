//! While wakes are recorded, a traced future hands on a waker of its own. Nobody may notice.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::{StepKind, task, task_async};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Wake, Waker};

fn with_causes(body: impl FnOnce()) {
    isolated(&[("PERFMARK_CAUSES", "on")], body);
}

#[derive(Default)]
struct Counter(AtomicUsize);

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Stays pending, and leaves a clone of each poll's waker.
fn collector(wakers: &Mutex<Vec<Waker>>) -> impl Future<Output = ()> {
    task_async!("outer"; task_async!("inner"; poll_fn(|cx| {
        wakers.lock().unwrap().push(cx.waker().clone());
        Poll::Pending
    })))
}

fn poll(future: Pin<&mut impl Future>, waker: &Waker) -> bool {
    future.poll(&mut Context::from_waker(waker)).is_ready()
}

#[test]
fn each_wake_arrives_from_any_thread_and_after_the_future_is_gone() {
    with_causes(|| {
        let (counter, wakers) = (Arc::new(Counter::default()), Mutex::default());
        let mut future = Box::pin(collector(&wakers));
        (0..4).for_each(|_| _ = poll(future.as_mut(), &counter.clone().into()));
        let [first, second, third, fourth] = std::mem::take(&mut *wakers.lock().unwrap()).try_into().unwrap();
        assert!(first.will_wake(&fourth) && !first.will_wake(&counter.clone().into()));
        assert_eq!(Arc::strong_count(&counter), 5, "one for each clone, and none for the future");

        first.wake_by_ref();
        first.wake();
        std::thread::spawn(|| second.wake()).join().unwrap();
        drop(future);
        std::thread::spawn(|| third.wake()).join().unwrap();
        drop(fourth);
        assert_eq!((counter.0.load(SeqCst), Arc::strong_count(&counter)), (4, 1));
    });
}

#[test]
fn a_future_that_moves_to_another_task_wakes_that_one() {
    with_causes(|| {
        let (counters, wakers) = ([(); 2].map(|()| Arc::new(Counter::default())), Mutex::default());
        let mut future = pin!(collector(&wakers));
        [0, 1, 1].iter().for_each(|&task| _ = poll(future.as_mut(), &counters[task].clone().into()));
        let wakers: Vec<Waker> = std::mem::take(&mut wakers.lock().unwrap());
        assert!(!wakers[0].will_wake(&wakers[1]) && wakers[1].will_wake(&wakers[2]));
        wakers.into_iter().for_each(Waker::wake);
        assert_eq!(
            counters.map(|counter| (counter.0.load(SeqCst), Arc::strong_count(&counter))),
            [(1, 1), (2, 1)]
        );
    });
}

#[test]
fn an_executor_whose_clones_differ_gets_each_one_back() {
    static ALIVE: AtomicUsize = AtomicUsize::new(0);
    static WOKEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    static BOXED: RawWakerVTable = RawWakerVTable::new(
        |data| boxed(unsafe { *data.cast::<usize>() } + 1),
        |data| (note(data), free(data)).1,
        note,
        free,
    );
    fn boxed(generation: usize) -> RawWaker {
        ALIVE.fetch_add(1, SeqCst);
        RawWaker::new(Box::into_raw(Box::new(generation)).cast(), &BOXED)
    }
    fn note(data: *const ()) {
        WOKEN.lock().unwrap().push(unsafe { *data.cast() });
    }
    fn free(data: *const ()) {
        ALIVE.fetch_sub(1, SeqCst);
        drop(unsafe { Box::from_raw(data.cast::<usize>().cast_mut()) });
    }
    with_causes(|| {
        let wakers = Mutex::default();
        let mut future = Box::pin(collector(&wakers));
        poll(future.as_mut(), &unsafe { Waker::from_raw(boxed(0)) });
        let child: Waker = wakers.lock().unwrap().pop().unwrap();
        let grandchild = child.clone();
        child.wake();
        drop(future);
        grandchild.wake();
        assert_eq!((WOKEN.lock().unwrap().clone(), ALIVE.load(SeqCst)), (vec![1, 2], 0));
    });
}

#[test]
fn no_wake_is_lost_in_a_race() {
    with_causes(|| {
        let (wakers, inbox) = mpsc::channel::<Waker>();
        std::thread::spawn(|| inbox.into_iter().for_each(Waker::wake));
        let mut left = if NATIVE { 50_000 } else { 500 };
        futures_lite::future::block_on(task_async!("racer"; poll_fn(|cx| {
            left -= 1;
            wakers.send(cx.waker().clone()).unwrap();
            if left == 0 { Poll::Ready(()) } else { Poll::Pending }
        })));
        assert_eq!(only(&perfmark::dump(), "racer").polls(), if NATIVE { 50_000 } else { 500 });
    });
}

#[test]
fn idle_time_splits_at_the_first_wake() {
    with_causes(|| {
        let wakers = Mutex::default();
        let mut future = pin!(collector(&wakers));
        poll(future.as_mut(), Waker::noop());
        std::thread::sleep(ms(30));
        let waker: Waker = wakers.lock().unwrap().pop().unwrap();
        std::thread::scope(|scope| _ = scope.spawn(|| (task!("first", n = 1), waker.wake_by_ref()).1));
        std::thread::sleep(ms(60));
        (task!("second"), waker.wake()).1;
        poll(future.as_mut(), Waker::noop());

        let trace = perfmark::dump();
        let (why, first) = (only(&trace, "outer").why(), only(&trace, "first"));
        let of_kind = |kind| *why.path().iter().find(|step| step.kind() == kind).expect("a step");
        let (waiting, ready) = (of_kind(StepKind::Waiting), of_kind(StepKind::Ready));
        let woken = why.task().start() + ready.start();
        assert!((first.start()..=first.start() + first.duration()).contains(&woken), "{why}");
        assert!(waiting.duration() >= ms(30) && ready.duration() >= ms(60), "{why}");
        assert_eq!((waiting.task().name(), waiting.by().unwrap().name()), ("inner", "first"));

        let causes = trace.summary().causes();
        let row = causes.iter().find(|row| row.name == "outer").unwrap();
        assert!(row.waiting >= ms(30) && row.ready >= ms(60), "{row:?}");
    });
}
