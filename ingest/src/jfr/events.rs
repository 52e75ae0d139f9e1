//! What each of a chunk's events means to the feed builder.

use foldhash::HashMap;
use tine_schema::{Feedlet, State};

use super::Recording;
use super::bytes::Bytes;
use super::chunk::{CHECKPOINT, Chunk, METADATA, Value};
use super::types::{Field, Kind, Type};
use crate::anomaly::Oddity;
use crate::args::Args;
use crate::builder::{Change, FlowRole, Head};
use crate::directory::Track;
use crate::error::{Error, Result};
use crate::recorder::MAX_FRAMES;

/// Fields that are also samples, named `EVENT FIELD`.
const GAUGES: [(&str, &[&str]); 8] = [
    ("jdk.GCHeapSummary", &["heapUsed"]),
    ("jdk.GCHeapMemoryUsage", &["used", "committed"]),
    ("jdk.CPULoad", &["jvmUser", "jvmSystem", "machineTotal"]),
    ("jdk.JavaThreadStatistics", &["activeCount"]),
    ("jdk.ClassLoadingStatistics", &["loadedClassCount"]),
    ("jdk.ExceptionStatistics", &["throwables"]),
    ("jdk.PhysicalMemory", &["usedSize"]),
    ("jdk.ResidentSetSize", &["size"]),
];

/// Where events go that belong to no thread. Java's ids of threads are positive.
const NO_THREAD: u64 = 1 << 63;

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    CpuSample,
    NativeSample,
    Wait(State),
    Park,
    ThreadStart,
    ThreadEnd,
    Information,
    DataLoss,
    Environment,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Start,
    Duration,
    Thread,
    Stack,
    Argument,
}

struct Plan {
    meaning: Meaning,
    roles: Vec<Role>,
    name: u32,
    category: u32,
    /// Each field's name, and the track and name of its samples.
    gauges: Vec<(&'static str, u32, u32)>,
}

struct Events<'r, 'a, 'c> {
    recording: &'r mut Recording<'a>,
    chunk: &'c Chunk<'c>,
    /// By the key of the constant.
    tracks: HashMap<u64, u32>,
    stacks: HashMap<u64, Vec<u32>>,
    /// By the place of the method.
    frames: HashMap<*const u8, u32>,
    args: Args,
}

pub fn read(recording: &mut Recording, chunk: &Chunk, start: u64, is_whole: bool) -> Result<()> {
    if chunk.has_bad_constants {
        recording.recorder.note(Oddity::MALFORMED_CHUNK, start);
    }
    let mut reader = Events {
        recording,
        chunk,
        tracks: HashMap::default(),
        stacks: HashMap::default(),
        frames: HashMap::default(),
        args: Args::default(),
    };
    let mut plans: HashMap<u64, Plan> = HashMap::default();
    let mut events = chunk.events;
    while !events.rest.is_empty() {
        let position = start + (chunk.events.rest.len() - events.rest.len()) as u64;
        let Some((id, bytes)) = events.event() else {
            if is_whole {
                reader
                    .recording
                    .recorder
                    .note(Oddity::MALFORMED_CHUNK, position);
            }
            break;
        };
        if id == METADATA || id == CHECKPOINT {
            continue;
        }
        let outcome = chunk
            .types
            .by_id
            .get(&id)
            .filter(|&&of| chunk.types.all[of].is_event)
            .and_then(|&of| {
                let plan = plans
                    .entry(id)
                    .or_insert_with(|| reader.plan(&chunk.types.all[of]));
                reader.event(plan, Value { of, bytes }, position)
            });
        if chunk.is_exhausted() {
            return Err(Error::damaged(
                position,
                "its values refer to each other without end",
            ));
        } else if outcome.is_none() {
            reader
                .recording
                .recorder
                .note(Oddity::MALFORMED_RECORD, position);
        }
        reader.recording.recorder.pace(position)?;
    }
    Ok(())
}

impl<'c> Events<'_, '_, 'c> {
    fn plan(&mut self, event: &Type) -> Plan {
        let meaning = match &*event.name {
            "jdk.ExecutionSample" | "jdk.CPUTimeSample" => Meaning::CpuSample,
            "jdk.NativeMethodSample" => Meaning::NativeSample,
            "jdk.JavaMonitorEnter" => Meaning::Wait(State::Lock),
            "jdk.JavaMonitorWait" => Meaning::Wait(State::Condition),
            "jdk.ThreadSleep" => Meaning::Wait(State::Sleep),
            "jdk.SocketRead" | "jdk.SocketWrite" | "jdk.FileRead" | "jdk.FileWrite"
            | "jdk.FileForce" => Meaning::Wait(State::Io),
            "jdk.ThreadPark" => Meaning::Park,
            "jdk.ThreadStart" | "jdk.VirtualThreadStart" => Meaning::ThreadStart,
            "jdk.ThreadEnd" | "jdk.VirtualThreadEnd" => Meaning::ThreadEnd,
            "jdk.JVMInformation" => Meaning::Information,
            "jdk.DataLoss" => Meaning::DataLoss,
            "jdk.InitialEnvironmentVariable" if !self.recording.keep_environment => {
                Meaning::Environment
            }
            _ => Meaning::Plain,
        };
        let types = &self.chunk.types;
        let role = |field: &Field| match (&*field.name, types.all[field.of].kind, field.is_pooled) {
            _ if field.is_array => Role::Argument,
            ("startTime", Kind::Long, false) => Role::Start,
            ("duration", Kind::Long, false) => Role::Duration,
            ("eventThread" | "sampledThread", Kind::Thread, true) => Role::Thread,
            ("stackTrace", _, true) => Role::Stack,
            _ => Role::Argument,
        };
        let roles: Vec<_> = event.fields.iter().map(role).collect();
        if !self.recording.event_types.contains_key(&event.name) {
            let arguments = event
                .fields
                .iter()
                .filter(|field| role(field) == Role::Argument);
            self.recording
                .event_types
                .insert(event.name.clone(), types.describe(event, arguments));
        }
        let recorder = &mut self.recording.recorder;
        let gauges = GAUGES
            .iter()
            .filter(|(name, _)| *name == event.name)
            .flat_map(|(_, fields)| *fields);
        let gauges = gauges
            .filter(|field| event.field(field).is_some())
            .map(|&field| {
                let name = format!("{} {field}", event.name);
                let head = recorder.head(Track::counter(name.as_bytes()), name.as_bytes(), 0, 0);
                (field, head.track, head.name)
            });
        Plan {
            meaning,
            roles,
            gauges: gauges.collect(),
            name: recorder.name(event.name.as_bytes(), 0),
            category: recorder.category(event.category.as_bytes()),
        }
    }

    fn event(&mut self, plan: &Plan, event: Value<'c>, position: u64) -> Option<()> {
        if plan.meaning == Meaning::Environment {
            return Some(());
        }
        let (chunk, mut bytes) = (self.chunk, event.bytes);
        let class = &chunk.types.all[event.of];
        let is_sample = matches!(plan.meaning, Meaning::CpuSample | Meaning::NativeSample);
        let (mut start, mut duration, mut track, mut stack) = (None, None, None, None);
        self.args.clear();
        for (field, role) in class.fields.iter().zip(&plan.roles) {
            match role {
                Role::Start => start = Some(bytes.number()? as i64),
                Role::Duration => duration = Some(bytes.number()? as i64),
                Role::Thread => track = self.thread(field, &mut bytes)?.or(track),
                Role::Stack => stack = Some((field.of, bytes.number()?)),
                Role::Argument if is_sample => drop(chunk.pass(field, &mut bytes)?),
                Role::Argument => {
                    if !chunk.write_field(field, &mut bytes, self.args.key(&field.name))? {
                        self.recording.recorder.note(Oddity::CUT_VALUE, position);
                    }
                }
            }
        }
        let Some(ts) = chunk.header.moment(start?) else {
            self.recording.recorder.note(Oddity::INVALID_TIME, position);
            return Some(());
        };
        let track = track.unwrap_or_else(|| self.feedlet(NO_THREAD, "JVM".into(), "process", None));
        let head = Head {
            track,
            name: plan.name,
            category: plan.category,
            ts,
            position,
        };
        let wait = self.interpret(plan, event, head);
        if let Some((of, key)) = stack {
            let kind = match plan.meaning {
                Meaning::CpuSample => "cpu",
                _ if wait.is_some() => "wait",
                _ => &class.name,
            };
            self.stack(of, key, head, kind, is_sample);
        }
        let waker = wait.and_then(|_| {
            self.other_thread(event, "previousOwner")
                .or_else(|| self.other_thread(event, "notifier"))
        });
        let recorder = &mut self.recording.recorder;
        match duration {
            _ if is_sample => {}
            None => recorder.event(head, self.args.finish()),
            Some(ticks) => {
                // Converting the end, not the length, keeps nested events nested.
                let end = start?
                    .checked_add(ticks)
                    .and_then(|end| chunk.header.moment(end));
                let Some(dur) = recorder.duration(ts, end, position) else {
                    return Some(());
                };
                recorder.interval(head, dur, FlowRole::default(), self.args.finish());
                if let Some(state) = wait {
                    recorder.change(head, Change::Wait { state, dur, waker });
                }
            }
        }
        Some(())
    }

    /// Takes what an event says besides itself, and returns its state if it is a wait.
    fn interpret(&mut self, plan: &Plan, event: Value<'c>, head: Head) -> Option<State> {
        let chunk = self.chunk;
        for &(field, track, name) in &plan.gauges {
            if let Some(value) = chunk
                .member(event, field)
                .and_then(|value| chunk.float(value))
            {
                self.recording.recorder.sample(
                    Head {
                        track,
                        name,
                        ..head
                    },
                    value,
                );
            }
        }
        let text = |name| chunk.text(chunk.member(event, name)?);
        match plan.meaning {
            Meaning::Wait(state) => return Some(state),
            Meaning::Park => return Some(parked_state(&text("parkedClass").unwrap_or_default())),
            Meaning::ThreadStart | Meaning::ThreadEnd => {
                let track = self.other_thread(event, "thread").unwrap_or(head.track);
                let life = self.recording.lives.get_mut(&track)?;
                *(if plan.meaning == Meaning::ThreadStart {
                    &mut life.0
                } else {
                    &mut life.1
                }) = Some(head.ts);
            }
            Meaning::Information => {
                self.recording.pid = chunk
                    .member(event, "pid")
                    .and_then(|pid| chunk.integer(pid));
                for name in ["jvmName", "jvmVersion"] {
                    self.recording
                        .recorder
                        .directory
                        .properties
                        .insert(name.into(), text(name)?.into());
                }
            }
            Meaning::DataLoss => self
                .recording
                .recorder
                .note(Oddity::LOST_EVENTS, head.position),
            _ => {}
        }
        None
    }

    fn other_thread(&mut self, event: Value<'c>, name: &str) -> Option<u32> {
        let chunk = self.chunk;
        chunk.types.all[event.of].field(name)?;
        let (field, mut bytes) = chunk
            .locate(event, name)
            .filter(|(field, _)| field.is_pooled)?;
        self.thread(field, &mut bytes)?
    }

    /// Moves past a reference to a thread, and gives its track unless it is null.
    fn thread(&mut self, field: &Field, bytes: &mut Bytes) -> Option<Option<u32>> {
        let (chunk, key) = (self.chunk, bytes.number()?);
        if let Some(&track) = self.tracks.get(&key) {
            return Some(Some(track));
        }
        let Some(thread) = chunk.constant(field.of, key) else {
            return Some(None);
        };
        let positive = |name| {
            chunk
                .integer(chunk.member(thread, name)?)
                .filter(|&id| id > 0)
        };
        let (java_id, tid) = (positive("javaThreadId"), positive("osThreadId"));
        let number = java_id.or(tid).unwrap_or(key as i64);
        let name = chunk
            .text(thread)
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("thread {number}"));
        let id = if java_id.is_some() {
            number as u64
        } else {
            !(number as u64)
        };
        let track = self.feedlet(id, name, "thread", tid);
        // A virtual thread lives for a moment, and by default nothing says when.
        let is_virtual = positive("virtual").is_some();
        if java_id.is_some() && !is_virtual {
            self.recording.lives.entry(track).or_default();
        }
        self.tracks.insert(key, track);
        Some(Some(track))
    }

    fn feedlet(&mut self, id: u64, name: String, kind: &str, tid: Option<i64>) -> u32 {
        let recorder = &mut self.recording.recorder;
        let feedlet = Feedlet {
            name,
            kind: kind.into(),
            tid,
            ..Feedlet::default()
        };
        recorder.directory.feedlets.insert(id, feedlet);
        recorder.track(Track::Described(id))
    }

    /// A sample counts even if it has no frames.
    fn stack(&mut self, of: usize, key: u64, head: Head, kind: &str, is_sample: bool) {
        let (chunk, recorder) = (self.chunk, &mut self.recording.recorder);
        let frames = self.stacks.entry(key).or_insert_with(|| {
            let mut frames = Vec::new();
            let mut read = || {
                let (field, mut bytes) = chunk.locate(chunk.constant(of, key)?, "frames")?;
                for _ in 0..bytes.count()?.min(MAX_FRAMES + 1) {
                    let method = chunk
                        .next(field, &mut bytes)?
                        .and_then(|frame| chunk.member(frame, "method"));
                    let place =
                        method.map_or(std::ptr::null(), |method| method.bytes.rest.as_ptr());
                    frames.push(*self.frames.entry(place).or_insert_with(|| {
                        let name = method.and_then(|method| chunk.text(method));
                        recorder
                            .directory
                            .frame(name.as_deref().unwrap_or("[unknown]").as_bytes())
                    }));
                }
                Some(())
            };
            read();
            frames
        });
        if is_sample || !frames.is_empty() {
            recorder.stack(head, kind.as_bytes(), 1, frames);
        }
    }
}

/// By the class of the object that a thread is parked on.
fn parked_state(class: &str) -> State {
    let outer = class
        .rsplit('.')
        .next()
        .and_then(|name| name.split('$').next())
        .unwrap_or_default();
    if outer.ends_with("Lock") || outer.ends_with("Mutex") {
        State::Lock
    } else {
        State::Condition
    }
}
