//! Whether a call's jobs were still being worked off when one of its waits ended.

use super::strands::Strand;
use crate::trace::model::Model;
use crate::vocabulary::{Nanos, Order};
use std::collections::HashMap;

/// A worker that has more to do begins its next job within this time.
const BETWEEN_JOBS: Nanos = Nanos(100_000);

/// A site, and a track on which its tasks ran.
type Worker = (u32, usize);

#[derive(Default)]
pub struct Backlog {
    /// When each link was sent, and first received.
    sends: Vec<Nanos>,
    receipts: Vec<Nanos>,
    /// By their beginnings.
    jobs: HashMap<Worker, Vec<Strand>>,
}

fn worker_of(model: &Model, job: &Strand) -> Worker {
    (model.label(job.task).site, model.track_of(job.task))
}

impl Backlog {
    pub fn add_link(&mut self, sent: Nanos, received: Option<Nanos>) {
        self.sends.push(sent);
        self.receipts.extend(received);
    }

    /// After the last link is added, and before any question.
    pub fn finish(&mut self, model: &Model, jobs: &[Strand]) {
        for job in jobs {
            self.jobs.entry(worker_of(model, job)).or_default().push(*job);
        }
        self.jobs.values_mut().for_each(|jobs| jobs.order_by_key(|job| job.begin));
        self.sends.sort_unstable();
        self.receipts.sort_unstable();
    }

    /// How many links were sent and not yet received. Some never are, so that alone is no backlog.
    pub fn queued_at(&self, time: Nanos) -> usize {
        let count = |times: &[Nanos]| times.partition_point(|&own| own <= time);
        count(&self.sends).saturating_sub(count(&self.receipts))
    }

    /// Whether a job's thread went on to a like one that was outstanding at `time`, or the trace ends too soon to tell.
    pub fn goes_on_after(&self, model: &Model, job: &Strand, time: Nanos) -> bool {
        let jobs = self.jobs.get(&worker_of(model, job)).map_or(&[][..], Vec::as_slice);
        let end = model.extent(job.task).until;
        match jobs.get(jobs.partition_point(|other| other.begin <= job.begin)) {
            Some(next) => next.sent < time && time < model.extent(next.task).until,
            None => end > time && model.times[model.recording_of(job.task)].until < end + BETWEEN_JOBS,
        }
    }
}
