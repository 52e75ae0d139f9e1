//! Passes sorted streams to the sink.
//!
//! Each thread takes a part, largest first, and merges, nests and encodes it. Threads that
//! find no part left encode the blocks of those still at work, so a trace of one thread also
//! uses every core.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_channel::Sender;
use tine_schema::{BlockPlace, BlockSink, Table};

use super::FeedBuilder;
use super::block::{Block, Blocks};
use super::columns::Columns;
use super::merge::Sorted;
use super::nest::Nester;
use super::sort::Sorter;
use super::states::Timeline;
use crate::anomaly::Anomalies;
use crate::error::{Error, Result};
use crate::workers::{self, Queue};
use crate::{OnProgress, Progress};

/// A frame's name is many times longer than its key, so blocks of stacks end sooner.
const FRAME_GROWTH: usize = 8;

pub struct Output<'a> {
    pub builder: &'a FeedBuilder,
    pub columns: Columns<'a>,
    pub sink: &'a dyn BlockSink,
    pub progress: OnProgress<'a>,
    pub rows_stored: AtomicU64,
    /// The rows of all timed tables.
    pub rows_in_all: u64,
    pub last_moment: i64,
}

struct Part<'a> {
    table: Table,
    number: u32,
    rows: &'a Sorted<'a>,
    tracks: Range<u32>,
    row_count: u64,
    rows_before: u64,
}

/// Shared by whoever has work to do on a part. The last to let go closes it.
struct OpenPart {
    table: Table,
    number: u32,
    has_blocks: AtomicBool,
}

type Handover = (Arc<OpenPart>, Block);

impl Output<'_> {
    pub fn write(&self, tables: &[(Table, Sorted)]) -> Result<()> {
        let mut parts = Vec::new();
        for &(table, ref rows) in tables {
            let mut rows_before = 0;
            for (number, (tracks, row_count)) in (0..).zip(rows.parts()) {
                parts.push(Part {
                    table,
                    number,
                    rows,
                    tracks,
                    row_count,
                    rows_before,
                });
                rows_before += row_count;
            }
        }
        parts.sort_by_key(|part| Reverse(part.row_count));
        let parts = Queue::new(parts);
        let threads = self.builder.budget().threads;
        let (sender, handed_over) = crossbeam_channel::bounded::<Handover>(threads);
        let has_helpers = AtomicBool::new(false);
        workers::run(vec![sender; threads], |sender| {
            let mut flow_points = Sorter::new(&self.builder.runs);
            parts.drain(|part| self.write_part(part, &mut flow_points, (&has_helpers, &sender)))?;
            drop(sender);
            flow_points.finish()?;
            has_helpers.store(true, Ordering::Relaxed);
            handed_over
                .iter()
                .try_for_each(|handover| self.encode(handover))
        })
    }

    fn write_part(
        &self,
        part: &Part,
        flow_points: &mut Sorter,
        (has_helpers, helpers): (&AtomicBool, &Sender<Handover>),
    ) -> Result<()> {
        let open = Arc::new(OpenPart {
            table: part.table,
            number: part.number,
            has_blocks: AtomicBool::new(false),
        });
        let mut emit = |block| {
            let handover = (Arc::clone(&open), block);
            if !has_helpers.load(Ordering::Relaxed) {
                return self.encode(handover);
            }
            helpers
                .try_send(handover)
                .or_else(|refusal| self.encode(refusal.into_inner()))
        };
        let mut blocks = Blocks::new(&self.builder.runs, &part.rows.counts, &mut emit);
        if part.table == Table::Intervals {
            let mut anomalies = Anomalies::default();
            let first_id = self.builder.first_id() + part.rows_before as i64;
            let mut nester = Nester::new(blocks, first_id, flow_points, &mut anomalies);
            part.rows
                .scan(&part.tracks, |row, args| nester.push(row, args))?;
            nester.finish()?;
            self.builder.note(&anomalies);
        } else if part.table == Table::States {
            let mut anomalies = Anomalies::default();
            let mut timeline = Timeline::new(blocks, self.last_moment, &mut anomalies);
            timeline.provisional = self.builder.provisional.as_ref();
            part.rows.scan(&part.tracks, |row, _| timeline.push(row))?;
            timeline.finish()?;
            self.builder.note(&anomalies);
        } else {
            if part.table == Table::Stacks {
                blocks.args_limit = blocks.args_limit.div_ceil(FRAME_GROWTH);
            }
            part.rows
                .scan(&part.tracks, |row, args| blocks.push(row, args))?;
            blocks.cut()?;
        }
        self.release(open)
    }

    fn encode(&self, (part, block): Handover) -> Result<()> {
        let place = BlockPlace {
            table: part.table,
            part: part.number,
            index: block.index.into(),
        };
        let count = block.rows.rows.len() as u64;
        self.sink
            .write(place, self.columns.batch(part.table, block))
            .map_err(Error::Sink)?;
        part.has_blocks.store(true, Ordering::Relaxed);
        if part.table.is_timed() {
            let rows = self.rows_stored.fetch_add(count, Ordering::Relaxed) + count;
            (self.progress)(Progress::Stored {
                rows: rows.min(self.rows_in_all),
                of: self.rows_in_all,
            });
        }
        self.release(part)
    }

    fn release(&self, part: Arc<OpenPart>) -> Result<()> {
        match Arc::into_inner(part) {
            Some(part) if part.has_blocks.load(Ordering::Relaxed) => self
                .sink
                .close(part.table, part.number)
                .map_err(Error::Sink),
            _ => Ok(()),
        }
    }
}
