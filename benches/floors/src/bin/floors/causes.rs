//! The cost of recording causes, and of asking why.

use crate::calls::race;
use crate::row;
use floors::subjects::*;
use floors::turns::{Contender, percentile, time_once};
use perfmark::{Config, Trace, linked, traced};
use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::time::Duration;

pub fn recording() {
    Config::new().causes(true).install().expect("a valid setting");
    let (mut by_reference, mut by_clone) = (pin!(woken()), pin!(woken_through_a_clone()));
    race([
        (Contender::new("a traced call, with causes", |_| plain()), Some(1.10)),
        (Contender::new("a future that is ready at once", |_| ready()), None),
        (
            Contender::new("a poll that stays pending, with its wake", |_| poll(by_reference.as_mut())),
            Some(2.2),
        ),
        (Contender::new("the same, woken through a clone", |_| poll(by_clone.as_mut())), Some(2.2)),
    ]);
}

#[traced(tag = "id", slow = "500ms")]
fn request(id: u32, delay: Duration) {
    (0..10).for_each(|_| nested(3));
    if !delay.is_zero() {
        std::thread::spawn(linked!("report", move || std::thread::sleep(delay))).join().expect("no panic");
    }
}

pub fn why() {
    const THREADS: usize = 64;
    let folder = std::env::temp_dir().join(format!("perfmark-floors-{}", std::process::id()));
    Config::new().causes(true).snapshots(&folder).install().expect("a valid setting");
    let (sender, paths) = std::sync::mpsc::channel();
    perfmark::on_snapshot(move |snapshot| _ = sender.send(snapshot.path().expect("a file").to_owned()));
    let fill_ring = || (0..1000).for_each(|id| request(id, Duration::ZERO));
    let barrier = Barrier::new(THREADS);
    let path = std::thread::scope(|scope| {
        for _ in 1..THREADS {
            scope.spawn(|| (fill_ring(), barrier.wait(), barrier.wait()));
        }
        fill_ring();
        barrier.wait();
        request(1000, Duration::from_millis(600));
        (paths.recv().expect("a snapshot"), barrier.wait()).0
    });
    let mut ratios = [(); 15].map(|()| {
        let mut trace = None;
        let opening = time_once(|| trace = Trace::open(&path).ok());
        let trace = trace.expect("a readable snapshot");
        assert!(trace.threads().count() >= THREADS);
        let explaining = time_once(|| _ = black_box(trace.trigger().expect("the call").why().to_string()));
        (opening + explaining) / opening
    });
    row("opening 64 full rings, and `why`", percentile(&mut ratios, 50.0), "times the opening", Some(2.0));
    std::fs::remove_dir_all(folder).expect("the folder was made");
}
