//! What Linux tells of when its threads run. Elsewhere, nothing can be opened.
#![allow(unsafe_code)]

use super::Mapping;
use crate::vocabulary::{Nanos, ThreadState};
use std::fs::read_to_string;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const TELLS_OF_THREADS: bool = cfg!(all(target_os = "linux", not(miri)));

/// The kernel's log of one thread's switches, as `perf_event_open(2)` describes it.
pub struct SwitchLog {
    /// A page of control words, and then a ring of records.
    pages: Mapping,
}

/// The kernel locks it in memory. It has room for 2,048 switches.
#[cfg(all(target_os = "linux", not(miri)))]
const LOG_BYTES: usize = 32 << 10;

impl SwitchLog {
    /// The first call in a quiet system takes milliseconds. An error is a reason for people.
    #[cfg(all(target_os = "linux", not(miri)))]
    pub fn open(thread: u64) -> Result<Self, String> {
        use std::os::fd::FromRawFd;
        const SOFTWARE: u64 = 1;
        const DUMMY: u64 = 9;
        const SAMPLE_TIME: u64 = 1 << 2;
        // `exclude_kernel`, `exclude_hv`, `sample_id_all`, `use_clockid` and `context_switch`.
        const FLAGS: u64 = 1 << 5 | 1 << 6 | 1 << 18 | 1 << 25 | 1 << 26;
        const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;

        refuse_if_unsafe()?;
        // A `perf_event_attr` of 96 bytes. The first word has its type and size, and the last its clock.
        let mut attributes = [0_u64; 12];
        attributes[..6].copy_from_slice(&[96 << 32 | SOFTWARE, DUMMY, 0, SAMPLE_TIME, 0, FLAGS]);
        attributes[11] = (libc::CLOCK_MONOTONIC as u64) << 32;
        let (thread, any_cpu, no_group) = (thread as libc::pid_t, -1, -1);
        // SAFETY: the kernel reads no more of the attributes than they say.
        let descriptor = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut attributes,
                thread,
                any_cpu,
                no_group,
                CLOSE_ON_EXEC,
            )
        };
        if descriptor < 0 {
            return Err(format!("perf_event_open fails: {}", std::io::Error::last_os_error()));
        }
        // SAFETY: the descriptor is new, and `sysconf` only reads its argument.
        let (file, page) = unsafe {
            (std::fs::File::from_raw_fd(descriptor as i32), libc::sysconf(libc::_SC_PAGESIZE) as usize)
        };
        // The mapping outlives the descriptor.
        let pages = Mapping::of_file(&file, 0, page + LOG_BYTES.max(page));
        pages
            .map(|pages| Self { pages })
            .map_err(|cause| format!("the kernel gives no memory for its log: {cause}"))
    }

    #[cfg(not(all(target_os = "linux", not(miri))))]
    pub fn open(_: u64) -> Result<Self, String> {
        Err("only Linux tells when a thread runs".into())
    }

    /// Visits each new switch, with the state that it began. `None` says that switches are missing.
    pub fn drain(&mut self, mut visit: impl FnMut(Option<(Nanos, ThreadState)>)) {
        const HEAD: usize = 1024 / 8;
        const TAIL: usize = HEAD + 1;
        const RING_START: usize = HEAD + 2;
        const SWITCH: u32 = 14;
        const GOES_OUT: u64 = 1 << (32 + 13);
        const IS_PREEMPTED: u64 = 1 << (32 + 14);

        let words = self.pages.words();
        let ring = &words[words[RING_START].load(Relaxed) as usize / 8..];
        let word_at = |offset: u64| ring[(offset / 8) as usize % ring.len()].load(Relaxed);
        let (head, mut next) = (words[HEAD].load(Acquire), words[TAIL].load(Relaxed));
        let was_full = head - next + 64 > 8 * ring.len() as u64;
        while next < head {
            let header = word_at(next);
            let state = match (header & GOES_OUT != 0, header & IS_PREEMPTED != 0) {
                (false, _) => ThreadState::Running,
                (true, false) => ThreadState::Blocked,
                (true, true) => ThreadState::Preempted,
            };
            visit((header as u32 == SWITCH).then(|| (Nanos(word_at(next + 8)), state)));
            next += (header >> 48).max(8);
        }
        words[TAIL].store(head, Release);
        if was_full {
            visit(None);
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn refuse_if_unsafe() -> Result<(), &'static str> {
    let status = read_to_string("/proc/thread-self/status").map_err(|_| "/proc cannot be read")?;
    let release = read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    match () {
        () if field(&status, "Seccomp:").is_some_and(|mode| mode != "0") => {
            Err("a seccomp filter is set, which may end the process for calling perf_event_open")
        }
        () if version < vec![4, 17] => Err("kernels before 4.17 do not tell a preemption from a sleep"),
        () if cfg!(target_endian = "big") => {
            Err("perfmark reads the kernel's log on little-endian CPUs only")
        }
        () => Ok(()),
    }
}

/// What follows a name on its line.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// A thread's counters, for where there is no log.
#[derive(Clone, Copy)]
pub struct ThreadCounters {
    /// It is on a CPU or waits for one.
    pub is_runnable: bool,
    pub sleeps: u64,
    /// For a CPU. A wait counts once it is over.
    pub waited: Nanos,
}

impl ThreadCounters {
    pub fn read(thread: u64) -> Option<Self> {
        let read = |name: &str| read_to_string(format!("/proc/self/task/{thread}/{name}")).ok();
        let (status, times) = (read("status")?, read("schedstat").unwrap_or_default());
        Some(Self {
            is_runnable: field(&status, "State:")?.starts_with('R'),
            sleeps: field(&status, "voluntary_ctxt_switches:")?.parse().ok()?,
            waited: Nanos(times.split(' ').nth(1).and_then(|nanos| nanos.parse().ok()).unwrap_or(0)),
        })
    }
}

/// The time that a thread of this process has had on a CPU; 0 is the caller. `schedstat` has it only as of
/// the last tick.
pub fn cpu_time(_thread: u64) -> Option<Nanos> {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        // As `pthread_getcpuclockid` makes it.
        let clock = !(_thread as libc::clockid_t) << 3 | 6;
        // SAFETY: zeroes are a `timespec`, and the call writes nothing else.
        let (status, time) = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            (libc::clock_gettime(clock, &mut time), time)
        };
        (status == 0).then(|| Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
    }
    #[cfg(not(all(target_os = "linux", not(miri))))]
    None
}
