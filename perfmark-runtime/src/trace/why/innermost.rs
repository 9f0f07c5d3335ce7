//! Which slice was innermost, for times that only go back.

use crate::trace::model::{Kind, Model, RowId};
use crate::vocabulary::Nanos;
use std::ops::Range;

/// It keeps the slices around the one that began last. Otherwise a deep recursion would be climbed anew for each
/// of its returns.
#[derive(Default)]
pub struct Innermost {
    outer: RowId,
    /// The slice that began last, and the events and links after it.
    last_rows: Range<RowId>,
    /// From that slice outwards, those that had ended.
    ended: Vec<RowId>,
    /// The one around those.
    open: RowId,
}

impl Innermost {
    /// The innermost slice in `outer` just before `now`, and since when it had been that.
    pub fn before(&mut self, model: &Model, outer: RowId, now: Nanos) -> (RowId, Nanos) {
        let last_row = model.last_row_before(model.track_of(outer), now).unwrap_or(outer);
        if self.outer != outer || !self.last_rows.contains(&last_row) {
            let last = (outer..=last_row).rfind(|&id| model.row(id).kind == Kind::Slice).unwrap_or(outer);
            (self.outer, self.last_rows, self.open) = (outer, last..last_row + 1, outer);
            self.ended.clear();
            for id in model.and_around(last).take_while(|&id| id >= outer) {
                if model.row(id).end() >= now {
                    self.open = id;
                    break;
                }
                self.ended.push(id);
            }
        }
        while let Some(id) = self.ended.pop_if(|id| model.row(*id).end() >= now) {
            self.open = id;
        }
        let last_end = self.ended.last().map_or(Nanos::ZERO, |&id| model.row(id).end());
        (self.open, last_end.max(model.row(self.open).start))
    }
}
