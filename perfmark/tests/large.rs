//! Traces that are too large for rows are saved and summed up straight from their chunks. A narrowed trace
//! always has rows, so that is what they are compared with.

mod common;

use common::figures::*;
use common::program::Program;
use common::*;
use perfmark::{Format, Trace, dump};
use serde_json::Value;
use std::collections::BTreeMap;
use std::time::Duration;

const WHOLE: [(&str, &str); 2] = [("PERFMARK_KEEP", "all"), ("PERFMARK_CLOCK", "os")];

fn large_run() -> Trace {
    let mut program = Program::new(11, false);
    for _ in 0..10 {
        (0..300).for_each(|_| program.step());
        program.on_any_thread(|| fillers(8500));
    }
    std::mem::forget(program);
    dump()
}

fn with_rows(trace: &Trace) -> Trace {
    trace.last(Duration::MAX)
}

/// Each slice and span with its thread, times, depth and arguments, and the number of all other events.
fn timeline(trace: &Trace) -> Vec<String> {
    let mut bytes = Vec::new();
    trace.write(Format::Json, &mut bytes).unwrap();
    let file: Value = serde_json::from_slice(&bytes).unwrap();
    let mut open: BTreeMap<String, Vec<&Value>> = BTreeMap::new();
    let mut others: BTreeMap<String, usize> = BTreeMap::new();
    let mut lines = Vec::new();
    for event in file["traceEvents"].as_array().unwrap() {
        let stack = open.entry(format!("{} {}", event["tid"], event["id2"])).or_default();
        match event["ph"].as_str().unwrap() {
            "B" | "b" => stack.push(event),
            phase @ ("E" | "e") => {
                let begin = stack.pop().unwrap();
                let mut args: BTreeMap<_, _> =
                    [begin, event].iter().filter_map(|half| half["args"].as_object()).flatten().collect();
                // With rows, a future's first poll has the tags of them all.
                if phase == "E"
                    && ["request", "wrapped", "watched", "spawned"].contains(&begin["name"].as_str().unwrap())
                {
                    args.clear();
                }
                let [thread, name, from, until] = [&begin["tid"], &begin["name"], &begin["ts"], &event["ts"]];
                lines.push(format!("{phase} {thread} {name} {from} {until} {} {args:?}", stack.len()));
            }
            // A thread that has only tags has no rows.
            "M" => {}
            "i" if event["name"] == "link" => {}
            phase => *others.entry(format!("{phase} {} {}", event["name"], event["args"])).or_default() += 1,
        }
    }
    assert!(open.values().all(Vec::is_empty));
    lines.extend(others.iter().map(|other| format!("{other:?}")));
    lines.sort();
    lines
}

#[test]
fn a_large_trace_is_saved_as_its_rows_would_be() {
    isolated(&WHOLE, || {
        let trace = large_run();
        let [streamed, of_rows] = [timeline(&trace), timeline(&with_rows(&trace))];
        assert_eq!(streamed.iter().zip(&of_rows).find(|(one, other)| one != other), None);
        assert!(streamed.len() == of_rows.len() && streamed.len() > 10_000);
        assert_eq!(stacks(&trace), stacks(&with_rows(&trace)));
    });
}

#[test]
fn a_receive_whose_send_is_forgotten_says_so() {
    isolated(&WHOLE, || {
        let links: Vec<_> = (0..250_000).map(|_| perfmark::link!()).collect();
        fillers(80_000);
        [links[0], links[249_999]].into_iter().for_each(|link| perfmark::link!(link));
        let mut file = Vec::new();
        dump().write(Format::Json, &mut file).unwrap();
        assert_eq!(String::from_utf8(file).unwrap().matches("not among the latest 100,000").count(), 1);
    });
}

#[test]
fn the_tags_of_pending_futures_are_held_only_up_to_a_limit() {
    #[perfmark::traced(tag = "text")]
    async fn waits(text: &str) {
        std::future::pending::<()>().await
    }
    isolated(&WHOLE, || {
        let text = "x".repeat(256);
        let mut futures: Vec<_> = (0..30_000).map(|_| Box::pin(waits(&text))).collect();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        futures.iter_mut().for_each(|future| _ = future.as_mut().poll(&mut context));
        fillers(60_000);
        let mut file = Vec::new();
        dump().write(Format::Json, &mut file).unwrap();
        let text = String::from_utf8(file).unwrap();
        let [given_up, kept] = ["\"unknown\"", "\"unfinished\""].map(|word| text.matches(word).count());
        assert!(given_up > 5000 && kept > 5000 && given_up + kept == 30_000, "{given_up} and {kept}");
    });
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn saving_takes_little_memory_beyond_the_history_and_clear_gives_that_back() {
    isolated(&[("PERFMARK_KEEP", "all")], || {
        let at_start = memory("VmRSS");
        leaves(3_000_000);
        let before = memory("VmRSS");
        let trace = dump();
        for format in [Format::Json, Format::Pftrace, Format::Folded, Format::Perfmark, Format::Html] {
            trace.write(format, std::io::sink()).unwrap();
            assert!(memory("VmHWM") - before < 64 << 20, "{format:?}: {}", memory("VmHWM") - before);
        }
        let held = memory("VmRSS");
        perfmark::clear();
        leaves(100_000);
        assert_eq!(stacks(&trace).len(), 1, "a trace keeps what it has");
        drop(trace);
        assert!(held - memory("VmRSS") > (before - at_start) * 3 / 4);
    });
}

#[cfg(feature = "cli")]
mod command {
    use super::*;
    use perfmark::task;

    fn run(arguments: &[&str]) -> Result<String, String> {
        let output =
            command(env!("CARGO_BIN_EXE_perfmark")).args(arguments).env("TZ", "XYZ-2").output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn summary(arguments: &[&str]) -> Value {
        serde_json::from_str(&run(&[&["summary", "--json"], arguments].concat()).unwrap()).unwrap()
    }

    fn figures(summary: &Value, keys: &[&str]) -> BTreeMap<String, Vec<Value>> {
        let rows = summary["sites"].as_array().unwrap().iter();
        rows.map(|row| (row["name"].to_string(), keys.iter().map(|&key| row[key].clone()).collect()))
            .collect()
    }

    #[test]
    fn it_sums_up_a_large_file_and_any_part_of_it() {
        isolated(&WHOLE, || large_run().save("run.perfmark").unwrap());
        let trace = Trace::open(folder().join("run.perfmark")).unwrap();
        let whole = summary(&["run.perfmark"]);
        assert_has(&whole["notices"].to_string(), "percentiles are good to 2%");
        let of_rows = trace.summary();
        let expected = of_rows.sites().iter().map(|row| {
            let times = [row.total, row.self_time, row.busy, row.max].map(|time| time.as_nanos() as u64);
            (
                format!("{:?}", row.name),
                [row.calls, row.partial, row.polls].into_iter().chain(times).map(Value::from).collect(),
            )
        });
        assert_eq!(
            figures(&whole, &["calls", "partial", "polls", "total_ns", "self_ns", "busy_ns", "max_ns"]),
            expected.collect()
        );

        // The first is still large, and the others are not.
        for (from, to) in [(0.01, 0.999), (0.3, 0.5), (0.9, 1.0)] {
            let [from, to] = [from, to].map(|share| trace.end().mul_f64(share));
            let part = summary(&[
                "run.perfmark",
                "--from",
                &format!("{}ns", from.as_nanos()),
                "--to",
                &format!("{}ns", to.as_nanos()),
            ]);
            let within = trace
                .named("leaf")
                .filter(|leaf| leaf.start() <= to && leaf.start() + leaf.duration() >= from);
            assert_eq!(
                (&figures(&part, &["calls"])["\"leaf\""][0], &part["lost_marks"]),
                (&within.count().into(), &0.into())
            );
        }
        assert_eq!(run(&["stacks", "run.perfmark"]).unwrap(), trace.stacks());
        let of_part = run(&["stacks", "run.perfmark", "--last", "1ms"]).unwrap();
        assert_has(&of_part, "is inside");
        assert_has(&of_part, "futures that were not polled in it are missing");
    }

    /// Two threads wait inside a task for the whole part, and one of them did something before.
    #[test]
    fn threads_without_a_mark_in_a_large_part_keep_their_tracks_and_their_time() {
        isolated(&WHOLE, || {
            let _main = task!("main");
            drop(task!("setup"));
            let (to_main, from_quiet) = std::sync::mpsc::channel();
            std::thread::spawn(move || {
                let _quiet = task!("quiet");
                to_main.send(()).unwrap();
                std::thread::sleep(Duration::MAX);
            });
            from_quiet.recv().unwrap();
            std::thread::sleep(ms(300));
            let busy = std::thread::spawn(|| {
                drop(task!("first"));
                fillers(90_000);
            });
            busy.join().unwrap();
            dump().save("run.perfmark").unwrap();
        });
        let trace = Trace::open(folder().join("run.perfmark")).unwrap();
        let from = trace.named("first").next().unwrap().start() - ms(1);
        let (length, from) = (trace.end() - from, format!("{}ns", from.as_nanos()));

        run(&["export", "run.perfmark", "--from", &from, "-o", "part.json"]).unwrap();
        let text = std::fs::read_to_string(folder().join("part.json")).unwrap();
        let file: Value = serde_json::from_str(&text).unwrap();
        let begins = file["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "B");
        let threads: BTreeMap<_, _> =
            begins.map(|event| (event["tid"].to_string(), &event["name"])).collect();
        assert_eq!(threads.len(), 3, "{threads:?}");
        let mut events = file["traceEvents"].as_array().unwrap().iter();
        let lost = events.find_map(|event| event["args"]["perfmark_lost_ns"].as_u64());
        assert!(lost <= Some(length.as_nanos() as u64), "{lost:?} of {length:?}");

        let part = summary(&["run.perfmark", "--from", &from]);
        let filler_times = || trace.events().map(|event| event.time());
        let untraced = filler_times().max().unwrap() - filler_times().min().unwrap();
        let told = Duration::from_nanos(part["untraced_ns"].as_u64().unwrap());
        assert!((untraced..length).contains(&told), "{told:?} for {untraced:?}");
    }

    #[test]
    fn a_part_that_begins_or_ends_in_a_gap_counts_its_marks() {
        isolated(&[("PERFMARK_CLOCK", "os")], || {
            let save = |name: &str| dump().save(format!("runs/{name}.perfmark")).unwrap();
            let make_large = || (0..60).for_each(|_| std::thread::spawn(|| fillers(1700)).join().unwrap());
            std::fs::create_dir("runs").unwrap();
            let _run = task!("run");
            make_large();
            drop(task!("last_known"));
            save("known");
            leaves(10_000);
            std::thread::sleep(ms(100));
            let _later = task!("later");
            leaves(100_000);
            make_large();
            save("rest");
        });
        let trace = Trace::open(folder().join("runs")).unwrap();
        assert!(trace.lost_marks() > 20_000);
        let known = only(&trace, "last_known").start();
        let in_gap = (known + only(&trace, "later").start()) / 2;
        let [known, in_gap] = [known, in_gap].map(|time| format!("{}ns", time.as_nanos()));
        let part = |flags: &[&str]| summary(&[&["runs"], flags].concat());
        let names = |part: &Value| figures(part, &[]).into_keys().collect::<String>().replace('"', " ");

        let [large, small] = [part(&["--to", &in_gap]), part(&["--from", &known, "--to", &in_gap])];
        assert_has(&large["notices"].to_string(), "percentiles are good to 2%");
        for part in [large, small] {
            assert!(part["lost_marks"].as_u64() >= Some(trace.lost_marks()), "{part}");
            assert_eq!(names(&part), " last_known  run ");
        }
        assert_eq!(part(&["--to", &known])["lost_marks"], 0);
        let rest = part(&["--from", &in_gap]);
        assert_has(&rest["notices"].to_string(), "percentiles are good to 2%");
        assert_eq!(
            (&rest["lost_marks"], names(&rest)),
            (&trace.lost_marks().into(), " later  leaf  run ".into())
        );
    }

    #[test]
    fn any_part_of_overlapping_dumps_has_its_calls() {
        isolated(&[("PERFMARK_CLOCK", "os"), ("PERFMARK_BUFFER", "4MiB")], || {
            std::fs::create_dir("runs").unwrap();
            for number in 0..9 {
                (0..100).for_each(|_| {
                    fillers(if number % 3 == 2 { 150 } else { 100 });
                    leaf();
                });
                dump().save(format!("runs/{number}.perfmark")).unwrap();
            }
        });
        let trace = Trace::open(folder().join("runs")).unwrap();
        let starts: Vec<Duration> = trace.named("leaf").map(|leaf| leaf.start()).collect();
        for first in (0..starts.len() - 60).step_by(97) {
            let [from, to] = [first, first + 60].map(|index| format!("{}ns", starts[index].as_nanos()));
            let part = summary(&["runs", "--from", &from, "--to", &to]);
            assert_eq!(figures(&part, &["calls"])["\"leaf\""], [61], "from {first}");
        }
    }

    #[test]
    fn a_damaged_chunk_head_never_moves_the_edge_of_a_part() {
        isolated(&WHOLE, || {
            (0..85).for_each(|_| {
                fillers(1000);
                leaf();
            });
            dump().save("run.perfmark").unwrap();
        });
        let (file, bad_file) = (folder().join("run.perfmark"), folder().join("bad.perfmark"));
        let to = format!("{}ns", (Trace::open(&file).unwrap().end() * 3 / 4).as_nanos());
        let expected = figures(&summary(&["run.perfmark", "--to", &to]), &["calls"]);

        // A search by halves begins with the middle chunk. The numbers of its head have 7 bits in a byte.
        let bytes = std::fs::read(file).unwrap();
        let payloads = chunk_payloads(&bytes);
        let head = payloads[payloads.len() / 2];
        let last_bytes_of_numbers = (head..).filter(|&at| bytes[at] < 128).take(9);
        for at in last_bytes_of_numbers {
            let mut damaged = bytes.clone();
            damaged[at] ^= 64;
            std::fs::write(&bad_file, damaged).unwrap();
            match run(&["summary", "--json", "bad.perfmark", "--to", &to]) {
                Ok(text) => assert_eq!(figures(&serde_json::from_str(&text).unwrap(), &["calls"]), expected),
                Err(error) => assert_has(&error, "damaged"),
            }
        }
    }

    /// Where those of a file's chunks begin.
    fn chunk_payloads(file: &[u8]) -> Vec<usize> {
        let (mut at, mut payloads) = (16, Vec::new());
        while let Some(header) = file.get(at..at + 16) {
            payloads.extend((header[2] == 9).then_some(at + 16));
            at += 16 + u64::from_le_bytes(header[8..].try_into().unwrap()) as usize;
        }
        payloads
    }

    #[test]
    fn list_has_each_incident_once_when_a_file_is_skipped() {
        isolated(&[WHOLE[0], WHOLE[1], ("PERFMARK_SNAPSHOTS", "runs")], || {
            fillers(60_000);
            perfmark::snapshot("the reason");
            eventually(|| Trace::open("runs").ok());
            ["runs/copy.perfmark", "runs/bad.perfmark"].into_iter().for_each(|name| {
                fillers(1000);
                dump().save(name).unwrap();
            });
        });
        let file = folder().join("runs/bad.perfmark");
        let mut bytes = std::fs::read(&file).unwrap();
        let at = chunk_payloads(&bytes).pop().unwrap() + 200;
        bytes[at] ^= 1;
        std::fs::write(file, bytes).unwrap();
        let output = command(env!("CARGO_BIN_EXE_perfmark")).args(["list", "runs"]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().matches("the reason").count(), 1);
        assert_has(&String::from_utf8(output.stderr).unwrap(), "a file is skipped: cannot open runs/bad");
    }

    #[test]
    fn it_refuses_a_part_whose_marks_are_gone() {
        isolated(&[], || {
            let _run = perfmark::task!("run");
            leaves(50_000);
            std::thread::sleep(ms(50));
            leaves(50_000);
            dump().save("run.perfmark").unwrap();
        });
        let refusal = run(&["summary", "run.perfmark", "--to", "40ms"]).unwrap_err();
        assert_has(&refusal, "--to is before the oldest marks that are left");
    }

    #[test]
    fn a_damaged_chunk_is_found_when_it_is_read() {
        isolated(&WHOLE, || {
            std::fs::create_dir("runs").unwrap();
            leaves(5);
            dump().save("runs/good.perfmark").unwrap();
            fillers(85_000);
            dump().save("runs/bad.perfmark").unwrap();
        });
        let file = folder().join("runs/bad.perfmark");
        let mut bytes = std::fs::read(&file).unwrap();
        let middle = bytes.len() / 2;
        let at = middle + bytes[middle..].windows(8).position(|run| run == b"xxxxxxxx").unwrap();
        bytes[at] ^= 1;
        std::fs::write(file, bytes).unwrap();
        assert_has(
            &run(&["export", "runs/bad.perfmark", "-o", "out.pftrace"]).unwrap_err(),
            "fails its checksum",
        );
        assert!(!folder().join("out.pftrace").exists());
        assert_has(&run(&["summary", "runs"]).unwrap(), "a file is skipped: cannot open runs/bad.perfmark");
        assert!(
            run(&["summary", "runs/bad.perfmark", "--last", "1us"]).is_ok(),
            "it reads only what it needs"
        );
    }

    #[test]
    fn times_on_the_clock_are_local_unless_they_say_otherwise() {
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap();
        isolated(&[("PERFMARK_OUT", "run.perfmark")], || {
            drop(task!("before"));
            std::thread::sleep(ms(100));
            std::fs::write("between", now().as_millis().to_string()).unwrap();
            std::thread::sleep(ms(100));
            drop(task!("after"));
        });
        let millis: u64 = std::fs::read_to_string(folder().join("between")).unwrap().parse().unwrap();
        let utc = humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + ms(millis)).to_string();
        let local =
            humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + ms(millis + 7_200_000)).to_string();
        let local = local.trim_end_matches('Z');
        let in_zone = utc.replace('Z', "[UTC]");
        for time in [&utc, &in_zone, local, &local.replace('T', " "), &local[11..], &format!("{local}+02:00")]
        {
            let names =
                |flag| figures(&summary(&["run.perfmark", flag, time]), &[]).into_keys().collect::<String>();
            assert_eq!([names("--to"), names("--from")], ["\"before\"", "\"after\""], "{time}");
        }
        assert_has(
            &run(&["summary", "run.perfmark", "--from", "5h"]).unwrap_err(),
            "after the trace's end; it runs from",
        );
        assert_has(&run(&["summary", "run.perfmark", "--from", "90"]).unwrap_err(), "such as 90s");
    }
}
