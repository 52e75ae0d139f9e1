//! The tracks that events are on, and the feedlets that they become.
//!
//! A thread's track is the feedlet that the kernel's events for that thread are on too.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tine_schema::Feedlet;

use super::sequence::Sequence;
use crate::anomaly::Oddity;
use crate::builder::Head;
use crate::directory::{Track, short_name};
use crate::error::Result;
use crate::recorder::Recorder;
use crate::text::first_word;
use crate::wire;

/// How far up a track's parents its process is looked for.
const ANCESTORS: usize = 64;

#[derive(Default)]
struct Described {
    is_defined: bool,
    name: String,
    parent: Option<u64>,
    pid: Option<i64>,
    tid: Option<i64>,
    counter: Option<Counter>,
    /// The recorder's, from the track's first use.
    number: Option<u32>,
    /// Whether it is a feedlet of its own.
    is_apart: bool,
}

#[derive(Clone, Copy)]
struct Counter {
    name: u32,
    unit: f64,
    is_incremental: bool,
}

#[derive(Default)]
pub struct Tracks {
    by_uuid: HashMap<u64, Described>,
    name_bytes: usize,
    /// Samples that came before their track's description, which has their name.
    early_samples: Vec<(u64, Head, f64)>,
}

impl Tracks {
    pub fn bytes(&self) -> usize {
        self.by_uuid.len() * 2 * size_of::<Described>()
            + self.name_bytes
            + size_of_val(&self.early_samples[..])
    }

    pub fn describe(&mut self, recorder: &mut Recorder, descriptor: &[u8]) -> Option<()> {
        let [
            uuid,
            parent,
            name,
            static_name,
            atrace_name,
            process,
            thread,
            counter,
        ] = wire::pick(descriptor, [1, 5, 2, 10, 13, 3, 4, 8])?;
        let is_present = |value: wire::Value| value.kind == wire::Kind::Bytes;
        let [builtin, unit, is_incremental] = wire::pick(counter.bytes, [1, 4, 5])?;
        let builtin: &[u8] = match builtin.bits {
            1 => b"thread_time",
            2 => b"thread_instructions",
            _ => b"",
        };
        let [pid, tid, thread_name] = wire::pick(thread.bytes, [1, 2, 5])?;
        let names = [
            thread_name.bytes,
            name.bytes,
            static_name.bytes,
            atrace_name.bytes,
            builtin,
        ];
        let name = names.into_iter().find(|name| !name.is_empty());
        let mut owner = (None, None);
        if is_present(thread) {
            Self::name_thread(recorder, pid.int(), tid.int(), name.unwrap_or_default());
            owner = (Some(pid.int()), Some(tid.int()));
        } else if is_present(process) {
            owner.0 = Some(Self::describe_process(recorder, process.bytes)?);
        }
        let track = self.by_uuid.entry(uuid.bits).or_default();
        (track.is_defined, track.pid, track.tid) = (true, owner.0, owner.1);
        track.parent = Some(parent.bits).filter(|&parent| parent != 0);
        if let Some(name) = name {
            self.name_bytes -= track.name.len();
            track.name = short_name(name).into();
            self.name_bytes += track.name.len();
        }
        if is_present(counter) || track.counter.is_some() {
            track.counter = Some(Counter {
                name: recorder.name(
                    if track.name.is_empty() {
                        b"counter"
                    } else {
                        track.name.as_bytes()
                    },
                    0,
                ),
                unit: unit.int().max(1) as f64,
                is_incremental: is_incremental.bits != 0,
            });
        }
        Some(())
    }

    /// Returns its id.
    pub fn describe_process(recorder: &mut Recorder, descriptor: &[u8]) -> Option<i64> {
        let [pid, name] = wire::pick(descriptor, [1, 6])?;
        let program = wire::repeated(descriptor, 2)
            .next()
            .unwrap_or_default()
            .bytes;
        // Chromium gives its whole command line for a name.
        let name = match if name.bytes.is_empty() {
            program
        } else {
            name.bytes
        } {
            path @ [b'/', ..] => first_word(path).0,
            name => name,
        };
        if !name.is_empty() {
            recorder
                .directory
                .processes
                .insert(pid.int(), short_name(name).into());
        }
        Some(pid.int())
    }

    pub fn describe_own_thread(
        recorder: &mut Recorder,
        sequence: &mut Sequence,
        descriptor: &[u8],
    ) -> Option<()> {
        let [pid, tid, name, microseconds] = wire::pick(descriptor, [1, 2, 5, 6])?;
        Self::name_thread(recorder, pid.int(), tid.int(), name.bytes);
        (sequence.own_thread, sequence.microseconds) =
            (Some((pid.int(), tid.int())), microseconds.int());
        Some(())
    }

    /// The threads of sandboxed processes have the same ids. The first to claim one has it.
    fn name_thread(recorder: &mut Recorder, pid: i64, tid: i64, name: &[u8]) -> Track<'static> {
        let directory = &mut recorder.directory;
        if directory.pid_of(tid).is_none_or(|owner| owner == pid) {
            directory.name_thread(tid, name, Some(pid));
            return Track::Thread(tid);
        }
        let id = FixedState::default().hash_one((pid, tid));
        let feedlet = directory.feedlets.entry(id).or_insert_with(|| Feedlet {
            name: format!("thread {tid}"),
            kind: "thread".into(),
            process: None,
            pid: Some(pid),
            tid: Some(tid),
        });
        if !name.is_empty() {
            feedlet.name = short_name(name).into();
        }
        Track::Described(id)
    }

    pub fn thread(recorder: &mut Recorder, pid: i64, tid: i64) -> u32 {
        let track = Self::name_thread(recorder, pid, tid, b"");
        recorder.track(track)
    }

    /// The recorder's number for a track. One without a name takes that of its first event.
    #[inline]
    pub fn number(
        &mut self,
        recorder: &mut Recorder,
        uuid: u64,
        event_name: impl FnOnce() -> String,
    ) -> u32 {
        let track = self.by_uuid.entry(uuid).or_default();
        *track.number.get_or_insert_with(|| {
            if let (Some(pid), Some(tid)) = (track.pid, track.tid) {
                return Self::thread(recorder, pid, tid);
            }
            if track.name.is_empty() && track.pid.is_none() {
                track.name = event_name();
                self.name_bytes += track.name.len();
            }
            track.is_apart = true;
            recorder.track(Track::Described(uuid))
        })
    }

    pub fn pid(&self, uuid: u64) -> Option<i64> {
        self.owner(uuid)?.pid
    }

    /// The nearest of a track and its ancestors that is a thread's or a process's.
    fn owner(&self, uuid: u64) -> Option<&Described> {
        let line = std::iter::successors(self.by_uuid.get(&uuid), |track| {
            self.by_uuid.get(&track.parent?)
        });
        line.take(ANCESTORS).find(|track| track.pid.is_some())
    }

    #[inline]
    pub fn sample(
        &mut self,
        recorder: &mut Recorder,
        totals: &mut HashMap<u64, f64>,
        uuid: u64,
        head: Head,
        mut value: f64,
    ) {
        let head = Head {
            track: self.number(recorder, uuid, String::new),
            ..head
        };
        let Some(counter) = self.by_uuid[&uuid].counter else {
            return self.early_samples.push((uuid, head, value));
        };
        if counter.is_incremental {
            let total = totals.entry(uuid).or_default();
            *total += value;
            value = *total;
        }
        recorder.sample(
            Head {
                name: counter.name,
                ..head
            },
            value * counter.unit,
        );
    }

    pub fn finish(mut self, recorder: &mut Recorder) -> Result<()> {
        let mut totals = HashMap::default();
        for (uuid, head, value) in std::mem::take(&mut self.early_samples) {
            let track = self.by_uuid.entry(uuid).or_default();
            track.counter.get_or_insert_with(|| {
                let name = if track.name.is_empty() {
                    format!("track {uuid}")
                } else {
                    track.name.clone()
                };
                Counter {
                    name: recorder.name(name.as_bytes(), head.position),
                    unit: 1.0,
                    is_incremental: false,
                }
            });
            self.sample(recorder, &mut totals, uuid, head, value);
            recorder.pace(head.position)?;
        }
        for (&uuid, track) in self.by_uuid.iter().filter(|(_, track)| track.is_apart) {
            if !track.is_defined && uuid != 0 {
                recorder.note(Oddity::UNDEFINED_REFERENCE, 0);
            }
            let kind = match track {
                Described {
                    counter: Some(_), ..
                } => "counter",
                Described { tid: Some(_), .. } => "thread",
                Described { pid: Some(_), .. } => "process",
                _ => "track",
            };
            let (pid, tid) = self
                .owner(uuid)
                .map_or((None, None), |owner| (owner.pid, owner.tid));
            let name = if track.name.is_empty() {
                kind
            } else {
                &track.name
            }
            .into();
            recorder.directory.feedlets.insert(
                uuid,
                Feedlet {
                    name,
                    kind: kind.into(),
                    process: None,
                    pid,
                    tid,
                },
            );
        }
        Ok(())
    }
}
