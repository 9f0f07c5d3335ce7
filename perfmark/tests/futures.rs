//! Futures: the attribute on async code, `task_async!` and `linked_async!`.
#![deny(warnings)]

mod common;

use async_trait::async_trait;
use common::*;
use futures_lite::future::{block_on, or, pending, poll_once, yield_now, zip};
use perfmark::{Outcome, Traced, linked_async, task_async, traced};
use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::hint::black_box;
use std::pin::{Pin, pin};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

async fn work() {
    yield_now().await;
    spin(ms(5));
}

#[track_caller]
fn assert_polls_are_traced(name: &str) {
    let trace = mine();
    let task = only(&trace, name);
    assert_eq!((task.polls(), task.outcome()), (2, Outcome::Finished), "{name}");
    assert!(task.busy() >= ms(4), "{name}: {:?}", task.busy());
}

#[test]
fn a_future_is_one_task_with_busy_and_idle_time() {
    #[traced(tag = "id")]
    async fn fetch(id: u64) {
        work().await;
        perfmark::tag!(late = true);
        leaf();
    }
    let mut future = pin!(fetch(7));
    assert!(block_on(poll_once(&mut future)).is_none());
    std::thread::sleep(ms(10));
    block_on(future);
    assert_tree("fetch id=7 late=true\n  leaf");
    assert_polls_are_traced("fetch");
    let trace = mine();
    let task = only(&trace, "fetch");
    assert!(task.idle() >= ms(9) && task.busy() + task.idle() == task.duration());
}

#[test]
fn async_trait_traces_the_work_with_the_attribute_on_either_side() {
    #[async_trait]
    trait Store {
        async fn get(&self, id: u8) -> Result<u8, String>;
    }
    macro_rules! store {
        ($name:ident, $(#[$outer:meta])*, $(#[$inner:meta])*) => {
            struct $name;
            $(#[$outer])*
            impl Store for $name {
                $(#[$inner])*
                async fn get(&self, id: u8) -> Result<u8, String> {
                    work().await;
                    id.checked_sub(1).ok_or("none".into())
                }
            }
            assert_eq!(block_on($name.get(0)), Err("none".into()));
            assert_polls_are_traced(concat!(stringify!($name), "::get"));
        };
    }
    store!(OnMethod, #[async_trait], #[traced(tag = "id", ret, err)]);
    store!(Outside, #[traced] #[async_trait],);
    store!(Inside, #[async_trait] #[traced],);
    assert_tree("OnMethod::get id=0 err=\"none\"\nOutside::get\nInside::get");
}

#[test]
fn functions_that_return_futures_trace_the_polls() {
    trait Service {
        type Future: Future;
        fn call(&self) -> Self::Future;
        #[traced]
        async fn native(&self) {
            work().await;
        }
    }
    impl Service for u8 {
        type Future = BoxFuture<'static, u8>;
        #[traced(ret)]
        fn call(&self) -> Self::Future {
            futures_lite::FutureExt::boxed(async { zip(work(), async { 1 }).await.1 })
        }
    }
    #[traced(tag = "id", ret)]
    fn opaque(id: u8) -> impl Future<Output = u8> + Send {
        async move {
            work().await;
            id
        }
    }
    #[traced]
    fn delegating(early: bool) -> impl Future<Output = ()> {
        if early {
            return work();
        }
        work()
    }
    #[traced(tag = "early")]
    fn boxed<T>(_: T, early: bool) -> BoxFuture<'static, ()> {
        if early {
            return Box::pin(work());
        }
        Box::pin(async {})
    }
    #[traced]
    fn spelled_out() -> Pin<Box<dyn Future<Output = ()>>> {
        Box::pin(work())
    }
    type Job = Pin<Box<dyn Future<Output = ()>>>;
    #[traced]
    fn aliased() -> Job {
        Box::pin(work())
    }
    block_on(aliased());
    assert_polls_are_traced("aliased");
    block_on(async {
        0.call().await;
        0.native().await;
        opaque(3).await;
        delegating(true).await;
        boxed(&String::new(), true).await;
        spelled_out().await;
    });
    ["call", "native", "opaque", "delegating", "boxed", "spelled_out"]
        .into_iter()
        .for_each(assert_polls_are_traced);
    assert_tree(
        "aliased\nu8::call ret=1\nService::native\nopaque id=3 ret=3\ndelegating\nboxed early=true\nspelled_out",
    );
}

#[test]
fn a_named_future_type_is_traced_as_a_call() {
    type ReadyFuture = std::future::Ready<u8>;
    #[traced(tag = "id")]
    fn named(id: u8) -> ReadyFuture {
        leaf();
        std::future::ready(id)
    }
    #[traced]
    fn cloneable() -> impl Future<Output = u8> + Clone {
        std::future::ready(1)
    }
    assert_eq!(block_on(named(2)) + block_on(cloneable().clone()), 3);
    assert_tree("named id=2\n  leaf\ncloneable");
}

#[test]
fn statements_before_a_boxed_future_run_at_the_call() {
    #[traced]
    fn go(calls: &Cell<u32>) -> Pin<Box<dyn Future<Output = ()>>> {
        calls.set(1);
        Box::pin(async {})
    }
    let calls = Cell::new(0);
    let _never_polled = go(&calls);
    assert_eq!((calls.get(), mine().tasks().count()), (1, 0));
}

#[test]
fn return_types_are_inferred_and_coerced_as_without_the_attribute() {
    #[traced]
    async fn evens() -> Option<impl Iterator<Item = u8>> {
        Some((0..9).step_by(2))
    }
    #[traced]
    async fn pick(number: bool) -> Box<dyn Debug> {
        if number {
            return Box::new(1_u8);
        }
        Box::new("x")
    }
    #[traced]
    async fn adder(n: u8) -> impl Fn(u8) -> u8 {
        static ONCE: u8 = 1;
        move |x| x + n + ONCE
    }
    #[traced(err)]
    async fn parse(text: &str) -> Result<&str, Box<dyn std::error::Error>> {
        Ok(&text[text[..1].parse::<usize>()?..])
    }
    #[traced]
    async fn locked(value: std::sync::Mutex<Vec<u8>>) -> usize {
        value.lock().unwrap().len()
    }
    #[traced]
    async fn serve() -> ! {
        loop {
            yield_now().await;
        }
    }
    #[traced]
    async fn forever() -> std::convert::Infallible {
        pending().await
    }
    block_on(async {
        assert_eq!(evens().await.unwrap().count(), 5);
        assert_eq!(format!("{:?}{:?}", pick(true).await, pick(false).await), "1\"x\"");
        assert_eq!(adder(1).await(1), 3);
        assert_eq!(parse("1ab").await.unwrap(), "ab");
        assert_eq!(locked(vec![1].into()).await, 1);
        assert!(poll_once(serve()).await.is_none() && poll_once(forever()).await.is_none());
    });
}

#[test]
fn auto_traits_are_unchanged() {
    #[traced(tags(value = cell.get(), shown = ?cell))]
    async fn holds_a_cell(cell: Cell<u8>) {
        cell.get();
        yield_now().await;
    }
    fn check<F: Future + Send + 'static>(future: F) -> F::Output {
        block_on(future)
    }
    fn is_all<T: Send + Sync + Unpin + std::panic::UnwindSafe>() {}
    check(holds_a_cell(Cell::new(1)));
    is_all::<Traced<std::future::Ready<()>>>();
    assert_tree("holds_a_cell value=1 shown=\"Cell { value: 1 }\"");
}

#[test]
fn drop_order_equals_an_untraced_twins() {
    struct Noisy<'a>(char, &'a RefCell<String>);
    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }
    struct Both<'a>(#[allow(dead_code)] Noisy<'a>, Noisy<'a>);
    macro_rules! order {
        ($name:ident $(#[$attribute:meta])?) => {{
            impl<'a> Both<'a> {
                $(#[$attribute])?
                async fn $name(self, _: Noisy<'a>, (_, ref kept): (Noisy<'a>, Noisy<'a>), mut last: Noisy<'a>) -> char {
                    let _local = Noisy('l', kept.1);
                    last.0 = 'F';
                    yield_now().await;
                    Noisy(self.1.0.to_ascii_uppercase(), last.1).0
                }
            }
            [0, 1, 2].map(|polls| {
                let log = RefCell::default();
                let [a, b, c, d, e, f] = ['a', 'b', 'c', 'd', 'e', 'f'].map(|letter| Noisy(letter, &log));
                let mut future = Box::pin(Both(a, b).$name(c, (d, e), f));
                (0..polls).for_each(|_| _ = block_on(poll_once(&mut future)));
                drop(future);
                log.take()
            })
        }};
    }
    #[allow(non_local_definitions)]
    let (bare, traced, with_ret) = (order!(bare), order!(traced #[traced]), order!(with_ret #[traced(ret)]));
    assert_eq!(bare.each_ref().map(String::len), [6, 7, 8]);
    assert_eq!([traced, with_ret], [bare.clone(), bare]);
}

#[test]
fn a_future_grows_by_at_most_64_bytes_and_one_copy_of_its_arguments() {
    macro_rules! sizes {
        ($(#[$attribute:meta])?) => {{
            $(#[$attribute])?
            async fn local(id: u8) {
                let page = [id; 4096];
                yield_now().await;
                black_box(&page);
            }
            $(#[$attribute])?
            async fn argument(id: u64, page: [u8; 8192]) {
                yield_now().await;
                black_box((&page, id));
            }
            [size_of_val(&local(0)), size_of_val(&argument(0, [0; 8192]))]
        }};
    }
    let bare = sizes!();
    for traced in [sizes!(#[traced]), sizes!(#[traced(tag = "id", slow = "1ms", ret)])] {
        assert!(traced[0] <= bare[0] + 64 + 1 && traced[1] <= bare[1] + 64 + 8200, "{bare:?} {traced:?}");
    }
}

#[test]
fn deep_chains_compile_and_fit_a_small_stack() {
    macro_rules! chain {
        ($last:ident) => {
            #[traced]
            async fn $last() {
                let page = [0_u8; 8192];
                yield_now().await;
                black_box(&page);
            }
        };
        ($first:ident $next:ident $($rest:ident)*) => {
            #[traced]
            async fn $first() {
                $next().await;
            }
            chain!($next $($rest)*);
        };
    }
    chain!(f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12);
    let run = perfmark::linked!("thread", || block_on(f1()));
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(only(&mine(), "f1").descendants().count(), 11);
}

#[test]
fn cancelled_panicked_and_pending_futures_are_marked() {
    #[traced]
    async fn waits() {
        pending::<()>().await;
    }
    #[traced]
    async fn outer() {
        waits().await;
    }
    #[traced]
    async fn dies() {
        yield_now().await;
        std::panic::resume_unwind(Box::new(()));
    }
    block_on(or(outer(), yield_now()));
    assert!(std::panic::catch_unwind(|| block_on(dies())).is_err());
    let mut still_there = pin!(waits());
    block_on(poll_once(&mut still_there));
    assert_tree("outer [cancelled]\n  waits [cancelled]\ndies [panicked]\nwaits [unfinished]");
}

#[test]
fn concurrent_children_have_the_right_parent() {
    #[traced(tag = "id")]
    async fn part(id: u8) {
        for _ in 0..id {
            yield_now().await;
            perfmark::event!("step", id);
        }
    }
    #[traced]
    async fn whole() {
        tokio::join!(part(1), part(2));
    }
    block_on(whole());
    assert_tree("whole\n  part id=1\n    * step id=1\n  part id=2\n    * step id=2\n    * step id=2");
}

#[test]
fn a_future_keeps_its_tags_and_links_when_it_moves_between_threads() {
    #[traced(tags(evaluations = { count.set(count.get() + 1); count.get() }))]
    async fn travels(count: Cell<u8>) -> perfmark::Link {
        yield_now().await;
        perfmark::tag!(moved = true);
        perfmark::link!()
    }
    let mut future = Box::pin(travels(Cell::new(0)));
    block_on(poll_once(&mut future));
    std::thread::spawn(|| {
        let link = block_on(future);
        let _task = perfmark::task!("receiver");
        perfmark::link!(link);
    })
    .join()
    .unwrap();
    assert_tree("travels evaluations=1 moved=true\n  -> receiver");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[traced]
async fn spawned_futures_belong_to_their_sender() {
    let route = String::from("get");
    let request = task_async!("request", sub: route, slow = "1s", id = 1; async move {
        drop(route);
        let jobs = [1, 2].map(|job| tokio::spawn(linked_async!("job", job, async { work().await; leaf() })));
        for job in jobs {
            job.await.unwrap();
        }
    });
    request.await;
    assert_tree(
        "
        spawned_futures_belong_to_their_sender [unfinished]
          request.get id=1
            -> job job=1
              leaf
            -> job job=2
              leaf
        ",
    );
}

#[test]
fn tokio_main_works_in_either_order() {
    #[traced(ret)]
    #[tokio::main(flavor = "current_thread")]
    async fn first() -> u8 {
        work().await;
        1
    }
    #[tokio::main(flavor = "current_thread")]
    #[traced(ret)]
    async fn second() -> u8 {
        work().await;
        2
    }
    assert_eq!(first() + second(), 3);
    assert_tree("first ret=1\nsecond ret=2");
}

#[test]
fn a_guard_held_over_an_await_on_one_thread_still_nests() {
    let guarded = async {
        let _task = perfmark::task!("held");
        work().await;
    };
    block_on(task_async!("outer"; zip(guarded, task_async!("other"; work()))));
    assert_tree("outer\n  held\n    other");
    assert!(only(&mine(), "held").duration() >= ms(4));
}

#[test]
fn a_future_whose_first_poll_is_overwritten_keeps_its_start() {
    #[traced(tag = "id")]
    async fn long(id: u8) {
        work().await;
    }
    let mut future = pin!(long(1));
    block_on(poll_once(&mut future));
    let start = only(&mine(), "long").start();
    leaves(40_000);
    block_on(future);
    let trace = mine();
    let task = only(&trace, "long");
    assert!(task.start().abs_diff(start) < ms(1) && task.polls() == 2 && task.tags_are_lost());
}

#[test]
fn slow_may_use_a_parameter() {
    #[traced(slow = budget * 2)]
    async fn limited(budget: std::time::Duration) {
        black_box(budget);
        spin(ms(3));
    }
    isolated(&[], || {
        let next = listen();
        [ms(3_600_000), ms(1)].into_iter().for_each(|budget| block_on(limited(budget)));
        assert_has(next().reason(), "over its limit of 2.00 ms");
    });
}
