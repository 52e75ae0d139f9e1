//! Runs a filter of two streams over inputs too large to index whole.
//!
//! Both come by group and time, and are cut into slices at a common frontier. Each slice is joined
//! in memory. Rows that reach the frontier are carried into the next slice with what is known of
//! them so far, and two carried rows are not paired again:
//!
//! ```text
//!            slice 1    |    slice 2
//!   a    [----)  [------|----)   [--)      the second row of a is carried
//!   b       [------)    |  [--------)      and meets the second of b in slice 2
//! ```
//!
//! A slice has at least as many new rows as carried ones, so carrying at most doubles the work.
//! Memory follows the number of intervals open at once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::Int64Type;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt};

use super::groups::Comparator;
use super::layout::Layout;
use super::lookup::Lookup;
use super::memory::{Held, compact};
use super::side::{Indexed, Progress, Side};
use super::{Batches, Setup};
use crate::plan::spec::{JoinKind, JoinOperation};

/// A slice's index and bookkeeping, for each row.
const BYTES_PER_ROW: usize = 40;

pub(super) fn run(
    setup: Arc<Setup>,
    operation: JoinOperation,
    inputs: [Batches; 2],
    context: Arc<TaskContext>,
) -> Batches {
    use JoinOperation::{Asof, Intervals, Pair, Snip, Sql};
    let limit = context.session_config().batch_size();
    let [first, second] = inputs;
    try_stream! {
        let memory = Held::open_rows(&setup.parameters.spec.name, &context);
        let (mut a, mut b) = (Cursor::new(0, &setup, first), Cursor::new(1, &setup, second));
        let mut cut_before = 0;
        loop {
            let frontier = read_slice(&mut a, &mut b, limit).await?;
            let (slice_a, slice_b) = (a.slice(0)?, b.slice(cut_before)?);
            memory.hold(a.bytes + b.bytes)?;
            let (start_a, start_b) = (a.open(&slice_a.side, &frontier)?, b.open(&slice_b.side, &frontier)?);
            match operation {
                // Any begin may be closed later.
                Pair(_) => a.progress.open[start_a..].fill(true),
                // Later rows need the last cut or sample before them.
                Snip | Asof => {
                    let passed = b.progress.open[start_b..].iter().take_while(|open| !**open).count();
                    if passed > 0 && frontier.is_some() {
                        b.progress.open[start_b + passed - 1] = true;
                    }
                }
                _ => {}
            }

            let lookup = Lookup::try_new(&setup.parameters, operation, &slice_a.side, &slice_b, limit)?;
            for batch in lookup.results(&mut a.progress, &b.progress.open) {
                yield batch?;
            }
            let unmatched = match operation {
                Intervals(JoinKind::Full) => Some(Intervals(JoinKind::Anti)),
                Sql(JoinKind::Full) => Some(Sql(JoinKind::Anti)),
                _ => None,
            };
            if let Some(unmatched) = unmatched {
                let lookup = Lookup::try_new(&setup.parameters, unmatched, &slice_b.side, &slice_a, limit)?;
                for batch in lookup.results(&mut b.progress, &[]) {
                    yield batch?;
                }
            }

            if frontier.is_none() {
                break;
            }
            if operation == Snip {
                let first_carried = b.progress.open.iter().position(|&open| open);
                cut_before = first_carried.map_or(0, |cut| slice_b.cut_before()[cut]);
            }
            a.carry(&slice_a.side)?;
            b.carry(&slice_b.side)?;
        }
    }
    .boxed()
}

/// The keys and time of one row. No row that is still unread comes before it.
type Frontier = Vec<ArrayRef>;

/// Moves rows into the next slice. Gives no frontier once both inputs have ended.
async fn read_slice(a: &mut Cursor, b: &mut Cursor, limit: usize) -> Result<Option<Frontier>> {
    let wanted = limit.max(a.carried + b.carried);
    let mut read = 0;
    loop {
        let frontier = match futures::try_join!(a.last_unread(), b.last_unread())? {
            (Some(a), Some(b)) if Comparator::ascending(&a, &b)?.compare(0, 0).is_gt() => b,
            (Some(only), _) | (None, Some(only)) => only,
            (None, None) => return Ok(None),
        };
        read += a.read_to(&frontier)? + b.read_to(&frontier)?;
        if read >= wanted {
            return Ok(Some(frontier));
        }
    }
}

/// The first of so many rows that is not `before`.
fn partition_point(rows: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) {
            low = middle + 1
        } else {
            high = middle
        }
    }
    low
}

struct Cursor {
    input: usize,
    layout: Arc<Layout>,
    batches: futures::stream::Fuse<Batches>,
    unread: RecordBatch,
    /// The next slice: the carried rows, then the new ones.
    pieces: Vec<RecordBatch>,
    carried: usize,
    progress: Progress,
    bytes: usize,
}

impl Cursor {
    fn new(input: usize, setup: &Setup, batches: Batches) -> Self {
        let layout = Arc::clone(&setup.layouts[input]);
        Self {
            input,
            unread: RecordBatch::new_empty(Arc::clone(&layout.schema)),
            layout,
            batches: batches.fuse(),
            pieces: Vec::new(),
            carried: 0,
            progress: Progress::default(),
            bytes: 0,
        }
    }

    fn keys_and_time(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        let mut columns = self.layout.key_arrays(batch);
        columns.push(Arc::clone(batch.column(self.layout.ts)));
        columns
    }

    async fn last_unread(&mut self) -> Result<Option<Frontier>> {
        while self.unread.num_rows() == 0 {
            match self.batches.try_next().await? {
                Some(batch) => self.unread = batch,
                None => return Ok(None),
            }
        }
        Ok(Some(self.keys_and_time(
            &self.unread.slice(self.unread.num_rows() - 1, 1),
        )))
    }

    fn read_to(&mut self, frontier: &Frontier) -> Result<usize> {
        let order = Comparator::ascending(&self.keys_and_time(&self.unread), frontier)?;
        let rows = partition_point(self.unread.num_rows(), |row| order.compare(row, 0).is_le());
        if rows > 0 {
            self.pieces.push(self.unread.slice(0, rows));
            self.unread = self.unread.slice(rows, self.unread.num_rows() - rows);
        }
        Ok(rows)
    }

    fn slice(&mut self, cut_before: i64) -> Result<Indexed> {
        let (batch, bytes) = compact(&concat_batches(
            &self.layout.schema,
            &std::mem::take(&mut self.pieces),
        )?)?;
        self.bytes = bytes + BYTES_PER_ROW * batch.num_rows();
        Indexed::try_new(
            Side::new(self.input, &self.layout, batch, self.carried),
            cut_before,
        )
    }

    /// Marks the rows that reach the frontier, and returns where the frontier's group starts.
    fn open(&mut self, side: &Side, frontier: &Option<Frontier>) -> Result<usize> {
        let rows = side.batch.num_rows();
        self.progress.open = vec![false; rows];
        let Some((time, keys)) = frontier.as_ref().and_then(|frontier| frontier.split_last())
        else {
            return Ok(rows);
        };
        let order = Comparator::ascending(&self.layout.key_arrays(&side.batch), keys)?;
        let start = partition_point(rows, |row| order.compare(row, 0).is_lt());
        // Rows without a time come last in their group, and meet nothing.
        if time.is_valid(0) {
            let time = time.as_primitive::<Int64Type>().value(0);
            for row in start..rows {
                self.progress.open[row] = side.last[row] >= time;
            }
        }
        Ok(start)
    }

    fn carry(&mut self, side: &Side) -> Result<()> {
        let carried =
            filter_record_batch(&side.batch, &BooleanArray::from(self.progress.open.clone()))?;
        self.carried = carried.num_rows();
        self.pieces.push(carried);
        self.progress.keep_open_rows();
        Ok(())
    }
}
