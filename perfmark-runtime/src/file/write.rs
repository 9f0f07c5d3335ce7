//! Writing a `.perfmark` file.

use super::framing::write_section;
use super::sections::{encode_chunk, encode_process, encode_sites, encode_track};
use super::{Section, file_header};
use crate::chunk::{Recording, SiteTable, Track};
use std::io::{self, BufWriter, Write};

pub struct FileWriter<'a> {
    out: BufWriter<&'a mut dyn Write>,
    /// The table that was written last.
    sites: SiteTable,
}

impl<'a> FileWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(16 << 10, out);
        out.write_all(&file_header())?;
        Ok(Self { out, sites: SiteTable::default() })
    }

    pub fn recording(&mut self, recording: &Recording) -> io::Result<()> {
        self.section(Section::Process, &encode_process(recording))?;
        self.sites = SiteTable::default();
        recording.tracks.iter().try_for_each(|track| self.track(track))?;
        // A process's last table is the one that says which sites it has.
        self.use_sites(&recording.sites)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.section(Section::End, &[])?;
        self.out.flush()
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        self.use_sites(&track.sites)?;
        self.section(Section::Track, &encode_track(track))?;
        track.chunks.iter().try_for_each(|chunk| {
            write_section(&mut self.out, Section::Chunk, &[&encode_chunk(chunk), &chunk.bytes])
        })
    }

    fn use_sites(&mut self, sites: &SiteTable) -> io::Result<()> {
        if std::mem::replace(&mut self.sites, sites.clone()).is(sites) {
            return Ok(());
        }
        self.section(Section::Sites, &encode_sites(&sites.0))
    }

    fn section(&mut self, kind: Section, payload: &[u8]) -> io::Result<()> {
        write_section(&mut self.out, kind, &[payload])
    }
}
