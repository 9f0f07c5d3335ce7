//! The section of a black box that has its pending futures. It is rewritten in place, so it has two halves that
//! take turns, and one of them is always whole.

use super::fields::Decoder;
use super::sections::decode_chunk_head;
use crate::chunk::{Chunk, PendingFuture};
use crate::vocabulary::{Nanos, TrackId, WorkId};

/// The section begins with the time at which the newer half was last found to be true.
pub const TIME_BYTES: usize = 16;
/// Each half begins with its number, its length and its checksum.
const HEAD_BYTES: usize = 24;
#[cfg(unix)]
pub const HALF_BYTES: usize = 256 << 10;

/// As many of the first futures as fit a half.
#[cfg(unix)]
pub fn encode_half(number: u64, futures: impl Iterator<Item = PendingFuture>) -> Vec<u8> {
    let mut out = super::fields::Encoder(vec![0; HEAD_BYTES]);
    for PendingFuture { id, awaited, declaration, polls, later_polls } in futures {
        let whole = out.0.len();
        out.numbers(&[id.0]).list(&awaited, |out, id| _ = out.numbers(&[id.0])).slot_list(&declaration);
        out.list(&polls, |out, (track, chunk)| {
            let bytes = chunk.bytes.load();
            out.numbers(&[track.0]).0.extend(super::sections::encode_chunk(chunk, bytes.len()));
            out.0.extend_from_slice(&bytes);
        });
        let (count, busy) = later_polls.unwrap_or_default();
        out.numbers(&[count, busy.0]);
        if out.0.len() > HALF_BYTES {
            out.0.truncate(whole);
            break;
        }
    }
    let (head, list) = out.0.split_at_mut(HEAD_BYTES);
    let words = [number, list.len() as u64, checksum(number, list)];
    head.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    out.0
}

fn checksum(number: u64, list: &[u8]) -> u64 {
    number << 32 | u64::from(crc32fast::hash(list))
}

/// The futures of the newer half that is whole, and when they were last seen.
pub fn decode(section: &[u8]) -> Option<(Vec<PendingFuture>, Nanos)> {
    let (time, halves) = section.split_at_checked(TIME_BYTES)?;
    let whole = <[&[u8]; 2]>::from(halves.split_at(halves.len() / 2)).into_iter().filter_map(|half| {
        let [number, len, check] = Decoder(half).numbers()?;
        let list = half[HEAD_BYTES..].get(..usize::try_from(len).ok()?)?;
        (checksum(number, list) == check).then_some((number, list))
    });
    let mut input = Decoder(whole.max_by_key(|&(number, _)| number)?.1);
    Some((std::iter::from_fn(|| decode_future(&mut input)).collect(), Decoder(time).nanos()?))
}

fn decode_future(input: &mut Decoder<'_>) -> Option<PendingFuture> {
    Some(PendingFuture {
        id: WorkId(input.number()?),
        awaited: input.list(|input| input.number().map(WorkId))?,
        declaration: input.list(Decoder::slot)?,
        polls: input.list(|input| {
            let track = TrackId(input.number()?);
            let (chunk, byte_len) = decode_chunk_head(input)?;
            let bytes = input.0.split_off(..usize::try_from(byte_len).ok()?)?;
            Some((track, Chunk { bytes: bytes.into(), ..chunk }))
        })?,
        later_polls: Some((input.number()?, input.nanos()?)).filter(|&(count, _)| count > 0),
    })
}
