//! The records that stand for the rows of each table.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;

use arrow::array::{ArrayAccessor, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::execution::memory_pool::MemoryReservation;
use serde_json::json;
use tine_schema::export::RecordNote;
use tine_schema::{Feedlet, Table};
use tine_store::FeedEntry;

use super::links::Links;
use super::threads::{Lane, Packer, Threads};
use super::writer::Writer;
use crate::Result;
use crate::feeds::states_parents;

pub fn integers(batch: &RecordBatch, column: usize) -> Result<Int64Array> {
    Ok(cast(batch.column(column), &DataType::Int64)?
        .as_primitive()
        .clone())
}

pub fn texts(batch: &RecordBatch, column: usize) -> Result<StringViewArray> {
    Ok(cast(batch.column(column), &DataType::Utf8View)?
        .as_string_view()
        .clone())
}

fn cell<A: ArrayAccessor>(column: A, row: usize) -> Option<A::Item> {
    column.is_valid(row).then(|| column.value(row))
}

pub struct Exporter<'a> {
    writer: Writer<'a>,
    threads: Threads<'a>,
    packer: Packer,
    links: Links,
    states_parents: bool,
    /// The first feedlet to have each series of each process.
    series: HashMap<(i64, String), usize>,
    /// The tree of frames: each one's number by its name and its caller's number.
    frames: HashMap<(String, Option<usize>), usize>,
    memory: MemoryReservation,
}

/// A row's place in its batch, and what every timed table starts with: feedlet, time and name.
type Row<'a> = (usize, usize, i64, &'a str);

impl<'a> Exporter<'a> {
    pub fn new(
        feed: &FeedEntry,
        feedlets: &'a [Feedlet],
        links: Links,
        memory: MemoryReservation,
        out: &'a mut (dyn Write + Send),
    ) -> Self {
        Self {
            writer: Writer::new(feed, out),
            threads: Threads::new(feedlets),
            packer: Packer::default(),
            links,
            states_parents: states_parents(feed),
            series: HashMap::new(),
            frames: HashMap::new(),
            memory,
        }
    }

    /// What [`Self::write`] takes.
    pub fn columns(&self, table: Table) -> String {
        let family = if self.states_parents {
            "args->>'trace_id'"
        } else {
            "NULL"
        };
        match table {
            Table::Intervals => format!(
                "feedlet, ts, name, category, args, {family} AS family, dur, id, parent_id, unfinished"
            ),
            Table::Events => "feedlet, ts, name, category, args".into(),
            Table::States => "feedlet, ts, state, dur, cpu, waker, unfinished".into(),
            Table::Stacks => "feedlet, ts, kind, weight, frames".into(),
            Table::Samples | Table::Flows => "feedlet, ts, name, value".into(),
        }
    }

    pub fn write(&mut self, table: Table, batch: &RecordBatch) -> Result<()> {
        let (feedlets, times, names) = (integers(batch, 0)?, integers(batch, 1)?, texts(batch, 2)?);
        let row = |index| {
            (
                index,
                feedlets.value(index) as usize,
                times.value(index),
                names.value(index),
            )
        };
        let rows = (0..batch.num_rows()).map(row);
        match table {
            Table::Intervals => self.intervals(batch, rows),
            Table::Events => self.events(batch, rows),
            Table::States => self.states(batch, rows),
            Table::Stacks => self.stacks(batch, rows),
            Table::Samples | Table::Flows => self.samples(batch, rows),
        }
    }

    /// The ends of a flow follow their intervals, and are at their starts.
    fn intervals<'b>(
        &mut self,
        batch: &RecordBatch,
        rows: impl Iterator<Item = Row<'b>>,
    ) -> Result<()> {
        let (categories, args, families) = (texts(batch, 3)?, texts(batch, 4)?, texts(batch, 5)?);
        let (durations, ids, parents, unfinished) = (
            integers(batch, 6)?,
            integers(batch, 7)?,
            integers(batch, 8)?,
            integers(batch, 9)?,
        );
        for (index, feedlet, ts, name) in rows {
            let (dur, id, parent) = (
                durations.value(index),
                ids.value(index),
                cell(&parents, index),
            );
            let lane = self
                .packer
                .place(feedlet, id, parent, ts, ts.saturating_add(dur));
            let (thread, tid) = self.threads.lane(feedlet, lane);
            let family = self.states_parents.then(|| {
                let mut hasher = DefaultHasher::new();
                cell(&families, index).hash(&mut hasher);
                hasher.finish() as u32
            });
            let span = |other| family.map(|family| (family, id, other));
            let note = RecordNote {
                tid,
                unfinished: unfinished.value(index) != 0,
                span: span(parent),
                ..RecordNote::default()
            };
            self.writer
                .begin("X", name, thread)
                .ts(ts)
                .microseconds("dur", dur)
                .end(cell(&categories, index), cell(&args, index), &note)?;
            for (end, name) in self.links.on(id) {
                let note = RecordNote {
                    tid,
                    span: span(Some(end.other_id)),
                    on: Some(dur),
                    ..RecordNote::default()
                };
                let record =
                    self.writer
                        .begin(if end.is_departure { "s" } else { "f" }, name, thread);
                record
                    .ts(ts)
                    .member("id", &end.number)
                    .member("bp", "e")
                    .end(Some("flow"), None, &note)?;
            }
        }
        Ok(())
    }

    fn events<'b>(
        &mut self,
        batch: &RecordBatch,
        mut rows: impl Iterator<Item = Row<'b>>,
    ) -> Result<()> {
        let (categories, args) = (texts(batch, 3)?, texts(batch, 4)?);
        rows.try_for_each(|(index, feedlet, ts, name)| {
            let record =
                self.writer
                    .begin("i", name, self.threads.lane(feedlet, Lane::Intervals(0)).0);
            record.ts(ts).member("s", "t").end(
                cell(&categories, index),
                cell(&args, index),
                &RecordNote::default(),
            )
        })
    }

    /// Viewers and Tine both name a series by the record's name, a space and the argument's key.
    fn samples<'b>(
        &mut self,
        batch: &RecordBatch,
        rows: impl Iterator<Item = Row<'b>>,
    ) -> Result<()> {
        let values = batch.column(3).as_primitive::<Float64Type>();
        for (index, feedlet, ts, name) in rows {
            let (thread, _) = self.threads.lane(feedlet, Lane::Samples);
            let parts = name
                .rsplit_once(' ')
                .filter(|(event, key)| !event.is_empty() && !key.is_empty());
            let (event, key) = parts.unwrap_or((name, ""));
            let record = self.writer.begin("C", event, thread).ts(ts);
            if *self
                .series
                .entry((thread.0, name.into()))
                .or_insert(feedlet)
                != feedlet
            {
                record.member(
                    "id",
                    &format!("{} {}", self.threads.feedlet(feedlet).name, thread.1),
                );
            }
            let args = match values.value(index) {
                value if value.is_finite() => json!({ key: value }),
                value => json!({ key: value.to_string() }),
            };
            record.member("args", &args).end(
                None,
                None,
                &RecordNote {
                    tid: Some(thread.1),
                    ..RecordNote::default()
                },
            )?;
        }
        Ok(())
    }

    fn states<'b>(
        &mut self,
        batch: &RecordBatch,
        rows: impl Iterator<Item = Row<'b>>,
    ) -> Result<()> {
        let (durations, cpus, wakers, unfinished) = (
            integers(batch, 3)?,
            integers(batch, 4)?,
            integers(batch, 5)?,
            integers(batch, 6)?,
        );
        for (index, feedlet, ts, name) in rows {
            let (thread, tid) = self.threads.lane(feedlet, Lane::States);
            let (cpu, waker) = (
                cell(&cpus, index).map(|cpu| cpu as u16),
                cell(&wakers, index).map(|waker| waker as usize),
            );
            let state = Some((cpu, waker.map(|waker| self.threads.home(waker))));
            let note = RecordNote {
                tid,
                state,
                unfinished: unfinished.value(index) != 0,
                ..RecordNote::default()
            };
            let record = self
                .writer
                .begin("X", name, thread)
                .ts(ts)
                .microseconds("dur", durations.value(index));
            match (cpu, waker) {
                (Some(cpu), _) => record.member("args", &json!({ "cpu": cpu })),
                (_, Some(waker)) => record.member(
                    "args",
                    &json!({ "waker": self.threads.feedlet(waker).name }),
                ),
                _ => record,
            }
            .end(Some("state"), None, &note)?;
        }
        Ok(())
    }

    fn stacks<'b>(
        &mut self,
        batch: &RecordBatch,
        rows: impl Iterator<Item = Row<'b>>,
    ) -> Result<()> {
        let (weights, lists) = (integers(batch, 3)?, batch.column(4).as_list::<i32>());
        let names = cast(lists.values(), &DataType::Utf8View)?;
        let names = names.as_string_view();
        for (index, feedlet, ts, kind) in rows {
            let (mut frame, mut leaf) = (None, "sample");
            for place in (lists.value_offsets()[index]..lists.value_offsets()[index + 1]).rev() {
                let next = self.frames.len();
                leaf = names.value(place as usize);
                frame = Some(*self.frames.entry((leaf.into(), frame)).or_insert(next));
                if frame == Some(next) {
                    self.memory.try_grow(leaf.len() + 128)?;
                }
            }
            let record = self
                .writer
                .begin("P", leaf, self.threads.lane(feedlet, Lane::Intervals(0)).0)
                .ts(ts);
            if let Some(frame) = frame {
                record.member("sf", &frame);
            }
            record.end(
                Some(kind),
                None,
                &RecordNote {
                    weight: Some(weights.value(index)),
                    ..RecordNote::default()
                },
            )?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.threads.describe(&mut self.writer)?;
        let mut frames: Vec<_> = self.frames.iter().collect();
        frames.sort_unstable_by_key(|(_, number)| **number);
        self.writer.finish(
            frames
                .into_iter()
                .map(|((name, parent), _)| (&**name, *parent)),
        )
    }
}
