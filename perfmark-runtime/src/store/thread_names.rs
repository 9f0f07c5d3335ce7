//! What to call a thread. Rust and the system each have a name for it, and either may be the better one.

use crate::os::{self, Inherit, PerProcess};
use std::collections::HashSet;

/// So many of the system's names are remembered.
const REMEMBERED: usize = 1024;

/// The system's names of threads that Rust has named. On Linux a new thread starts with the name of the
/// one that made it, which says nothing about itself.
#[derive(Default)]
struct GivenByRust(HashSet<String>);

impl Inherit for GivenByRust {}

static GIVEN_BY_RUST: PerProcess<GivenByRust> = PerProcess::new();

pub fn choose(of_rust: String, of_system: &str) -> String {
    if of_system.is_empty() || os::is_name_at_launch(of_system) {
        return of_rust;
    }
    let GivenByRust(given) = &mut *GIVEN_BY_RUST.lock();
    // The system's may be cut short, even within a letter.
    if of_rust.starts_with(of_system.trim_end_matches(char::REPLACEMENT_CHARACTER)) {
        given.extend((given.len() < REMEMBERED).then(|| of_system.to_owned()));
        return of_rust;
    }
    if given.contains(of_system) { of_rust } else { of_system.to_owned() }
}
