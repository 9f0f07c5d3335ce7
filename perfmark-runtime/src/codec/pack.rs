//! Slots to packed bytes and back. Any slots come back as they were, whatever they mean.
//!
//! The bytes are *numbers*: 1 to 8 bytes, little-endian, whose low three bits hold their length less
//! one. Each slot starts with a number whose low two bits say how it is packed:
//!
//! | way | rest of the number | then |
//! | --- | --- | --- |
//! | 0, 1: the innermost task's stop; its pending stop | the time since the last | |
//! | 2: a start with the flags and generation of the last | the time since the last | its site |
//! | 3: any slot | the low half of its head, above a [`Base`] | its `aux`; its body |

use super::layout::{AUX_BITS, AUX_SHIFT, SITE_BITS, SITE_SHIFT, flag, is_timed, kind};
use crate::vocabulary::{Position, Slot, WorkId};

mod way {
    pub const STOP: u64 = 0;
    pub const PENDING_STOP: u64 = 1;
    pub const START: u64 = 2;
    pub const ANY: u64 = 3;
}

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

/// Tasks whose stops can be foreseen. Those further out are packed as any other slot.
const FORESEEN_DEPTH: usize = 256;

/// The first number of a slot has this much room for a time.
const DELTA_LIMIT: u64 = 1 << 59;

/// What the packer and the unpacker both know of the slots so far.
struct Context {
    position: Position,
    time: u64,
    large: u64,
    /// The head of the last start, without its site.
    start: u64,
    /// The heads that the open tasks' stops would have, if they return. It wraps at both ends.
    stops: [u64; FORESEEN_DEPTH],
    depth: u8,
    after_poll: bool,
}

impl Context {
    fn new(position: Position) -> Self {
        let stops = [kind::STOP.into(); FORESEEN_DEPTH];
        Self { position, time: 0, large: 0, start: kind::START.into(), stops, depth: 0, after_poll: false }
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
    fn open(&mut self, start: Slot) {
        self.depth = self.depth.wrapping_add(1);
        self.stops[usize::from(self.depth)] = u64::from(self.position.low_half()) << AUX_SHIFT
            | start.head & (SITE_BITS | flag::NANOS)
            | u64::from(kind::STOP);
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
                self.open(slot);
            }
            kind::POLL => {
                self.after_poll = true;
                self.open(slot);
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

/// Packs slots into a buffer. It allocates nothing, so a recording thread may use it anywhere.
pub struct Packer<'a> {
    context: Context,
    out: &'a mut [u8],
    len: usize,
    has_loose_stops: bool,
}

impl<'a> Packer<'a> {
    /// The buffer that is enough for so many slots.
    pub fn room_for(slots: usize) -> usize {
        const MOST_FOR_A_SLOT: usize = 5 + 5 + 8;
        const OVERSHOOT: usize = 8;
        slots * MOST_FOR_A_SLOT + OVERSHOOT
    }

    /// `out` has [`room_for`](Self::room_for) all the slots, of which the first stands at `position`.
    pub fn new(position: Position, out: &'a mut [u8]) -> Self {
        Self { context: Context::new(position), out, len: 0, has_loose_stops: false }
    }

    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        let delta = slot.body.wrapping_sub(self.context.time);
        if delta >= DELTA_LIMIT {
            self.push_any(slot);
        } else if slot.head == self.context.next_stop() {
            self.push_stop(way::STOP, delta);
        } else if slot.head & !SITE_BITS == self.context.start {
            self.number(delta << 2 | way::START);
            self.number(slot.site().0.into());
            self.context.time = slot.body;
            self.context.open(slot);
        } else if slot.head == self.context.next_pending_stop() {
            self.push_stop(way::PENDING_STOP, delta);
        } else {
            self.push_any(slot);
        }
        self.context.position += 1;
    }

    /// Whether any stop may have no start, although no slot before it is lost: `raw` allows that.
    pub fn has_loose_stops(&self) -> bool {
        self.has_loose_stops
    }

    pub fn finish(self) -> &'a [u8] {
        &self.out[..self.len]
    }

    #[inline(always)]
    fn push_stop(&mut self, way: u64, delta: u64) {
        self.number(delta << 2 | way);
        self.context.time = self.context.time.wrapping_add(delta);
        self.context.close();
    }

    #[inline(always)]
    fn push_any(&mut self, slot: Slot) {
        /// A difference above this saves too little, and makes the body the base for the next.
        const SHORT: u64 = 1 << 37;
        let differences = [Base::Zero, Base::LastTime, Base::LastLarge]
            .map(|base| (base, zigzag(slot.body.wrapping_sub(self.context.value_of(base)))));
        let nearest = differences.into_iter().min_by_key(|&(_, difference)| difference);
        let (base, difference) = nearest.filter(|nearest| nearest.1 < SHORT).unwrap_or((Base::Nothing, 0));
        self.number(u64::from(slot.head as u32) << 4 | (base as u64) << 2 | way::ANY);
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
        self.out[self.len..self.len + 8].copy_from_slice(&word.to_le_bytes());
        self.len += len;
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

struct Numbers<'a>(&'a [u8]);

impl Numbers<'_> {
    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        let word = match self.0.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => self.0.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let len = (word & 7) as usize + 1;
        self.0 = self.0.get(len..)?;
        Some((word & u64::MAX >> (64 - 8 * len)) >> 3)
    }

    #[inline(always)]
    fn eight_bytes(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }
}

/// Appends the slots that are whole in `bytes`. The first stood at `position`.
pub fn unpack(position: Position, bytes: &[u8], out: &mut Vec<Slot>) {
    let mut context = Context::new(position);
    let mut numbers = Numbers(bytes);
    while let Some(slot) = unpack_one(&mut context, &mut numbers) {
        out.push(slot);
        context.position += 1;
    }
}

#[inline(always)]
fn unpack_one(context: &mut Context, numbers: &mut Numbers<'_>) -> Option<Slot> {
    let first = numbers.next()?;
    let time = context.time.wrapping_add(first >> 2);
    let slot = match first & 3 {
        way::START => {
            let slot = Slot { head: context.start | numbers.next()? << SITE_SHIFT & SITE_BITS, body: time };
            context.open(slot);
            slot
        }
        way::ANY => {
            let base = [Base::Zero, Base::LastTime, Base::LastLarge, Base::Nothing][first as usize >> 2 & 3];
            let head = numbers.next()? << AUX_SHIFT | u64::from((first >> 4) as u32);
            let body = match base {
                Base::Nothing => numbers.eight_bytes()?,
                _ => context.value_of(base).wrapping_add(unzigzag(numbers.next()?)),
            };
            context.learn(Slot { head, body }, base);
            return Some(Slot { head, body });
        }
        way => {
            let head = if way == way::STOP { context.next_stop() } else { context.next_pending_stop() };
            context.close();
            Slot { head, body: time }
        }
    };
    context.time = time;
    Some(slot)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Progress, Sink, SiteWord, Token};
    use crate::vocabulary::{Ending, SiteId, Ticks};

    const FIRST: Position = Position(u32::MAX as u64 - 50);

    fn round_trip(slots: &[Slot]) -> usize {
        let mut buffer = vec![0; Packer::room_for(slots.len())];
        let mut packer = Packer::new(FIRST, &mut buffer);
        slots.iter().for_each(|&slot| packer.push(slot));
        let bytes = packer.finish();
        let mut unpacked = Vec::new();
        unpack(FIRST, bytes, &mut unpacked);
        assert_eq!(unpacked, slots);

        unpacked.clear();
        unpack(FIRST, &bytes[..bytes.len() / 2], &mut unpacked);
        assert!(slots.starts_with(&unpacked), "cut bytes give the first slots");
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
            let token = Token::new(word, FIRST + slots.len() as u64, 0);
            let time = (1 << 50) + call as u64 * 6_000_000;
            slots.start(word, Ticks(time));
            slots.stop(token, Ending::Returned, Ticks(time + 3_000_000));
        }
        assert!(round_trip(&slots) <= 10_000);
    }

    #[test]
    fn a_polls_stop_is_foreseen() {
        let word = SiteWord::on(SiteId::at(0), 1);
        let progress = Progress { id: WorkId(7 << 40 | 9), polls: 1, ..Progress::default() };
        let mut slots = Vec::new();
        slots.later_poll(word, progress, Ticks(100));
        let without_stop = round_trip(&slots);
        slots.poll_stop(Token::new(word, FIRST, 0), progress.id.short(), Ending::Pending, Ticks(101));
        assert_eq!(round_trip(&slots), without_stop + 1);
    }
}
