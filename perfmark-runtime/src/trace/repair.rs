//! Making one list a balanced tree. All repair happens here, and no reader repeats it.

use super::walker::{Step, UNKNOWN_TASK_NAME, Unmatched};
use crate::record::ring::Slot;
use crate::record::slot::{SITE_BITS, flag, kind, part, with_aux};
use crate::storage::{Mark, MarkList, Marks};
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy)]
struct Frame<'a> {
    /// The low half of its position.
    token: u32,
    generation: u32,
    /// How many frames lie at or under the innermost one that has no site.
    raw_depth: usize,
    lost_start: bool,
    head: u64,
    /// The rest of its start, for the name of a made-up end.
    parts: &'a [Slot],
}

enum Closes {
    Depth(usize),
    /// A task that was cut off at its parent's end.
    Outlived,
    Nothing,
}

#[derive(Default)]
struct Stack<'a> {
    frames: Vec<Frame<'a>>,
    /// The depths of `frames[..indexed]` by token. Filled only when a stop is not the innermost's,
    /// which keeps any input linear.
    depths: HashMap<u32, usize>,
    indexed: usize,
    cut_off: HashSet<u32>,
}

impl<'a> Stack<'a> {
    #[inline(always)]
    fn push(&mut self, start: &Mark<'a>) {
        let first = start.first();
        let raw_depth = if first.site() == 0 { self.frames.len() + 1 } else { self.raw_depth() };
        let parts = if let Cow::Borrowed(slots) = start.slots { &slots[1..] } else { &[] };
        let lost_start = first.kind() == kind::START && first.has(flag::LOST);
        self.frames.push(Frame {
            token: start.position as u32,
            generation: start.generation,
            raw_depth,
            lost_start,
            head: first.head,
            parts,
        });
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Frame<'a>> {
        let frame = self.frames.pop();
        self.indexed = self.indexed.min(self.frames.len());
        frame
    }

    #[inline(always)]
    fn raw_depth(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.raw_depth)
    }

    #[inline(always)]
    fn find(&mut self, token: Option<u32>) -> Closes {
        match (token, self.frames.last()) {
            (Some(token), Some(top)) if top.token == token => Closes::Depth(self.frames.len() - 1),
            (Some(token), _) => self.search(token),
            (None, _) => self.raw_depth().checked_sub(1).map_or(Closes::Nothing, Closes::Depth),
        }
    }

    #[cold]
    fn search(&mut self, token: u32) -> Closes {
        self.depths.extend(
            self.frames.iter().enumerate().skip(self.indexed).map(|(depth, frame)| (frame.token, depth)),
        );
        self.indexed = self.frames.len();
        match self.depths.get(&token) {
            Some(&depth) if self.frames.get(depth).is_some_and(|frame| frame.token == token) => {
                Closes::Depth(depth)
            }
            _ if self.cut_off.remove(&token) => Closes::Outlived,
            _ => Closes::Nothing,
        }
    }

    /// Takes off the innermost frame if it lies above `depth`.
    #[inline(always)]
    fn cut_above(&mut self, depth: usize) -> Option<Frame<'a>> {
        let frame = (self.frames.len() > depth + 1).then(|| self.pop())??;
        self.cut_off.insert(frame.token);
        Some(frame)
    }
}

#[inline(always)]
fn is_start(first: Slot) -> bool {
    matches!(first.kind(), kind::START | kind::POLL)
}

#[inline(always)]
fn is_stop(first: Slot) -> bool {
    matches!(first.kind(), kind::STOP..=kind::END)
}

/// A start or stop that has the site and the names of `other`.
#[cold]
fn counterpart<'a>(
    list: &'a MarkList,
    first: Slot,
    other: (u64, &[Slot]),
    position: u64,
    generation: u32,
) -> Mark<'a> {
    let mut slots = vec![Slot { head: first.head | flag::NANOS | other.0 & SITE_BITS, body: first.body }];
    let pieces = other.1.chunk_by(|_, next| next.kind() == kind::MORE);
    slots.extend(
        pieces.filter(|piece| piece[0].kind() == kind::PART && piece[0].key() <= part::TAG_ID).flatten(),
    );
    let mark = Mark::new(Cow::Owned(slots), &list.source, first.body, position, generation);
    if mark.name().is_none() { mark.with_name(UNKNOWN_TASK_NAME) } else { mark }
}

fn made_up_start<'a>(list: &'a MarkList, stop: Option<&Mark<'_>>, token: u32) -> Mark<'a> {
    let generation =
        stop.map_or_else(|| list.marks().next().map_or(0, |first| first.generation), |stop| stop.generation);
    let other = stop.map_or((0, &[][..]), |stop| (stop.first().head, &stop.slots[1..]));
    counterpart(
        list,
        Slot { head: with_aux(kind::START, generation) | flag::LOST, body: 0 },
        other,
        token.into(),
        generation,
    )
}

fn made_up_end<'a>(list: &'a MarkList, frame: Frame<'_>, time: u64) -> Mark<'a> {
    let first = Slot { head: with_aux(kind::STOP, frame.token), body: time };
    counterpart(list, first, (frame.head, frame.parts), 0, frame.generation)
}

/// The tasks that were open when the list begins but have no start in it, innermost first, each with
/// how many slots before the window it began.
fn lost_starts(list: &MarkList) -> Vec<(u64, Mark<'_>)> {
    const BEFORE_ALL: u64 = 1 << 62;
    let window_start = list.window_start();
    let stubs = list.rescued.iter().filter(|(_, group)| group.is_empty());
    let mut stubs: HashMap<u32, u64> =
        stubs.map(|(&position, _)| (position as u32, window_start.wrapping_sub(position))).collect();
    let (mut stack, mut lost) = (Stack::default(), Vec::new());
    for mark in list.marks() {
        if is_start(mark.first()) {
            stack.push(&mark);
        } else if is_stop(mark.first()) {
            match (stack.find(mark.token()), mark.token()) {
                (Closes::Depth(depth), _) => {
                    while stack.cut_above(depth).is_some() {}
                    stack.pop();
                }
                (Closes::Nothing, Some(token)) => {
                    let age =
                        stubs.remove(&token).unwrap_or((window_start as u32).wrapping_sub(token).into());
                    lost.push((age, made_up_start(list, Some(&mark), token)));
                }
                (Closes::Nothing, None) if stack.frames.is_empty() => {
                    let order = lost.len() as u64;
                    lost.push((BEFORE_ALL + order, made_up_start(list, Some(&mark), !order as u32)));
                }
                _ => {}
            }
        }
    }
    lost.extend(stubs.into_iter().map(|(token, age)| (age, made_up_start(list, None, token))));
    lost.sort_by_key(|&(age, _)| age);
    lost
}

/// Most marks are a macro's start without a sub-name, or the stop of the innermost task. Here the
/// compiler knows that, and leaves out what `visit` does for the others. Gives the last time.
#[inline(always)]
fn walk_plain_run<'a>(
    marks: &mut Marks<'a>,
    stack: &mut Stack<'a>,
    mut time: u64,
    visit: &mut impl FnMut(Step, &Mark<'a>),
) -> u64 {
    while let Some(slot) = marks.peek_plain() {
        if slot.kind() == kind::START {
            let start = marks.take_plain(slot, &mut time);
            stack.push(&start);
            visit(Step::Start(Unmatched::default()), &start);
        } else if slot.kind() == kind::STOP
            && stack.frames.last().is_some_and(|top| top.token == slot.aux() && !top.lost_start)
        {
            stack.pop();
            visit(Step::End(Unmatched::default()), &marks.take_plain(slot, &mut time));
        } else {
            break;
        }
    }
    time
}

/// Visits one list's marks in order, with starts and ends made up where they are missing.
#[inline(always)]
pub fn walk_list<'a>(list: &'a MarkList, now: u64, mut visit: impl FnMut(Step, &Mark<'a>)) {
    let mut lost = if list.may_lack_starts() { lost_starts(list) } else { Vec::new() };
    let window_start = list.window_start();
    let mut time = list.marks().find_map(|mark| mark.time()).unwrap_or(now);
    let mut stack = Stack::default();
    let mut marks = list.marks();
    loop {
        if lost.is_empty() {
            time = walk_plain_run(&mut marks, &mut stack, time, &mut visit);
        }
        let Some(mut mark) = marks.next() else { break };
        time = time.max(mark.time);
        if !lost.is_empty() {
            let age = window_start.saturating_sub(mark.position);
            if age == 0 {
                time = time.max(list.track.whole_since);
            }
            while let Some((_, mut start)) = lost.pop_if(|(start_age, _)| *start_age >= age) {
                start.time = time;
                stack.push(&start);
                visit(Step::Start(Unmatched { start: true, end: false }), &start);
            }
        }
        mark.time = time;
        let step = if is_start(mark.first()) {
            stack.push(&mark);
            Step::Start(Unmatched {
                start: stack.frames.last().is_some_and(|frame| frame.lost_start),
                end: false,
            })
        } else if is_stop(mark.first()) {
            match stack.find(mark.token()) {
                Closes::Depth(depth) => {
                    while let Some(frame) = stack.cut_above(depth) {
                        visit(
                            Step::End(Unmatched { start: frame.lost_start, end: true }),
                            &made_up_end(list, frame, time),
                        );
                    }
                    Step::End(Unmatched {
                        start: stack.pop().is_some_and(|frame| frame.lost_start),
                        end: false,
                    })
                }
                Closes::Outlived => Step::LateEnd,
                // A stray stop must not end the tasks around it, so it becomes a task of no length.
                Closes::Nothing => {
                    let unmatched = Unmatched { start: true, end: false };
                    let mut start =
                        made_up_start(list, Some(&mark), mark.token().unwrap_or(mark.position as u32));
                    start.time = time;
                    visit(Step::Start(unmatched), &start);
                    Step::End(unmatched)
                }
            }
        } else {
            Step::Other
        };
        visit(step, &mark);
    }
    while let Some(frame) = stack.pop() {
        visit(
            Step::End(Unmatched { start: frame.lost_start, end: true }),
            &made_up_end(list, frame, time.max(now)),
        );
    }
}
