//! A set of rows whose size follows what it holds, not the size of the model.

use super::model::RowId;
use crate::vocabulary::Order;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct RowSet {
    /// In order, none of them empty, and no two touching.
    ranges: Vec<Range<RowId>>,
    /// For each range, how many rows the ones before it have.
    ranks: Vec<u32>,
}

impl RowSet {
    /// The ranges come in order, and may overlap.
    pub fn of_ranges(ranges: impl IntoIterator<Item = Range<RowId>>) -> Self {
        let mut set = Self::default();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            match set.ranges.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => {
                    set.ranks.push(set.len() as u32);
                    set.ranges.push(range);
                }
            }
        }
        set
    }

    /// The rows come in order.
    pub fn of_rows(rows: impl IntoIterator<Item = RowId>) -> Self {
        Self::of_ranges(rows.into_iter().map(|id| id..id + 1))
    }

    pub fn len(&self) -> usize {
        self.ranges.last().zip(self.ranks.last()).map_or(0, |(range, &rank)| rank as usize + range.len())
    }

    /// How many of its rows come before this one, if it has it.
    #[inline]
    pub fn rank(&self, id: RowId) -> Option<usize> {
        let index = self.ranges.partition_point(|range| range.end <= id);
        let range = self.ranges.get(index).filter(|range| range.start <= id)?;
        Some((self.ranks[index] + (id - range.start)) as usize)
    }

    #[inline]
    pub fn has(&self, id: RowId) -> bool {
        self.rank(id).is_some()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = RowId> {
        self.ranges.iter().cloned().flatten()
    }

    /// The parts of its ranges that lie within `bounds`.
    pub fn within(&self, bounds: Range<RowId>) -> impl Iterator<Item = Range<RowId>> {
        let first = self.ranges.partition_point(|range| range.end <= bounds.start);
        let parts = self.ranges[first..]
            .iter()
            .map(move |range| range.start.max(bounds.start)..range.end.min(bounds.end));
        parts.take_while(|part| !part.is_empty())
    }

    /// Those of its rows that `other` has too. It takes the time of its own size.
    pub fn and(&self, other: &Self) -> Self {
        Self::of_ranges(self.ranges.iter().flat_map(|range| other.within(range.clone())))
    }

    pub fn with(&self, more: impl IntoIterator<Item = RowId>) -> Self {
        let mut ranges = self.ranges.clone();
        ranges.extend(more.into_iter().map(|id| id..id + 1));
        ranges.order_by_key(|range| range.start);
        Self::of_ranges(ranges)
    }
}
