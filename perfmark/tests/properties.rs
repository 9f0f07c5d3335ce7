//! Seeded property tests of the ring, the walker and the file.

mod common;

use common::*;
use perfmark::raw::*;
use perfmark::{Format, Trace};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn check<S: Strategy>(strategy: S, test: impl Fn(S::Value)) {
    let config =
        Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    TestRunner::new(config)
        .run(&strategy, |value| {
            test(value);
            Ok(())
        })
        .unwrap();
}

#[derive(Clone, Debug)]
enum Step {
    Start(String),
    Stop,
    Event(String),
    Link(i64),
    Tag(String),
    Switch(bool),
    Clear,
}

fn step() -> impl Strategy<Value = Step> {
    let text = || (0_usize..70).prop_map(|len| "aé".repeat(len / 2));
    prop_oneof![
        60 => text().prop_map(Step::Start),
        60 => Just(Step::Stop),
        40 => text().prop_map(Step::Event),
        20 => (-4_i64..4).prop_map(|id| Step::Link(id | 1)),
        40 => text().prop_map(Step::Tag),
        6 => prop::bool::weighted(0.8).prop_map(Step::Switch),
        1 => Just(Step::Clear),
    ]
}

fn mark_of(step: &Step, generation: Generation, time: u64) -> Option<Mark<'static>> {
    Some(match step {
        Step::Start(name) => Mark::task_start(generation, time, &**name),
        Step::Stop => Mark::nameless_end(generation, time),
        Step::Event(name) => Mark::event(generation, time, &**name),
        Step::Link(id) => Mark::link_at(generation, time, *id),
        Step::Tag(text) => Mark::keyed_tag(generation, "key", text),
        Step::Switch(_) | Step::Clear => return None,
    })
}

#[test]
fn the_ring_holds_what_a_vec_would_less_the_overwritten() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        check(vec(step(), 0..400), |steps| {
            perfmark::set_enabled(true);
            let (recorder, mut model) = (OwnedRecorder::new("ring"), Vec::new());
            for (time, step) in (1..).zip(&steps) {
                match (step, Generation::current()) {
                    (Step::Switch(on), _) => _ = perfmark::set_enabled(*on),
                    (Step::Clear, _) => (perfmark::clear(), model.clear()).0,
                    (_, None) => continue,
                    (Step::Start(name), Some(g)) => recorder.start_at(g, Name::new(name), time),
                    (Step::Stop, Some(g)) => recorder.stop_at(g, None, time),
                    (Step::Event(name), Some(g)) => recorder.event_at(g, Name::new(name), time),
                    (Step::Link(id), Some(g)) => recorder.link_at(g, *id, time),
                    (Step::Tag(text), Some(g)) => {
                        recorder.attach_keyed_tag(g, "key", perfmark::Value::Text(text))
                    }
                }
                model.extend(Generation::current().and_then(|g| mark_of(step, g, time)));
            }
            let list = recorder.read().remove(0);
            let marks: Vec<_> = list.iter().collect();
            assert_eq!(marks.len() + list.lost_marks() as usize, model.len());
            let newest = marks
                .iter()
                .rev()
                .zip(model.iter().rev())
                .take_while(|(read, written)| read == written)
                .count();
            assert!(newest >= model.len().min(8), "only the last {newest} of {} are there", model.len());
            // Before those stand only open tasks and what belongs to them, in their order.
            let mut older = model[..model.len() - newest].iter();
            for mark in &marks[..marks.len() - newest] {
                assert!(
                    older.any(|written| written == mark) && mark.operation() != Operation::Event,
                    "{mark:?}"
                );
            }
        });
    });
}

#[derive(Default)]
struct Balance {
    open: Vec<Unmatched>,
    time: u64,
    true_starts: usize,
    true_ends: usize,
}

impl MarkListWalker for Balance {
    fn on_task_start(&mut self, mark: &Mark<'_>, unmatched: Unmatched) {
        assert!(mark.time().unwrap() >= std::mem::replace(&mut self.time, mark.time().unwrap()));
        self.true_starts += usize::from(!unmatched.start);
        self.open.push(unmatched);
    }
    fn on_task_end(&mut self, mark: &Mark<'_>, unmatched: Unmatched) {
        assert!(mark.time().unwrap() >= std::mem::replace(&mut self.time, mark.time().unwrap()));
        self.true_ends += usize::from(!unmatched.end);
        assert_eq!(self.open.pop(), Some(unmatched));
    }
    fn exit_mark_list(&mut self) {
        assert!(self.open.is_empty());
        self.time = 0;
    }
}

fn any_list() -> impl Strategy<Value = MarkList> {
    vec((step(), 1_u32..3, 0_u64..1000), 0..60).prop_map(|steps| {
        let marks = steps
            .iter()
            .filter_map(|(step, generation, time)| mark_of(step, Generation::new(*generation), *time));
        MarkList::builder("any").marks(marks).build()
    })
}

#[test]
fn any_list_walks_to_a_balanced_tree() {
    check(any_list(), |list| {
        let count = |operation| list.iter().filter(|mark| mark.operation() == operation).count();
        let mut balance = Balance::default();
        balance.walk(std::slice::from_ref(&list), 500);
        assert_eq!(
            (balance.true_starts, balance.true_ends),
            (count(Operation::TaskStart), count(Operation::TaskEnd))
        );
    });
}

fn reopened(trace: &Trace) -> Trace {
    let path = folder().join("again.perfmark");
    trace.save(&path).unwrap();
    Trace::open(path).unwrap()
}

fn description(trace: &Trace) -> String {
    let times: Vec<_> =
        trace.tasks().map(|task| (task.start(), task.duration(), task.self_time(), task.polls())).collect();
    format!("{trace}{}{times:?}", trace.summary())
}

#[test]
fn any_lists_export_and_survive_the_file() {
    check(vec(any_list(), 1..4), |lists| {
        let trace = Trace::from_mark_lists(lists);
        for task in trace.tasks() {
            let inside = |child: perfmark::Task<'_>| {
                child.start() >= task.start()
                    && child.start() + child.duration() <= task.start() + task.duration()
            };
            assert!(task.children().all(inside));
        }
        let mut json = Vec::new();
        trace.write(Format::Json, &mut json).unwrap();
        serde_json::from_slice::<serde_json::Value>(&json).unwrap();
        assert_eq!(description(&reopened(&trace)), description(&trace));
    });
}

/// Each task is tagged with its parent's number, so the tree can be checked whatever was lost.
fn grow(random: &mut Random, numbers: &mut u64, parent: u64, depth: u64) {
    *numbers += 1;
    let number = *numbers;
    let mut body = || {
        for _ in 0..random.below(if depth < 6 { 5 } else { 1 }) {
            grow(random, numbers, number, depth + 1);
        }
        perfmark::tag!(again = number);
    };
    if number.is_multiple_of(3) {
        let future = async { (futures_lite::future::yield_now().await, body()).1 };
        futures_lite::future::block_on(perfmark::task_async!("node", number, parent; future));
    } else {
        let _task = perfmark::task!("node", number, parent);
        body();
    }
}

#[test]
fn any_tree_keeps_its_parents_and_tags_through_laps() {
    isolated(&[("PERFMARK_BUFFER", "8k")], || {
        check(any::<u64>(), |seed| {
            perfmark::clear();
            grow(&mut Random(seed), &mut 0, 0, 0);
            let trace = perfmark::dump();
            for task in trace.tasks().filter(|task| !task.tags_are_lost()) {
                assert_eq!(task.tag("number").unwrap(), task.tag("again").unwrap(), "{trace}");
                let parent =
                    task.parent().map_or(Some(perfmark::Value::U64(0)), |parent| parent.tag("again"));
                let moved_on = task.polls() > 0 && trace.lost_marks() > 0 && task.parent().is_none();
                assert!(parent == task.tag("parent") || moved_on, "{task:?} in\n{trace}");
            }
            assert_eq!(description(&reopened(&trace)), description(&trace));
        });
    });
}
