//! The hot path: one function for each thing that a macro records.
//!
//! Most are never inlined, so that a traced function holds only a test and two calls. The most
//! used ones leave by a tail call when the fast path does not apply, and so save few registers.

use super::clock::Rate;
use super::ring::Slot;
use super::site::{Callsite, FIRST_ON, OFF};
use super::slot::{self, SITE_BITS, Sink, flag, kind, part};
use super::switch;
use super::thread::{Edge, Here, record};
use super::writer::{Opened, Token, Writer};
use crate::Value;
use crate::front::{Entry, SiteKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::panicking;
use std::time::Duration;

/// The clock's rate while triggers are armed. At 0, no call is slow.
pub static SLOW_RATE: AtomicU64 = AtomicU64::new(0);

/// A call that took longer than its `slow` limit, and has just ended on this thread.
pub struct Overrun<'a> {
    pub site: &'static Callsite,
    pub took: Duration,
    pub limit: Duration,
    /// Its id and the tags that it kept, if it is a future.
    pub future: Option<(u64, &'a [Slot])>,
}

const NO_ENTRY: Entry<'static> = Entry { sub: None, tags: &[], owner: 0 };

/// Starts a task on the fast path, or else by `otherwise`.
#[inline(always)]
fn start_fast(
    site: &'static Callsite,
    describe: impl FnOnce(&mut Writer<'_>, u64, u64),
    otherwise: impl FnOnce() -> Opened,
) -> Opened {
    if !panicking()
        && let Some(here) = Here::get()
        && let word @ FIRST_ON.. = site.raw_word()
        && let Some(opened) = here.try_write(
            #[inline(always)]
            |writer, time| {
                let token = writer.open(word, time);
                describe(writer, word, time);
                Opened { token, time }
            },
        )
    {
        return opened;
    }
    otherwise()
}

#[inline(always)]
fn describe(writer: &mut Writer<'_>, word: u64, time: u64, entry: &Entry<'_>) {
    writer.describe(word, entry.sub, entry.tags);
    if entry.owner != 0 {
        writer.receive(word >> 32 << 32 | flag::ATTACHED | flag::ADOPTS, entry.owner, false, time);
    }
}

#[inline(never)]
fn start_general(site: &'static Callsite, entry: &Entry<'_>) -> Opened {
    let (word, unwinding) = (site.word(), panicking());
    if word == OFF {
        return Opened::NONE;
    }
    let marks = 2 + entry.tags.len() as u64 + u64::from(entry.owner != 0);
    let opened = record(Edge::Opening, marks, |writer, time| {
        let token = writer.open(word, time).while_unwinding(unwinding);
        describe(writer, word, time, entry);
        Opened { token, time }
    });
    opened.unwrap_or(Opened::NONE)
}

#[inline(never)]
pub fn start(site: &'static Callsite) -> Opened {
    start_fast(site, |_, _, _| (), || start_general(site, &NO_ENTRY))
}

/// Chooses, at compile time, the cheapest way to pass the entry.
#[inline(always)]
pub fn start_with(site: &'static Callsite, entry: Entry<'_>) -> Opened {
    if let Entry { sub: None, tags: [only], owner: 0 } = entry {
        if let Some(tag) = slot::scalar(only) {
            return start_scalar(site, tag.head, tag.body);
        }
        if let Value::Text(text) = only {
            return start_text(site, text);
        }
    }
    start_general(site, &entry)
}

#[inline(never)]
fn start_scalar(site: &'static Callsite, ty: u64, body: u64) -> Opened {
    #[cold]
    #[inline(never)]
    fn otherwise(site: &'static Callsite, ty: u64, body: u64) -> Opened {
        let value = slot::decode_plain(&[Slot { head: ty, body }]);
        start_general(site, &Entry { tags: value.as_slice(), ..NO_ENTRY })
    }
    let tag = |writer: &mut Writer<'_>, word: u64, _| {
        writer.mark(Slot { head: ty | word & SITE_BITS | flag::ATTACHED | u64::from(kind::TAG), body });
    };
    start_fast(site, tag, || otherwise(site, ty, body))
}

#[inline(never)]
fn start_text(site: &'static Callsite, text: &str) -> Opened {
    #[inline(never)]
    fn otherwise(site: &'static Callsite, text: &str) -> Opened {
        start_general(site, &Entry { tags: &[Value::Text(text)], ..NO_ENTRY })
    }
    /// Knowing the number of slots, the compiler needs no loop and few registers.
    #[inline(never)]
    fn of_length<const LEAST: usize, const MOST: usize>(site: &'static Callsite, text: &str) -> Opened {
        if !(LEAST..=MOST).contains(&text.len()) {
            return Opened::NONE;
        }
        start_fast(
            site,
            #[inline(always)]
            |writer, word, _| writer.tag(word & SITE_BITS | flag::ATTACHED, 0, &Value::Text(text)),
            || otherwise(site, text),
        )
    }
    match text.len() {
        0..=8 => of_length::<0, 8>(site, text),
        9..=23 => of_length::<9, 23>(site, text),
        24..=38 => of_length::<24, 38>(site, text),
        _ => otherwise(site, text),
    }
}

/// Gives the time of the stop, if it was written on the fast path.
#[inline(always)]
pub fn close_fast(token: Token, kind: u8) -> Option<u64> {
    Here::get()?.try_write(
        #[inline(always)]
        |writer, time| {
            writer.close(token, kind, time);
            time
        },
    )
}

/// Gives the time of the stop, if it was written.
#[cold]
#[inline(never)]
pub fn close(token: Token, kind: u8) -> Option<u64> {
    record(Edge::Closing, 1, |writer, time| {
        writer.close(token, kind, time);
        time
    })
}

fn stop_kind(token: Token) -> u8 {
    if panicking() && !token.began_unwinding() { kind::STOP_PANICKED } else { kind::STOP }
}

/// Gives the time of the stop, or 0 if it was not written.
#[inline(never)]
fn stop_timed(token: Token) -> u64 {
    #[cold]
    #[inline(never)]
    fn otherwise(token: Token) -> u64 {
        close(token, stop_kind(token)).unwrap_or(0)
    }
    if !panicking()
        && let Some(time) = close_fast(token, kind::STOP)
    {
        return time;
    }
    otherwise(token)
}

#[inline(always)]
pub fn stop(token: Token) {
    stop_timed(token);
}

#[inline(always)]
pub fn stop_slow(site: &'static Callsite, opened: Opened, limit: Duration) {
    #[inline(never)]
    fn compare(site: &'static Callsite, start: u64, end: u64, limit: u64) {
        let took = armed_nanos(start, end);
        if took > limit {
            overrun(site, took, limit, None);
        }
    }
    /// A tick lasts at most this many nanoseconds, so most calls are cleared without the rate.
    const LONGEST_TICK: u64 = if cfg!(target_arch = "x86_64") { 4 } else { 1024 };
    let (end, limit) = (stop_timed(opened.token), limit.as_nanos().try_into().unwrap_or(u64::MAX));
    if end.wrapping_sub(opened.time) >= limit / LONGEST_TICK {
        compare(site, opened.time, end, limit);
    }
}

/// The time between two ticks, or 0 while no trigger is armed.
#[inline(always)]
pub fn armed_nanos(from: u64, to: u64) -> u64 {
    Rate(SLOW_RATE.load(Relaxed)).nanos(to.saturating_sub(from))
}

#[cold]
#[inline(never)]
pub fn overrun(site: &'static Callsite, took: u64, limit: u64, future: Option<(u64, &[Slot])>) {
    crate::setup::slow_call(&Overrun {
        site,
        took: Duration::from_nanos(took),
        limit: Duration::from_nanos(limit),
        future,
    });
}

#[inline(always)]
pub fn then(token: Token, site: &'static Callsite, entry: Option<Entry<'_>>) -> Token {
    match entry {
        None => then_plain(token, site),
        Some(entry) => then_general(token, site, &entry),
    }
}

/// Inlined, since a phase has only one clock read to hide its work behind.
#[cfg_attr(not(debug_assertions), inline(always))]
fn then_plain(token: Token, site: &'static Callsite) -> Token {
    if token.is_open()
        && !panicking()
        && let Some(here) = Here::get()
        && let word @ FIRST_ON.. = site.raw_word()
        && let Some(next) = here.try_write(
            #[inline(always)]
            |writer, time| writer.replace(token, word, time),
        )
        && next.is_open()
    {
        return next;
    }
    then_general(token, site, &NO_ENTRY)
}

#[inline(never)]
fn then_general(token: Token, site: &'static Callsite, entry: &Entry<'_>) -> Token {
    let (word, kind, unwinding) = (site.word(), stop_kind(token), panicking());
    if word == OFF || !token.is_open() {
        if token.is_open() {
            stop(token);
        }
        return start_general(site, entry).token;
    }
    let next = record(Edge::Opening, 3 + entry.tags.len() as u64, |writer, time| {
        writer.close(token, kind, time);
        let next = writer.open(word, time);
        describe(writer, word, time, entry);
        next
    });
    next.map_or(Token::NONE, |next| next.while_unwinding(unwinding))
}

/// Records with the site's word, unless the site went off since the caller looked.
#[inline(always)]
fn at_site(site: &'static Callsite, marks: usize, write: impl FnOnce(&mut Writer<'_>, u64, u64)) {
    let word = site.word();
    if word != OFF {
        record(Edge::Opening, marks as u64, |writer, time| write(writer, word, time));
    }
}

#[inline(never)]
pub fn event(site: &'static Callsite, sub: Option<&str>, tags: &[Value<'_>]) {
    at_site(site, 1 + tags.len(), |writer, word, time| {
        writer.mark(Slot { head: slot::head(kind::EVENT, word), body: time });
        writer.describe(word, sub, tags);
    });
}

#[inline(never)]
pub fn tag(site: &'static Callsite, first_key: u8, tags: &[Value<'_>]) {
    at_site(site, tags.len(), |writer, word, _| {
        let own = if site.kind == SiteKind::Tags { 0 } else { flag::OWN };
        writer.note_tag();
        for (index, value) in tags.iter().enumerate() {
            let flags = if index == 0 { own } else { flag::ATTACHED };
            writer.tag(word & SITE_BITS | flags, first_key.wrapping_add(index as u8), value);
        }
    });
}

#[inline(never)]
pub fn counter(site: &'static Callsite, value: Value<'_>) {
    at_site(site, 1, |writer, word, time| {
        writer.mark(Slot { head: slot::head(kind::COUNTER, word), body: time });
        writer.part(part::VALUE, value);
    });
}

#[inline(always)]
pub fn send() -> u64 {
    #[inline(never)]
    fn write(word: u64) -> u64 {
        let id = record(Edge::Opening, 1, |writer, time| {
            let id = writer.next_id();
            writer.send(word, id, false, time);
            id
        });
        id.unwrap_or(0)
    }
    match switch::word() {
        OFF => 0,
        word => write(word),
    }
}

#[inline(always)]
pub fn receive(id: u64) {
    #[inline(never)]
    fn write(word: u64, id: u64) {
        record(Edge::Opening, 1, |writer, time| writer.receive(word, id, false, time));
    }
    if id != 0
        && let word @ 1.. = switch::word()
    {
        write(word, id);
    }
}
