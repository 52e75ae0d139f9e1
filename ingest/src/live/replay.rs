//! Plays a recorded trace, of any format, as its tracer would have sent it.
//!
//! The trace is read whole, and its records are sorted by the moment that each is complete: an
//! interval at its end, and a begin at once.

use std::time::Duration;

use super::{OnUpdate, Outlet};
use crate::anomaly::Anomalies;
use crate::builder::{Budget, Streams, Tally};
use crate::error::Result;
use crate::{Options, Source, read_records};

/// A parcel holds what falls within this much of the playing time.
const STEP: Duration = Duration::from_millis(20);

/// `wait_until` gets the playing time at which each parcel is due, and says whether to go on.
/// Returns the hash of the content, if all of it was played.
pub fn replay(
    source: Source,
    options: &Options,
    speed: f64,
    mut wait_until: impl FnMut(Duration) -> bool,
    send: OnUpdate,
) -> Result<Option<super::Followed>> {
    let read = read_records(Budget::of(options), source, options, &|_| {})?;
    let builder = read.builder;
    let mut outlet = Outlet::new(read.format.name(), 0, send);
    let mut streams = Streams::default();
    let (mut due, mut bytes, mut is_playing) = (Duration::ZERO, 0, true);
    let chunk = builder.budget().chunk;
    let anomalies = builder.in_time_order(|texts, whole, records| {
        // The rows keep their positions and `seq`, so the parcels advance neither.
        let mut publish = |streams: &mut Streams, new_tracks, tally: &Tally| {
            outlet.publish(streams, texts, new_tracks, tally, Some(&*read.legend), 0)
        };
        let span = Tally {
            first: whole.first,
            last: whole.last,
            ..Tally::default()
        };
        publish(&mut streams, 0..texts.tracks.len(), &span)?;
        records(&mut |moment, stream, row, args| {
            let seconds = moment.abs_diff(whole.first) as f64 / 1e9 / speed;
            let at = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            if is_playing && (at > due || bytes > chunk) {
                publish(&mut streams, 0..0, &span)?;
                if at > due {
                    due = at.saturating_add(STEP);
                }
                bytes = 0;
                is_playing = wait_until(due);
            }
            if is_playing {
                streams[stream as usize].push(row, args);
                bytes += size_of_val(&row) + args.len();
            }
            Ok(())
        })?;
        publish(&mut streams, 0..0, &span)
    })?;
    let anomalies = if is_playing {
        anomalies
    } else {
        Anomalies::default()
    };
    // Positions would be counted twice if the anomalies' parcel did not start at 0 too.
    outlet.finish(Some(&*read.legend), anomalies, read.bytes)?;
    Ok(is_playing.then_some(super::Followed {
        content_hash: read.content_hash,
        bytes: read.bytes,
    }))
}
