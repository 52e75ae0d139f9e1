//! Puts the rows of many feedlets in time order without sorting the table.
//!
//! Blocks are read in order of their first `ts`. Once a block is read, every row before the
//! next block's first `ts` is at hand, so those rows are merged and let go. Memory follows the
//! number of blocks that overlap in time, not the length of the trace.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
use tine_schema::BLOCK_ROWS;

use super::read::{BlockReader, ScanBlock, batch_of};

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) enum TimeOrder {
    WithinFeeds,
    AcrossFeeds,
}

impl TimeOrder {
    /// Blocks are merged only with others of the same group.
    fn group(self, block: &ScanBlock) -> &str {
        match self {
            Self::WithinFeeds => &block.feed.entry.name,
            Self::AcrossFeeds => "",
        }
    }

    pub fn sort(self, blocks: &mut [ScanBlock]) {
        blocks.sort_by(|a, b| (self.group(a), a.span().0).cmp(&(self.group(b), b.span().0)));
    }

    /// An estimate of the most memory that merging these blocks takes.
    pub fn peak_bytes(self, reader: &BlockReader, blocks: &[ScanBlock]) -> usize {
        let edges = blocks.iter().flat_map(|block| {
            let (group, (first, last), rows) =
                (self.group(block), block.span(), block.block().rows as isize);
            [(group, first, -rows), (group, last, rows)]
        });
        let held = edges.sorted_unstable().scan(0, |held, (.., released)| {
            *held -= released;
            Some(*held as usize)
        });
        let widths = reader
            .schema
            .fields()
            .iter()
            .map(|field| match field.name().as_str() {
                "args" | "frames" => 128,
                _ => field.data_type().primitive_width().unwrap_or(16),
            });
        held.max().unwrap_or(0) * (widths.sum::<usize>() + size_of::<Row>() + 16)
    }
}

/// A reader that gives `ts` and the tie-break (or `ts` again) after the scan's own columns.
pub(super) fn with_keys(reader: &BlockReader) -> Result<BlockReader> {
    let table = reader.table.schema();
    let mut reader = reader.clone();
    for key in ["ts", reader.table.tie_break().unwrap_or("ts")] {
        reader.columns.push(table.index_of(key)?);
    }
    reader.schema = Arc::new(table.project(&reader.columns)?);
    Ok(reader)
}

struct Row {
    ts: i64,
    tie: i64,
    batch: u32,
    row: u32,
}

/// A block that has rows left.
struct Held {
    batch: RecordBatch,
    ts: ScalarBuffer<i64>,
    tie: ScalarBuffer<i64>,
    /// The rows left of each stretch that is in order: usually one to a feedlet.
    runs: Vec<std::ops::Range<usize>>,
    bytes: usize,
}

impl Held {
    fn new(batch: RecordBatch) -> Self {
        let key = |back| {
            batch
                .column(batch.num_columns() - back)
                .as_primitive::<Int64Type>()
                .values()
                .clone()
        };
        let (ts, tie) = (key(2), key(1));
        let breaks = (1..ts.len()).filter(|&row| ts[row] < ts[row - 1]);
        let edges = [0].into_iter().chain(breaks).chain([ts.len()]);
        Self {
            runs: edges
                .tuple_windows()
                .map(|(start, end)| start..end)
                .collect(),
            bytes: batch.get_array_memory_size(),
            batch,
            ts,
            tie,
        }
    }
}

/// Takes the rows before `limit`, or all of them, in order.
fn take_rows(held: &mut [Held], limit: Option<i64>) -> Vec<Row> {
    let mut rows = Vec::new();
    for (batch, held) in held.iter_mut().enumerate() {
        held.runs.retain_mut(|run| {
            let due = limit.map_or(run.len(), |limit| {
                held.ts[run.clone()].partition_point(|&ts| ts < limit)
            });
            rows.extend((run.start..run.start + due).map(|row| Row {
                ts: held.ts[row],
                tie: held.tie[row],
                batch: batch as u32,
                row: row as u32,
            }));
            run.start += due;
            run.start < run.end
        });
    }
    // The stable sort finds the runs and merges them.
    rows.sort_by_key(|row| (row.ts, row.tie));
    rows
}

fn gather(schema: &SchemaRef, held: &[Held], rows: &[Row]) -> Result<RecordBatch> {
    let places = rows
        .iter()
        .map(|row| (row.batch as usize, row.row as usize))
        .collect_vec();
    let columns = (0..schema.fields().len()).map(|column| {
        let arrays = held
            .iter()
            .map(|held| held.batch.column(column).as_ref() as &dyn Array)
            .collect_vec();
        interleave(&arrays, &places)
    });
    batch_of(Arc::clone(schema), columns.try_collect()?, rows.len())
}

/// `batches` are `blocks`, in [`TimeOrder::sort`]'s order, as [`with_keys`] reads them.
pub(super) fn merge(
    order: TimeOrder,
    reader: &BlockReader,
    blocks: Vec<ScanBlock>,
    mut batches: BoxStream<'static, Result<RecordBatch>>,
    memory: MemoryReservation,
) -> BoxStream<'static, Result<RecordBatch>> {
    let schema = Arc::clone(&reader.schema);
    let merged = async_stream::try_stream! {
        let mut held = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            held.extend(batches.next().await.transpose()?.map(Held::new));
            memory.try_resize(held.iter().map(|held| held.bytes).sum())?;
            let next = blocks.get(index + 1).filter(|next| order.group(next) == order.group(block));
            let rows = take_rows(&mut held, next.map(|next| next.span().0));
            for rows in rows.chunks(BLOCK_ROWS) {
                yield gather(&schema, &held, rows)?;
                tokio::task::coop::consume_budget().await;
            }
            held.retain(|held| !held.runs.is_empty());
        }
    };
    merged.boxed()
}
