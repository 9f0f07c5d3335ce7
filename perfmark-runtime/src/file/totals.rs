//! The section that has a process's totals.

use super::fields::{Decoder, Encoder};
use crate::chunk::{Call, Figures, Histogram, Label, Missed, SITE_TEXT_LIMIT, StackNode, Totals};
use crate::vocabulary::{Allocated, Interval, SiteId, TrackId};

pub fn encode(totals: &Totals) -> Vec<u8> {
    let Missed { marks, untracked_polls, unmatched_links, threads } = totals.missed;
    let mut out = Encoder::default();
    out.flags(&[totals.in_ticks])
        .numbers(&[totals.time.from.0, totals.time.until.0, marks, untracked_polls, unmatched_links, threads])
        .list(&totals.rows, |out, (label, figures)| encode_figures(encode_label(out, label), figures))
        .list(&totals.stacks, |out, node| {
            out.optional(node.parent.map(u64::from)).optional(node.label.map(u64::from));
            out.numbers(&[node.calls, node.self_time, node.lost_time]);
        })
        .list(&totals.longest, encode_call)
        .numbers(&[totals.untraced])
        .list(&totals.stacks, |out, node| _ = out.numbers(&[node.allocated.count, node.allocated.bytes]));
    out.0
}

pub fn decode(input: &mut Decoder<'_>) -> Option<Totals> {
    let [in_ticks] = input.flags()?;
    let time = Interval { from: input.nanos()?, until: input.nanos()? };
    let [marks, untracked_polls, unmatched_links, threads] = input.numbers()?;
    let rows = input.list(|input| Some((decode_label(input)?, decode_figures(input)?)))?;
    let mut stacks = input.list(|input| {
        let (parent, label) = (index(input)?, index(input)?);
        let [calls, self_time, lost_time] = input.numbers()?;
        Some(StackNode { parent, label, calls, self_time, lost_time, allocated: Allocated::default() })
    })?;
    let missed = Missed { marks, untracked_polls, unmatched_links, threads };
    let longest = input.list(decode_call)?;
    // The section may end here.
    let untraced = input.number().unwrap_or(0);
    for (node, [count, bytes]) in stacks.iter_mut().zip(input.list(Decoder::numbers).unwrap_or_default()) {
        node.allocated = Allocated { count, bytes };
    }
    Some(Totals { in_ticks, time, rows, stacks, longest, missed, untraced })
}

fn index(input: &mut Decoder<'_>) -> Option<Option<u32>> {
    Some(input.optional()?.map(|index| index as u32))
}

/// Every kind has the same fields, so that a reader can skip one of a later release.
fn encode_label<'a>(out: &'a mut Encoder, label: &Label) -> &'a mut Encoder {
    let (kind, first, second, text) = match label {
        Label::Unused => (0, None, None, ""),
        Label::Site(site) => (1, Some(site.0), None, ""),
        Label::Named(name) => (2, None, None, &**name),
        Label::SubName { of, name: Some(name) } => (3, Some(*of), None, &**name),
        Label::SubName { of, name: None } => (4, Some(*of), None, ""),
        Label::Link { from, to } => (5, *from, *to, ""),
    };
    out.numbers(&[kind]).optional(first.map(u64::from)).optional(second.map(u64::from)).text(text)
}

fn decode_label(input: &mut Decoder<'_>) -> Option<Label> {
    Some(match (input.number()?, index(input)?, index(input)?, input.text(SITE_TEXT_LIMIT)?) {
        (1, Some(site), ..) => Label::Site(SiteId(site)),
        (2, .., name) => Label::Named(name),
        (3, Some(of), _, name) => Label::SubName { of, name: Some(name) },
        (4, Some(of), ..) => Label::SubName { of, name: None },
        (5, from, to, _) => Label::Link { from, to },
        _ => Label::Unused,
    })
}

fn encode_figures(out: &mut Encoder, figures: &Figures) {
    let mut figures = figures.clone();
    let buckets: Vec<[u64; 2]> =
        figures.lengths.0.iter().map(|(&bucket, &count)| [bucket.into(), count]).collect();
    out.list(&figures.sums(), |out, sum| _ = out.numbers(&[**sum]))
        .numbers(&[figures.max])
        .list(&buckets, |out, bucket| _ = out.numbers(bucket))
        .list(figures.slowest.as_slice(), encode_call);
}

fn decode_figures(input: &mut Decoder<'_>) -> Option<Figures> {
    let mut figures = Figures::default();
    figures.sums().into_iter().zip(input.list(Decoder::number)?).for_each(|(sum, value)| *sum = value);
    figures.max = input.number()?;
    for [bucket, count] in input.list(Decoder::numbers)? {
        (bucket < Histogram::BUCKETS as u64).then(|| figures.lengths.add(bucket as u16, count))?;
    }
    figures.slowest = input.list(decode_call)?.pop();
    Some(figures)
}

fn encode_call(out: &mut Encoder, call: &Call) {
    out.numbers(&[call.track.0, call.length, call.self_time])
        .list(&call.slots, |out, slot| _ = out.numbers(&[slot.head, slot.body]));
}

fn decode_call(input: &mut Decoder<'_>) -> Option<Call> {
    let [track, length, self_time] = input.numbers()?;
    Some(Call { track: TrackId(track), length, self_time, slots: input.list(Decoder::slot)?.into() })
}
