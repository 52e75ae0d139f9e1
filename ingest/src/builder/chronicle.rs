//! Puts the records of all streams and tracks in one order: that of the moments when each is complete.

use super::FeedBuilder;
use super::Tally;
use super::parcel::Texts;
use super::row::{Row, Stream};
use super::sort::Sorter;
use super::spans::split_prefix;
use crate::anomaly::Anomalies;
use crate::error::Result;

/// Takes a record's moment, and the record as its reader gave it.
pub type Visit<'a> = &'a mut dyn FnMut(i64, Stream, Row, &[u8]) -> Result<()>;

/// Sorted as samples are, by `ts` and `tag`.
const CHRONICLE: Stream = Stream::Samples;

impl FeedBuilder {
    /// `play` gets what the rows' numbers mean, their tally, and a function that visits them.
    /// Returns the anomalies of reading.
    pub(crate) fn in_time_order(
        self,
        play: impl FnOnce(Texts, &Tally, &dyn Fn(Visit) -> Result<()>) -> Result<()>,
    ) -> Result<Anomalies> {
        let shared = std::mem::take(&mut *self.shared.lock());
        let (mut sorter, mut record, mut count) = (Sorter::new(&self.runs), Vec::new(), 0);
        for rows in Stream::ALL.map(|stream| self.runs.take(stream)) {
            rows.scan(&(0..u32::MAX), |row, args| {
                bytemuck::bytes_of(&rows.stream.as_collected(*row)).clone_into(&mut record);
                record.extend_from_slice(args);
                count += 1;
                let entry = Row {
                    ts: rows.stream.end(row, args),
                    value: rows.stream as i64,
                    tag: count,
                    ..Row::default()
                };
                sorter.push(CHRONICLE, entry, &record)
            })?;
        }
        sorter.finish()?;
        let chronicle = self.runs.take(CHRONICLE);
        play(shared.texts(), &shared.tally, &|visit| {
            chronicle.scan(&(0..1), |entry, record| {
                let (row, args) = split_prefix(record);
                visit(entry.ts, Stream::ALL[entry.value as usize], row, args)
            })
        })?;
        Ok(shared.tally.anomalies)
    }
}
