//! What the operating system's scheduler did with a thread.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadState {
    Running,
    /// It slept in the kernel. The time until it had a CPU again counts too, where switches are logged.
    Blocked,
    /// It was runnable, and had no CPU.
    Preempted,
}

impl ThreadState {
    /// In the order of their numbers in files and pages.
    pub const ALL: [Self; 3] = [Self::Running, Self::Blocked, Self::Preempted];

    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Preempted => "preempted",
        }
    }
}
