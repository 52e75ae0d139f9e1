//! Reads `perf.data`, as a file or as `perf record -o -` writes it.
//!
//! perf empties each CPU's buffer in turn, so a sample can precede the mapping that explains it.
//! Nothing in a round is older than the newest record of the round before the last, so records
//! wait that long and are then taken in time order.

use std::ops::Range;

use foldhash::HashMap;

use super::attribute::{Attribute, Cursor, Sample};
use super::container::{self, Container, Description, FINISHED_ROUND, Record, SAMPLE};
use super::maps::{KERNEL, Mapping, Maps};
use super::symbols::{KERNEL_NAME, Origin, Symbols};
use super::{kind_with_fields, stack_kind, switch};
use crate::Options;
use crate::anomaly::Oddity;
use crate::builder::{Change, FeedBuilder, Head, Legend};
use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::kernel::fields::Fields;
use crate::kernel::{Context, Kernel};
use crate::recorder::Recorder;
use crate::text::before_nul;

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const FORK: u32 = 7;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;
const SWITCH: u32 = 14;
const SWITCH_ON_CPU: u32 = 15;

/// In `misc`: an exec, a switch out, or a mapping of data, as the kind of record has it.
const FIRST_FLAG: u16 = 1 << 13;
/// Likewise a switch by preemption, or a mapping with a build id.
const SECOND_FLAG: u16 = 1 << 14;
const USER_MODE: u16 = 2;

/// From here up, an entry of a callchain says whose the next ones are.
const FIRST_MARKER: u64 = -4095_i64 as u64;
const USER_MARKER: u64 = -512_i64 as u64;

pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(container::MAGIC) || head.starts_with(container::BIG_ENDIAN_MAGIC)
}

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    if input.head().starts_with(container::BIG_ENDIAN_MAGIC) {
        return Err(Error::invalid(
            "it was recorded on a big-endian machine",
            "ingest what perf script --ns prints of it",
        ));
    } else if !recognises(input.head()) {
        return Err(Error::not_a_trace("it lacks the header of a perf.data"));
    }
    let file = input.seekable()?;
    let mut container = Container::open(file, input.position(), builder.budget().record)?;
    let mut session = Session {
        recorder: Recorder::with_directory(builder, Directory::of_linux()),
        kernel: Kernel::default(),
        maps: Maps::default(),
        symbols: Symbols::new(options.from_network),
        totals: HashMap::default(),
        frames: Vec::new(),
    };
    let mut queue = Queue {
        limit: builder.budget().record,
        ..Queue::default()
    };
    container.for_each(|description, record| match queue.add(description, record) {
        Some(time) => queue.release(time, |record| session.take(description, record)),
        None => Ok(()),
    })?;
    let Container {
        description,
        anomalies,
        ..
    } = container;
    queue.release(u64::MAX, |record| session.take(&description, record))?;
    session.recorder.anomalies().add(&anomalies);
    let directory = &mut session.recorder.directory;
    let clock = match description
        .attributes
        .first()
        .and_then(|attribute| attribute.clock)
    {
        None | Some(1) => "monotonic",
        Some(0) => "realtime",
        Some(4) => "monotonic_raw",
        Some(7) => "boottime",
        Some(11) => "tai",
        Some(_) => "other",
    };
    (directory.clock, directory.wall_offset) = (Some(clock.into()), description.wall_offset);
    directory.properties = description.properties;
    session.recorder.finish()
}

struct Waiting {
    time: u64,
    position: u64,
    kind: u32,
    misc: u16,
    body: Range<usize>,
}

#[derive(Default)]
struct Queue {
    records: Vec<Waiting>,
    bodies: Vec<u8>,
    spare: Vec<u8>,
    newest: u64,
    newest_of_last_round: u64,
    limit: usize,
}

impl Queue {
    /// Returns the time up to which records may now go.
    #[inline]
    fn add(&mut self, description: &Description, record: Record) -> Option<u64> {
        let Record {
            kind,
            misc,
            body,
            position,
        } = record;
        if kind == FINISHED_ROUND {
            return Some(std::mem::replace(
                &mut self.newest_of_last_round,
                self.newest,
            ));
        }
        let time = parse(description, record).map_or(0, |(_, sample)| sample.time);
        self.newest = self.newest.max(time);
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.records.push(Waiting {
            time,
            position,
            kind,
            misc,
            body: start..self.bodies.len(),
        });
        // Without rounds, the older half goes.
        let is_full = self.bodies.len() + size_of_val(&self.records[..]) > self.limit;
        let middle = self.records.len() / 2;
        is_full.then(|| {
            self.records
                .select_nth_unstable_by_key(middle, |record| record.time)
                .1
                .time
        })
    }

    fn release(&mut self, time: u64, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.records
            .sort_by_key(|record| (record.time, record.position));
        let due = self.records.partition_point(|record| record.time <= time);
        for Waiting {
            position,
            kind,
            misc,
            body,
            ..
        } in self.records.drain(..due)
        {
            take(Record {
                kind,
                misc,
                body: &self.bodies[body],
                position,
            })?;
        }
        self.spare.clear();
        for record in &mut self.records {
            let start = self.spare.len();
            self.spare
                .extend_from_slice(&self.bodies[record.body.clone()]);
            record.body = start..self.spare.len();
        }
        std::mem::swap(&mut self.bodies, &mut self.spare);
        Ok(())
    }
}

#[inline]
fn parse<'a>(
    description: &'a Description,
    record: Record<'a>,
) -> Option<(&'a Attribute, Sample<'a>)> {
    let attribute = description.attribute(record)?;
    let sample = if record.kind == SAMPLE {
        attribute.sample(record.body)
    } else {
        attribute.trailer(record.body)
    };
    Some((attribute, sample?))
}

struct Session<'a> {
    recorder: Recorder<'a>,
    kernel: Kernel,
    maps: Maps,
    symbols: Symbols,
    /// The latest reading of each counter, by its id and thread.
    totals: HashMap<(u64, i64), u64>,
    frames: Vec<u32>,
}

impl Session<'_> {
    #[inline]
    fn take(&mut self, description: &Description, record: Record) -> Result<()> {
        if self.interpret(description, record).is_none() {
            self.recorder
                .note(Oddity::MALFORMED_RECORD, record.position);
        }
        let held = self.maps.bytes() + self.symbols.bytes() + 48 * self.totals.len();
        self.recorder
            .hold(held, "the mappings and symbols take", record.position)?;
        self.recorder.pace(record.position)
    }

    #[inline]
    fn interpret(&mut self, description: &Description, record: Record) -> Option<()> {
        let (attribute, sample) = parse(description, record)?;
        let Record { misc, position, .. } = record;
        let at = Context {
            ts: sample.time.try_into().ok()?,
            position,
            cpu: sample.cpu,
            tid: sample.tid,
            in_interrupt: false,
        };
        let (recorder, mut body) = (&mut self.recorder, Cursor(record.body));
        match record.kind {
            SAMPLE => {
                return self.sample(description, attribute, &sample, at, misc & 7 == USER_MODE);
            }
            MMAP | MMAP2 => return self.map(description, record),
            SWITCH | SWITCH_ON_CPU => switch(
                recorder,
                at,
                misc & FIRST_FLAG != 0,
                misc & SECOND_FLAG != 0,
            ),
            COMM => {
                let (pid, tid) = (body.id()?, body.id()?);
                recorder
                    .directory
                    .name_thread(tid, before_nul(body.0), Some(pid));
                if misc & FIRST_FLAG != 0 {
                    self.maps.forget(pid);
                }
            }
            FORK => {
                let (pid, parent, tid, parent_thread) =
                    (body.id()?, body.id()?, body.id()?, body.id()?);
                let name = recorder.directory.thread_name(parent_thread).to_vec();
                recorder.directory.name_thread(tid, &name, Some(pid));
                self.maps.fork(parent, pid);
            }
            EXIT => {
                let (pid, tid) = (body.id()?, body.at(4).id()?);
                self.maps.exit(pid, tid);
                at.change(recorder, tid, Change::Vanish);
            }
            LOST | LOST_SAMPLES => {
                let count = body.at(if record.kind == LOST { 8 } else { 0 }).u64()?;
                recorder.anomalies().note_many(
                    Oddity::LOST_EVENTS,
                    count.clamp(1, u32::MAX.into()),
                    position,
                );
            }
            _ => {}
        }
        Some(())
    }

    fn map(&mut self, description: &Description, record: Record) -> Option<()> {
        let mut body = Cursor(record.body);
        let (pid, _, start, length, offset) = (
            body.id()?,
            body.id()?,
            body.u64()?,
            body.u64()?,
            body.u64()?,
        );
        let identity = body.take(if record.kind == MMAP2 { 32 } else { 0 })?;
        let path = before_nul(body.0);
        let stated = |path: &[u8]| description.build_ids.get(path).cloned().unwrap_or_default();
        let build_id = match identity {
            [size, _, _, _, id @ ..] if record.misc & SECOND_FLAG != 0 => {
                id.get(..usize::from(*size))?.into()
            }
            _ => stated(if pid == KERNEL { KERNEL_NAME } else { path }),
        };
        let is_anonymous = [
            "//anon",
            "/anon_hugepage",
            "/dev/zero",
            "/memfd:",
            "[anon",
            "[heap]",
        ]
        .iter()
        .any(|name| path.starts_with(name.as_bytes()));
        let release = description
            .properties
            .get("os_release")
            .and_then(|release| release.as_str());
        let kernel = |build_id, text| Origin::Kernel {
            build_id,
            text,
            release: release.unwrap_or_default().into(),
        };
        let (origin, shift) = match path.strip_prefix(KERNEL_NAME) {
            Some(symbol) => (kernel(build_id, (symbol == b"_text").then_some(offset)), 0),
            None if pid == KERNEL => (kernel(stated(KERNEL_NAME), None), 0),
            None if is_anonymous => (Origin::Compiled { pid }, 0),
            None => (
                Origin::File {
                    path: path.into(),
                    build_id,
                },
                offset.wrapping_sub(start),
            ),
        };
        if record.misc & FIRST_FLAG == 0 && length > 0 {
            let mapping = Mapping {
                end: start.saturating_add(length),
                shift,
                binary: self.symbols.binary(origin),
            };
            self.maps.map(pid, start, mapping);
        }
        Some(())
    }

    #[inline]
    fn sample(
        &mut self,
        description: &Description,
        attribute: &Attribute,
        sample: &Sample,
        at: Context,
        is_user: bool,
    ) -> Option<()> {
        let recorder = &mut self.recorder;
        recorder
            .directory
            .name_thread(sample.tid, b"", Some(sample.pid));
        let head = at.head(recorder);
        for (id, total) in attribute.counts(sample) {
            let earlier = self.totals.insert((id, sample.tid), total).unwrap_or(0);
            let name = recorder.name(&description.named(id)?.name, at.position);
            recorder.sample(Head { name, ..head }, total.saturating_sub(earlier) as f64);
        }
        let mut kind = stack_kind(&attribute.name);
        if let Some(format) = attribute
            .tracepoint
            .and_then(|id| description.formats.get(id))
        {
            let mut fields = Fields::default();
            let in_interrupt = format.decode(sample.raw, &mut fields)?;
            self.kernel.tracepoint(
                recorder,
                Context { in_interrupt, ..at },
                &format.name,
                &fields,
            )?;
            if sample.callchain.is_empty() {
                return Some(());
            }
            kind = kind_with_fields(kind, &fields);
        }
        if attribute.needs_unwinding() {
            recorder.note(Oddity::NOT_UNWOUND, at.position);
        }
        self.name_frames(sample, is_user, at.position);
        self.recorder.stack(head, kind, 1, &self.frames);
        Some(())
    }

    #[inline]
    fn name_frames(&mut self, sample: &Sample, is_user: bool, position: u64) {
        self.frames.clear();
        let chain = sample
            .callchain
            .iter()
            .map(|&address| u64::from_le_bytes(address));
        let lone = sample
            .ip
            .filter(|_| chain.clone().all(|address| address >= FIRST_MARKER));
        let mut pid = if is_user { sample.pid } else { KERNEL };
        let mut latest: Option<(u64, Mapping)> = None;
        for address in lone.into_iter().chain(chain) {
            if address >= FIRST_MARKER {
                (pid, latest) = (
                    if address == USER_MARKER {
                        sample.pid
                    } else {
                        KERNEL
                    },
                    None,
                );
                continue;
            }
            latest = latest
                .filter(|(start, mapping)| (*start..mapping.end).contains(&address))
                .or_else(|| self.maps.find(pid, address));
            self.frames.push(match latest {
                Some((_, Mapping { binary, shift, .. })) => self.symbols.frame(
                    &mut self.recorder,
                    binary,
                    address.wrapping_add(shift),
                    position,
                ),
                None => self.recorder.directory.unnamed_frame(b""),
            });
        }
    }
}
