//! Random programs, read once whole and once through small rings and overlapping snapshots. What the
//! lapped trace states as known equals the whole one, and each of its bounds holds.
//!
//! Both views are of one run: a dump has the history, and a snapshot has only the rings. On the OS
//! clock, they agree to the nanosecond.

mod common;

use common::program::Program;
use common::*;
use perfmark::{Outcome, Task, Trace};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

struct Run {
    whole: Trace,
    /// The last one is from the end of the run.
    snapshots: Vec<PathBuf>,
    random: Random,
}

/// Each run needs a process: the rate limit lets only ten snapshots through.
fn for_each_run(check: impl Fn(Run)) {
    // For a longer search, set SEEDS and FIRST_SEED.
    let seeds = std::env::var("SEEDS").map_or(if NATIVE { 60 } else { 4 }, |seeds| seeds.parse().unwrap());
    let first = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + seeds {
        let snapshots = format!("snapshots-{seed}");
        let variables = [
            ("SEED", &*seed.to_string()),
            ("PERFMARK_BUFFER", ["4k", "8k", "16k"][seed % 3]),
            ("PERFMARK_KEEP", "all"),
            ("PERFMARK_CLOCK", "os"),
            ("PERFMARK_SNAPSHOTS", &snapshots),
        ];
        isolated(&variables, || check(run(std::env::var("SEED").unwrap().parse().unwrap())));
        std::fs::remove_dir_all(folder().join(snapshots)).unwrap();
    }
}

fn run(seed: u64) -> Run {
    eprintln!("seed {seed}");
    let (sender, paths) = std::sync::mpsc::channel();
    perfmark::on_snapshot(move |snapshot| {
        _ = sender.send((snapshot.path().unwrap().to_owned(), snapshot.reason() == "now"));
    });
    let mut random = Random(!seed);
    let mut program = Program::new(seed, seed % 4 == 3);
    let mut snapshots = Vec::new();
    for _ in 0..2 + random.below(7) {
        let steps = [10, 60, 400][random.below(3) as usize];
        (0..random.below(steps)).for_each(|_| program.step());
        program.on_any_thread(|| perfmark::snapshot("now"));
        // Those of slow futures come first.
        for (path, is_by_hand) in &paths {
            snapshots.push(path);
            if is_by_hand {
                break;
            }
        }
    }
    let whole = perfmark::dump();
    assert_eq!(whole.lost_marks(), 0);
    std::mem::forget(program);
    Run { whole, snapshots, random }
}

fn end(task: Task<'_>) -> Duration {
    task.start() + task.duration()
}

fn has_ended(task: Task<'_>) -> bool {
    !matches!(task.outcome(), Outcome::Unfinished | Outcome::Unknown)
}

/// Finds each lapped task in the whole trace.
struct Truth<'a> {
    whole: &'a Trace,
    by_start: HashMap<(Duration, &'a str), Task<'a>>,
}

impl<'a> Truth<'a> {
    fn new(whole: &'a Trace) -> Self {
        Self { whole, by_start: whole.tasks().map(|task| ((task.start(), task.name()), task)).collect() }
    }

    /// `None` if too little is left of it to tell.
    fn of(&self, task: Task<'_>) -> Option<Task<'a>> {
        let found = if !task.start_is_lost() {
            self.by_start.get(&(task.start(), task.name())).copied()
        } else if has_ended(task) && task.name() != perfmark::raw::UNKNOWN_TASK_NAME {
            self.whole.tasks().find(|true_one| true_one.name() == task.name() && end(*true_one) == end(task))
        } else {
            return None;
        };
        Some(found.unwrap_or_else(|| panic!("{task:?} at {:?} never happened", task.start())))
    }

    fn check(&self, lapped: &Trace) {
        let mut met = HashSet::new();
        for task in lapped.tasks() {
            let Some(truth) = self.of(task) else { continue };
            assert!(met.insert((truth.start(), truth.name())), "{task:?} is there twice");
            check_figures(task, truth);
            self.check_relations(task, truth);
        }
        let summary = lapped.summary();
        let accounted =
            summary.sites().iter().map(|row| row.self_time).sum::<Duration>() + summary.lost_time();
        let roots = lapped.tasks().map(|task| task.self_time() + task.lost_time()).sum();
        assert!(accounted <= roots, "{summary}");
        assert!(accounted <= self.whole.summary().sites().iter().map(|row| row.self_time).sum(), "{summary}");
    }

    fn check_relations(&self, task: Task<'_>, truth: Task<'_>) {
        let tags: Vec<_> = truth.tags().collect();
        assert!(task.tags().all(|tag| tags.contains(&tag)), "{task:?} {truth:?}");
        assert!(task.tags().count() <= tags.len(), "{task:?} {truth:?}");
        if !task.tags_are_lost() {
            assert_eq!(task.tag("n"), truth.tag("n"));
        }
        let is_linked = matches!(task.name(), "closure" | "spawned");
        match task.parent() {
            // Its first poll may be lost. A slow future keeps its tags even then.
            _ if task.polls() > 0 && (task.tags_are_lost() || task.name() == "watched") => {}
            Some(parent) => {
                assert!(self.of(parent).is_none_or(|parent| Some(parent) == truth.parent()), "{task:?}")
            }
            None => assert!(is_linked || truth.parent().is_none(), "{task:?} lost {:?}", truth.parent()),
        }
        let senders: Vec<_> = truth.linked_from().collect();
        assert!(
            task.linked_from().filter_map(|from| self.of(from)).all(|from| senders.contains(&from)),
            "{task:?}"
        );
    }
}

/// It holds if the program stood still for the last snapshot. Otherwise a thread that lapped before it
/// was read goes on past the trace's other threads.
fn assert_no_phantoms(lapped: &Trace) {
    for task in lapped.tasks().filter(|task| task.outcome() == Outcome::Unfinished) {
        assert_eq!(end(task), lapped.end(), "{}", describe(task));
    }
}

fn check_figures(task: Task<'_>, truth: Task<'_>) {
    let both = format!("\n{}truly\n{}", describe(task), describe(truth));
    assert!(task.start() >= truth.start() && end(task) <= end(truth), "{both}");
    assert!(task.polls() <= truth.polls() && task.busy() <= truth.busy(), "{both}");
    assert!(task.self_time() <= truth.self_time(), "{both}");

    if has_ended(task) {
        assert_eq!((task.outcome(), end(task)), (truth.outcome(), end(truth)), "{both}");
    }
    if has_ended(task) && !task.start_is_lost() {
        assert_eq!((task.polls(), task.busy()), (truth.polls(), truth.busy()), "{both}");
        let rounding = Duration::from_nanos(task.polls());
        let unnamed = task.children().filter(|child| child.name() == perfmark::raw::UNKNOWN_TASK_NAME);
        let in_doubt = task.lost_time() + unnamed.map(|child| child.busy()).sum::<Duration>();
        assert!(truth.self_time() <= task.self_time() + in_doubt + rounding, "{both}");
    }
}

fn describe(task: Task<'_>) -> String {
    let times = [task.start(), task.duration(), task.busy(), task.self_time(), task.lost_time()];
    let parent = task.parent().map(|parent| parent.start());
    let senders: Vec<_> = task.linked_from().map(|from| from.start()).collect();
    format!("{task:?} {times:?} {} polls, in {parent:?} from {senders:?}\n", task.polls())
}

/// All that a trace says, but for its notices.
fn contents(trace: &Trace) -> String {
    let tasks = trace.tasks().map(describe);
    let events = trace.events().map(|event| format!("{event:?} {:?}\n", event.time()));
    tasks.chain(events).chain([format!("{} lost", trace.lost_marks())]).collect()
}

#[track_caller]
fn assert_same(one: &Trace, other: &Trace) {
    let [one, other] = [one, other].map(contents);
    let difference = one.lines().zip(other.lines()).find(|(a, b)| a != b);
    assert!(one == other, "{difference:#?}");
}

fn saved(trace: &Trace, name: &str) -> PathBuf {
    let path = folder().join(format!("{name}.perfmark"));
    trace.save(&path).unwrap();
    path
}

#[test]
fn what_a_lapped_trace_states_is_true() {
    for_each_run(|Run { whole, snapshots, .. }| {
        let truth = Truth::new(&whole);
        for (index, file) in snapshots.iter().enumerate() {
            let both = [Trace::open(file), Trace::open_all(&snapshots[..=index])].map(Result::unwrap);
            both.iter().for_each(|lapped| truth.check(lapped));
            if !notices(&both[0]).contains("watched took") {
                both.iter().for_each(assert_no_phantoms);
            }
        }
    });
}

#[test]
fn a_count_is_the_true_one_or_an_error() {
    for_each_run(|Run { whole, snapshots, .. }| {
        let truth = Truth::new(&whole);
        for lapped in
            [Trace::open(snapshots.last().unwrap()), Trace::open_all(&snapshots)].map(Result::unwrap)
        {
            for task in lapped.tasks().filter(|task| task.name() != "leaf") {
                if let (Ok(count), Some(true_one)) = (lapped.caused_by(task).count("leaf"), truth.of(task)) {
                    assert_eq!(count, whole.caused_by(true_one).named("leaf").count(), "{task:?}");
                }
            }
            // Its trace ends a moment earlier than the whole one.
            let later = whole.end() - lapped.end();
            for share in [0.01, 0.05, 0.3, 1.0] {
                let time = lapped.end().mul_f64(share);
                let count = lapped.last(time).count("leaf");
                assert!(count.is_err() || count.unwrap() == whole.last(time + later).named("leaf").count());
            }
        }
    });
}

#[test]
fn merging_is_a_union() {
    for_each_run(|Run { whole, snapshots, mut random }| {
        let all = Trace::open_all(&snapshots).unwrap();
        let mut shuffled = [&snapshots[..], &snapshots].concat();
        shuffled.sort_by_cached_key(|_| random.below(1000));
        let again = Trace::open_all(&shuffled).unwrap();
        assert_same(&again, &all);
        assert_eq!(again.notices(), all.notices());

        let (early, late) = snapshots.split_at(snapshots.len() / 2);
        let halves = [(early, "early"), (late, "late")]
            .map(|(half, name)| saved(&Trace::open_all(half).unwrap(), name));
        assert_same(&Trace::open_all(halves).unwrap(), &all);
        assert_same(&Trace::open_all([&snapshots[..], &[saved(&whole, "whole")]].concat()).unwrap(), &whole);

        let started: HashSet<Duration> = all.tasks().map(|task| task.start()).collect();
        for one in snapshots.iter().map(|file| Trace::open(file).unwrap()) {
            for task in one.tasks().filter(|task| !task.start_is_lost()) {
                assert!(started.contains(&task.start()), "{}", describe(task));
            }
        }
    });
}

#[test]
fn a_narrowed_trace_stays_true_in_a_file() {
    for_each_run(|Run { whole, snapshots, mut random }| {
        let truth = Truth::new(&whole);
        let all = Trace::open_all(&snapshots).unwrap();
        let threads: Vec<_> = all.threads().map(|thread| thread.id()).collect();
        let tasks: Vec<_> = all.tasks().filter(|task| task.name() != "leaf").collect();
        let mut parts =
            vec![all.last(all.end() / 3), all.on_threads(|thread| Some(&thread.id()) == threads.first())];
        parts.extend(
            (0..4)
                .filter_map(|_| tasks.get(random.below(tasks.len() as u64 + 1) as usize))
                .map(|&task| all.caused_by(task)),
        );
        for part in parts {
            let file = saved(&part, "part");
            let reopened = Trace::open(&file).unwrap();
            assert_eq!(reopened.lost_marks(), part.lost_marks());
            assert_eq!(reopened.tasks().count(), part.tasks().count());
            for task in reopened.tasks() {
                assert!(task.outcome() != Outcome::Unfinished || end(task) == all.end(), "{task:?}");
                truth.of(task).into_iter().for_each(|true_one| check_figures(task, true_one));
            }
            assert_same(&Trace::open_all([&file, &file]).unwrap(), &reopened);
            assert_same(&Trace::open_all([&snapshots[..], &[file]].concat()).unwrap(), &all);
        }
    });
}
