//! Run with and without `record`: both must accept the same programs, with the same messages.

#[test]
fn cases() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("fail/*.rs");
    // The errors are the same, but a recording build adds a note.
    cases.compile_fail(if cfg!(feature = "record") {
        "by_mode/recording.rs"
    } else {
        "by_mode/unrecorded.rs"
    });
    cases.pass("pass/*.rs");
}
