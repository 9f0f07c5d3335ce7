//! The one codec: marks to slots and back, and slots to packed bytes and back.
//!
//! Kinds, flags and shifts are private to this folder. `docs/file-format.md` describes them, since
//! slots and packed bytes are both part of the file format.

mod allocated;
mod context;
mod decode;
mod encode;
mod layout;
mod pack;
mod plain;
mod rewrite;
mod span;
mod value;
mod words;
mod yielded;

pub use context::{ContextMark, Role};
pub use decode::{Checkpoint, Closes, Item, Items, Mark, MarkKind, Part, TagOwner};
pub use encode::{LinkEnd, Naming, Progress, Sink, Stamp, Wake};
pub use pack::{Packed, pack, room_to_pack, unpack};
pub use rewrite::{Retold, Rewrite, attach_to_previous, renew_ids};
pub use span::SpanState;
#[cfg(feature = "tracing")]
pub use span::{attached_keyed_tag, root_event};
pub use value::{EncodedValue, Scalar};
pub use words::{BusyWord, SiteWord, Token};
pub use yielded::Yielded;
