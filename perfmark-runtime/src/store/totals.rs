//! This process's totals: which tracks have a part in them, and what their readings have added up.

use super::{Limits, current_sites, registry};
use crate::chunk::{Timebase, Totals};
use crate::os::{self, Inherit, PerProcess, Zeroed, warn};
use crate::record::{Ring, Written, clock, homeless};
use crate::tally::{Account, Live, Sum};
use crate::vocabulary::{Anchor, Interval, Nanos, Ticks, TrackId, WorkId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Threads take this one when they begin and end, so nobody holds it for long.
static MEMBERS: PerProcess<Members> = PerProcess::new();
/// A reading holds this one throughout, and takes it first.
static SO_FAR: PerProcess<SoFar> = PerProcess::new();

#[derive(Default)]
struct Members {
    live: Option<Arc<Zeroed<Live>>>,
    rings: BTreeMap<TrackId, Arc<Ring>>,
    /// Tracks that got no account, for lack of memory.
    left_out: u64,
}

#[derive(Default)]
struct SoFar {
    /// The calls that had ended at the last reading.
    ended: Option<Sum>,
    /// 0 if they have the whole run.
    since: Nanos,
}

impl Inherit for Members {}
impl Inherit for SoFar {}

impl Members {
    fn add(&mut self, ring: &Arc<Ring>) {
        let Some(live) = self.live.as_ref().filter(|_| ring.companion.get().is_none()) else { return };
        match Account::new(live.clone(), ring) {
            Ok(account) => {
                _ = ring.companion.set(Box::new(account));
                self.rings.insert(ring.id(), ring.clone());
            }
            Err(_) => self.left_out += 1,
        }
    }
}

#[inline]
fn account_of(ring: &Ring) -> Option<&Account> {
    let companion: &dyn std::any::Any = &**ring.companion.get()?;
    companion.downcast_ref()
}

fn with_accounts(rings: &[Arc<Ring>]) -> impl Iterator<Item = (&Ring, &Account)> {
    rings.iter().filter_map(|ring| Some((&**ring, account_of(ring)?)))
}

/// They count from now on, unless they do already.
pub(super) fn begin() {
    let mut so_far = SO_FAR.lock();
    if so_far.ended.is_some() {
        return;
    }
    let live = match Zeroed::<Live>::new() {
        Ok(live) => Arc::new(live),
        Err(cause) => return warn(format_args!("no totals are kept: {cause}")),
    };
    so_far.ended = Some(live.begin());
    MEMBERS.lock().live = Some(live);
    let earlier = registry::contents();
    if !earlier.live.is_empty() || !earlier.ended.is_empty() {
        so_far.since = Nanos(os::monotonic_nanos());
    }
    earlier.live.iter().for_each(add);
}

pub fn learn_sites() {
    let live = MEMBERS.lock().live.clone();
    live.inspect(|live| live.tables.labels.learn(&current_sites()));
}

/// The ring is in the registry already.
pub fn add(ring: &Arc<Ring>) {
    if Limits::current().keeps_totals {
        MEMBERS.lock().add(ring);
    }
}

pub fn tally(written: Written<'_>) {
    account_of(written.ring).inspect(|account| account.take_in(&written));
}

pub fn forget_future(written: Written<'_>, id: WorkId) {
    account_of(written.ring).inspect(|account| account.forget_future(&written, id));
}

/// The track has written its last mark.
pub(super) fn close(written: Written<'_>) {
    if let Some(account) = account_of(written.ring) {
        account.close(&written, written.ring.about().dropped);
        MEMBERS.lock().rings.remove(&written.ring.id());
    }
}

pub fn clear() {
    let mut so_far = SO_FAR.lock();
    let mut members = MEMBERS.lock();
    let Some(live) = members.live.clone() else { return };
    let rings: Vec<Arc<Ring>> = members.rings.values().cloned().collect();
    live.note_clear(with_accounts(&rings));
    let epoch = live.next_epoch();
    members.left_out = 0;
    drop(members);
    _ = live.read(epoch, &with_accounts(&rings).collect::<Vec<_>>(), &mut live.begin(), Some(clock::ticks()));
    *so_far = SoFar { ended: Some(live.begin()), since: Nanos(os::monotonic_nanos()) };
}

/// `None` if there are none, or no memory to read them. What is going on counts until `now`.
pub fn read(timebase: &Timebase, now: Anchor) -> Option<Totals> {
    read_until(Some(now.ticks), timebase.at(now))
}

/// The same without what is going on, so that no figure is ever lower than it was before.
pub fn read_ended() -> Option<Totals> {
    read_until(None, Nanos(os::monotonic_nanos()))
}

fn read_until(now: Option<Ticks>, until: Nanos) -> Option<Totals> {
    const ROOM: u64 = 4 << 20;
    if !Limits::current().keeps_totals || !os::has_room_for(ROOM) {
        return None;
    }
    let mut so_far = SO_FAR.lock();
    let members = MEMBERS.lock();
    let (live, left_out) = (members.live.clone()?, members.left_out);
    let rings: Vec<Arc<Ring>> = members.rings.values().cloned().collect();
    let epoch = live.next_epoch();
    drop(members);
    let accounts: Vec<_> = with_accounts(&rings).collect();
    let mut all = live.read(epoch, &accounts, so_far.ended.as_mut()?, now).ok()?;
    all.missed.threads += left_out;
    all.missed.marks += homeless::so_far().0;
    Some(all.into_totals(&live.tables, true, Interval { from: so_far.since, until }))
}
