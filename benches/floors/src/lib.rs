//! What the benchmarks share: the way of measuring, and the functions that are measured.

pub mod subjects;
pub mod turns;

/// A field of `/proc/self/status`, in bytes.
pub fn memory(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("the memory figures need Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("a known field");
    line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<f64>().expect("a number") * 1024.0
}
