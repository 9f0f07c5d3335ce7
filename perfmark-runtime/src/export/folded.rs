//! Folded stacks: `outer;inner NANOSECONDS`, one line for each stack.

use crate::chunk::Progress;
use crate::trace::flame::{self, Flame, Frame};
use crate::trace::{LOST_NAME, Trace, site_names};
use crate::vocabulary::human::Printable;
use std::io::{self, BufWriter, Write};

/// It takes no room when drawn, and no tool takes it for a space.
const ZERO_WIDTH_SPACE: &str = "\u{200b}";

pub fn write(trace: &Trace, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    let (Flame { sites, frames }, notices) = match trace.overview(false, progress)? {
        Some(overview) => (flame::of_totals(&overview), overview.notices(false)),
        None => (flame::of_tasks(trace), trace.stable_notices()),
    };
    let names: Vec<String> = site_names(&sites).iter().map(|name| frame_name(name)).collect();
    let name_of = |frame: &Frame| frame.site.map_or(LOST_NAME, |site| &names[site as usize]);
    let mut out = BufWriter::new(writer);
    // The format has no comments; a stack of no weight is the nearest thing.
    for notice in notices {
        writeln!(out, "(perfmark: {}) 0", notice.replace(';', ","))?;
    }
    for frame in &frames {
        let stack =
            std::iter::successors(Some(frame), |frame| frame.parent.map(|parent| &frames[parent as usize]));
        let mut stack: Vec<&str> = stack.map(name_of).collect();
        stack.reverse();
        writeln!(out, "{} {}", stack.join(";"), frame.self_time.0)?;
    }
    out.flush()
}

/// Tools read a second number at the end of a line as the other half of a differential graph, and skip
/// a line that starts with `# `.
pub fn frame_name(name: &str) -> String {
    let name = Printable(name).to_string().replace(';', ",");
    let last_word = name.trim_end().rsplit_once(char::is_whitespace).map(|(_, word)| word);
    let is_number = |word: &str| {
        word.trim_start_matches('+').chars().all(|letter| letter.is_ascii_digit() || letter == '.')
    };
    let after = if last_word.is_some_and(is_number) { ZERO_WIDTH_SPACE } else { "" };
    let before = if name == "#" || name.starts_with("# ") { ZERO_WIDTH_SPACE } else { "" };
    format!("{before}{name}{after}")
}
