//! The totals of a running process, and reading them while no thread waits.
//!
//! A reading begins a new *epoch*, which has the other set of banks. Each track passes into it at a moment
//! between two of its tallies: the reader moves a track that is idle, and one that is busy moves itself.
//! Either way the reader gets a copy of its stack as of then. The old banks and those copies then have each
//! call exactly once.

use super::bank::LONGEST;
use super::{Bank, Futures, Stack, Sum, Tables, Tally, Terms};
use crate::chunk::{Longest, Window};
use crate::os::{OnDemand, Pool, Word, Zeroed, zeroable};
use crate::record::cells::{CLAIMED_AHEAD, Cells, Lapping};
use crate::record::{Ring, Written, clock};
use crate::vocabulary::{Nanos, Position, Ticks, WorkId};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::time::{Duration, Instant};

/// Shorter calls are never among the longest, or a run's first thousands would all be.
const SHORTEST_KEPT: Nanos = Nanos(10_000);

/// The bits of an account's phase. Above them, it counts the tallies.
mod phase {
    pub const BUSY: u64 = 1;
    pub const ODD_EPOCH: u64 = 2;
    pub const TALLY: u64 = 4;
}

zeroable! {
    pub struct Live {
        epoch: AtomicU64,
        /// The ticks of the last `clear()`.
        cleared: AtomicU64,
        /// No shorter call is among the longest.
        floor: AtomicU64,
        /// For even and for odd epochs.
        banks: [Pool<Bank>; 2],
        /// For the calls from before a `clear()`. Any thread may use it, since none reads it.
        waste: OnDemand<Bank>,
        futures: Futures,
        pub tables: Tables,
    }
}

/// One track's part in them.
pub struct Account {
    live: Arc<Zeroed<Live>>,
    phase: AtomicU64,
    /// Where the track stood at the last `clear()`.
    restart_at: AtomicU64,
    last_bank: Word,
    stack: Zeroed<Stack>,
    /// Its stack when it last moved itself.
    saved: OnDemand<Stack>,
}

fn parity(epoch: u64) -> u64 {
    epoch % 2 * phase::ODD_EPOCH
}

impl Account {
    /// It counts the marks from now on. The caller keeps a reading from beginning meanwhile.
    pub fn new(live: Arc<Zeroed<Live>>, ring: &Ring) -> io::Result<Self> {
        let stack = Zeroed::<Stack>::new()?;
        let position = ring.cells().published().max(ring.about_all().floor);
        stack.ring.position.set(position.0);
        let phase = parity(live.epoch.load(SeqCst)).into();
        Ok(Self {
            live,
            phase,
            restart_at: 0.into(),
            last_bank: Word::default(),
            stack,
            saved: OnDemand::new(),
        })
    }

    /// Only the track's writer may call this and the next two.
    #[inline]
    pub fn take_in(&self, written: &Written<'_>) {
        self.tally(written, |_| ());
    }

    pub fn forget_future(&self, written: &Written<'_>, id: WorkId) {
        self.tally(written, |tally| {
            _ = tally.futures.find(id).inspect(|future| future.end(tally.terms.epoch))
        });
    }

    /// The track ends now, and has dropped so many marks.
    pub fn close(&self, written: &Written<'_>, dropped: u64) {
        self.tally(written, |tally| {
            tally.end_open(clock::ticks(), written.until);
            tally.bank.lost_marks.add(dropped);
        });
    }

    #[inline]
    fn tally(&self, written: &Written<'_>, finally: impl FnOnce(&mut Tally<'_>)) {
        let live = &**self.live;
        let own = self.phase.fetch_or(phase::BUSY, SeqCst);
        // A reader that sees any of the changes below then sees the phase change too.
        fence(Release);
        let newest = live.epoch.load(SeqCst);
        let epoch = if parity(newest) == own & phase::ODD_EPOCH { newest } else { newest.wrapping_sub(1) };
        if let Some(bank) = live.banks[epoch as usize % 2].take(&self.last_bank) {
            bank.floor.set(bank.floor.get().max(live.floor.load(Relaxed)));
            let mut tally = live.tally(&live.futures, &bank, &self.stack, written.ring, epoch);
            self.fold(&mut tally, written);
            finally(&mut tally);
        }
        let newest = live.epoch.load(SeqCst);
        if newest != epoch {
            self.saved.get_or_make().inspect(|saved| saved.copy_from(&self.stack));
        }
        self.phase.store((own & !phase::ODD_EPOCH).wrapping_add(phase::TALLY) | parity(newest), Release);
    }

    #[inline(always)]
    fn fold(&self, tally: &mut Tally<'_>, written: &Written<'_>) {
        let (cells, state) = (written.ring.cells(), &self.stack.ring);
        let mut from = Position(state.position.get()).min(written.until);
        tally.set_anchor(written.anchor);
        // One group with many long tags can be more than a small ring.
        if written.until.since(from) + CLAIMED_AHEAD > cells.capacity() {
            tally.bank.lost_marks.add(written.marks.saturating_sub(state.marks.get()));
            from = written.until;
        }
        if let Some(restart) = self.pending_restart(&self.stack) {
            from = self.restart(tally, cells, from..written.until, restart);
        }
        tally.cells(cells, from..written.until);
        state.position.set(written.until.0);
        state.marks.set(written.marks);
    }

    /// Drops what stands in the range before a `clear()`. It gives the position after that.
    #[cold]
    fn restart(&self, tally: &Tally<'_>, cells: Cells<'_>, range: Range<Position>, at: Position) -> Position {
        let end = at.clamp(range.start, range.end);
        if let Some(bank) = self.live.waste() {
            Tally { bank, longest: None, ..*tally }.cells(cells, range.start..end);
        }
        self.stack.restart();
        self.stack.ring.restarted_at.set(at.0);
        end
    }

    #[inline]
    fn pending_restart(&self, stack: &Stack) -> Option<Position> {
        Some(Position(self.restart_at.load(Relaxed))).filter(|at| at.0 != stack.ring.restarted_at.get())
    }

    /// Moves it into `epoch`, unless it has moved itself. `copy` gets its stack as of then, and `tail` the
    /// slots that it had not taken in. Returns false if it stays busy.
    fn pass_into(&self, epoch: u64, ring: &Ring, copy: &Stack, tail: &mut Window, deadline: Instant) -> bool {
        loop {
            let seen = self.phase.load(SeqCst);
            if seen & phase::ODD_EPOCH == parity(epoch) {
                tail.slots.clear();
                return self.saved.get().inspect(|saved| copy.copy_from(saved)).is_some();
            }
            if seen & phase::BUSY == 0 {
                copy.copy_from(&self.stack);
                tail.read(&ring.cells(), Position(copy.ring.position.get()), u64::MAX);
                fence(Acquire);
                if self.phase.compare_exchange(seen, seen ^ phase::ODD_EPOCH, AcqRel, Relaxed).is_ok() {
                    return true;
                }
            } else if Instant::now() > deadline {
                return false;
            } else {
                std::thread::yield_now();
            }
        }
    }
}

impl Live {
    /// Gives an empty sum to go with it.
    pub fn begin(&self) -> Sum {
        self.tables.tree.warm_up();
        let floor = clock::rate().ticks(SHORTEST_KEPT).0;
        self.floor.store(floor, Relaxed);
        Sum::new(Longest::new(LONGEST, floor))
    }

    fn waste(&self) -> Option<&Bank> {
        self.waste.get_or_make().inspect(|bank| bank.floor.set(u64::MAX))
    }

    #[inline]
    fn tally<'a>(
        &'a self,
        futures: &'a Futures,
        bank: &'a Bank,
        stack: &'a Stack,
        ring: &Ring,
        epoch: u64,
    ) -> Tally<'a> {
        let terms = Terms { in_ticks: true, has_holes: false, cleared: self.cleared.load(Relaxed), epoch };
        Tally { tables: &self.tables, futures, bank, stack, longest: None, track: ring.id(), terms }
    }

    /// Has the next reading drop all calls so far. Its sum is then to be [begun](Self::begin) anew.
    pub fn note_clear<'a>(&self, accounts: impl Iterator<Item = (&'a Ring, &'a Account)>) {
        self.cleared.store(clock::ticks().0, Relaxed);
        accounts.for_each(|(ring, account)| account.restart_at.store(ring.cells().published().0, SeqCst));
    }

    /// The first half of a reading. There is only one at a time, and no account is made during this.
    pub fn next_epoch(&self) -> u64 {
        let epoch = self.epoch.load(Relaxed) + 1;
        self.futures.reading.store(epoch, SeqCst);
        self.epoch.store(epoch, SeqCst);
        epoch
    }

    /// The second half. It adds the old banks to `ended`, and gives that with all that is going on `now`, or
    /// without it if there is no such time.
    pub fn read(
        &self,
        epoch: u64,
        accounts: &[(&Ring, &Account)],
        ended: &mut Sum,
        now: Option<Ticks>,
    ) -> io::Result<Sum> {
        let passed = self.pass_all(epoch, accounts);
        let futures = Zeroed::<Futures>::new().inspect(|copy| copy.copy_from(&self.futures, epoch));
        self.futures.reading.store(0, SeqCst);
        self.banks[(epoch - 1) as usize % 2].take_all().for_each(|bank| ended.take_in(&bank, &self.tables));
        self.floor.store(ended.longest.floor(), Relaxed);

        let (futures, bank, mut all) = (futures?, Zeroed::<Bank>::new()?, ended.clone());
        bank.floor.set(all.longest.floor());
        for (&(ring, account), passed) in accounts.iter().zip(passed) {
            let Some(Passed { stack, tail }) = passed else {
                all.missed.threads += 1;
                continue;
            };
            let longest = Some(&mut all.longest);
            account.finish(
                &mut Tally { longest, ..self.tally(&futures, &bank, &stack, ring, 0) },
                &tail,
                now,
            );
            all.missed.marks += ring.about().dropped;
        }
        let stack = Zeroed::<Stack>::new()?;
        let terms = Terms { in_ticks: true, cleared: self.cleared.load(Relaxed), ..Terms::default() };
        let (tables, longest, track) = (&self.tables, Some(&mut all.longest), Default::default());
        if let Some(now) = now {
            Tally { tables, futures: &futures, bank: &bank, stack: &stack, longest, track, terms }
                .end_pending(now.0, |_, _| false);
        }
        all.take_in(&bank, &self.tables);
        Ok(all)
    }

    fn pass_all(&self, epoch: u64, accounts: &[(&Ring, &Account)]) -> Vec<Option<Passed>> {
        // A thread that stays busy was stopped in the middle of a mark, and may be this very one.
        let deadline = Instant::now() + Duration::from_secs(2);
        let pass = |&(ring, account): &(&Ring, &Account)| {
            let (stack, mut tail) = (Zeroed::new().ok()?, Window::default());
            account.pass_into(epoch, ring, &stack, &mut tail, deadline).then_some(Passed { stack, tail })
        };
        accounts.iter().map(pass).collect()
    }
}

/// A track as it was when it passed into an epoch.
struct Passed {
    stack: Zeroed<Stack>,
    tail: Window,
}

impl Account {
    /// Adds what was going on to a reading's own tally.
    fn finish(&self, tally: &mut Tally<'_>, tail: &Window, now: Option<Ticks>) {
        tally.stack.count_frames();
        let restart = self.pending_restart(tally.stack);
        let mut marks = tail.items().marks().peekable();
        if let Some((restart, bank)) = restart.zip(self.live.waste()) {
            let mut before = Tally { bank, longest: None, ..*tally };
            while let Some((position, mark)) = marks.next_if(|&(position, _)| position < restart) {
                before.mark(mark, position);
            }
            tally.stack.restart();
        }
        marks.for_each(|(position, mark)| tally.mark(mark, position));
        now.inspect(|&now| tally.end_open(now, tail.end()));
    }
}
