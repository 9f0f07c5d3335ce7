#![deny(warnings)]
#![forbid(unsafe_code)]

use perfmark::{Link, traced};

#[traced(tag = "id")]
fn submit(id: u64) {
    let link = perfmark::link!();
    std::thread::spawn(move || work(id, link)).join().unwrap();
}

#[traced(tag = "id")]
fn work(id: u64, link: Link) {
    perfmark::link!(link);
}

fn main() {
    submit(7);
    assert_eq!(perfmark::is_enabled(), cfg!(feature = "record"));
}
