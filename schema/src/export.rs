//! What an export adds to Chrome's JSON, where other viewers pass over it, to read back equal.
//!
//! Exported files hold these types: a field may be added with a default, never changed.

use serde::{Deserialize, Serialize};

/// The name of the metadata record whose `args` are the [`Feedlet`](crate::Feedlet) of its thread.
pub const FEEDLET_RECORD: &str = "tine_feedlet";

/// A `pid` and a `tid`.
pub type Thread = (i64, i64);

/// The member `tine` beside `traceEvents`.
#[derive(Debug, Serialize, Deserialize)]
pub struct FeedNote {
    pub type_space: String,
    pub clock: Option<String>,
    pub wall_offset: Option<i64>,
}

/// The member `tine` of a record.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordNote {
    /// The thread that stands for its feedlet, if viewers must show it elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// Of an interval whose parent is stated: its family, id and parent. Of the end of a flow
    /// between such: the family and id of its interval, and the id of the other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<(u32, i64, Option<i64>)>,
    /// Of the end of any other flow: the duration of its interval, whose record it follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<i64>,
    /// Of a row of `states`: its CPU, and its waker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<(Option<u16>, Option<Thread>)>,
    /// Of a stack, whose kind is the record's category.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i64>,
}
