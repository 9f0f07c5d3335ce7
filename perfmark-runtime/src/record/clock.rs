//! The clock: the CPU's counter where it can be trusted, else the operating system's.
//!
//! Marks hold raw ticks. `storage::timebase` turns them into nanoseconds when they are read.
#![allow(unsafe_code)]

use crate::os;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

static USES_COUNTER: AtomicBool = AtomicBool::new(false);
static ORIGIN: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// The rate and the nanoseconds over which it was measured; 0 before the first measurement.
static RATE: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

const HAS_COUNTER: bool = cfg!(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)));

/// The CPU's counter. Only meaningful if [`uses_counter`].
#[inline(always)]
pub fn counter() -> u64 {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: every x86-64 CPU has `rdtsc`, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: user code may read the virtual counter, and the read touches no memory.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        ticks
    };
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    os::monotonic_nanos()
}

pub fn uses_counter() -> bool {
    USES_COUNTER.load(Relaxed)
}

pub fn ticks() -> u64 {
    if uses_counter() { counter() } else { os::monotonic_nanos() }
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

    fn trusts_counter(&self) -> bool {
        self.invariant && self.kernel_source.as_ref().is_none_or(|source| source.trim() == "tsc")
    }
}

/// Chooses the clock. No ring exists yet.
pub fn start(force_os: bool) {
    USES_COUNTER.store(HAS_COUNTER && !force_os && Probe::run().trusts_counter(), Relaxed);
    RATE.iter().for_each(|word| word.store(0, Relaxed));
    let origin = Anchor::now();
    ORIGIN[0].store(origin.ticks, Relaxed);
    ORIGIN[1].store(origin.nanos, Relaxed);
}

pub fn origin() -> Anchor {
    Anchor { ticks: ORIGIN[0].load(Relaxed), nanos: ORIGIN[1].load(Relaxed) }
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    pub ticks: u64,
    pub nanos: u64,
}

impl Anchor {
    pub fn now() -> Self {
        if !uses_counter() {
            let nanos = os::monotonic_nanos();
            return Self { ticks: nanos, nanos };
        }
        // The tightest of three, since an interrupt or a cold cache spoils a reading.
        let readings = [(); 3].map(|()| {
            let (before, nanos, after) = (counter(), os::monotonic_nanos(), counter());
            let spread = after.wrapping_sub(before);
            (spread, Self { ticks: before.wrapping_add(spread / 2), nanos })
        });
        readings.into_iter().min_by_key(|reading| reading.0).unwrap_or_default().1
    }
}

/// Nanoseconds per tick, with 32 bits after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(pub u64);

impl Rate {
    pub const ONE: Self = Self(1 << 32);

    /// `None` if either clock stood still or ran backwards.
    pub fn between(from: Anchor, to: Anchor) -> Option<Self> {
        let nanos = u128::from(to.nanos.checked_sub(from.nanos)?);
        let rate = (nanos << 32).checked_div(to.ticks.checked_sub(from.ticks)?.into())?;
        u64::try_from(rate).ok().filter(|&rate| rate != 0).map(Self)
    }

    /// The rate over a longer time, unless a suspend or a jump lies within that time.
    pub fn refined(self, from: Anchor, to: Anchor) -> Self {
        Self::between(from, to).filter(|long| long.0.abs_diff(self.0) <= self.0 / 1500).unwrap_or(self)
    }

    #[inline(always)]
    pub fn nanos(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.0)) >> 32) as u64
    }
}

/// The counter's rate. The first call measures it, for a moment; later ones sharpen it as the
/// process ages, but seldom, so that two dumps in a row agree.
pub fn rate() -> Rate {
    if !uses_counter() {
        return Rate::ONE;
    }
    if RATE[0].load(Relaxed) == 0 {
        // Another thread may have stored a better one meanwhile.
        _ = RATE[0].compare_exchange(0, measure(QUICKLY, Anchor::now).0, Relaxed, Relaxed);
    }
    let measured_over = RATE[1].load(Acquire);
    let mut rate = Rate(RATE[0].load(Relaxed));
    let (origin, now) = (origin(), Anchor::now());
    let age = now.nanos.saturating_sub(origin.nanos);
    if age > 10_000_000 && age / 8 > measured_over {
        rate = sharpened(rate, (origin, now), || measure(CAREFULLY, Anchor::now));
        RATE[0].store(rate.0, Relaxed);
        RATE[1].store(age, Release);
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
        let long_enough =
            |to: &Anchor| to.nanos.abs_diff(from.nanos) >= nanos && to.ticks.abs_diff(from.ticks) >= 20_000;
        Rate::between(from, std::iter::repeat_with(&mut now).take(nanos as usize / 2).find(long_enough)?)
    });
    { attempts }.next().unwrap_or(Rate::ONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn anchor(ticks: u64, nanos: u64) -> Anchor {
        Anchor { ticks, nanos }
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
        assert_eq!(rate.nanos(2000), 1000);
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
            Probe { invariant, kernel_source: source.map(String::from) }.trusts_counter()
        };
        assert!(trusts(true, Some("tsc\n")));
        assert!(trusts(true, None));
        assert!(!trusts(false, Some("tsc\n")));
        assert!(!trusts(true, Some("kvm-clock\n")));
        assert!(!trusts(true, Some("")), "an unreadable /sys is no word of trust");
    }
}
