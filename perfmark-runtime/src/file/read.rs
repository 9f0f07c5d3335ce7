//! Reading a `.perfmark` file, which is not trusted. It goes from front to back, so a pipe will do, and
//! so will several files that were joined.

use super::batches::Batches;
use super::black_box::{BoxReader, BoxState};
use super::fields::Decoder;
use super::framing::{Header, Heading, MAGIC, SECTION_HEADER, Section, VERSION};
use super::on_disk::OnDisk;
use super::ring::RingBytes;
use super::sections::{decode_chunk, decode_chunk_head, decode_process, decode_sites, decode_track};
use super::{causes, pending, totals, version_1};
use crate::chunk::{Bytes, Chunk, Incident, Recording, Until};
use crate::error::{Error, ErrorKind};
use crate::vocabulary::{Nanos, Slot, human};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

/// The bytes of a chunk's section before its packed ones, unless it has an opening.
const HEAD_OF_CHUNK: u64 = 96;

pub enum Failure {
    Io(io::Error),
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

pub fn damaged(offset: u64, what: &str) -> Failure {
    Failure::Refused(format!("it is damaged at byte {offset}: {what}"))
}

/// One recording for each process in the file. With a source, it reads of most chunks only their heads.
pub(super) fn read(path: &Path, source: Option<Arc<OnDisk>>) -> Result<Vec<Recording>, Error> {
    let read = || {
        let file = File::open(path)?;
        let about = file.metadata()?;
        let source = source.filter(|_| about.is_file()).map(|source| (source, about.len()));
        let bytes = BufReader::with_capacity(
            if source.is_some() { HEAD_OF_CHUNK as usize * 4 } else { 8 << 10 },
            &file,
        );
        read_joined(&mut Input { bytes, offset: 0, regular: about.is_file().then_some(&file), source })
    };
    read().map_err(|failure| match failure {
        Failure::Io(cause) => Error::at("open", path, cause),
        Failure::Refused(why) => {
            Error::new(ErrorKind::BadFile, format!("cannot open {}: {why}", path.display()))
        }
    })
}

/// Only the incidents of a snapshot, which stand at its beginning. `None` for any other file.
pub fn incidents(mut file: &File) -> Option<Vec<Incident>> {
    file.rewind().ok()?;
    let mut input = Input { bytes: BufReader::new(file), offset: 0, regular: None, source: None };
    version_of(&input.header().ok()?).ok().filter(|&version| version > 1)?;
    let heading = Heading::parse(&Header::try_from(input.header().ok()?).ok()?);
    let payload = input.take(heading.filter(|heading| heading.kind == Some(Section::Process))?.len).ok()?;
    Some(decode_process(&mut Decoder(&payload))?.incidents)
}

struct Input<'a> {
    bytes: BufReader<&'a File>,
    offset: u64,
    /// The file, if it can be read at any offset.
    regular: Option<&'a File>,
    /// Where chunks are to stay, and how long the file was.
    source: Option<(Arc<OnDisk>, u64)>,
}

impl Input<'_> {
    /// Fewer bytes if the input ends first.
    fn take(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.take_more(len, &mut bytes).map(|()| bytes)
    }

    fn take_more(&mut self, len: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.reserve_exact(len.min(1 << 20) as usize);
        self.offset += (&mut self.bytes).take(len).read_to_end(bytes)? as u64;
        Ok(())
    }

    fn header(&mut self) -> io::Result<Vec<u8>> {
        self.take(SECTION_HEADER as u64)
    }

    /// Skips all before it. It is empty if there is none.
    fn header_of_next_file(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let header = self.header()?;
            if header.is_empty() || header.starts_with(MAGIC) && version_of(&header).is_ok() {
                return Ok(header);
            }
        }
    }
}

fn read_joined(input: &mut Input<'_>) -> Result<Vec<Recording>, Failure> {
    let mut recordings = Vec::new();
    let mut header = input.header()?;
    loop {
        let start = input.offset - header.len() as u64;
        let mut part = Part { version: version_of(&header)?, start, ..Part::default() };
        header = part.read(input)?;
        recordings.append(&mut part.recordings);
        if header.is_empty() {
            return Ok(recordings);
        }
        if !header.starts_with(MAGIC) {
            return Err(damaged(
                input.offset - header.len() as u64,
                "what follows its end is no .perfmark file",
            ));
        }
    }
}

fn version_of(header: &[u8]) -> Result<u32, Failure> {
    let version = header.get(8..12).and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
    Err(Failure::Refused(match version {
        _ if header.is_empty() => "it is empty".into(),
        _ if header.starts_with(&[0x1f, 0x8b]) => {
            "it is compressed with gzip; unpack it, or pipe it in".into()
        }
        _ if !header.starts_with(MAGIC) => {
            "it is not a .perfmark file; JSON and .pftrace traces open in Perfetto".into()
        }
        None => return Ok(VERSION),
        Some(known @ 1..=VERSION) => return Ok(known),
        Some(0) => return Err(damaged(8, "its version is 0")),
        Some(newer) => format!(
            "it has format version {newer}, and this perfmark reads up to {VERSION}; use a newer perfmark"
        ),
    }))
}

/// One of the files that may have been joined.
#[derive(Default)]
struct Part {
    version: u32,
    /// The offset of its header.
    start: u64,
    recordings: Vec<Recording>,
    black_box: Option<BoxReader>,
    /// Those that the last track has announced.
    chunks_to_come: u64,
    unknown_sections: u64,
    /// For a stream, all that came before the last recording.
    batches: Batches,
}

impl Part {
    /// Gives the first bytes after it.
    fn read(&mut self, input: &mut Input<'_>) -> Result<Vec<u8>, Failure> {
        let (is_whole, rest) = loop {
            let offset = input.offset;
            // A black box has no end, but says how much of it is whole. More may be on its way.
            let may_end =
                self.black_box.as_ref().is_some_and(|reader| offset - self.start >= reader.state.length);
            let header = input.header()?;
            if header.starts_with(MAGIC) {
                break (may_end, header);
            }
            let Ok(header) = Header::try_from(header) else { break (may_end, Vec::new()) };
            match Heading::parse(&header) {
                // A ring that was being added may be cut, so another file may begin within its length.
                Some(Heading { kind: Some(Section::Ring), .. }) | None if may_end => {
                    break (true, input.header_of_next_file()?);
                }
                Some(heading) if may_end => _ = input.take(heading.len)?,
                Some(Heading { kind: Some(Section::End), len, .. }) => {
                    input.take(len)?;
                    break (true, input.header()?);
                }
                Some(heading) if self.section(input, heading)? => {}
                Some(_) => break (false, Vec::new()),
                None => return Err(damaged(offset, "a section's header fails its check")),
            }
        };
        self.finish(is_whole, input.regular.filter(|_| self.start == 0))?;
        Ok(rest)
    }

    /// Returns false if the input ends within it.
    fn section(&mut self, input: &mut Input<'_>, heading: Heading) -> Result<bool, Failure> {
        let offset = input.offset - SECTION_HEADER as u64;
        if heading.kind == Some(Section::Ring) {
            return self.ring(input, heading.len);
        }
        let mut payload = input.take(heading.len.min(HEAD_OF_CHUNK))?;
        if let Some(chunk) = self.chunk_on_disk(input, heading, &payload) {
            input.bytes.seek_relative((heading.len - HEAD_OF_CHUNK) as i64)?;
            input.offset += heading.len - HEAD_OF_CHUNK;
            self.add_chunk(chunk).ok_or_else(|| damaged(offset, "a section is malformed or out of place"))?;
            return Ok(true);
        }
        input.take_more(heading.len - payload.len() as u64, &mut payload)?;
        let is_whole = payload.len() as u64 == heading.len;
        match heading.kind {
            Some(kind) if !is_whole => _ = self.cut_section(kind, &mut Decoder(&payload)),
            Some(kind) if kind.has_checksum() && crc32fast::hash(&payload) != heading.checksum => {
                return Err(damaged(offset, "a section fails its checksum"));
            }
            Some(kind) => self
                .whole_section(kind, &mut Decoder(&payload))
                .ok_or_else(|| damaged(offset, "a section is malformed or out of place"))?,
            None => self.unknown_sections += 1,
        }
        Ok(is_whole)
    }

    /// `None` for any other section, and for a chunk that is cut or has an opening.
    fn chunk_on_disk(&self, input: &Input<'_>, heading: Heading, head: &[u8]) -> Option<Chunk> {
        let (source, file_len) = input.source.as_ref().filter(|_| heading.kind == Some(Section::Chunk))?;
        let (chunk, byte_len) = decode_chunk_head(&mut Decoder(head)).filter(|_| self.version > 1)?;
        let rest = heading.len - HEAD_OF_CHUNK;
        let len = u32::try_from(byte_len)
            .ok()
            .filter(|_| byte_len <= rest && rest <= file_len.saturating_sub(input.offset))?;
        let offset = input.offset - HEAD_OF_CHUNK - SECTION_HEADER as u64;
        Some(Chunk { bytes: Bytes::Elsewhere { source: source.clone(), offset, len }, ..chunk })
    }

    fn ring(&mut self, input: &mut Input<'_>, len: u64) -> Result<bool, Failure> {
        let start = input.offset;
        let offset = start - SECTION_HEADER as u64;
        let reader = self.black_box.as_mut().ok_or_else(|| damaged(offset, "a ring is out of place"))?;
        let Some(file) = input.regular else {
            let copy = input.take(len)?;
            reader.read_ring(RingBytes::Copy(&copy), len, offset)?;
            return Ok(copy.len() as u64 == len);
        };
        // Its process may still be writing, so it is read where it lies.
        let present = len.min(file.metadata()?.len().saturating_sub(start));
        reader.read_ring(RingBytes::InFile { file, start, present }, len, offset)?;
        input.offset = input.bytes.seek(SeekFrom::Start(start + present))?;
        Ok(present == len)
    }

    fn whole_section(&mut self, kind: Section, input: &mut Decoder<'_>) -> Option<()> {
        match (kind, self.version) {
            (Section::State, _) if self.recordings.is_empty() => {
                self.black_box = Some(BoxReader::new(BoxState::decode(input, self.version)?, self.version));
            }
            (Section::Process, 1) => self.recordings.push(version_1::process(input)?),
            (Section::Process, _) => {
                self.recordings.push(Recording { sites: self.batches.sites(), ..decode_process(input)? })
            }
            (Section::Pause, 2..) => self.batches.add(self.recordings.pop()?)?,
            (Section::Totals, 2..) => {
                self.recordings.last_mut()?.totals = Some(Arc::new(totals::decode(input)?))
            }
            (Section::Causes, 2..) => {
                self.recordings.last_mut()?.causes = Some(Arc::new(causes::decode(input)?))
            }
            (Section::Pending, 2..) => self.black_box.as_mut()?.pending = pending::decode(input.0),
            (Section::Sites, _) => {
                self.recordings.last_mut()?.sites = decode_sites(input)?.into_iter().collect()
            }
            (Section::MoreSites, _) => self.black_box.as_mut()?.late_sites.extend(decode_sites(input)?),
            (Section::List, 1) => version_1::add_list(self.recordings.last_mut()?, input, false)?,
            (Section::Track, 2..) => {
                let recording = self.recordings.last_mut()?;
                let (mut track, chunks) = decode_track(input)?;
                track.sites = recording.sites.clone();
                recording.tracks.push(track);
                self.chunks_to_come = chunks;
            }
            (Section::Chunk, 2..) => self.add_chunk(decode_chunk(input)?)?,
            _ => return None,
        }
        Some(())
    }

    /// Takes what is whole of it, although no checksum vouches for that.
    fn cut_section(&mut self, kind: Section, input: &mut Decoder<'_>) -> Option<()> {
        match (kind, self.version) {
            (Section::List, 1) => version_1::add_list(self.recordings.last_mut()?, input, true),
            (Section::Chunk, 2..) => {
                let chunk = Chunk { until: Until::LastMark, ..decode_chunk(input)? };
                let mut slots = Vec::new();
                chunk.slots_from(chunk.start, &mut slots);
                drop_last_group(&mut slots);
                // It is not all there.
                self.chunks_to_come = self.chunks_to_come.saturating_add(1);
                self.add_chunk(chunk.with_slots(&slots, &mut Vec::new()))
            }
            _ => None,
        }
    }

    fn add_chunk(&mut self, chunk: Chunk) -> Option<()> {
        self.chunks_to_come = self.chunks_to_come.saturating_sub(1);
        let chunks = &mut self.recordings.last_mut()?.tracks.last_mut()?.chunks;
        let is_in_order =
            chunks.last().is_none_or(|last| last.start <= chunk.start && last.end() <= chunk.end());
        is_in_order.then(|| chunks.push(chunk))
    }

    /// `original` is the file, if it may be a black box itself rather than a copy of one.
    fn finish(&mut self, mut is_whole: bool, original: Option<&File>) -> Result<(), Failure> {
        if self.version == 1 {
            self.recordings.iter_mut().for_each(version_1::finish);
        }
        if let Some(stream) = std::mem::take(&mut self.batches).finish(is_whole) {
            // A batch that is cut is dropped, which leaves the stream as it was a moment earlier.
            self.recordings = vec![stream];
            self.chunks_to_come = 0;
            is_whole = true;
        }
        let cut_early = || Failure::Refused("it is cut short before its first process".into());
        let last = self.recordings.last_mut().ok_or_else(cut_early)?;
        if let Some(reader) = self.black_box.take() {
            reader.finish(last, original);
        }
        if let Some(track) = last.tracks.last_mut().filter(|_| self.chunks_to_come > 0) {
            track.about.ended = None;
            track.read_at = Nanos::ZERO;
        }
        if !is_whole {
            last.say_incomplete("the file is cut short, so an unknown number of marks is missing".into());
        }
        if self.unknown_sections > 0 {
            let count = human::counted(self.unknown_sections, "section");
            last.remarks.push(format!("a newer perfmark is needed to read {count} of the file"));
        }
        Ok(())
    }
}

/// A cut may have taken the end of it.
pub fn drop_last_group(slots: &mut Vec<Slot>) {
    slots.truncate(slots.iter().rposition(|slot| !slot.continues_group()).unwrap_or(0));
}
