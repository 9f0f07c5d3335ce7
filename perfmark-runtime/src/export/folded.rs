//! Folded stacks: `outer;inner NANOSECONDS`, one line for each stack.

use super::flame;
use crate::Trace;
use crate::trace::human::Printable;
use std::io::{self, BufWriter, Write};

pub fn write(trace: &Trace, writer: &mut dyn Write) -> io::Result<()> {
    let frame_text = |name: &str| Printable(name).to_string().replace(';', ",");
    let names: Vec<String> = trace.site_names().iter().map(|name| frame_text(name)).collect();
    let (frames, mut out) = (flame::frames(trace), BufWriter::new(writer));
    // The format has no comments; a stack of no weight is the nearest thing.
    for notice in trace.notices() {
        writeln!(out, "(perfmark: {}) 0", frame_text(&notice))?;
    }
    for frame in &frames {
        let stack =
            std::iter::successors(Some(frame), |frame| frame.parent.map(|parent| &frames[parent as usize]));
        let mut stack: Vec<&str> = stack.map(|frame| names[frame.site as usize].as_str()).collect();
        stack.reverse();
        writeln!(out, "{} {}", stack.join(";"), frame.self_time)?;
    }
    out.flush()
}
