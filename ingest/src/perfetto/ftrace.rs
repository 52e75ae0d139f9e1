//! Bundles of one CPU's tracepoints.
//!
//! A compact switch says only who runs next, and a compact wake-up not who woke. Both follow
//! from the CPU's switch before, which may be in an earlier bundle.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::clocks::{BOOTTIME, Clocks};
use super::sequence::{Interned, Sequence};
use crate::anomaly::Oddity;
use crate::error::Error;
use crate::kernel::fields::{Fields, Value};
use crate::kernel::{Context, Kernel, is_in_interrupt};
use crate::recorder::Recorder;
use crate::text::before_nul;
use crate::wire;

const GENERIC: u32 = 327;

/// The kernel's names are short, and these are copied into many rows.
fn shortened(name: &[u8]) -> &[u8] {
    &name[..name.len().min(128)]
}

struct Tracepoint {
    name: Vec<u8>,
    /// By number: the name, and whether it is unsigned.
    fields: HashMap<u32, (Vec<u8>, bool)>,
}

static KNOWN: LazyLock<HashMap<u32, Tracepoint>> = LazyLock::new(|| {
    let tracepoint = |line: &str| {
        let mut words = line.split(' ');
        let (number, name) = (words.next()?.parse().ok()?, words.next()?.into());
        let field = |word: &str| (word.trim_end_matches('+').into(), word.ends_with('+'));
        Some((
            number,
            Tracepoint {
                name,
                fields: (1..).zip(words.map(field)).collect(),
            },
        ))
    };
    include_str!("tracepoints.txt")
        .lines()
        .filter_map(tracepoint)
        .collect()
});

#[derive(Default)]
pub struct Ftrace {
    /// Why a bundle was given up, if it was not for being malformed.
    pub failure: Option<Error>,
    kernel: Kernel,
    /// The thread on each CPU.
    running: HashMap<u16, i64>,
    /// Tracepoints that the trace declares.
    declared: HashMap<u32, Tracepoint>,
}

struct Bundle<'a> {
    cpu: u16,
    /// Added to a time to give the boot clock's.
    offset: i64,
    clocks: &'a Clocks,
}

impl Bundle<'_> {
    #[inline]
    fn context(&self, time: u64, tid: i64, flags: u64, position: u64) -> Option<Context> {
        let boot = (time as i64).checked_add(self.offset)?;
        let ts = self.clocks.related(BOOTTIME, boot).unwrap_or(boot);
        Some(Context {
            ts,
            position,
            cpu: Some(self.cpu),
            tid,
            in_interrupt: is_in_interrupt(flags),
        })
    }
}

impl Ftrace {
    pub fn bundle(
        &mut self,
        recorder: &mut Recorder,
        clocks: &Clocks,
        sequence: &Sequence,
        bytes: &[u8],
        position: u64,
    ) -> Option<()> {
        let [cpu, has_lost, compact, own_time, boot_time] = wire::pick(bytes, [1, 3, 4, 6, 7])?;
        let bundle = Bundle {
            cpu: cpu.bits.try_into().ok()?,
            offset: boot_time.int().checked_sub(own_time.int())?,
            clocks,
        };
        if recorder.directory.type_space != "linux" {
            recorder.directory.type_space = "linux".into();
        }
        if has_lost.bits != 0 {
            recorder.note(Oddity::LOST_EVENTS, position);
            self.running.remove(&bundle.cpu);
        }
        wire::repeated(bytes, 11).try_for_each(|declaration| self.declare(declaration.bytes))?;
        let mut fields = Fields::default();
        for event in wire::repeated(bytes, 2) {
            let position = position + wire::offset(bytes, event.bytes);
            recorder
                .pace(position)
                .map_err(|error| self.failure = Some(error))
                .ok()?;
            let known = Known {
                declared: &self.declared,
                sequence,
            };
            match known
                .parse(event.bytes, &mut fields)
                .and_then(|(name, [time, tid, flags])| {
                    Some((name, bundle.context(time, tid as i64, flags, position)?))
                }) {
                Some((b"", _)) => recorder.note(Oddity::UNSUPPORTED, position),
                Some((b"print", at)) => self.kernel.marker(recorder, at, fields.text("buf")),
                Some((name, at))
                    if self
                        .kernel
                        .tracepoint(recorder, at, name, &fields)
                        .is_some() =>
                {
                    if let Some(next) = fields
                        .integer("next_pid")
                        .filter(|_| name == b"sched_switch")
                    {
                        self.running.insert(bundle.cpu, next);
                    }
                }
                _ => recorder.note(Oddity::MALFORMED_RECORD, position),
            }
        }
        self.compact(
            recorder,
            &bundle,
            compact.bytes,
            position + wire::offset(bytes, compact.bytes),
        )
    }

    fn declare(&mut self, declaration: &[u8]) -> Option<()> {
        const MOST: usize = 4096;
        let [number, message] = wire::pick(declaration, [1, 2])?;
        let short = |name: wire::Value| shortened(name.bytes).to_vec();
        let field = |field: wire::Value| {
            let [name, number, kind] = wire::pick(field.bytes, [1, 3, 5])?;
            Some((number.bits as u32, (short(name), kind.bits == 4)))
        };
        let fields = wire::repeated(message.bytes, 2)
            .take(64)
            .map(field)
            .collect::<Option<_>>()?;
        let name = short(wire::pick(message.bytes, [1])?[0]);
        (self.declared.len() < MOST).then(|| {
            drop(
                self.declared
                    .insert(number.bits as u32, Tracepoint { name, fields }),
            )
        })
    }

    fn compact(
        &mut self,
        recorder: &mut Recorder,
        bundle: &Bundle,
        bytes: &[u8],
        mut position: u64,
    ) -> Option<()> {
        let names: Vec<_> = wire::repeated(bytes, 5)
            .map(|name| shortened(name.bytes))
            .collect();
        let column = |number| wire::repeated(bytes, number).flat_map(wire::Value::varints);
        let times = |number| {
            let sum = |time: &mut u64, step| {
                *time = time.wrapping_add(step);
                Some(*time)
            };
            column(number).scan(0, sum).peekable()
        };
        let (mut switches, mut switch_columns) = (times(1), [2, 3, 6].map(column));
        let (mut wakings, mut waking_columns) = (times(7), [8, 9, 10, 11, 12].map(column));
        let (mut running, mut fields) = (self.running.remove(&bundle.cpu), Fields::default());
        loop {
            position += 2;
            recorder
                .pace(position)
                .map_err(|error| self.failure = Some(error))
                .ok()?;
            let next_switch = switches.peek().copied().unwrap_or(u64::MAX);
            if let Some(time) = wakings.next_if(|&time| time <= next_switch) {
                let [tid, cpu, priority, name, flags] =
                    waking_columns.each_mut().map(Iterator::next);
                fields.clear();
                fields.add("comm", Value::Text(names.get(name? as usize)?));
                for (key, value) in [("pid", tid), ("prio", priority), ("target_cpu", cpu)] {
                    fields.add(key, Value::Integer(value? as i64));
                }
                let at =
                    bundle.context(time, running.unwrap_or(0), flags.unwrap_or(0), position)?;
                self.kernel
                    .tracepoint(recorder, at, b"sched_waking", &fields)?;
            } else if let Some(time) = switches.next() {
                let [state, next, name] = switch_columns.each_mut().map(Iterator::next);
                let (next, at) = (
                    next? as i64,
                    bundle.context(time, running.unwrap_or(0), 0, position)?,
                );
                recorder
                    .directory
                    .name_thread(next, names.get(name? as usize)?, None);
                at.switch(recorder, at.tid, Value::Integer(state? as i64), next);
                running = Some(next);
            } else {
                self.running.extend(running.map(|tid| (bundle.cpu, tid)));
                return Some(());
            }
        }
    }
}

struct Known<'a> {
    declared: &'a HashMap<u32, Tracepoint>,
    sequence: &'a Sequence,
}

impl<'a> Known<'a> {
    /// The tracepoint's name, which is empty if unknown, and its time, thread and flags.
    #[inline]
    fn parse(&self, event: &'a [u8], fields: &mut Fields<'a>) -> Option<(&'a [u8], [u64; 3])> {
        let (mut name, mut common): (&[u8], _) = (&[], [0; 3]);
        fields.clear();
        for field in wire::fields(event) {
            match field? {
                (1, time) => common[0] = time.bits,
                (2, tid) => common[1] = tid.bits,
                (5, flags) => common[2] = flags.bits,
                (GENERIC, generic) => {
                    name = wire::pick(generic.bytes, [1])?[0].bytes;
                    for field in wire::repeated(generic.bytes, 2) {
                        let (number, value) = wire::fields(field.bytes)
                            .flatten()
                            .find(|field| field.0 != 1)
                            .unwrap_or_default();
                        fields.add(
                            wire::pick(field.bytes, [1])?[0].bytes,
                            self.value(b"", value, number == 5),
                        );
                    }
                }
                (number, own) => {
                    let Some(tracepoint) =
                        KNOWN.get(&number).or_else(|| self.declared.get(&number))
                    else {
                        continue;
                    };
                    name = &tracepoint.name;
                    for field in wire::fields(own.bytes) {
                        let (number, value) = field?;
                        if let Some((key, is_unsigned)) = tracepoint.fields.get(&number) {
                            fields.add(key, self.value(key, value, *is_unsigned));
                        }
                    }
                }
            }
        }
        Some((name, common))
    }

    #[inline]
    fn value(&self, key: &[u8], value: wire::Value<'a>, is_unsigned: bool) -> Value<'a> {
        let is_address = matches!(key, b"caller" | b"function" | b"func");
        match is_address
            .then(|| self.sequence.text(Interned::KernelSymbol, value.bits))
            .flatten()
        {
            _ if value.kind == wire::Kind::Bytes => Value::Text(before_nul(value.bytes)),
            Some(symbol) => Value::Text(shortened(symbol)),
            None if is_unsigned => Value::unsigned(value.bits),
            None => Value::Integer(value.int()),
        }
    }
}
