//! What to set so that less is lost. It names only settings that would change something.

use super::Trace;
use crate::chunk::{Keeping, Track};
use crate::fold::{Cause, Loss};
use crate::vocabulary::{Interval, Nanos, human};

const LARGEST_BUFFER: u64 = 1 << 30;
/// A ring this large is advised for all of the trace. Past it, the advice is for a part.
const REASONABLE_BUFFER: u64 = 32 << 20;
const SLOT_BYTES: u64 = 16;

impl Trace {
    /// For some overwritten marks of one process: how long the trace is complete, and what would keep more.
    pub(super) fn advice(&self, losses: &[&Loss]) -> String {
        let Some(latest) = losses.iter().max_by_key(|loss| loss.time.until) else { return String::new() };
        let keeping = self.model.recordings[latest.recording].keeping;
        let shown = self.time_of_process(latest.recording);
        let complete = shown.until - latest.time.until;
        let mut clauses = Vec::new();
        let of_no_track =
            self.losses().filter(|loss| loss.recording == latest.recording && loss.track.is_none());
        let all_complete = of_no_track.map(|loss| shown.until - loss.time.until).fold(complete, Nanos::min);
        if !all_complete.is_zero() {
            clauses.push(format!("complete for the last {all_complete}"));
        }
        match self.needed_memory(losses, keeping) {
            _ if keeping.is_shortened => {}
            _ if keeping.is_stream => clauses.extend(self.why_stream_lacks(losses)),
            Some(memory) => {
                clauses.push(format!("{} needs PERFMARK_MEMORY={}", shown.length(), human::size(memory)));
            }
            None => {
                clauses.extend(self.needed_buffer(losses, shown, complete, keeping));
                if keeping.reads_all && !keeping.keeps_all {
                    clauses.push("PERFMARK_KEEP=all keeps the whole run".to_owned());
                }
            }
        }
        clauses.iter().map(|clause| format!("; {clause}")).collect()
    }

    /// A gap at a track's beginning is that of files that are gone. Any other was never written.
    fn why_stream_lacks(&self, losses: &[&Loss]) -> Vec<String> {
        let is_at_beginning = |loss: &&Loss| {
            let began = loss.track.map(|track| self.model.track(track).about.began.nanos);
            began.is_some_and(|began| loss.time.from <= self.model.shifts[loss.recording].apply(began))
        };
        let gone = "older files are not among these, or were deleted over PERFMARK_STREAM_SIZE";
        let behind = "writing fell behind or failed; a larger PERFMARK_MEMORY bridges longer delays";
        let reasons =
            [(losses.iter().any(is_at_beginning), gone), (!losses.iter().all(is_at_beginning), behind)];
        reasons.into_iter().filter(|&(applies, _)| applies).map(|(_, reason)| reason.to_owned()).collect()
    }

    /// The part of the trace's time in which one of its processes was recorded.
    fn time_of_process(&self, recording: usize) -> Interval {
        let (own, shown) = (self.model.times[recording], self.scope.time);
        let from = own.from.max(shown.from);
        Interval { from, until: own.until.min(shown.until).max(from) }
    }

    /// `None` unless it is the cap on memory that lost them.
    pub(super) fn needed_memory(&self, losses: &[&Loss], keeping: Keeping) -> Option<u64> {
        let recording = &self.model.recordings[losses.first()?.recording];
        if !(keeping.keeps_all && keeping.reads_all) {
            return None;
        }
        let kept: u64 = recording.tracks.iter().map(Track::slots).sum();
        let lost = losses.iter().map(|loss| slots_of(loss).0).fold(0, u64::saturating_add);
        let needed = keeping.memory.max(1 << 20) as f64 * (1.1 + 1.1 * lost as f64 / kept.max(1) as f64);
        (needed as u64).checked_next_power_of_two()
    }

    fn needed_buffer(
        &self,
        losses: &[&Loss],
        shown: Interval,
        complete: Nanos,
        keeping: Keeping,
    ) -> Option<String> {
        // A version 1 file does not say what its rings held, but they were no smaller than what is left.
        let in_force = losses.iter().map(|loss| slots_of(loss).1.saturating_mul(SLOT_BYTES)).min()?;
        let in_force =
            if keeping.buffer > 0 { keeping.buffer } else { in_force.checked_next_power_of_two()? };
        let buffer_for = |time: Nanos| {
            let last = Interval::since(shown.until - time);
            let slots = losses.iter().map(|loss| slots_since(loss, last)).fold(0.0, f64::max);
            ((slots * 1.05) as u64)
                .saturating_mul(SLOT_BYTES)
                .max(in_force.saturating_add(1))
                .checked_next_power_of_two()
        };
        let whole = shown.length();
        let part = round_up(Nanos(complete.0.saturating_mul(10)));
        let is_whole_in_reach =
            complete.is_zero() || whole <= part || buffer_for(whole)? <= REASONABLE_BUFFER;
        let (time, text) =
            if is_whole_in_reach { (whole, whole.to_string()) } else { (part, without_zeroes(part)) };
        let buffer = buffer_for(time).filter(|&buffer| buffer <= LARGEST_BUFFER)?;
        // What an ended thread leaves behind counts against the cap on memory.
        let has_ended =
            |loss: &&Loss| loss.track.is_some_and(|track| self.model.track(track).about.ended.is_some());
        let is_capped = !keeping.is_black_box && keeping.buffer > 0 && losses.iter().any(has_ended);
        let memory = (is_capped && buffer >= keeping.memory)
            .then(|| format!(" and PERFMARK_MEMORY={}", human::size(2 * buffer)));
        Some(format!("{text} needs PERFMARK_BUFFER={}{}", human::size(buffer), memory.unwrap_or_default()))
    }

    /// One line on how much of the run survives, if not all of it.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let counted = if self.stored_totals().is_some() { "; its totals have every call" } else { "" };
        Some(self.outline().say_what_is_kept()? + counted)
    }

    fn say_what_is_kept(&self) -> Option<String> {
        let lost = Some(self.lost_marks()).filter(|&lost| lost > 0)?;
        let kept: u64 = self.model.tracks.iter().map(|track| track.marks).sum();
        let to_limits: Vec<&Loss> =
            self.losses().filter(|loss| loss.is_overwritten() || loss.cause == Cause::Evicted).collect();
        let keeping = self.model.recordings.first()?.keeping;
        let advice = match self.needed_memory(&to_limits, keeping) {
            _ if to_limits.is_empty() || keeping.is_shortened => "the trace says why".to_owned(),
            Some(memory) => format!("raise PERFMARK_MEMORY to {} to keep more", human::size(memory)),
            None => "set PERFMARK_KEEP=all to keep more".to_owned(),
        };
        let run = self.model.time;
        let complete = run.until - to_limits.iter().map(|loss| loss.time.until).max().unwrap_or(run.from);
        let percent = (kept as f64 * 1000.0 / kept.saturating_add(lost) as f64).floor() / 10.0;
        Some(format!(
            "kept {percent}% of the marks, and all of the last {complete} of {}; {advice}",
            run.length()
        ))
    }
}

/// Those that were lost, and those that the track has had since.
fn slots_of(loss: &Loss) -> (u64, u64) {
    match loss.cause {
        Cause::Overwritten { slots, slots_after } => (slots, slots_after),
        _ => (loss.marks, 0),
    }
}

/// What a ring must hold to have all of a loss within `time`, if its marks came at an even pace.
fn slots_since(loss: &Loss, time: Interval) -> f64 {
    if loss.time.until <= time.from {
        return 0.0;
    }
    let (lost, after) = slots_of(loss);
    let share = if loss.time.from >= time.from {
        1.0
    } else {
        loss.time.shared_with(time).0 as f64 / loss.time.length().0 as f64
    };
    after as f64 + lost as f64 * share
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(time: Nanos) -> Nanos {
    let decade = 10_u64.pow(time.0.max(1).ilog10());
    let steps = [1, 2, 5, 10].map(|step| decade.saturating_mul(step));
    Nanos(steps.into_iter().find(|&step| step >= time.0).unwrap_or(u64::MAX))
}

fn without_zeroes(time: Nanos) -> String {
    time.to_string().replace(".00 ", " ").replace(".0 ", " ")
}
