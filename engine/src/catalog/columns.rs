//! Builds a small table from a list of rows, a column at a time.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray, TimestampNanosecondArray,
};

/// A name, the values, and whether any may be NULL.
type Column = (&'static str, ArrayRef, bool);

pub fn text<R, T: AsRef<str>>(name: &'static str, rows: &[R], value: impl Fn(&R) -> T) -> Column {
    (
        name,
        Arc::new(StringViewArray::from_iter_values(rows.iter().map(value))),
        false,
    )
}

pub fn optional_text<R, T: AsRef<str>>(
    name: &'static str,
    rows: &[R],
    value: impl Fn(&R) -> Option<T>,
) -> Column {
    (
        name,
        Arc::new(rows.iter().map(value).collect::<StringViewArray>()),
        true,
    )
}

pub fn bigint<R>(name: &'static str, rows: &[R], value: impl Fn(&R) -> Option<i64>) -> Column {
    (
        name,
        Arc::new(rows.iter().map(value).collect::<Int64Array>()),
        true,
    )
}

pub fn boolean<R>(name: &'static str, rows: &[R], value: impl Fn(&R) -> bool) -> Column {
    (
        name,
        Arc::new(rows.iter().map(value).collect::<BooleanArray>()),
        false,
    )
}

pub fn time<R>(name: &'static str, rows: &[R], value: impl Fn(&R) -> Option<i64>) -> Column {
    let times: TimestampNanosecondArray = rows.iter().map(value).collect();
    (name, Arc::new(times.with_timezone("UTC")), true)
}

pub fn batch(columns: Vec<Column>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns)
        .expect("every column has a value for each row")
}
