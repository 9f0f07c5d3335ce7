//! The `.perfmark` file: released versions keep opening, and no bytes harm the reader.

mod common;

use common::*;
use perfmark::{Error, ErrorKind, Format, Trace};

/// Each was written by the release that brought its format version. They are never regenerated.
const RELEASED: [(&[u8], &str); 4] = [
    (include_bytes!("files/v1-snapshot.perfmark"), include_str!("files/v1-snapshot.txt")),
    (include_bytes!("files/v1-black-box.perfmark"), include_str!("files/v1-black-box.txt")),
    (include_bytes!("files/v2-snapshot.perfmark"), include_str!("files/v2-snapshot.txt")),
    (include_bytes!("files/v2-black-box.perfmark"), include_str!("files/v2-black-box.txt")),
];

fn open(bytes: &[u8]) -> Result<Trace, Error> {
    let path = folder().join("test.perfmark");
    std::fs::write(&path, bytes).unwrap();
    Trace::open(path)
}

/// The data alone, without the wording of notices.
fn contents(trace: &Trace) -> String {
    let tasks = trace.tasks().map(|task| {
        let (parent, senders): (_, Vec<_>) =
            (task.parent().map(|parent| parent.name()), task.linked_from().map(|from| from.name()).collect());
        let times = [task.start(), task.duration(), task.busy()].map(|time| time.as_nanos());
        format!(
            "{task:?} {times:?} {} polls, line {}, on {:?} in {parent:?} from {senders:?}\n",
            task.polls(),
            task.site().line(),
            task.thread().name()
        )
    });
    let events = trace.events().map(|event| format!("{event:?} {:?}\n", event.time()));
    let counters = trace.counters().map(|point| format!("{} = {}\n", point.name(), point.value()));
    tasks.chain(events).chain(counters).chain([format!("{} lost\n", trace.lost_marks())]).collect()
}

fn use_every_way(trace: &Trace) {
    let narrowed =
        [trace.last(ms(1)), trace.tasks().next().map_or(trace.clone(), |task| trace.caused_by(task))];
    for trace in narrowed.iter().chain([trace]) {
        assert!(!format!("{trace}{}{}", trace.summary(), trace.stacks()).contains('\u{1b}'));
        for format in [Format::Json, Format::Pftrace, Format::Html, Format::Folded, Format::Perfmark] {
            trace.write(format, std::io::sink()).unwrap();
        }
    }
}

#[test]
fn files_of_every_version_open_whole() {
    for (bytes, expected) in RELEASED {
        let trace = open(bytes).unwrap();
        assert_eq!(contents(&trace), expected);
        let mut again = Vec::new();
        trace.write(Format::Perfmark, &mut again).unwrap();
        assert_eq!(contents(&open(&again).unwrap()), expected);
    }
}

/// One thread made 330 calls inside one task, and saved its ring after 100, 130 and 330 of them.
#[test]
fn overlapping_files_of_version_1_are_one_run() {
    let path = |number| format!("{}/tests/files/v1-overlap-{number}.perfmark", env!("CARGO_MANIFEST_DIR"));
    let steps = |trace: &Trace| -> Vec<u64> {
        trace.named("step").filter_map(|step| step.tag("n")?.as_u64()).collect()
    };
    let mut each_once: Vec<u64> =
        (1..=3).flat_map(|number| steps(&Trace::open(path(number)).unwrap())).collect();
    each_once.sort();
    each_once.dedup();
    for order in [[1, 2, 3, 3], [3, 1, 2, 1], [2, 3, 2, 1]] {
        let trace = Trace::open_all(order.map(path)).unwrap();
        assert_eq!(steps(&trace), each_once);
        assert_eq!(only(&trace, "waiting").polls(), 3);
        assert!(trace.named("step").all(|step| step.parent() == Some(only(&trace, "open"))));
        // A start, a tag and a stop. The lap may have left the stop of a call.
        assert!(trace.lost_marks().abs_diff(3 * (330 - each_once.len() as u64)) <= 2);
    }
}

#[test]
fn sections_and_marks_of_a_later_release_are_skipped_and_counted() {
    let (snapshot, expected) = RELEASED[2];
    let later_section = [&[0, 0, 99, 0, 0, 0, 0, 0][..], &16_u64.to_le_bytes(), &[7; 16]].concat();
    let (before_end, end) = snapshot.split_at(snapshot.len() - 16);
    let mut bytes = [before_end, &later_section, end].concat();
    reseal(&mut bytes);
    let trace = open(&bytes).unwrap();
    assert_eq!(contents(&trace), expected);
    assert_has(&trace.notices().join("\n"), "a newer perfmark is needed to read 1 section");

    // A ring has no checksum. The slot before a counter's value becomes a mark of a kind to come.
    let (black_box, expected) = RELEASED[3];
    let mut bytes = black_box.to_vec();
    let counter =
        (0..bytes.len() - 32).step_by(16).rfind(|&at| bytes[at] == 8 && bytes[at + 24] == 3).unwrap();
    bytes[counter] = 200;
    let trace = open(&bytes).unwrap();
    assert_eq!(contents(&trace), expected.replace("queue.len = 3\n", ""));
    assert_has(&trace.notices().join("\n"), "a newer perfmark is needed to read 1 mark");
}

#[test]
fn a_killed_stream_opens_with_its_totals() {
    // One thread made 700,000 calls inside one task. Only the last file of its folder is here.
    let trace = open(include_bytes!("files/v2-stream.perfmark")).unwrap();
    let summary = trace.summary();
    assert_eq!(["run", "step"].map(|name| summary.site(name).unwrap().calls), [1, 700_000]);
    assert_eq!(trace.named("step").count() as u64 + trace.lost_marks() / 2, 700_000);
    use_every_way(&trace);
}

#[test]
fn a_plain_call_takes_at_most_ten_bytes() {
    leaves(10_000);
    let mut bytes = Vec::new();
    mine().write(Format::Perfmark, &mut bytes).unwrap();
    assert!(bytes.len() <= 10 * 10_000, "{}", bytes.len());
}

#[test]
fn a_cut_file_gives_what_is_whole_and_says_so() {
    for (bytes, _) in RELEASED {
        let mut most_tasks = 0;
        for len in (0..bytes.len()).step_by(23) {
            match open(&bytes[..len]) {
                Ok(trace) => {
                    assert_has(&trace.notices().join("\n"), "cut short");
                    most_tasks = most_tasks.max(trace.tasks().count());
                    use_every_way(&trace);
                }
                Err(error) => assert!(len < 400 && error.kind() == ErrorKind::BadFile, "{len}: {error}"),
            }
        }
        assert!(most_tasks + 2 >= open(bytes).unwrap().tasks().count());
    }
}

#[test]
fn foreign_newer_and_damaged_files_name_the_cause() {
    let changed = |at: usize, byte: u8| {
        let mut bytes = RELEASED[0].0.to_vec();
        bytes[at] ^= byte;
        bytes
    };
    for (bytes, cause) in [
        (Vec::new(), "it is empty"),
        (b"{\"traceEvents\":[]}".to_vec(), "not a .perfmark file"),
        (changed(8, 8), "format version 9"),
        (changed(31, 0x7f), "damaged at byte 16"),
        (changed(RELEASED[0].0.len() - 40, 1), "fails its checksum"),
    ] {
        let error = open(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadFile);
        [cause, "test.perfmark"].into_iter().for_each(|part| assert_has(&error.to_string(), part));
    }
}

#[test]
fn mutated_files_open_or_are_refused_and_never_panic() {
    let (mut random, mut opened) = (Random(1), 0);
    for round in 0..2400 {
        let mut bytes = RELEASED[round % RELEASED.len()].0.to_vec();
        let used: Vec<usize> = (16..bytes.len() - 8).filter(|&at| bytes[at] != 0).collect();
        for _ in 0..=random.below(8) {
            let at = used[random.below(used.len() as u64) as usize];
            match random.below(4) {
                0 => bytes[at & !7..][..8].fill(0xff),
                1 => bytes[at & !7..][..8].fill(0),
                2 => bytes[at] = random.below(20) as u8,
                _ => bytes[at + random.below(8) as usize] ^= 1 << random.below(8),
            }
        }
        reseal(&mut bytes);
        match open(&bytes) {
            Ok(trace) => (use_every_way(&trace), opened += 1).0,
            Err(error) => assert_eq!(error.kind(), ErrorKind::BadFile, "{error}"),
        }
    }
    assert!(opened > 800, "{opened}");
}
