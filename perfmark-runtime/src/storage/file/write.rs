//! Encoding the sections of a `.perfmark` file.

use super::fields::Encoder;
use super::{FILE_HEADER, MAGIC, SECTION_HEADER, VERSION, section};
use crate::storage::{Focus, MarkList, Recording, Site};

pub fn header() -> [u8; FILE_HEADER] {
    let mut header = [0; FILE_HEADER];
    header[..8].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&VERSION.to_le_bytes());
    header
}

/// It checks itself, so that a damaged length is not taken for a cut file.
pub fn section_header(kind: u16, len: u64, checksum: u32) -> [u8; SECTION_HEADER] {
    let mut header = [0; SECTION_HEADER];
    header[2..4].copy_from_slice(&kind.to_le_bytes());
    header[4..8].copy_from_slice(&checksum.to_le_bytes());
    header[8..].copy_from_slice(&len.to_le_bytes());
    let check = crc32fast::hash(&header[2..]) as u16;
    header[..2].copy_from_slice(&check.to_le_bytes());
    header
}

pub fn sealed(kind: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(SECTION_HEADER + payload.len() + 15);
    bytes.extend([0; SECTION_HEADER].iter().chain(payload));
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    let (header, padded) = bytes.split_at_mut(SECTION_HEADER);
    let checksum = if kind == section::STATE { 0 } else { crc32fast::hash(padded) };
    header.copy_from_slice(&section_header(kind, padded.len() as u64, checksum));
    bytes
}

/// A reason's focus is kept if it is [`Focus::Spanning`].
pub fn process(recording: &Recording) -> Vec<u8> {
    let (time, reason) = (recording.source.timebase, recording.reason.as_ref());
    let flags = [recording.uses_counter, recording.enabled, reason.is_some(), recording.cut];
    let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    let focus = match reason.and_then(|reason| reason.focus) {
        Some((track, Focus::Spanning(start, end))) => [track, start, end],
        _ => [0; 3],
    };
    let mut encoder = Encoder::default();
    encoder
        .numbers(&[
            recording.pid.into(),
            flags,
            recording.to_wall,
            time.origin.ticks,
            time.origin.nanos,
            time.rate.0,
        ])
        .losses(recording.losses)
        .numbers(&focus)
        .text(&recording.program)
        .text(reason.map_or("", |reason| &reason.text))
        .texts(&recording.remarks);
    encoder.0
}

pub fn sites(sites: &[Site]) -> Vec<u8> {
    let mut encoder = Encoder::default();
    encoder.numbers(&[sites.len() as u64]);
    for Site(site) in sites {
        encoder.numbers(&[u64::from(site.kind) | u64::from(site.enabled) << 8 | u64::from(site.line) << 32]);
        encoder.text(&site.name).text(&site.of_trait).text(&site.module).text(&site.file).texts(&site.keys);
    }
    encoder.0
}

/// The list came from a `MarkListBuilder`: its times are nanoseconds and its positions start at 0.
pub fn list(list: &MarkList) -> Vec<u8> {
    let mut encoder = Encoder(Vec::with_capacity(256 + list.window.slots.len() * 16));
    encoder.numbers(&list.track.to_words()).numbers(&[list.end, 0]);
    list.window.slots.iter().for_each(|slot| _ = encoder.numbers(&[slot.head, slot.body]));
    encoder.0
}
