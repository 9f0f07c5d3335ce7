//! The manual's table of other crates' attributes, held against real builds.
#![cfg(target_os = "linux")]

mod common;

use common::*;

const DEPENDENCIES: &str = "enum_dispatch = '0.3'\nmaybe-async = '0.2'\nmockall = '0.15'
rstest = { version = '0.29', default-features = false }\ntest-case = '3'\nwasm-bindgen = '0.2'";

const TAGGED: &str = "#[perfmark::traced(tag = \"id\")]";
const PLAIN: &str = "#[perfmark::traced]";

/// The row's name, the two attributes, and a test in which `BOTH` stands for them.
const CASES: [(&str, &str, &str, &str); 7] = [
    ("rstest", TAGGED, "#[rstest::rstest] #[case(7)]", "BOTH fn work(#[case] id: u8) { check(); }"),
    ("test-case", TAGGED, "#[test_case::test_case(7)]", "BOTH fn work(id: u8) { check(); }"),
    (
        "wasm-bindgen, on a function",
        TAGGED,
        "#[wasm_bindgen::prelude::wasm_bindgen]",
        "BOTH pub fn work(id: u8) {} #[test] fn run() { work(7); check(); }",
    ),
    (
        "wasm-bindgen, on an `impl`",
        PLAIN,
        "#[wasm_bindgen]",
        "use wasm_bindgen::prelude::*; #[wasm_bindgen] pub struct Job; BOTH impl Job { pub fn work(&self) {} }
        #[test] fn run() { Job.work(); check(); }",
    ),
    (
        "maybe-async",
        TAGGED,
        "#[maybe_async::must_be_sync]",
        "BOTH async fn work(id: u8) -> u8 { id } #[test] fn run() { assert_eq!(work(7), 7); check(); }",
    ),
    (
        "enum_dispatch",
        PLAIN,
        "#[enum_dispatch::enum_dispatch]",
        "BOTH trait Job { fn work(&self) {} } struct One; impl Job for One {}
        #[enum_dispatch::enum_dispatch(Job)] enum Any { One } #[test] fn run() { Any::from(One).work(); check(); }",
    ),
    (
        "mockall",
        PLAIN,
        "#[mockall::automock]",
        "struct Job; BOTH impl Job { fn work(&self) {} } #[test] fn run() { Job.work(); check(); }",
    ),
];

/// The errors, if it does not compile. One that compiles must record.
fn errors_of(source: &str) -> Option<String> {
    let check =
        r#"fn check() { assert!(perfmark::dump().named("work").count() > 0); println!("recorded"); }"#;
    program("neighbours", DEPENDENCIES, &format!("{source} {check} fn main() {{}}"));
    let build = cargo("neighbours", "test --no-run").output().unwrap();
    if !build.status.success() {
        return Some(String::from_utf8(build.stderr).unwrap());
    }
    assert!(stdout(&mut cargo("neighbours", "test -- --nocapture")).contains("recorded"));
    None
}

#[test]
#[ignore = "slow"]
fn the_table_says_which_order_works() {
    let manual = include_str!("../../docs/attribute.md");
    for (name, ours, theirs, source) in CASES {
        let row = manual.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap();
        for (cell, both) in row.split(" | ").skip(1).zip([[ours, theirs], [theirs, ours]]) {
            let errors = errors_of(&source.replace("BOTH", &both.join(" ")));
            assert_eq!(errors.is_none(), cell == "works", "{both:?}: {errors:?}");
            if cell == "no tags" {
                assert!(errors.unwrap().contains("put `#[traced]` first"));
            }
        }
    }
    let mocked = errors_of(&CASES[6].3.replace("BOTH", &format!("#[mockall::automock] {PLAIN}")));
    assert!(mocked.unwrap().contains("mockall copies attributes"));
}
