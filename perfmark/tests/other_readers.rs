//! Our files, as other tools read them.

mod common;

use common::*;
use futures_lite::future::{block_on, yield_now};
use perfmark::{Format, Trace, tag, task, task_async};
use serde_json::Value;

fn written(trace: &Trace, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    trace.write(format, &mut bytes).unwrap();
    bytes
}

#[test]
fn inferno_draws_every_frame_and_the_lost_time() {
    let parent = task!("parent");
    drop((task!("early"), spin(ms(5))));
    leaves(20_000);
    drop((task!("shard 7"), spin(ms(2))));
    drop((task!("ratio 0.5"), spin(ms(2))));
    drop(parent);

    let trace = mine();
    let mut svg = Vec::new();
    let mut options = inferno::flamegraph::Options::default();
    options.min_width = 0.0;
    inferno::flamegraph::from_reader(&mut options, &written(&trace, Format::Folded)[..], &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap().replace(['\u{200b}', ','], "");
    let samples = |name: &str| -> u128 {
        let (_, rest) = svg.split_once(&format!("<title>{name} (")).unwrap_or_else(|| panic!("no {name}"));
        rest.split(' ').next().unwrap().parse().unwrap()
    };
    assert_eq!(samples("(lost)"), trace.summary().lost_time().as_nanos());
    assert_eq!(samples("parent"), only(&trace, "parent").duration().as_nanos());
    for name in ["shard 7", "ratio 0.5"] {
        assert_eq!(samples(name), only(&trace, name).duration().as_nanos());
    }
}

/// Firefox Profiler needs both of these.
#[test]
fn json_ends_are_named_and_no_argument_is_called_data() {
    drop(task!("call", data = "text"));
    let json: Value = serde_json::from_slice(&written(&mine(), Format::Json)).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    assert!(events.iter().all(|event| event["name"].is_string() && event["args"]["data"].is_null()));
    assert!(events.iter().any(|event| event["args"]["data_"] == "text"));
}

#[test]
fn a_future_that_tags_each_poll_takes_room_in_proportion() {
    let sizes = |polls: u32| {
        let record = || {
            block_on(task_async!("connection"; async {
                for bytes in 0..polls {
                    tag!(bytes);
                    yield_now().await;
                }
            }));
            [Format::Json, Format::Pftrace, Format::Html, Format::Perfmark]
                .map(|format| written(&mine(), format).len())
        };
        std::thread::scope(|scope| scope.spawn(record).join().unwrap())
    };
    for (short, long) in sizes(200).into_iter().zip(sizes(2000)) {
        assert!(long < 11 * short, "{short} {long}");
    }
}

#[test]
#[ignore = "needs Chromium, and `npm install` in perfmark-runtime/viewer"]
fn speedscope_closes_every_slice() {
    let _open = task!("open");
    for id in 0..3 {
        drop((task!("outer", id), leaves(2)));
    }
    block_on(task_async!("future"; yield_now()));
    mine().save(folder().join("trace.json")).unwrap();
    run_browser_tests("speedscope.test.js");
}
