//! Functions that return their work: streams, aliases of boxes, and the options `future` and `stream`.

mod common;

use common::*;
use futures_core::{FusedStream, TryStream};
use futures_lite::future::{self, block_on, poll_once, yield_now};
use futures_lite::{FutureExt, Stream, StreamExt, stream};
use perfmark::{Outcome, task_stream, traced};
use std::pin::{Pin, pin};

fn two_leaves() -> impl Stream<Item = u8> + Send {
    stream::iter(0..2).then(|number| async move { (yield_now().await, leaf(), number).2 })
}

#[test]
fn a_stream_is_traced_by_its_polls() {
    #[traced(tag = "user")]
    fn pages(user: u32) -> impl Stream<Item = u8> + Send + use<> {
        if user == 0 {
            panic!("nobody");
        }
        two_leaves().inspect(|_| spin(ms(5)))
    }
    let pages = pages(7);
    assert_eq!(std::thread::spawn(|| block_on(pages.collect::<Vec<_>>())).join().unwrap(), [0, 1]);
    let trace = perfmark::dump();
    let task = only(&trace, "pages");
    assert_eq!(trace.caused_by(task).to_string(), "pages user=7 items=2\n  leaf\n  leaf\n");
    assert!(task.polls() == 5 && task.busy() >= ms(9));
}

#[test]
fn the_count_is_there_however_a_stream_ends() {
    assert_eq!(task_stream!("unpolled"; stream::iter(0..3)).size_hint(), (3, Some(3)));
    block_on(task_stream!("empty"; stream::empty::<u8>()).count());
    block_on(task_stream!("cut short", items = "taken"; stream::repeat(1)).take(3).count());
    let mut open = pin!(task_stream!("open", sub: "feed"; stream::once(1).chain(stream::pending())));
    block_on(poll_once(open.as_mut().count()));
    assert_tree(
        "empty items=0\ncut short items=\"taken\" yielded=3 [cancelled]\nopen.feed items=1 [unfinished]",
    );
}

#[test]
fn a_long_stream_keeps_its_count_through_laps_and_in_a_file() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        block_on(task_stream!("rows"; stream::iter(0..100_000)).count());
        perfmark::dump().caused_by_this_thread().save("rows.perfmark").unwrap();
        let trace = perfmark::Trace::open("rows.perfmark").unwrap();
        let rows = only(&trace, "rows");
        assert!(trace.lost_marks() > 0 && rows.tag("items").unwrap() == 100_000);
        assert_eq!(
            (rows.outcome(), perfmark::totals().site("rows").unwrap().polls),
            (Outcome::Finished, 100_001)
        );
    });
}

#[test]
fn a_stream_is_not_blamed_for_time_in_which_its_polls_are_lost() {
    #[traced]
    async fn consume(mut stall: u64) {
        let sleep = |millis| tokio::time::sleep(ms(millis));
        let mut rows = pin!(task_stream!("source"; stream::iter(0..20).then(|_| sleep(30))));
        while rows.next().await.is_some() {
            sleep(std::mem::take(&mut stall)).await;
            leaves(3000);
        }
    }
    isolated(&[], || {
        tokio::runtime::Runtime::new().unwrap().block_on(consume(300));
        let trace = mine();
        let why = only(&trace, "consume").why();
        assert_eq!(why.cause().task().name(), "consume", "{why}");
        assert_has(&why.sentence(), "polls in that time were overwritten");
    });
}

#[test]
fn a_stream_is_blamed_only_while_it_is_asked() {
    #[traced]
    async fn consume(for_item: u64, for_itself: u64) {
        let sleep = |millis| tokio::time::sleep(ms(millis));
        let mut rows = pin!(task_stream!("source"; stream::iter(0..2).then(|_| sleep(for_item))));
        while rows.next().await.is_some() {
            sleep(for_itself).await;
        }
    }
    for (for_item, for_itself, cause) in [(100, 1, "source"), (1, 100, "consume")] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                tokio::runtime::Runtime::new().unwrap().block_on(consume(for_item, for_itself));
                let trace = mine();
                let why = only(&trace, "consume").why();
                assert_eq!(
                    why.path().iter().max_by_key(|step| step.duration()).unwrap().task().name(),
                    cause
                );
            });
        });
    }
}

mod other {
    pub trait Stream {
        fn next_byte(&self) -> u8 {
            7
        }
    }
    impl<T> Stream for futures_lite::stream::Once<T> {}
}

#[test]
fn what_no_wrapper_can_stand_for_is_traced_as_a_call() {
    struct Chain(Option<Box<Chain>>);
    #[traced]
    impl Chain {
        fn last(&self) -> impl Stream<Item = u8> + use<> {
            if let Some(next) = &self.0 { next.last() } else { stream::once(1) }
        }
    }
    #[traced]
    fn cloneable() -> impl Stream<Item = u8> + Clone {
        stream::once(1)
    }
    #[traced]
    fn namesake() -> impl other::Stream {
        stream::once(1)
    }
    assert_eq!(block_on(Chain(Some(Box::new(Chain(None)))).last().chain(cloneable().clone()).count()), 2);
    assert_eq!(other::Stream::next_byte(&namesake()), 7);
    assert_tree("Chain::last\n  Chain::last\ncloneable\nnamesake");
}

#[test]
fn bounds_that_a_wrapper_meets_are_no_obstacle() {
    struct Done;
    impl Stream for Done {
        type Item = Result<u8, ()>;
        fn poll_next(
            self: Pin<&mut Self>,
            _: &mut std::task::Context<'_>,
        ) -> std::task::Poll<Option<Self::Item>> {
            None.into()
        }
    }
    impl FusedStream for Done {
        fn is_terminated(&self) -> bool {
            true
        }
    }
    #[traced]
    fn fused() -> impl TryStream<Ok = u8> + FusedStream + Unpin {
        Done
    }
    #[traced]
    fn printable() -> impl futures_core::Stream<Item: Copy> + std::fmt::Debug {
        stream::once(1)
    }
    assert!(fused().is_terminated());
    block_on(fused().count());
    block_on(printable().count());
    assert_tree("fused items=0\nprintable items=1");
}

type Reply<'a> = Pin<Box<dyn Future<Output = u8> + Send + 'a>>;
type Feed = stream::Boxed<u8>;

fn answer(number: u8) -> Reply<'static> {
    async move { (leaf(), number).1 }.boxed()
}

#[test]
fn a_box_is_traced_whatever_its_alias_is_called() {
    trait Handler {
        type Result;
        fn handle(&self) -> Self::Result;
    }
    struct Actor;
    #[traced]
    impl Handler for Actor {
        type Result = Reply<'static>;
        fn handle(&self) -> Self::Result {
            answer(0)
        }
    }
    #[traced(tag = "text", slow = "1h")]
    fn early(text: &str) -> Reply<'_> {
        let Some(first) = text.bytes().find(|byte| {
            if *byte == b' ' {
                return false;
            }
            byte.is_ascii_digit()
        }) else {
            return answer(1);
        };
        answer(first)
    }
    #[traced(ret)]
    fn tagged() -> Reply<'static> {
        answer(2)
    }
    #[traced]
    fn feed() -> Feed {
        two_leaves().boxed()
    }
    assert_eq!([Actor.handle(), early("x"), early("1"), tagged()].map(block_on), [0, 1, b'1', 2]);
    block_on(feed().count());
    assert_tree(
        "Actor::handle\n  leaf\nearly text=\"x\"\n  leaf\nearly text=\"1\"\n  leaf\ntagged ret=2\n  leaf\nfeed items=2\n  leaf\n  leaf",
    );
}

#[test]
fn a_named_value_stays_a_call_around_the_drops_of_its_locals() {
    struct Local;
    #[traced]
    impl Drop for Local {
        fn drop(&mut self) {}
    }
    #[derive(Debug, PartialEq)]
    struct Line(u32);
    trait Located {
        #[track_caller]
        fn line(self, is_early: bool) -> Line;
    }
    impl Located for Local {
        #[traced(tag = "is_early")]
        fn line(self, is_early: bool) -> Line {
            let _local = self;
            if is_early {
                return Line(std::panic::Location::caller().line());
            }
            Line(0)
        }
    }
    assert_eq!([Local.line(true), Local.line(false)], [Line(line!()), Line(0)]);
    assert_tree("Local::line is_early=true\n  Local::drop\nLocal::line is_early=false\n  Local::drop");
}

#[test]
fn a_callee_of_the_same_name_is_no_recursion() {
    async fn get() {
        leaf();
    }
    struct Client(Option<u8>);
    #[traced]
    impl Client {
        fn get(&self) -> impl Future<Output = ()> {
            assert!(self.0.is_none());
            get()
        }
    }
    struct Checked(Client);
    #[traced]
    impl Checked {
        fn rows(&self, limit: u8) -> impl Stream<Item = u8> {
            if limit > 9 {
                std::process::abort();
            }
            self.0.rows()
        }
    }
    impl Client {
        fn rows(&self) -> impl Stream<Item = u8> {
            stream::once(1)
        }
    }
    block_on(Client(None).get());
    block_on(Checked(Client(None)).rows(1).count());
    assert_tree("Client::get\n  leaf\nChecked::rows items=1");
}

#[test]
fn the_options_decide_where_the_type_cannot() {
    trait Job: Future<Output = u8> {}
    impl<F: Future<Output = u8>> Job for F {}
    trait Source: Stream<Item = u8> {}
    impl<S: Stream<Item = u8>> Source for S {}
    macro_rules! leave {
        ($value:expr) => {
            return $value
        };
    }
    #[traced(future)]
    fn job() -> impl Job {
        answer(1)
    }
    #[traced(future)]
    fn by_macro() -> Reply<'static> {
        if future::block_on(future::ready(true)) {
            leave!(answer(2));
        }
        answer(3)
    }
    #[traced(stream)]
    fn source() -> impl Source {
        two_leaves()
    }
    assert_eq!((block_on(job()), block_on(by_macro()), block_on(source().count())), (1, 2, 2));
    assert_tree("job\n  leaf\nby_macro\n  leaf\nsource items=2\n  leaf\n  leaf");
}

#[test]
fn a_name_in_a_pattern_is_a_tag_under_async_trait() {
    struct Id(u64);
    struct Store {
        shard: u8,
    }
    #[async_trait::async_trait]
    trait Service {
        async fn call(&self, id: Id, plain: u8, pair: (String, u8)) -> usize;
    }
    #[async_trait::async_trait]
    impl Service for Store {
        #[traced(tag = "id", tag = "self.shard", tags(plain, len = name.len()), ret)]
        async fn call(&self, Id(id): Id, plain: u8, (mut name, _): (String, u8)) -> usize {
            yield_now().await;
            name.push('!');
            name.len()
        }
    }
    block_on(Store { shard: 1 }.call(Id(7), 2, ("abc".into(), 0)));
    assert_tree("Store::call id=7 self.shard=1 plain=2 len=3 ret=4");
}

#[test]
fn a_box_that_is_returned_again_and_again_does_not_outgrow_the_stack() {
    #[traced]
    fn next_job(queue: &mut Vec<Reply<'static>>) -> Reply<'static> {
        queue.pop().unwrap()
    }
    #[traced]
    fn next_feed(queue: &mut Vec<Feed>) -> Feed {
        queue.pop().unwrap()
    }
    let (mut jobs, mut feeds) = (vec![answer(1)], vec![stream::once(1).boxed()]);
    for _ in 0..100_000 {
        (jobs, feeds) = (vec![next_job(&mut jobs)], vec![next_feed(&mut feeds)]);
    }
    assert_eq!((block_on(jobs.remove(0)), block_on(feeds.remove(0).count())), (1, 1));
    assert_eq!(["next_job", "next_feed"].map(|name| mine().count(name).unwrap()), [64, 64]);
}

#[test]
fn an_exit_that_the_attribute_cannot_see_is_still_counted() {
    macro_rules! refuse {
        ($when:expr) => {
            if $when {
                return answer(0);
            }
        };
    }
    #[traced(tag = "id")]
    fn guarded(id: u8) -> Reply<'static> {
        refuse!(id == 0);
        answer(id)
    }
    assert_eq!([0, 1].map(|id| block_on(guarded(id))), [0, 1]);
    assert_tree("guarded id=0\nleaf\nguarded id=1\n  leaf");
}

#[test]
fn a_generic_try_stream_is_traced_and_odd_streams_are_calls() {
    #[traced]
    fn forward<S: TryStream>(inner: S) -> impl TryStream<Ok = S::Ok, Error = S::Error> {
        inner
    }
    #[traced(stream)]
    fn by_option<S: TryStream>(inner: S) -> impl TryStream<Ok = S::Ok, Error = S::Error> {
        inner
    }
    #[traced]
    fn countdown(from: u8) -> impl Stream<Item = u8> {
        from.checked_sub(1).map_or(stream::once(0), |less| countdown(less.min(9)))
    }
    mod blanket {
        pub trait Stream {}
        impl<T: std::fmt::Debug> Stream for T {}
    }
    #[traced]
    fn printable() -> impl blanket::Stream {
        1
    }
    block_on(forward(by_option(stream::once(Ok::<u8, ()>(1)))).count());
    _ = (countdown(1), printable());
    assert_tree("forward items=1\n  by_option items=1\ncountdown\n  countdown\nprintable");
}
