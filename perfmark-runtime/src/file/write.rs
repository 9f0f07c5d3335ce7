//! Writing a `.perfmark` file.

use super::framing::write_section;
use super::sections::{encode_chunk, encode_process, encode_sites, encode_track};
use super::{Section, causes, file_header, totals};
use crate::chunk::{Progress, Recording, SiteTable, Track};
use std::io::{self, BufWriter, Write};

pub struct FileWriter<'a> {
    out: BufWriter<&'a mut dyn Write>,
    /// The table that was written last.
    sites: SiteTable,
    pub progress: Progress<'a>,
}

impl<'a> FileWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Self> {
        let mut file = Self::going_on(out, SiteTable::default());
        file.out.write_all(&file_header())?;
        Ok(file)
    }

    /// For a stream's file that has its header and these sites.
    pub(super) fn going_on(out: &'a mut dyn Write, sites: SiteTable) -> Self {
        Self { out: BufWriter::with_capacity(16 << 10, out), sites, progress: &|_| () }
    }

    pub fn recording(&mut self, recording: &Recording) -> io::Result<()> {
        self.sites = SiteTable::default();
        self.contents(recording)
    }

    /// A stream's next batch. The file may end after it.
    pub(super) fn batch(mut self, recording: &Recording) -> io::Result<()> {
        self.contents(recording)?;
        self.section(Section::Pause, &[])?;
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.section(Section::End, &[])?;
        self.out.flush()
    }

    fn contents(&mut self, recording: &Recording) -> io::Result<()> {
        self.section(Section::Process, &encode_process(recording))?;
        recording.tracks.iter().try_for_each(|track| self.track(track))?;
        // A process's last table is the one that says which sites it has.
        self.use_sites(&recording.sites)?;
        recording.causes.iter().try_for_each(|all| self.section(Section::Causes, &causes::encode(all)))?;
        recording.totals.iter().try_for_each(|all| self.section(Section::Totals, &totals::encode(all)))
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        self.use_sites(&track.sites)?;
        self.section(Section::Track, &encode_track(track))?;
        for chunk in &track.chunks {
            let bytes = chunk.bytes.load();
            write_section(&mut self.out, Section::Chunk, &[&encode_chunk(chunk, bytes.len()), &bytes])?;
            (self.progress)(chunk.len);
        }
        Ok(())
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
