//! Totals against hotpath, and a stream against tracing-chrome. Each has a process of its own, since
//! neither can be switched off again. Their work comes in bursts, so these are means.

use crate::cases::{CASES, Case, Timer, Worker};
use crate::peers::{self, Peer};
use crate::{ROUNDS, table};
use std::process::Command;

const RIVAL: &str = "RACE_RIVAL";

pub fn rival_of_this_process() -> Option<String> {
    std::env::var(RIVAL).ok()
}

pub fn race_all() {
    let folder = std::env::temp_dir().join(format!("race-stream-{}", std::process::id()));
    let settings = [
        ("hotpath", "PERFMARK_TOTALS", "on".as_ref()),
        ("tracing-chrome", "PERFMARK_STREAM", folder.as_os_str()),
    ];
    for (rival, variable, value) in settings {
        let mut race = Command::new(std::env::current_exe().expect("this program's path"));
        assert!(race.env(RIVAL, rival).env(variable, value).status().expect("a child process").success());
    }
    std::fs::remove_dir_all(folder).expect("the stream was written");
}

pub fn race(rival: &str) {
    let (peers, worker) = (peers::for_whole_runs(rival), Worker::start());
    let columns: Vec<_> = CASES.iter().map(|&(name, case)| (name, means(case, &peers, &worker))).collect();
    assert!(perfmark::totals().site("plain").is_some_and(|row| row.calls > 100_000));
    let setting = if rival == "hotpath" { "totals" } else { "a stream" };
    table(&format!("with {setting}: mean, floors a task"), &peers, &columns, 2);
    peers.iter().for_each(|peer| _ = (peer.audit_and_stop)());
}

fn means(case: Case, peers: &[Peer], worker: &Worker) -> Vec<Option<f64>> {
    let mut samples = vec![Vec::new(); peers.len()];
    for _ in 0..ROUNDS {
        for (peer, samples) in peers.iter().zip(&mut samples) {
            case.run(peer, Timer::Batch, worker);
            samples.extend(case.run(peer, Timer::Batch, worker).into_iter().flatten());
        }
    }
    let mean = |times: &Vec<f64>| (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64);
    samples.iter().map(|times| Some(mean(times)? / mean(&samples[0])?)).collect()
}
