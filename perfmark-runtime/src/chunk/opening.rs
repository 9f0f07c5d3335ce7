//! What was open when a run began.
//!
//! Each such task is either restated by the run's first checkpoint, or stops before it. So the answer
//! takes a look ahead as far as that checkpoint, and further only if it had no room for all.

use super::{Chunk, Nesting, Run};
use crate::codec::{Closes, Item, Mark, MarkKind};
use crate::vocabulary::{Position, SiteId, Slot};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Opening {
    /// The start of the innermost task that is still open from the run before.
    pub inside: Option<Position>,
    /// The starts, tags and links of the open tasks, oldest first.
    pub groups: Vec<OlderGroup>,
    /// The marks since the run before were all left out on purpose, and none was lost.
    pub follows_left_out: bool,
    /// It has only what a merge has saved from chunks that it dropped. Checkpoints tell the rest.
    pub is_partial: bool,
}

#[derive(Clone)]
pub struct OlderGroup {
    /// Where it was first written. For a start that is made up, it may be an estimate.
    pub position: Position,
    /// At least one.
    pub slots: Vec<Slot>,
}

impl OlderGroup {
    pub fn first_mark(&self) -> Mark<'_> {
        Mark::of(&self.slots[..1 + self.slots[1..].iter().take_while(|slot| !slot.is_mark()).count()])
    }

    /// A start without a name is the first task that a checkpoint had no room for. More may be inside it.
    pub fn stand_in_for_inner_tasks(&self) -> Option<Self> {
        self.is_nameless().then(|| Self { position: self.position + 1, slots: self.slots.clone() })
    }

    fn is_nameless(&self) -> bool {
        let start = self.first_mark();
        start.kind() == MarkKind::LostStart && start.site() == SiteId::NONE
    }
}

impl Opening {
    /// Adds a group that the fold has given. A stand-in turns back into what it was made from.
    pub fn add(&mut self, mut group: OlderGroup) {
        let around = self.inside.filter(|&inside| self.groups.is_empty() && group.position == inside + 1);
        group.position = around.filter(|_| group.is_nameless()).unwrap_or(group.position);
        self.groups.push(group);
    }
}

impl Chunk {
    /// Its opening, if that is all that there is to know.
    pub fn stated_opening(&self) -> Option<&Opening> {
        self.opening.as_deref().filter(|opening| !opening.is_partial)
    }

    /// Keeps what `inner`, which lies within it, knows of the tasks that were open around both.
    pub fn learn_from(&mut self, inner: &Self) {
        let mut older = inner.open_since_before(self.start);
        if self.stated_opening().is_some() || older.is_empty() {
            return;
        }
        let partial = || Arc::new(Opening { is_partial: true, ..Opening::default() });
        let groups = &mut Arc::make_mut(self.opening.get_or_insert_with(partial)).groups;
        groups.append(&mut older);
        groups.sort_by_key(|group| group.position);
        groups.dedup_by_key(|group| group.position);
    }

    /// The groups of its opening that were open at the earlier `position` too, as a checkpoint would have
    /// them.
    fn open_since_before(&self, position: Position) -> Vec<OlderGroup> {
        let groups = self.opening.as_deref().map_or(&[][..], |opening| &opening.groups);
        // An opening with guesses, or with calls that have ended, holds only for its own chunk.
        let is_real_and_open = |group: &OlderGroup| {
            let mark = group.first_mark();
            mark.kind() != MarkKind::LostStart && mark.closes().is_none()
        };
        if !groups.iter().all(is_real_and_open) {
            return Vec::new();
        }
        // A narrowed trace has each attached mark in a group of its own.
        (groups.chunk_by(|_, next| next.first_mark().is_attached()))
            .filter(|parts| parts[0].position < position)
            .map(|parts| OlderGroup {
                position: parts[0].position,
                slots: parts.iter().flat_map(|part| &part.slots).copied().collect(),
            })
            .collect()
    }
}

impl Run<'_> {
    pub fn opening(self) -> Opening {
        if let Some(stated) = self.first().stated_opening()
            && self.chunks.iter().all(|chunk| chunk.stated_opening().is_some())
        {
            return stated.clone();
        }
        let last_loose = self.chunks.iter().rfind(|chunk| chunk.has_loose_stops);
        if self.first().start == Position(0) && last_loose.is_none() {
            return Opening::default();
        }
        let mut search = Search::new(self);
        let of_first = self.first().opening.iter().flat_map(|opening| opening.groups.clone());
        let of_later = self.chunks[1..].iter().flat_map(|chunk| chunk.open_since_before(self.first().start));
        for group in of_first.chain(of_later) {
            search.restated(group.position, &group.slots);
        }
        search.run(self, last_loose.map_or(Position(0), |chunk| chunk.end()));
        Opening { groups: search.finish(), ..Opening::default() }
    }
}

struct Search {
    start: Position,
    floor: Position,
    /// Marks before the run were overwritten, rather than cleared or left to a parent process.
    follows_loss: bool,
    /// The tasks that began within the run.
    younger: Nesting<()>,
    restated: BTreeMap<Position, Vec<Slot>>,
    /// Where the restated tasks began, by what their stops will say.
    expected: HashMap<Closes, Position>,
    /// Open tasks for which a checkpoint had no room, by the low half of their positions.
    unnamed: HashMap<u32, Position>,
    unnamed_poll: Option<Position>,
    /// Starts made up for stops, in the order of those: innermost first.
    made_up: Vec<OlderGroup>,
    /// The earliest start of the older tasks that have stopped so far.
    earliest_stopped: Position,
    generation: Option<u32>,
}

impl Search {
    fn new(run: Run<'_>) -> Self {
        let start = run.first().start;
        Self {
            start,
            floor: run.track.about.floor,
            follows_loss: run.first().marks_before > run.first().excused.end,
            younger: Nesting::default(),
            restated: BTreeMap::new(),
            expected: HashMap::new(),
            unnamed: HashMap::new(),
            unnamed_poll: None,
            made_up: Vec::new(),
            earliest_stopped: start,
            generation: None,
        }
    }

    /// It goes on at least until position `at_least`.
    fn run(&mut self, run: Run<'_>, at_least: Position) {
        let mut scratch = Vec::new();
        let mut has_seen_all = false;
        for (chunk, from) in run.pieces() {
            for (position, item) in chunk.items_from(from, &mut scratch) {
                match item {
                    Item::Checkpoint(_) => has_seen_all = true,
                    Item::Restated { origin, group } => has_seen_all &= self.restated(origin, group),
                    Item::NotRestated { origin, is_poll } => {
                        has_seen_all &= self.not_restated(origin, is_poll)
                    }
                    Item::Mark(_) if has_seen_all && position >= at_least => return,
                    Item::Mark(mark) => self.mark(position, mark),
                    Item::Other => {}
                }
            }
        }
    }

    /// Returns false if it leaves something open about the tasks from before the run.
    fn restated(&mut self, origin: Position, group: &[Slot]) -> bool {
        if origin >= self.start {
            return true;
        }
        if origin < self.floor {
            return false;
        }
        if group[0].is_mark() && !self.restated.contains_key(&origin) {
            let group = OlderGroup { position: origin, slots: group.to_vec() };
            self.expected.insert(Closes::StartAt(origin.low_half()), origin);
            self.expected.extend(group.first_mark().polled().map(|future| (Closes::PollOf(future), origin)));
            self.restated.insert(origin, group.slots);
        }
        true
    }

    fn not_restated(&mut self, origin: Position, is_poll: bool) -> bool {
        if (self.floor..self.start).contains(&origin) {
            if is_poll {
                self.unnamed_poll = Some(origin);
            } else {
                self.unnamed.insert(origin.low_half(), origin);
            }
        }
        origin >= self.start
    }

    #[inline(always)]
    fn mark(&mut self, position: Position, mark: Mark<'_>) {
        if mark.opens() {
            self.younger.open(mark, position, ());
        } else if let Some(closes) = mark.closes()
            && self.younger.close_innermost(closes).or_else(|| self.younger.close(closes)).is_none()
        {
            self.older_stop(mark, closes);
        }
        if self.generation.is_none() {
            self.generation = mark.generation();
        }
    }

    fn older_stop(&mut self, stop: Mark<'_>, closes: Closes) {
        if let Some(start) = self.expected.remove(&closes) {
            self.earliest_stopped = self.earliest_stopped.min(start);
            return;
        }
        // Either it or the younger tasks have outlived their parent, so it may not be around them.
        if self.younger.depth() > 0 && (self.follows_loss || closes == Closes::InnermostWithoutSite) {
            return;
        }
        let position = match closes {
            Closes::StartAt(start) => self.unnamed.remove(&start).unwrap_or(self.start.latest_with(start)),
            Closes::PollOf(_) => {
                // It may be this one. If not, the next checkpoint names it again, or its own stop comes.
                self.unnamed_poll = None;
                self.earliest_stopped.back(1)
            }
            Closes::InnermostWithoutSite => self.earliest_stopped.back(1),
        };
        self.earliest_stopped = self.earliest_stopped.min(position);
        let generation = stop.generation().or(self.generation).unwrap_or(0);
        self.made_up.push(OlderGroup { position, slots: Mark::lost_start(Some(stop), generation) });
    }

    fn finish(self) -> Vec<OlderGroup> {
        let generation = self.generation.unwrap_or(0);
        let unnamed = self
            .unnamed
            .into_values()
            .chain(self.unnamed_poll)
            .filter(|position| !self.restated.contains_key(position));
        let mut groups: Vec<OlderGroup> = unnamed
            .map(|position| OlderGroup { position, slots: Mark::lost_start(None, generation) })
            .collect();
        groups.extend(self.made_up.into_iter().rev());
        groups.extend(self.restated.into_iter().map(|(position, slots)| OlderGroup { position, slots }));
        groups.sort_by_key(|group| group.position);
        groups
    }
}
