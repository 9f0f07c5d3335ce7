//! Numbers and text for people.

use std::fmt::{self, Write};

/// A time with three significant digits.
pub fn time(nanos: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let Some((size, unit)) = units.into_iter().find(|&(size, _)| nanos as f64 >= size * 0.9995) else {
        return format!("{nanos} ns");
    };
    let value = nanos as f64 / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// A count with commas.
pub fn count(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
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
        let shown = [0, 999, 1000, 12_345, 99_960, 999_600, 5_000_000_000].map(super::time);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "100 µs", "1.00 ms", "5.00 s"]);
        assert_eq!(super::count(1_002_030), "1,002,030");
    }
}
