//! The ids that tasks and traces have outside their process. A running program and a reader of its files both
//! work them out, and agree.

use super::{Nanos, Position, TrackId, WorkId};

/// Tells a task from all others of its process.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct TaskKey(u64);

impl TaskKey {
    pub fn of_future(id: WorkId) -> Self {
        Self(id.0)
    }

    /// It looks like a future's id, with a count that no track reaches.
    pub fn of_start(track: TrackId, start: Position) -> Self {
        const TOP_BIT_OF_COUNT: u64 = 1 << 39;
        Self(WorkId::new(track, (start.0 % TOP_BIT_OF_COUNT) | TOP_BIT_OF_COUNT).0)
    }
}

/// Makes one process's ids differ from any other's.
#[derive(Clone, Copy)]
pub struct Salt(u64);

impl Salt {
    /// `began` is when the process first used perfmark, on its host's monotonic clock.
    pub fn of(pid: u32, began: Nanos) -> Self {
        Self(stir(stir(began.0) ^ u64::from(pid)))
    }

    /// Never 0.
    pub fn task_id(self, key: TaskKey) -> u64 {
        stir(self.0 ^ key.0).max(1)
    }

    /// That of a trace which begins with this task.
    pub fn trace_id(self, task_id: u64) -> u128 {
        u128::from(stir(task_id.wrapping_add(self.0))) << 64 | u128::from(stir(task_id))
    }
}

/// The last step of SplitMix64. It maps no two numbers to one, and its results look random, as samplers expect of ids.
fn stir(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
