//! The cost of recording.

use crate::row;
use floors::subjects::*;
use floors::turns::{BATCH, Contender, floor_nanos, percentile, take_turns, time_each, time_once};
use perfmark::{Clock, Config, Keep};
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const ROUNDS: usize = 4000;

/// Gives the floor in nanoseconds.
pub fn race<const N: usize>(cases: [(Contender<'_>, Option<f64>); N]) -> f64 {
    let targets = cases.each_ref().map(|case| case.1);
    let mut contenders: Vec<_> = [Contender::floor()].into_iter().chain(cases.map(|case| case.0)).collect();
    take_turns(&mut contenders, ROUNDS);
    let floor = contenders[0].median();
    for (case, target) in contenders[1..].iter().zip(targets) {
        row(case.name, case.median() / floor, "floors", target);
    }
    assert!(perfmark::dump().tasks().count() > BATCH as usize, "nothing was recorded");
    floor
}

pub fn default_path() {
    let (mut waiting, mut stream) = (std::pin::pin!(pending()), std::pin::pin!(items()));

    let floor = race([
        (Contender::new("traced call", |_| plain()), Some(1.10)),
        (Contender::new("with an integer tag", |id| integer(id.into())), Some(1.15)),
        (Contender::new("with a 24-byte string tag", |_| text(black_box(TEXT))), Some(1.35)),
        (Contender::new("a future that is ready at once", |_| ready()), Some(1.3)),
        (Contender::new("a poll that stays pending", |_| poll(waiting.as_mut())), Some(1.3)),
        (Contender::new("an item of a stream", |_| next_item(stream.as_mut())), None),
        (Contender::of_batches("a phase", || time_once(|| phases(BATCH)) / f64::from(BATCH)), Some(0.6)),
    ]);

    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                plain();
            }
        });
        race([(Contender::new("while a second thread records", |_| plain()), Some(1.15))]);
        done.store(true, Relaxed);
    });

    perfmark::set_enabled(false);
    let mut off =
        [Contender::floor(), Contender::new("bare", |_| bare()), Contender::new("off", |_| plain())];
    take_turns(&mut off, ROUNDS);
    row(
        "switched off, over the bare call",
        (off[2].median() - off[1].median()) / off[0].median(),
        "floors",
        Some(0.06),
    );
    row("the floor", floor, "ns", None);
}

pub fn armed() {
    perfmark::on_snapshot(|snapshot| panic!("{}", snapshot.reason()));
    let mut waiting = std::pin::pin!(pending_with_limit());
    race([
        (Contender::new("`slow`, armed, on a call that is not slow", |_| not_slow()), Some(1.15)),
        (Contender::new("`stuck`, armed, on a call that is not stuck", |_| not_stuck()), None),
        (
            Contender::new("`slow`, armed, on a poll that stays pending", |_| poll(waiting.as_mut())),
            Some(1.3),
        ),
    ]);
}

/// Also the mean, since the history is filled in bursts that a median would not see.
pub fn keep_all() {
    Config::new().keep(Keep::All).install().expect("a valid setting");
    let mut contenders = [Contender::floor(), Contender::new("all", |_| plain())];
    take_turns(&mut contenders, ROUNDS);
    row(
        "keeping the whole run, median",
        contenders[1].median() / contenders[0].median(),
        "floors",
        Some(1.5),
    );
    row("keeping the whole run, mean", contenders[1].mean() / contenders[0].mean(), "floors", Some(1.5));
    assert_eq!(perfmark::dump().lost_marks(), 0);
}

pub fn os_clock() {
    Config::new().clock(Clock::Os).install().expect("a valid setting");
    race([(Contender::new("on the OS clock", |_| plain()), None)]);
}

pub fn black_box_on_tmpfs() {
    black_box_in(Path::new("/dev/shm"), "black box on tmpfs", Some(1.15));
}

pub fn black_box_on_disk() {
    let program = std::env::current_exe().expect("this program's path");
    black_box_in(program.parent().expect("its folder"), "black box on disk", None);
}

/// A page that the kernel writes back faults when it is next touched, and may wait for the disk. A
/// second thread forces that to happen ten times a second.
fn black_box_in(place: &Path, name: &'static str, target: Option<f64>) {
    let folder = place.join(format!("perfmark-floors-{}", std::process::id()));
    Config::new().blackbox(&folder).install().expect("a valid setting");
    race([(Contender::new(name, |_| plain()), target)]);
    let file = folder
        .read_dir()
        .and_then(|mut files| File::open(files.next().expect("the black box")?.path()))
        .expect("the black box");
    let flusher = std::thread::spawn(move || {
        for _ in 0..100 {
            std::thread::sleep(Duration::from_millis(100));
            file.sync_data().expect("a healthy disk");
        }
    });
    let mut stalls = [Vec::new(), Vec::new()];
    while !flusher.is_finished() {
        for (stalls, times) in
            stalls.iter_mut().zip([time_each(100_000, |_| plain()), time_each(100_000, |_| floor())])
        {
            stalls.extend(times.into_iter().filter(|&nanos| nanos > 1000.0));
        }
    }
    for (who, stalls) in ["  under writeback", "  the floor meanwhile"].into_iter().zip(&mut stalls) {
        row(&format!("{who}, calls over 1 µs"), stalls.len() as f64, "in 10 s", None);
        row(&format!("{who}, worst stall"), percentile(stalls, 100.0) / 1e3, "µs", None);
    }
    std::fs::remove_dir_all(folder).expect("the black box was made");
}

pub fn first_mark() {
    let first = || time_once(plain);
    row("the process's first mark", first() / 1e3, "µs", None);
    let mut samples: Vec<f64> =
        (0..1000).map(|_| std::thread::spawn(first).join().expect("no panic")).collect();
    row("a thread's first mark", percentile(&mut samples, 50.0) / 1e3, "µs", None);
    let mut calls = time_each(2_000_000, |_| plain());
    row(
        "p99.9 of single calls, with the timer",
        percentile(&mut calls, 99.9) / floor_nanos(),
        "floors",
        None,
    );
}
