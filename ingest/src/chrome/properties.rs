//! The members beside `traceEvents`, cut down to a size that a manifest can carry.

use serde_json::{Map, Value};

use crate::json::members;
use crate::secrets::remove_environment;

/// A larger object keeps only its smaller members; any other larger value is left out.
const VALUE_BYTES: usize = 8 << 10;
const MEMBER_BYTES: usize = 1 << 10;
/// Past this, only values as short as a number are kept, and past twice this, none.
const TOTAL_BYTES: usize = 64 << 10;
const NUMBER_BYTES: usize = 32;

pub struct Properties {
    values: Map<String, Value>,
    bytes: usize,
    keep_environment: bool,
}

impl Properties {
    pub fn new(keep_environment: bool) -> Self {
        Self {
            values: Map::new(),
            bytes: 0,
            keep_environment,
        }
    }

    /// Adds a compact value, or for `None` a note that it was too large.
    pub fn add(&mut self, key: String, value: Option<&[u8]>) {
        if !self.has_room_for(&key) {
            return;
        }
        let value = match value {
            Some(object @ [b'{', ..]) if object.len() > VALUE_BYTES => {
                let kept = members(object).filter_map(|(key, value)| {
                    let key = key.to_text();
                    self.has_room_for(&key)
                        .then(|| (key, self.parse(Some(value), MEMBER_BYTES)))
                });
                Value::Object(kept.collect())
            }
            value => self.parse(value, VALUE_BYTES),
        };
        self.values.insert(key, value);
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    pub fn to_map(&self) -> Map<String, Value> {
        let mut values = self.values.clone();
        if !self.keep_environment {
            remove_environment(&mut values);
        }
        values
    }

    fn has_room_for(&mut self, key: &str) -> bool {
        let has_room = self.bytes + key.len() < 2 * TOTAL_BYTES;
        self.bytes += if has_room {
            key.len() + NUMBER_BYTES
        } else {
            0
        };
        has_room
    }

    fn parse(&mut self, value: Option<&[u8]>, limit: usize) -> Value {
        let limit = if self.bytes < TOTAL_BYTES {
            limit
        } else {
            NUMBER_BYTES
        };
        let value = value.filter(|value| value.len() <= limit);
        self.bytes += value.map_or(0, <[u8]>::len);
        // Whatever holds the properties nests them deeper, and must still be readable.
        let parsed = value
            .and_then(|value| serde_json::from_slice(value).ok())
            .filter(|value| depth(value) <= 32);
        parsed.unwrap_or_else(|| "(too large to keep)".into())
    }
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    inner.map_or(0, |depth| depth + 1)
}
