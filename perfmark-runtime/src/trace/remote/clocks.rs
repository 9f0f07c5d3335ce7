//! How far the clocks of two processes differ, as their requests bound it.
//!
//! A request arrives after it was sent, and a reply after it was made. Each of those limits the *lead* of one clock
//! over the other.

use super::Call;
use crate::chunk::Outcome;
use crate::trace::model::{Kind, Model};
use crate::vocabulary::{Nanos, Order, human};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// Processes whose hosts booted within so many nanoseconds of each other are taken to have one clock.
const SAME_BOOT: u64 = 1_000_000;

/// The nanoseconds by which a clock may be ahead of another.
#[derive(Clone, Copy, Default)]
struct Lead {
    least: Option<i64>,
    most: Option<i64>,
}

impl Lead {
    fn reversed(self) -> Self {
        Self { least: self.most.map(|most| -most), most: self.least.map(|least| -least) }
    }

    /// `None` if no lead fits both.
    fn and(self, other: Self) -> Option<Self> {
        let both =
            Self { least: self.least.max(other.least), most: self.most.into_iter().chain(other.most).min() };
        both.least.zip(both.most).is_none_or(|(least, most)| least <= most).then_some(both)
    }

    fn allows(self, lead: i64) -> bool {
        self.and(Self { least: Some(lead), most: Some(lead) }).is_some()
    }

    fn width(self) -> u64 {
        self.least.zip(self.most).map_or(u64::MAX, |(least, most)| most.abs_diff(least))
    }

    /// The lead to assume: none if that fits, and otherwise the middle, or the only end.
    fn choice(self) -> i64 {
        match (self.least, self.most) {
            (least, most) if least <= Some(0) && most.is_none_or(|most| most >= 0) => 0,
            (Some(least), Some(most)) => least.midpoint(most),
            (least, most) => least.or(most).unwrap_or(0),
        }
    }
}

pub struct ClockBound {
    /// The lead is the second one's.
    pub recordings: [usize; 2],
    lead: Lead,
    requests: u64,
    /// Those that fit no lead which the longer ones allow.
    misfits: u64,
    /// It takes links that were sent by hand for requests with replies.
    assumes_replies: bool,
}

fn difference(later: Nanos, earlier: Nanos) -> i64 {
    later.0 as i64 - earlier.0 as i64
}

/// How long the caller went on after its send, and the callee after its receive, if the one can have waited for
/// the other.
fn lengths(model: &Model, call: &Call) -> Option<[Nanos; 2]> {
    let of_caller = model.extent(call.caller).until - call.first_sent;
    let of_callee = model.extent(call.callee).until - call.received;
    let have_finished =
        [call.caller, call.callee].iter().all(|&task| model.outcome(task) == Outcome::Finished);
    // A client that drops a body unread ends outside its slices, and perhaps before the server does.
    let has_left_early =
        model.rows_of_task(call.caller).last().is_some_and(|row| model.row(row).kind == Kind::SpanEnd);
    (have_finished && !has_left_early && of_callee <= of_caller).then_some([of_caller, of_callee])
}

/// Of the callee's clock.
fn lead_of(model: &Model, call: &Call, has_reply: bool) -> Lead {
    let by_reply = || difference(model.extent(call.callee).until, model.extent(call.caller).until);
    let least = (has_reply && lengths(model, call).is_some()).then(by_reply);
    Lead { least, most: Some(difference(call.received, call.first_sent)) }
}

/// One for each pair of processes with calls between them.
pub fn bound(model: &Model) -> Vec<ClockBound> {
    let mut pairs: BTreeMap<[usize; 2], Vec<&Call>> = BTreeMap::new();
    for call in &model.remote.calls {
        let [from, to] = [call.caller, call.callee].map(|task| model.recording_of(task));
        if from != to {
            pairs.entry([from.min(to), from.max(to)]).or_default().push(call);
        }
    }
    pairs.into_iter().map(|(recordings, calls)| bound_pair(model, recordings, calls)).collect()
}

fn bound_pair(model: &Model, recordings: [usize; 2], mut calls: Vec<&Call>) -> ClockBound {
    // Clocks drift, so no one lead may fit a long trace. It is to fit the calls that people look at.
    calls.order_by_key(|call| Reverse(model.extent(call.caller).length()));
    let narrow = |has_reply: &dyn Fn(&Call) -> bool| {
        let requests = calls.len() as u64;
        let mut bound =
            ClockBound { recordings, lead: Lead::default(), requests, misfits: 0, assumes_replies: false };
        for call in &calls {
            let own = lead_of(model, call, has_reply(call));
            let is_forwards = model.recording_of(call.callee) == recordings[1];
            match bound.lead.and(if is_forwards { own } else { own.reversed() }) {
                Some(lead) => {
                    bound.lead = lead;
                    bound.assumes_replies |= own.least.is_some() && !call.awaits_reply;
                }
                None => bound.misfits += 1,
            }
        }
        bound
    };
    // A message may wait in a queue for any time. But then its handler seldom takes just as long as its sender.
    let fills_caller =
        |call: &Call| lengths(model, call).is_some_and(|[caller, callee]| callee.0 >= caller.0 / 2);
    let hopeful = narrow(&|call| call.awaits_reply || fills_caller(call));
    let [first, second] = recordings.map(|index| model.recordings[index].to_wall);
    match () {
        () if first.abs_diff(second) < SAME_BOOT && hopeful.lead.choice() != 0 => narrow(&|_| false),
        () if hopeful.assumes_replies && hopeful.misfits * 2 >= hopeful.requests => {
            narrow(&|call| call.awaits_reply)
        }
        () => hopeful,
    }
}

/// By recording. Of each set of processes that call each other, the first keeps its clock. The others are placed by
/// the tightest bounds that lead to them.
pub fn corrections(model: &Model) -> Vec<i64> {
    let mut known: Vec<Option<i64>> = vec![None; model.recordings.len()];
    for first in 0..known.len() {
        let mut reached = BinaryHeap::from([(Reverse(0), first, 0_i64)]);
        while let Some((_, own, correction)) = reached.pop() {
            if known[own].is_some() {
                continue;
            }
            known[own] = Some(correction);
            for &ClockBound { recordings: [one, other], lead, .. } in &model.remote.clocks {
                let width = Reverse(lead.width());
                reached
                    .extend((one == own).then(|| (width, other, correction.saturating_add(lead.choice()))));
                reached
                    .extend((other == own).then(|| (width, one, correction.saturating_sub(lead.choice()))));
            }
        }
    }
    known.into_iter().flatten().collect()
}

impl ClockBound {
    pub fn describe(&self, model: &Model) -> String {
        let [first, second] = self.recordings.map(|index| model.process_title(index));
        let side = |lead: i64| {
            format!("{} {}", Nanos(lead.unsigned_abs()), if lead < 0 { "behind" } else { "ahead" })
        };
        let range = match (self.lead.least, self.lead.most) {
            (Some(least), Some(most)) => format!("between {} and {}", side(least), side(most)),
            (_, Some(most)) if most < 0 => format!("at least {}", side(most)),
            (_, Some(most)) => format!("at most {}, or any time behind", side(most)),
            (Some(least), _) if least < 0 => format!("at most {}, or any time ahead", side(least)),
            (least, _) => format!("at least {}", side(least.unwrap_or(0))),
        };
        let requests = human::counted(self.requests - self.misfits, "request");
        let mut text = format!("clock skew: by {requests}, {second} is {range}, compared with {first}");
        if self.assumes_replies {
            text += ", if callers waited for replies";
        }
        if self.misfits > 0 {
            text +=
                &format!("; that does not fit {} more, as when a clock drifts", human::count(self.misfits));
        }
        let [of_first, of_second] =
            self.recordings.map(|index| model.remote.corrections.get(index).copied().unwrap_or(0));
        let moved = of_second.saturating_sub(of_first);
        if moved != 0 {
            let way = if moved > 0 { "earlier" } else { "later" };
            text += &format!("; it is shown {} {way} than its clock said", Nanos(moved.unsigned_abs()));
        }
        if !self.lead.allows(moved) {
            text += "; it is shown outside that range, to fit other processes";
        }
        text
    }
}
