//! The marks of one thread or recorder.

use super::mark::is_timed;
use super::timebase::Converter;
use super::{Mark, MarkListBuilder, Source};
use crate::record::ring::{Slot, Window};
use crate::record::slot::{FLAGS, flag, kind, part};
use crate::record::track::Track;
use crate::record::window::Reading;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// The marks of one thread or recorder, oldest first.
///
/// If the ring has lapped, it begins with the starts and tags of the tasks that were open at its
/// oldest surviving mark.
#[derive(Clone)]
pub struct MarkList {
    pub(crate) source: Arc<Source>,
    pub(crate) track: Track,
    pub(crate) window: Arc<Window>,
    /// Groups from before the window that a checkpoint saved, by position. An empty one stands for
    /// an open task of which nothing was saved.
    pub(crate) rescued: BTreeMap<u64, Vec<Slot>>,
    /// When it was read, or its thread ended.
    pub(crate) end: u64,
}

impl MarkList {
    /// Starts a list by hand, for a track of this name.
    pub fn builder(name: &str) -> MarkListBuilder {
        MarkListBuilder::new(name)
    }

    /// The marks.
    pub fn iter(&self) -> impl Iterator<Item = Mark<'_>> {
        self.marks()
    }

    /// The number of marks. It counts them.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether it has no mark.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The name of the thread or recorder. It may be empty.
    pub fn thread_name(&self) -> &str {
        &self.track.name
    }

    /// The operating system's id of the thread, if this is one.
    pub fn thread_id(&self) -> Option<u64> {
        Some(self.track.thread_id).filter(|&id| id != 0)
    }

    /// Tells the recorders of one process apart. Unlike a thread id, it is never used again.
    pub fn recorder_id(&self) -> u64 {
        self.track.id
    }

    /// How many marks were overwritten or dropped.
    pub fn lost_marks(&self) -> u64 {
        self.track.lost()
    }

    pub(crate) fn new(source: Arc<Source>, Reading { track, window }: Reading, end: u64) -> Self {
        let mut list = Self { source, track, window, rescued: BTreeMap::new(), end };
        if list.window.base > list.track.floor {
            let first_time = list.marks().find_map(|mark| mark.time());
            list.track.whole_since = first_time.unwrap_or(0);
            list.rescue();
            let saved = list.rescued.values().flatten().filter(|slot| slot.is_mark()).count() as u64;
            let before = list.window.marks_before(&list.track).saturating_sub(list.track.marks_below_floor);
            list.track.overwritten = before.saturating_sub(saved);
        }
        list
    }

    /// A reading of this process, taken before `source`.
    pub(crate) fn of_reading(source: &Arc<Source>, reading: Reading) -> Self {
        let end = source.timebase.at(reading.track.ended.unwrap_or(source.timebase.latest));
        Self::new(source.clone(), reading, end)
    }

    /// Makes it as it would have been read at `time`, unless nothing from before then survives.
    pub(crate) fn rewind(&mut self, time: u64) {
        let is_later = |mark: &Mark<'_>| mark.time > time && !mark.first().has(flag::NANOS);
        let first_later = self.marks().find(is_later).map(|mark| mark.position);
        if let Some(position) = first_later {
            if self.track.overwritten > 0 && self.track.whole_since > time {
                return;
            }
            let (base, len) = (self.window.base, position.saturating_sub(self.window.base) as usize);
            self.window = Arc::new(Window { base, slots: self.window.slots[..len].to_vec() });
        }
        self.end = self.end.min(time);
    }

    /// The position of the first mark that was not rescued.
    pub(crate) fn window_start(&self) -> u64 {
        self.window.base.wrapping_add(self.window.first_group() as u64)
    }

    /// False for a whole ring of the macros' marks, where every stop has its start.
    pub(crate) fn may_lack_starts(&self) -> bool {
        let is_by_hand = |slot: &Slot| (slot.kind() == kind::END) | slot.is_mark() & slot.has(flag::NANOS);
        // Without an early exit, the compiler can look at several slots at once.
        self.window.base > 0 || self.window.slots.iter().fold(false, |found, slot| found | is_by_hand(slot))
    }

    /// Whatever was open when the window began is in its first whole checkpoint, or ended before it.
    fn rescue(&mut self) {
        let (older, mut checkpoints) = (self.track.floor..self.window_start(), 0);
        for (index, slot) in self.window.originals() {
            checkpoints += usize::from(slot.kind() == kind::CHECKPOINT);
            if checkpoints > 0 && slot.is_mark() {
                break;
            }
            if slot.kind() == kind::RESTATE
                && older.contains(&slot.body)
                && let Some(group) = self.window.slots[index + 1..].get(..slot.aux() as usize)
            {
                self.rescued.entry(slot.body).or_insert_with(|| group.to_vec());
            }
        }
    }

    pub(crate) fn marks(&self) -> Marks<'_> {
        let timebase = self.source.timebase;
        let mut slots = self.rescued.values().flatten().chain(&self.window.slots);
        let generation =
            slots.find(|slot| slot.is_mark() && has_generation(slot.kind())).map_or(0, |slot| slot.aux());
        let mut marks = Marks {
            list: self,
            rescued: self.rescued.iter(),
            slots: &[],
            position: 0,
            in_window: false,
            converter: Converter::new(timebase, self.track.began),
            time: 0,
            generation,
        };
        marks.approach_anchor(self.window.first_group());
        marks
    }
}

#[inline(always)]
fn has_generation(kind: u8) -> bool {
    !matches!(kind, kind::STOP | kind::STOP_PANICKED | kind::STOP_PENDING | kind::TAG)
}

impl fmt::Debug for MarkList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MarkList({:?}) ", self.thread_name())?;
        f.debug_list().entries(self.iter()).finish()
    }
}

pub(crate) struct Marks<'a> {
    list: &'a MarkList,
    rescued: std::collections::btree_map::Iter<'a, u64, Vec<Slot>>,
    /// What is left of a rescued group, or of the window.
    slots: &'a [Slot],
    position: u64,
    in_window: bool,
    converter: Converter,
    time: u64,
    generation: u32,
}

impl<'a> Marks<'a> {
    #[inline(always)]
    fn take_slots(&mut self, count: usize) -> &'a [Slot] {
        let (taken, rest) = self.slots.split_at(count.min(self.slots.len()));
        (self.slots, self.position) = (rest, self.position.wrapping_add(taken.len() as u64));
        taken
    }

    /// The next slot, if it is a macro's whole mark and has no flag.
    #[inline(always)]
    pub fn peek_plain(&self) -> Option<Slot> {
        let [slot, next, ..] = *self.slots else { return None };
        (slot.head & FLAGS == 0 && slot.site() != 0 && !next.continues_mark()).then_some(slot)
    }

    /// Takes the start or stop that `peek_plain` gave, at no earlier time than `latest`, which it
    /// advances. The mark owns nothing until its text is asked for, and this one has none.
    #[inline(always)]
    pub fn take_plain(&mut self, slot: Slot, latest: &mut u64) -> ManuallyDrop<Mark<'a>> {
        let (position, slots) = (self.position, &self.slots[..1]);
        self.take_slots(1);
        self.time = self.converter.nanos(slot.body).min(self.list.end);
        *latest = self.time.max(*latest);
        if has_generation(slot.kind()) {
            self.generation = slot.aux();
        }
        ManuallyDrop::new(Mark::new(
            Cow::Borrowed(slots),
            &self.list.source,
            *latest,
            position,
            self.generation,
        ))
    }

    /// Moves on to the first slot of a mark.
    #[cold]
    fn seek(&mut self) -> Option<Slot> {
        loop {
            match self.slots.first().copied() {
                Some(slot) if slot.is_mark() => return Some(slot),
                Some(slot) => {
                    self.take_slots(if slot.kind() == kind::RESTATE {
                        (slot.aux() as usize).saturating_add(1)
                    } else {
                        1
                    });
                    if slot.kind() == kind::CHECKPOINT && self.in_window {
                        self.approach_anchor(self.list.window.slots.len() - self.slots.len());
                    }
                }
                None if self.in_window => return None,
                None => match self.rescued.next() {
                    Some((&position, group)) => (self.position, self.slots) = (position, group),
                    None => {
                        self.in_window = true;
                        self.position = self.list.window_start();
                        self.slots = &self.list.window.slots[self.list.window.first_group()..];
                    }
                },
            }
        }
    }

    fn approach_anchor(&mut self, from: usize) {
        let (list, timebase) = (self.list, self.list.source.timebase);
        if timebase.is_broken() {
            let checkpoint = (from..list.window.slots.len()).find_map(|index| list.window.anchor(index));
            self.converter.approach(checkpoint.or(list.track.ended).unwrap_or(timebase.latest));
        }
    }
}

impl<'a> Iterator for Marks<'a> {
    type Item = Mark<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Mark<'a>> {
        let first = match self.slots.first() {
            Some(&slot) if slot.is_mark() => slot,
            _ => self.seek()?,
        };
        let position = self.position;
        let slots =
            self.take_slots(1 + self.slots[1..].iter().take_while(|slot| slot.continues_mark()).count());
        if is_timed(first.kind()) {
            self.time = if first.has(flag::NANOS) {
                first.body
            } else {
                self.converter.nanos(first.body).min(self.list.end)
            };
        }
        if has_generation(first.kind()) {
            self.generation = first.aux();
        } else if let [_, .., last] = slots
            && last.kind() == kind::PART
            && last.key() == part::GENERATION
        {
            self.generation = last.body as u32;
        }
        Some(Mark::new(Cow::Borrowed(slots), &self.list.source, self.time, position, self.generation))
    }
}
