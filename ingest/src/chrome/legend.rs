//! What a Chrome trace says about itself: the names of its tracks, its producer and its clock.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use tine_schema::export::{FEEDLET_RECORD, FeedNote};
use tine_schema::{FeedDescription, Feedlet};

use super::properties::Properties;
use super::record::Record;
use crate::builder::Legend;
use crate::directory::WALL_CLOCK_TIMES;
use crate::json::{Scanner, members};
use crate::recorder::MAX_FRAMES;

/// Parts a key's fields. UTF-8 never holds it.
const SEPARATOR: u8 = 0xff;

#[derive(Clone, Copy)]
pub enum TrackKind {
    /// Keyed by pid and tid.
    Thread,
    /// Keyed by pid and category.
    Async,
    /// Keyed by pid, series and id.
    Counter,
}

impl TrackKind {
    pub fn key(self, pid: &str, detail: &str) -> Vec<u8> {
        let mut key = Vec::new();
        write_key(self, &[pid.as_bytes(), detail.as_bytes()], &mut key);
        key
    }
}

#[inline(always)]
pub fn write_key(kind: TrackKind, fields: &[&[u8]], key: &mut Vec<u8>) {
    key.clear();
    key.push(kind as u8);
    for field in fields {
        key.extend_from_slice(field);
        key.push(SEPARATOR);
    }
}

/// What some records tell besides rows.
#[derive(Default)]
pub struct Hints {
    pub has_events: bool,
    is_node: bool,
    process_names: HashMap<String, String>,
    thread_names: HashMap<Vec<u8>, String>,
    /// Those of a feed that Tine exported.
    feedlets: HashMap<Vec<u8>, Feedlet>,
}

impl Hints {
    #[cold]
    pub fn read_metadata(&mut self, record: &Record, args: &[u8]) {
        let argument = |wanted: &[u8]| {
            let (_, value) = members(args).find(|(key, _)| key.raw == wanted)?;
            Some(
                Scanner::new(&[value, b","].concat(), 0)
                    .scalar()
                    .ok()?
                    .to_text(),
            )
        };
        let pid = record.pid.to_text();
        match (
            record.name.raw,
            argument(b"name").filter(|name| !name.is_empty()),
        ) {
            (b"process_name", Some(name)) => drop(self.process_names.insert(pid, name)),
            (b"thread_name", Some(name)) => {
                self.thread_names
                    .insert(TrackKind::Thread.key(&pid, &record.tid.to_text()), name);
            }
            (name, _) if name == FEEDLET_RECORD.as_bytes() => {
                let key = TrackKind::Thread.key(&pid, &record.tid.to_text());
                self.feedlets.extend(
                    serde_json::from_slice(args)
                        .ok()
                        .map(|feedlet| (key, feedlet)),
                );
            }
            (b"version", _) => self.is_node |= argument(b"node").is_some(),
            _ => {}
        }
    }

    /// Adds the hints of later records.
    pub fn add(&mut self, later: Self) {
        self.has_events |= later.has_events;
        self.is_node |= later.is_node;
        self.process_names.extend(later.process_names);
        self.thread_names.extend(later.thread_names);
        self.feedlets.extend(later.feedlets);
    }
}

pub struct ChromeLegend {
    pub hints: Hints,
    pub properties: Properties,
    /// The name and the parent's id of each stack frame.
    frames: HashMap<Vec<u8>, (String, Vec<u8>)>,
}

impl ChromeLegend {
    pub fn new(keep_environment: bool) -> Self {
        Self {
            hints: Hints::default(),
            properties: Properties::new(keep_environment),
            frames: HashMap::default(),
        }
    }

    /// Reads the compact value of `stackFrames`.
    pub fn add_frames(&mut self, frames: &[u8]) {
        for (id, frame) in members(frames) {
            let (mut name, mut parent) = (String::new(), Vec::new());
            for (key, value) in members(frame) {
                match key.raw {
                    b"name" => name = serde_json::from_slice(value).unwrap_or_default(),
                    b"parent" => {
                        let value = value.strip_suffix(b".0").unwrap_or(value);
                        parent = value.iter().copied().filter(|&byte| byte != b'"').collect()
                    }
                    _ => {}
                }
            }
            self.frames.insert(id.raw.to_vec(), (name, parent));
        }
    }
}

impl Legend for ChromeLegend {
    fn feedlet(&self, key: &[u8]) -> Feedlet {
        if let Some(exported) = self.hints.feedlets.get(key) {
            return exported.clone();
        }
        let fields: Vec<_> = key[1..]
            .split(|&byte| byte == SEPARATOR)
            .map(String::from_utf8_lossy)
            .collect();
        let (process, detail, id) = (&*fields[0], &*fields[1], &*fields[2]);
        let pid = process.parse().ok();
        let mut tid = None;
        let (kind, name) = if key[0] == TrackKind::Thread as u8 {
            tid = detail.parse().ok();
            let name = match self.hints.thread_names.get(key) {
                Some(name) => name.clone(),
                None if detail
                    .bytes()
                    .all(|byte| byte.is_ascii_digit() || byte == b'-') =>
                {
                    format!("thread {detail}").trim_end().into()
                }
                None => detail.into(),
            };
            ("thread", name)
        } else if key[0] == TrackKind::Async as u8 {
            (
                "async",
                if detail.is_empty() { "async" } else { detail }.into(),
            )
        } else if id.is_empty() {
            ("counter", detail.into())
        } else {
            ("counter", format!("{detail} [{id}]"))
        };
        let worded = (pid.is_none() && !process.is_empty()).then(|| process.into());
        let process = self.hints.process_names.get(process).cloned().or(worded);
        Feedlet {
            name,
            kind: kind.into(),
            process,
            pid,
            tid,
        }
    }

    fn frames<'a>(&'a self, leaf: &'a [u8]) -> Vec<&'a str> {
        let chain =
            std::iter::successors(self.frames.get(leaf), |(_, parent)| self.frames.get(parent));
        chain
            .take(MAX_FRAMES.min(self.frames.len()))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    fn describe(&self, feed: &mut FeedDescription) {
        let properties = Value::Object(self.properties.to_map());
        let has = |key| properties.get(key).is_some();
        let base = |pointer| {
            let value = properties.pointer(pointer)?;
            let base = value.as_i64().or_else(|| value.as_str()?.parse().ok());
            base.filter(|&base| feed.can_shift(base))
        };
        let (own_base, viztracers_base) = (
            base("/baseTimeNanoseconds"),
            base("/viztracer_metadata/baseTimeNanoseconds"),
        );
        let is_viztracer = has("viztracer_metadata");
        feed.type_space = match () {
            () if has("schemaVersion") && (has("deviceProperties") || has("traceName")) => {
                "pytorch"
            }
            () if self.hints.is_node => "v8",
            () if is_viztracer => "python",
            () => "chrome",
        }
        .into();

        let (_, last) = feed.span.unwrap_or_default();
        let domain = properties
            .pointer("/metadata/clock-domain")
            .and_then(Value::as_str);
        if WALL_CLOCK_TIMES.contains(&last) {
            (feed.clock, feed.wall_offset) = (Some("realtime".into()), Some(0));
        } else if let Some(base) = own_base {
            (feed.clock, feed.wall_offset) = (Some("realtime".into()), Some(base));
            feed.clock_offset = base;
        } else {
            feed.wall_offset = viztracers_base;
            feed.clock = match domain {
                Some("LINUX_CLOCK_MONOTONIC") => Some("monotonic".into()),
                Some(other) => Some(other.to_lowercase()),
                None => (is_viztracer || self.hints.is_node).then(|| "monotonic".into()),
            };
        }
        if let Some(Ok(note)) = properties.get("tine").map(FeedNote::deserialize) {
            (feed.type_space, feed.clock) = (note.type_space, note.clock);
            feed.wall_offset = note.wall_offset.filter(|&offset| feed.can_shift(offset));
        }
        if let Value::Object(mut properties) = properties {
            properties.remove("tine");
            feed.properties = properties;
        }
    }
}
