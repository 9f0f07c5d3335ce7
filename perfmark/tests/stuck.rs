//! Calls that do not end: the `stuck` trigger, and pending futures in `stacks`.

mod common;

use common::*;
use perfmark::{Outcome, Trace, task_async, traced};
use std::future::pending;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Waker};

type Job = Pin<Box<dyn Future<Output = ()>>>;

fn polled(future: impl Future<Output = ()> + 'static) -> Job {
    let mut job: Job = Box::pin(future);
    assert!(job.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    job
}

/// The reasons and tasks of all snapshots up to one that is taken now.
fn all_until_now(next: impl Fn() -> perfmark::Snapshot) -> Vec<String> {
    std::thread::sleep(ms(200));
    perfmark::snapshot("now");
    let others = std::iter::repeat_with(next).take_while(|snapshot| snapshot.reason() != "now");
    others.map(|snapshot| snapshot.reason().to_owned()).collect()
}

#[test]
fn a_function_triggers_once_while_it_runs() {
    #[traced(tag = "id", stuck = "100ms")]
    fn transfer(id: u64, go_on: &mpsc::Receiver<()>) {
        leaves(50_000);
        lock(go_on);
    }
    #[traced]
    fn lock(go_on: &mpsc::Receiver<()>) {
        _ = go_on.recv();
    }
    isolated(&[], || {
        let (next, (release, go_on)) = (listen(), mpsc::channel());
        let thread = std::thread::spawn(move || transfer(7, &go_on));
        let snapshot = next();
        let task = snapshot.task().unwrap();
        assert!(snapshot.reason().starts_with("transfer"), "{}", snapshot.reason());
        assert_eq!((task.outcome(), task.tag("id").unwrap().as_u64()), (Outcome::Unfinished, Some(7)));
        assert!(task.duration() >= ms(100));
        assert_eq!(all_until_now(&next), [""; 0]);
        drop(release);
        thread.join().unwrap();
        assert_eq!(all_until_now(&next), [""; 0]);
    });
}

#[test]
fn calls_that_end_in_time_do_not_trigger() {
    #[traced(stuck = "100ms")]
    fn quick(panics: bool) {
        panics.then(|| std::panic::resume_unwind(Box::new(())));
    }
    #[traced(stuck = "100ms")]
    async fn cancelled() {
        pending().await
    }
    isolated(&[], || {
        let next = listen();
        quick(false);
        std::panic::catch_unwind(|| quick(true)).unwrap_err();
        drop(polled(cancelled()));
        let _never_polled = cancelled();
        assert_eq!(all_until_now(next), [""; 0]);
    });
}

#[test]
fn a_future_triggers_once_whether_it_is_pending_or_in_its_first_poll() {
    #[traced(tag = "id", stuck = "100ms")]
    async fn call(id: u64, in_poll: impl FnOnce()) {
        in_poll();
        pending().await
    }
    isolated(&[], || {
        let next = std::rc::Rc::new(listen());
        let check = |id: u64, next: std::rc::Rc<dyn Fn() -> perfmark::Snapshot>| {
            let snapshot = next();
            let task = snapshot.task().unwrap();
            assert_eq!((task.outcome(), task.tag("id").unwrap().as_u64()), (Outcome::Unfinished, Some(id)));
        };
        let _pending = polled(call(1, || ()));
        leaves(50_000);
        check(1, next.clone());
        let inner = next.clone();
        let _blocking = polled(call(2, move || check(2, inner)));
        assert_eq!(all_until_now(&*next), [""; 0]);
    });
}

#[traced(tag = "id", slow = "1h")]
async fn checkout(id: u64) {
    futures_lite::future::zip(payment(), stock()).await;
}

#[traced]
async fn payment() {
    task_async!("gateway"; pending()).await
}

#[traced]
async fn stock() {
    pending().await
}

fn hang_and_lap() -> Vec<Job> {
    let mut jobs: Vec<Job> = (0..5).map(|id| polled(checkout(id))).collect();
    jobs.push(polled(task_async!("route", sub: "cart", slow = "1h", user = "u1"; pending())));
    drop(jobs.remove(1));
    leaves(200_000);
    jobs
}

/// Its lines on pending futures, without times and places.
fn futures_in(trace: &Trace) -> String {
    let stacks = trace.stacks();
    let lines = stacks.lines().skip_while(|&line| line != "pending futures").skip(1);
    let shorten = |line: &str| {
        let line: String = line.chars().skip(13).collect();
        let ages = line.find(", the youngest").zip(line.find(':'));
        let line = ages.map_or(line.clone(), |(from, to)| format!("{}{}", &line[..from], &line[to..]));
        format!(
            "{}\n",
            line.split("  perfmark/tests").next().unwrap().split("  perfmark\\tests").next().unwrap()
        )
    };
    lines.filter(|line| !line.starts_with('(')).map(shorten).collect()
}

const HUNG: &str = r#"
    checkout id=0
      payment
        gateway
      stock
    and 3 more like it: id=2, id=3, id=4
    route.cart user="u1"
"#;

#[test]
fn futures_with_limits_stay_in_stacks_as_trees() {
    for variables in [&[][..], &[("PERFMARK_SNAPSHOTS", "snapshots"), ("PERFMARK_CAUSES", "on")]] {
        isolated(variables, || {
            let jobs = hang_and_lap();
            perfmark::dump().save("saved.perfmark").unwrap();
            for trace in [perfmark::dump(), Trace::open("saved.perfmark").unwrap()] {
                assert_eq!(futures_in(&trace), unindent(HUNG), "{}", trace.stacks());
            }
            drop(jobs);
            leaves(50_000);
            assert_eq!(futures_in(&perfmark::dump()), "");
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn and_in_a_black_box_after_a_kill() {
    let mut run = child(|| {
        let _jobs = hang_and_lap();
        loop {
            std::thread::park();
        }
    });
    let mut victim = run.env("PERFMARK_BLACKBOX", "box").spawn().unwrap();
    let read = || Trace::open(files_in("box").pop()?).ok().filter(|trace| trace.lost_marks() > 360_000);
    eventually(|| read().filter(|trace| futures_in(trace) == unindent(HUNG)));
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert_eq!(futures_in(&read().unwrap()), unindent(HUNG));
}

#[test]
fn a_polls_age_is_given_apart_from_its_tasks() {
    isolated(&[], || {
        let mut first = true;
        let mut job = polled(task_async!("twice"; std::future::poll_fn(move |_| {
            if !std::mem::take(&mut first) {
                let stacks = perfmark::dump().stacks();
                assert_has(&stacks, " s  twice");
                assert!(stacks.contains("(in this poll for ") && !stacks.contains(" s)"), "{stacks}");
            }
            std::task::Poll::Pending
        })));
        std::thread::sleep(ms(1100));
        _ = job.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let stacks = perfmark::dump().stacks();
        assert_has(&stacks, " s  twice");
        assert!(stacks.contains("(last polled ") && !stacks.contains(" s ago)"), "{stacks}");
    });
}

#[test]
fn a_slow_future_shows_what_it_awaited_though_the_ring_lapped_meanwhile() {
    #[traced(slow = "50ms")]
    async fn request(reply: tokio::sync::oneshot::Receiver<()>) {
        futures_lite::future::yield_now().await;
        task_async!("backend"; reply).await.unwrap();
    }
    isolated(&[], || {
        let next = listen();
        for is_cancelled in [false, true] {
            let (answer, reply) = tokio::sync::oneshot::channel();
            let mut job = polled(request(reply));
            _ = job.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            std::thread::sleep(ms(100));
            leaves(50_000);
            answer.send(()).unwrap();
            if is_cancelled {
                drop(job)
            } else {
                futures_lite::future::block_on(job)
            }
            let snapshot = next();
            let why = snapshot.task().unwrap().why();
            assert!(why.sentence().contains("it waited in request > backend"), "{why}");
        }
    });
}

/// The ring's oldest slot moves from before the caller's start to after its end, and so past the poll.
#[test]
fn the_start_that_a_kept_poll_knows_stays_known_while_the_ring_has_that_poll_too() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        for earlier in [20, 30, 40, 50] {
            perfmark::clear();
            let _job = {
                let _caller = perfmark::task!("caller", id = 7);
                leaves(earlier);
                polled(checkout(1))
            };
            for _ in 0..150 {
                leaf();
                let (trace, file) = (perfmark::dump(), folder().join("trace.perfmark"));
                trace.save(&file).unwrap();
                for trace in [trace, Trace::open(file).unwrap()] {
                    let caller = only(&trace, "caller");
                    assert!(!caller.start_is_lost() && caller.tag("id").is_some(), "{caller:?}");
                }
            }
            assert!(perfmark::dump().lost_marks() > 0);
        }
    });
}

#[test]
fn a_future_that_was_pending_before_the_triggers_were_armed_is_watched() {
    isolated(&[], || {
        let _job = polled(task_async!("early", stuck = "50ms"; pending::<()>()));
        assert!(listen()().reason().starts_with("early"));
    });
}

#[test]
fn a_future_that_has_ended_is_not_stuck_while_a_dump_still_reads_it() {
    isolated(&[], || {
        let next = listen();
        let _idle: Vec<Job> =
            (0..9000).map(|_| polled(task_async!("idle", slow = "1h"; pending::<()>()))).collect();
        let is_done = std::sync::atomic::AtomicBool::new(false);
        let was_late = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                    drop(perfmark::dump());
                }
            });
            let is_late = |_: &u32| {
                let start = std::time::Instant::now();
                drop((
                    polled(task_async!("quick", stuck = "100ms"; pending::<()>())),
                    std::thread::sleep(ms(70)),
                ));
                start.elapsed() > ms(100)
            };
            let late = (0..20).filter(is_late).count();
            is_done.store(true, std::sync::atomic::Ordering::Relaxed);
            late
        });
        assert!(all_until_now(&next).len() <= was_late);
    });
}

#[test]
fn clear_forgets_a_pending_future_and_its_tags() {
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        let _job = polled(task_async!("login", slow = "1h", secret = "swordfish"; pending::<()>()));
        let has_it = || {
            perfmark::dump().save(folder().join("dump.perfmark")).unwrap();
            String::from_utf8_lossy(&std::fs::read(folder().join("dump.perfmark")).unwrap())
                .contains("swordfis")
        };
        assert!(has_it());
        perfmark::clear();
        assert!(!has_it());
    });
}
