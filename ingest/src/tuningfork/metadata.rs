//! What a TuningFork feed declares: properties, feedlets, type spaces and event types.

use foldhash::HashMap;
use serde_json::{Map, Value};
use tine_schema::{Attribute, EventType, FeedDescription, Feedlet};

use super::body::Body;
use crate::anomaly::{Anomalies, Oddity};
use crate::builder::Legend;
use crate::json::write_string;

pub const NANOSECOND_TICKS: u64 = 1_000_000_000;
const GENERIC_SPACE: &str = "com.ibm.tuningfork.generic";
const SET_PROPERTY: i32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Start,
    Stop,
    Sample,
    Event,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Int,
    Long,
    Double,
    Text,
}

pub struct Definition {
    pub meaning: Meaning,
    /// The type's name less its prefix.
    pub name: String,
    /// Each attribute's type, and its name as a JSON key with the colon.
    pub attributes: Vec<(ValueType, Vec<u8>)>,
}

#[derive(Default)]
pub struct Metadata {
    pub keep_environment: bool,
    pub ticks_per_second: Option<u64>,
    pub definitions: HashMap<i32, Definition>,
    pub feedlets: HashMap<i32, Feedlet>,
    properties: Map<String, Value>,
    type_space: Option<String>,
    event_types: Vec<EventType>,
}

impl Metadata {
    pub fn read_properties(&mut self, body: &mut Body, anomalies: &mut Anomalies) -> Option<()> {
        for _ in 0..body.count()? {
            let position = body.position;
            let (key, value) = (body.text()?, body.text()?);
            if key == "Tick Frequency" {
                // Some writers print the number as a double.
                let whole = value.trim().parse().ok();
                let frequency = whole
                    .or_else(|| Some(value.trim().parse::<f64>().ok()?.round() as u64))
                    .filter(|&ticks| ticks > 0);
                self.ticks_per_second = self.ticks_per_second.or(frequency);
                if frequency.is_none() || frequency != self.ticks_per_second {
                    anomalies.note(Oddity::TICK_FREQUENCY, position);
                }
            }
            if self.keep_environment || !key.starts_with("environment.") {
                self.properties.insert(key.into(), value.into());
            }
        }
        Some(())
    }

    /// A removal changes nothing: Jikes RVM writes a feedlet's last events after it.
    pub fn read_feedlets(&mut self, body: &mut Body) -> Option<()> {
        for _ in 0..body.count()? {
            let (operation, id) = (body.int()?, body.int()?);
            let feedlet = self.feedlet_mut(id);
            if operation == SET_PROPERTY {
                match (&*body.text()?, body.text()?) {
                    ("name", name) if !name.is_empty() => feedlet.name = name.into(),
                    ("tid", tid) => feedlet.tid = tid.trim().parse().ok(),
                    _ => {}
                }
            }
        }
        Some(())
    }

    pub fn feedlet_mut(&mut self, id: i32) -> &mut Feedlet {
        self.feedlets.entry(id).or_insert_with(|| Feedlet {
            name: format!("feedlet {id}"),
            kind: "thread".into(),
            ..Feedlet::default()
        })
    }

    /// The feed's space is the first that is not the library's own.
    pub fn read_type_space(&mut self, body: &mut Body) -> Option<()> {
        let name = body.text()?;
        if self
            .type_space
            .as_ref()
            .is_none_or(|space| space == GENERIC_SPACE)
        {
            self.type_space = Some(name.into());
        }
        Some(())
    }

    pub fn read_event_types(&mut self, body: &mut Body) -> Option<()> {
        const TYPES: [(ValueType, &str); 4] = [
            (ValueType::Int, "integer"),
            (ValueType::Long, "bigint"),
            (ValueType::Double, "double precision"),
            (ValueType::Text, "text"),
        ];
        for _ in 0..body.count()? {
            let id = body.int()?;
            let mut described = EventType {
                name: body.text()?.into(),
                description: body.text()?.into(),
                attributes: Vec::new(),
            };
            // The library can drop the last counts of a full chunk.
            let counts = TYPES.map(|_| {
                if body.is_empty() {
                    Some(0)
                } else {
                    body.count()
                }
            });
            let mut attributes = Vec::new();
            for ((value_type, sql_type), count) in TYPES.into_iter().zip(counts) {
                for _ in 0..count? {
                    let (name, description) = (body.text()?.into_owned(), body.text()?.into());
                    let mut key = Vec::new();
                    write_string(&name, &mut key);
                    key.push(b':');
                    attributes.push((value_type, key));
                    described.attributes.push(Attribute {
                        name,
                        sql_type: sql_type.into(),
                        description,
                    });
                }
            }
            let (meaning, name) = meaning(&described.name, &attributes);
            let definition = Definition {
                meaning,
                name: name.into(),
                attributes,
            };
            let earlier = self.definitions.insert(id, definition);
            if earlier.is_none()
                || !self
                    .event_types
                    .iter()
                    .rev()
                    .take(4096)
                    .any(|known| *known == described)
            {
                self.event_types.push(described);
            }
        }
        Some(())
    }
}

fn meaning<'a>(type_name: &'a str, attributes: &[(ValueType, Vec<u8>)]) -> (Meaning, &'a str) {
    let is_one_double = matches!(attributes, [(ValueType::Double, _)]);
    match type_name.split_once(": ") {
        Some(("Interval Start" | "Feedlet Interval Start", name)) => (Meaning::Start, name),
        Some(("Interval Stop" | "Feedlet Interval Stop", name)) => (Meaning::Stop, name),
        Some(("Point", name)) if is_one_double => (Meaning::Sample, name),
        Some(("Bookmark", name)) => (Meaning::Event, name),
        _ => (Meaning::Event, type_name),
    }
}

impl Legend for Metadata {
    fn feedlet(&self, key: &[u8]) -> Feedlet {
        let id = i32::from_be_bytes(key.try_into().expect("a track's key is its feedlet's id"));
        self.feedlets[&id].clone()
    }

    fn describe(&self, feed: &mut FeedDescription) {
        feed.type_space = self.type_space.as_deref().unwrap_or(GENERIC_SPACE).into();
        // Programs that trace themselves count the nanoseconds of Java's monotonic clock.
        feed.clock = (self.ticks_per_second == Some(NANOSECOND_TICKS)).then(|| "monotonic".into());
        feed.properties.clone_from(&self.properties);
        feed.event_types.clone_from(&self.event_types);
    }
}
