//! Values in slots.
//!
//! A value's `aux` is `| length: 16 | type: 8 | key: 8 |`, and its body has its first eight bytes.

use super::Sink;
use super::layout::{AUX_SHIFT, kind};
use crate::vocabulary::{Slot, TEXT_LIMIT, Value, cut};
use std::time::Duration;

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
    pub const LAST: u8 = F32;
}

const TYPE_SHIFT: u32 = AUX_SHIFT + 8;
const LENGTH_SHIFT: u32 = AUX_SHIFT + 16;

/// A value that fits one slot, and so travels in two registers.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub(super) key_and_type: u64,
    pub(super) body: u64,
}

impl From<u64> for Scalar {
    #[inline(always)]
    fn from(number: u64) -> Self {
        Self { key_and_type: u64::from(ty::U64) << TYPE_SHIFT, body: number }
    }
}

impl From<i64> for Scalar {
    #[inline(always)]
    fn from(number: i64) -> Self {
        Self { key_and_type: u64::from(ty::I64) << TYPE_SHIFT, body: number as u64 }
    }
}

impl Scalar {
    #[inline(always)]
    pub fn of(value: &Value<'_>) -> Option<Self> {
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
        Some(Self { key_and_type: u64::from(ty) << TYPE_SHIFT, body })
    }

    /// Its key is 0 unless this gives it another.
    #[inline(always)]
    pub fn with_key(self, key: u8) -> Self {
        Self { key_and_type: self.key_and_type | u64::from(key) << AUX_SHIFT, ..self }
    }

    pub fn key(self) -> u8 {
        (self.key_and_type >> AUX_SHIFT) as u8
    }

    pub fn to_value(self) -> Value<'static> {
        EncodedValue(&[Slot { head: self.key_and_type, body: self.body }]).plain().unwrap_or(Value::None)
    }
}

/// `head` is a tag's or a part's, without its `aux`.
#[inline(always)]
pub(super) fn encode<S: Sink + ?Sized>(sink: &mut S, head: u64, key: u8, value: &Value<'_>) {
    let head = head | u64::from(key) << AUX_SHIFT;
    let (ty, low, high) = match *value {
        Value::Text(text) => return encode_text(sink, head, text),
        Value::I128(number) => (ty::I128, number as u64, (number >> 64) as u64),
        Value::U128(number) => (ty::U128, number as u64, (number >> 64) as u64),
        Value::Duration(time) => (ty::DURATION, time.as_secs(), time.subsec_nanos().into()),
        Value::Pair(first, second) => (ty::PAIR, first as u64, second as u64),
        _ => {
            let scalar = Scalar::of(value).unwrap_or(Scalar { key_and_type: 0, body: 0 });
            return push_first(sink, head | scalar.key_and_type, scalar.body);
        }
    };
    push_first(sink, head | u64::from(ty) << TYPE_SHIFT, low);
    sink.push_other(Slot::more(0, high));
}

#[inline(always)]
fn push_first<S: Sink + ?Sized>(sink: &mut S, head: u64, body: u64) {
    let slot = Slot { head, body };
    if slot.kind() == kind::TAG { sink.push_mark(slot) } else { sink.push_other(slot) }
}

#[inline(always)]
fn encode_text<S: Sink + ?Sized>(sink: &mut S, head: u64, text: &str) {
    let (ty, bytes) = match text.len() {
        ..=TEXT_LIMIT => (ty::TEXT, text.as_bytes()),
        _ => (ty::CUT_TEXT, cut_text(text)),
    };
    let head = head | u64::from(ty) << TYPE_SHIFT | (bytes.len() as u64) << LENGTH_SHIFT;
    let Some((start, mut rest)) = bytes.split_first_chunk::<8>() else {
        return push_first(sink, head, short_word(bytes));
    };
    push_first(sink, head, word(start));
    if rest.is_empty() {
        return;
    }
    let fifteen = |bytes: &[u8]| Slot::more(word(bytes), word(&bytes[7..]));
    while rest.len() > 15 {
        sink.push_other(fifteen(rest));
        rest = &rest[15..];
    }
    // The last slot ends where the text ends, and so overlaps the one before.
    sink.push_other(match bytes.last_chunk::<15>() {
        Some(end) => fifteen(end),
        None => Slot::more(0, word(&bytes[bytes.len() - 8..])),
    });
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

/// The slots from a value's first one on. Any bits give some value.
#[derive(Clone, Copy)]
pub struct EncodedValue<'a>(pub(super) &'a [Slot]);

impl<'a> EncodedValue<'a> {
    /// One that [`slots`](Self::slots) gave. `None` if there are none.
    pub fn of(slots: &'a [Slot]) -> Option<Self> {
        (!slots.is_empty()).then_some(Self(slots))
    }

    /// Equal values under one key have equal slots.
    pub fn slots(self) -> &'a [Slot] {
        &self.0[..1 + self.0[1..].iter().take_while(|slot| slot.kind() == kind::MORE).count()]
    }

    /// Whether it is this text, which has fewer than eight bytes. It does not allocate.
    pub fn is_word(self, word: &str) -> bool {
        let Slot { head, body } = self.0[0];
        self.ty() == ty::TEXT
            && head >> LENGTH_SHIFT == word.len() as u64
            && body == short_word(word.as_bytes())
    }

    #[inline(always)]
    fn ty(self) -> u8 {
        (self.0[0].head >> TYPE_SHIFT) as u8
    }

    /// False for a type of a later release.
    #[inline(always)]
    pub(super) fn is_known(self) -> bool {
        self.ty() <= ty::LAST
    }

    /// The value, unless it is text.
    #[inline]
    pub fn plain(self) -> Option<Value<'static>> {
        let low = self.0[0].body;
        let high = self.0.get(1).map_or(0, |slot| slot.body);
        Some(match self.ty() {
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

    /// The value. Text is appended to `text`.
    #[inline]
    pub fn decode(self, text: &mut String) -> Value<'_> {
        self.plain().unwrap_or_else(|| {
            let start = text.len();
            self.append_text(text);
            Value::Text(&text[start..])
        })
    }

    fn append_text(self, text: &mut String) {
        let first = self.0[0];
        let more = self.0[1..].iter().take_while(|slot| slot.kind() == kind::MORE).take(TEXT_LIMIT / 15);
        let len = ((first.head >> LENGTH_SHIFT) as usize).min(8 + 15 * more.clone().count());
        // The text starts at 7, so that a last slot that reaches back before it has room.
        let mut bytes = [0; 7 + 8 + TEXT_LIMIT];
        for (index, slot) in more.enumerate() {
            let end = 7 + len.max(8).min(8 + 15 * (index + 1));
            bytes[end - 15..end - 8].copy_from_slice(&slot.head.to_le_bytes()[1..]);
            bytes[end - 8..end].copy_from_slice(&slot.body.to_le_bytes());
        }
        bytes[7..15].copy_from_slice(&first.body.to_le_bytes());
        text.push_str(&String::from_utf8_lossy(&bytes[7..7 + len]));
        if self.ty() == ty::CUT_TEXT {
            text.push('…');
        }
    }
}
