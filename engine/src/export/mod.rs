//! Writes a feed, or a window of it, as Chrome's JSON.
//!
//! Rows stream from the store to the file. Only the window's flows and distinct frames are held.

mod links;
mod rows;
mod threads;
mod writer;

use std::collections::BTreeMap;
use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::TryStreamExt;
use tine_schema::{Table, parse_duration};
use tine_store::FeedEntry;

use crate::{Access, Engine, Error, ErrorKind, Outcome, Result, Session, feeds, parse};
use links::Links;
use rows::Exporter;

/// An edge of a window.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Ts(i64),
    AfterStart(i64),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let nanoseconds = |text: &str| text.parse().ok().or_else(|| parse_duration(text).ok());
        let dated = || {
            chrono::DateTime::parse_from_rfc3339(text)
                .ok()?
                .timestamp_nanos_opt()
        };
        match text.trim().strip_prefix('+') {
            Some(offset) => nanoseconds(offset).map(Self::AfterStart),
            None => nanoseconds(text.trim()).or_else(dated).map(Self::Ts),
        }
        .ok_or(
            "write a ts, such as 1500000000 or 1.5s, or a time after the feed's start, such as +2s",
        )
    }
}

/// The rows of one feed that meet `[from, to)`.
struct Selection {
    session: Session,
    feed: String,
    from: Option<i64>,
    to: Option<i64>,
}

impl Selection {
    /// Where a table's rows meet the window.
    fn meeting(&self, table: Table) -> String {
        let from = self.from.map(|from| match table {
            // An empty interval at the window's start is in it, and one that ends there is not.
            Table::Intervals | Table::States => {
                format!("AND ts + dur >= {from} AND (ts + dur > {from} OR dur = 0)")
            }
            _ => format!("AND ts >= {from}"),
        });
        let to = self.to.map(|to| format!("AND ts < {to}"));
        format!(
            "FROM {} WHERE feed = $1 {} {}",
            table.name(),
            from.unwrap_or_default(),
            to.unwrap_or_default()
        )
    }

    /// Returns the number of rows.
    async fn scan(
        &mut self,
        sql: &str,
        mut take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let feed = vec![ScalarValue::from(&*self.feed)];
        let Outcome::Rows(mut batches) = self.session.execute(&parse(sql)?[0], feed).await? else {
            unreachable!("a query gives rows")
        };
        let mut count = 0;
        while let Some(batch) = batches.try_next().await? {
            take(&batch)?;
            count += batch.num_rows() as u64;
        }
        Ok(count)
    }
}

impl Engine {
    /// Intervals and states that meet the window are whole, and each series has the sample that
    /// holds at its start. Returns how many rows of each table were written.
    pub async fn export(
        self: &Arc<Self>,
        feed: &str,
        window: [Option<Moment>; 2],
        out: &mut (dyn Write + Send),
    ) -> Result<BTreeMap<Table, u64>> {
        let mut session = self.session(Access::Local);
        session.hold_snapshot().await?;
        let snapshot = session.catalog.reading.snapshot();
        let entry = feeds::find(&snapshot, feed)?;
        let [from, to] = resolve(entry, window)?;
        let mut selection = Selection {
            session,
            feed: feed.into(),
            from,
            to,
        };
        let manifest = self.store.manifest(entry).await?;
        let memory =
            MemoryConsumer::new("the export's flows and frames").register(self.memory_pool());
        let links = Links::read(&mut selection, entry, &memory).await?;
        let mut counts = BTreeMap::from([(Table::Flows, links.len() as u64)]);
        let mut exporter = Exporter::new(entry, &manifest.description.feedlets, links, memory, out);

        if let Some(from) = from {
            let sql = format!(
                "SELECT feedlet, max(ts) AS ts, name, last_value(value ORDER BY ts, seq) FROM samples
                 WHERE feed = $1 AND ts < {from} GROUP BY feedlet, name ORDER BY 1, 2, 3"
            );
            counts.insert(
                Table::Samples,
                selection
                    .scan(&sql, |batch| exporter.write(Table::Samples, batch))
                    .await?,
            );
        }
        for &table in entry.rows.keys().filter(|table| table.is_timed()) {
            let order = table
                .tie_break()
                .map(|column| format!(", {column}"))
                .unwrap_or_default();
            let sql = format!(
                "SELECT {} {} ORDER BY feedlet, ts{order}",
                exporter.columns(table),
                selection.meeting(table)
            );
            *counts.entry(table).or_default() += selection
                .scan(&sql, |batch| exporter.write(table, batch))
                .await?;
        }
        exporter.finish()?;
        counts.retain(|_, count| *count > 0);
        Ok(counts)
    }
}

fn resolve(feed: &FeedEntry, window: [Option<Moment>; 2]) -> Result<[Option<i64>; 2]> {
    let (start, end) = feed.shifted_span().unwrap_or_default();
    let [from, to] = window.map(|edge| {
        edge.map(|edge| match edge {
            Moment::Ts(ts) => ts,
            Moment::AfterStart(offset) => start.saturating_add(offset),
        })
    });
    let problem = match (from.unwrap_or(i64::MIN), to.unwrap_or(i64::MAX)) {
        (from, to) if from >= to => "the window ends before it starts",
        (from, to) if from > end || to <= start => "the window is outside the feed",
        _ => {
            return Ok([
                from.filter(|&from| from > start),
                to.filter(|&to| to <= end),
            ]);
        }
    };
    let help = format!(
        "feed \"{}\" runs from ts {start} to {end}; +2s is two seconds after its start",
        feed.name
    );
    Err(Error::new(ErrorKind::OutOfRange, problem).with_help(help))
}
