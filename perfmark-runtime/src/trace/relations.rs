//! Who owns what, and self times. Worked out on the first question, since saving needs neither.

use super::model::{Kind, Missing, Model, NONE, RowId, flag};
use crate::vocabulary::Nanos;

pub struct Relations {
    /// The rows that `id` owns are `owned[offsets[id]..offsets[id + 1]]`.
    offsets: Vec<u32>,
    owned: Vec<RowId>,
}

impl Model {
    /// A later poll belongs to its future, a linked task to its send, and any other row to the slice
    /// around it.
    pub fn owner(&self, id: RowId) -> RowId {
        let row = self.row(id);
        let parent = if row.has(flag::LOST_PARENT) { NONE } else { row.parent };
        match self.task_of(id) {
            task if task != id => task,
            _ if self.owners.is_empty() => parent,
            _ => self.owners.get(&id).map_or(parent, |&(_, send)| send),
        }
    }

    /// The nearest task among the owners.
    pub fn parent_task(&self, id: RowId) -> Option<RowId> {
        let owners =
            std::iter::successors(Some(id), |&id| Some(self.owner(id)).filter(|&owner| owner != NONE));
        owners.skip(1).find(|&owner| self.is_task(owner))
    }

    pub fn owned_by(&self, id: RowId) -> &[RowId] {
        let Relations { offsets, owned } = self.relations.get_or_init(|| self.relate());
        &owned[offsets[id as usize] as usize..offsets[id as usize + 1] as usize]
    }

    fn relate(&self) -> Relations {
        let pairs = || self.ids().map(|id| (self.owner(id), id)).filter(|&(owner, _)| owner != NONE);
        let mut offsets = vec![0_u32; self.rows.len() + 2];
        pairs().for_each(|(owner, _)| offsets[owner as usize + 2] += 1);
        for index in 1..offsets.len() {
            offsets[index] += offsets[index - 1];
        }
        let mut owned = vec![NONE; offsets[offsets.len() - 1] as usize];
        for (owner, id) in pairs() {
            owned[offsets[owner as usize + 1] as usize] = id;
            offsets[owner as usize + 1] += 1;
        }
        Relations { offsets, owned }
    }

    /// The tasks, events and links of a task, over all its slices, in order of time.
    pub fn contents(&self, task: RowId) -> Vec<RowId> {
        let (mut found, mut next) = (self.owned_by(task).to_vec(), 0);
        while let Some(&id) = found.get(next) {
            if !self.is_task(id) {
                found.extend(self.owned_by(id));
            }
            next += 1;
        }
        found.sort_unstable_by_key(|&id| self.order(id));
        found
    }

    /// A task's time in slices that survive, less the slices directly inside them on their tracks, and
    /// less the time in them that is missing.
    pub fn self_time(&self, task: RowId) -> Nanos {
        self.self_times.get_or_init(|| {
            // The sums may dip below zero on their way, and are never there in the end.
            let mut times = vec![Nanos::ZERO; self.rows.len()];
            let mut add = |id: RowId, amount: u64| {
                let time = &mut times[self.task_of(id) as usize];
                time.0 = time.0.wrapping_add(amount);
            };
            for (id, row) in self.ids().zip(&self.rows).filter(|(_, row)| row.kind == Kind::Slice) {
                let length = row.time().length().0;
                add(id, length);
                if row.parent != NONE {
                    add(row.parent, length.wrapping_neg());
                }
            }
            for missing in self.missing.iter().filter(|missing| missing.kind != Missing::Polls) {
                let time = &mut times[self.task_of(missing.row) as usize];
                *time = *time - missing.amount;
            }
            times
        })[task as usize]
    }
}
