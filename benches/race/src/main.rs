//! Races perfmark against its peers, which take turns in one process. It prints Markdown tables, and
//! draws a chart if it is given the path of an SVG file.

mod cases;
mod chart;
mod peers;
mod whole_runs;

use cases::{CASES, Case, Timer, Worker};
use floors::turns::percentile;
use peers::Peer;

const ROUNDS: usize = 150;

/// The median and the p99.9 of each peer that has the case, in nanoseconds.
fn race(case: Case, peers: &[Peer], worker: &Worker) -> Vec<Option<[f64; 2]>> {
    let mut samples = vec![[Vec::new(), Vec::new()]; peers.len()];
    for round in 0..ROUNDS + ROUNDS / 10 {
        for (peer, samples) in peers.iter().zip(&mut samples) {
            let timer = if round % 5 == 0 { Timer::EachCall } else { Timer::Batch };
            // Once untimed, so that each is measured with its own code and memory in the caches.
            case.run(peer, Timer::Batch, worker);
            let times = case.run(peer, timer, worker).filter(|_| round >= ROUNDS / 10);
            samples[timer as usize].extend(times.into_iter().flatten());
        }
    }
    let figures = |[mut batches, mut calls]: [Vec<f64>; 2]| {
        (!batches.is_empty()).then(|| [percentile(&mut batches, 50.0), percentile(&mut calls, 99.9)])
    };
    samples.into_iter().map(figures).collect()
}

fn table(title: &str, peers: &[Peer], columns: &[(&str, Vec<Option<f64>>)], decimals: usize) {
    println!("\n| {title} | {} |", columns.iter().map(|column| column.0).collect::<Vec<_>>().join(" | "));
    println!("| --- |{}", " ---: |".repeat(columns.len()));
    for (index, peer) in peers.iter().enumerate().skip(1) {
        let cells = columns
            .iter()
            .map(|(_, figures)| figures[index].map_or("–".into(), |figure| format!("{figure:.decimals$}")));
        println!("| {} | {} |", peer.name, cells.collect::<Vec<_>>().join(" | "));
    }
}

fn main() {
    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("HOTPATH_METRICS_SERVER_OFF", "1") };
    // SAFETY: it only sets options. Freed memory stays, which spares the peers that allocate from
    // page faults that a long-running program would not have.
    _ = unsafe {
        [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD].map(|option| libc::mallopt(option, 32 << 20))
    };
    if let Some(rival) = whole_runs::rival_of_this_process() {
        return whole_runs::race(&rival);
    }
    let (peers, worker) = (peers::all(), Worker::start());
    let mut results: Vec<_> = CASES.iter().map(|&(name, case)| (name, race(case, &peers, &worker))).collect();
    let bytes: Vec<Option<f64>> = peers.iter().map(|peer| (peer.audit_and_stop)()).collect();
    results.push(("off", race(Case::Off, &peers, &worker)));

    let in_floors = |which: usize| -> Vec<(&str, Vec<Option<f64>>)> {
        let column = |figures: &[Option<[f64; 2]>]| {
            let floor = figures[0].expect("the floor has every case")[0];
            figures.iter().map(|figure| figure.map(|figure| figure[which] / floor)).collect()
        };
        results.iter().map(|(name, figures)| (*name, column(figures))).collect()
    };
    let medians = in_floors(0);
    println!("The floor is {:.1} ns.", results[0].1[0].expect("the floor")[0]);
    table("median, floors a task", &peers, &medians, 2);
    let leads = medians.iter().map(|(_, figures)| {
        let others =
            peers.iter().zip(figures).filter(|(peer, _)| peer.is_rival).filter_map(|(_, figure)| *figure);
        format!("{:.1}×", others.fold(f64::INFINITY, f64::min) / figures[1].expect("perfmark has every case"))
    });
    println!("| *lead over the fastest peer* | {} |", leads.collect::<Vec<_>>().join(" | "));
    table("p99.9, floors a task", &peers, &in_floors(1)[..CASES.len()], 1);
    table("", &peers, &[("bytes a task", bytes)], 0);
    whole_runs::race_all();

    if let Some(path) = std::env::args().nth(1) {
        let bars =
            peers.iter().zip(&medians[0].1).filter(|(peer, _)| peer.is_rival || peer.name == "perfmark");
        std::fs::write(
            path,
            chart::svg(bars.filter_map(|(peer, figure)| Some((peer.name, (*figure)?))).collect()),
        )
        .expect("a writable path");
    }
}
