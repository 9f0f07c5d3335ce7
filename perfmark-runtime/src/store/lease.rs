//! Who has a segment of the history. It is written only by the one who took it while it was free, and is
//! free again only once the history has let it go and nobody holds it. So no reader sees it overwritten.

use super::atomic::{AtomicU64, Ordering};

/// Below these bits stands the number of holders, and above them the ticket.
const KEPT: u64 = 1 << 23;
const TICKET_SHIFT: u32 = 24;
/// One holder has it to itself.
const TAKEN: u64 = 1;

#[derive(Default)]
pub struct Lease(AtomicU64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen(u64);

impl Seen {
    pub fn is_free(self) -> bool {
        self.0 == 0
    }

    /// While it is part of the history. An older segment has a lower one.
    pub fn ticket(self) -> Option<u64> {
        (self.0 & KEPT != 0).then_some(self.0 >> TICKET_SHIFT)
    }

    fn holders(self) -> u64 {
        self.0 % KEPT
    }
}

impl Lease {
    pub fn look(&self) -> Seen {
        Seen(self.0.load(Ordering::Relaxed))
    }

    /// Takes it if it is free.
    pub fn take(&self) -> bool {
        self.0.compare_exchange(0, TAKEN, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// Makes it part of the history. The one who took it still holds it.
    pub fn keep(&self, ticket: u64) {
        self.0.store(ticket << TICKET_SHIFT | KEPT | 1, Ordering::Release);
    }

    /// Takes it out of the history, if it still has this ticket. Returns true if nobody held it, and the
    /// caller has now taken it.
    pub fn evict(&self, ticket: u64) -> bool {
        let evicted = |bits| (Seen(bits).ticket() == Some(ticket)).then(|| Seen(bits).holders().max(TAKEN));
        self.0
            .fetch_update(Ordering::Acquire, Ordering::Relaxed, evicted)
            .is_ok_and(|bits| Seen(bits).holders() == 0)
    }

    /// Gives its ticket, unless it is no part of the history.
    pub fn hold(&self) -> Option<u64> {
        let held = |bits| Seen(bits).ticket().filter(|_| Seen(bits).holders() < KEPT - 1).map(|_| bits + 1);
        Seen(self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, held).ok()?).ticket()
    }

    /// Ends a hold, or gives up what was taken. If that frees it, `on_free` runs just before.
    pub fn release(&self, on_free: impl FnOnce()) {
        let released = |bits| (bits != TAKEN).then(|| bits - 1);
        if self.0.fetch_update(Ordering::Release, Ordering::Acquire, released).is_err() {
            on_free();
            self.0.store(0, Ordering::Release);
        }
    }
}
