//! Sets apart the rows of a segment that belong to other segments too.
//!
//! Open calls and states get blocks that count only while their segment is the last. Calls that
//! began in an earlier segment get blocks of their own as well, since their ids are out of order
//! and their times would spoil a block's range.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::Int64Type;
use arrow::error::ArrowError;
use parking_lot::Mutex;
use tine_schema::{BlockPlace, BlockSink, Table};

pub struct OpenRows<'a> {
    sink: &'a dyn BlockSink,
    covered_before: &'a BTreeMap<i64, i64>,
    last_moment: Option<i64>,
    covered: Mutex<BTreeMap<i64, i64>>,
    blocks: AtomicU64,
}

fn bigints<'a>(rows: &'a RecordBatch, name: &str) -> &'a Int64Array {
    rows[name].as_primitive::<Int64Type>()
}

impl<'a> OpenRows<'a> {
    pub fn new(
        sink: &'a dyn BlockSink,
        covered_before: &'a BTreeMap<i64, i64>,
        last_moment: Option<i64>,
    ) -> Self {
        Self {
            sink,
            covered_before,
            last_moment,
            covered: Mutex::default(),
            blocks: AtomicU64::new(0),
        }
    }

    /// How much of each open call its finished callees have covered.
    pub fn into_covered(self) -> BTreeMap<i64, i64> {
        self.covered.into_inner()
    }

    /// Puts carried calls in order, and takes earlier segments' callees out of their self times.
    fn settle(&self, calls: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let [feedlet, ts, dur, id, parent, self_dur] =
            ["feedlet", "ts", "dur", "id", "parent_id", "self_dur"].map(|it| bigints(calls, it));
        let earlier = |row| self.covered_before.get(&id.value(row)).unwrap_or(&0);
        let rows = || 0..calls.num_rows();
        let self_dur = rows().map(|row| self_dur.value(row).saturating_sub(*earlier(row)).max(0));
        let self_dur = Int64Array::from_iter_values(self_dur);
        let mut covered = self.covered.lock();
        let mut cover = |id, time| {
            let total: &mut i64 = covered.entry(id).or_default();
            *total = total.saturating_add(time);
        };
        for row in calls["unfinished"].as_boolean().values().set_indices() {
            cover(id.value(row), dur.value(row) - self_dur.value(row));
            // An open callee is counted anew in each segment.
            if parent.value(row) < -1 {
                cover(parent.value(row), -dur.value(row));
            }
        }
        let mut order: Vec<_> = rows().map(|row| row as u32).collect();
        order.sort_by_key(|&row| [feedlet, ts, id].map(|column| column.value(row as usize)));
        let mut columns = calls.columns().to_vec();
        columns[calls.schema_ref().index_of("self_dur")?] = Arc::new(self_dur);
        let calls = RecordBatch::try_new(calls.schema(), columns)?;
        take_record_batch(&calls, &UInt32Array::from(order))
    }

    fn split(&self, place: BlockPlace, rows: RecordBatch) -> io::Result<()> {
        let only = |rows: &RecordBatch, kept: BooleanBuffer| {
            filter_record_batch(rows, &BooleanArray::new(kept, None)).map_err(io::Error::other)
        };
        let unfinished = |rows: &RecordBatch| rows["unfinished"].as_boolean().values().clone();
        let apart = if place.table == Table::Intervals {
            let ids = bigints(&rows, "id").values();
            BooleanBuffer::collect_bool(ids.len(), |row| ids[row] < 0)
        } else {
            let [ts, dur] = ["ts", "dur"].map(|name| bigints(&rows, name).values());
            let is_last = |row: usize| ts[row].checked_add(dur[row]) == self.last_moment;
            &BooleanBuffer::collect_bool(ts.len(), is_last) & &unfinished(&rows)
        };
        if apart.count_set_bits() == 0 {
            return self.sink.write(place, rows);
        }
        self.sink.write(place, only(&rows, !&apart)?)?;
        let mut apart = only(&rows, apart)?;
        if place.table == Table::Intervals {
            apart = self.settle(&apart).map_err(io::Error::other)?;
        }
        let open = unfinished(&apart);
        for (part, kept) in [(BlockPlace::CARRIED, !&open), (BlockPlace::OPEN, open)] {
            let index = self.blocks.fetch_add(1, Ordering::Relaxed);
            let place = BlockPlace {
                part,
                index,
                ..place
            };
            self.sink.write(place, only(&apart, kept)?)?;
        }
        Ok(())
    }
}

impl BlockSink for OpenRows<'_> {
    fn write(&self, place: BlockPlace, rows: RecordBatch) -> io::Result<()> {
        match place.table {
            Table::Intervals | Table::States => self.split(place, rows),
            _ => self.sink.write(place, rows),
        }
    }

    fn close(&self, table: Table, part: u32) -> io::Result<()> {
        self.sink.close(table, part)
    }
}
