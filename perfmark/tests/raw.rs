//! `perfmark::raw`: recorders, holders, lists and the walker.

mod common;

use common::*;
use perfmark::raw::*;
use perfmark::{Trace, Value};
use std::cell::Cell;
use std::sync::{Arc, Mutex};

const FIRST: Generation = Generation::new(1);
const SECOND: Generation = Generation::new(2);

fn list(name: &str, marks: impl IntoIterator<Item = Mark<'static>>) -> MarkList {
    MarkList::builder(name).marks(marks).build()
}

macro_rules! conformance {
    ($($module:ident: $recorder:expr;)*) => {$(mod $module {
        use super::*;

        #[test]
        fn every_operation_reads_back() {
            let (recorder, g) = ($recorder, FIRST);
            let names = [Name::new("plain"), Name::new("a").with_sub_name("b"), Name::new("c").with_tag("t", -3)];
            let mut expected = Vec::new();
            for name in names {
                recorder.start_at(g, name, 10);
                recorder.event_at(g, name, 11);
                recorder.stop_at(g, Some(name), 12);
                expected.extend([Mark::task_start(g, 10, name), Mark::event(g, 11, name), Mark::task_end(g, 12, name)]);
            }
            recorder.stop_at(SECOND, None, 13);
            recorder.link_at(g, -5, 14);
            recorder.attach_tag(g, Some("name"), None);
            recorder.attach_tag(SECOND, None, Some(4));
            expected.extend([Mark::nameless_end(SECOND, 13), Mark::link_at(g, 14, -5)]);
            expected.extend([Mark::tag(g, Some("name"), None), Mark::tag(SECOND, None, Some(4))]);
            for value in [Value::Text("text"), Value::I64(1), Value::Pair(1, -2)] {
                recorder.attach_keyed_tag(g, "key", value);
                expected.push(Mark::keyed_tag(g, "key", value));
            }
            assert_eq!(recorder.read()[0].iter().collect::<Vec<_>>(), expected);
        }

        #[test]
        fn untimed_operations_happen_now() {
            let (recorder, g) = ($recorder, Generation::current().unwrap());
            let before = Storage::now();
            recorder.start(g, "task".into());
            recorder.event(g, "event".into());
            recorder.link(g, 1);
            recorder.stop(g, None);
            // The counter's rate is good to 0.1%, and that error adds up since the start.
            let slack = 1_000_000 + (Storage::now() - Storage::initial_time()) / 1000;
            let (now, list) = (before - slack..Storage::now() + slack, recorder.read().remove(0));
            assert_eq!(list.iter().filter(|mark| now.contains(&mark.time().unwrap())).count(), 4);
            assert!(Storage::read().iter().any(|read| read.recorder_id() == list.recorder_id()));
            assert_eq!(Trace::from_mark_lists([list]).to_string(), "task\n  * event\n");
        }

        #[test]
        fn a_lap_keeps_the_newest_marks_and_the_open_task() {
            let (recorder, g) = ($recorder, FIRST);
            let written = recorder.max_marks().unwrap() as u64 * 3;
            recorder.start_at(g, "open".into(), 1);
            (0..written).for_each(|time| recorder.event_at(g, "e".into(), time + 2));
            let list = recorder.read().remove(0);
            assert_eq!(list.len() as u64 + list.lost_marks(), written + 1);
            assert_eq!(list.iter().next().unwrap(), Mark::task_start(g, 1, "open"));
            assert!(list.iter().skip(1).map(|mark| mark.time().unwrap()).eq(list.lost_marks() + 2..written + 2));
        }

        #[test]
        fn a_reset_forgets_what_came_before() {
            let recorder = $recorder;
            for reset in [MarkHolder::reset_for_all, MarkHolder::reset_for_thread] {
                recorder.event_at(FIRST, "old".into(), 1);
                reset(&recorder);
                recorder.event_at(FIRST, "new".into(), 2);
                let list = recorder.read().remove(0);
                assert_eq!((list.iter().collect::<Vec<_>>(), list.lost_marks()), (vec![Mark::event(FIRST, 2, "new")], 0));
            }
        }
    })*};
}

conformance! {
    thread: ThreadRecorder;
    owned: OwnedRecorder::new("owned");
    synchronized: SynchronizedRecorder::new("synchronized");
}

#[test]
fn an_owned_ring_is_one_track_on_any_thread_and_outlives_its_recorder() {
    let recorder = OwnedRecorder::new("fibre");
    recorder.start(FIRST, "moves".into());
    std::thread::spawn(move || recorder.stop(FIRST, None)).join().unwrap();
    assert_eq!(perfmark::dump().on_threads(|thread| thread.name() == "fibre").to_string(), "moves\n");
}

#[test]
fn threads_share_a_synchronized_ring() {
    let recorder = SynchronizedRecorder::new("shared");
    let record = || (0..2000).for_each(|_| recorder.event(FIRST, "event".into()));
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(record)));
    assert_eq!(recorder.read()[0].iter().filter(|mark| mark.name() == Some("event")).count(), 8000);
}

#[test]
fn raw_marks_nest_among_the_macros() {
    let outer = perfmark::task!("macro", id = 1);
    ThreadRecorder.start(FIRST, Name::new("raw").with_tag("t", 2));
    leaf();
    ThreadRecorder.stop(FIRST, None);
    ThreadRecorder.stop(FIRST, Some("stray".into()));
    leaf();
    drop(outer);
    assert_tree("macro id=1\n  raw tag=\"t\" id=2\n    leaf\n  stray [start lost]\n  leaf");
    let list = Storage::read_for_thread().unwrap();
    let tag = list.iter().nth(1).unwrap();
    assert_eq!(
        (tag.operation(), tag.key(), tag.value().unwrap()),
        (Operation::KeyedTag, Some("id"), Value::U64(1))
    );
}

#[test]
fn what_a_recorder_does_not_override_goes_to_one_hook() {
    struct Partial(Cell<u32>);
    impl MarkRecorder for Partial {
        fn start(&self, _: Generation, _: Name<'_>) {}
        fn unimplemented(&self) {
            self.0.set(self.0.get() + 1);
        }
    }
    let recorder = Partial(Cell::new(0));
    recorder.start(FIRST, "a".into());
    recorder.stop(FIRST, None);
    recorder.link(FIRST, 1);
    assert_eq!(recorder.0.get(), 2);
}

#[test]
fn a_users_holder_is_read_reset_and_held_weakly() {
    struct Holder(Mutex<Vec<MarkList>>);
    impl MarkHolder for Holder {
        fn read(&self) -> Vec<MarkList> {
            self.0.lock().unwrap().clone()
        }
        fn reset_for_all(&self) {
            self.0.lock().unwrap().clear();
        }
    }
    isolated(&[], || {
        let at = Storage::initial_time() + 5;
        let holder = Arc::new(Holder(Mutex::new(vec![list("own", [Mark::event(FIRST, at, "mine")])])));
        Storage::register(&holder);
        Storage::register(&holder);
        assert_eq!(perfmark::dump().events().map(|event| event.time().as_nanos()).collect::<Vec<_>>(), [5]);
        Storage::unregister(&holder);
        assert!(Storage::read().is_empty());
        Storage::register(&holder);
        perfmark::clear();
        assert!(holder.read().is_empty() && Arc::into_inner(holder).is_some() && Storage::read().is_empty());
    });
}

#[test]
fn each_switch_to_on_starts_a_generation() {
    isolated(&[], || {
        perfmark::event!("first");
        perfmark::set_enabled(false);
        assert_eq!(Generation::current(), None);
        perfmark::set_enabled(true);
        perfmark::event!("second");
        let list = Storage::read_for_thread().unwrap();
        assert_eq!(list.iter().map(|mark| mark.generation()).collect::<Vec<_>>(), [FIRST, SECOND]);
        Storage::reset_for_thread();
        assert!(Storage::read_for_thread().unwrap().is_empty());
    });
}

#[derive(Default)]
struct Log(Vec<String>);

impl MarkListWalker for Log {
    fn enter_generation(&mut self, generation: Generation) {
        self.0.push(format!("generation {}", generation.get()));
    }
    fn exit_generation(&mut self) {
        self.0.push("/generation".into());
    }
    fn enter_mark_list(&mut self, list: &MarkList) {
        self.0.push(format!("list {}", list.thread_name()));
    }
    fn exit_mark_list(&mut self) {
        self.0.push("/list".into());
    }
    fn on_task_start(&mut self, mark: &Mark<'_>, Unmatched { start, end, .. }: Unmatched) {
        self.0.push(format!("start {} {} {start} {end}", mark.name().unwrap(), mark.time().unwrap()));
    }
    fn on_task_end(&mut self, mark: &Mark<'_>, Unmatched { start, end, .. }: Unmatched) {
        self.0.push(format!("end {} {start} {end}", mark.time().unwrap()));
    }
    fn on_event(&mut self, mark: &Mark<'_>) {
        self.0.push(format!("event {}", mark.name().unwrap()));
    }
    fn on_attach_tag(&mut self, mark: &Mark<'_>) {
        self.0.push(format!("tag {}", mark.tag_id().unwrap()));
    }
    fn on_link(&mut self, mark: &Mark<'_>) {
        self.0.push(format!("link {}", mark.link_id().unwrap()));
    }
}

#[test]
fn the_walker_groups_by_generation_and_makes_up_what_is_missing() {
    let a = [
        Mark::event(FIRST, 5, "e"),
        Mark::task_end(FIRST, 10, "named"),
        Mark::nameless_end(FIRST, 20),
        Mark::task_start(SECOND, 30, "open"),
        Mark::tag(SECOND, None, Some(7)),
    ];
    let mut log = Log::default();
    log.walk(&[list("a", a), list("b", [Mark::link(FIRST, -1)])], 99);
    let expected = "
        generation 1
        list a
        start (unknown) 5 true false
        start named 5 true false
        event e
        end 10 true false
        end 20 true false
        /list
        list b
        link -1
        /list
        /generation
        generation 2
        list a
        start open 30 false true
        tag 7
        end 99 false true
        /list
        /generation
    ";
    assert_eq!(log.0.join("\n") + "\n", unindent(expected));
    assert_eq!(UNKNOWN_TASK_NAME, "(unknown)");
}

#[test]
fn lists_built_by_hand_are_linked_and_exported() {
    let task = |generation, name, at, link| {
        [
            Mark::task_start(generation, at, name),
            Mark::link(generation, link),
            Mark::nameless_end(generation, at + 1000),
        ]
    };
    let lists = [
        list("a", task(FIRST, "send", 2000, 1)),
        list("b", task(FIRST, "receive", 4000, -1)),
        list("c", task(SECOND, "too late", 6000, -1)),
    ];
    assert_eq!(Trace::from_mark_lists(lists.clone()).to_string(), "send\n  -> receive\ntoo late\n");

    let mut bytes = Vec::new();
    TraceEventWriter::new(lists).initial_time(500).write(&mut bytes).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    let starts = json["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "B");
    assert_eq!(starts.map(|event| event["ts"].as_f64().unwrap()).collect::<Vec<_>>(), [1.5, 3.5, 5.5]);
}
