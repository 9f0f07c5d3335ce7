//! What each thread was inside when a trace was taken.

use super::human::{self, Printable};
use super::model::mark;
use super::{Outcome, Task, Trace};
use std::collections::HashSet;
use std::fmt::Write;

impl Trace {
    /// A report of what each thread was inside at the trace's end, outermost first and for how long,
    /// and of the futures that were pending.
    pub fn stacks(&self) -> String {
        let (model, mut text, mut running) = (&*self.model, String::new(), HashSet::new());
        self.notices().iter().for_each(|notice| _ = writeln!(text, "({notice})"));
        for thread in self.threads() {
            let lane = &model.lanes[thread.lane];
            let open = lane.rows.clone().filter(|&id| model.row(id).is(mark::OPEN) && self.scope.has(id));
            let tasks: Vec<Task<'_>> = open.filter_map(|id| self.task(model.task_of(id))).collect();
            let state = match (tasks.is_empty(), model.list(lane).track.ended) {
                (true, Some(_)) => continue,
                (true, None) => " is in no task",
                (false, Some(_)) => " ended inside",
                (false, None) => " is inside",
            };
            let id = thread.id().map_or(String::new(), |id| format!(", tid {id}"));
            _ = writeln!(text, "{} (pid {}{id}){state}", Printable(&thread.title()), thread.process_id());
            running.extend(tasks.iter().map(|task| task.id));
            tasks.into_iter().for_each(|task| self.write_frame(&mut text, task));
        }
        let is_pending = |task: &Task<'_>| {
            task.polls() > 0 && task.outcome() == Outcome::Unfinished && !running.contains(&task.id)
        };
        let mut pending: Vec<Task<'_>> = self.tasks().filter(is_pending).collect();
        pending.sort_by_key(Task::start);
        if !pending.is_empty() {
            text.push_str("pending futures\n");
            pending.into_iter().for_each(|task| self.write_frame(&mut text, task));
        }
        text
    }

    fn write_frame(&self, text: &mut String, task: Task<'_>) {
        let time = format!("{}{}", if task.start_is_lost() { "> " } else { "" }, human::time(task.nanos()));
        let line = format!(
            "  {time:>9}  {}{}  {}",
            Printable(task.name()),
            self.tags_text(task.id),
            Printable(&task.site().location())
        );
        _ = writeln!(text, "{}", line.trim_end());
    }
}
