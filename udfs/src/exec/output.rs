//! Builds result batches from rows of the inputs and the columns that a kernel computed.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, BooleanBufferBuilder, PrimitiveArray, RecordBatch,
    RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{Float64Type, Int64Type, SchemaRef};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use itertools::Itertools;

use super::layout::Layout;
use crate::kernels::{Column, OutOfRange, Output};
use crate::plan::spec::Source;

pub fn to_array<T: ArrowPrimitiveType>(column: Column<T::Native>) -> PrimitiveArray<T> {
    let valid = (!column.nulls.is_empty()).then(|| {
        let mut valid = BooleanBufferBuilder::new(column.values.len());
        valid.append_n(column.values.len(), true);
        column
            .nulls
            .iter()
            .for_each(|&row| valid.set_bit(row, false));
        valid.finish().into()
    });
    PrimitiveArray::new(column.values.into(), valid)
}

/// The row of a prepared batch that each result takes its columns from.
pub struct Picked<'a> {
    pub input: usize,
    pub layout: &'a Layout,
    pub batch: &'a RecordBatch,
    /// `None` for every row, in order.
    pub rows: Option<&'a UInt32Array>,
}

impl Picked<'_> {
    fn len(&self) -> usize {
        self.rows.map_or(self.batch.num_rows(), UInt32Array::len)
    }

    fn column(&self, column: usize) -> Result<ArrayRef> {
        let array = self.batch.column(column);
        Ok(match self.rows {
            None => Arc::clone(array),
            Some(rows) if array.is_empty() => new_null_array(array.data_type(), rows.len()),
            Some(rows) => take(array, rows, None)?,
        })
    }
}

/// `picked` starts with an input of which every result has a row.
pub fn assemble(
    schema: &SchemaRef,
    sources: &[Source<usize>],
    picked: &[Picked],
    computed: Output,
) -> Result<RecordBatch> {
    let integers = computed.integers.map(to_array::<Int64Type>);
    let floats = computed.floats.map(to_array::<Float64Type>);
    let columns = sources.iter().map(|source| match *source {
        Source::Input(input, column) => {
            let from = &picked[usize::from(picked[0].input != input)];
            from.column(from.layout.passed(column))
        }
        Source::Key(key) => picked[0].column(picked[0].layout.key(key)),
        Source::Integer(slot) => Ok(Arc::new(integers[slot].clone()) as _),
        Source::Float(slot) => Ok(Arc::new(floats[slot].clone()) as _),
        Source::Matched => {
            Ok(Arc::new(BooleanArray::from_unary(&integers[0], |met| met != 0)) as _)
        }
    });
    let rows = RecordBatchOptions::new().with_row_count(Some(picked[0].len()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.try_collect()?,
        &rows,
    )?)
}

impl From<OutOfRange> for DataFusionError {
    fn from(OutOfRange { near_ts }: OutOfRange) -> Self {
        exec_datafusion_err!(
            "a time or duration computed near ts {near_ts} overflows a bigint\n  \
             help: times are nanoseconds, and a duration is at most 292 years"
        )
    }
}
