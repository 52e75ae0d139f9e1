//! Builds tables of parcels: provisional ones for a segment, or the feed's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tine_schema::{Anomaly, BlockSink, FeedDescription, LISTED_NAMES};

use super::Register;
use super::open_rows::OpenRows;
use crate::Options;
use crate::builder::{Budget, Collector, FeedBuilder, Parcel, Provisional};
use crate::error::Result;

/// The other half of these may be in another segment.
const PROVISIONAL_ANOMALIES: [&str; 3] = ["missing_parent", "unbound_flow", "unmatched_flow"];

/// What a segment takes over from those before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Carry {
    /// How much of its sources the feed has taken.
    pub position: u64,
    seq: u64,
    id: i64,
    last_moment: Option<i64>,
    /// A parcel of the open calls' begins and of each thread's state, in Base64.
    open: String,
    covered: BTreeMap<i64, i64>,
}

impl Carry {
    pub fn has_same_calls(&self, other: &Self) -> bool {
        self.covered.keys().eq(other.covered.keys())
    }
}

struct Collected {
    position: u64,
    records: u64,
    anomalies: Vec<Anomaly>,
}

fn collect(
    builder: &FeedBuilder,
    carry: &Carry,
    parcels: impl Iterator<Item = Result<Parcel>>,
) -> Result<Collected> {
    builder.continue_from(carry.seq, carry.last_moment);
    let mut collector = Collector::new(builder);
    let mut all = Collected {
        position: carry.position,
        records: 0,
        anomalies: Vec::new(),
    };
    for open in Parcel::read_all(&BASE64.decode(&carry.open).unwrap_or_default()) {
        collector.take_in(&open.unpack(), 0)?;
        all.records += open.records();
    }
    for parcel in parcels {
        let parcel = parcel?;
        let unpacked = parcel.unpack();
        collector.take_in(&unpacked, all.position)?;
        let shift = all.position.wrapping_sub(unpacked.stretch.start);
        for mut anomaly in unpacked.anomalies {
            anomaly.position = anomaly.position.map(|at| at.wrapping_add(shift));
            anomaly.add_to(&mut all.anomalies);
        }
        all.position += unpacked.stretch.length;
        all.records += parcel.records();
    }
    collector.finish()?;
    Ok(all)
}

/// Writes the tables of a segment, and returns its span and anomalies, and the next one's carry.
/// What is still open at its end goes to the sink as [`BlockPlace::OPEN`](tine_schema::BlockPlace).
pub fn build_segment(
    carry: &Carry,
    parcels: impl Iterator<Item = Result<Parcel>>,
    register: &Arc<Mutex<Register>>,
    options: &Options,
    sink: &dyn BlockSink,
) -> Result<(FeedDescription, Carry)> {
    let shared = Arc::clone(register);
    let provisional = Provisional {
        first_id: carry.id,
        numbering: Box::new(move |key, lane, has_rows| shared.lock().number(key, lane, has_rows)),
        covered: carry.covered.clone(),
        previous_end: carry.last_moment.unwrap_or(i64::MIN),
        open: Mutex::default(),
    };
    let mut builder = FeedBuilder::new(Budget::of(options), options);
    builder.provisional = Some(provisional);
    builder.with_names(|names| {
        for name in &register.lock().names {
            names.intern(name.as_bytes());
        }
    });
    let collected = collect(&builder, carry, parcels)?;
    builder.with_names(|names| {
        let register = &mut *register.lock();
        for name in register.names.len()..LISTED_NAMES.min(names.len() as usize) {
            let name = String::from_utf8_lossy(names.get(name as u32));
            register.names.push(name.into());
            register.edition += 1;
        }
    });

    let (seq, last_moment) = builder.reach();
    let rows = OpenRows::new(sink, &carry.covered, last_moment);
    let legend = register.lock().frames_only();
    let (mut segment, open) = builder.finish_segment(&legend, &rows)?;
    (segment.anomalies).retain(|anomaly| !PROVISIONAL_ANOMALIES.contains(&&*anomaly.kind));
    for anomaly in collected.anomalies {
        anomaly.add_to(&mut segment.anomalies);
    }
    let mut bytes = Vec::new();
    (open.iter().filter(|open| open.records() > 0)).for_each(|open| open.write(&mut bytes));
    let next = Carry {
        position: collected.position,
        seq,
        // Spans are numbered past as many ids again.
        id: carry.id + 2 * collected.records as i64,
        last_moment,
        open: BASE64.encode(bytes),
        covered: rows.into_covered(),
    };
    Ok((segment, next))
}

/// Writes the tables of a whole feed, and says how much of its sources it has taken. `carry` is
/// the first segment's, which is empty unless older ones were dropped.
pub fn build_feed(
    carry: &Carry,
    parcels: impl Iterator<Item = Result<Parcel>>,
    register: &Register,
    options: &Options,
    sink: &dyn BlockSink,
) -> Result<(FeedDescription, u64)> {
    let builder = FeedBuilder::new(Budget::of(options), options);
    let collected = collect(&builder, carry, parcels)?;
    let mut feed = builder.finish(register, sink, &|_| {})?;
    for anomaly in collected.anomalies {
        anomaly.add_to(&mut feed.anomalies);
    }
    Ok((feed, collected.position))
}
