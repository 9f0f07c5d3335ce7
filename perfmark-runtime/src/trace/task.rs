//! Views of a trace's rows.

use super::Trace;
use super::model::{Kind, Model, NONE, RowId, Span, flag};
use crate::chunk::{Outcome, Site};
use crate::vocabulary::{Nanos, Value};
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::Duration;

/// One call, one `task!`, or one whole future.
///
/// Two are equal if they are the same task of the same dump. Across dumps, compare their [`id`](Self::id)s.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) id: RowId,
}

/// An instant.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) id: RowId,
}

macro_rules! named_and_tagged {
    ($($view:ident)*) => {$(
        impl<'a> $view<'a> {
            /// Its name, with the sub-name if it has one.
            pub fn name(&self) -> &'a str {
                &self.trace.model.label(self.id).name
            }

            /// Where in the code it was recorded.
            pub fn site(&self) -> &'a Site {
                self.trace.model.site(self.id)
            }

            /// The last value recorded under this key.
            pub fn tag(&self, key: &str) -> Option<Value<'a>> {
                self.tags().filter(|&(own, _)| own == key).last().map(|(_, value)| value)
            }

            /// All tags, in the order in which they were recorded.
            pub fn tags(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
                self.trace.model.tag_values(self.id)
            }

            /// The thread on which it began, or for a future, its oldest surviving poll.
            pub fn thread(&self) -> Thread<'a> {
                Thread { model: &self.trace.model, track: self.trace.model.track_of(self.id) }
            }

            /// The task in which it began. A `linked!` task's parent is its sender. For a future whose
            /// first poll was overwritten, it is the task that polled it later, if that can be the same.
            pub fn parent(&self) -> Option<Task<'a>> {
                self.trace.task(self.trace.model.parent_task(self.id)?)
            }
        }

        impl fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($view), self.trace.line(self.id))
            }
        }

        impl PartialEq for $view<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.id == other.id && self.trace.model.is(&other.trace.model)
            }
        }

        impl Eq for $view<'_> {}

        impl Hash for $view<'_> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.id.hash(state);
            }
        }
    )*};
}

named_and_tagged!(Task Event);

impl Model {
    pub fn tag_values(&self, id: RowId) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.tags_of(id).iter().map(|tag| (&*self.keys[tag.key as usize], self.value(tag.value)))
    }
}

impl<'a> Task<'a> {
    /// When it began, since perfmark's start. For a future, that is its first poll.
    pub fn start(&self) -> Duration {
        self.trace.model.extent(self.id).from.into()
    }

    /// From its start to its end. It took longer than that if its start is lost, if it is unfinished,
    /// or if its outcome is unknown.
    pub fn duration(&self) -> Duration {
        self.nanos().into()
    }

    /// Its busy time, less that of the tasks that ran inside it on the same thread. Only what is
    /// known counts, so the true figure may be larger by up to its [`lost_time`](Self::lost_time).
    ///
    /// For a `tracing` span that was entered on several threads at once, it is the sum over those.
    pub fn self_time(&self) -> Duration {
        self.trace.model.self_time(self.id).into()
    }

    /// The part of its busy time whose marks were overwritten. It may have been its own, or that of
    /// tasks inside it that are not in the trace.
    pub fn lost_time(&self) -> Duration {
        self.trace.model.lost_time(self.id).into()
    }

    /// The time spent in a future's polls; for any other task, its duration.
    pub fn busy(&self) -> Duration {
        self.busy_nanos().into()
    }

    /// The time that a future spent waiting between polls.
    pub fn idle(&self) -> Duration {
        self.duration().saturating_sub(self.busy())
    }

    /// How often a future was polled; 0 for any other task.
    pub fn polls(&self) -> u64 {
        let model = &self.trace.model;
        model.span_of(self.id).map_or(model.row(self.id).has(flag::ASYNC).into(), Span::true_polls)
    }

    /// How it ended.
    pub fn outcome(&self) -> Outcome {
        self.trace.model.outcome(self.id)
    }

    /// Whether its start was overwritten or cleared. It then began earlier than it says.
    pub fn start_is_lost(&self) -> bool {
        self.trace.model.start_is_lost(self.id)
    }

    /// Whether any tags that it began with were overwritten.
    pub fn tags_are_lost(&self) -> bool {
        self.trace.model.tags_are_lost(self.id)
    }

    /// The tasks whose [`parent`](Self::parent) it is, in the order of their starts.
    pub fn children(&self) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let trace = self.trace;
        trace.model.contents(self.id).into_iter().filter_map(|id| trace.task(id))
    }

    /// Its children, their children and so on, each before its own.
    pub fn descendants(&self) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let mut stack = vec![self.children()];
        std::iter::from_fn(move || {
            loop {
                match stack.last_mut()?.next() {
                    Some(task) => {
                        stack.push(task.children());
                        return Some(task);
                    }
                    None => stack.pop(),
                };
            }
        })
    }

    /// The tasks that sent the links that it received, in any process of the trace.
    pub fn linked_from(&self) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let model = &self.trace.model;
        let received = self.links(Kind::Receive).map(|receive| model.row(receive).other);
        let sends = received.chain(model.owners.get(&self.id).map(|&(_, send)| send));
        let callers = model.remote.calls_to(self.id).map(|call| call.caller);
        self.trace.tasks_at(sends.filter(|&send| send != NONE), callers)
    }

    /// The tasks that received the links that it sent.
    pub fn linked_to(&self) -> impl Iterator<Item = Task<'a>> + use<'a> {
        let model = &self.trace.model;
        let receives = self.links(Kind::Send).flat_map(|send| model.receives_of(send).iter().copied());
        self.trace.tasks_at(receives, model.remote.calls_from(self.id).iter().map(|call| call.callee))
    }

    fn links(&self, kind: Kind) -> impl Iterator<Item = RowId> + use<'a> {
        let model = &self.trace.model;
        model.contents(self.id).into_iter().filter(move |&id| model.row(id).kind == kind)
    }

    pub(crate) fn nanos(&self) -> Nanos {
        self.trace.model.extent(self.id).length()
    }

    pub(crate) fn busy_nanos(&self) -> Nanos {
        self.trace.model.span_of(self.id).map_or_else(|| self.nanos(), |span| span.busy)
    }
}

impl Trace {
    /// The tasks that these links stand in, and the others, each once.
    fn tasks_at(
        &self,
        links: impl Iterator<Item = RowId>,
        others: impl Iterator<Item = RowId>,
    ) -> impl Iterator<Item = Task<'_>> {
        let mut seen = HashSet::new();
        let tasks = links.map(|link| self.model.task_of(self.model.end_of_link(link))).chain(others);
        tasks.filter(move |&task| seen.insert(task)).filter_map(|task| self.task(task))
    }
}

impl Event<'_> {
    /// When it happened, since perfmark's start.
    pub fn time(&self) -> Duration {
        self.trace.model.row(self.id).start.into()
    }
}

/// A point on a counter track.
#[derive(Clone, Copy, Debug)]
pub struct CounterPoint<'a>(pub(crate) Event<'a>);

impl<'a> CounterPoint<'a> {
    /// The counter's name.
    pub fn name(&self) -> &'a str {
        self.0.name()
    }

    /// When it was recorded, since perfmark's start.
    pub fn time(&self) -> Duration {
        self.0.time()
    }

    /// The number.
    pub fn value(&self) -> Value<'a> {
        self.0.tags().next().map_or(Value::None, |(_, value)| value)
    }
}

/// A thread, or a recorder with a track of its own.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub(crate) model: &'a Model,
    pub(crate) track: usize,
}

impl<'a> Thread<'a> {
    /// Its name. It is empty if it has none.
    pub fn name(&self) -> &'a str {
        &self.model.track(self.track).about.name
    }

    /// The operating system's id, if it is a thread. Two threads may have had the same one in turn;
    /// compare `Thread`s to tell them apart.
    pub fn id(&self) -> Option<u64> {
        Some(self.model.track(self.track).about.thread_id).filter(|&id| id != 0)
    }

    /// The id of its process.
    pub fn process_id(&self) -> u32 {
        self.model.recordings[self.model.tracks[self.track].recording].pid
    }

    /// The name, or something in its place.
    pub(crate) fn title(&self) -> String {
        match (self.name(), self.id()) {
            ("", Some(id)) => format!("thread {id}"),
            ("", None) => "thread".to_owned(),
            (name, _) => name.to_owned(),
        }
    }
}

impl PartialEq for Thread<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.track == other.track && std::ptr::eq(self.model, other.model)
    }
}

impl Eq for Thread<'_> {}

impl fmt::Debug for Thread<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("name", &self.name()).field("id", &self.id()).finish()
    }
}
