//! What banks held, added up on the heap.

use super::tree::{NodeId, OTHERS, ROOT};
use super::{Bank, Tables};
use crate::chunk::{Figures, Longest, Missed, StackNode, Totals};
use crate::os::Word;
use crate::vocabulary::{Allocated, Interval};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Sum {
    /// By label.
    rows: BTreeMap<usize, Figures>,
    /// Without their places in the tree.
    nodes: BTreeMap<NodeId, StackNode>,
    pub longest: Longest,
    pub missed: Missed,
    untraced: u64,
}

impl Sum {
    pub fn new(longest: Longest) -> Self {
        Self {
            rows: BTreeMap::new(),
            nodes: BTreeMap::new(),
            longest,
            missed: Missed::default(),
            untraced: 0,
        }
    }

    /// Leaves the bank empty.
    pub fn take_in(&mut self, bank: &Bank, tables: &Tables) {
        for (label, row) in (0..tables.labels.len()).filter_map(|label| Some((label, bank.rows.get(label)?)))
        {
            row.usual_below.take();
            let sums = row.sums().map(|sum| sum.take());
            let bar = row.bar.take();
            if bar == 0 && sums == [0; Figures::SUMS] {
                continue;
            }
            let figures = self.rows.entry(label).or_default();
            let rank = (!figures.lengths.0.is_empty(), figures.slowest.as_ref().map(|call| call.length));
            if let Some(call) = bank.take_slowest(label).filter(|call| (bar > 0, Some(call.length)) > rank) {
                figures.slowest = Some(call);
            }
            figures.max = figures.max.max(bar.saturating_sub(1));
            figures.sums().into_iter().zip(sums).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
            bank.take_lengths(row, &mut figures.lengths);
        }
        let has_allocations = bank.has_allocations.take() != 0;
        for id in (0..tables.tree.len()).flat_map(|id| [id, id | OTHERS]) {
            if has_allocations
                && let [count @ (1..), bytes] =
                    bank.allocated_in_nodes[usize::from(id)].each_ref().map(Word::take)
            {
                self.nodes.entry(id).or_default().allocated += Allocated { count, bytes };
            }
            let node = &bank.nodes[usize::from(id)];
            let more = [&node.calls, &node.self_time, &node.lost_time].map(|sum| sum.take());
            if more != [0; 3] {
                let StackNode { calls, self_time, lost_time, .. } = self.nodes.entry(id).or_default();
                [calls, self_time, lost_time]
                    .into_iter()
                    .zip(more)
                    .for_each(|(sum, more)| *sum = sum.wrapping_add(more));
            }
        }
        let floor = bank.floor.take();
        bank.take_longest().for_each(|call| self.longest.add(call));
        self.longest.raise_floor(floor);
        self.untraced = self.untraced.saturating_add(bank.untraced.take());
        self.missed.marks += bank.lost_marks.take();
        self.missed.untracked_polls += bank.untracked_polls.take();
        self.missed.unmatched_links += bank.unmatched_links.take();
    }

    pub fn into_totals(mut self, tables: &Tables, in_ticks: bool, time: Interval) -> Totals {
        let labels = tables.labels.all().into_iter().enumerate();
        let rows =
            labels.map(|(index, label)| (label, self.rows.remove(&index).unwrap_or_default())).collect();
        let stacks = self.stacks(tables);
        Totals {
            in_ticks,
            time,
            rows,
            stacks,
            longest: self.longest.into_calls(),
            missed: self.missed,
            untraced: self.untraced,
        }
    }

    /// The nodes that have figures, and those around them.
    fn stacks(&mut self, tables: &Tables) -> Vec<StackNode> {
        let place_of = |id: NodeId| match id & OTHERS {
            0 => (tables.tree.node(id).0, Some(tables.tree.node(id).1.into())),
            _ => (id - OTHERS, None),
        };
        for id in self.nodes.keys().copied().collect::<Vec<_>>() {
            let mut parent = place_of(id).0;
            while parent != ROOT && !self.nodes.contains_key(&parent) {
                self.nodes.insert(parent, StackNode::default());
                parent = place_of(parent).0;
            }
        }
        self.nodes.remove(&ROOT);
        let ids: Vec<NodeId> = self.nodes.keys().copied().collect();
        let placed = self.nodes.iter().map(|(&id, &node)| {
            let (parent, label) = place_of(id);
            StackNode { parent: ids.binary_search(&parent).ok().map(|index| index as u32), label, ..node }
        });
        placed.collect()
    }
}
