//! The `traceparent` header of W3C Trace Context.

use super::hex;
use super::trace_state::State;
use core::fmt;
use core::str::FromStr;

/// The length of a header of version 00.
const LENGTH: usize = 55;
/// *Sampled* and *random*. The others must be sent as zeroes.
const KNOWN_FLAGS: u8 = 0b11;

/// What a `traceparent` header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanIds {
    pub trace: u128,
    pub span: u64,
    pub flags: u8,
}

/// A link between processes: a `traceparent` header of [W3C Trace Context], with its `tracestate`.
///
/// `trace_parent()` sends one, and `link!` receives it. It is written by `Display` and read by `FromStr`.
///
/// [W3C Trace Context]: https://www.w3.org/TR/trace-context/
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TraceParent {
    pub(crate) ids: SpanIds,
    pub(crate) state: State,
}

impl TraceParent {
    /// The id that all services share for this request. `{:032x}` prints it as other tools do.
    pub fn trace_id(&self) -> u128 {
        self.ids.trace
    }

    /// The `tracestate` header that goes with it, if there is one.
    pub fn state(&self) -> Option<&str> {
        self.state.text()
    }

    /// The same with this `tracestate`. Join several headers with commas.
    ///
    /// One that is invalid is dropped, as the standard says. One over 1,024 bytes loses its entries over 128
    /// bytes, and then its last ones.
    #[must_use]
    pub fn with_state(self, state: impl AsRef<str>) -> Self {
        Self { state: State::parse(state.as_ref()), ..self }
    }

    pub(crate) fn to_bytes(&self) -> [u8; LENGTH] {
        let mut bytes = [b'-'; LENGTH];
        let SpanIds { trace, span, flags } = self.ids;
        hex::write(&mut bytes[..2], 0);
        hex::write(&mut bytes[3..19], (trace >> 64) as u64);
        hex::write(&mut bytes[19..35], trace as u64);
        hex::write(&mut bytes[36..52], span);
        hex::write(&mut bytes[53..], flags.into());
        bytes
    }

    pub(crate) fn from_bytes(text: &[u8]) -> Result<Self, ParseTraceParentError> {
        let refuse = |why: &'static str| Err(ParseTraceParentError(why));
        let Some((bytes, rest)) = text.trim_ascii().split_first_chunk::<LENGTH>() else {
            return refuse("it has fewer than 55 characters");
        };
        if [bytes[2], bytes[35], bytes[52]] != *b"---" {
            return refuse("its parts do not have 2, 32, 16 and 2 digits, with dashes between");
        }
        let (Some(version), Some(high), Some(low), Some(span), Some(flags)) = (
            hex::read(&bytes[..2]),
            hex::read(&bytes[3..19]),
            hex::read(&bytes[19..35]),
            hex::read(&bytes[36..52]),
            hex::read(&bytes[53..]),
        ) else {
            return refuse("its digits are not all lowercase hexadecimal");
        };
        let trace = u128::from(high) << 64 | u128::from(low);
        match (version, rest.first()) {
            (0xff, _) => refuse("there is no version ff"),
            _ if trace == 0 || span == 0 => refuse("an id is all zeroes"),
            // A later version may have more parts.
            (_, None) | (1.., Some(b'-')) => Ok(Self {
                ids: SpanIds { trace, span, flags: flags as u8 & KNOWN_FLAGS },
                state: State::NONE,
            }),
            _ => refuse("it goes on after its flags"),
        }
    }
}

impl FromStr for TraceParent {
    type Err = ParseTraceParentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_bytes(text.as_bytes())
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(str::from_utf8(&self.to_bytes()).unwrap_or_default())
    }
}

impl fmt::Debug for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TraceParent").field(&format_args!("{self}")).field(&self.state()).finish()
    }
}

/// Why a text is no [`TraceParent`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseTraceParentError(&'static str);

impl fmt::Display for ParseTraceParentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not a traceparent: {}", self.0)
    }
}

impl core::error::Error for ParseTraceParentError {}
