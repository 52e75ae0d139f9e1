//! The legend that most readers share: names of threads, processes and frames.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::{Map, Value};
use tine_schema::{EventType, FeedDescription, Feedlet};

use crate::builder::{Interner, Legend};
use crate::text::{lossy, rsplit};

/// Times from 2001 to 2096 are taken to count from 1970; no machine is up for 31 years.
pub const WALL_CLOCK_TIMES: std::ops::Range<i64> =
    1_000_000_000_000_000_000..4_000_000_000_000_000_000;

/// Templates make longer names of functions, but nobody reads them to the end.
const FRAME_BYTES: usize = 2048;

/// A name from a source as text, cut to a length that is safe to copy.
#[inline]
pub(crate) fn short_name(name: &[u8]) -> Cow<'_, str> {
    lossy(&name[..name.len().min(FRAME_BYTES)])
}

/// Says which feedlet a record is on.
#[derive(Clone, Copy, Debug)]
pub enum Track<'a> {
    /// By its id. [`Directory::name_thread`] may name it at any time.
    Thread(i64),
    /// By an id of the reader's own, a key of [`Directory::feedlets`].
    Described(u64),
    /// A CPU, where the source says which.
    Cpu(Option<u16>),
    Named {
        kind: &'static str,
        name: &'a [u8],
        pid: Option<i64>,
    },
}

const THREAD: u8 = 0;
const DESCRIBED: u8 = 1;
const NAMED: u8 = 2;
const CPU: u8 = 3;
const NO_PID: i64 = i64::MIN;

impl<'a> Track<'a> {
    pub fn counter(name: &'a [u8]) -> Self {
        Self::Named {
            kind: "counter",
            name,
            pid: None,
        }
    }

    pub(crate) fn write_key(self, key: &mut Vec<u8>) {
        let (variant, number) = match self {
            Self::Thread(tid) => (THREAD, tid),
            Self::Described(id) => (DESCRIBED, id as i64),
            Self::Cpu(cpu) => (CPU, cpu.map_or(-1, i64::from)),
            Self::Named { pid, .. } => (NAMED, pid.unwrap_or(NO_PID)),
        };
        key.clear();
        key.push(variant);
        key.extend_from_slice(&number.to_le_bytes());
        if let Self::Named { kind, name, .. } = self {
            key.extend_from_slice(kind.as_bytes());
            key.push(b':');
            key.extend_from_slice(name);
        }
    }
}

#[derive(Default)]
struct Thread {
    name: Vec<u8>,
    pid: Option<i64>,
    guessed_pid: Option<i64>,
}

/// What a reader learns besides rows.
#[derive(Default)]
pub struct Directory {
    pub type_space: String,
    /// As in [`FeedDescription`]. Times that look like the wall clock's are taken to be.
    pub clock: Option<String>,
    pub wall_offset: Option<i64>,
    pub properties: Map<String, Value>,
    pub event_types: Vec<EventType>,
    pub feedlets: HashMap<u64, Feedlet>,
    pub processes: HashMap<i64, String>,
    pub(crate) fixed_tracks: u32,
    threads: HashMap<i64, Thread>,
    frames: Interner,
}

impl Directory {
    pub fn new(type_space: &str) -> Self {
        Self {
            type_space: type_space.into(),
            ..Self::default()
        }
    }

    /// Linux's tools seldom say their clock. Their default keeps close to the monotonic one.
    pub(crate) fn of_linux() -> Self {
        Self {
            clock: Some("monotonic".into()),
            ..Self::new("linux")
        }
    }

    /// The latest name holds. An empty name, or no `pid`, leaves what is known.
    #[inline]
    pub fn name_thread(&mut self, tid: i64, name: &[u8], pid: Option<i64>) {
        let thread = self.threads.entry(tid).or_default();
        if !name.is_empty() && thread.name != name {
            name[..name.len().min(FRAME_BYTES)].clone_into(&mut thread.name);
        }
        thread.pid = pid.or(thread.pid);
    }

    /// Gives a thread its process, unless something states another.
    pub(crate) fn guess_pid(&mut self, tid: i64, pid: i64) {
        self.threads.entry(tid).or_default().guessed_pid = Some(pid);
    }

    pub fn pid_of(&self, tid: i64) -> Option<i64> {
        let thread = self.threads.get(&tid)?;
        thread.pid.or(thread.guessed_pid)
    }

    pub fn thread_name(&self, tid: i64) -> &[u8] {
        self.threads.get(&tid).map_or(&[], |thread| &thread.name)
    }

    /// The number of a function's name, for [`Recorder::stack`](crate::Recorder::stack).
    pub fn frame(&mut self, name: &[u8]) -> u32 {
        self.frames.intern(short_name(name).as_bytes())
    }

    pub fn frame_name(&self, frame: u32) -> &str {
        str::from_utf8(self.frames.get(frame)).unwrap_or_default()
    }

    /// As [`Self::frame`], for code that only its file tells of, as `[libc.so.6]`.
    pub(crate) fn unnamed_frame(&mut self, path: &[u8]) -> u32 {
        match rsplit(path, b'/').map_or(path, |(_, file)| file) {
            [] => self.frame(b"[unknown]"),
            bracketed @ [b'[', .., b']'] => self.frame(bracketed),
            file => self.frame(&[b"[", file, b"]"].concat()),
        }
    }

    /// Roughly the memory in use.
    pub(crate) fn bytes(&self) -> usize {
        self.frames.bytes()
            + 2048 * self.properties.len()
            + 200 * (self.threads.len() + self.processes.len() + self.feedlets.len())
    }

    /// Takes the names and the clock that a later part of the source gave.
    pub(crate) fn absorb(&mut self, later: &mut Self) {
        for (tid, thread) in later.threads.drain() {
            self.name_thread(tid, &thread.name, thread.pid);
            if let Some(pid) = thread.guessed_pid {
                self.guess_pid(tid, pid);
            }
        }
        self.processes.extend(later.processes.drain());
        self.feedlets.extend(later.feedlets.drain());
        self.properties.append(&mut later.properties);
        self.wall_offset = self.wall_offset.or(later.wall_offset.take());
        if let Some(clock) = later.clock.take() {
            self.clock = Some(clock);
        }
    }

    /// Linux calls a process what it calls its first thread.
    fn process_name(&self, pid: i64) -> Option<String> {
        let first_thread = Some(self.thread_name(pid)).filter(|name| !name.is_empty());
        self.processes
            .get(&pid)
            .cloned()
            .or(first_thread.map(|name| lossy(name).into()))
    }
}

impl Legend for Directory {
    fn feedlet(&self, key: &[u8]) -> Feedlet {
        let number = bytemuck::pod_read_unaligned::<[u8; 8]>(&key[1..9]);
        let number = i64::from_le_bytes(number);
        let mut feedlet = match key[0] {
            THREAD => Feedlet {
                name: match self.thread_name(number) {
                    [] => format!("thread {number}"),
                    name => lossy(name).into(),
                },
                kind: "thread".into(),
                process: None,
                pid: self.pid_of(number),
                tid: Some(number),
            },
            CPU => Feedlet {
                name: if number < 0 {
                    "CPU".into()
                } else {
                    format!("CPU {number}")
                },
                kind: "cpu".into(),
                ..Feedlet::default()
            },
            DESCRIBED => self
                .feedlets
                .get(&(number as u64))
                .cloned()
                .unwrap_or_else(|| Feedlet {
                    name: format!("track {}", number as u64),
                    kind: "track".into(),
                    ..Feedlet::default()
                }),
            _ => {
                let text = lossy(&key[9..]);
                let (kind, name) = text.split_once(':').unwrap_or_default();
                let pid = (number != NO_PID).then_some(number);
                Feedlet {
                    name: name.into(),
                    kind: kind.into(),
                    pid,
                    ..Feedlet::default()
                }
            }
        };
        if feedlet.process.is_none() {
            feedlet.process = feedlet.pid.and_then(|pid| self.process_name(pid));
        }
        feedlet
    }

    fn frames<'a>(&'a self, key: &'a [u8]) -> Vec<&'a str> {
        let name = |&id: &[u8; 4]| self.frame_name(u32::from_ne_bytes(id));
        key.as_chunks().0.iter().map(name).collect()
    }

    fn fixed_tracks(&self) -> u32 {
        self.fixed_tracks
    }

    fn describe(&self, feed: &mut FeedDescription) {
        feed.type_space.clone_from(&self.type_space);
        feed.properties.clone_from(&self.properties);
        feed.event_types.clone_from(&self.event_types);
        let (_, last) = feed.span.unwrap_or_default();
        let fits = |&offset: &i64| feed.can_shift(offset);
        (feed.clock, feed.wall_offset) = match self.wall_offset {
            None if WALL_CLOCK_TIMES.contains(&last) => (Some("realtime".into()), Some(0)),
            offset => (self.clock.clone(), offset.filter(fits)),
        };
    }
}
