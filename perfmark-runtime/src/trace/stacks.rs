//! What each thread was inside when a trace was taken.

use super::model::flag;
use super::{Task, Trace};
use crate::chunk::Outcome;
use crate::vocabulary::human::Printable;
use std::collections::HashSet;
use std::fmt::Write;

impl Trace {
    /// A report of what each thread was inside at the trace's end, outermost first and for how long,
    /// and of the futures that were pending.
    pub fn stacks(&self) -> String {
        let model = &*self.model;
        let mut text = String::new();
        let mut running = HashSet::new();
        self.notices().iter().for_each(|notice| _ = writeln!(text, "({notice})"));
        for thread in self.threads() {
            let rows = self.scope.rows.within(model.tracks[thread.track].rows.clone()).flatten();
            let open = rows.filter(|&id| model.row(id).has(flag::OPEN));
            let tasks: Vec<Task<'_>> = open.filter_map(|id| self.task(model.task_of(id))).collect();
            let track = model.track(thread.track);
            let is_current =
                track.read_at >= model.recordings[model.tracks[thread.track].recording].read_at();
            let state = match (tasks.is_empty(), track.about.ended) {
                (true, Some(_)) => continue,
                (true, None) if !is_current => " is not known up to the end",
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
        if self.lost_marks() > 0 {
            text.push_str("(a future whose last poll is among the lost marks is not listed)\n");
        }
        text
    }

    fn write_frame(&self, text: &mut String, task: Task<'_>) {
        let time = format!("{}{}", if task.start_is_lost() { "> " } else { "" }, task.nanos());
        let line = format!(
            "  {time:>9}  {}{}  {}",
            Printable(task.name()),
            self.tags_text(task.id),
            Printable(&task.site().location())
        );
        _ = writeln!(text, "{}", line.trim_end());
    }
}
