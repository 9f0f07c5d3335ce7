//! The `.perfmark` file. `docs/file-format.md` has the layout.

mod fields;
mod read;
mod ring;
mod write;

#[cfg(unix)]
pub use read::has_exited;
pub use read::read;
pub use write::*;

use crate::record::registry::Losses;

pub const MAGIC: &[u8; 8] = b"perfmark";
const VERSION: u32 = 1;

const FILE_HEADER: usize = 16;
pub const SECTION_HEADER: usize = 16;

/// A black box's state is its first section.
#[cfg(unix)]
pub const STATE_OFFSET: u64 = (FILE_HEADER + SECTION_HEADER) as u64;

pub mod section {
    pub const PROCESS: u16 = 1;
    pub const SITES: u16 = 2;
    pub const MORE_SITES: u16 = 3;
    pub const LIST: u16 = 4;
    pub const RING: u16 = 5;
    pub const STATE: u16 = 6;
    pub const END: u16 = 7;
}

/// The part of a black box that changes outside its rings.
#[derive(Clone, Copy, Default)]
pub struct BoxState {
    /// The bytes of the file that are whole.
    pub length: u64,
    pub exited: bool,
    /// Threads for which the file had no room.
    pub missing_tracks: u64,
    pub losses: Losses,
}
