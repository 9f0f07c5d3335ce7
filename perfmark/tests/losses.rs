//! What a trace says once its rings have lapped, or its sites were off: with default settings.

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use perfmark::{ErrorKind, Format, Outcome, Trace, task, traced};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// More calls than a ring holds.
const LAP: usize = 20_000;

#[traced]
async fn two_polls() {
    yield_now().await;
}

fn text(trace: &Trace, format: Format) -> String {
    let mut bytes = Vec::new();
    trace.write(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_parent_does_not_get_the_time_of_its_lost_children() {
    let parent = task!("parent");
    drop((task!("long child"), spin(ms(50))));
    leaves(LAP);
    drop(parent);

    let trace = mine();
    let (parent, summary) = (only(&trace, "parent"), trace.summary());
    let children: Duration = parent.children().map(|child| child.duration()).sum();
    assert!(parent.lost_time() >= ms(50));
    assert_eq!(parent.self_time() + parent.lost_time() + children, parent.duration());
    assert_eq!(summary.lost_time(), parent.lost_time());
    assert!(summary.sites().iter().all(|row| row.name != "(lost)"));
    assert_has(&summary.to_string(), "(lost)");
    assert_has(&text(&trace, Format::Folded), "\nparent;(lost) ");
}

#[test]
fn a_future_keeps_its_lost_polls_although_its_last_one_lost_marks_too() {
    #[traced]
    async fn long() {
        spin(ms(30));
        yield_now().await;
        drop((task!("child"), spin(ms(10))));
        leaves(LAP);
    }
    block_on(long());
    let trace = mine();
    assert!(only(&trace, "long").lost_time() >= ms(40));
    assert_eq!(trace.summary().lost_time(), only(&trace, "long").lost_time());
}

#[test]
fn polls_that_were_lost_inside_a_task_count_once() {
    let mut future = Box::pin(perfmark::task_async!("future"; async {
        spin(ms(30));
        yield_now().await;
    }));
    let host = task!("host");
    block_on(poll_once(&mut future));
    leaves(LAP);
    drop(host);
    block_on(future);
    let trace = mine();
    assert!(only(&trace, "future").lost_time() >= ms(30));
    assert_eq!(trace.summary().lost_time(), only(&trace, "host").lost_time());
}

/// The ring's oldest slot moves through the future's first poll.
#[test]
fn a_poll_that_has_lost_only_its_start_counts_once() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        let mut future = Box::pin(perfmark::task_async!("future"; async {
            spin(ms(30));
            leaves(3);
            yield_now().await;
        }));
        let _host = task!("host");
        block_on(poll_once(&mut future));
        std::thread::sleep(ms(30));
        let before = Instant::now();
        std::thread::scope(|scope| _ = scope.spawn(|| block_on(future)));
        let elsewhere = before.elapsed();
        for _ in 0..150 {
            leaf();
            let trace = perfmark::dump();
            let summary = trace.summary();
            let own: Duration = summary.sites().iter().map(|row| row.self_time).sum();
            assert!(own + summary.lost_time() <= only(&trace, "host").duration() + elsewhere, "{summary}");
        }
        assert!(only(&perfmark::dump(), "future").lost_time() >= ms(30));
    });
}

#[test]
fn a_future_whose_end_may_be_overwritten_is_unknown() {
    isolated(&[], || {
        let mut future = Box::pin(two_polls());
        std::thread::scope(|scope| _ = scope.spawn(|| block_on(poll_once(&mut future))));
        block_on(future);
        leaves(LAP);
        block_on(two_polls());

        let trace = perfmark::dump();
        let [unknown, finished] = trace.named("two_polls").collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!((unknown.outcome(), unknown.polls()), (Outcome::Unknown, 1));
        assert_eq!(unknown.duration(), unknown.busy());
        assert!(!trace.stacks().contains("two_polls"));
        assert_has(&trace.stacks(), "among the lost marks is not listed");
        let summary = trace.summary();
        let row = summary.sites().iter().find(|row| row.name == "two_polls").unwrap();
        assert_eq!((row.unknown, row.p50, row.p99), (1, finished.duration(), finished.duration()));
        assert_has(&notices(&trace), "the end of 1 task is unknown");
    });
}

#[test]
fn a_future_is_pending_if_no_thread_can_have_lost_its_end() {
    isolated(&[], || {
        leaves(LAP);
        let mut future = Box::pin(two_polls());
        std::thread::scope(|scope| _ = scope.spawn(|| block_on(poll_once(&mut future))));
        let trace = perfmark::dump();
        assert_eq!(only(&trace, "two_polls").outcome(), Outcome::Unfinished);
        assert_has(&trace.stacks(), "two_polls");
    });
}

/// Gives its time as seen from inside.
#[traced(tag = "id")]
async fn request(id: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..3 {
        leaves(10);
        tokio::task::yield_now().await;
    }
    tokio::time::sleep(Duration::from_micros(id % 3 * 500)).await;
    // For calls whose first poll is overwritten.
    perfmark::tag!(ended = id);
    start.elapsed()
}

/// Each request's time from inside and from outside the traced call. However busy the machine, its true time is between.
async fn serve(requests: u64) -> HashMap<u64, [Duration; 2]> {
    let clients = (0..50).map(|client| {
        tokio::spawn(async move {
            let mut times = Vec::new();
            for id in (client..requests).step_by(50) {
                let start = Instant::now();
                times.push((id, [request(id).await, start.elapsed()]));
            }
            times
        })
    });
    let mut times = HashMap::new();
    for client in clients.collect::<Vec<_>>() {
        times.extend(client.await.unwrap());
    }
    times
}

#[test]
fn on_four_tokio_workers_the_summary_agrees_with_the_programs_timers() {
    isolated(&[], || {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build();
        let runtime = runtime.unwrap();
        let times = runtime.block_on(serve(if NATIVE { 20_000 } else { 4000 }));
        // A future that was stretched to the dump would be longer than any true one.
        std::thread::sleep(times.values().map(|[_, outside]| *outside).max().unwrap() + ms(50));

        let trace = perfmark::dump();
        assert!(trace.lost_marks() > 100_000 && !trace.stacks().contains("pending"));
        let slack = Duration::from_micros(20);
        let (mut least, mut most, mut without_id) = (Vec::new(), Vec::new(), 0);
        for task in trace.named("request") {
            assert!(matches!(task.outcome(), Outcome::Finished | Outcome::Unknown), "{task:?}");
            let (id, has_ended) = (task.tag("id").or(task.tag("ended")), task.outcome() == Outcome::Finished);
            let [inside, outside] = id.map_or([task.duration(); 2], |id| times[&id.as_u64().unwrap()]);
            let inside = if task.start_is_lost() { Duration::ZERO } else { inside };
            let bounds = inside.mul_f64(0.99).saturating_sub(slack)..=outside.mul_f64(1.01) + slack;
            assert!(task.duration() <= *bounds.end(), "{task:?}: {:?} of {outside:?}", task.duration());
            if has_ended {
                assert!(bounds.contains(&task.duration()), "{task:?}: {:?} of {inside:?}", task.duration());
                least.push(*bounds.start());
                most.push(*bounds.end());
                without_id += u32::from(id.is_none());
            }
        }
        // Each of the four rings may begin between a last tag and its call's end.
        assert!(least.len() > 50 && without_id <= 4, "{} {without_id}", least.len());

        least.sort();
        most.sort();
        let summary = trace.summary();
        let row = summary.site("request").unwrap();
        for (percent, figure) in [(50, row.p50), (99, row.p99), (100, row.max)] {
            let index = (least.len() * percent).div_ceil(100) - 1;
            let bounds = least[index]..=most[index];
            assert!(bounds.contains(&figure), "p{percent}: {bounds:?}\n{summary}");
        }
    });
}

#[test]
fn the_advised_buffer_is_enough() {
    let run = || {
        leaves(5 * LAP);
        eprintln!("{}", notices(&perfmark::dump()));
    };
    let advice = isolated(&[], run);
    ["complete for the last", "PERFMARK_KEEP=all"].into_iter().for_each(|part| assert_has(&advice, part));
    let buffer = advice.split_once("needs PERFMARK_BUFFER=").unwrap().1.split(';').next().unwrap();
    assert_eq!(buffer, "4MiB");
    assert_eq!(isolated(&[("PERFMARK_BUFFER", buffer)], run).trim(), "");
}

#[test]
fn no_setting_that_is_in_force_is_advised() {
    let advice = isolated(&[("PERFMARK_KEEP", "all"), ("PERFMARK_MEMORY", "1MiB")], || {
        leaves(40 * LAP);
        eprintln!("{}", notices(&perfmark::dump()));
    });
    assert_has(&advice, "needs PERFMARK_MEMORY=");
    assert!(!advice.contains("PERFMARK_KEEP") && !advice.contains("=1MiB"), "{advice}");
}

#[test]
fn a_narrowed_trace_says_only_what_is_true_of_it() {
    isolated(&[], || {
        leaves(LAP);
        drop((task!("late"), leaves(3)));
        let trace = perfmark::dump();
        let late = trace.caused_by(only(&trace, "late"));
        assert_has(&notices(&trace), "lost");
        assert_eq!((notices(&late), late.lost_marks(), late.count("leaf").unwrap()), (String::new(), 0, 3));
    });
}

#[test]
fn the_last_moments_say_that_a_long_task_lost_marks_before_them() {
    let _long = task!("long");
    leaves(LAP);
    std::thread::sleep(ms(20));
    let last = mine().last(ms(10));
    assert_eq!(last.lost_marks(), 0);
    assert_has(&notices(&last), "lack marks from outside the part");
}

#[test]
fn a_saved_excerpt_says_why_it_cannot_account_for_a_future() {
    let mut future = Box::pin(two_polls());
    std::thread::scope(|scope| _ = scope.spawn(|| block_on(poll_once(&mut future))));
    let _here = task!("here");
    block_on(future);
    let name = std::thread::current().name().unwrap().to_owned();
    perfmark::dump().on_threads(|thread| thread.name() == name).save(folder().join("part.perfmark")).unwrap();
    assert_has(&notices(&Trace::open(folder()).unwrap()), "lack marks from outside the part");
}

#[test]
fn a_trace_is_not_called_complete_while_threads_were_evicted() {
    isolated(&[("PERFMARK_MEMORY", "64k")], || {
        leaves(LAP);
        spin(ms(200));
        let start = Instant::now();
        (0..100).for_each(|_| std::thread::spawn(|| leaves(100)).join().unwrap());
        let notices = notices(&perfmark::dump());
        let complete = notices.split_once("complete for the last ").unwrap().1.split(';').next().unwrap();
        let (number, unit) = complete.split_once(' ').unwrap();
        let scale = [("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)].iter().find(|known| known.0 == unit).unwrap().1;
        assert!(number.parse::<f64>().unwrap() * scale < start.elapsed().as_secs_f64(), "{notices}");
    });
}

#[test]
fn the_advice_for_an_ended_thread_is_enough() {
    let run = || {
        std::thread::spawn(|| leaves(5 * LAP)).join().unwrap();
        eprintln!("{}", notices(&perfmark::dump()));
    };
    let advice = isolated(&[("PERFMARK_BUFFER", "1MiB"), ("PERFMARK_MEMORY", "1MiB")], run);
    assert_has(&advice, "needs PERFMARK_BUFFER=4MiB and PERFMARK_MEMORY=8MiB");
    assert_eq!(isolated(&[("PERFMARK_BUFFER", "4MiB"), ("PERFMARK_MEMORY", "8MiB")], run).trim(), "");
}

#[test]
fn a_receive_whose_send_is_lost_does_not_take_the_next_use_of_its_id() {
    use perfmark::raw::{Generation, MarkRecorder, ThreadRecorder};
    isolated(&[], || {
        let link = |id| ThreadRecorder.link(Generation::current().unwrap(), id);
        drop((task!("sender"), link(7)));
        std::thread::spawn(move || drop((task!("receiver"), link(-7)))).join().unwrap();
        leaves(LAP);
        drop((task!("later sender"), link(7)));
        assert_eq!(only(&perfmark::dump(), "receiver").linked_from().count(), 0);
    });
}

#[test]
fn a_notice_says_when_sites_were_off_and_count_refuses() {
    isolated(&[], || {
        leaf();
        perfmark::set_filter("-leaf");
        drop((task!("other"), leaf()));
        perfmark::set_filter("");
        leaf();
        let trace = perfmark::dump();
        assert_has(&notices(&trace), "leaf switched off from");
        assert_eq!(trace.count("leaf").unwrap_err().kind(), ErrorKind::SiteOff);
        assert_eq!(trace.count("other").unwrap(), 1);
        assert_eq!(trace.to_string(), "leaf\nother\nleaf\n");
        assert!(!format!("{}{}", trace.summary(), text(&trace, Format::Folded)).contains("off"));

        perfmark::set_enabled(false);
        perfmark::set_enabled(true);
        perfmark::dump().save("off.perfmark").unwrap();
        assert_has(&notices(&Trace::open("off.perfmark").unwrap()), "recording was off from");
        perfmark::clear();
        leaf();
        assert_eq!(notices(&perfmark::dump()), "");
    });
}

/// At one of these lengths, the ring has lost only the start that a checkpoint restates.
#[test]
fn a_task_that_only_a_checkpoint_has_keeps_its_start_in_a_narrowed_file() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        let check = |calls: usize| {
            let _first = task!("first", calls);
            leaves(calls);
            let trace = mine().last(ms(0));
            trace.save("part.perfmark").unwrap();
            assert_eq!(
                only(&Trace::open("part.perfmark").unwrap(), "first").start(),
                only(&trace, "first").start()
            );
        };
        (105..135).for_each(|calls| std::thread::spawn(move || check(calls)).join().unwrap());
    });
}

#[test]
fn a_trace_ends_when_its_rings_were_read() {
    // Alone, since another thread's newest mark would move the end.
    isolated(&[], || {
        let _open = task!("open");
        let trace = mine();
        std::thread::sleep(ms(20));
        trace.save(folder().join("later.perfmark")).unwrap();
        let reopened = Trace::open(folder().join("later.perfmark")).unwrap();
        assert_eq!(only(&reopened, "open").duration(), only(&trace, "open").duration());
        assert_eq!(reopened.end(), trace.end());
    });
}
