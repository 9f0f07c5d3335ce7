//! Numbers and text for people.

use super::Nanos;
use std::fmt::{self, Write};

/// With three significant digits.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0 as f64;
        let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
        let Some((size, unit)) = units.into_iter().find(|&(size, _)| nanos >= size * 0.9995) else {
            return f.pad(&format!("{} ns", self.0));
        };
        let value = nanos / size;
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// A size as a setting takes it, in the largest unit that divides it.
pub fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let fitting = units.into_iter().find(|&(shift, _)| bytes.trailing_zeros() >= shift);
    let (shift, unit) = fitting.unwrap_or((0, "B"));
    format!("{}{unit}", bytes >> shift)
}

/// A size with three significant digits.
pub fn bytes(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let Some((shift, unit)) = units.into_iter().find(|&(shift, _)| bytes >> shift > 0) else {
        return format!("{bytes} B");
    };
    let value = bytes as f64 / (1_u64 << shift) as f64;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// `share` is 1 for the whole.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A count with commas.
pub fn count(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

/// A count and its noun, which has a plain plural.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Text that stays on its line and cannot steer a terminal.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| {
            let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if letter.is_control() || reorders {
                write!(f, "{}", letter.escape_default())
            } else {
                f.write_char(letter)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_round_up_into_the_next_unit() {
        let shown = [0, 999, 1000, 12_345, 99_960, 999_600, 5_000_000_000];
        let shown = shown.map(|nanos| super::Nanos(nanos).to_string());
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "100 µs", "1.00 ms", "5.00 s"]);
        assert_eq!(super::count(1_002_030), "1,002,030");
        assert_eq!([1023, 1536, 200 << 20].map(super::bytes), ["1023 B", "1.50 KiB", "200 MiB"]);
        assert_eq!([8 << 20, 1536 << 10, 5].map(super::size), ["8MiB", "1536KiB", "5B"]);
    }
}
