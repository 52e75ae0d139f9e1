//! What the builder does differently for a segment of a live feed, which has a past and a future.
//!
//! A call that is open at a segment's end is *carried*: its begin goes into the next segment too.
//! Its id comes from its position, so that its callees in every segment name the same parent.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::parcel::Streams;
use super::row::{Row, Stream, flag};

/// Below all other ids, and in the order of the begins, as callers precede callees.
const FIRST_CARRIED_ID: i64 = -(1 << 52);

pub fn carried_id(row: &Row) -> i64 {
    FIRST_CARRIED_ID + row.position() as i64
}

/// Gives a track's lane its number in the feed. One without rows gets none, unless it has one.
pub type Numbering = Box<dyn Fn(&[u8], u32, bool) -> Option<i64> + Send + Sync>;

pub struct Provisional {
    pub first_id: i64,
    pub numbering: Numbering,
    /// The ids of the calls carried in, and how much of each its finished callees have covered.
    pub covered: BTreeMap<i64, i64>,
    /// No call that was carried in begins later.
    pub previous_end: i64,
    /// The begins and states to carry out.
    pub open: Mutex<Streams>,
}

impl Provisional {
    #[inline]
    pub fn was_carried(&self, begin: &Row) -> bool {
        begin.ts <= self.previous_end && self.covered.contains_key(&carried_id(begin))
    }

    pub fn carry(&self, stream: Stream, mut row: Row, args: &[u8]) {
        // The link into it has been made.
        row.origin &= !u64::from(flag::FLOW_IN);
        self.open.lock()[stream as usize].push(stream.as_collected(row), args);
    }
}
