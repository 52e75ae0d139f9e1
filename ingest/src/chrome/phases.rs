//! What each phase of record means to the feed builder.

use twox_hash::XxHash3_64;

use super::legend::{Hints, TrackKind, write_key};
use super::notes;
use super::record::{Record, Time};
use crate::anomaly::Oddity;
use crate::builder::{Binding, Collector, FeedBuilder, FlowRole, Head, NONE};
use crate::json::{NOT_SHORT, Repairs, Scanner, Stop, members, parse_float};

/// The duration with which Perfetto exports an interval that never ended: -1 µs or -1 ns.
const OPEN_DURATIONS: [i64; 2] = [-1000, -1];

/// One thread's reader of records.
pub struct Parser<'a> {
    pub collector: Collector<'a>,
    pub hints: Hints,
    args: Vec<u8>,
    key: Vec<u8>,
    series: Vec<u8>,
    repairs: Repairs,
}

impl<'a> Parser<'a> {
    pub fn new(builder: &'a FeedBuilder) -> Self {
        Self {
            collector: Collector::new(builder),
            hints: Hints::default(),
            args: Vec::new(),
            key: Vec::new(),
            series: Vec::new(),
            repairs: Repairs::default(),
        }
    }

    pub fn discard(&mut self) {
        self.collector.discard();
        self.hints = Hints::default();
    }

    /// Reads records from `at` for as long as they follow each other. Returns where the last
    /// one ends, and what is wrong with the text after it. `text` starts at `position`.
    pub fn records(
        &mut self,
        text: &[u8],
        mut at: usize,
        position: u64,
        implied_phase: Option<u8>,
    ) -> (usize, Stop) {
        loop {
            let mut scanner = Scanner::new(text, at);
            let mut record = Record {
                phase: implied_phase,
                ..Record::default()
            };
            let start = scanner
                .accept(b',')
                .and_then(|_| scanner.peek())
                .map_or(at, |_| scanner.at);
            if let Err(stop) = record.parse(&mut scanner, &mut self.args) {
                return (at, stop);
            }
            at = scanner.at;
            let position = position + start as u64;
            self.repairs = scanner.repairs;
            if let Err(oddity) = self.collect(&record, position) {
                self.collector.anomalies().note(oddity, position);
            }
            self.repairs.report(self.collector.anomalies(), position);
        }
    }

    #[inline(always)]
    fn collect(&mut self, record: &Record, position: u64) -> Result<(), Oddity> {
        let Some(phase) = record.phase else {
            return if record.has_members {
                Err(Oddity::MISSING_PHASE)
            } else {
                Ok(())
            };
        };
        self.hints.has_events = true;
        if phase == b'M' {
            self.hints.read_metadata(record, &self.args);
            return Ok(());
        }
        let Time::Nanoseconds(ts) = record.ts else {
            return Err(Oddity::INVALID_TIME);
        };
        let mut head = Head::on(NONE, ts, position);
        if phase == b'C' {
            return self.counter(record, head);
        }
        let is_end = matches!(phase, b'E' | b'e' | b'F');
        if !(is_end && record.name.is_empty()) {
            head.name = self.collector.name(&record.name.decode(&mut self.repairs));
        }
        if !is_end {
            head.category = self
                .collector
                .category(&record.category.decode(&mut self.repairs));
        }
        if matches!(phase, b'b' | b'e' | b'S' | b'F') {
            self.async_mark(record, head, phase);
            return Ok(());
        }
        head.track = self.thread(record);
        if !record.note.is_empty() {
            return notes::collect(&mut self.collector, record, head, &self.args);
        }
        let flow = if record.flow_in || record.flow_out {
            self.own_flow(record)
        } else {
            FlowRole::default()
        };
        match phase {
            b'X' => return self.complete(head, record.dur, flow),
            b'B' => self.collector.begin(head, flow, &self.args),
            b'E' => self.collector.end(head, &self.args),
            b'i' | b'I' | b'R' | b'n' | b'T' | b'p' => {
                self.collector.event(head, &self.args);
                if flow.arrives || flow.leaves {
                    self.collector.flow_point(head, flow, Binding::Enclosing);
                }
            }
            b's' | b't' | b'f' => {
                let category = record.category.decode(&mut self.repairs);
                let name = record.name.decode(&mut self.repairs);
                let id = self.id(record, &[b"flow", &category, &name]);
                self.collector
                    .flow_step(head, id, phase, record.binds_to_enclosing);
            }
            b'P' if !record.stack_frame.is_empty() => {
                self.collector.stack(head, record.stack_frame)
            }
            _ => return Err(Oddity::UNSUPPORTED),
        }
        Ok(())
    }

    #[inline(always)]
    fn complete(&mut self, head: Head, dur: Time, flow: FlowRole) -> Result<(), Oddity> {
        match dur {
            Time::Nanoseconds(dur @ 0..) if head.ts.checked_add(dur).is_some() => {
                self.collector.interval(head, dur, flow, &self.args);
            }
            Time::Nanoseconds(0..) | Time::Invalid => return Err(Oddity::INVALID_TIME),
            Time::Nanoseconds(dur) if !OPEN_DURATIONS.contains(&dur) => {
                self.collector.interval(head, 0, flow, &self.args);
                return Err(Oddity::NEGATIVE_DURATION);
            }
            Time::Nanoseconds(_) | Time::Absent => {
                self.collector.unfinished(head, flow, &self.args)
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn thread(&mut self, record: &Record) -> u32 {
        let (pid, tid) = (record.short_pid, record.short_tid);
        if pid != NOT_SHORT && tid != NOT_SHORT {
            let (pid_text, tid_text) = (record.pid, record.tid);
            let key = move || TrackKind::Thread.key(&pid_text.to_text(), &tid_text.to_text());
            return self
                .collector
                .track_by_shortcut(u128::from(pid) << 64 | u128::from(tid), key);
        }
        let pid = record.pid.decode(&mut self.repairs);
        let tid = record.tid.decode(&mut self.repairs);
        write_key(TrackKind::Thread, &[&pid, &tid], &mut self.key);
        self.collector.track(&self.key)
    }

    fn async_mark(&mut self, record: &Record, mut head: Head, phase: u8) {
        let pid = record.pid.decode(&mut self.repairs);
        let category = record.category.decode(&mut self.repairs);
        write_key(TrackKind::Async, &[&pid, &category], &mut self.key);
        head.track = self.collector.track(&self.key);
        // The older phases do not nest, so there each name has ids of its own.
        let family = match phase.is_ascii_uppercase() {
            true => record.name.decode(&mut self.repairs),
            false => Default::default(),
        };
        let id = self.id(record, &[&category, &family]);
        if matches!(phase, b'b' | b'S') {
            self.collector.async_begin(head, id, &self.args);
        } else {
            self.collector.async_end(head, id, &self.args);
        }
    }

    /// A hash of the record's id, of its scope, and of what else tells ids apart.
    fn id(&mut self, record: &Record, family: &[&[u8]]) -> u64 {
        let process = if record.is_local { record.pid.raw } else { &[] };
        write_key(
            TrackKind::Async,
            &[record.id, record.scope, process],
            &mut self.key,
        );
        let own = XxHash3_64::oneshot(&self.key);
        write_key(TrackKind::Async, family, &mut self.key);
        self.key.extend_from_slice(&own.to_le_bytes());
        XxHash3_64::oneshot(&self.key)
    }

    fn own_flow(&mut self, record: &Record) -> FlowRole {
        let id = if record.bind_id.is_empty() {
            record.id
        } else {
            record.bind_id
        };
        FlowRole {
            id: XxHash3_64::oneshot(id),
            arrives: record.flow_in,
            leaves: record.flow_out,
            ends: false,
        }
    }

    fn counter(&mut self, record: &Record, mut head: Head) -> Result<(), Oddity> {
        let pid = record.pid.decode(&mut self.repairs);
        let name = record.name.decode(&mut self.repairs);
        let mut outcome = if self.args.starts_with(b"{") {
            Ok(())
        } else {
            Err(Oddity::INVALID_COUNTER)
        };
        for (key, value) in members(&self.args) {
            let Some(value) = parse_float(value) else {
                outcome = Err(Oddity::INVALID_COUNTER);
                continue;
            };
            name[..].clone_into(&mut self.series);
            if !name.is_empty() && !key.is_empty() {
                self.series.push(b' ');
            }
            self.series
                .extend_from_slice(&key.decode(&mut self.repairs));
            if record.note.is_empty() {
                write_key(
                    TrackKind::Counter,
                    &[&pid, &self.series, record.id],
                    &mut self.key,
                );
            } else {
                self.key = notes::track_key(record)?;
            }
            head.name = self.collector.name(&self.series);
            head.track = self.collector.track(&self.key);
            self.collector.sample(head, value);
        }
        outcome
    }
}
