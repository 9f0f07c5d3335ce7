//! Saving files: whole or not at all, and valid whatever is in them.

mod common;

use common::*;
use perfmark::{ErrorKind, Format, task};
use serde_json::{Value, json};
use std::fs;
use std::io::Read;

fn events(bytes: &[u8]) -> Vec<Value> {
    serde_json::from_slice::<Value>(bytes).unwrap()["traceEvents"].as_array().unwrap().clone()
}

fn saved(name: &str) -> Vec<u8> {
    mine().save(folder().join(name)).unwrap();
    fs::read(folder().join(name)).unwrap()
}

#[test]
fn an_empty_trace_is_strict_json_that_says_why() {
    let notice = events(&saved("empty.json")).pop().unwrap();
    assert_has(notice["name"].as_str().unwrap(), "perfmark: the trace is empty");
}

#[test]
fn gzip_holds_the_same_json() {
    leaves(3);
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&saved("trace.JSON.gz")[..]).read_to_end(&mut unpacked).unwrap();
    let phases = events(&unpacked).into_iter().filter(|event| event["name"] == "leaf");
    assert_eq!(phases.map(|event| event["ph"].as_str().unwrap().to_owned()).collect::<String>(), "BEBEBE");
}

#[test]
fn large_numbers_odd_floats_and_bad_strings_survive() {
    let text = "q\"\\\u{1}\n</script>\\";
    drop(task!("odd", max = u64::MAX, over = (1_u64 << 53) + 1, exact = 1_u64 << 53, nan = f64::NAN, text));
    let start = events(&saved("odd.json")).into_iter().find(|event| event["name"] == "odd").unwrap();
    let expected = json!({
        "max": "18446744073709551615", "over": "9007199254740993", "exact": 1_u64 << 53, "nan": "NaN", "text": text,
        "perfmark_source": format!("{}:{}", file!(), only(&mine(), "odd").site().line()),
    });
    assert_eq!(start["args"], expected);
    assert!(start["ts"].as_f64().unwrap() < 600e6 && (1..1 << 31).contains(&start["tid"].as_i64().unwrap()));
    assert!(!String::from_utf8(saved("odd.html")).unwrap().contains("q\""));
}

#[test]
fn errors_name_the_path_and_the_cause() {
    let missing = mine().save(folder().join("no folder/t.json")).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Io);
    ["t.json", "os error"].into_iter().for_each(|part| assert_has(&missing.to_string(), part));
    let unknown = mine().save(folder().join("t.txt")).unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::UnknownFormat);
    assert_has(&unknown.to_string(), ".pftrace");
    assert!(files_in("").is_empty());
    assert_eq!(mine().write(Format::Html, &mut [0; 10][..]).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_failed_save_leaves_the_older_file_alone() {
    isolated(&[], || {
        let older = saved("trace.json");
        leaves(10_000);
        // SAFETY: the argument is a valid limit.
        unsafe {
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 200_000, rlim_max: 200_000 })
        };
        assert_has(&mine().save("trace.json").unwrap_err().to_string(), "too large");
        assert_eq!((fs::read("trace.json").unwrap(), files_in("").len()), (older, 1));
    });
}

#[test]
fn view_is_named_after_the_test_and_overwrites_nothing() {
    leaf();
    let pages = [(); 2].map(|()| mine().view().unwrap());
    assert_ne!(pages[0], pages[1]);
    for page in pages {
        assert_has(&page.to_string_lossy(), "view_is_named_after_the_test");
        assert!(fs::read_to_string(&page).unwrap().starts_with("<!doctype html>"));
        fs::remove_file(page).unwrap();
    }
}
