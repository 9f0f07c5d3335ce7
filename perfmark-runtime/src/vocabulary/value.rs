//! Tag values.

use core::fmt;
use core::num::NonZero;
use core::time::Duration;

/// The value of a tag, on its way into a trace or read back from one.
///
/// It compares equal to plain values: `assert_eq!(task.tag("id").unwrap(), 7)`. Integers compare by
/// value, whatever their width.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `None` or `()`.
    None,
    /// A boolean.
    Bool(bool),
    /// A signed integer of up to 64 bits.
    I64(i64),
    /// An unsigned integer of up to 64 bits.
    U64(u64),
    /// A signed 128-bit integer.
    I128(i128),
    /// An unsigned 128-bit integer.
    U128(u128),
    /// An `f32`. A `Trace` gives it back as the [`F64`](Self::F64) that is written the same.
    F32(f32),
    /// A float.
    F64(f64),
    /// A character.
    Char(char),
    /// A length of time.
    Duration(Duration),
    /// Text. The first 256 bytes are recorded; read back, text that was cut ends with `…`.
    Text(&'a str),
    /// Two integers under one key, as `raw` has them.
    Pair(i64, i64),
}

impl<'a> Value<'a> {
    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// The integer, if this is one that fits.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    /// The number, rounded if it is a large integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            Self::U128(number) => Some(number as f64),
            _ => self.as_i128().map(|number| number as f64),
        }
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&'a str> {
        match *self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    fn as_i128(&self) -> Option<i128> {
        match *self {
            Self::I64(number) => Some(number.into()),
            Self::U64(number) => Some(number.into()),
            Self::I128(number) => Some(number),
            Self::U128(number) => number.try_into().ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.pad("None"),
            Self::Bool(value) => value.fmt(f),
            Self::I64(value) => value.fmt(f),
            Self::U64(value) => value.fmt(f),
            Self::I128(value) => value.fmt(f),
            Self::U128(value) => value.fmt(f),
            Self::F32(value) => fmt::Debug::fmt(value, f),
            Self::F64(value) => fmt::Debug::fmt(value, f),
            Self::Char(value) => value.fmt(f),
            Self::Duration(value) => fmt::Debug::fmt(value, f),
            Self::Text(value) => value.fmt(f),
            Self::Pair(first, second) => write!(f, "({first}, {second})"),
        }
    }
}

impl<T: ToTag + ?Sized> PartialEq<T> for Value<'_> {
    fn eq(&self, other: &T) -> bool {
        match (*self, other.to_tag()) {
            (Self::None, Value::None) => true,
            (Self::Bool(a), Value::Bool(b)) => a == b,
            (Self::U128(a), Value::U128(b)) => a == b,
            (Self::F32(a), Value::F32(b)) => a == b,
            (Self::F32(narrow), Value::F64(wide)) | (Self::F64(wide), Value::F32(narrow)) => {
                narrow == wide as f32
            }
            (Self::F64(a), Value::F64(b)) => a == b,
            (Self::Char(a), Value::Char(b)) => a == b,
            (Self::Duration(a), Value::Duration(b)) => a == b,
            (Self::Text(a), Value::Text(b)) => a == b,
            (Self::Pair(a, b), Value::Pair(c, d)) => (a, b) == (c, d),
            (a, b) => a.as_i128().is_some() && a.as_i128() == b.as_i128(),
        }
    }
}

/// A type that can be a tag without `%` or `?`, and so without the cost of formatting.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded as a tag as it is",
    label = "not a plain value",
    note = "write `key = %value` to record it with `Display`, or `key = ?value` with `Debug`; on `#[traced]`, inside `tags(..)`",
    note = "or implement `perfmark::ToTag` for it"
)]
pub trait ToTag {
    /// The value to record.
    fn to_tag(&self) -> Value<'_>;
}

macro_rules! plain {
    ($($ty:ty),* => |$this:ident| $value:expr) => {$(
        #[diagnostic::do_not_recommend]
        impl ToTag for $ty {
            #[inline]
            fn to_tag(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ty),* => $variant:ident) => {
        plain!($($ty),* => |number| Value::$variant(*number as _));
        plain!($(NonZero<$ty>),* => |number| Value::$variant(number.get() as _));
    };
}

integers!(i8, i16, i32, i64, isize => I64);
integers!(u8, u16, u32, u64, usize => U64);
integers!(i128 => I128);
integers!(u128 => U128);
plain!(f32 => |number| Value::F32(*number));
plain!(f64 => |number| Value::F64(*number));
plain!(bool => |flag| Value::Bool(*flag));
plain!(char => |letter| Value::Char(*letter));
plain!(Duration => |duration| Value::Duration(*duration));
plain!(str => |text| Value::Text(text));
plain!(() => |_unit| Value::None);
plain!(Value<'_> => |value| *value);

#[diagnostic::do_not_recommend]
impl<T: ToTag> ToTag for Option<T> {
    #[inline]
    fn to_tag(&self) -> Value<'_> {
        self.as_ref().map_or(Value::None, T::to_tag)
    }
}

macro_rules! pointers {
    ($($ty:ty $(: $bound:path)?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: ToTag + ?Sized $(+ $bound)?> ToTag for $ty {
            #[inline]
            fn to_tag(&self) -> Value<'_> {
                T::to_tag(self)
            }
        }
    )*};
}

pointers!(&T, &mut T);

#[cfg(not(target_os = "none"))]
mod heap {
    use super::{ToTag, Value};
    use alloc::borrow::{Cow, ToOwned};
    use alloc::{boxed::Box, rc::Rc, string::String, sync::Arc};

    plain!(String => |text| Value::Text(text));
    pointers!(Box<T>, Rc<T>, Arc<T>, Cow<'_, T>: ToOwned);
}
