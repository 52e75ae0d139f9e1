//! The numbers of one batch, in the types that reducers work in.

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, PrimitiveArray, RecordBatch,
};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, TimeUnit::Nanosecond};

use super::Roles;
use crate::Error;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub ts: Option<i64>,
    pub dur: Option<i64>,
    pub value: Option<f64>,
    pub seq: i64,
}

pub(crate) struct Chunk {
    ts: Option<Int64Array>,
    dur: Option<Int64Array>,
    value: Option<Float64Array>,
    seq: Option<Int64Array>,
}

impl Chunk {
    pub fn new(batch: &RecordBatch, roles: &Roles) -> Result<Self, Error> {
        let chunk = Self {
            ts: numbers(batch, roles.ts)?,
            dur: numbers(batch, roles.dur)?,
            value: numbers(batch, roles.value)?,
            seq: numbers(batch, roles.seq)?,
        };
        match chunk.dur.as_ref().and_then(arrow::compute::min) {
            Some(dur @ ..0) => Err(Error::invalid(
                format!("an interval has the negative dur {dur}"),
                "leave such rows out with WHERE dur >= 0",
            )),
            _ => Ok(chunk),
        }
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row {
        Row {
            ts: get(&self.ts, index),
            dur: get(&self.dur, index),
            value: get(&self.value, index),
            seq: get(&self.seq, index).unwrap_or(0),
        }
    }
}

#[inline(always)]
fn get<T: ArrowPrimitiveType>(
    array: &Option<PrimitiveArray<T>>,
    index: usize,
) -> Option<T::Native> {
    let array = array.as_ref()?;
    array.is_valid(index).then(|| array.values()[index])
}

fn numbers<T: ArrowPrimitiveType>(
    batch: &RecordBatch,
    column: Option<usize>,
) -> Result<Option<PrimitiveArray<T>>, Error> {
    let Some(column) = column else {
        return Ok(None);
    };
    let array = batch.column(column);
    let converted = cast(&in_nanoseconds(array)?, &T::DATA_TYPE)?;
    // A cast makes NULL of what it cannot convert.
    if converted.null_count() > array.logical_null_count() {
        let name = batch.schema_ref().field(column).name();
        return Err(Error::invalid(
            format!("{name} has a value that is no number of nanoseconds within 292 years"),
            "leave such rows out with WHERE, or scale the column to nanoseconds",
        ));
    }
    Ok(Some(converted.as_primitive::<T>().clone()))
}

fn in_nanoseconds(array: &ArrayRef) -> Result<ArrayRef, Error> {
    let nanoseconds = match array.data_type() {
        DataType::Timestamp(_, zone) => DataType::Timestamp(Nanosecond, zone.clone()),
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(Nanosecond, None),
        DataType::Duration(_) | DataType::Interval(_) => DataType::Duration(Nanosecond),
        _ => return Ok(array.clone()),
    };
    Ok(cast(&cast(array, &nanoseconds)?, &DataType::Int64)?)
}
