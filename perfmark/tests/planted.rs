//! Each cause is planted among hundreds of normal calls, and `perfmark why --json` must name it.
#![cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64", not(perfmark_off)))]
#![allow(unsafe_code)]

mod common;

use common::executor::{self, sleep, spawn, unblock};
use common::{assert_has, command, isolated, leaves, ms, spin};
use perfmark::{linked, linked_async, traced};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, oneshot};

const CALLS: u64 = 400;
const SLOW_ID: u64 = 350;
const DELAY: Duration = Duration::from_millis(400);

const ONE_WORKER: [&str; 2] = ["tokio 1", "smol 1"];
const SEVERAL_WORKERS: [&str; 2] = ["tokio 2", "smol 2"];
const ANY: [&str; 4] = ["tokio 1", "smol 1", "tokio 2", "smol 2"];
const THREADS: [&str; 1] = ["none 0"];

fn planted(id: u64, usual_micros: u64) -> Duration {
    if id == SLOW_ID { DELAY } else { Duration::from_micros(usual_micros) }
}

/// Runs the program on each executor, and checks the kind, the task and the responsible task of the cause.
/// The settings are those for production.
#[track_caller]
fn check(executors: &[&str], expected: Value, program: impl Fn()) -> Vec<Value> {
    // They would take each other's CPUs.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let check_one = |executor: &&str| {
        let folder = format!("snapshots {executor}");
        let settings = [("PERFMARK_CAUSES", "on"), ("PERFMARK_SNAPSHOTS", &folder), ("EXECUTOR", executor)];
        let own_timer = isolated(&settings, &program);
        let run = |flags: &[&str]| {
            let output =
                command(env!("CARGO_BIN_EXE_perfmark")).args(["why", &folder]).args(flags).output().unwrap();
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        let text = format!("on {executor}:\n{}", run(&[]));
        println!("{text}");
        let why: Value = serde_json::from_str(&run(&["--json"])).expect(&text);
        let cause = &why["cause"];
        assert_eq!(json!([cause["kind"], cause["task"], cause["by"]]), expected, "{text}");
        assert_eq!(why["task"]["tags"]["id"], SLOW_ID, "{text}");

        let number = |value: &Value| value.as_f64().unwrap();
        let (duration, path) = (number(&why["task"]["duration_ns"]), why["path"].as_array().unwrap());
        assert_eq!(path.iter().map(|step| number(&step["ns"])).sum::<f64>(), duration);
        assert!(path.contains(cause) && number(&cause["total_ns"]) > 0.4 * duration, "{text}");
        if let Ok(took) = own_timer.trim().parse::<f64>() {
            assert!((0.9..=1.001).contains(&(duration / took)), "{took} by its own timer, {text}");
        }
        why
    };
    executors.iter().map(check_one).collect()
}

/// Laps the ring first, and prints the time of the slow call.
fn calls(call: impl Fn(u64)) {
    leaves(50_000);
    for id in 0..CALLS {
        let start = Instant::now();
        call(id);
        print_if_planted(id, start);
    }
}

fn print_if_planted(id: u64, start: Instant) {
    if id == SLOW_ID {
        eprintln!("{}", start.elapsed().as_nanos());
    }
}

/// `before` runs ahead of each request.
fn requests<B: Future<Output = ()> + Send, W: Future<Output = ()> + Send>(
    before: impl Fn(u64) -> B + Send + Sync + 'static,
    work: impl Fn(u64) -> W + Send + Sync + 'static,
) {
    executor::run(async move {
        leaves(50_000);
        for id in 0..CALLS {
            before(id).await;
            let start = Instant::now();
            request(id, work(id)).await;
            print_if_planted(id, start);
        }
    });
}

async fn nothing(_: u64) {}

#[traced(tag = "id", slow = "150ms")]
async fn request(id: u64, work: impl Future<Output = ()>) {
    parse(Duration::from_micros(20));
    work.await;
    parse(Duration::from_micros(20));
}

#[traced(tag = "id", slow = "150ms")]
fn frame(id: u64, work: impl FnOnce()) {
    parse(Duration::from_micros(300));
    work();
}

#[traced]
fn parse(time: Duration) {
    spin(time);
}

#[traced]
fn render(time: Duration) {
    spin(time);
}

#[traced]
fn read_file(time: Duration) {
    std::thread::sleep(time);
}

#[traced]
async fn fetch(time: Duration) {
    sleep(time).await;
}

#[test]
fn more_work_in_a_child() {
    let found = check(&THREADS, json!(["running", "render", null]), || {
        calls(|id| frame(id, || render(planted(id, 50))))
    });
    let median = found[0]["cause"]["median_ns"].as_u64().unwrap();
    assert!((50_000..100_000).contains(&median), "{median}");
}

#[test]
fn many_more_children() {
    check(&THREADS, json!(["running", "render", null]), || {
        calls(|id| {
            frame(id, || {
                (0..planted(id, 100).as_micros() / 100).for_each(|_| render(Duration::from_micros(100)))
            })
        });
    });
}

#[test]
fn a_sleep() {
    check(&THREADS, json!(["blocked", "read_file", null]), || {
        calls(|id| frame(id, || read_file(planted(id, 50))))
    });
}

#[test]
fn a_std_lock() {
    static LOCK: Mutex<()> = Mutex::new(());
    #[traced]
    fn lookup() {
        drop(LOCK.lock());
    }
    check(&THREADS, json!(["blocked", "lookup", null]), || {
        calls(|id| {
            if id == SLOW_ID {
                let (has_lock, locked) = mpsc::channel();
                std::thread::spawn(move || {
                    LOCK.lock().map(|_held| has_lock.send(()).map(|()| read_file(DELAY))).is_ok()
                });
                locked.recv().unwrap();
            }
            frame(id, lookup);
        });
    });
}

fn shared_cpu() {
    static IS_HOGGING: AtomicBool = AtomicBool::new(true);
    // SAFETY: zeroes are an empty set, and the calls get its true size.
    unsafe {
        let mut one: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
    }
    #[traced]
    fn compute() {
        let cpu_time = || {
            let times = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
            Duration::from_nanos(times.split(' ').next().unwrap().parse().unwrap())
        };
        let start = cpu_time();
        while cpu_time() - start < ms(30) {}
    }
    for id in SLOW_ID - 20..SLOW_ID + 2 {
        for _ in 0..if id == SLOW_ID { 8 } else { 0 } {
            std::thread::spawn(|| {
                while IS_HOGGING.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        frame(id, compute);
        IS_HOGGING.store(id < SLOW_ID, Relaxed);
    }
}

#[test]
fn a_cpu_shared_with_a_hog() {
    check(&THREADS, json!(["preempted", "compute", null]), shared_cpu);
}

/// As in a container.
fn forbid_the_kernels_log() {
    let allow_all =
        libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    let program = libc::sock_fprog { len: 1, filter: (&raw const allow_all).cast_mut() };
    // SAFETY: the kernel only reads the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

#[test]
fn a_hog_is_found_by_sampling_too() {
    let found = check(&THREADS, json!(["preempted", "compute", null]), || {
        forbid_the_kernels_log();
        shared_cpu();
    });
    assert_has(&found[0]["notices"].to_string(), "only sampled, every 10 ms or so: a seccomp filter is set");
}

#[test]
fn a_sleep_is_found_by_sampling_too() {
    check(&THREADS, json!(["blocked", "read_file", null]), || {
        forbid_the_kernels_log();
        calls(|id| frame(id, || read_file(planted(id, 50))));
    });
}

#[test]
fn an_async_lock_held_across_an_await() {
    static CACHE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    #[traced(tag = "round")]
    async fn refresh(round: u64, has_lock: oneshot::Sender<()>) {
        let _held = CACHE.lock().await;
        has_lock.send(()).unwrap();
        fetch(planted(round, 0)).await;
    }
    #[traced]
    async fn price(_: u64) {
        drop(CACHE.lock().await);
    }
    let before = async |id| {
        if id % 50 == 0 {
            let (has_lock, locked) = oneshot::channel();
            drop(spawn(refresh(id, has_lock)));
            locked.await.unwrap();
        }
    };
    let found = check(&ANY, json!(["waiting", "price", "refresh"]), || requests(before, price));
    assert!(found.iter().all(|why| why["cause"]["by_tags"] == json!({ "round": SLOW_ID })));
}

#[test]
fn those_ahead_in_the_queue_for_a_lock_are_not_blamed() {
    static CACHE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    #[traced]
    async fn refresh(has_lock: oneshot::Sender<()>) {
        let _held = CACHE.lock().await;
        has_lock.send(()).unwrap();
        fetch(DELAY).await;
    }
    #[traced]
    async fn price(_: u64) {
        let _held = CACHE.lock().await;
        parse(Duration::from_micros(200));
    }
    let before = async |id| {
        if id == SLOW_ID {
            let (has_lock, locked) = oneshot::channel();
            drop(spawn(refresh(has_lock)));
            locked.await.unwrap();
            (0..15).for_each(|_| drop(spawn(price(0))));
            sleep(ms(20)).await;
        }
    };
    let found = check(&ANY, json!(["waiting", "price", "refresh"]), || requests(before, price));
    found.iter().for_each(|why| assert_has(why["sentence"].as_str().unwrap(), "ahead of it"));
}

#[test]
fn nobody_who_waited_for_an_untraced_holder_is_blamed() {
    static CACHE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    #[traced]
    async fn price(_: u64) {
        drop(CACHE.lock().await);
    }
    let before = async |id| {
        if id == SLOW_ID {
            let held = CACHE.lock().await;
            drop(spawn(async move { (sleep(DELAY).await, drop(held)) }));
            (0..3).for_each(|_| drop(spawn(price(0))));
            sleep(ms(20)).await;
        }
    };
    for why in check(&ANY, json!(["waiting", "price", null]), || requests(before, price)) {
        assert_has(why["sentence"].as_str().unwrap(), "untraced code woke the first of the 3");
    }
}

#[test]
fn those_ahead_are_not_blamed_where_the_wait_for_a_pool_has_no_task_of_its_own() {
    static POOL: Semaphore = Semaphore::const_new(1);
    #[traced(tag = "round")]
    async fn report(round: u64) {
        let connection = POOL.acquire().await;
        fetch(DELAY).await;
        release(connection);
    }
    #[traced]
    fn release(connection: impl Sized) {
        drop(connection);
    }
    #[traced]
    async fn query(_: u64) {
        let _connection = POOL.acquire().await;
        sleep(ms(1)).await;
    }
    let before = async |id| {
        if id == SLOW_ID {
            drop(spawn(report(id)));
            sleep(ms(20)).await;
            (0..10).for_each(|_| drop(spawn(query(0))));
            sleep(ms(20)).await;
        }
    };
    for why in check(&ANY, json!(["waiting", "query", "release"]), || requests(before, query)) {
        assert_has(why["sentence"].as_str().unwrap(), "release in report round=350");
    }
}

#[test]
fn an_exhausted_pool() {
    static POOL: Semaphore = Semaphore::const_new(3);
    #[traced]
    async fn report() {
        let _connection = POOL.acquire().await;
        fetch(DELAY).await;
    }
    #[traced]
    async fn acquire() -> impl Send {
        POOL.acquire().await
    }
    let before = async |id| {
        if id == SLOW_ID {
            (0..3).for_each(|_| drop(spawn(report())));
            while POOL.available_permits() > 0 {
                sleep(ms(1)).await;
            }
        }
    };
    check(&ANY, json!(["waiting", "acquire", "report"]), || {
        requests(before, async |_| {
            let _connection = acquire().await;
            fetch(ms(1)).await;
        });
    });
}

/// Several that spin may have to share a CPU, which is another cause.
fn hold_the_worker() {
    if executor::workers() == 1 { spin(DELAY) } else { std::thread::sleep(DELAY) }
}

#[traced]
async fn neighbour() {
    hold_the_worker();
}

async fn untraced_neighbour() {
    hold_the_worker();
}

/// A thread replies while a neighbour holds each worker.
fn replies_beside<F: Future<Output = ()> + Send + 'static>(neighbour: fn() -> F) {
    #[traced]
    async fn reply(id: u64, neighbours: impl Iterator<Item = executor::Job<()>>) {
        let (sender, reply) = oneshot::channel();
        let _started: Vec<_> = neighbours.collect();
        std::thread::spawn(move || {
            std::thread::sleep(ms(if id == SLOW_ID { 30 } else { 0 }));
            sender.send(())
        });
        reply.await.unwrap();
    }
    let count = |id| if id == SLOW_ID { executor::workers() } else { 0 };
    requests(nothing, move |id| reply(id, (0..count(id)).map(move |_| spawn(neighbour()))));
}

#[test]
fn a_neighbour_that_blocks_the_only_worker() {
    check(&ONE_WORKER, json!(["ready", "reply", "neighbour"]), || replies_beside(neighbour));
}

#[test]
fn neighbours_that_block_all_workers() {
    check(&SEVERAL_WORKERS, json!(["ready", "reply", "neighbour"]), || replies_beside(neighbour));
}

#[test]
fn an_untraced_neighbour_gets_nobody_blamed() {
    for why in check(&ONE_WORKER, json!(["ready", "reply", null]), || replies_beside(untraced_neighbour)) {
        assert_has(why["sentence"].as_str().unwrap(), "ran untraced code");
    }
}

#[test]
fn untraced_neighbours_on_all_workers_get_nobody_blamed() {
    check(&SEVERAL_WORKERS, json!(["ready", "reply", null]), || replies_beside(untraced_neighbour));
}

#[test]
fn a_neighbour_that_delays_a_timer() {
    check(&["tokio 1", "tokio 2"], json!(["waiting", "fetch", "neighbour"]), || {
        requests(nothing, async |id| {
            (0..executor::workers()).filter(|_| id == SLOW_ID).for_each(|_| drop(spawn(neighbour())));
            fetch(ms(if id == SLOW_ID { 20 } else { 1 })).await;
        });
    });
}

#[test]
fn a_neighbour_that_had_ended_before_a_timer_was_due_is_not_blamed() {
    #[traced]
    async fn short_neighbour() {
        read_file(DELAY - ms(25));
    }
    check(&["tokio 1"], json!(["waiting", "fetch", null]), || {
        requests(nothing, async |id| {
            (id == SLOW_ID).then(|| drop(spawn(short_neighbour())));
            fetch(planted(id, 0)).await;
        });
    });
}

#[test]
fn an_untraced_sleep_on_the_worker_is_hinted_at() {
    let found = check(&["tokio 1"], json!(["waiting", "fetch", null]), || {
        requests(nothing, async |id| {
            if id == SLOW_ID {
                (0..4).for_each(|_| drop(spawn(fetch(ms(30)))));
                drop(spawn(async { (sleep(ms(5)).await, std::thread::sleep(DELAY)) }));
            }
            fetch(ms(if id == SLOW_ID { 30 } else { 1 })).await;
        });
    });
    assert_has(&found[0]["notices"].to_string(), "had untraced code blocked it");
}

#[test]
fn a_slow_timer_among_busy_neighbours_gets_nobody_blamed() {
    let before = async |id| {
        for _ in 0..if id == 0 { 8 } else { 0 } {
            drop(spawn(async {
                loop {
                    perfmark::task_async!("chatter", async {
                        fetch(ms(1)).await;
                        leaves(100);
                    })
                    .await;
                }
            }));
        }
    };
    check(&ANY, json!(["waiting", "fetch", null]), || requests(before, |id| fetch(planted(id, 0))));
}

#[test]
fn a_queue_behind_other_jobs() {
    check(&THREADS, json!(["queued", "own_job", "other_job"]), || {
        let (queue, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        calls(|id| {
            for _ in 0..if id == SLOW_ID { 20 } else { 0 } {
                queue.send(Box::new(linked!("other_job", || read_file(DELAY / 20)))).unwrap();
            }
            frame(id, || {
                let (is_done, done) = mpsc::channel();
                // A job that replies from inside its task may not have ended at the trigger.
                let job = linked!("own_job", || ());
                let job_then_reply = move || {
                    job();
                    is_done.send(()).unwrap();
                };
                queue.send(Box::new(job_then_reply)).unwrap();
                done.recv().unwrap();
            });
        });
    });
}

#[test]
fn a_queue_behind_jobs_that_are_pending() {
    check(&ANY, json!(["queued", "own_job", "other_job"]), || {
        let (queue, mut jobs) = tokio::sync::mpsc::unbounded_channel::<executor::Job<()>>();
        let worker = Mutex::new(Some(async move {
            while let Some(job) = jobs.recv().await {
                job.await;
            }
        }));
        let others = queue.clone();
        let before = move |id| {
            drop(worker.lock().unwrap().take().map(spawn));
            for _ in 0..if id == SLOW_ID { 10 } else { 0 } {
                others.send(Box::pin(linked_async!("other_job", fetch(DELAY / 10)))).unwrap();
            }
            nothing(id)
        };
        requests(before, move |_| {
            let queue = queue.clone();
            async move {
                let (is_done, done) = oneshot::channel();
                queue.send(Box::pin(linked_async!("own_job", async { is_done.send(()).unwrap() }))).unwrap();
                done.await.unwrap();
            }
        });
    });
}

#[test]
fn a_wait_before_the_first_poll() {
    check(&ONE_WORKER, json!(["queued", "job", "neighbour"]), || {
        executor::run(async {
            for id in 0..CALLS {
                let job = linked_async!("job", id, slow = "100ms", async move {
                    spin(ms(u64::from(id == SLOW_ID) * 110))
                });
                if id == SLOW_ID {
                    spawn(neighbour()).await;
                }
                spawn(job).await;
            }
        });
    });
}

#[test]
fn a_slow_spawn_blocking() {
    check(&ANY, json!(["blocked", "read_file", null]), || {
        requests(nothing, async |id| unblock(linked!("load", move || read_file(planted(id, 50)))).await);
    });
}

#[test]
fn a_slow_spawn_blocking_without_a_link() {
    check(&ANY, json!(["waiting", "request", "read_file"]), || {
        requests(nothing, async |id| unblock(move || read_file(planted(id, 50))).await);
    });
}

#[test]
fn the_slower_arm_of_a_join() {
    #[traced]
    async fn stock(time: Duration) {
        sleep(time).await;
    }
    check(&ANY, json!(["waiting", "stock", null]), || {
        requests(nothing, async |id| _ = tokio::join!(stock(planted(id, 0)), fetch(ms(2)), fetch(ms(1))));
    });
}

#[test]
fn the_arm_of_a_select_that_never_wins_is_not_blamed() {
    #[traced]
    async fn shutdown_signal() {
        std::future::pending().await
    }
    let found = check(&["tokio 1", "tokio 2"], json!(["waiting", "fetch", null]), || {
        requests(nothing, async |id| {
            let work = futures_lite::future::or(fetch(planted(id, 1000) * 2), shutdown_signal());
            _ = tokio::time::timeout(DELAY, work).await;
        });
    });
    assert_has(found[0]["sentence"].as_str().unwrap(), "fetch, which was cancelled");
}

#[test]
fn linked_work_that_nobody_joined_is_not_on_the_path() {
    check(&THREADS, json!(["blocked", "read_file", null]), || {
        calls(|id| {
            frame(id, || {
                let time = planted(id, 50);
                std::thread::spawn(linked!("audit", move || std::thread::sleep(time.saturating_sub(ms(18)))));
                read_file(time);
            })
        });
    });
}

#[test]
fn the_slower_of_two_spawned_tasks() {
    check(&ANY, json!(["running", "render", null]), || {
        requests(nothing, async |id| {
            let slow = spawn(linked_async!("thumbnail", async move { render(planted(id, 50)) }));
            _ = tokio::join!(slow, spawn(linked_async!("log", async {})));
        });
    });
}

#[test]
fn a_batchers_timer() {
    #[traced]
    async fn batcher(id: u64, written: oneshot::Sender<()>) {
        sleep(planted(id, 0)).await;
        written.send(()).unwrap();
    }
    #[traced]
    async fn write(id: u64) {
        let (written, done) = oneshot::channel();
        drop(spawn(batcher(id, written)));
        done.await.unwrap();
    }
    check(&ANY, json!(["waiting", "write", "batcher"]), || requests(nothing, write));
}

#[test]
fn a_batcher_that_takes_its_links_only_after_its_timer() {
    type Write = (u64, perfmark::Link, oneshot::Sender<()>);
    #[traced]
    async fn batcher(mut writes: tokio::sync::mpsc::UnboundedReceiver<Write>) {
        while let Some((id, link, written)) = writes.recv().await {
            sleep(planted(id, 0)).await;
            let _flush = perfmark::task!("flush");
            perfmark::link!(link);
            written.send(()).unwrap();
        }
    }
    check(&ANY, json!(["queued", "flush", "batcher"]), || {
        let (queue, writes) = tokio::sync::mpsc::unbounded_channel();
        let writes = Mutex::new(Some(writes));
        let start = move |id| (writes.lock().unwrap().take().map(batcher).map(spawn), nothing(id)).1;
        requests(start, move |id| {
            let queue = queue.clone();
            async move {
                let (written, done) = oneshot::channel();
                queue.send((id, perfmark::link!(), written)).unwrap();
                done.await.unwrap();
            }
        });
    });
}

#[test]
fn a_straggler_under_rayon() {
    let found = check(&THREADS, json!(["running", "tile", null]), || {
        calls(|id| {
            frame(id, || {
                rayon::in_place_scope(|scope| {
                    for number in 0..8 {
                        let time = planted(if number == 5 { id } else { 0 }, 20);
                        scope.spawn(linked!("tile", number, move |_| spin(time)));
                    }
                })
            })
        });
    });
    assert_eq!(found[0]["cause"]["tags"], json!({ "number": 5 }));
    assert_has(found[0]["sentence"].as_str().unwrap(), "tile number=5");
    assert!(found[0]["cause"]["median_ns"].as_u64() >= Some(20_000), "{}", found[0]);
}

#[test]
fn a_hang() {
    #[traced(tag = "id", stuck = "300ms")]
    async fn checkout(id: u64) {
        // The first poll is long, and is overwritten many times over.
        leaves(1000);
        payment(id).await;
    }
    #[traced]
    async fn payment(id: u64) {
        sleep(ms(if id == SLOW_ID { 1_000_000 } else { 0 })).await;
    }
    let found = check(&ANY, json!(["waiting", "payment", null]), || {
        executor::run(async {
            for id in 0..CALLS {
                drop(spawn(checkout(id)));
                sleep(ms(1)).await;
            }
            while !common::files_in(&format!("snapshots {}", std::env::var("EXECUTOR").unwrap()))
                .iter()
                .any(|file| file.extension().is_some_and(|end| end == "perfmark"))
            {
                spawn(checkout(0)).await;
            }
        });
    });
    assert!(found.iter().all(|why| why["task"]["outcome"] == "unfinished"));
}
