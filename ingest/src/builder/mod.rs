//! The feed builder: what every reader shares.
//!
//! 1. A reader's threads put records, in any order of time, into [`Collector`]s, which sort
//!    them into runs in memory or on disk.
//! 2. Begins and ends are merged and paired, async intervals are packed onto lanes, and
//!    spans find the parents that they state.
//! 3. Each table is merged by track, intervals are nested, changes of state become states,
//!    and blocks go to the sink.
//! 4. Flows, whose points now know their intervals, are linked and follow.
//!
//! A track is a reader's name for a feedlet to be. Tracks that end up with no row are dropped.

mod block;
mod budget;
mod collector;
mod columns;
mod flows;
mod interner;
mod lanes;
mod merge;
mod nest;
mod output;
mod page;
mod pair;
mod row;
mod sort;
mod spans;
mod spill;
mod states;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use tine_schema::{BlockSink, FeedDescription, Feedlet, Table};

pub use budget::Budget;
pub use collector::{Binding, Collector, FlowRole, Head};
use columns::Columns;
pub use interner::Interner;
use output::Output;
pub use row::NONE;
use row::Stream;
use sort::Runs;
pub use spans::Lineage;
use spill::Spill;
pub use states::Change;

use crate::anomaly::Anomalies;
use crate::error::{Error, Result};
use crate::{OnProgress, Options};

/// In place of an interval's id.
const NO_INTERVAL: i64 = -1;

/// The feedlet of a track that has no rows.
const NO_FEEDLET: i64 = -1;

/// What a track costs beyond its key: its feedlet, and its place in the runs' indexes.
const TRACK_BYTES: usize = 200;

/// What a reader knows once it has read everything.
pub trait Legend: Sync {
    fn feedlet(&self, track_key: &[u8]) -> Feedlet;

    /// A stack's frames, innermost first.
    fn frames(&self, _stack_key: &[u8]) -> Vec<&str> {
        Vec::new()
    }

    /// How many of the first tracks are feedlets even without rows, and so keep their numbers.
    fn fixed_tracks(&self) -> u32 {
        0
    }

    /// Adds the type space, clock, properties and event types.
    fn describe(self: Box<Self>, feed: &mut FeedDescription);
}

/// What is counted of some records.
struct Tally {
    first: i64,
    last: i64,
    /// How many samples and events there are.
    seq: u64,
    anchors: u64,
    has_links: bool,
    anomalies: Anomalies,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            first: i64::MAX,
            last: i64::MIN,
            seq: 0,
            anchors: 0,
            has_links: false,
            anomalies: Anomalies::default(),
        }
    }
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.seq += other.seq;
        self.anchors += other.anchors;
        self.has_links |= other.has_links;
        self.anomalies.add(&other.anomalies);
    }
}

#[derive(Default)]
struct Shared {
    names: Interner,
    categories: Interner,
    tracks: Interner,
    tally: Tally,
}

pub struct FeedBuilder {
    runs: Runs,
    strict: bool,
    shared: Mutex<Shared>,
}

impl FeedBuilder {
    pub(crate) fn new(budget: Budget, options: &Options) -> Self {
        Self {
            runs: Runs::new(budget, Spill::new(options.spill_dir.clone())),
            strict: options.strict,
            shared: Mutex::default(),
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.runs.budget
    }

    /// Counts anomalies, and fails if they or earlier ones are more than the user allows.
    pub(crate) fn report(&self, anomalies: &Anomalies) -> Result<()> {
        self.note(anomalies);
        self.check(&self.shared.lock(), 0)
    }

    fn note(&self, anomalies: &Anomalies) {
        self.shared.lock().tally.anomalies.add(anomalies);
    }

    fn check(&self, shared: &Shared, position: u64) -> Result<()> {
        let tracks = shared.tracks.bytes() + shared.tracks.len() as usize * TRACK_BYTES;
        let limit = self.budget().interned;
        if shared.names.bytes() + shared.categories.bytes() + tracks > limit {
            let what = "the distinct names, categories and threads take";
            return Err(Error::TooLarge {
                position,
                what,
                limit,
            });
        }
        if self.strict {
            shared.tally.anomalies.refuse_repairs()
        } else {
            Ok(())
        }
    }

    /// Writes the feed, once every collector is finished.
    pub(crate) fn finish(
        self,
        legend: Box<dyn Legend>,
        sink: &dyn BlockSink,
        progress: OnProgress,
    ) -> Result<FeedDescription> {
        let Shared {
            names,
            categories,
            tracks,
            tally,
        } = std::mem::take(&mut *self.shared.lock());
        pair::pair(&self, Stream::Marks, tally.last)?;
        pair::pair(&self, Stream::AsyncMarks, tally.last)?;
        self.report(&tally.anomalies)?;
        let lanes = lanes::assign(&self.runs, tracks.len())?;
        spans::resolve(&self, tally.has_links)?;
        self.report(&Anomalies::default())?;

        let tables = [
            (Table::Intervals, Stream::Intervals),
            (Table::Samples, Stream::Samples),
            (Table::Events, Stream::Events),
            (Table::States, Stream::States),
            (Table::Stacks, Stream::Stacks),
        ]
        .map(|(table, stream)| (table, self.runs.take(stream)));
        let mut feed = FeedDescription::default();
        let mut feedlet_of_track = Vec::new();
        let mut row_count = 0;
        for track in 0..tracks.len() + lanes.len() as u32 {
            feedlet_of_track.push(NO_FEEDLET);
            let rows: u64 = tables
                .iter()
                .filter_map(|(_, rows)| rows.counts.get(track as usize))
                .sum();
            if rows > 0 || track < legend.fixed_tracks() {
                feedlet_of_track[track as usize] = feed.feedlets.len() as i64;
                let lane = track
                    .checked_sub(tracks.len())
                    .map(|lane| &lanes[lane as usize]);
                let mut feedlet = legend.feedlet(tracks.get(lane.map_or(track, |lane| lane.track)));
                if let Some(lane) = lane.filter(|lane| lane.number > 0) {
                    feedlet.name += &format!(" #{}", lane.number + 1);
                }
                feed.feedlets.push(feedlet);
                row_count += rows;
            }
        }
        let output = Output {
            builder: &self,
            columns: Columns {
                names: Arc::new(names.into_array()),
                categories: Arc::new(categories.into_array()),
                feedlet_of_track,
                legend: &*legend,
            },
            sink,
            progress,
            rows_stored: AtomicU64::new(0),
            rows_in_all: row_count - tally.anchors,
            last_moment: tally.last,
        };
        output.write(&tables)?;
        drop(tables);
        flows::link(&self)?;
        output.write(&[(Table::Flows, self.runs.take(Stream::Flows))])?;

        feed.span = (output.rows_in_all > 0).then_some((tally.first, tally.last));
        feed.anomalies = self.shared.lock().tally.anomalies.describe();
        legend.describe(&mut feed);
        Ok(feed)
    }
}
