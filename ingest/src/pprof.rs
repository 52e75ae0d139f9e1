//! Reads pprof's `Profile`, whose samples have weights but no times of their own.

use foldhash::HashMap;

use crate::Options;
use crate::anomaly::Oddity;
use crate::builder::{FeedBuilder, Head, Legend};
use crate::directory::{Track, short_name};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::recorder::{MAX_FRAMES, Recorder};
use crate::text::is_binary;
use crate::wire::{self, Kind, Value};

pub fn recognises(head: &[u8]) -> bool {
    let early: Vec<_> = wire::fields_so_far(head).take(16).collect();
    let fits = |(number, value): &(u32, Value)| match number {
        1 | 11 => {
            value.bytes.len() <= 16
                && wire::fields(value.bytes).all(|field| {
                    matches!(
                        field,
                        Some((
                            1..=3,
                            Value {
                                kind: Kind::Varint,
                                ..
                            }
                        ))
                    )
                })
        }
        2..=6 => value.kind == Kind::Bytes,
        7..=10 | 12 | 14 | 15 => value.kind == Kind::Varint,
        _ => *number == 13,
    };
    is_binary(head)
        && early.len() >= 4
        && early.iter().all(fits)
        && early.iter().any(|field| field.0 != 1)
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    let bytes = input.read_whole(builder.budget().record)?;
    let mut recorder = Recorder::new(builder, "profile");
    // The strings may come last, so a profile that is cut short says nothing.
    let damaged = || Error::damaged(bytes.len() as u64, "the profile is cut short or malformed");
    let profile = Profile::index(&bytes, &mut recorder)?.ok_or_else(damaged)?;
    let mut frames = Vec::new();
    for sample in wire::repeated(&bytes, 2) {
        let position = wire::offset(&bytes, sample.bytes);
        if profile
            .sample(&mut recorder, sample.bytes, &mut frames, position)
            .is_none()
        {
            recorder.note(Oddity::UNDEFINED_REFERENCE, position);
        }
        recorder.pace(bytes.len() as u64)?;
    }
    recorder.finish()
}

struct Profile<'a> {
    strings: Vec<&'a [u8]>,
    /// Innermost first, as functions are inlined in each other.
    locations: HashMap<u64, Vec<u32>>,
    /// For each value of a sample that makes a row, its kind and what to divide it by.
    columns: Vec<Option<(&'a [u8], i64)>>,
    ts: i64,
}

impl<'a> Profile<'a> {
    fn index(bytes: &'a [u8], recorder: &mut Recorder) -> Result<Option<Self>> {
        let entries = wire::fields(bytes)
            .flatten()
            .map(|(number, _)| [0, 0, 0, 48, 96, 48, 32].get(number as usize).unwrap_or(&0));
        recorder.hold(entries.sum(), "the profile's tables take", 0)?;
        let strings = wire::repeated(bytes, 6)
            .map(|string| string.bytes)
            .collect();
        let mut profile = Self {
            strings,
            locations: HashMap::default(),
            columns: Vec::new(),
            ts: 0,
        };
        let outcome = profile
            .read_header(bytes, recorder)
            .and_then(|()| profile.read_locations(bytes, recorder));
        Ok(outcome.map(|()| profile))
    }

    fn string(&self, index: Value) -> Option<&'a [u8]> {
        self.strings.get(usize::try_from(index.bits).ok()?).copied()
    }

    fn read_header(&mut self, bytes: &[u8], recorder: &mut Recorder) -> Option<()> {
        let [time, duration, period_type, period] = wire::pick(bytes, [9, 10, 11, 12])?;
        let name_and_unit = |kind: Value| {
            let [name, unit] = wire::pick(kind.bytes, [1, 2])?;
            self.string(name).zip(self.string(unit))
        };
        let kinds: Vec<_> = wire::repeated(bytes, 1)
            .take(64)
            .map(name_and_unit)
            .collect::<Option<_>>()?;
        let sampled = name_and_unit(period_type)?;
        let has = |name: &[u8]| kinds.iter().any(|kind| kind.0 == name);
        let is_cpu = sampled.0 == b"cpu" || has(b"cpu");
        let columns = kinds.iter().map(|&(name, unit)| match name {
            b"samples" | b"sample" if is_cpu || sampled.0.is_empty() => Some((&b"cpu"[..], 1)),
            b"samples" | b"sample" if !has(sampled.0) => Some((sampled.0, 1)),
            // The time only repeats the count.
            b"cpu" if has(b"samples") || has(b"sample") => None,
            b"cpu" if unit == sampled.1 => Some((name, period.int().max(1))),
            _ => Some((name, 1)),
        });
        (self.columns, self.ts) = (columns.collect(), time.int());
        let properties = &mut recorder.directory.properties;
        let units = kinds
            .iter()
            .map(|(name, unit)| (short_name(name).into(), short_name(unit).into()));
        properties.insert("units".into(), serde_json::Value::Object(units.collect()));
        properties.insert("duration".into(), duration.int().into());
        properties.insert("period".into(), period.int().into());
        (!kinds.is_empty()).then_some(())
    }

    fn read_locations(&mut self, bytes: &[u8], recorder: &mut Recorder) -> Option<()> {
        let names_by_id = |table, name| {
            let entry = |entry: Value| {
                wire::pick(entry.bytes, [1, name])
                    .and_then(|[id, name]| Some((id.bits, self.string(name)?)))
            };
            wire::repeated(bytes, table)
                .map(entry)
                .collect::<Option<HashMap<_, _>>>()
        };
        let (files, functions) = (names_by_id(3, 5)?, names_by_id(5, 2)?);
        for location in wire::repeated(bytes, 4) {
            let [id, file] = wire::pick(location.bytes, [1, 2])?;
            let lines = wire::repeated(location.bytes, 4).take(MAX_FRAMES);
            let names =
                lines.filter_map(|line| functions.get(&wire::pick(line.bytes, [1])?[0].bits));
            let mut frames: Vec<_> = names
                .filter(|name| !name.is_empty())
                .map(|name| recorder.directory.frame(name))
                .collect();
            if frames.is_empty() {
                frames.push(
                    recorder
                        .directory
                        .unnamed_frame(files.get(&file.bits).unwrap_or(&&[][..])),
                );
            }
            self.locations.insert(id.bits, frames);
        }
        Some(())
    }

    fn sample(
        &self,
        recorder: &mut Recorder,
        sample: &[u8],
        frames: &mut Vec<u32>,
        position: u64,
    ) -> Option<()> {
        frames.clear();
        for id in wire::repeated(sample, 1).flat_map(Value::varints) {
            frames.extend(
                self.locations
                    .get(&id)?
                    .iter()
                    .take(MAX_FRAMES + 1 - frames.len()),
            );
        }
        let mut labels = Vec::new();
        for label in wire::repeated(sample, 3).take(16) {
            let [key, text] = wire::pick(label.bytes, [1, 2])?;
            if text.bits != 0 {
                labels.push(format!(
                    "{}={}",
                    short_name(self.string(key)?),
                    short_name(self.string(text)?)
                ));
            }
        }
        labels.sort_unstable();
        let name = if labels.is_empty() {
            "profile".into()
        } else {
            labels.join(" ")
        };
        let track = recorder.track(Track::Named {
            kind: "profile",
            name: name.as_bytes(),
            pid: None,
        });
        let values = wire::repeated(sample, 2).flat_map(Value::varints);
        for ((column, value), position) in self.columns.iter().zip(values).zip(position..) {
            if let Some((kind, divisor)) = column.filter(|_| value != 0) {
                let weight = (value as i64).saturating_add(divisor / 2) / divisor;
                recorder.stack(Head::on(track, self.ts, position), kind, weight, frames);
            }
        }
        Some(())
    }
}
