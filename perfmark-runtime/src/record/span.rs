//! The task of a `tracing` span. It has the marks of a future, but may be entered on several threads at once, and
//! has its parent from where it was made.
//!
//! Whatever it records outside an entry stands in a *visit*: a slice of no length that is no poll.

use super::context::{self, Context};
use super::site::Callsite;
use super::thread::{Edge, hand_over, record, with_writer};
use super::writer::Opened;
use super::{Group, Writer, clock};
use crate::codec::{BusyWord, LinkEnd, Progress, Sink, SiteWord, SpanState, Stamp};
use crate::os::PerProcessOnce;
use crate::vocabulary::{Ending, Nanos, Position, Rate, Slot, TaskKey, Ticks, TrackId, WorkId};
use std::thread::panicking;

/// Its fields are written again once its thread has filled this share of its ring.
const REPEATS_IN_A_LAP: u64 = 8;

/// The entry that `Instrumented` makes to drop its future is no longer than this, and the span closes soon after.
const LONGEST_DROP: Nanos = Nanos(20_000);
const LATEST_CLOSE: Nanos = Nanos(500_000);
const MOST_SLOTS_IN_DROP: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    /// Whichever task it is first entered in.
    Open,
    Nobody,
    /// It has sent a link with the span's id.
    Task(TaskKey),
}

/// A position in some thread's ring.
type Place = (TrackId, Position);

pub struct SpanTask {
    pub site: &'static Callsite,
    /// Until its first slice, `first_poll` is when it was made.
    progress: Progress<Ticks, BusyWord>,
    parent: Parent,
    state: SpanState,
    /// Encoded as tags.
    fields: Vec<Slot>,
    declared_at: Option<Place>,
    /// Since that declaration.
    has_changed: bool,
    /// How many entries are open, and until when their time is in `progress`.
    entries: u32,
    counted_until: Ticks,
    last_exit: Option<Exit>,
    has_unrecorded_entry: bool,
    /// Those before its first slice, which cannot say that there were any.
    uncounted_entries: u32,
    was_made_unwinding: bool,
    /// Its own trace, or else that of its parent.
    context: Option<Box<Context>>,
    has_own_context: bool,
}

/// A stay in a span, on one thread.
#[derive(Clone, Copy)]
pub struct Entry {
    /// `tracing` uses its ids again, so an entry that was left behind may be offered to another span.
    owner: WorkId,
    /// Its slice. `None` while it is paused.
    opened: Option<Opened>,
    began_unwinding: bool,
    is_resumed: bool,
}

impl Entry {
    pub fn is_paused(&self) -> bool {
        self.opened.is_none()
    }
}

#[derive(Clone, Copy)]
struct Exit {
    track: TrackId,
    opened: Opened,
    time: Ticks,
    has_panicked: bool,
    /// The same for the entry before, if there was one and this may be a drop.
    earlier_has_panicked: Option<bool>,
}

#[inline(never)]
fn innermost() -> Option<TaskKey> {
    with_writer(Writer::innermost_key)?
}

/// Whether the slice has ended with a task around it, and so before its entry.
#[inline]
fn is_cut_off(opened: Opened) -> bool {
    with_writer(|writer| writer.ledger.open.has_cut_off(opened.token)) == Some(true)
}

fn rate() -> &'static Rate {
    static RATE: PerProcessOnce<Rate> = PerProcessOnce::new();
    RATE.get_or_set(clock::rate)
}

impl SpanTask {
    pub fn root(site: &'static Callsite, fields: Vec<Slot>) -> Self {
        Self::new(site, fields, Parent::Nobody, WorkId::NONE, clock::ticks())
    }

    /// A child of the innermost task.
    #[inline(never)]
    pub fn child(site: &'static Callsite, fields: Vec<Slot>) -> Self {
        let send = |parent: TaskKey| {
            record(Edge::Opening, 1, |group, time| {
                let id = group.next_id();
                group.send_link(site.word_even_if_off(), LinkEnd { id, by_user: false }, Stamp::Ticks(time));
                (parent, id, time)
            })
        };
        let Some((parent, id, time)) = innermost().and_then(send) else {
            return Self::new(site, fields, Parent::Open, WorkId::NONE, clock::ticks());
        };
        hand_over();
        let context = context::is_used().then(context::bequest);
        Self { context, ..Self::new(site, fields, Parent::Task(parent), id, time) }
    }

    fn new(site: &'static Callsite, fields: Vec<Slot>, parent: Parent, id: WorkId, now: Ticks) -> Self {
        Self {
            site,
            progress: Progress { id, polls: 0, first_poll: now, busy: BusyWord::ZERO },
            parent,
            state: SpanState::default(),
            has_changed: !fields.is_empty(),
            fields,
            declared_at: None,
            entries: 0,
            counted_until: now,
            last_exit: None,
            has_unrecorded_entry: false,
            uncounted_entries: 0,
            was_made_unwinding: panicking(),
            context: None,
            has_own_context: false,
        }
    }

    pub fn entries(&self) -> u32 {
        self.entries
    }

    fn is_entered(&self) -> bool {
        self.entries > 0
    }

    fn has_slices(&self) -> bool {
        self.progress.polls > 0
    }

    fn is_innermost(&self) -> bool {
        self.is_entered() && innermost() == Some(TaskKey::of_future(self.progress.id))
    }

    fn change(&mut self) {
        self.state.version = self.state.version.saturating_add(1);
        self.has_changed = true;
    }

    /// `None` if it records nothing, as inside an entry of its own.
    #[inline(never)]
    pub fn enter(&mut self) -> Option<Entry> {
        if self.is_innermost() {
            return None;
        }
        let Some(opened) = self.open(false) else {
            self.has_unrecorded_entry = true;
            if self.has_slices() {
                self.progress.polls += 1;
                self.change();
            } else {
                self.uncounted_entries = self.uncounted_entries.saturating_add(1);
            }
            return None;
        };
        let (owner, opened) = (self.progress.id, Some(opened));
        Some(Entry { owner, opened, began_unwinding: panicking(), is_resumed: false })
    }

    /// Ends the entry's slice, so that the span around it can end first. Its busy time goes on.
    pub fn pause(&mut self, entry: &mut Entry) {
        let Some(opened) = entry.opened.take_if(|_| entry.owner == self.progress.id) else { return };
        self.stop(opened);
        // The pause counts as a visit without a slice, which makes readers take the busy time from the next mark.
        self.entries += 1;
        self.progress.polls += 1;
        self.state.visits = self.state.visits.saturating_add(1);
    }

    /// The entry goes on in a slice that is no poll. It has begun, so the switch does not matter.
    pub fn resume(&mut self, entry: &mut Entry) {
        if entry.owner == self.progress.id && entry.is_paused() {
            (entry.opened, entry.is_resumed) = (self.open_with(self.site.word_even_if_off(), true), true);
            self.entries -= u32::from(!entry.is_paused());
        }
    }

    #[inline(never)]
    pub fn exit(&mut self, mut entry: Entry) {
        if entry.owner != self.progress.id {
            return;
        }
        if entry.opened.is_some_and(is_cut_off) {
            self.pause(&mut entry);
        }
        // Only a slice can say when a paused entry has ended.
        self.resume(&mut entry);
        let Some(opened) = entry.opened else { return self.entries -= 1 };
        let earlier_has_panicked = self.last_exit.filter(|_| !entry.is_resumed).map(|exit| exit.has_panicked);
        let has_panicked = panicking() && !entry.began_unwinding;
        let stopped = self.stop(opened);
        self.last_exit =
            stopped.map(|(track, time)| Exit { track, opened, time, has_panicked, earlier_has_panicked });
    }

    /// Runs `work` with this as the innermost task, unless its site is off.
    pub fn inside<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let visit = if self.is_innermost() { None } else { self.open(true) };
        let result = work();
        visit.map(|opened| self.stop(opened));
        result
    }

    /// `change` runs none of the user's code.
    pub fn change_fields(&mut self, change: impl FnOnce(&mut Vec<Slot>)) {
        change(&mut self.fields);
        self.change();
        if self.has_slices() {
            self.declare_now();
        }
    }

    #[inline(never)]
    fn declare_now(&mut self) {
        let is_innermost = self.is_innermost();
        record(Edge::Opening, 1, |group, _| {
            if is_innermost {
                // Checkpoints then keep the latest values, however many there were.
                self.declared_at.inspect(|&(_, position)| group.ledger.open.take_note_back(position));
                group.note_tag();
            }
            self.declare(group, false);
            group.work_for(self.progress.id);
        });
        hand_over();
    }

    fn open(&mut self, is_visit: bool) -> Option<Opened> {
        self.open_with(self.site.word()?, is_visit)
    }

    #[inline(never)]
    fn open_with(&mut self, word: SiteWord, is_visit: bool) -> Option<Opened> {
        let is_first = !self.has_slices();
        let is_away = (is_first || self.context.is_some()) && self.is_away_from_parent(is_visit);
        if is_visit || self.is_entered() {
            self.state.visits = self.state.visits.saturating_add(is_visit.into());
            self.change();
        }
        let opened = record(Edge::Opening, 2, |group, time| {
            let token = group.open(word);
            if is_first {
                self.write_first_slice(group, is_visit, is_away, time);
            } else {
                self.count_busy_time(time);
                group.later_poll(word, self.progress, time);
            }
            group.work_for(self.progress.id);
            if self.needs_declaration(group, is_first) {
                self.declare(group, true);
            }
            Opened { token, time }
        })?;
        self.progress.polls += 1;
        (self.entries, self.counted_until) = (self.entries + 1, opened.time);
        if is_first && is_away {
            hand_over();
        }
        match self.context.clone().filter(|_| self.has_own_context || is_away) {
            Some(own) if self.has_own_context => context::resume(own, opened),
            Some(inherited) => context::begin_linked(inherited, opened),
            None => {}
        }
        Some(opened)
    }

    /// Whether the innermost task is another than its parent. A visit says nothing of where a span belongs.
    fn is_away_from_parent(&self, is_visit: bool) -> bool {
        match self.parent {
            Parent::Task(parent) => innermost() != Some(parent),
            Parent::Open if !is_visit => false,
            Parent::Open | Parent::Nobody => innermost().is_some(),
        }
    }

    #[inline(always)]
    fn write_first_slice(&mut self, group: &mut Group<'_>, is_visit: bool, is_away: bool, time: Ticks) {
        let word = self.site.word_even_if_off();
        if self.progress.id == WorkId::NONE {
            self.progress.id = group.next_id();
        }
        let id = self.progress.id;
        if is_visit {
            // It began when it was made. Only a later poll can say so, so that moment counts as a visit.
            self.progress.polls = 1;
            self.state.visits += 1;
            group.later_poll(word, self.progress, time);
        } else {
            self.progress.first_poll = time;
            group.first_poll(word, id, false, time);
        }
        if is_away {
            let link = if let Parent::Task(_) = self.parent { id } else { WorkId::new(id.maker(), 0) };
            group.join_sender(word, link, time);
            (self.state.is_adopted, self.has_changed) = (true, true);
        }
    }

    /// Time in which it is entered on several threads counts once.
    fn count_busy_time(&mut self, now: Ticks) {
        if self.is_entered() && now > self.counted_until {
            self.progress.busy.add(now.since(self.counted_until));
            self.counted_until = now;
        }
    }

    #[inline(always)]
    fn needs_declaration(&mut self, group: &Group<'_>, is_first: bool) -> bool {
        let here = group.place();
        if is_first && !self.has_changed {
            self.declared_at = Some(here);
        }
        let reach = group.stroke.cells().capacity() / REPEATS_IN_A_LAP;
        self.has_changed
            || self.declared_at.is_none_or(|(track, at)| track != here.0 || here.1.since(at) > reach)
    }

    #[inline(always)]
    fn declare(&mut self, group: &mut Group<'_>, is_attached: bool) {
        self.declared_at = Some(group.place());
        let repeats = !std::mem::take(&mut self.has_changed);
        self.state.declare(group, self.site.word_even_if_off(), self.progress.id, repeats, is_attached);
        group.copy(&self.fields);
    }

    #[inline(never)]
    fn stop(&mut self, opened: Opened) -> Option<(TrackId, Ticks)> {
        if context::is_used()
            && let Some(own) = context::suspend(opened.token)
        {
            (self.context, self.has_own_context) = (Some(own.or_in_trace_of(self.context.take())), true);
        }
        let stopped = record(Edge::Closing, 1, |group, time| {
            if !group.ledger.open.has_cut_off(opened.token) {
                let token = group.close(opened.token);
                group.poll_stop(token, self.progress.id.short(), Ending::Pending, time);
            }
            (group.place().0, time)
        });
        hand_over();
        stopped.inspect(|&(_, time)| self.count_busy_time(time));
        self.entries -= 1;
        stopped
    }

    /// It gives the memory of its fields.
    #[inline(never)]
    pub fn close(mut self) -> Vec<Slot> {
        let has_panicked = match self.last_exit {
            Some(exit @ Exit { earlier_has_panicked: Some(earlier), .. }) if exit.was_for_a_drop() => {
                self.state.visits = self.state.visits.saturating_add(1);
                self.change();
                earlier || exit.has_panicked
            }
            Some(exit) => exit.has_panicked,
            // It was entered, so it did not last until now.
            None if self.has_unrecorded_entry => false,
            None => {
                self.inside(|| ());
                panicking() && !self.was_made_unwinding
            }
        };
        if self.has_slices() {
            if self.has_unrecorded_entry {
                // A visit after its last slice tells a reader that its times are only bounds.
                self.progress.polls += u64::from(self.uncounted_entries) + 1;
                self.state.visits = self.state.visits.saturating_add(1);
                self.change();
            }
            let ending = if has_panicked { Ending::Panicked } else { Ending::Returned };
            let rate = rate();
            record(Edge::Opening, 1, |group, time| {
                // If its exit is cleared, only a declaration tells a reader that it has not run until now.
                let is_late =
                    self.last_exit.is_some_and(|exit| rate.nanos(time.since(exit.time)) > LONGEST_DROP);
                if is_late || self.needs_declaration(group, false) {
                    self.declare(group, false);
                }
                group.future_end(self.site.word_even_if_off(), self.progress, Some(ending), time);
                group.work_for(self.progress.id);
            });
        }
        self.fields
    }
}

impl Exit {
    /// `tracing` does not say why a span is entered. So it goes by how that looks: a moment just before the close, on
    /// this thread, in which nothing began.
    fn was_for_a_drop(&self) -> bool {
        let (now, rate) = (clock::ticks(), rate());
        rate.nanos(self.time.since(self.opened.time)) < LONGEST_DROP
            && rate.nanos(now.since(self.time)) < LATEST_CLOSE
            && with_writer(|writer| self.nothing_began_since(writer)) == Some(true)
    }

    fn nothing_began_since(&self, writer: &mut Writer) -> bool {
        let (cells, end) = (writer.pen.cells(), writer.pen.position());
        let mut next = end.latest_with(self.opened.token.start()) + 1;
        if writer.ring.id() != self.track || end.since(next) >= MOST_SLOTS_IN_DROP {
            return false;
        }
        while next < end {
            let slot = cells.peek(next);
            if slot.begins_work() {
                return false;
            }
            next += 1 + slot.as_restatement().map_or(0, |(_, copied)| copied);
        }
        true
    }
}

impl Group<'_> {
    #[inline(always)]
    fn place(&self) -> Place {
        (self.ledger.track(), self.position())
    }
}
