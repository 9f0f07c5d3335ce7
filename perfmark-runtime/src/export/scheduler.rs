//! The scheduler's tracks, in either Perfetto format: when each thread had no CPU, and the cgroup's throttling.

use super::drain_if_full;
use super::streamed::{Args, Name, Output};
use super::timeline::Timeline;
use crate::chunk::SiteTable;
use crate::vocabulary::{ThreadState, Value};
use std::io::{self, Write};

pub fn write(
    timeline: &Timeline<'_>,
    process: usize,
    out: &mut impl Output,
    writer: &mut dyn Write,
) -> io::Result<()> {
    let (model, shown, sites) = (timeline.model, timeline.trace.scope.time, SiteTable::default());
    let named = |text: String| Name { label: None, text: Some(text.into()) };
    for thread in timeline.threads.iter().filter(|thread| thread.process == process) {
        let is_sampled = model.schedule(thread.track).is_some_and(|schedule| schedule.is_sampled);
        let manner = if is_sampled { ", sampled" } else { "" };
        let names = ThreadState::ALL
            .map(|state| named(format!("{}: {} {}{manner}", state.word(), thread.name, thread.tid)));
        for stretch in
            model.stretches(thread.track, shown).filter(|stretch| stretch.state != ThreadState::Running)
        {
            out.span(process, stretch.time, &names[stretch.state as usize], Args::of_notes(&[], &sites));
            drain_if_full(out.buffer(), writer)?;
        }
    }
    for (seen, amount) in model.throttles(process).filter(|(seen, _)| seen.touches(shown)) {
        let notes = [("perfmark_throttled_ns", Value::U64(amount.0))];
        out.span(process, seen, &named("cgroup throttled".into()), Args::of_notes(&notes, &sites));
    }
    Ok(())
}
