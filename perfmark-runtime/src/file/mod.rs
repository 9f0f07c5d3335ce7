//! The `.perfmark` file. `docs/file-format.md` has the layout.

mod black_box;
mod fields;
pub mod folder;
mod framing;
mod open;
mod read;
mod ring;
mod sections;
mod version_1;
mod write;

#[cfg(unix)]
pub use black_box::{BoxState, STATE_OFFSET, has_exited};
pub use framing::{MAGIC, Section, file_header, sealed};
#[cfg(unix)]
pub use framing::{SECTION_HEADER, section_header};
pub use open::open_all;
#[cfg(unix)]
pub use sections::{encode_process, encode_sites};
pub use write::FileWriter;
