//! The two sides of a lookup, and what is remembered of a row from one slice to the next.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use datafusion::common::Result;
use itertools::Itertools;

use super::groups::{Groups, Runs};
use super::layout::Layout;
use super::output::Picked;
use crate::kernels::overlap::{Index, Ranges};
use crate::kernels::snip::cut_before_each;
use crate::plan::spec::Extent;

/// Prepared rows of one input.
pub struct Side {
    input: usize,
    pub layout: Arc<Layout>,
    pub batch: RecordBatch,
    /// How many of the first rows were in the previous slice too.
    pub carried: usize,
    pub ts: ScalarBuffer<i64>,
    pub end: ScalarBuffer<i64>,
    /// The last nanosecond that each row touches.
    pub last: ScalarBuffer<i64>,
}

impl Side {
    pub fn new(input: usize, layout: &Arc<Layout>, batch: RecordBatch, carried: usize) -> Self {
        let times = |column: usize| {
            batch
                .column(column)
                .as_primitive::<Int64Type>()
                .values()
                .clone()
        };
        let (ts, end) = (times(layout.ts), times(layout.end.unwrap_or(layout.ts)));
        let last = match layout.roles.extent {
            Extent::Dur(_) => ts
                .iter()
                .zip(&end)
                .map(|(&ts, &end)| end - i64::from(ts < end))
                .collect_vec()
                .into(),
            _ => end.clone(),
        };
        Self {
            input,
            layout: Arc::clone(layout),
            batch,
            carried,
            ts,
            end,
            last,
        }
    }

    pub fn runs(&self) -> Result<Runs> {
        Runs::of(&self.layout.key_arrays(&self.batch), self.batch.num_rows())
    }

    pub fn ranges(&self) -> Ranges<'_> {
        Ranges {
            first: &self.ts,
            last: &self.last,
        }
    }

    pub fn picked<'a>(&'a self, rows: Option<&'a UInt32Array>) -> Picked<'a> {
        Picked {
            input: self.input,
            layout: &self.layout,
            batch: &self.batch,
            rows,
        }
    }
}

/// Rows by group and time, ready to be looked up in.
pub struct Indexed {
    pub side: Side,
    pub groups: Groups,
    /// The rows of each group that have a time.
    pub timed: Vec<Range<usize>>,
    index: OnceLock<Index>,
    /// The cut time that earlier slices had in the first group.
    cut_earlier: i64,
    cut_before: OnceLock<Vec<i64>>,
}

impl Indexed {
    pub fn try_new(side: Side, cut_earlier: i64) -> Result<Self> {
        let groups = Groups::new(side.runs()?)?;
        let times = side.layout.times(&side.batch);
        let timed = groups.runs.ranges.iter().map(|rows| {
            rows.start
                ..rows.end
                    - rows
                        .clone()
                        .rev()
                        .take_while(|&row| times.is_null(row))
                        .count()
        });
        let timed = timed.collect();
        Ok(Self {
            side,
            groups,
            timed,
            index: OnceLock::new(),
            cut_earlier,
            cut_before: OnceLock::new(),
        })
    }

    pub fn index(&self) -> &Index {
        self.index
            .get_or_init(|| Index::new(&self.side.last, &self.timed))
    }

    pub fn cut_before(&self) -> &[i64] {
        let Side { ts, end, .. } = &self.side;
        self.cut_before
            .get_or_init(|| cut_before_each(ts, end, &self.timed, self.cut_earlier))
    }
}

/// What is known so far of each probing row. It outlives a slice for the rows that are carried.
#[derive(Default)]
pub struct Progress {
    /// Whether the row may meet rows of the next slice. Empty if there is none.
    pub open: Vec<bool>,
    pub met: Vec<bool>,
    /// Until when the row is covered; for `snip`, its new start.
    pub mark: Vec<i64>,
}

impl Progress {
    pub fn keep_open_rows(&mut self) {
        let open = std::mem::take(&mut self.open);
        let mut flags = open.iter();
        self.met.retain(|_| flags.next() == Some(&true));
        let mut flags = open.iter();
        self.mark.retain(|_| flags.next() == Some(&true));
    }

    pub fn admit(&mut self, side: &Side) {
        self.open.resize(side.ts.len(), false);
        self.met.resize(side.ts.len(), false);
        self.mark.extend_from_slice(&side.ts[self.mark.len()..]);
    }
}
