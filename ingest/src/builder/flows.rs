//! Links the points of each flow, in time order, once they are bound to intervals.
//!
//! A lone arrival that precedes a lone departure is linked to it all the same: a GPU's clock
//! can put a kernel just before its launch.

use super::row::{Row, Stream, flag};
use super::sort::Sorter;
use super::{FeedBuilder, NO_INTERVAL};
use crate::anomaly::{Anomalies, Oddity};
use crate::error::Result;
use crate::workers::{self, Queue};

/// Turns [`Stream::FlowPoints`] into [`Stream::Flows`].
pub fn link(builder: &FeedBuilder) -> Result<()> {
    let points = builder.runs.take(Stream::FlowPoints);
    let parts = points.parts();
    let threads = builder.budget().threads.min(parts.len());
    let parts = Queue::new(parts);
    workers::run(0..threads, |_| {
        let mut linker = Linker {
            flow: 0,
            departure: None,
            is_linked: false,
            early_arrival: None,
            sorter: Sorter::new(&builder.runs),
            anomalies: Anomalies::default(),
        };
        parts.drain(|(buckets, _)| points.scan(buckets, |point, _| linker.point(point)))?;
        linker.leave_flow()?;
        builder.note(&linker.anomalies);
        linker.sorter.finish()
    })
}

struct Linker<'a> {
    flow: u64,
    departure: Option<Row>,
    /// Whether the departure is part of a link yet.
    is_linked: bool,
    early_arrival: Option<Row>,
    sorter: Sorter<'a>,
    anomalies: Anomalies,
}

impl Linker<'_> {
    fn point(&mut self, point: &Row) -> Result<()> {
        if point.tag != self.flow {
            self.leave_flow()?;
            self.flow = point.tag;
        }
        let source = self.departure.filter(|_| point.has(flag::FLOW_IN));
        if let Some(source) = source {
            self.join(&source, point)?;
        } else if !point.has(flag::FLOW_OUT) {
            let earlier = self.early_arrival.replace(*point);
            self.give_up(earlier);
        }
        // A step that found no interval must not break the chain.
        let is_lost_step = source.is_some() && point.value == NO_INTERVAL;
        if point.has(flag::FLOW_END) || (point.has(flag::FLOW_OUT) && !is_lost_step) {
            self.give_up(self.departure.filter(|_| !self.is_linked));
            self.departure = point.has(flag::FLOW_OUT).then_some(*point);
            self.is_linked = source.is_some();
        }
        Ok(())
    }

    fn leave_flow(&mut self) -> Result<()> {
        match (
            self.departure.take().filter(|_| !self.is_linked),
            self.early_arrival.take(),
        ) {
            (Some(departure), Some(arrival)) => self.join(&departure, &arrival)?,
            (departure, arrival) => self.give_up(departure.or(arrival)),
        }
        Ok(())
    }

    fn join(&mut self, from: &Row, to: &Row) -> Result<()> {
        self.is_linked = true;
        if from.value == NO_INTERVAL || to.value == NO_INTERVAL {
            return Ok(());
        }
        let link = Row {
            track: 0,
            name: if from.has(flag::STATED) {
                to.name
            } else {
                from.name
            },
            ts: from.value,
            ..*to
        };
        self.sorter.push(Stream::Flows, link, &[])
    }

    fn give_up(&mut self, point: Option<Row>) {
        if let Some(point) =
            point.filter(|point| point.value != NO_INTERVAL && !point.has(flag::STATED))
        {
            self.anomalies
                .note(Oddity::UNMATCHED_FLOW, point.position());
        }
    }
}
