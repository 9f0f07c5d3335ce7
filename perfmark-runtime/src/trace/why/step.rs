//! One step of a critical path.

use crate::trace::model::RowId;
use crate::trace::{Task, Trace};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::fmt;
use std::time::Duration;

/// What a call was doing during a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StepKind {
    /// It was on a CPU. Where the scheduler was not recorded, this is any time inside a call or a poll.
    Running,
    /// Its thread slept in the kernel: on a lock, in a read, in a sleep.
    Blocked,
    /// Its thread was runnable, and had no CPU.
    Preempted,
    /// It was a pending future that nobody had woken yet. Where wakes were not recorded, this is any time
    /// between polls.
    Waiting,
    /// It was woken, and not yet polled.
    Ready,
    /// A link was sent, and not yet received.
    Queued,
    /// The trace does not cover it.
    Unknown,
}

impl StepKind {
    pub(super) fn of(state: ThreadState) -> Self {
        match state {
            ThreadState::Running => Self::Running,
            ThreadState::Blocked => Self::Blocked,
            ThreadState::Preempted => Self::Preempted,
        }
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Preempted => "preempted",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
            Self::Queued => "queued",
            Self::Unknown => "unknown",
        })
    }
}

/// A step as the walk finds it.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub kind: StepKind,
    pub task: RowId,
    pub time: Interval,
    pub evidence: Evidence,
    pub doubt: Option<Doubt>,
}

impl Piece {
    pub fn new(kind: StepKind, task: RowId, time: Interval) -> Self {
        Self { kind, task, time, evidence: Evidence::None, doubt: None }
    }
}

/// What the trace shows of why a step lasted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    None,
    /// The wake came from inside this slice.
    WokenIn(RowId),
    /// So many that waited ahead of it passed the wake on, and the first had it from inside this slice.
    PassedOn {
        slice: RowId,
        ahead: u32,
    },
    /// The same, but the first had it from untraced code. This slice is that first one's.
    PassedOnFromNowhere {
        first: RowId,
        ahead: u32,
    },
    /// The receiver took so many tasks like this one first, one after another.
    After {
        task: RowId,
        count: u32,
    },
    /// The task of this slice took it in the end, and had been there for most of the time.
    TakenBy(RowId),
    /// It came just after this task had ended.
    Outlasted(RowId),
    /// This task, which it had called in another process, had ended before.
    Replied(RowId),
    /// So many slices like this one held the thread that it needed, for most of the time.
    Behind {
        slice: RowId,
        count: u32,
    },
    /// The thread that woke it had slept outside any task, without a break, for most of the time.
    WakerSlept,
    /// That thread was in no task for most of the time, but in this state.
    ThreadWas {
        state: ThreadState,
        track: u32,
    },
}

impl Evidence {
    /// A row of the task that is responsible.
    pub fn row(self) -> Option<RowId> {
        match self {
            Self::WokenIn(row)
            | Self::Outlasted(row)
            | Self::TakenBy(row)
            | Self::After { task: row, .. } => Some(row),
            Self::PassedOn { slice, .. } | Self::Behind { slice, .. } => Some(slice),
            Self::None
            | Self::Replied(_)
            | Self::WakerSlept
            | Self::ThreadWas { .. }
            | Self::PassedOnFromNowhere { .. } => None,
        }
    }
}

/// Why a step's kind is not the whole truth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    NoScheduler,
    Sampled,
    NoWake,
    LostPolls,
    LeftOut,
    NotYetDue,
    Network,
}

/// A stretch of a call's critical path. *Like steps* are those of one kind in the tasks of one site or route.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub(super) trace: &'a Trace,
    pub(super) piece: Piece,
    pub(super) start: Nanos,
    pub(super) total: Nanos,
    pub(super) median: Option<Nanos>,
}

impl<'a> Step<'a> {
    /// What the call was doing.
    pub fn kind(&self) -> StepKind {
        self.piece.kind
    }

    /// The call's innermost task then. It may be one that the call is linked to.
    pub fn task(&self) -> Task<'a> {
        Task { trace: self.trace, id: self.piece.task }
    }

    /// The other task that is responsible, if the trace shows one: it ended the wait, or held the thread that
    /// was needed.
    pub fn by(&self) -> Option<Task<'a>> {
        self.piece.evidence.row().map(|row| Task { trace: self.trace, id: self.trace.model.task_of(row) })
    }

    /// When it began, since the call's start.
    pub fn start(&self) -> Duration {
        self.start.into()
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.piece.time.length().into()
    }

    /// How long it took together with the like steps of this call.
    pub fn total(&self) -> Duration {
        self.total.into()
    }

    /// The median of that total over other calls, if there are any.
    pub fn median(&self) -> Option<Duration> {
        self.median.map(Duration::from)
    }

    /// What else it may have been, where the trace cannot tell for sure.
    pub fn doubt(&self) -> Option<&'static str> {
        self.piece.doubt.map(|doubt| match doubt {
            Doubt::NoScheduler => "it may also have been blocked or preempted",
            Doubt::Sampled => "its thread was only sampled, every 10 ms or so",
            Doubt::NoWake => "it may also have been woken, and not yet polled",
            Doubt::LostPolls => "polls in that time were overwritten, so part may have been other waits",
            Doubt::NotYetDue => {
                "its executor woke it as soon as it had a CPU again, but the wake may have been due only then"
            }
            Doubt::Network => {
                "that includes the network, untraced code at both ends, and any skew of their clocks"
            }
            Doubt::LeftOut => "tasks inside it were left out of this trace",
        })
    }
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step")
            .field("kind", &self.kind())
            .field("task", &self.task())
            .field("by", &self.by())
            .field("start", &self.start())
            .field("duration", &self.duration())
            .field("median", &self.median())
            .finish()
    }
}
