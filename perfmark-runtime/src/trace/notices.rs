//! What a reader must be told about a trace: why it was taken, what it lacks, why it is empty.

use super::human::{self, Printable};
use super::model::Kind;
use super::{Task, Trace};
use crate::front::SiteKind;

pub struct Notice {
    /// When it applies.
    pub time: u64,
    pub text: String,
}

impl Trace {
    /// What to know before trusting this trace, one sentence each: why a snapshot was taken, what
    /// was lost and which setting keeps more, why it is empty. Every output shows them.
    pub fn notices(&self) -> Vec<String> {
        let (mut general, lanes) = (self.general_notices(), 0..self.model.lanes.len());
        let lapped: Vec<usize> = lanes.filter(|&lane| self.lost_on(lane) > 0).collect();
        let about_threads = match lapped[..] {
            [] => None,
            [lane] => self.notice_of_lane(lane).map(|notice| {
                format!("on {}, {}", super::Thread { model: &self.model, lane }.title(), notice.text)
            }),
            _ => {
                let lost = lapped.iter().map(|&lane| self.lost_on(lane)).fold(0, u64::saturating_add);
                Some(format!(
                    "{} marks were lost on {} threads; {KEEP_MORE}",
                    human::count(lost),
                    lapped.len()
                ))
            }
        };
        general.extend(about_threads.map(|text| Notice { time: 0, text }));
        general.into_iter().map(|notice| Printable(&notice.text).to_string()).collect()
    }

    pub(crate) fn notice_of_lane(&self, index: usize) -> Option<Notice> {
        let (lane, counted) = (&self.model.lanes[index], self.scope.counted[index]);
        let track = &self.model.list(lane).track;
        let overwritten = (counted.overwritten && track.overwritten > 0).then(|| {
            format!("{} earlier marks were lost to overwriting; {KEEP_MORE}", human::count(track.overwritten))
        });
        let dropped = (counted.dropped && track.dropped > 0).then(|| {
            format!(
                "{} marks were lost, as when a signal handler interrupts a mark",
                human::count(track.dropped)
            )
        });
        let text = [overwritten, dropped]
            .into_iter()
            .flatten()
            .reduce(|first, second| format!("{first}; {second}"))?;
        Some(Notice {
            time: if track.overwritten > 0 { self.model.whole_since(lane) } else { lane.end },
            text,
        })
    }

    /// The notices that are about no single thread.
    pub(crate) fn general_notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        for (index, (recording, losses)) in self.model.recordings.iter().zip(&self.scope.losses).enumerate() {
            let focus = self.focus_of(index);
            let time = focus.map_or(self.model.end, |task| self.model.extent(task.id).1);
            let reason = recording.reason.as_ref().map(|reason| match focus {
                Some(task) => format!("snapshot: {}; {}", reason.text, self.coverage(task)),
                None => format!("snapshot: {}", reason.text),
            });
            let evicted = (losses.evicted > 0).then(|| {
                format!(
                    "{} marks of ended threads were lost; raise PERFMARK_MEMORY to keep more",
                    human::count(losses.evicted)
                )
            });
            let homeless = (losses.homeless > 0).then(|| {
                format!(
                    "{} marks were lost because their thread had no ring at the time",
                    human::count(losses.homeless)
                )
            });
            let texts =
                reason.into_iter().chain(recording.remarks.iter().cloned()).chain(evicted).chain(homeless);
            let several = self.model.recordings.len() > 1;
            let from = |text| {
                if several { format!("{} {}: {text}", recording.program, recording.pid) } else { text }
            };
            notices.extend(texts.map(|text| Notice { time, text: from(text) }));
        }
        notices.extend(
            self.why_empty().map(|why| Notice { time: 0, text: format!("the trace is empty: {why}") }),
        );
        notices
    }

    pub(crate) fn focus_of(&self, recording: usize) -> Option<Task<'_>> {
        self.task(self.model.focus[recording]?)
    }

    /// How much of what happened inside a task is still there.
    fn coverage(&self, task: Task<'_>) -> String {
        let model = &*self.model;
        let (start, end) = model.extent(task.id);
        let slices =
            model.owned_by(task.id).iter().filter(|&&id| model.task_of(id) == task.id).chain([&task.id]);
        let mut whole_since =
            slices.map(|&id| model.whole_since(&model.lanes[model.lane_of(id)])).max().unwrap_or(0);
        if model.span_of(task.id).is_some_and(|span| span.slices < span.polls) {
            whole_since = whole_since.max(model.row(task.id).start);
        }
        match end.saturating_sub(whole_since.max(start)) {
            _ if task.start_is_lost() => {
                format!("it covers only the last {} of the call", human::time(end - start))
            }
            covered if covered == end - start => "it covers the whole call".to_owned(),
            covered => format!(
                "it covers the last {} of the call's {}",
                human::time(covered),
                human::time(end - start)
            ),
        }
    }

    fn why_empty(&self) -> Option<&'static str> {
        let model = &*self.model;
        if model.ids().any(|id| self.scope.has(id) && model.row(id).kind != Kind::SpanEnd)
            || self.tasks().next().is_some()
        {
            return None;
        }
        let sites = || {
            model
                .recordings
                .iter()
                .flat_map(|recording| recording.source.sites.iter())
                .filter(|site| !site.is(SiteKind::Tags))
        };
        Some(if self.scope.is_foreign {
            super::narrow::FOREIGN_TASK
        } else if !model.rows.is_empty() {
            "something was recorded, but not in the part that it was narrowed to"
        } else if self.lost_marks() > 0 {
            "all that was recorded is lost"
        } else if !model.recordings.iter().any(|recording| recording.enabled) {
            "recording is switched off; see PERFMARK and set_enabled"
        } else if sites().next().is_none() {
            "the program has no sites; put #[perfmark::traced] on a function"
        } else if !sites().any(|site| site.is_enabled()) {
            "the filter switches every site off; see PERFMARK and set_filter"
        } else {
            "none of the program's sites has run since its start or the last clear()"
        })
    }

    /// One line on how much of the run survives, if not all of it.
    pub(crate) fn shortfall(&self, keeps_all: bool) -> Option<String> {
        let (model, lost) = (&*self.model, self.lost_marks());
        let kept: u64 = model.lanes.iter().map(|lane| model.list(lane).len() as u64).sum();
        let evicted = model.recordings.iter().filter(|recording| recording.losses.evicted > 0);
        let evicted_until =
            evicted.map(|recording| recording.losses.evicted_until.saturating_sub(recording.origin()));
        let since =
            model.lanes.iter().map(|lane| model.whole_since(lane)).chain(evicted_until).max().unwrap_or(0);
        let advice = match (since, keeps_all) {
            (0, _) => "the trace says why",
            (_, true) => "raise PERFMARK_MEMORY to keep more",
            (_, false) => "set PERFMARK_KEEP=all to keep more",
        };
        let (whole, run) = (human::time(model.end.saturating_sub(since)), human::time(model.end));
        let percent = (kept as f64 * 1000.0 / kept.saturating_add(lost) as f64).floor() / 10.0;
        (lost > 0)
            .then(|| format!("kept {percent}% of the marks, and all of the last {whole} of {run}; {advice}"))
    }
}

const KEEP_MORE: &str =
    "raise PERFMARK_BUFFER, or set PERFMARK_KEEP=all with enough PERFMARK_MEMORY, to keep more";
