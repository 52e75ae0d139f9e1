//! Builds the columns of a result from its rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringViewArray};
use tine_calls::Spread;

/// A batch ends early once its paths are this long.
pub const BATCH_TEXT: usize = 1 << 20;

pub fn integers<R, T: Into<Option<i64>>>(rows: &[R], value: impl Fn(&R) -> T) -> ArrayRef {
    Arc::new(Int64Array::from_iter(
        rows.iter().map(|row| value(row).into()),
    ))
}

pub fn depths<R>(rows: &[R], depth: impl Fn(&R) -> usize) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(
        rows.iter().map(|row| depth(row) as i32),
    ))
}

pub fn texts<'a, R, T: Into<Option<&'a str>>>(
    rows: &'a [R],
    text: impl Fn(&'a R) -> T,
) -> ArrayRef {
    Arc::new(StringViewArray::from_iter(
        rows.iter().map(|row| text(row).into()),
    ))
}

/// The count, and the least, mean and greatest duration and their deviation.
pub fn spreads<R>(rows: &[R], spread: impl Fn(&R) -> Spread) -> [ArrayRef; 5] {
    let parts: [fn(Spread) -> i64; 5] = [
        |s| s.count,
        |s| s.min,
        |s| s.mean(),
        |s| s.max,
        |s| s.deviation(),
    ];
    parts.map(|part| integers(rows, |row| part(spread(row))))
}
