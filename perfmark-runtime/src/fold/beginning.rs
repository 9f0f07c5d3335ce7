//! How a run begins, for those who do not fold all of it.

use super::{End, Fold, Visitor};
use crate::chunk::{Placed, Reader, Run};
use crate::vocabulary::{Interval, Nanos};

pub struct Beginning {
    /// Of its first mark, or of its end if it has none.
    pub time: Nanos,
    /// The self time that the tasks which were open then are known to have had before.
    pub older_self_time: Nanos,
}

impl Beginning {
    pub fn of(run: Run<'_>, reader: &mut Reader) -> Self {
        let (mut fold, mut older) = (Fold::new(), Older::default());
        fold.resume(run, reader, &mut older);
        let open_for = older.first_start.map_or(Nanos::ZERO, |start| fold.time() - start);
        Self { time: fold.time(), older_self_time: open_for - older.lost_time }
    }
}

#[derive(Default)]
struct Older {
    first_start: Option<Nanos>,
    lost_time: Nanos,
}

impl Visitor for Older {
    type Task = ();

    fn start(&mut self, start: Placed<'_>) {
        self.first_start.get_or_insert(start.time);
    }

    fn end(&mut self, (): (), _: End<'_>) {}
    fn late_stop(&mut self, (): (), _: Placed<'_>) {}
    fn other(&mut self, _: Placed<'_>) {}

    fn lost_time(&mut self, (): (), time: Interval) {
        self.lost_time += time.length();
    }
}
