//! What a reader must be told about a trace: why it was taken, what it lacks, why it is empty.

use super::model::{Kind, Missing};
use super::reach::FOREIGN_TASK;
use super::{Thread, Trace};
use crate::chunk::{Extent, Recording};
use crate::fold::{Cause, Loss};
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Nanos, SiteKind};

pub struct Notice {
    /// When it applies.
    pub time: Nanos,
    pub text: String,
    /// False for one that can apply although nothing was lost. Those are left out of the outputs that
    /// users keep in snapshot tests.
    in_every_output: bool,
}

impl Trace {
    /// What to know before trusting this trace, one sentence each: why a snapshot was taken, what
    /// was lost and which setting keeps more, when sites were off, why it is empty, why it has the
    /// slower clock.
    ///
    /// Every output shows them, except that `Display` and `.folded` say nothing of sites that were off,
    /// or of the clock.
    pub fn notices(&self) -> Vec<String> {
        self.all_notices().map(|notice| Printable(&notice.text).to_string()).collect()
    }

    /// So many of them come first, and say why it was taken.
    pub(crate) fn count_of_reasons(&self) -> usize {
        self.say_why_taken().len()
    }

    /// Those that `Display` and `.folded` have.
    pub(crate) fn stable_notices(&self) -> Vec<String> {
        let stable = self.all_notices().filter(|notice| notice.in_every_output);
        stable.map(|notice| Printable(&notice.text).to_string()).collect()
    }

    fn all_notices(&self) -> impl Iterator<Item = Notice> {
        let losses: Vec<&Loss> = self.losses().filter(|loss| loss.track.is_some()).collect();
        let mut notices = self.general_notices();
        for of_process in losses.chunk_by(|a, b| a.recording == b.recording) {
            let (overwritten, dropped): (Vec<&Loss>, _) =
                of_process.iter().partition(|loss| loss.is_overwritten());
            let texts = [self.say_lost_on_threads(&overwritten), self.say_lost_on_threads(&dropped)];
            notices.extend(
                texts
                    .into_iter()
                    .flatten()
                    .map(|text| self.notice(of_process[0].recording, Nanos::ZERO, text)),
            );
        }
        notices.into_iter()
    }

    /// The losses have one cause.
    fn say_lost_on_threads(&self, losses: &[&Loss]) -> Option<String> {
        let track = losses.first()?.track?;
        Some(match losses.chunk_by(|a, b| a.track == b.track).count() {
            1 => {
                format!("on {}, {}", Thread { model: &self.model, track }.title(), self.say_lost(losses, ""))
            }
            threads => self.say_lost(losses, &format!(" on {threads} threads")),
        })
    }

    fn say_lost(&self, losses: &[&Loss], place: &str) -> String {
        let marks = human::count(losses.iter().map(|loss| loss.marks).fold(0, u64::saturating_add));
        match losses[0].cause {
            Cause::Dropped => {
                format!("{marks} marks were lost{place}, as when a signal handler interrupts a mark")
            }
            _ if self.model.recordings[losses[0].recording].keeping.is_stream => {
                format!("{marks} earlier marks are missing from the stream{place}{}", self.advice(losses))
            }
            _ => format!("{marks} earlier marks were lost to overwriting{place}{}", self.advice(losses)),
        }
    }

    /// One for each of a track's losses. The last gap has the advice.
    pub(crate) fn notices_of_track(&self, track: usize) -> Vec<Notice> {
        let losses: Vec<&Loss> = self.losses_on(track).collect();
        let last_gap = losses.iter().rposition(|loss| loss.is_overwritten());
        let notice = |(index, loss): (usize, &&Loss)| {
            let text = if loss.is_overwritten() && Some(index) != last_gap {
                let is_stream = self.model.recordings[loss.recording].keeping.is_stream;
                let fate = if is_stream { "are missing from the stream" } else { "were lost to overwriting" };
                format!("{} earlier marks {fate}", human::count(loss.marks))
            } else {
                self.say_lost(&[loss], "")
            };
            Notice { time: loss.time.until, text, in_every_output: true }
        };
        losses.iter().enumerate().map(notice).collect()
    }

    /// The notices that are about no single thread.
    pub(crate) fn general_notices(&self) -> Vec<Notice> {
        let end = self.model.time.until;
        let plain = |time, text| Notice { time, text, in_every_output: true };
        let why_taken = self.say_why_taken().into_iter();
        let mut notices: Vec<Notice> =
            why_taken.map(|(index, time, text)| self.notice(index, time, text)).collect();
        for (index, recording) in self.model.recordings.iter().enumerate() {
            notices.extend(recording.remarks.iter().map(|remark| self.notice(index, end, remark.clone())));
        }
        let of_processes: Vec<&Loss> = self.losses().filter(|loss| loss.track.is_none()).collect();
        for losses in of_processes.chunk_by(|a, b| a.recording == b.recording) {
            let texts = say_lost_by_process(&self.model.recordings[losses[0].recording], losses);
            notices.extend(texts.map(|text| self.notice(losses[0].recording, end, text)));
        }
        notices.extend(
            self.model.remarks.iter().chain(&self.scope.remarks).map(|remark| plain(end, remark.clone())),
        );
        notices.extend(self.say_what_is_unknown().map(|text| plain(end, text)));
        notices.extend(self.why_empty().map(|why| plain(Nanos::ZERO, format!("the trace is empty: {why}"))));

        let only_links = self.why_only_links().map(|why| format!("the trace has only links: {why}"));
        notices.extend(only_links.map(|text| Notice { time: Nanos::ZERO, text, in_every_output: false }));

        notices.extend(self.say_what_is_pruned().map(|text| Notice {
            time: Nanos::ZERO,
            text,
            in_every_output: false,
        }));

        let clocks = self.model.remote.clocks.iter().map(|bound| bound.describe(&self.model));
        notices.extend(clocks.map(|text| Notice { time: Nanos::ZERO, text, in_every_output: false }));

        for (index, recording) in self.model.recordings.iter().enumerate() {
            let aside = |(time, text)| Notice { in_every_output: false, ..self.notice(index, time, text) };
            notices.extend(self.say_what_was_off(index).into_iter().map(aside));
            let fell_back =
                |why| (end, format!("times come from the OS clock, which takes longer to read: {why}"));
            notices.extend(recording.counter_refusal.iter().map(fell_back).map(aside));
        }
        notices
    }

    /// Among several processes, it names its own.
    fn notice(&self, recording: usize, time: Nanos, text: String) -> Notice {
        let text = if self.model.recordings.len() > 1 {
            format!("{}: {text}", self.model.process_title(recording))
        } else {
            text
        };
        Notice { time, text, in_every_output: true }
    }

    fn say_what_is_unknown(&self) -> impl Iterator<Item = String> {
        let ends = self.model.unknown_ends.iter().filter(|&&task| self.scope.has_task(task)).count() as u64;
        let ends = (ends > 0).then(|| {
            format!(
                "the end of {} is unknown; each is shown until it was last seen",
                human::counted(ends, "task")
            )
        });
        let marks = self.model.unknown_marks;
        let marks = (marks > 0)
            .then(|| format!("a newer perfmark is needed to read {}", human::counted(marks, "mark")));
        let elsewhere = self.has_losses_out_of_view().then(|| {
            "some of its tasks lack marks from outside the part that the trace was narrowed to".to_owned()
        });
        ends.into_iter().chain(marks).chain(elsewhere)
    }

    /// A task is shown whole although the trace is narrowed, so it may lack more than the trace does.
    fn has_losses_out_of_view(&self) -> bool {
        let mut lost = self.model.missing.iter().filter(|entry| entry.kind != Missing::LeftOut);
        (!self.scope.is_whole || self.model.recordings.iter().any(is_narrowed))
            && self.losses().next().is_none()
            && lost.any(|entry| self.scope.has_task(self.model.task_of(entry.row)))
    }

    fn why_empty(&self) -> Option<&'static str> {
        let model = &*self.model;
        if model.is_outline
            || self.scope.rows.iter().any(|id| model.row(id).kind != Kind::SpanEnd)
            || self.tasks().next().is_some()
        {
            return None;
        }
        Some(if self.scope.is_foreign {
            FOREIGN_TASK
        } else if !model.rows.is_empty() || model.recordings.iter().any(is_narrowed) {
            "something was recorded, but not in the part that it was narrowed to"
        } else if self.losses().next().is_some() {
            "all that was recorded is lost"
        } else if !model.recordings.iter().any(|recording| recording.enabled) {
            "recording is switched off; see PERFMARK and set_enabled"
        } else {
            self.why_no_site_has_run()
        })
    }

    /// A link has no site, so no filter switches it off.
    fn why_only_links(&self) -> Option<&'static str> {
        let model = &*self.model;
        let has_only_links = !model.rows.is_empty() && model.ids().all(|id| model.row(id).is_link());
        let is_all = self.losses().next().is_none() && !model.recordings.iter().any(is_narrowed);
        (has_only_links && is_all && !model.is_outline).then(|| self.why_no_site_has_run())
    }

    fn why_no_site_has_run(&self) -> &'static str {
        let all = self.model.recordings.iter().flat_map(|recording| recording.sites.0.iter());
        let mut sites = all.filter(|site| !site.is(SiteKind::Tags)).peekable();
        if sites.peek().is_none() {
            "the program has no sites; put #[perfmark::traced] on a function"
        } else if !sites.any(|site| site.is_enabled()) {
            "the filter switches every site off; see PERFMARK and set_filter"
        } else {
            "none of the program's sites has run since its start or the last clear()"
        }
    }
}

fn is_narrowed(recording: &Recording) -> bool {
    recording.readings.last().is_some_and(|reading| matches!(reading.extent, Extent::Narrowed { .. }))
}

fn say_lost_by_process(recording: &Recording, losses: &[&Loss]) -> impl Iterator<Item = String> {
    let marks = |cause: Cause| {
        let counts = losses.iter().filter(|loss| loss.cause == cause).map(|loss| loss.marks);
        counts.reduce(u64::saturating_add).map(human::count)
    };
    let advice = match recording.keeping {
        keeping if keeping.is_black_box => "a black box keeps the rings of only the last few".to_owned(),
        keeping if keeping.is_stream => "raise PERFMARK_STREAM_SIZE to keep more".to_owned(),
        keeping if keeping.buffer == 0 => "raise PERFMARK_MEMORY to keep more".to_owned(),
        keeping => format!("raise PERFMARK_MEMORY above {} to keep more", human::size(keeping.memory)),
    };
    let evicted =
        marks(Cause::Evicted).map(|marks| format!("{marks} marks of ended threads were lost; {advice}"));
    let homeless = marks(Cause::Homeless)
        .map(|marks| format!("{marks} marks were lost because their thread had no ring at the time"));
    let mut cleared = losses.iter().filter(|loss| loss.cause == Cause::Cleared).map(|loss| loss.time);
    let cleared = cleared.next().map(|first| {
        let more = match cleared.count() as u64 {
            0 => String::new(),
            count => format!(", and {} later", human::counted(count, "time")),
        };
        format!("clear() dropped marks that no file has, between {} and {}{more}", first.from, first.until)
    });
    evicted.into_iter().chain(homeless).chain(cleared)
}
