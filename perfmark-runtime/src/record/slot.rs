//! What slots mean. They hold no pointers, and each says what kind it is, so that a reader can start
//! anywhere, in any process. This is part of the file format: see `docs/file-format.md`.
//!
//! ```text
//! head: | aux: 32 | site: 20 | flags: 4 | kind: 8 |      body: a time, or a value
//! ```
//!
//! A *mark* is one slot and the `PART` and `MORE` slots after it. A *group* is a mark and the
//! `ATTACHED` marks after it.

use super::ring::Slot;
use crate::Value;
use crate::front::{TEXT_LIMIT, cut};
use std::time::Duration;

pub mod kind {
    pub const START: u8 = 1;
    /// Its `aux` is the low half of its start's position.
    pub const STOP: u8 = 2;
    pub const STOP_PANICKED: u8 = 3;
    pub const STOP_PENDING: u8 = 4;
    /// A stop from `raw`: its `aux` is a generation.
    pub const END: u8 = 5;
    pub const EVENT: u8 = 6;
    pub const TAG: u8 = 7;
    pub const COUNTER: u8 = 8;
    pub const SEND: u8 = 9;
    pub const RECEIVE: u8 = 10;
    pub const POLL: u8 = 11;
    /// Tags of a future, outside its polls. Its body is the future's id.
    pub const DECLARE: u8 = 12;
    /// A future that ends outside a recorded poll.
    pub const FUTURE_END: u8 = 13;
    /// A typed field of the mark before it.
    pub const PART: u8 = 14;
    /// Fifteen more bytes of the slot before it.
    pub const MORE: u8 = 15;
    pub const CHECKPOINT: u8 = 16;
    /// Announces a copy of an older group: `aux` slots that were first written at position `body`.
    pub const RESTATE: u8 = 17;
}

pub mod flag {
    /// The time is in nanoseconds, not in ticks.
    pub const NANOS: u64 = 1 << 8;
    /// The first slot of a restated group.
    pub const COPY: u64 = 1 << 9;
    /// Belongs to the mark before it, not to the innermost task.
    pub const ATTACHED: u64 = 1 << 10;
    /// On a start: the true start was lost, and lies at or before this time.
    pub const LOST: u64 = 1 << 11;
    /// On a tag: only for a task of the same site.
    pub const OWN: u64 = 1 << 11;
    /// On a receive: the task belongs to the sender.
    pub const ADOPTS: u64 = 1 << 11;
    /// On a poll: a `DECLARE` or another poll came first.
    pub const DECLARED: u64 = 1 << 11;
    /// On a declare: it repeats tags, in case the first were overwritten.
    pub const REPEATED: u64 = 1 << 11;
}

/// The keys of `PART` slots.
pub mod part {
    pub const NAME: u8 = 0;
    pub const SUB_NAME: u8 = 1;
    pub const TAG_NAME: u8 = 2;
    pub const TAG_ID: u8 = 3;
    pub const KEY: u8 = 4;
    pub const GENERATION: u8 = 5;
    pub const TOKEN: u8 = 6;
    pub const VALUE: u8 = 7;
    /// A `STOP` kind, on a future that was not cancelled.
    pub const OUTCOME: u8 = 8;
}

mod ty {
    pub const NONE: u8 = 0;
    pub const BOOL: u8 = 1;
    pub const I64: u8 = 2;
    pub const U64: u8 = 3;
    pub const F64: u8 = 4;
    pub const CHAR: u8 = 5;
    pub const I128: u8 = 6;
    pub const U128: u8 = 7;
    pub const DURATION: u8 = 8;
    pub const PAIR: u8 = 9;
    pub const TEXT: u8 = 10;
    pub const CUT_TEXT: u8 = 11;
    pub const F32: u8 = 12;
}

pub const FLAGS: u64 = 0xf00;
pub const SITE_SHIFT: u32 = 12;
pub const MAX_SITE: u32 = (1 << 20) - 1;
pub const SITE_BITS: u64 = (MAX_SITE as u64) << SITE_SHIFT;

/// Link and future ids are a track's id above this many bits of its own count.
pub const ID_SHIFT: u32 = 40;

impl Slot {
    #[inline(always)]
    pub fn more(narrow: u64, body: u64) -> Self {
        Self { head: narrow << 8 | u64::from(kind::MORE), body }
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.head as u8
    }

    #[inline(always)]
    pub fn site(self) -> u32 {
        self.head as u32 >> SITE_SHIFT
    }

    #[inline(always)]
    pub fn aux(self) -> u32 {
        (self.head >> 32) as u32
    }

    /// The 56 bits that a `MORE` slot has beside its body.
    #[inline(always)]
    pub fn narrow(self) -> u64 {
        self.head >> 8
    }

    #[inline(always)]
    pub fn has(self, flag: u64) -> bool {
        self.head & flag != 0
    }

    /// The key of a `TAG` or `PART`.
    #[inline(always)]
    pub fn key(self) -> u8 {
        self.aux() as u8
    }

    #[inline(always)]
    pub fn is_mark(self) -> bool {
        matches!(self.kind(), kind::START..=kind::FUTURE_END)
    }

    #[inline(always)]
    pub fn continues_mark(self) -> bool {
        matches!(self.kind(), kind::PART | kind::MORE)
    }

    pub fn continues_group(self) -> bool {
        self.continues_mark() || self.is_mark() && self.has(flag::ATTACHED)
    }
}

/// `word` has a generation above a site, as a site's word does.
#[inline(always)]
pub fn head(kind: u8, word: u64) -> u64 {
    word & !0xfff | u64::from(kind)
}

pub fn with_aux(kind: u8, aux: u32) -> u64 {
    u64::from(aux) << 32 | u64::from(kind)
}

/// Where slots are encoded to: a ring, or a mark built by hand.
pub trait Sink {
    /// The first slot of a mark.
    fn mark(&mut self, slot: Slot);
    /// Any other slot.
    fn extra(&mut self, slot: Slot);

    #[inline(always)]
    fn tag(&mut self, site_and_flags: u64, key: u8, value: &Value<'_>) {
        encode(self, u64::from(kind::TAG) | site_and_flags, key, value);
    }

    #[inline(always)]
    fn part(&mut self, key: u8, value: Value<'_>) {
        encode(self, kind::PART.into(), key, &value);
    }
}

impl Sink for Vec<Slot> {
    fn mark(&mut self, slot: Slot) {
        self.push(slot);
    }

    fn extra(&mut self, slot: Slot) {
        self.push(slot);
    }
}

/// A value that fits one slot: the bits that its type adds to the head, and its body.
#[inline(always)]
pub fn scalar(value: &Value<'_>) -> Option<Slot> {
    let (ty, body) = match *value {
        Value::None => (ty::NONE, 0),
        Value::Bool(flag) => (ty::BOOL, flag.into()),
        Value::I64(number) => (ty::I64, number as u64),
        Value::U64(number) => (ty::U64, number),
        Value::F32(number) => (ty::F32, number.to_bits().into()),
        Value::F64(number) => (ty::F64, number.to_bits()),
        Value::Char(letter) => (ty::CHAR, letter.into()),
        _ => return None,
    };
    Some(Slot { head: u64::from(ty) << 40, body })
}

/// A value's `aux` is `| length: 16 | type: 8 | key: 8 |`.
#[inline(always)]
fn encode<S: Sink + ?Sized>(sink: &mut S, head: u64, key: u8, value: &Value<'_>) {
    let head = head | u64::from(key) << 32;
    let first = |sink: &mut S, bits: u64, body: u64| {
        let slot = Slot { head: head | bits, body };
        if head as u8 == kind::TAG { sink.mark(slot) } else { sink.extra(slot) }
    };
    let (ty, low, high) = match *value {
        Value::Text(text) => {
            let (ty, bytes) = match text.len() {
                ..=TEXT_LIMIT => (ty::TEXT, text.as_bytes()),
                _ => (ty::CUT_TEXT, cut_text(text)),
            };
            let bits = u64::from(ty) << 40 | (bytes.len() as u64) << 48;
            let Some((start, mut rest)) = bytes.split_first_chunk::<8>() else {
                return first(sink, bits, short_word(bytes));
            };
            first(sink, bits, word(start));
            if rest.is_empty() {
                return;
            }
            let fifteen = |bytes: &[u8]| Slot::more(word(bytes), word(&bytes[7..]));
            while rest.len() > 15 {
                sink.extra(fifteen(rest));
                rest = &rest[15..];
            }
            // The last slot ends where the text ends, and so overlaps the one before.
            return sink.extra(match bytes.last_chunk::<15>() {
                Some(end) => fifteen(end),
                None => Slot::more(0, word(&bytes[bytes.len() - 8..])),
            });
        }
        Value::I128(number) => (ty::I128, number as u64, (number >> 64) as u64),
        Value::U128(number) => (ty::U128, number as u64, (number >> 64) as u64),
        Value::Duration(time) => (ty::DURATION, time.as_secs(), time.subsec_nanos().into()),
        Value::Pair(first, second) => (ty::PAIR, first as u64, second as u64),
        _ => {
            let slot = scalar(value).unwrap_or_default();
            return first(sink, slot.head, slot.body);
        }
    };
    first(sink, u64::from(ty) << 40, low);
    sink.extra(Slot::more(0, high));
}

#[cold]
fn cut_text(text: &str) -> &[u8] {
    cut(text, TEXT_LIMIT).as_bytes()
}

#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

/// Fewer than eight bytes, padded with zeroes.
#[inline(always)]
fn short_word(bytes: &[u8]) -> u64 {
    if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        return u64::from(u32::from_le_bytes(low))
            | u64::from(u32::from_le_bytes(high)) << (8 * (bytes.len() - 4));
    }
    let byte = |at: usize| bytes.get(at).map_or(0, |&byte| u64::from(byte) << (8 * at));
    byte(0) | byte(1) | byte(2)
}

/// The value that starts at `slots[0]`, unless it is text. Any bits give some value.
#[inline]
pub fn decode_plain(slots: &[Slot]) -> Option<Value<'static>> {
    let (low, high) = (slots[0].body, slots.get(1).map_or(0, |slot| slot.body));
    Some(match (slots[0].aux() >> 8) as u8 {
        ty::BOOL => Value::Bool(low != 0),
        ty::I64 => Value::I64(low as i64),
        ty::U64 => Value::U64(low),
        ty::F32 => Value::F32(f32::from_bits(low as u32)),
        ty::F64 => Value::F64(f64::from_bits(low)),
        ty::CHAR => Value::Char(char::from_u32(low as u32).unwrap_or(char::REPLACEMENT_CHARACTER)),
        ty::I128 => Value::I128(i128::from(high as i64) << 64 | i128::from(low)),
        ty::U128 => Value::U128(u128::from(high) << 64 | u128::from(low)),
        ty::DURATION => Value::Duration(Duration::new(low, (high % 1_000_000_000) as u32)),
        ty::PAIR => Value::Pair(low as i64, high as i64),
        ty::TEXT | ty::CUT_TEXT => return None,
        _ => Value::None,
    })
}

/// The value that starts at `slots[0]`. Text is appended to `text`.
#[inline]
pub fn decode<'t>(slots: &[Slot], text: &'t mut String) -> Value<'t> {
    decode_plain(slots).unwrap_or_else(|| {
        let start = text.len();
        decode_text(slots[0], &slots[1..], text);
        if (slots[0].aux() >> 8) as u8 == ty::CUT_TEXT {
            text.push('…');
        }
        Value::Text(&text[start..])
    })
}

fn decode_text(first: Slot, rest: &[Slot], text: &mut String) {
    let more = rest.iter().take_while(|slot| slot.kind() == kind::MORE).take(TEXT_LIMIT / 15);
    let len = (first.aux() as usize >> 16).min(8 + 15 * more.clone().count());
    // The text starts at 7, so that a last slot that reaches back before it has room.
    let mut bytes = [0; 7 + 8 + TEXT_LIMIT];
    for (index, slot) in more.enumerate() {
        let end = 7 + len.max(8).min(8 + 15 * (index + 1));
        bytes[end - 15..end - 8].copy_from_slice(&slot.head.to_le_bytes()[1..]);
        bytes[end - 8..end].copy_from_slice(&slot.body.to_le_bytes());
    }
    bytes[7..15].copy_from_slice(&first.body.to_le_bytes());
    text.push_str(&String::from_utf8_lossy(&bytes[7..7 + len]));
}
