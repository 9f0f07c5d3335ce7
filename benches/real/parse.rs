//! The program that parses one pattern with both copies of `regex-syntax`, in turns.

use floors::turns::{Contender, take_turns};
use std::hint::black_box;

const PATTERN: &str = r"(?-u)^(?P<user>[a-z0-9._%+-]+)@(?:[a-z0-9-]+\.)+[a-z]{2,6}\s*(\d{1,3}|x*?)$";

fn main() {
    let traced = |_| drop(black_box(regex_perfmark::parse(black_box(PATTERN)).expect("a valid pattern")));
    let bare = |_| drop(black_box(regex_untouched::parse(black_box(PATTERN)).expect("a valid pattern")));
    traced(0);
    let trace = perfmark::dump();
    assert_eq!(trace.lost_marks(), 0);
    let calls = trace.tasks().count() as f64;
    let mut contenders = [Contender::floor(), Contender::new("bare", bare), Contender::new("traced", traced)];
    take_turns(&mut contenders, 50);
    let [floor, bare, traced] = contenders.map(|contender| contender.median());
    println!("regex-syntax, {calls} traced calls a parse: {:.2} floors more for each, at most 1.15", (traced - bare) / calls / floor);
}
