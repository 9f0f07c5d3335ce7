//! What the page leads with: why calls were slow, the incidents, and what each thread was inside.

use super::Page;
use super::contents::Contents;
use crate::trace::model::{Model, RowId};
use crate::trace::{Step, Task, Trace, Why};
use crate::vocabulary::{Nanos, Order};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// The page has no code to walk a path, so it gets those of so many calls.
const MOST_EXPLAINED: usize = 10_000;
/// So many of each site come before the longest of all.
const LONGEST_OF_SITE: usize = 20;
/// In rows that are looked at; about half a second. Calls with many rows inside may use only half of it.
const MOST_EFFORT: usize = 6_000_000;
const MANY_ROWS: usize = 10_000;
/// Of a longer path, the longest steps are drawn.
const MOST_STEPS: usize = 2000;
const MOST_STEPS_IN_ALL: usize = 400_000;

/// The calls that people will ask about, the likeliest first.
fn wanted_calls(shown: &Trace) -> Vec<RowId> {
    let model = &*shown.model;
    let mut all: Vec<(Reverse<Nanos>, RowId)> =
        shown.tasks().map(|task| (Reverse(task.nanos()), task.id)).collect();
    all.sort_unstable();
    let mut of_site = vec![0; model.sites.len()];
    let is_among_longest = |&id: &RowId| {
        let seen = &mut of_site[model.label(id).site as usize];
        *seen += 1;
        *seen <= LONGEST_OF_SITE
    };
    let longest = all.iter().map(|&(_, id)| id);
    let incidents = shown.trigger().into_iter().chain(shown.incident_tasks()).map(|task| task.id);
    let mut known = HashSet::new();
    let wanted = incidents.chain(longest.clone().filter(is_among_longest)).chain(longest);
    wanted.filter(|&id| known.insert(id)).take(MOST_EXPLAINED).collect()
}

fn has_many_rows(model: &Model, task: RowId) -> bool {
    let inside = |slice: RowId| {
        model
            .last_row_before(model.track_of(slice), model.row(slice).end())
            .unwrap_or(slice)
            .saturating_sub(slice)
    };
    model.rows_of_task(task).map(|slice| inside(slice) as usize + 1).sum::<usize>() > MANY_ROWS
}

fn optional(time: Option<std::time::Duration>) -> u64 {
    time.map_or(0, |time| Nanos::from(time).0.saturating_add(1))
}

impl Page<'_> {
    /// Each is an item and counted bytes, which the page reads when they are asked for. A 0 ends them, and the
    /// notices that they name follow.
    pub(super) fn explanations(&mut self, contents: &Contents) {
        let (shown, explainer) = (&contents.shown, contents.explainer());
        let mut notices: HashMap<String, u64> = HashMap::new();
        let mut steps = 0;
        for id in wanted_calls(shown) {
            if explainer.effort() > MOST_EFFORT || steps > MOST_STEPS_IN_ALL {
                break;
            }
            let item = self.task_item(id);
            if item == 0 || explainer.effort() > MOST_EFFORT / 2 && has_many_rows(&shown.model, id) {
                continue;
            }
            let why = explainer.why(Task { trace: shown, id });
            steps += why.path().len().min(MOST_STEPS);
            self.numbers([item]);
            let before = std::mem::take(&mut self.out);
            self.explanation(&why, &mut notices);
            let own = std::mem::replace(&mut self.out, before);
            self.out.counted(&own.0);
        }
        self.numbers([0]);
        let mut notices: Vec<(u64, String)> =
            notices.into_iter().map(|(text, index)| (index, text)).collect();
        notices.sort_unstable();
        self.list(notices.iter(), |page, (_, text)| page.text(text));
    }

    fn explanation(&mut self, why: &Why<'_>, notices: &mut HashMap<String, u64>) {
        self.numbers([why.time().from.0, why.time().length().0, optional(why.median())]);
        self.text(&why.sentence());
        self.list(why.notices().into_iter(), |page, notice| {
            let next = notices.len() as u64;
            page.numbers([*notices.entry(notice).or_insert(next)]);
        });
        self.list(why.main_steps().into_iter(), |page, main| {
            let step = main.step;
            page.step(step);
            let by = step.by().map_or(0, |by| page.task_item(by.id));
            page.numbers([
                by,
                Nanos::from(step.total()).0,
                optional(step.median()),
                main.is_cause.into(),
                main.calls,
            ]);
            page.text(&why.reason(step).unwrap_or_default());
        });
        let mut steps: Vec<&Step<'_>> = why.path().iter().collect();
        if steps.len() > MOST_STEPS {
            steps.select_nth_unstable_by_key(MOST_STEPS, |step| Reverse(step.duration()));
            steps.truncate(MOST_STEPS);
            steps.order_by_key(|step| step.start());
        }
        self.numbers([why.path().len() as u64]);
        self.list(steps.into_iter(), Self::step);
    }

    /// A task that the timeline has no room for is shown as part of the nearest one that it has.
    fn step(&mut self, step: &Step<'_>) {
        let model = self.timeline.model;
        let outwards = std::iter::successors(Some(step.task().id), |&task| model.outer_task(task));
        let item = outwards.map(|task| self.task_item(task)).find(|&item| item != 0).unwrap_or(0);
        self.numbers([step.kind() as u64, item, Nanos::from(step.start()).0, Nanos::from(step.duration()).0]);
    }

    /// And the item of the worst.
    pub(super) fn incidents(&mut self) {
        let (shown, model) = (self.timeline.trace, self.timeline.model);
        self.list(Vec::from_iter(shown.incidents()).into_iter(), |page, row| {
            let incident = model.incident(row);
            let took = incident.excess.as_ref().map(|excess| excess.took.into());
            let item = row.task.map_or(0, |task| page.task_item(task));
            page.numbers([row.time.0, row.recording as u64, optional(took), item]);
            page.text(&incident.reason);
        });
        self.numbers([shown.trigger().map_or(0, |task| self.task_item(task.id))]);
    }

    pub(super) fn stacks(&mut self) {
        let (shown, model) = (self.timeline.trace, self.timeline.model);
        self.numbers([model.recordings.iter().any(|recording| recording.keeping.is_black_box).into()]);
        self.list(shown.stack_lines().into_iter(), |page, (line, task)| {
            page.text(&line);
            page.numbers([task.map_or(0, |task| page.task_item(task))]);
        });
    }
}
