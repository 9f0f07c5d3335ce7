#![deny(warnings)]

use std::cell::Cell;

#[perfmark::traced(tags(count = count.replace(count.get() + 1)))]
fn counted(count: &Cell<u8>) {
    perfmark::event!("event", count = count.replace(count.get() + 1));
}

fn main() {
    let count = Cell::new(0);
    counted(&count);
    assert_eq!(count.get(), if cfg!(feature = "record") { 2 } else { 0 });
}
