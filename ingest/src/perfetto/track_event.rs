//! What an application's events mean to the feed builder.

use twox_hash::XxHash3_64;

use super::Trace;
use super::annotations::Annotator;
use super::clocks::MONOTONIC;
use super::sequence::{Interned, Sequence};
use super::tracks::Tracks;
use crate::anomaly::Oddity;
use crate::builder::{Binding, FlowRole, Head, NONE};
use crate::directory::{Track, short_name};
use crate::json::{members, parse_float};
use crate::wire::{self, Value};

/// The fields that are not arguments. Those that repeat are read again where there are any.
#[derive(Default)]
struct Event<'a> {
    bytes: &'a [u8],
    kind: u64,
    track: Option<u64>,
    name: &'a [u8],
    name_id: u64,
    value: f64,
    callstack: Option<u64>,
    legacy: &'a [u8],
    absolute_microseconds: Option<i64>,
    step_microseconds: Option<i64>,
    has_categories: bool,
    has_counters: bool,
    has_flows: bool,
    has_arguments: bool,
}

/// Whether a field of `TrackEvent` goes into `args`.
pub fn is_argument(number: u32) -> bool {
    !matches!(number, 1..=3 | 6 | 8..=12 | 16 | 17 | 20 | 22 | 23 | 30 | 31 | 36 | 42 | 44..=48 | 56)
}

impl<'a> Event<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut event = Self {
            bytes,
            ..Self::default()
        };
        for field in wire::fields(bytes) {
            let (number, value) = field?;
            match number {
                9 => event.kind = value.bits,
                11 => event.track = Some(value.bits),
                10 => event.name_id = value.bits,
                23 => event.name = value.bytes,
                30 => event.value = value.int() as f64,
                44 => event.value = value.double(),
                56 => event.callstack = Some(value.bits),
                6 => event.legacy = value.bytes,
                1 => event.step_microseconds = Some(value.int()),
                16 => event.absolute_microseconds = Some(value.int()),
                3 | 22 => event.has_categories = true,
                12 | 46 => event.has_counters = true,
                36 | 42 | 47 | 48 => event.has_flows = true,
                _ => event.has_arguments |= is_argument(number),
            }
        }
        if event.name_id == 0 && !event.legacy.is_empty() {
            event.name_id = wire::pick(event.legacy, [1])?[0].bits;
        }
        Some(event)
    }

    fn name<'b>(&'b self, sequence: &'b Sequence) -> Option<&'b [u8]> {
        match self.name_id {
            0 => Some(self.name),
            id => sequence.text(Interned::EventName, id),
        }
    }

    fn flows(&self) -> impl Iterator<Item = FlowRole> {
        let bytes = if self.has_flows { self.bytes } else { &[] };
        wire::fields(bytes).flatten().flat_map(|(number, value)| {
            let old = matches!(number, 36 | 42).then(|| value.varints());
            let new = matches!(number, 47 | 48).then(|| value.words());
            let ends = matches!(number, 42 | 48);
            let ids = old.into_iter().flatten().chain(new.into_iter().flatten());
            ids.map(move |id| FlowRole {
                id: hash(0, &id.to_le_bytes()),
                arrives: true,
                leaves: !ends,
                ends,
            })
        })
    }
}

fn hash(seed: u64, bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, bytes)
}

impl Trace<'_> {
    #[inline]
    pub(super) fn track_event(
        &mut self,
        sequence: &mut Sequence,
        bytes: &[u8],
        ts: Option<i64>,
        position: u64,
    ) -> Option<()> {
        let event = Event::parse(bytes)?;
        if let Some(step) = event.step_microseconds {
            sequence.microseconds = sequence.microseconds.checked_add(step)?;
        }
        let microseconds = event
            .absolute_microseconds
            .or(event.step_microseconds.map(|_| sequence.microseconds));
        let older = |microseconds: i64| {
            self.clocks
                .convert((Some(MONOTONIC), microseconds.checked_mul(1000)?))
        };
        let Some(ts) = microseconds.map_or(ts, older) else {
            return self.skip(Oddity::INVALID_TIME, position);
        };
        let mut head = Head::on(NONE, ts, position);
        if event.has_counters {
            self.extra_counters(sequence, bytes, head);
        }
        let uuid = event.track.or(sequence.default_track);
        let [phase] = wire::pick(event.legacy, [2])?;
        let phase = match event.kind {
            0 => u8::try_from(phase.bits).ok()?,
            1 => b'B',
            2 => b'E',
            3 => b'i',
            4 => {
                self.tracks.sample(
                    &mut self.recorder,
                    &mut sequence.totals,
                    uuid?,
                    head,
                    event.value,
                );
                return Some(());
            }
            _ => 0,
        };
        if phase != b'E' {
            head.name = self.event_name(sequence, &event, position);
            head.category = self.categories(sequence, &event, position);
        }
        head.track = match (uuid, sequence.own_thread) {
            (None, Some((pid, tid))) => Tracks::thread(&mut self.recorder, pid, tid),
            _ => {
                let name = || short_name(event.name(sequence).unwrap_or_default()).into();
                self.tracks
                    .number(&mut self.recorder, uuid.unwrap_or(0), name)
            }
        };
        self.args.clear();
        if event.has_arguments {
            let mut annotator = Annotator::new(sequence, &self.descriptors, &mut self.args);
            for oddity in annotator.event(bytes) {
                self.recorder.note(oddity, position);
            }
        }
        let mut flows = event.flows();
        match phase {
            b'B' if event.legacy.is_empty() => {
                self.recorder
                    .begin(head, flows.next().unwrap_or_default(), self.args.finish())
            }
            b'E' => self.recorder.end(head, self.args.finish()),
            b'i' if event.legacy.is_empty() => self.recorder.event(head, self.args.finish()),
            _ => {
                let pid = uuid.and_then(|uuid| self.tracks.pid(uuid));
                self.legacy(
                    phase,
                    &event,
                    sequence,
                    head,
                    pid.or(sequence.own_thread.map(|thread| thread.0)),
                )?;
            }
        }
        if let Some(id) = event.callstack {
            let kind = event.name(sequence).unwrap_or_default().to_vec();
            match sequence.stack(&mut self.recorder, id) {
                Some(frames) => self.recorder.stack(head, &kind, 1, frames),
                None => self.recorder.note(Oddity::UNDEFINED_REFERENCE, position),
            }
        }
        for flow in flows {
            // An end has no name for its flow, and is outside its interval.
            if phase == b'E' {
                head.name = self.recorder.name(b"flow", position);
                head.ts = ts.saturating_sub(1);
            }
            self.recorder.flow_point(head, flow, Binding::Enclosing);
        }
        Some(())
    }

    #[inline]
    fn event_name(&mut self, sequence: &mut Sequence, event: &Event, position: u64) -> u32 {
        if let Some(&number) = sequence.names.get(&event.name_id) {
            return number;
        }
        let Some(name) = event.name(sequence) else {
            self.recorder.note(Oddity::UNDEFINED_REFERENCE, position);
            return self.recorder.name(b"[unknown]", position);
        };
        let number = self.recorder.name(name, position);
        if event.name_id != 0 {
            sequence.names.insert(event.name_id, number);
        }
        number
    }

    /// Joined by commas, as in Chrome's JSON.
    #[inline]
    fn categories(&mut self, sequence: &Sequence, event: &Event, position: u64) -> u32 {
        if !event.has_categories {
            return NONE;
        }
        let interned = wire::repeated(event.bytes, 3)
            .flat_map(Value::varints)
            .map(|id| sequence.text(Interned::Category, id));
        let mut all = interned
            .chain(wire::repeated(event.bytes, 22).map(|name| Some(name.bytes)))
            .take(16);
        let joined = match (all.next().flatten(), all.next()) {
            (Some(only), None) => return self.recorder.category(only),
            (first, second) => [first]
                .into_iter()
                .chain(second)
                .chain(all)
                .collect::<Option<Vec<_>>>(),
        };
        if joined.is_none() {
            self.recorder.note(Oddity::UNDEFINED_REFERENCE, position);
        }
        self.recorder
            .category(&joined.unwrap_or_default().join(&b','))
    }

    fn extra_counters(&mut self, sequence: &mut Sequence, event: &[u8], head: Head) {
        let whole = wire::repeated(event, 12)
            .flat_map(Value::varints)
            .map(|bits| bits as i64 as f64);
        let fractional = wire::repeated(event, 46)
            .flat_map(Value::words)
            .map(f64::from_bits);
        let mut record = |tracks: u32, defaults: &[u64], values: &mut dyn Iterator<Item = f64>| {
            let mut stated = wire::repeated(event, tracks)
                .flat_map(Value::varints)
                .peekable();
            let defaults = if stated.peek().is_some() {
                &[]
            } else {
                defaults
            };
            for (uuid, value) in stated.chain(defaults.iter().copied()).zip(values) {
                self.tracks
                    .sample(&mut self.recorder, &mut sequence.totals, uuid, head, value);
            }
        };
        record(31, &sequence.default_counters[0], &mut { whole });
        record(45, &sequence.default_counters[1], &mut { fractional });
    }

    /// An event in the terms of Chrome's JSON.
    #[cold]
    fn legacy(
        &mut self,
        phase: u8,
        event: &Event,
        sequence: &Sequence,
        mut head: Head,
        pid: Option<i64>,
    ) -> Option<()> {
        let [
            dur,
            unscoped,
            local,
            global,
            scope,
            bind_id,
            encloses,
            direction,
            other_pid,
            other_tid,
        ] = wire::pick(event.legacy, [3, 6, 10, 11, 7, 8, 12, 13, 18, 19])?;
        let pid = Some(other_pid.int()).filter(|&pid| pid > 0).or(pid);
        if other_tid.int() > 0 {
            head.track = Tracks::thread(&mut self.recorder, pid.unwrap_or(0), other_tid.int());
        }
        let process = if local.bits == 0 {
            0
        } else {
            pid.unwrap_or(0) as u64
        };
        let id = [
            unscoped.bits | local.bits | global.bits,
            process,
            head.category.into(),
        ];
        let id = hash(hash(0, scope.bytes), bytemuck::cast_slice(&id));
        let named_id = hash(id, &head.name.to_le_bytes());
        let flow = FlowRole {
            id: hash(0, &bind_id.bits.to_le_bytes()),
            arrives: direction.bits & 1 != 0,
            leaves: direction.bits & 2 != 0,
            ends: false,
        };
        let (recorder, args) = (&mut self.recorder, self.args.finish());
        match phase {
            b'B' => recorder.begin(head, flow, args),
            b'X' => {
                let end = dur
                    .int()
                    .checked_mul(1000)
                    .and_then(|dur| head.ts.checked_add(dur));
                if let Some(dur) = recorder.duration(head.ts, end, head.position) {
                    recorder.interval(head, dur, flow, args);
                }
            }
            b'i' | b'I' | b'R' | b'n' | b'T' | b'p' => recorder.event(head, args),
            b'b' | b'e' | b'S' | b'F' => {
                head.track = recorder.track(Track::Named {
                    kind: "async",
                    name: b"async",
                    pid,
                });
                let id = if phase.is_ascii_uppercase() {
                    named_id
                } else {
                    id
                };
                if event.name(sequence).is_none_or(<[u8]>::is_empty) && phase == b'e' {
                    head.name = NONE;
                }
                match phase {
                    b'b' | b'S' => recorder.async_begin(head, id, args),
                    _ => recorder.async_end(head, id, args),
                }
            }
            b's' | b't' | b'f' => recorder.flow_step(head, named_id, phase, encloses.bits != 0),
            b'C' => {
                for (key, value) in members(args) {
                    let name = [event.name(sequence)?, key.to_text().as_bytes()].join(&b' ');
                    let head = recorder.head(
                        Track::Named {
                            kind: "counter",
                            name: &name,
                            pid,
                        },
                        &name,
                        head.ts,
                        head.position,
                    );
                    recorder.sample(head, parse_float(value)?);
                }
            }
            b'M' => {}
            _ => recorder.note(Oddity::UNSUPPORTED, head.position),
        }
        Some(())
    }
}
