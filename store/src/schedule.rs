//! A schedule, and how far its runs have come. Times are nanoseconds since 1970.
//!
//! These types are the format of the log: a field may be added with a default, never changed.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub name: String,
    pub trigger: Trigger,
    pub action: Action,
    pub timeout: i64,
    pub paused: bool,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Every(i64),
    Cron { pattern: String, zone: String },
    Ingest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Sql(String),
    /// A file in the server's folder of scores, and values for its variables.
    Score {
        path: String,
        variables: Vec<(String, String)>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many runs have ended.
    pub runs: u64,
    /// When the clock next calls for a run. A server sets it on first seeing the schedule.
    pub next: Option<i64>,
    /// Feeds that arrived up to this commit need no run.
    pub seen: u64,
    /// Runs that were asked for by hand, each perhaps for a feed.
    pub requests: Vec<Option<String>>,
    pub claim: Option<Claim>,
}

/// A run under way. Only the holder may end it, and another server may take over once it expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub holder: Uuid,
    pub expires: i64,
    pub attempt: u32,
    pub due: i64,
    pub feed: Option<String>,
}
