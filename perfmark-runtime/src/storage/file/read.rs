//! Reading a `.perfmark` file, which is not trusted.

use super::fields::Decoder;
use super::ring::{self, drop_last_group};
use super::{BoxState, FILE_HEADER, MAGIC, SECTION_HEADER, VERSION, section, section_header};
use crate::record::clock::{Anchor, Rate};
use crate::record::ring::{Slot, Window};
use crate::record::track::Track;
use crate::record::window::Reading;
use crate::storage::site::{SITE_TEXT_LIMIT, SiteData};
use crate::storage::timebase::Timebase;
use crate::storage::{Focus, MarkList, Reason, Recording, Site, Source};
use crate::{Error, ErrorKind, os};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

enum Failure {
    Io(io::Error),
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

fn damaged(offset: u64, what: &str) -> Failure {
    Failure::Refused(format!("it is damaged at byte {offset}: {what}"))
}

/// One recording for each process in the file.
pub fn read(path: &Path) -> Result<Vec<Recording>, Error> {
    let read = || {
        Reader {
            file: &File::open(path)?,
            recordings: Vec::new(),
            state: None,
            rings: Vec::new(),
            late_sites: Vec::new(),
        }
        .run()
    };
    read().map_err(|failure| match failure {
        Failure::Io(cause) => Error::at("open", path, cause),
        Failure::Refused(why) => {
            Error::new(ErrorKind::BadFile, format!("cannot open {}: {why}", path.display()))
        }
    })
}

/// Whether a black box says that its process ended normally.
#[cfg(unix)]
pub fn has_exited(file: &File) -> bool {
    let state = read_at(file, super::STATE_OFFSET, BoxState::default().to_bytes().len());
    state.ok().and_then(|bytes| BoxState::from_bytes(&bytes)).is_some_and(|state| state.exited)
}

pub(super) fn read_at(mut file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn slots_of(bytes: &[u8]) -> impl Iterator<Item = Slot> {
    let words: &[[u8; 8]] = bytes.as_chunks().0;
    words
        .as_chunks()
        .0
        .iter()
        .map(|&[head, body]| Slot { head: u64::from_le_bytes(head), body: u64::from_le_bytes(body) })
}

struct Reader<'a> {
    file: &'a File,
    recordings: Vec<Recording>,
    /// These three are for a black box.
    state: Option<BoxState>,
    rings: Vec<Reading>,
    late_sites: Vec<Site>,
}

impl Reader<'_> {
    fn run(mut self) -> Result<Vec<Recording>, Failure> {
        self.check_header()?;
        let mut offset = FILE_HEADER as u64;
        let whole = loop {
            // Asked each time, since a black box grows.
            let left = self.file.metadata()?.len().saturating_sub(offset);
            if self.state.is_some_and(|state| offset >= state.length) {
                break true;
            }
            if left < SECTION_HEADER as u64 {
                break false;
            }
            let (kind, len, checksum) = self.section_at(offset)?;
            if kind == section::END {
                if left > SECTION_HEADER as u64 {
                    return Err(damaged(offset, "more bytes follow its end; pass joined files one by one"));
                }
                break true;
            }
            let present = len.min(left - SECTION_HEADER as u64);
            self.section(offset, kind, (len, present), checksum)?;
            if present < len {
                break false;
            }
            offset += SECTION_HEADER as u64 + len;
        };
        self.finish_black_box();
        let cut_early = || Failure::Refused("it is cut short before its first process".into());
        let last = self.recordings.last_mut().ok_or_else(cut_early)?;
        if !whole {
            last.remarks.push("the file is cut short, so an unknown number of marks is missing".into());
            last.cut = true;
        }
        Ok(self.recordings)
    }

    fn check_header(&self) -> Result<(), Failure> {
        let mut header = Vec::new();
        self.file.take(FILE_HEADER as u64).read_to_end(&mut header)?;
        let version = header.get(8..12).and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
        Err(Failure::Refused(match version {
            _ if header.is_empty() => "it is empty".into(),
            _ if !header.starts_with(MAGIC) => {
                "it is not a .perfmark file; JSON and .pftrace traces open in Perfetto".into()
            }
            Some(VERSION) | None => return Ok(()),
            Some(0) => return Err(damaged(8, "its version is 0")),
            Some(newer) => format!(
                "it has format version {newer}, and this perfmark reads up to {VERSION}; use a newer perfmark"
            ),
        }))
    }

    fn section_at(&self, offset: u64) -> Result<(u16, u64, u32), Failure> {
        let header = read_at(self.file, offset, SECTION_HEADER)?;
        let [first, len] = Decoder(&header).numbers().unwrap_or_default();
        let (kind, checksum) = ((first >> 16) as u16, (first >> 32) as u32);
        if header != section_header(kind, len, checksum) {
            return Err(damaged(offset, "a section's header fails its check"));
        }
        Ok((kind, len, checksum))
    }

    fn section(
        &mut self,
        offset: u64,
        kind: u16,
        (len, present): (u64, u64),
        checksum: u32,
    ) -> Result<(), Failure> {
        let start = offset + SECTION_HEADER as u64;
        if kind == section::RING && self.state.is_some() {
            let reading =
                ring::read(self.file, start, len, present)?.map_err(|what| damaged(offset, what))?;
            self.rings.extend(reading);
            return Ok(());
        }
        let payload = read_at(self.file, start, usize::try_from(present).map_err(io::Error::other)?)?;
        if present < len {
            if kind == section::LIST {
                self.list(&payload, true);
            }
            return Ok(());
        }
        if kind != section::STATE && crc32fast::hash(&payload) != checksum {
            return Err(damaged(offset, "a section fails its checksum"));
        }
        self.decode(kind, &payload).ok_or_else(|| damaged(offset, "a section is malformed or out of place"))
    }

    fn decode(&mut self, kind: u16, payload: &[u8]) -> Option<()> {
        match kind {
            section::STATE if self.recordings.is_empty() => self.state = Some(BoxState::from_bytes(payload)?),
            section::PROCESS => self.recordings.push(process(Decoder(payload))?),
            section::SITES => {
                let source = &mut self.recordings.last_mut()?.source;
                *source = Arc::new(Source {
                    sites: Arc::new(Decoder(payload).list(site)?),
                    timebase: source.timebase,
                });
            }
            section::MORE_SITES => self.late_sites.extend(Decoder(payload).list(site)?),
            section::LIST => self.list(payload, false)?,
            _ => return None,
        }
        Some(())
    }

    fn list(&mut self, payload: &[u8], cut: bool) -> Option<()> {
        let (recording, mut decoder) = (self.recordings.last_mut()?, Decoder(payload));
        let (track, [end, _]) = (Track::from_words(&decoder.numbers()?), decoder.numbers()?);
        let mut slots: Vec<Slot> = slots_of(decoder.0).collect();
        if cut {
            drop_last_group(&mut slots);
        }
        let reading = Reading { track, window: Arc::new(Window { base: 0, slots }) };
        let mut list = MarkList::new(recording.source.clone(), reading, end);
        if cut {
            list.end = last_time(&list);
        }
        recording.lists.push(list);
        Some(())
    }

    fn finish_black_box(&mut self) {
        let (Some(state), Some(recording)) = (self.state, self.recordings.last_mut()) else { return };
        let Timebase { origin, rate, .. } = recording.source.timebase;
        let anchors = self.rings.iter().flat_map(|Reading { track, window }| {
            let checkpoint = (0..window.slots.len()).rev().find_map(|index| window.anchor(index));
            [Some(track.began), track.ended, checkpoint]
        });
        let latest = anchors.flatten().max_by_key(|anchor| anchor.nanos).unwrap_or(origin);
        let long_enough = latest.nanos.saturating_sub(origin.nanos) > 10_000_000;
        let timebase =
            Timebase { origin, rate: if long_enough { rate.refined(origin, latest) } else { rate }, latest };
        let sites = recording.source.sites.iter().cloned().chain(self.late_sites.drain(..)).collect();
        recording.source = Arc::new(Source { sites: Arc::new(sites), timebase });

        self.rings.sort_by_key(|reading| reading.track.id);
        let mut lists: Vec<_> = self
            .rings
            .drain(..)
            .map(|reading| MarkList::new(recording.source.clone(), reading, u64::MAX))
            .collect();
        let running = os::is_locked(self.file);
        let now = lists.iter().map(last_time).chain(running.then(os::monotonic_nanos)).max().unwrap_or(0);
        for list in &mut lists {
            list.end = list.track.ended.map_or(now, |ended| timebase.at(ended));
        }
        recording.lists.append(&mut lists);
        recording.losses = state.losses;
        recording.remarks.push(String::from(match (running, state.exited) {
            (true, _) => "this is the black box of a process that was still running",
            (false, true) => "this is the black box of a process that exited",
            (false, false) => "this is the black box of a process that was killed or crashed; open tasks end at its last mark",
        }));
        if state.missing_tracks > 0 {
            recording.remarks.push(format!(
                "the file had no room for {} threads, whose marks are missing",
                state.missing_tracks
            ));
            recording.cut = true;
        }
    }
}

fn last_time(list: &MarkList) -> u64 {
    list.iter().filter_map(|mark| mark.time()).max().unwrap_or(0)
}

fn process(mut decoder: Decoder<'_>) -> Option<Recording> {
    let [pid, flags, to_wall, ticks, nanos, rate] = decoder.numbers()?;
    let (losses, [track, start, end]) = (decoder.losses()?, decoder.numbers()?);
    let (program, reason) = (decoder.text(SITE_TEXT_LIMIT)?, decoder.text(usize::MAX)?);
    let origin = Anchor { ticks, nanos };
    let focus = (track != 0).then_some((track, Focus::Spanning(start, end)));
    Some(Recording {
        pid: pid as u32,
        program,
        to_wall,
        uses_counter: flags & 1 != 0,
        enabled: flags & 2 != 0,
        cut: flags & 8 != 0,
        source: Arc::new(Source {
            sites: Arc::default(),
            timebase: Timebase { origin, rate: Rate(rate), latest: origin },
        }),
        lists: Vec::new(),
        losses,
        reason: (flags & 4 != 0).then_some(Reason { text: reason, focus }),
        remarks: decoder.list(|decoder| decoder.text(usize::MAX))?,
    })
}

fn site(decoder: &mut Decoder<'_>) -> Option<Site> {
    let [bits] = decoder.numbers()?;
    let text = |decoder: &mut Decoder<'_>| decoder.text(SITE_TEXT_LIMIT);
    Some(Site(Arc::new(SiteData {
        kind: bits as u8,
        enabled: bits & 1 << 8 != 0,
        line: (bits >> 32) as u32,
        name: text(decoder)?,
        of_trait: text(decoder)?,
        module: text(decoder)?,
        file: text(decoder)?,
        keys: decoder.list(text)?,
    })))
}
