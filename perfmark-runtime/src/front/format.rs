//! `%` and `?` tags. They are formatted on the stack, before the ring is touched.

use crate::backend;
use crate::vocabulary::{TEXT_LIMIT, ToTag, Value, cut};
use core::fmt::{self, Debug, Display, Write};

/// One character more than is recorded, so that the writer sees that the text was cut.
const ROOM: usize = TEXT_LIMIT + 4;

pub struct Formatted {
    bytes: [u8; ROOM],
    len: usize,
    is_full: bool,
}

impl Write for Formatted {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.is_full {
            let kept = cut(text, ROOM - self.len);
            self.bytes[self.len..][..kept.len()].copy_from_slice(kept.as_bytes());
            self.len += kept.len();
            if kept.len() == text.len() {
                return Ok(());
            }
        }
        // One that ignores the error runs to its end: unwinding through it would poison its locks.
        self.is_full = true;
        Err(fmt::Error)
    }
}

impl Formatted {
    pub(crate) fn new(arguments: fmt::Arguments<'_>) -> Self {
        let mut text = Self { bytes: [0; ROOM], len: 0, is_full: false };
        let failure = backend::contain(&mut || _ = text.write_fmt(arguments));
        // A full buffer is a fine tag, however the formatter took the refusal.
        if let Some(failure) = failure {
            _ = text.write_str(failure);
        }
        text
    }
}

impl ToTag for Formatted {
    fn to_tag(&self) -> Value<'_> {
        Value::Text(str::from_utf8(&self.bytes[..self.len]).unwrap_or_default())
    }
}

#[inline]
pub fn display<T: Display + ?Sized>(value: &T) -> Formatted {
    Formatted::new(format_args!("{value}"))
}

#[inline]
pub fn debug<T: Debug + ?Sized>(value: &T) -> Formatted {
    Formatted::new(format_args!("{value:?}"))
}
