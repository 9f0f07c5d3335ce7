//! Perfetto's protobuf format.
//!
//! Each thread is a packet sequence, with its own interned names and a clock that counts in deltas.
//! Times are since 1970 and all ids are salted by process, so files can be joined with `cat`.

use super::proto::{Packed, Proto};
use super::timeline::{ArrowEnd, LINK_NAME, Process, Step, ThreadTrack, Timeline};
use super::{BUFFER, drain_if_full};
use crate::trace::model::RowId;
use crate::trace::{Notice, Trace};
use crate::vocabulary::{Nanos, Value};
use std::collections::HashMap;
use std::io::{self, Write};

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
    /// The sequence being written, and the time that its next delta adds to.
    sequence: u64,
    sequence_field: Packed,
    time: u64,
    /// For each label, the sequence that last interned it, and the fields that name it there.
    interned: Vec<(u64, Packed)>,
    names: u64,
    keys: HashMap<String, u64>,
    counters: HashMap<(usize, &'a str), u64>,
}

pub fn write(trace: &Trace, writer: &mut dyn Write) -> io::Result<()> {
    let timeline = Timeline::new(trace);
    let mut pftrace = Writer {
        timeline: &timeline,
        out: Proto(Vec::with_capacity(BUFFER + 4096)),
        sequences: 0,
        tracks: 0,
        sequence: 0,
        sequence_field: Packed::default(),
        time: 0,
        interned: vec![(0, Packed::default()); trace.model.labels.len()],
        names: 0,
        keys: HashMap::new(),
        counters: HashMap::new(),
    };
    timeline.processes.iter().for_each(|process| pftrace.process(process));
    for thread in &timeline.threads {
        pftrace.thread(thread, writer)?;
    }
    pftrace.spans(writer)?;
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
        (self.sequence, self.time, self.names) = (2 + number % SHORT_IDS, 0, 0);
        self.sequence_field = Packed::number(packet::SEQUENCE, self.sequence);
        self.keys.clear();
        self.out.message(PACKET, |packet| {
            packet.number(packet::SEQUENCE, self.sequence).number(packet::FLAGS, 1);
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
            (self.sequence, time.checked_sub(self.time), self.timeline.model.origin);
        self.time = self.time.max(time);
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
        let delta = time.saturating_sub(self.time);
        self.time += delta;
        let (stamp, rest) = (
            Packed::number(packet::TIMESTAMP, delta),
            self.sequence_field.then(Packed::header(packet::EVENT, fields.len)),
        );
        self.out
            .packed(Packed::header(PACKET, stamp.len + rest.len + fields.len).then(stamp))
            .packed(rest)
            .packed(fields);
    }

    fn thread(&mut self, thread: &ThreadTrack, writer: &mut dyn Write) -> io::Result<()> {
        let (timeline, process) = (self.timeline, &self.timeline.processes[thread.process]);
        let uuid = self.new_uuid(process);
        self.track(uuid, |track| {
            track.message(track::THREAD, |about| {
                _ = about.number(1, process.pid.into()).number(2, thread.tid.into()).text(5, &thread.name)
            });
        });
        self.begin_sequence(process, uuid);
        timeline.walk(
            thread.track,
            #[inline(always)]
            |step, arrows| {
                match step {
                    Step::Begin(id) => self.slice(id, event::BEGIN, arrows, process),
                    Step::Instant(id) => self.slice(id, event::INSTANT, arrows, process),
                    Step::End(id) => self
                        .short_event(timeline.model.row(id).end(), Packed::number(event::TYPE, event::END)),
                    Step::Counter(id) => self.counter(id, thread.process),
                }
                drain_if_full(&mut self.out.0, writer)
            },
        )?;
        timeline.trace.notices_of_track(thread.track).iter().for_each(|notice| self.notice(notice));
        Ok(())
    }

    #[inline(always)]
    fn slice(&mut self, id: RowId, ty: u64, arrows: &[ArrowEnd], process: &Process) {
        let (timeline, row) = (self.timeline, self.timeline.model.row(id));
        let is_link = row.is_link();
        if is_link || timeline.has_args(id) || !arrows.is_empty() {
            return self.rich_slice(id, ty, arrows, process, is_link);
        }
        let name = self.intern(row.label);
        self.short_event(row.start, Packed::number(event::TYPE, ty).then(name));
    }

    #[inline(never)]
    fn rich_slice(&mut self, id: RowId, ty: u64, arrows: &[ArrowEnd], process: &Process, is_link: bool) {
        let (timeline, row) = (self.timeline, self.timeline.model.row(id));
        let mut fields = Proto::default();
        if is_link {
            fields.text(event::NAME, LINK_NAME);
        } else {
            fields.packed(self.intern(row.label));
            timeline.args(id, |key, value| self.annotate(&mut fields, key, value));
        }
        // Every arrow lies within one process, whose salt both ends add.
        for arrow in arrows {
            fields.fixed(
                if arrow.outgoing { event::FLOW } else { event::FLOW_END },
                process.salt.wrapping_add(arrow.id),
            );
        }
        self.event(row.start, ty, |event| event.0.extend(fields.0));
    }

    /// The fields for a label's name and source location.
    #[inline(always)]
    fn intern(&mut self, label: u32) -> Packed {
        match self.interned[label as usize] {
            (sequence, fields) if sequence == self.sequences => fields,
            _ => self.intern_anew(label as usize),
        }
    }

    #[cold]
    fn intern_anew(&mut self, label: usize) -> Packed {
        let model = self.timeline.model;
        let (name, site) = (&model.labels[label].name, &model.sites[model.labels[label].site as usize]);
        self.names += 1;
        let id = self.names;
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
        self.interned[label] = (self.sequences, Packed::number(event::NAME_ID, id).then(source));
        self.interned[label].1
    }

    #[cold]
    fn interned_data(&mut self, fill: &dyn Fn(&mut Proto)) {
        self.out.message(PACKET, |packet| {
            _ = packet.number(packet::SEQUENCE, self.sequence).message(packet::INTERNED, fill)
        });
    }

    fn annotate(&mut self, event: &mut Proto, key: &str, value: Value<'_>) {
        let key = self.keys.get(key).copied().unwrap_or_else(|| {
            let id = self.keys.len() as u64 + 1;
            self.keys.insert(key.to_owned(), id);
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

    fn counter(&mut self, id: RowId, process: usize) {
        let timeline = self.timeline;
        let (Some(value), name) = (timeline.counter_value(id), &*timeline.model.label(id).name) else {
            return;
        };
        let track = self
            .counters
            .get(&(process, name))
            .copied()
            .unwrap_or_else(|| self.child_track(&timeline.processes[process], name, true));
        self.counters.insert((process, name), track);
        self.event(timeline.model.row(id).start, event::COUNT, |event| {
            match value.as_i64() {
                Some(number) => event.number(event::COUNTER, number as u64),
                None => event.fixed(event::DOUBLE_COUNTER, value.as_f64().unwrap_or(0.0).to_bits()),
            }
            .number(event::TRACK, track);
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
