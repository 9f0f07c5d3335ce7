//! `cargo perfmark` on published programs: the slowdown of each of its first three runs, and with `--perf`, the last
//! run's top functions beside `perf record`'s. Name programs as arguments to run only those. It takes the command
//! from the `PATH`.

mod perf;
mod project;
mod workloads;

use project::Project;
use std::process::Command;
use workloads::{PROGRAMS, Program};

const RUNS: usize = 3;
const TURNS: usize = 7;

fn main() {
    let mut names: Vec<String> = std::env::args().skip(1).collect();
    let compares = names.extract_if(.., |name| name == "--perf").count() > 0;
    let known = PROGRAMS.each_ref().map(|program| program.package);
    assert!(names.iter().all(|name| known.contains(&&**name)), "the programs are {known:?}");
    for program in
        PROGRAMS.iter().filter(|program| names.is_empty() || names.iter().any(|own| own == program.package))
    {
        let project = Project::fetch(program);
        let untouched = project.build_untouched();
        let expected = (program.run)(&mut Command::new(&untouched)).result;
        for run in 1..=RUNS {
            assert_eq!(
                (program.run)(&mut project.cargo_perfmark(run == 1)).result,
                expected,
                "the result changed"
            );
            let summary = project.last_summary();
            assert!(summary.site(program.function).is_some(), "{} is missing: {summary}", program.function);
            let estimate = summary.overhead().expect("a measured cost").share * 100.0;
            let (sites, slowdown) = (summary.sites().len(), slowdown(program, &project));
            println!(
                "{}, run {run}: {slowdown:.2} times as long as untouched; {sites} sites ran; an estimated {estimate:.1}%",
                program.package
            );
        }
        if compares {
            perf::compare(program, &project);
        }
    }
}

/// The median ratio of the two builds, which take turns. Cargo and the report are no part of it; saving is.
fn slowdown(program: &Program, project: &Project) -> f64 {
    let untouched = project.build_untouched();
    let mut ratios = [(); TURNS].map(|()| {
        let plain = (program.run)(&mut Command::new(&untouched)).time;
        (program.run)(&mut project.traced_program()).time.div_duration_f64(plain)
    });
    ratios.sort_by(f64::total_cmp);
    ratios[TURNS / 2]
}
