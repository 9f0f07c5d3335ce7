//! The payload of the section that has the scheduler's switches.

use super::fields::{Decoder, Encoder};
use crate::chunk::{Causes, Schedule, Switch, Throttle};
use crate::vocabulary::{Anchor, ThreadState, TrackId};

/// A switch has its state in the low bits of its nanoseconds.
const STATE_BITS: u32 = 2;
const NOT_KNOWN: u64 = 3;

pub fn encode(causes: &Causes) -> Vec<u8> {
    let mut out = Encoder::default();
    out.text(causes.shortfall.as_deref().unwrap_or_default());
    out.list(&causes.throttles, |out, Throttle { between, amount }| {
        out.anchor(between[0]).anchor(between[1]).numbers(&[amount.0]);
    });
    out.list(&Vec::from_iter(&causes.schedules), |out, (track, schedule)| {
        out.numbers(&[track.0]).flags(&[schedule.is_sampled]).list(
            &schedule.switches,
            |out, Switch { at, state }| {
                out.numbers(&[
                    at.ticks.0,
                    at.nanos.0 << STATE_BITS | state.map_or(NOT_KNOWN, |state| state as u64),
                ]);
            },
        );
    });
    out.0
}

pub fn decode(input: &mut Decoder<'_>) -> Option<Causes> {
    let shortfall = Some(input.text(usize::MAX)?).filter(|why| !why.is_empty());
    let throttles = input.list(|input| {
        Some(Throttle { between: [input.anchor()?, input.anchor()?], amount: input.nanos()? })
    })?;
    let schedules = input.list(|input| {
        let (track, [is_sampled]) = (TrackId(input.number()?), input.flags()?);
        let switches =
            input.list(decode_switch).filter(|all| all.is_sorted_by_key(|switch| switch.at.nanos))?;
        Some((track, Schedule { switches, is_sampled }))
    })?;
    Some(Causes { schedules: schedules.into_iter().collect(), throttles, shortfall })
}

fn decode_switch(input: &mut Decoder<'_>) -> Option<Switch> {
    let [ticks, bits] = input.numbers()?;
    let state = ThreadState::ALL.get((bits & NOT_KNOWN) as usize).copied();
    Some(Switch { at: Anchor::from_words([ticks, bits >> STATE_BITS]), state })
}
