//! Slots to packed bytes and back. Any slots come back as they were, whatever they mean.
//!
//! The low two bits of a slot's first byte say how it is packed. Fields are little-endian, lowest first,
//! and a time is the difference from the last.
//!
//! | way | bytes | the other bits |
//! | --- | --- | --- |
//! | 0: the innermost task's stop | 4 | 1 if it stays pending; 29 of time |
//! | 1: a start with the flags and generation of the last | 4 | 13 of site; 17 of time |
//! | 2: the same | 6 | 20 of site; 26 of time |
//! | 3: any slot | 1 and three *numbers* | 2 of [`Base`]; 4 of kind, or 0 |
//!
//! A number is 1 to 8 bytes, whose low three bits hold that length less one. The three are the low half
//! of the head, without the kind if the first byte has it; `aux`; and the body, as a zigzag difference
//! from its base.

use super::layout::{AUX_BITS, AUX_SHIFT, SITE_BITS, SITE_SHIFT, flag, is_timed, kind};
use crate::vocabulary::{Position, Slot, WorkId};

mod way {
    pub const STOP: u64 = 0;
    pub const START: u64 = 1;
    pub const LONG_START: u64 = 2;
    pub const ANY: u64 = 3;
    pub const BITS: u32 = 2;
}

const STAYS_PENDING: u64 = 1 << way::BITS;
const STOP_TIME_SHIFT: u32 = 3;
const START_TIME_SHIFT: u32 = 15;
const LONG_START_TIME_SHIFT: u32 = 22;

/// What a body is written as a difference from.
#[derive(Clone, Copy)]
enum Base {
    Zero,
    LastTime,
    /// The last body that was written in full or against this base: in practice, an id.
    LastLarge,
    /// Its eight bytes follow, as they are.
    Nothing,
}

/// The heads that the open tasks' stops would have, if they return. Those of tasks further out than it
/// holds are packed as any other slot.
type Stops = [u64; 256];

const NO_STOPS: Stops = [kind::STOP as u64; 256];

/// What the packer and the unpacker both know of the slots so far. The stops stand apart, so that the
/// rest can stay in registers.
struct Context<'a> {
    /// The low half of the next slot's position, where a stop has it.
    position: u64,
    time: u64,
    large: u64,
    /// The head of the last start, without its site.
    start: u64,
    stops: &'a mut Stops,
    /// It wraps at both ends.
    depth: u8,
    after_poll: bool,
}

impl<'a> Context<'a> {
    #[inline(always)]
    fn new(position: Position, stops: &'a mut Stops) -> Self {
        let position = position.0 << AUX_SHIFT;
        Self { position, time: 0, large: 0, start: kind::START.into(), stops, depth: 0, after_poll: false }
    }

    #[inline(always)]
    fn move_on(&mut self) {
        self.position = self.position.wrapping_add(1 << AUX_SHIFT);
    }

    #[inline(always)]
    fn next_stop(&self) -> u64 {
        self.stops[usize::from(self.depth)]
    }

    #[inline(always)]
    fn next_pending_stop(&self) -> u64 {
        self.next_stop() + u64::from(kind::STOP_PENDING - kind::STOP)
    }

    #[inline(always)]
    fn open(&mut self, head: u64) {
        self.depth = self.depth.wrapping_add(1);
        self.stops[usize::from(self.depth)] =
            self.position | head & (SITE_BITS | flag::NANOS) | u64::from(kind::STOP);
    }

    #[inline(always)]
    fn close(&mut self) {
        self.depth = self.depth.wrapping_sub(1);
    }

    /// Learns from a slot that was packed in the general way.
    #[inline(always)]
    fn learn(&mut self, slot: Slot, base: Base) {
        if is_timed(slot.kind()) {
            self.time = slot.body;
        } else if matches!(base, Base::LastLarge | Base::Nothing) {
            self.large = slot.body;
        }
        if std::mem::take(&mut self.after_poll) && slot.kind() == kind::MORE {
            let future = u64::from(WorkId(slot.body).short().0) << AUX_SHIFT;
            self.stops[usize::from(self.depth)] = self.next_stop() & !AUX_BITS | future | flag::STOP_OF_POLL;
        }
        match slot.kind() {
            _ if slot.has(flag::COPY) => {}
            kind::START => {
                self.start = slot.head & !SITE_BITS;
                self.open(slot.head);
            }
            kind::POLL => {
                self.after_poll = true;
                self.open(slot.head);
            }
            kind::STOP..=kind::RAW_STOP => self.close(),
            _ => {}
        }
    }

    #[inline(always)]
    fn value_of(&self, base: Base) -> u64 {
        match base {
            Base::LastTime => self.time,
            Base::LastLarge => self.large,
            Base::Zero | Base::Nothing => 0,
        }
    }
}

pub struct Packed<'a> {
    pub bytes: &'a [u8],
    /// Whether any stop may have no start, although no slot before it is lost: `raw` allows that.
    pub has_loose_stops: bool,
}

/// The buffer that is enough to pack so many slots.
pub fn room_to_pack(slots: usize) -> usize {
    const MOST_FOR_A_SLOT: usize = 1 + 5 + 5 + 8;
    const OVERSHOOT: usize = 8;
    slots * MOST_FOR_A_SLOT + OVERSHOOT
}

/// Packs the slots of all pieces, the first of which stands at `position`. `out` has [`room_to_pack`] them.
/// It allocates nothing, so a recording thread may use it anywhere.
pub fn pack<const PIECES: usize>(
    position: Position,
    pieces: [impl Iterator<Item = Slot>; PIECES],
    out: &mut [u8],
) -> Packed<'_> {
    let mut stops = NO_STOPS;
    let context = Context::new(position, &mut stops);
    let mut packer = Packer { context, room: &mut *out, has_loose_stops: false };
    for piece in pieces {
        for slot in piece {
            packer.push(slot);
        }
    }
    let Packer { room, has_loose_stops, .. } = packer;
    let unused = room.len();
    Packed { bytes: &out[..out.len() - unused], has_loose_stops }
}

struct Packer<'a> {
    context: Context<'a>,
    room: &'a mut [u8],
    has_loose_stops: bool,
}

impl Packer<'_> {
    #[inline(always)]
    fn push(&mut self, slot: Slot) {
        let time = slot.body.wrapping_sub(self.context.time);
        // If it is like the last start, only its site is left.
        let site_bits = slot.head ^ self.context.start;
        let site = site_bits >> (SITE_SHIFT - way::BITS);
        const SHORT_SITE_BITS: u64 = ((1 << (START_TIME_SHIFT - way::BITS)) - 1) << SITE_SHIFT;
        if slot.head == self.context.next_stop() && time < 1 << (32 - STOP_TIME_SHIFT) {
            self.push_stop(slot, time << STOP_TIME_SHIFT);
        } else if site_bits & !SHORT_SITE_BITS == 0 && time < 1 << (32 - START_TIME_SHIFT) {
            self.push_start(slot, time << START_TIME_SHIFT | site | way::START, 4);
        } else if site_bits & !SITE_BITS == 0 && time < 1 << (48 - LONG_START_TIME_SHIFT) {
            self.push_start(slot, time << LONG_START_TIME_SHIFT | site | way::LONG_START, 6);
        } else if slot.head == self.context.next_pending_stop() && time < 1 << (32 - STOP_TIME_SHIFT) {
            self.push_stop(slot, time << STOP_TIME_SHIFT | STAYS_PENDING);
        } else {
            self.push_any(slot);
        }
        self.context.move_on();
    }

    #[inline(always)]
    fn push_stop(&mut self, slot: Slot, bits: u64) {
        self.bytes(bits | way::STOP, 4);
        self.context.time = slot.body;
        self.context.close();
    }

    #[inline(always)]
    fn push_start(&mut self, slot: Slot, bits: u64, len: usize) {
        self.bytes(bits, len);
        self.context.time = slot.body;
        self.context.open(slot.head);
    }

    #[inline(always)]
    fn push_any(&mut self, slot: Slot) {
        /// A difference above this saves too little, and makes the body the base for the next.
        const SHORT: u64 = 1 << 37;
        let differences = [Base::Zero, Base::LastTime, Base::LastLarge]
            .map(|base| (base, zigzag(slot.body.wrapping_sub(self.context.value_of(base)))));
        let nearest = differences.into_iter().min_by_key(|&(_, difference)| difference);
        let (base, difference) = nearest.filter(|nearest| nearest.1 < SHORT).unwrap_or((Base::Nothing, 0));
        let (short_kind, rest) = match slot.kind() {
            kind @ 1..16 => (kind, slot.head as u32 >> 8),
            _ => (0, slot.head as u32),
        };
        self.bytes(u64::from(short_kind) << 4 | (base as u64) << way::BITS | way::ANY, 1);
        self.number(rest.into());
        self.number(slot.aux().into());
        match base {
            Base::Nothing => self.bytes(slot.body, 8),
            _ => self.number(difference),
        }
        self.context.learn(slot, base);
        self.has_loose_stops |= slot.kind() == kind::RAW_STOP || slot.is_mark() && slot.has(flag::NANOS);
    }

    #[inline(always)]
    fn number(&mut self, number: u64) {
        debug_assert!(number < 1 << 61);
        let more_bytes = (number << 3 | 7).ilog2() / 8;
        self.bytes(number << 3 | u64::from(more_bytes), more_bytes as usize + 1);
    }

    /// Always stores eight bytes, which is faster than storing fewer.
    #[inline(always)]
    fn bytes(&mut self, word: u64, len: usize) {
        self.room[..8].copy_from_slice(&word.to_le_bytes());
        self.room = &mut std::mem::take(&mut self.room)[len..];
    }
}

/// Small differences of either sign become small numbers.
#[inline(always)]
fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ ((difference as i64) >> 63) as u64
}

#[inline(always)]
fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    /// `LEN` is at most 8.
    #[inline(always)]
    fn bytes<const LEN: usize>(&mut self) -> Option<u64> {
        let (bytes, rest) = self.0.split_first_chunk::<LEN>()?;
        self.0 = rest;
        let mut word = [0; 8];
        word[..LEN].copy_from_slice(bytes);
        Some(u64::from_le_bytes(word))
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let word = match self.0.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => self.0.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let len = (word & 7) as usize + 1;
        self.0 = self.0.get(len..)?;
        Some((word & u64::MAX >> (64 - 8 * len)) >> 3)
    }
}

/// Fills `out` with the slots that are whole in `bytes`, and gives their number. The first stood at
/// `position`.
pub fn unpack(position: Position, bytes: &[u8], out: &mut [Slot]) -> usize {
    let mut stops = NO_STOPS;
    let mut context = Context::new(position, &mut stops);
    let mut input = Input(bytes);
    for (count, place) in out.iter_mut().enumerate() {
        let Some(slot) = unpack_one(&mut context, &mut input) else { return count };
        *place = slot;
        context.move_on();
    }
    out.len()
}

#[inline(always)]
fn unpack_one(context: &mut Context<'_>, input: &mut Input<'_>) -> Option<Slot> {
    // No slot takes fewer.
    let word = u64::from(u32::from_le_bytes(*input.0.first_chunk()?));
    let way = word & ((1 << way::BITS) - 1);
    if way == way::STOP {
        input.bytes::<4>()?;
        let head = if word & STAYS_PENDING == 0 { context.next_stop() } else { context.next_pending_stop() };
        context.close();
        context.time = context.time.wrapping_add(word >> STOP_TIME_SHIFT);
        Some(Slot { head, body: context.time })
    } else if way == way::START {
        Some(unpack_start(context, input.bytes::<4>()?, START_TIME_SHIFT))
    } else if way == way::LONG_START {
        Some(unpack_start(context, input.bytes::<6>()?, LONG_START_TIME_SHIFT))
    } else {
        unpack_any(context, input)
    }
}

#[inline(always)]
fn unpack_start(context: &mut Context<'_>, bits: u64, time_shift: u32) -> Slot {
    let site = (bits & ((1 << time_shift) - 1)) >> way::BITS;
    let head = context.start | site << SITE_SHIFT;
    context.open(head);
    context.time = context.time.wrapping_add(bits >> time_shift);
    Slot { head, body: context.time }
}

#[inline(always)]
fn unpack_any(context: &mut Context<'_>, input: &mut Input<'_>) -> Option<Slot> {
    let first = input.bytes::<1>()?;
    let base = [Base::Zero, Base::LastTime, Base::LastLarge, Base::Nothing][first as usize >> way::BITS & 3];
    let low_half = match first >> 4 {
        0 => input.number()?,
        kind => input.number()? << 8 | kind,
    };
    let head = input.number()? << AUX_SHIFT | u64::from(low_half as u32);
    let body = match base {
        Base::Nothing => input.bytes::<8>()?,
        _ => context.value_of(base).wrapping_add(unzigzag(input.number()?)),
    };
    context.learn(Slot { head, body }, base);
    Some(Slot { head, body })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{BusyWord, Progress, Sink, SiteWord, Token};
    use crate::vocabulary::{Ending, SiteId, Ticks, TrackId};

    const FIRST: Position = Position(u32::MAX as u64 - 50);

    fn round_trip(slots: &[Slot]) -> usize {
        let mut buffer = vec![0; room_to_pack(slots.len())];
        let bytes = pack(FIRST, [slots.iter().copied()], &mut buffer).bytes;
        let mut unpacked = vec![Slot::default(); slots.len()];
        assert_eq!(unpack(FIRST, bytes, &mut unpacked), slots.len());
        assert_eq!(unpacked, slots);

        let whole = unpack(FIRST, &bytes[..bytes.len() / 2], &mut unpacked);
        assert!(whole < slots.len() && unpacked == slots, "cut bytes give the first slots");
        bytes.len()
    }

    #[test]
    fn any_slots_come_back() {
        let mut state = 1_u64;
        let mut random = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            state ^ state >> 29
        };
        for _ in 0..300 {
            let mut slot = || {
                let head = random() >> (random() % 64) & !0xff | (random() % 19);
                Slot { head, body: (random() as i64 >> (random() % 64)) as u64 }
            };
            round_trip(&std::iter::repeat_with(&mut slot).take(200).collect::<Vec<_>>());
        }
        round_trip(&[Slot { head: u64::MAX, body: 1 << 63 }; 9]);
    }

    #[test]
    fn a_call_of_a_millisecond_among_a_thousand_sites_takes_ten_bytes() {
        let mut slots = Vec::new();
        for call in 0..1000 {
            let word = SiteWord::on(SiteId::at(call), 1);
            let token = Token::new(word, FIRST + slots.len() as u64);
            let time = (1 << 50) + call as u64 * 6_000_000;
            slots.start(word, Ticks(time));
            slots.stop(token, Ending::Returned, Ticks(time + 3_000_000));
        }
        // The first start has nothing before it to differ from.
        assert!(round_trip(&slots) <= 10_000 + 10);
    }

    #[test]
    fn a_polls_stop_is_foreseen() {
        let word = SiteWord::on(SiteId::at(0), 1);
        let progress =
            Progress { id: WorkId::new(TrackId(7), 9), polls: 1, first_poll: Ticks(0), busy: BusyWord::ZERO };
        let mut slots = Vec::new();
        slots.later_poll(word, progress, Ticks(100));
        let without_stop = round_trip(&slots);
        slots.poll_stop(Token::new(word, FIRST), progress.id.short(), Ending::Pending, Ticks(101));
        assert_eq!(round_trip(&slots), without_stop + 4);
    }
}
