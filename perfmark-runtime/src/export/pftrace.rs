//! Perfetto's protobuf format.
//!
//! Each thread is a packet sequence, with its own interned names and a clock that counts in deltas.
//! Times are since 1970 and all ids are salted by process, so files can be joined with `cat`.

use super::proto::{Packed, Proto};
use super::streamed::{self, Args, Name, Output, Phase};
use super::timeline::{ArrowEnd, LINK_NAME, Process, Step, ThreadTrack, Timeline};
use super::{BUFFER, drain_if_full, scheduler};
use crate::chunk::Progress;
use crate::trace::model::RowId;
use crate::trace::{Notice, Trace};
use crate::vocabulary::{Interval, Nanos, Value};
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::rc::Rc;

const PACKET: u64 = 1;

mod packet {
    pub const CLOCK_SNAPSHOT: u64 = 6;
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const EVENT: u64 = 11;
    pub const INTERNED: u64 = 12;
    pub const FLAGS: u64 = 13;
    pub const CLOCK: u64 = 58;
    pub const DEFAULTS: u64 = 59;
    pub const TRACK: u64 = 60;
}

mod event {
    pub const ANNOTATION: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const NAME_ID: u64 = 10;
    pub const TRACK: u64 = 11;
    pub const NAME: u64 = 23;
    pub const COUNTER: u64 = 30;
    pub const SOURCE_ID: u64 = 34;
    pub const DOUBLE_COUNTER: u64 = 44;
    pub const FLOW: u64 = 47;
    pub const FLOW_END: u64 = 48;

    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNT: u64 = 4;
}

mod track {
    pub const UUID: u64 = 1;
    pub const NAME: u64 = 2;
    pub const PROCESS: u64 = 3;
    pub const THREAD: u64 = 4;
    pub const PARENT: u64 = 5;
    pub const COUNTER: u64 = 8;
}

const BOOT_CLOCK: u64 = 6;

struct Writer<'a> {
    timeline: &'a Timeline<'a>,
    out: Proto,
    /// Sequences and tracks so far.
    sequences: u64,
    tracks: u64,
    sequence: Sequence,
    /// By label, once any sequence has interned it: its id, and the fields that name it.
    label_ids: Vec<u64>,
    label_fields: Vec<Packed>,
    names: u64,
    counters: HashMap<(usize, &'a str), u64>,
    streamed: Streamed,
}

/// What a sequence's next packet builds on.
#[derive(Default)]
struct Sequence {
    id: u64,
    id_field: Packed,
    /// That which its next delta adds to.
    time: u64,
    /// A bit for each label that it has interned.
    labels: Vec<u64>,
    keys: HashMap<String, u64>,
}

/// For a large trace, whose threads take turns.
#[derive(Default)]
struct Streamed {
    /// The track that has the present sequence, and the sequences of the others that have not ended.
    current: Option<usize>,
    waiting: HashMap<usize, Sequence>,
    uuids: HashMap<usize, u64>,
    span_tracks: HashMap<SpanGroup, SpanTracks>,
}

/// A process, and a site or else a name.
type SpanGroup = (usize, Option<u32>, Option<Rc<str>>);

/// For each track, when the last future on it ended, and its uuid.
type SpanTracks = BTreeSet<(Nanos, u64)>;

pub fn write(trace: &Trace, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    let trace = trace.outline();
    let timeline = Timeline::new(trace);
    let mut pftrace = Writer {
        timeline: &timeline,
        out: Proto(Vec::with_capacity(BUFFER + 4096)),
        sequences: 0,
        tracks: 0,
        sequence: Sequence::default(),
        label_ids: vec![0; trace.model.labels.len()],
        label_fields: vec![Packed::default(); trace.model.labels.len()],
        names: 0,
        counters: HashMap::new(),
        streamed: Streamed::default(),
    };
    timeline.processes.iter().for_each(|process| pftrace.process(process));
    if trace.model.is_outline {
        streamed::write(&timeline, &mut pftrace, writer, progress)?;
    } else {
        timeline.threads.iter().try_for_each(|thread| pftrace.thread(thread, writer))?;
        pftrace.spans(writer)?;
    }
    for (index, process) in timeline.processes.iter().enumerate() {
        if trace.model.recordings[index].causes.is_some() {
            pftrace.begin_sequence(process, process.salt);
            scheduler::write(&timeline, index, &mut pftrace, writer)?;
        }
    }
    if let (Some(process), notices @ [_, ..]) = (timeline.processes.first(), &trace.general_notices()[..]) {
        let track = pftrace.child_track(process, "perfmark", false);
        pftrace.begin_sequence(process, track);
        notices.iter().for_each(|notice| pftrace.notice(notice));
    }
    writer.write_all(&pftrace.out.0)
}

impl<'a> Writer<'a> {
    fn process(&mut self, process: &Process) {
        self.track(process.salt, |track| {
            track.message(track::PROCESS, |about| {
                _ = about.number(1, process.pid.into()).text(6, &process.name).text(8, process.clock)
            });
        });
    }

    fn track(&mut self, uuid: u64, describe: impl FnOnce(&mut Proto)) {
        self.out.message(PACKET, |packet| {
            _ = packet.message(packet::TRACK, |track| describe(track.number(track::UUID, uuid)))
        });
    }

    fn new_uuid(&mut self, process: &Process) -> u64 {
        self.tracks += 1;
        process.salt.wrapping_add(self.tracks)
    }

    fn child_track(&mut self, process: &Process, name: &str, is_counter: bool) -> u64 {
        let uuid = self.new_uuid(process);
        self.track(uuid, |track| {
            track.text(track::NAME, name).number(track::PARENT, process.salt);
            if is_counter {
                track.message(track::COUNTER, |_| ());
            }
        });
        uuid
    }

    /// Joined files must not share a clock. A sequence id stands in every packet and so must be
    /// short; the clock's id costs nothing, and adds six bits to tell them apart.
    fn begin_sequence(&mut self, process: &Process, track: u64) {
        const SHORT_IDS: u64 = (1 << 14) - 2;
        self.sequences += 1;
        let number = (process.salt >> 40) + self.sequences;
        let (clock, origin) = (64 + number / SHORT_IDS % 64, self.timeline.model.origin);
        let id = 2 + number % SHORT_IDS;
        self.sequence =
            Sequence { id, id_field: Packed::number(packet::SEQUENCE, id), ..Sequence::default() };
        self.out.message(PACKET, |packet| {
            packet.number(packet::SEQUENCE, id).number(packet::FLAGS, 1);
            packet.message(packet::DEFAULTS, |defaults| {
                defaults
                    .number(packet::CLOCK, clock)
                    .message(packet::EVENT, |event| _ = event.number(event::TRACK, track));
            });
            packet.message(packet::CLOCK_SNAPSHOT, |clocks| {
                clocks.message(1, |boot| _ = boot.number(1, BOOT_CLOCK).number(2, origin));
                clocks.message(1, |own| _ = own.number(1, clock).number(2, origin).number(3, 1));
            });
        });
    }

    /// A packet with an event. One that goes back in time is stamped in full.
    #[inline(always)]
    fn event(&mut self, Nanos(time): Nanos, ty: u64, fill: impl FnOnce(&mut Proto)) {
        let (sequence, delta, origin) =
            (self.sequence.id, time.checked_sub(self.sequence.time), self.timeline.model.origin);
        self.sequence.time = self.sequence.time.max(time);
        self.out.message(PACKET, |packet| {
            match delta {
                Some(delta) => packet.number(packet::TIMESTAMP, delta),
                None => packet
                    .number(packet::TIMESTAMP, origin.wrapping_add(time))
                    .number(packet::CLOCK, BOOT_CLOCK),
            };
            packet
                .number(packet::SEQUENCE, sequence)
                .message(packet::EVENT, |event| fill(event.number(event::TYPE, ty)));
        });
    }

    /// The same packet for a thread's own starts and ends, put together in registers.
    #[inline(always)]
    fn short_event(&mut self, Nanos(time): Nanos, fields: Packed) {
        let delta = time.saturating_sub(self.sequence.time);
        self.sequence.time += delta;
        let (stamp, rest) = (
            Packed::number(packet::TIMESTAMP, delta),
            self.sequence.id_field.then(Packed::header(packet::EVENT, fields.len)),
        );
        self.out
            .packed(Packed::header(PACKET, stamp.len + rest.len + fields.len).then(stamp))
            .packed(rest)
            .packed(fields);
    }

    /// Gives its track's uuid.
    fn begin_thread(&mut self, thread: &ThreadTrack) -> u64 {
        let process = &self.timeline.processes[thread.process];
        let uuid = self.new_uuid(process);
        self.track(uuid, |track| {
            track.message(track::THREAD, |about| {
                _ = about.number(1, process.pid.into()).number(2, thread.tid.into()).text(5, &thread.name)
            });
        });
        self.begin_sequence(process, uuid);
        uuid
    }

    fn thread(&mut self, thread: &ThreadTrack, writer: &mut dyn Write) -> io::Result<()> {
        let timeline = self.timeline;
        self.begin_thread(thread);
        timeline.walk(
            thread.track,
            #[inline(always)]
            |step, arrows| {
                match step {
                    Step::Begin(id) => self.slice(id, event::BEGIN, arrows),
                    Step::Instant(id) => self.slice(id, event::INSTANT, arrows),
                    Step::End(id) => self
                        .short_event(timeline.model.row(id).end(), Packed::number(event::TYPE, event::END)),
                    Step::Counter(id) => {
                        let row = timeline.model.row(id);
                        timeline
                            .counter_value(id)
                            .inspect(|&value| self.counter(thread.process, row.start, row.label, value));
                    }
                }
                drain_if_full(&mut self.out.0, writer)
            },
        )?;
        timeline.trace.notices_of_track(thread.track).iter().for_each(|notice| self.notice(notice));
        Ok(())
    }

    #[inline(always)]
    fn slice(&mut self, id: RowId, ty: u64, arrows: &[ArrowEnd]) {
        let (timeline, row) = (self.timeline, self.timeline.model.row(id));
        let is_link = row.is_link();
        if is_link || timeline.has_args(id) || !arrows.is_empty() {
            return self.rich_slice(id, ty, arrows, is_link);
        }
        let name = self.intern(row.label);
        self.short_event(row.start, Packed::number(event::TYPE, ty).then(name));
    }

    #[inline(never)]
    fn rich_slice(&mut self, id: RowId, ty: u64, arrows: &[ArrowEnd], is_link: bool) {
        let (timeline, row) = (self.timeline, self.timeline.model.row(id));
        let mut fields = Proto::default();
        if is_link {
            fields.text(event::NAME, LINK_NAME);
        } else {
            fields.packed(self.intern(row.label));
            timeline.args(id, |key, value| self.annotate(&mut fields, key, value));
        }
        for arrow in arrows {
            fields.fixed(
                if arrow.outgoing { event::FLOW } else { event::FLOW_END },
                timeline.processes[arrow.sender as usize].salt.wrapping_add(arrow.id),
            );
        }
        self.event(row.start, ty, |event| event.0.extend(fields.0));
    }

    /// The fields for a label's name and source location.
    #[inline(always)]
    fn intern(&mut self, label: u32) -> Packed {
        match self.sequence.labels.get(label as usize / 64) {
            Some(bits) if bits >> (label % 64) & 1 != 0 => self.label_fields[label as usize],
            _ => self.intern_anew(label as usize),
        }
    }

    #[cold]
    fn intern_anew(&mut self, label: usize) -> Packed {
        let model = self.timeline.model;
        let (name, site) = (&model.labels[label].name, &model.sites[model.labels[label].site as usize]);
        if self.label_fields[label].len == 0 {
            self.names += 1;
            self.label_ids[label] = self.names;
        }
        let id = self.label_ids[label];
        self.interned_data(&|data| {
            data.message(2, |entry| _ = entry.number(1, id).text(2, name));
            data.message(4, |entry| {
                _ = entry
                    .number(1, id)
                    .text(2, site.file())
                    .text(3, &site.path())
                    .number(4, site.line().into())
            });
        });
        let source =
            if site.file().is_empty() { Packed::default() } else { Packed::number(event::SOURCE_ID, id) };
        self.label_fields[label] = Packed::number(event::NAME_ID, id).then(source);
        self.sequence.labels.resize(self.sequence.labels.len().max(label / 64 + 1), 0);
        self.sequence.labels[label / 64] |= 1 << (label % 64);
        self.label_fields[label]
    }

    #[cold]
    fn interned_data(&mut self, fill: &dyn Fn(&mut Proto)) {
        self.out.message(PACKET, |packet| {
            _ = packet.number(packet::SEQUENCE, self.sequence.id).message(packet::INTERNED, fill)
        });
    }

    fn annotate(&mut self, event: &mut Proto, key: &str, value: Value<'_>) {
        let key = self.sequence.keys.get(key).copied().unwrap_or_else(|| {
            let id = self.sequence.keys.len() as u64 + 1;
            self.sequence.keys.insert(key.to_owned(), id);
            self.interned_data(&|data| _ = data.message(3, |entry| _ = entry.number(1, id).text(2, key)));
            id
        });
        event.message(event::ANNOTATION, |annotation| {
            annotation.number(1, key);
            // Perfetto's SQL shows larger integers as negative and NaN as nothing, so those are text.
            match (value, value.as_i64()) {
                (_, Some(number)) => annotation.number(4, number as u64),
                (Value::Bool(flag), _) => annotation.number(2, flag.into()),
                (Value::F64(number), _) if number.is_finite() => annotation.fixed(5, number.to_bits()),
                (Value::Text(text), _) => annotation.text(6, text),
                _ => annotation.text(6, &value.to_string()),
            };
        });
    }

    /// Slices on one track must nest, so spans that overlap get tracks of one name, which the
    /// Perfetto UI draws as one.
    fn spans(&mut self, writer: &mut dyn Write) -> io::Result<()> {
        let (timeline, mut current) = (self.timeline, None);
        for ((process_index, site), spans) in timeline.async_tracks() {
            let (process, mut levels) = (&timeline.processes[process_index], Vec::new());
            if current.replace(process_index) != Some(process_index) {
                self.begin_sequence(process, process.salt);
            }
            for (span, level) in spans {
                if level as usize == levels.len() {
                    levels.push(self.child_track(process, timeline.model.sites[site as usize].name(), false));
                }
                let (mut fields, track) = (Proto::default(), levels[level as usize]);
                fields.number(event::TRACK, track).packed(self.intern(timeline.model.row(span.first).label));
                timeline.span_args(span, |key, value| self.annotate(&mut fields, key, value));
                self.event(span.time.from, event::BEGIN, |event| event.0.extend(fields.0));
                self.event(span.time.until, event::END, |event| _ = event.number(event::TRACK, track));
                drain_if_full(&mut self.out.0, writer)?;
            }
        }
        Ok(())
    }

    fn notice(&mut self, notice: &Notice) {
        self.event(notice.time, event::INSTANT, |event| {
            _ = event.text(event::NAME, &format!("perfmark: {}", notice.text))
        });
    }
}

impl Writer<'_> {
    /// The fields of an event's name, source and arguments.
    fn describe(&mut self, name: Option<&Name>, args: Args<'_>) -> Proto {
        let mut fields = Proto::default();
        match name {
            Some(Name { text: Some(text), .. }) => _ = fields.text(event::NAME, text),
            Some(Name { label: Some(label), .. }) => _ = fields.packed(self.intern(*label)),
            _ => {}
        }
        args.for_each(|key, value| self.annotate(&mut fields, key, value));
        fields
    }
}

impl Output for Writer<'_> {
    fn switch_to(&mut self, thread: &ThreadTrack) {
        match self.streamed.current.replace(thread.track) {
            Some(current) if current == thread.track => return,
            Some(current) => _ = self.streamed.waiting.insert(current, std::mem::take(&mut self.sequence)),
            None => {}
        }
        match self.streamed.waiting.remove(&thread.track) {
            Some(sequence) => self.sequence = sequence,
            None => {
                let uuid = self.begin_thread(thread);
                self.streamed.uuids.insert(thread.track, uuid);
            }
        }
    }

    fn end_thread(&mut self, thread: &ThreadTrack) {
        self.timeline.trace.notices_of_track(thread.track).iter().for_each(|notice| self.notice(notice));
        // Its sequence still serves the futures that are written last.
        self.streamed.current = None;
    }

    #[inline(always)]
    fn slice(&mut self, phase: Phase, time: Nanos, name: &Name, args: Args<'_>) {
        let ty = [event::BEGIN, event::END, event::INSTANT][phase as usize];
        match *name {
            _ if phase == Phase::End && args.is_empty() => {
                self.short_event(time, Packed::number(event::TYPE, ty))
            }
            Name { label: Some(label), text: None } if args.is_empty() => {
                let name = self.intern(label);
                self.short_event(time, Packed::number(event::TYPE, ty).then(name));
            }
            _ => {
                let fields = self.describe(Some(name).filter(|_| phase != Phase::End), args);
                self.event(time, ty, |event| event.0.extend(fields.0));
            }
        }
    }

    fn counter(&mut self, process: usize, time: Nanos, label: u32, value: Value<'_>) {
        let (timeline, name) = (self.timeline, &*self.timeline.model.labels[label as usize].name);
        let known = self.counters.get(&(process, name)).copied();
        let track = known.unwrap_or_else(|| self.child_track(&timeline.processes[process], name, true));
        self.counters.insert((process, name), track);
        self.event(time, event::COUNT, |event| {
            match value.as_i64() {
                Some(number) => event.number(event::COUNTER, number as u64),
                None => event.fixed(event::DOUBLE_COUNTER, value.as_f64().unwrap_or(0.0).to_bits()),
            }
            .number(event::TRACK, track);
        });
    }

    fn arrow(&mut self, id: u64, from: (&ThreadTrack, Nanos), to: (&ThreadTrack, Nanos)) {
        let flow = self.timeline.processes[to.0.process].salt.wrapping_add(id);
        for ((thread, time), field) in [(from, event::FLOW), (to, event::FLOW_END)] {
            let track = self.streamed.uuids.get(&thread.track).copied().unwrap_or_default();
            self.event(time.min(to.1), event::INSTANT, |event| {
                event.number(event::TRACK, track).text(event::NAME, LINK_NAME).fixed(field, flow);
            });
        }
    }

    fn span(&mut self, process: usize, time: Interval, name: &Name, args: Args<'_>) {
        let (timeline, key) =
            (self.timeline, (process, name.label, name.text.clone().filter(|_| name.label.is_none())));
        let tracks = self.streamed.span_tracks.entry(key.clone()).or_default();
        let free =
            tracks.range(..=(time.from, u64::MAX)).next_back().copied().and_then(|free| tracks.take(&free));
        let title = name.label.map_or(name.text.as_deref().unwrap_or_default(), |label| {
            &timeline.model.labels[label as usize].name
        });
        let track = free
            .map_or_else(|| self.child_track(&timeline.processes[process], title, false), |(_, track)| track);
        self.streamed.span_tracks.entry(key).or_default().insert((time.until, track));
        let fields = self.describe(Some(name), args);
        self.event(time.from, event::BEGIN, |event| event.number(event::TRACK, track).0.extend(fields.0));
        self.event(time.until, event::END, |event| _ = event.number(event::TRACK, track));
    }

    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.out.0
    }
}
