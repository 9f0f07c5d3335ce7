//! Run with and without `record`: both must accept the same programs, with the same messages.

#[test]
fn cases() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("fail/*.rs");
    cases.pass("pass/*.rs");
}
