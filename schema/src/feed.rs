//! What a reader learns about a feed besides its rows.
//!
//! Manifests hold these types as JSON: a field may be added with a default, never changed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedDescription {
    /// `chrome`, `tuningfork`, …
    pub format: String,
    pub type_space: String,
    /// A hash of the source's bytes after decompression.
    pub content_hash: String,
    /// The first and last recorded moments, ends of intervals included. `None` without rows.
    pub span: Option<(i64, i64)>,
    /// What `ts` counts from, such as `realtime` or `monotonic`; `None` if it is this feed's alone.
    pub clock: Option<String>,
    /// Added to a recorded time to give `ts`.
    pub clock_offset: i64,
    /// Added to a recorded time to give nanoseconds since 1970, where the trace tells.
    pub wall_offset: Option<i64>,
    pub properties: serde_json::Map<String, serde_json::Value>,
    /// A row's `feedlet` is an index into this.
    pub feedlets: Vec<Feedlet>,
    pub event_types: Vec<EventType>,
    pub anomalies: Vec<Anomaly>,
}

impl FeedDescription {
    /// Whether every recorded time plus `offset` is still a bigint.
    pub fn can_shift(&self, offset: i64) -> bool {
        let (first, last) = self.span.unwrap_or_default();
        first
            .checked_add(offset)
            .and(last.checked_add(offset))
            .is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feedlet {
    pub name: String,
    /// `thread`, `async`, `counter`, …
    pub kind: String,
    pub process: Option<String>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
}

impl Feedlet {
    /// One of the lanes, from 0, over which a track's overlapping intervals are spread.
    pub fn on_lane(mut self, lane: u32) -> Self {
        if lane > 0 {
            self.name += &format!(" #{}", lane + 1);
        }
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventType {
    pub name: String,
    pub description: String,
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    /// `integer`, `bigint`, `double precision` or `text`.
    #[serde(rename = "type")]
    pub sql_type: String,
    pub description: String,
}

/// One kind of oddity in a source, and what became of the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anomaly {
    pub kind: String,
    pub count: u64,
    /// Where the first one is: a byte offset into the decompressed source.
    pub position: Option<u64>,
    pub explanation: String,
}

impl Anomaly {
    /// Whether some of the source could not be read at all.
    pub fn is_damage(&self) -> bool {
        ["truncated", "malformed_record", "malformed_chunk"].contains(&&*self.kind)
    }

    /// Counts it in a list that is in order of kind.
    pub fn add_to(self, all: &mut Vec<Self>) {
        match all.binary_search_by(|known| known.kind.cmp(&self.kind)) {
            Ok(index) => {
                all[index].count += self.count;
                all[index].position = all[index].position.min(self.position);
            }
            Err(index) => all.insert(index, self),
        }
    }
}
