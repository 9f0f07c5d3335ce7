//! The `.perfmark` file. `docs/file-format.md` has the layout.

mod batches;
mod black_box;
mod causes;
mod claim;
mod draft;
mod fields;
pub mod folder;
mod framing;
mod on_disk;
mod open;
pub mod pending;
mod read;
mod replace;
mod ring;
mod sections;
pub mod snapshots;
pub mod stream;
mod totals;
mod version_1;
mod write;

#[cfg(unix)]
pub use black_box::{BoxState, Fate, STATE_OFFSET};
pub use claim::Claim;
pub use draft::{Access, create_unused};
pub use framing::{MAGIC, Section, file_header};
#[cfg(unix)]
pub use framing::{SECTION_HEADER, sealed, section_header};
pub use open::{Opener, files_in};
pub use read::incidents;
#[cfg(unix)]
pub use replace::bytes_written;
pub use replace::{replace, replace_or_yield};
#[cfg(unix)]
pub use sections::{encode_process, encode_sites};
pub use write::FileWriter;
