//! `sum` and `avg` of doubles over a sliding frame, without ever subtracting.
//!
//! Subtracting what leaves the frame lets one outlier or NaN spoil every later row. Here the
//! older values are kept as sums from each to the last of them, and the newer as one running sum.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

#[derive(Debug, Default)]
pub(super) struct SlidingSum {
    mean: bool,
    /// The last is the sum of all the older values; popping it drops the oldest.
    older_sums: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl SlidingSum {
    pub fn new(mean: bool) -> Self {
        Self {
            mean,
            ..Self::default()
        }
    }
}

impl Accumulator for SlidingSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() - values[0].null_count() {
            if self.older_sums.is_empty() {
                self.older_sums
                    .extend(self.newer.drain(..).rev().scan(0.0, |sum, value| {
                        *sum += value;
                        Some(*sum)
                    }));
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older_sums.len() + self.newer.len();
        let sum = self.older_sums.last().unwrap_or(&0.0) + self.newer_sum;
        Ok(ScalarValue::Float64(
            (count > 0).then(|| if self.mean { sum / count as f64 } else { sum }),
        ))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older_sums.capacity() + self.newer.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding frame is never split into phases")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
