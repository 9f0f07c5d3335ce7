//! Keeping a tag's formatter from harming the host: it may panic or recurse.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A `Display` may call traced code that has formatted tags of its own, this deep.
const NESTING_LIMIT: u8 = 3;

thread_local!(static NESTING: Cell<u8> = const { Cell::new(0) });

/// Runs a formatter. If it did not return, gives the text to record in its place.
pub fn contain(format: &mut dyn FnMut()) -> Option<&'static str> {
    let nesting = NESTING.get();
    if nesting == NESTING_LIMIT {
        return Some("<recursive>");
    }
    NESTING.set(nesting + 1);
    let result = catch_unwind(AssertUnwindSafe(format));
    NESTING.set(nesting);
    result.err().map(|_| "<panicked>")
}

pub fn is_formatting_tag() -> bool {
    NESTING.get() > 0
}
