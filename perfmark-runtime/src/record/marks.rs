//! The hot path: one function for each thing that a macro records.
//!
//! Most are never inlined, so that a traced function holds only a test and two calls. The most
//! used ones leave by a tail call when the fast path does not apply, and so save few registers.

use super::site::Callsite;
use super::thread::{Edge, hand_over, record, try_record, try_record_inlined};
use super::writer::Opened;
use super::{Group, context, switch};
use crate::codec::{LinkEnd, Scalar, Sink, SiteWord, Stamp, Token};
use crate::vocabulary::{Ending, Entry, SiteKind, Ticks, Value, WorkId};
use std::thread::panicking;

const NO_ENTRY: Entry<'static> = Entry { sub: None, tags: &[], owner: 0 };

/// Starts a task on the fast path, or else by `otherwise`.
#[inline(always)]
fn start_fast(
    word: SiteWord,
    describe: impl FnOnce(&mut Group<'_>),
    otherwise: impl FnOnce() -> Opened,
) -> Opened {
    if !panicking()
        && let Some(opened) = try_record(
            #[inline(always)]
            |group| {
                group.open_now(
                    word,
                    #[inline(always)]
                    |group, time| {
                        group.start(word, time);
                        describe(group);
                    },
                )
            },
        )
    {
        return opened;
    }
    otherwise()
}

#[inline(always)]
fn write_start(group: &mut Group<'_>, word: SiteWord, time: Ticks, entry: &Entry<'_>) -> Token {
    let token = group.open(word);
    group.start(word, time);
    group.describe(word, entry.sub, entry.tags);
    if entry.owner != 0 {
        group.join_sender(word, WorkId(entry.owner), time);
    }
    token
}

#[inline(never)]
fn start_general(word: SiteWord, entry: &Entry<'_>) -> Opened {
    let unwinding = panicking();
    // With the stop, which is not written either if the start is not.
    let marks = 2 + entry.tags.len() as u64 + u64::from(entry.owner != 0);
    let opened = record(Edge::Opening, marks, |group, time| Opened {
        token: write_start(group, word, time, entry).while_unwinding(unwinding),
        time,
    });
    let opened = opened.unwrap_or(Opened::NONE);
    if entry.owner != 0 {
        hand_over();
        if context::is_used() {
            context::begin_closure(WorkId(entry.owner), opened);
        }
    }
    opened
}

#[inline(always)]
pub fn start(site: &'static Callsite) -> Opened {
    #[cold]
    #[inline(never)]
    fn for_the_first_time(site: &'static Callsite) -> Opened {
        site.word().map_or(Opened::NONE, start_plain)
    }
    match site.raw_word() {
        word if word.is_on() => start_plain(word),
        word if word.is_unregistered() => for_the_first_time(site),
        _ => Opened::NONE,
    }
}

#[inline(never)]
fn start_plain(word: SiteWord) -> Opened {
    start_fast(word, |_| (), || start_general(word, &NO_ENTRY))
}

/// Chooses, at compile time, the cheapest way to pass the entry.
#[inline(always)]
pub fn start_with(word: SiteWord, entry: Entry<'_>) -> Opened {
    if let Entry { sub: None, tags: [only], owner: 0 } = entry {
        match *only {
            Value::U64(number) => return start_unsigned(word, number),
            Value::I64(number) => return start_signed(word, number),
            Value::Text(text) => return start_text(word, text),
            _ => {}
        }
        if let Some(tag) = Scalar::of(only) {
            return start_scalar(word, tag);
        }
    }
    start_general(word, &entry)
}

#[inline(never)]
fn start_unsigned(word: SiteWord, number: u64) -> Opened {
    start_with_scalar(word, number)
}

#[inline(never)]
fn start_signed(word: SiteWord, number: i64) -> Opened {
    start_with_scalar(word, number)
}

#[inline(never)]
fn start_scalar(word: SiteWord, tag: Scalar) -> Opened {
    start_with_scalar(word, tag)
}

#[inline(always)]
fn start_with_scalar(word: SiteWord, tag: impl Into<Scalar> + Copy) -> Opened {
    #[cold]
    #[inline(never)]
    fn otherwise(word: SiteWord, tag: impl Into<Scalar>) -> Opened {
        start_general(word, &Entry { tags: &[tag.into().to_value()], ..NO_ENTRY })
    }
    start_fast(word, |group| group.attached_scalar(word, tag.into()), || otherwise(word, tag))
}

#[inline(never)]
fn start_text(word: SiteWord, text: &str) -> Opened {
    #[inline(never)]
    fn otherwise(word: SiteWord, text: &str) -> Opened {
        start_general(word, &Entry { tags: &[Value::Text(text)], ..NO_ENTRY })
    }
    /// Knowing the number of slots, the compiler needs no loop and few registers.
    #[inline(never)]
    fn of_length<const LEAST: usize, const MOST: usize>(word: SiteWord, text: &str) -> Opened {
        if !(LEAST..=MOST).contains(&text.len()) {
            return otherwise(word, text);
        }
        start_fast(
            word,
            #[inline(always)]
            |group| group.attached_tag(word, 0, &Value::Text(text)),
            || otherwise(word, text),
        )
    }
    if text.len() <= 8 {
        of_length::<0, 8>(word, text)
    } else if text.len() <= 23 {
        of_length::<9, 23>(word, text)
    } else {
        of_length::<24, 38>(word, text)
    }
}

fn ending_of(token: Token) -> Ending {
    if panicking() && !token.began_unwinding() { Ending::Panicked } else { Ending::Returned }
}

#[inline(always)]
fn write_stop(group: &mut Group<'_>, token: Token, ending: Ending, time: Ticks) -> Ticks {
    let token = group.close(token);
    group.stop(token, ending, time);
    time
}

/// Gives the time of the stop, or 0 if it was not written.
#[inline(never)]
pub fn stop(token: Token) -> Ticks {
    if !panicking()
        && let Some(time) = try_record(
            #[inline(always)]
            |group| {
                let time = group.close_now(token)?;
                group.stop(token, Ending::Returned, time);
                Some(time)
            },
        )
    {
        return time;
    }
    stop_general(token)
}

#[inline(never)]
fn stop_general(token: Token) -> Ticks {
    let ending = ending_of(token);
    record(Edge::Closing, 1, |group, time| write_stop(group, token, ending, time)).unwrap_or_default()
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
        && let Some(next) = try_record_inlined(
            #[inline(always)]
            |group| {
                let word = Some(site.raw_word()).filter(|word| word.is_on())?;
                group.replace_now(token, word)
            },
        )
    {
        return next;
    }
    then_general(token, site, &NO_ENTRY)
}

#[inline(never)]
fn then_general(token: Token, site: &'static Callsite, entry: &Entry<'_>) -> Token {
    let Some(word) = site.word() else {
        if token.is_open() {
            stop(token);
        }
        return Token::NONE;
    };
    if !token.is_open() {
        return start_general(word, entry).token;
    }
    let ending = ending_of(token);
    let unwinding = panicking();
    let next = record(Edge::Opening, 3 + entry.tags.len() as u64, |group, time| {
        write_stop(group, token, ending, time);
        write_start(group, word, time, entry).while_unwinding(unwinding)
    });
    next.unwrap_or(Token::NONE)
}

/// Records with the site's word, unless the site went off since the caller looked.
#[inline(always)]
fn at_site(site: &'static Callsite, marks: usize, write: impl FnOnce(&mut Group<'_>, SiteWord, Ticks)) {
    if let Some(word) = site.word() {
        record(Edge::Opening, marks as u64, |group, time| write(group, word, time));
    }
}

#[inline(never)]
pub fn event(site: &'static Callsite, sub: Option<&str>, tags: &[Value<'_>]) {
    at_site(site, 1 + tags.len(), |group, word, time| {
        group.event(word, time);
        group.describe(word, sub, tags);
    });
}

/// Chooses, at compile time, the cheapest way to pass the tags.
#[inline(always)]
pub fn tag(site: &'static Callsite, first_key: u8, tags: &[Value<'_>]) {
    if let [only] = tags
        && let Some(value) = Scalar::of(only)
    {
        return tag_scalar(site, value.with_key(first_key));
    }
    tag_general(site, first_key, tags);
}

#[inline(never)]
fn tag_scalar(site: &'static Callsite, value: Scalar) {
    #[cold]
    #[inline(never)]
    fn otherwise(site: &'static Callsite, value: Scalar) {
        tag_general(site, value.key(), &[value.to_value()]);
    }
    let written = try_record(
        #[inline(always)]
        |group| {
            let word = Some(site.raw_word()).filter(|word| word.is_on())?;
            group.note_tag();
            group.late_scalar(word, site.kind != SiteKind::Tags, value);
            Some(())
        },
    );
    written.unwrap_or_else(|| otherwise(site, value));
}

#[inline(never)]
fn tag_general(site: &'static Callsite, first_key: u8, tags: &[Value<'_>]) {
    let Some((first, rest)) = tags.split_first() else { return };
    at_site(site, tags.len(), |group, word, _| {
        group.note_tag();
        group.late_tag(word, site.kind != SiteKind::Tags, first_key, first);
        for (offset, value) in (1..).zip(rest) {
            group.attached_tag(word, first_key.wrapping_add(offset), value);
        }
    });
}

#[inline(never)]
pub fn counter(site: &'static Callsite, value: Value<'_>) {
    at_site(site, 1, |group, word, time| group.counter(word, value, time));
}

/// Gives the link's id, or 0 if nothing was sent.
#[inline(always)]
pub fn send() -> u64 {
    #[inline(never)]
    fn write(word: SiteWord) -> u64 {
        let id = record(Edge::Opening, 1, |group, time| {
            let id = group.next_id();
            group.send_link(word, LinkEnd { id, by_user: false }, Stamp::Ticks(time));
            id.0
        });
        hand_over();
        if let Some(id) = id.filter(|_| context::is_used()) {
            context::leave_for_receiver(WorkId(id));
        }
        id.unwrap_or(0)
    }
    switch::word().map_or(0, write)
}

#[inline(always)]
pub fn receive(id: u64) {
    #[inline(never)]
    fn write(word: SiteWord, id: WorkId) {
        let link = LinkEnd { id, by_user: false };
        record(Edge::Opening, 1, |group, time| group.receive_link(word, link, Stamp::Ticks(time)));
        hand_over();
        if context::is_used() {
            context::follow_sender(id);
        }
    }
    if id != 0
        && let Some(word) = switch::word()
    {
        write(word, WorkId(id));
    }
}
