//! The clock: the CPU's counter where it can be trusted, else the operating system's.
//!
//! Marks hold raw ticks. `chunk::timebase` turns them into nanoseconds when they are read.
#![allow(unsafe_code)]

use crate::os;
use crate::vocabulary::{Anchor, Rate, Ticks};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Which clock to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU's counter where it can be trusted, else the operating system's clock.
    Auto,
    /// The operating system's monotonic clock.
    Os,
    /// The CPU's counter even where the system does not vouch for it, as under gVisor or Xen.
    Counter,
}

static USES_COUNTER: AtomicBool = AtomicBool::new(false);
static WANTS_COUNTER: AtomicBool = AtomicBool::new(false);
/// Why the machine's counter is not trusted, if it is not.
static DOUBT: OnceLock<Option<String>> = OnceLock::new();
/// The words of an [`Anchor`].
static ORIGIN: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// A [`Rate`], or 0 before the first measurement.
static RATE: AtomicU64 = AtomicU64::new(0);
/// In nanoseconds.
static RATE_MEASURED_OVER: AtomicU64 = AtomicU64::new(0);

const HAS_COUNTER: bool = cfg!(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)));

/// The CPU's counter. Only meaningful if [`uses_counter`].
#[inline(always)]
pub fn counter() -> Ticks {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: every x86-64 CPU has `rdtsc`, and it touches no memory.
    return Ticks(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: user code may read the virtual counter, and the read touches no memory.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        Ticks(ticks)
    };
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    Ticks(os::monotonic_nanos())
}

pub fn uses_counter() -> bool {
    USES_COUNTER.load(Relaxed)
}

#[inline]
pub fn ticks() -> Ticks {
    if uses_counter() { counter() } else { Ticks(os::monotonic_nanos()) }
}

/// What the machine says about its counter.
struct Probe {
    invariant: bool,
    /// The clock that x86 Linux itself uses, if it tells.
    kernel_source: Option<String>,
}

impl Probe {
    fn run() -> Self {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        {
            use std::arch::x86_64::__cpuid;
            const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
            #[allow(unused_unsafe)]
            // SAFETY: every x86-64 CPU has `cpuid`. Newer compilers know that.
            let invariant =
                unsafe { __cpuid(0x8000_0000).eax >= 0x8000_0007 && __cpuid(0x8000_0007).edx & 1 << 8 != 0 };
            let kernel_source =
                cfg!(target_os = "linux").then(|| std::fs::read_to_string(SOURCE).unwrap_or_default());
            Self { invariant, kernel_source }
        }
        #[cfg(not(all(target_arch = "x86_64", not(miri))))]
        Self { invariant: HAS_COUNTER, kernel_source: None }
    }

    /// Why the counter cannot be trusted, if it cannot.
    fn doubt(&self) -> Option<String> {
        let why = match self.kernel_source.as_deref().map(str::trim) {
            _ if !self.invariant => "the CPU does not promise that its counter runs evenly".to_owned(),
            None | Some("tsc") => return None,
            Some("") => "the kernel does not tell its clock source".to_owned(),
            Some(source) => format!("the kernel's clock source is {source}, not tsc"),
        };
        Some(format!("{why}; PERFMARK_CLOCK=counter reads the CPU's counter all the same"))
    }
}

/// Why the OS clock is in use although no setting asked for it.
pub fn counter_refusal() -> Option<String> {
    match () {
        () if uses_counter() || !WANTS_COUNTER.load(Relaxed) => None,
        () if HAS_COUNTER => DOUBT.get()?.clone(),
        () => Some("perfmark knows no counter of this CPU".to_owned()),
    }
}

fn would_use_counter(choice: Clock) -> bool {
    HAS_COUNTER
        && match choice {
            Clock::Auto => DOUBT.get_or_init(|| Probe::run().doubt()).is_none(),
            Clock::Os => false,
            Clock::Counter => true,
        }
}

/// Chooses the clock. No ring exists yet.
pub fn start(choice: Clock) {
    USES_COUNTER.store(would_use_counter(choice), Relaxed);
    WANTS_COUNTER.store(choice != Clock::Os, Relaxed);
    RATE.store(0, Relaxed);
    RATE_MEASURED_OVER.store(0, Relaxed);
    ORIGIN.iter().zip(now().to_words()).for_each(|(word, value)| word.store(value, Relaxed));
}

pub fn origin() -> Anchor {
    Anchor::from_words(ORIGIN.each_ref().map(|word| word.load(Relaxed)))
}

/// This moment on both clocks.
pub fn now() -> Anchor {
    if !uses_counter() {
        let nanos = os::monotonic_nanos();
        return Anchor::from_words([nanos, nanos]);
    }
    // The tightest of three, since an interrupt or a cold cache spoils a reading.
    let readings = [(); 3].map(|()| {
        let before = counter().0;
        let nanos = os::monotonic_nanos();
        let spread = counter().0.wrapping_sub(before);
        (spread, Anchor::from_words([before.wrapping_add(spread / 2), nanos]))
    });
    readings.into_iter().min_by_key(|&(spread, _)| spread).unwrap_or_default().1
}

/// What [`rate`] last gave. It never measures, so it may be used in the middle of a mark.
pub fn last_rate() -> Rate {
    Some(Rate(RATE.load(Relaxed))).filter(|rate| rate.0 != 0).unwrap_or(Rate::ONE)
}

/// The counter's rate. The first call measures it, for a moment; later ones sharpen it as the
/// process ages, but seldom, so that two dumps in a row agree.
pub fn rate() -> Rate {
    if !uses_counter() {
        return Rate::ONE;
    }
    if RATE.load(Relaxed) == 0 {
        // Another thread may have stored a better one meanwhile.
        _ = RATE.compare_exchange(0, measure(QUICKLY, now).0, Relaxed, Relaxed);
    }
    let measured_over = RATE_MEASURED_OVER.load(Acquire);
    let mut rate = Rate(RATE.load(Relaxed));
    let life = (origin(), now());
    let age = (life.1.nanos - life.0.nanos).0;
    if age > 10_000_000 && age / 8 > measured_over {
        rate = sharpened(rate, life, || measure(CAREFULLY, now));
        RATE.store(rate.0, Relaxed);
        RATE_MEASURED_OVER.store(age, Release);
    }
    rate
}

/// A long view that disagrees has a suspend in it, or else the quick measurement was poor, as with a
/// counter that moves in coarse steps. A careful one tells which.
fn sharpened(rate: Rate, (from, to): (Anchor, Anchor), measure_again: impl FnOnce() -> Rate) -> Rate {
    let refined = rate.refined(from, to);
    if Some(refined) == Rate::between(from, to) { refined } else { measure_again().refined(from, to) }
}

const QUICKLY: u64 = 250_000;
const CAREFULLY: u64 = 5_000_000;

/// Watches both clocks for at least `nanos` and 20,000 ticks, since Arm's counter can be slow.
fn measure(nanos: u64, mut now: impl FnMut() -> Anchor) -> Rate {
    let attempts = (0..3).filter_map(|_| {
        let from = now();
        let long_enough = |to: &Anchor| {
            to.nanos.0.abs_diff(from.nanos.0) >= nanos && to.ticks.0.abs_diff(from.ticks.0) >= 20_000
        };
        Rate::between(from, std::iter::repeat_with(&mut now).take(nanos as usize / 2).find(long_enough)?)
    });
    { attempts }.next().unwrap_or(Rate::ONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn anchor(ticks: u64, nanos: u64) -> Anchor {
        Anchor::from_words([ticks, nanos])
    }

    #[test]
    fn calibration_refuses_clocks_that_stall_or_go_back() {
        assert_eq!(Rate::between(anchor(500, 0), anchor(100, 1000)), None);
        assert_eq!(Rate::between(anchor(500, 0), anchor(500, 0)), None);
        assert_eq!(Rate::between(anchor(500, 0), anchor(500, 9)), None);
        assert_eq!(measure(QUICKLY, || anchor(500, 0)), Rate::ONE);
    }

    #[test]
    fn calibration_tries_again_after_a_jump() {
        let mut readings = [(900_000, 0), (100, 300_000), (200, 400_000), (600_200, 700_000)].into_iter();
        let rate = measure(QUICKLY, || readings.next().map(|(ticks, nanos)| anchor(ticks, nanos)).unwrap());
        assert_eq!(rate.nanos(Ticks(2000)).0, 1000);
    }

    #[test]
    fn a_suspend_does_not_bend_the_rate() {
        assert_eq!(Rate::ONE.refined(anchor(0, 0), anchor(3_600_002_000_000, 2_000_000)), Rate::ONE);
        assert_ne!(Rate::ONE.refined(anchor(0, 0), anchor(1_000_000_000, 1_000_050_000)), Rate::ONE);
    }

    #[test]
    fn a_poor_first_calibration_does_not_last() {
        let (poor, second) =
            (Rate(Rate::ONE.0 / 100 * 101), (anchor(0, 0), anchor(1_000_000_000, 1_000_000_000)));
        assert_eq!(sharpened(poor, second, || Rate(Rate::ONE.0 + 9)), Rate::ONE);
        assert_eq!(sharpened(Rate(Rate::ONE.0 + 9), second, || poor), Rate::ONE);
    }

    #[test]
    fn the_counter_needs_the_trust_of_cpu_and_kernel() {
        let trusts = |invariant, source: Option<&str>| {
            Probe { invariant, kernel_source: source.map(String::from) }.doubt().is_none()
        };
        assert!(trusts(true, Some("tsc\n")));
        assert!(trusts(true, None));
        assert!(!trusts(false, Some("tsc\n")));
        assert!(!trusts(true, Some("kvm-clock\n")));
        assert!(!trusts(true, Some("")), "an unreadable /sys is no word of trust");
        let doubt = Probe { invariant: true, kernel_source: Some("xen\n".into()) }.doubt().unwrap();
        assert!(doubt.contains("source is xen, not tsc; PERFMARK_CLOCK=counter"), "{doubt}");
    }
}
