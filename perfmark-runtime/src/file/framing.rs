//! What all versions share: the file's header, and the header of each section.

use std::io::{self, Write};

pub const MAGIC: &[u8; 8] = b"perfmark";
pub const VERSION: u32 = 2;

/// Both headers have this size, so either can stand where a file is joined to another.
pub const SECTION_HEADER: usize = 16;

pub type Header = [u8; SECTION_HEADER];

/// The kinds of sections that this release knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Process = 1,
    Sites = 2,
    MoreSites = 3,
    /// Only in version 1.
    List = 4,
    Ring = 5,
    State = 6,
    End = 7,
    Track = 8,
    Chunk = 9,
    Pause = 10,
    Totals = 11,
    Causes = 12,
    /// Only in a black box.
    Pending = 13,
}

impl Section {
    fn of(number: u16) -> Option<Self> {
        use Section::*;
        [Process, Sites, MoreSites, List, Ring, State, End, Track, Chunk, Pause, Totals, Causes, Pending]
            .into_iter()
            .find(|&kind| kind as u16 == number)
    }

    /// Those that change in place have none.
    pub fn has_checksum(self) -> bool {
        !matches!(self, Self::Ring | Self::State | Self::Pending)
    }
}

pub fn file_header() -> Header {
    let mut header = [0; SECTION_HEADER];
    header[..8].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&VERSION.to_le_bytes());
    header
}

/// It checks itself, so that a damaged length is not taken for a cut file.
pub fn section_header(kind: Section, len: u64, checksum: u32) -> Header {
    let mut header = [0; SECTION_HEADER];
    header[2..4].copy_from_slice(&(kind as u16).to_le_bytes());
    header[4..8].copy_from_slice(&checksum.to_le_bytes());
    header[8..].copy_from_slice(&len.to_le_bytes());
    let check = check_of(&header);
    header[..2].copy_from_slice(&check.to_le_bytes());
    header
}

fn check_of(header: &Header) -> u16 {
    crc32fast::hash(&header[2..]) as u16
}

/// A section's header, read.
#[derive(Clone, Copy)]
pub struct Heading {
    /// `None` for a kind of a later release.
    pub kind: Option<Section>,
    pub len: u64,
    pub checksum: u32,
}

impl Heading {
    /// `None` if it fails its check.
    pub fn parse(header: &Header) -> Option<Self> {
        let bits = u128::from_le_bytes(*header);
        (bits as u16 == check_of(header)).then(|| Self {
            kind: Section::of((bits >> 16) as u16),
            checksum: (bits >> 32) as u32,
            len: (bits >> 64) as u64,
        })
    }
}

/// Writes a whole section: its header, the pieces of its payload and the padding.
pub fn write_section(out: &mut impl Write, kind: Section, pieces: &[&[u8]]) -> io::Result<()> {
    let len: usize = pieces.iter().map(|piece| piece.len()).sum();
    let padding = &[0; 16][..len.next_multiple_of(16) - len];
    let padded = || pieces.iter().copied().chain([padding]);
    let mut checksum = crc32fast::Hasher::new();
    padded().filter(|_| kind.has_checksum()).for_each(|piece| checksum.update(piece));
    out.write_all(&section_header(kind, (len + padding.len()) as u64, checksum.finalize()))?;
    padded().try_for_each(|piece| out.write_all(piece))
}

/// The same as bytes.
#[cfg(unix)]
pub fn sealed(kind: Section, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(SECTION_HEADER + payload.len() + 15);
    _ = write_section(&mut bytes, kind, &[payload]);
    bytes
}
