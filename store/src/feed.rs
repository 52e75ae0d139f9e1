//! A feed's entry in the log. A field may be added with a default, never changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tine_schema::Table;

use crate::live::Live;

/// What is known of a feed without opening its files, and all that a user can alter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedEntry {
    pub name: String,
    /// While the feed is live this is no file, but still changes whenever the content does.
    pub manifest: String,
    pub source: String,
    pub format: String,
    pub type_space: String,
    pub content_hash: String,
    pub rows: BTreeMap<Table, u64>,
    /// In recorded time.
    pub span: Option<(i64, i64)>,
    pub clock: Option<String>,
    pub clock_offset: i64,
    pub wall_offset: Option<i64>,
    pub labels: BTreeMap<String, String>,
    /// The group that the user chose in place of the computed one.
    pub group: Option<String>,
    /// The commit that brought its content.
    #[serde(default)]
    pub arrival: u64,
    /// When that was, in nanoseconds since 1970.
    #[serde(default)]
    pub ingested: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<Live>,
}

impl FeedEntry {
    /// The first and last `ts`.
    pub fn shifted_span(&self) -> Option<(i64, i64)> {
        let shift = |recorded: i64| recorded.saturating_add(self.clock_offset);
        self.span.map(|(start, end)| (shift(start), shift(end)))
    }
}
