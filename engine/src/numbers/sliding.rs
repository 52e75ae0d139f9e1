//! Aggregates over a sliding frame, without ever subtracting.
//!
//! Subtracting what leaves the frame lets one outlier or NaN spoil every later sum of doubles. Here
//! the older terms are kept folded from each to the last of them, and the newer as one running fold.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

/// The aggregate of some rows. The default is that of none.
pub(crate) trait Fold: Copy + Default + Send + 'static {
    fn with(self, other: Self) -> Self;
}

#[derive(Debug, Default)]
pub(crate) struct Sliding<T> {
    /// The last is of all the older terms; popping it drops the oldest.
    older: Vec<T>,
    newer: Vec<T>,
    newer_folded: T,
}

impl<T: Fold> Sliding<T> {
    pub fn len(&self) -> usize {
        self.older.len() + self.newer.len()
    }

    pub fn clear(&mut self) {
        self.older.clear();
        self.newer.clear();
        self.newer_folded = T::default();
    }

    pub fn push(&mut self, term: T) {
        self.newer.push(term);
        self.newer_folded = self.newer_folded.with(term);
    }

    pub fn drop_oldest(&mut self) {
        if self.older.is_empty() {
            let mut folded = T::default();
            self.older.extend(self.newer.drain(..).rev().map(|term| {
                folded = folded.with(term);
                folded
            }));
            self.newer_folded = T::default();
        }
        self.older.pop();
    }

    pub fn folded(&self) -> T {
        let older = self.older.last().copied().unwrap_or_default();
        older.with(self.newer_folded)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FloatTotal {
    sum: f64,
    count: i64,
}

impl From<f64> for FloatTotal {
    fn from(sum: f64) -> Self {
        Self { sum, count: 1 }
    }
}

impl Fold for FloatTotal {
    fn with(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }
}

impl FloatTotal {
    pub fn sum(self) -> Option<f64> {
        (self.count > 0).then_some(self.sum)
    }

    pub fn mean(self) -> Option<f64> {
        self.sum().map(|sum| sum / self.count as f64)
    }
}

/// `sum` or `avg` of doubles, for DataFusion's window operators.
#[derive(Debug)]
pub(super) struct SlidingSum {
    mean: bool,
    frame: Sliding<FloatTotal>,
}

impl SlidingSum {
    pub fn new(mean: bool) -> Self {
        let frame = Sliding::default();
        Self { mean, frame }
    }
}

impl Accumulator for SlidingSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<Float64Type>().iter().flatten();
        values.for_each(|value| self.frame.push(value.into()));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        (values[0].null_count()..values[0].len()).for_each(|_| self.frame.drop_oldest());
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = self.frame.folded();
        Ok(if self.mean { total.mean() } else { total.sum() }.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.frame.len() * size_of::<FloatTotal>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding frame is never split into phases")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
