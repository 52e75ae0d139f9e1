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
mod chronicle;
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
mod parcel;
mod provisional;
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
pub use parcel::{Parcel, Streams, Stretch, Texts};
pub use provisional::Provisional;
pub use row::{NONE, Rows, Stream};
use sort::Runs;
pub use spans::Lineage;

pub use states::Change;

use crate::anomaly::Anomalies;
use crate::error::{Result, check_size};
use crate::live::Outlet;
use crate::{OnProgress, Options};

/// In place of an interval's id.
const NO_INTERVAL: i64 = -1;

/// The feedlet of a track that has no rows.
const NO_FEEDLET: i64 = -1;

/// What a track costs beyond its key: its feedlet, and its place in the runs' indexes.
const TRACK_BYTES: usize = 200;

/// What a reader knows besides rows.
pub trait Legend: Sync {
    fn feedlet(&self, track_key: &[u8]) -> Feedlet;

    /// A stack's frames, innermost first.
    fn frames<'a>(&'a self, _stack_key: &'a [u8]) -> Vec<&'a str> {
        Vec::new()
    }

    /// How many of the first tracks are feedlets even without rows, and so keep their numbers.
    fn fixed_tracks(&self) -> u32 {
        0
    }

    /// Adds the type space, clock, properties and event types.
    fn describe(&self, feed: &mut FeedDescription);
}

/// What is counted of some records.
pub struct Tally {
    pub first: i64,
    pub last: i64,
    /// How many samples and events there are.
    pub seq: u64,
    pub anchors: u64,
    pub has_links: bool,
    pub anomalies: Anomalies,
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
    pub fn span(&self) -> Option<(i64, i64)> {
        (self.first <= self.last).then_some((self.first, self.last))
    }

    pub fn add(&mut self, other: &Self) {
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

impl Shared {
    fn texts(&self) -> Texts<'_> {
        Texts {
            names: &self.names,
            categories: &self.categories,
            tracks: &self.tracks,
        }
    }
}

pub struct FeedBuilder {
    runs: Runs,
    strict: bool,
    shared: Mutex<Shared>,
    /// Set where a live source is read: records go there, and nothing is built.
    outlet: Option<Mutex<Outlet>>,
    /// Set where a segment of a live feed is built.
    pub(crate) provisional: Option<Provisional>,
}

impl FeedBuilder {
    pub(crate) fn new(budget: Budget, options: &Options) -> Self {
        Self {
            runs: Runs::new(budget),
            strict: options.strict,
            shared: Mutex::default(),
            outlet: None,
            provisional: None,
        }
    }

    /// One thread reads a live source, since its pieces come one at a time.
    pub(crate) fn live(options: &Options, outlet: Outlet) -> Self {
        let budget = Budget {
            threads: 1,
            ..Budget::of(options)
        };
        Self {
            outlet: Some(Mutex::new(outlet)),
            ..Self::new(budget, options)
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.outlet.is_some()
    }

    /// With what was reported outside any collector.
    pub(crate) fn into_outlet(self) -> Outlet {
        let mut outlet = self.outlet.expect("it is live").into_inner();
        outlet.reported = self.shared.into_inner().tally.anomalies;
        outlet
    }

    pub(crate) fn continue_from(&self, seq: u64, last_moment: Option<i64>) {
        let tally = &mut self.shared.lock().tally;
        (tally.seq, tally.last) = (seq, last_moment.unwrap_or(i64::MIN));
    }

    /// What the next segment [continues from](Self::continue_from).
    pub(crate) fn reach(&self) -> (u64, Option<i64>) {
        let tally = &self.shared.lock().tally;
        (tally.seq, Some(tally.last).filter(|&last| last > i64::MIN))
    }

    pub(crate) fn with_names(&self, work: impl FnOnce(&mut Interner)) {
        work(&mut self.shared.lock().names);
    }

    fn first_id(&self) -> i64 {
        self.provisional.as_ref().map_or(0, |it| it.first_id)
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
        let bytes = shared.names.bytes() + shared.categories.bytes() + tracks;
        let what = "the distinct names, categories and threads take";
        check_size(what, bytes, self.budget().interned, position)?;
        if self.strict {
            shared.tally.anomalies.refuse_repairs()
        } else {
            Ok(())
        }
    }

    /// Writes the feed, once every collector is finished.
    pub(crate) fn finish(
        self,
        legend: &dyn Legend,
        sink: &dyn BlockSink,
        progress: OnProgress,
    ) -> Result<FeedDescription> {
        let shared = std::mem::take(&mut *self.shared.lock());
        self.write(shared, legend, sink, progress)
    }

    /// Also returns the records to carry into the next segment.
    pub(crate) fn finish_segment(
        self,
        legend: &dyn Legend,
        sink: &dyn BlockSink,
    ) -> Result<(FeedDescription, Option<Parcel>)> {
        let shared = std::mem::take(&mut *self.shared.lock());
        let kept = Shared {
            names: shared.names.clone(),
            categories: shared.categories.clone(),
            tracks: shared.tracks.clone(),
            tally: Tally::default(),
        };
        let segment = self.write(shared, legend, sink, &|_| {})?;
        let open = self.provisional.map(|provisional| {
            let (open, texts) = (&mut provisional.open.into_inner(), kept.texts());
            let key = |key: &[u8], out: &mut Vec<u8>| out.extend_from_slice(key);
            Parcel::pack(open, texts, 0..0, key, Stretch::default(), &[])
        });
        Ok((segment, open))
    }

    fn write(
        &self,
        shared: Shared,
        legend: &dyn Legend,
        sink: &dyn BlockSink,
        progress: OnProgress,
    ) -> Result<FeedDescription> {
        let Shared {
            names,
            categories,
            tracks,
            tally,
        } = shared;
        pair::pair(self, Stream::Marks, tally.last)?;
        pair::pair(self, Stream::AsyncMarks, tally.last)?;
        self.report(&tally.anomalies)?;
        let lanes = lanes::assign(&self.runs, tracks.len())?;
        spans::resolve(self, tally.has_links)?;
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
            let rows: u64 = tables
                .iter()
                .filter_map(|(_, rows)| rows.counts.get(track as usize))
                .sum();
            row_count += rows;
            let lane = track.checked_sub(tracks.len());
            let lane = lane.map(|lane| &lanes[lane as usize]);
            let (key, lane) = lane.map_or((track, 0), |lane| (lane.track, lane.number));
            let key = tracks.get(key);
            let number = match &self.provisional {
                Some(provisional) => (provisional.numbering)(key, lane, rows > 0),
                None => (rows > 0 || track < legend.fixed_tracks()).then(|| {
                    feed.feedlets.push(legend.feedlet(key).on_lane(lane));
                    feed.feedlets.len() as i64 - 1
                }),
            };
            feedlet_of_track.push(number.unwrap_or(NO_FEEDLET));
        }
        let output = Output {
            builder: self,
            columns: Columns {
                names: Arc::new(names.into_array()),
                categories: Arc::new(categories.into_array()),
                feedlet_of_track,
                legend,
            },
            sink,
            progress,
            rows_stored: AtomicU64::new(0),
            rows_in_all: row_count - tally.anchors,
            last_moment: tally.last,
        };
        output.write(&tables)?;
        drop(tables);
        flows::link(self)?;
        output.write(&[(Table::Flows, self.runs.take(Stream::Flows))])?;

        feed.span = (output.rows_in_all > 0).then_some((tally.first, tally.last));
        feed.anomalies = self.shared.lock().tally.anomalies.describe();
        legend.describe(&mut feed);
        Ok(feed)
    }
}
