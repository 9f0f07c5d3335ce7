//! Work that must stay linear: the cost of one item among ten times as many, over its cost among few.

use crate::row;
use floors::subjects::{nested, ready};
use floors::turns::{percentile, time_once};
use perfmark::{Config, Format, Keep, Trace};
use std::hint::black_box;
use std::path::PathBuf;

fn growth(case: &str, few: usize, mut time_of: impl FnMut(usize) -> f64) {
    let [among_few, among_many] =
        [few, 10 * few].map(|count| percentile(&mut [(); 5].map(|()| time_of(count)), 50.0) / count as f64);
    row(case, among_many / among_few, "times", Some(2.0));
}

pub fn ten_times_as_much() {
    Config::new().keep(Keep::All).install().expect("a valid setting");
    growth("`caused_by`, among 10 times the tasks", 10_000, |requests| {
        perfmark::clear();
        (0..requests).for_each(|_| nested(3));
        let trace = perfmark::dump();
        let roots: Vec<_> = trace.tasks().filter(|task| task.parent().is_none()).collect();
        time_once(|| roots.iter().for_each(|&root| _ = black_box(trace.caused_by(root).tasks().count())))
    });

    let folder = std::env::temp_dir().join(format!("perfmark-floors-{}", std::process::id()));
    std::fs::create_dir(&folder).expect("a writable folder");
    let files: Vec<PathBuf> = (0..1000).map(|number| folder.join(format!("{number}.perfmark"))).collect();
    for file in &files {
        perfmark::clear();
        (0..100).for_each(|_| ready());
        perfmark::dump().save(file).expect("a writable folder");
    }
    growth("joining a file, among 10 times as many", 100, |count| {
        time_once(|| {
            let trace = Trace::open_all(&files[..count]).expect("our own files");
            trace.write(Format::Perfmark, std::io::sink()).expect("a sink cannot fail");
        })
    });
    std::fs::remove_dir_all(folder).expect("the folder was made");
}
