//! The numbers of one batch, sorted into runs that reducers can take in tight loops.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, PrimitiveArray, RecordBatch,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float64Type, Int64Type, TimeUnit::Nanosecond,
};

use super::Roles;
use crate::Error;

/// Some rows of one series, in their order. A column is there for all of them or for none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run<'a> {
    pub len: usize,
    pub ts: Option<&'a [i64]>,
    pub dur: Option<&'a [i64]>,
    pub value: Option<&'a [f64]>,
    pub seq: Option<&'a [i64]>,
}

impl Run<'_> {
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            len: rows.len(),
            ts: self.ts.map(|column| &column[rows.clone()]),
            dur: self.dur.map(|column| &column[rows.clone()]),
            value: self.value.map(|column| &column[rows.clone()]),
            seq: self.seq.map(|column| &column[rows.clone()]),
        }
    }

    /// Each row's `ts` and `dur`; a row without a `dur` is an instant.
    #[inline(always)]
    pub fn intervals(&self) -> impl Iterator<Item = (i64, i64)> {
        let (ts, dur) = (self.ts.unwrap_or(&[]), self.dur.unwrap_or(&[]));
        ts.iter()
            .enumerate()
            .map(move |(row, &ts)| (ts, dur.get(row).copied().unwrap_or(0)))
    }
}

/// A row's class is its series' number, then a bit each for a NULL `ts`, `dur` and `value`.
const NULL_BITS: u32 = 3;
/// Rows are sorted by class where runs would otherwise be shorter than this.
const SHORT_RUN: usize = 64;

/// Memory that one batch after another is sorted in.
#[derive(Default)]
pub(crate) struct Sorter {
    /// Zero for every class between batches.
    cursors: Vec<u32>,
    order: Vec<u32>,
    integers: [Vec<i64>; 3],
    values: Vec<f64>,
}

impl Sorter {
    /// A counting sort into `order`, which gives each class present and where its rows end.
    fn sort(&mut self, classes: &[u32]) -> Vec<(u32, usize)> {
        let most = classes.iter().max().map_or(0, |&class| class as usize);
        self.cursors.resize(self.cursors.len().max(most + 1), 0);
        let mut present = Vec::new();
        for &class in classes {
            let count = &mut self.cursors[class as usize];
            if *count == 0 {
                present.push(class as usize);
            }
            *count += 1;
        }
        let mut start = 0;
        for &class in &present {
            start += std::mem::replace(&mut self.cursors[class], start);
        }
        self.order.resize(classes.len(), 0);
        for (row, &class) in (0..).zip(classes) {
            let cursor = &mut self.cursors[class as usize];
            self.order[*cursor as usize] = row;
            *cursor += 1;
        }
        let end = |class: usize| {
            (
                class as u32,
                std::mem::take(&mut self.cursors[class]) as usize,
            )
        };
        present.into_iter().map(end).collect()
    }

    fn gather(&mut self, rows: Run) -> Run<'_> {
        fn column<'a, T: Copy>(
            from: Option<&[T]>,
            order: &[u32],
            to: &'a mut Vec<T>,
        ) -> Option<&'a [T]> {
            let from = from?;
            to.clear();
            to.extend(order.iter().map(|&row| from[row as usize]));
            Some(to)
        }
        let [ts, dur, seq] = &mut self.integers;
        Run {
            len: rows.len,
            ts: column(rows.ts, &self.order, ts),
            dur: column(rows.dur, &self.order, dur),
            value: column(rows.value, &self.order, &mut self.values),
            seq: column(rows.seq, &self.order, seq),
        }
    }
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
            ts: numbers(batch, roles.ts, "ts")?,
            dur: numbers(batch, roles.dur, "dur")?,
            value: numbers(batch, roles.value, "value")?,
            seq: numbers(batch, roles.seq, "seq")?,
        };
        check_durs(&chunk.dur).map(|()| chunk)
    }

    /// Gives `take` every row once, with its series' number. `series` is used up.
    pub fn for_each_run(
        &self,
        series: &mut [u32],
        sorter: &mut Sorter,
        mut take: impl FnMut(usize, Run),
    ) {
        let classes = series;
        classes.iter_mut().for_each(|class| *class <<= NULL_BITS);
        for (bit, nulls) in [nulls(&self.ts), nulls(&self.dur), nulls(&self.value)]
            .iter()
            .enumerate()
        {
            for (class, is_valid) in classes.iter_mut().zip(nulls.iter().copied().flatten()) {
                *class |= u32::from(!is_valid) << bit;
            }
        }
        let mut rows = Run {
            len: classes.len(),
            ts: values(&self.ts),
            dur: values(&self.dur),
            value: values(&self.value),
            seq: values(&self.seq),
        };
        let next = classes.iter().skip(1);
        let changes: u32 = classes
            .iter()
            .zip(next)
            .map(|(a, b)| u32::from(a != b))
            .sum();
        let ends = if changes == 0 {
            Vec::from_iter(classes.first().map(|&class| (class, rows.len)))
        } else if changes as usize * SHORT_RUN < rows.len {
            let runs = classes.chunk_by(|a, b| a == b).scan(0, |end, run| {
                *end += run.len();
                Some((run[0], *end))
            });
            runs.collect()
        } else {
            let ends = sorter.sort(classes);
            rows = sorter.gather(rows);
            ends
        };
        let mut start = 0;
        for (class, end) in ends {
            let mut run = rows.slice(std::mem::replace(&mut start, end)..end);
            run.ts = run.ts.filter(|_| class & 1 == 0);
            run.dur = run.dur.filter(|_| class & 2 == 0);
            run.value = run.value.filter(|_| class & 4 == 0);
            take((class >> NULL_BITS) as usize, run);
        }
    }
}

fn nulls<T: ArrowPrimitiveType>(array: &Option<PrimitiveArray<T>>) -> Option<&NullBuffer> {
    array
        .as_ref()?
        .nulls()
        .filter(|nulls| nulls.null_count() > 0)
}

fn values<T: ArrowPrimitiveType>(array: &Option<PrimitiveArray<T>>) -> Option<&[T::Native]> {
    Some(array.as_ref()?.values())
}

pub(super) fn check_durs(durs: &Option<Int64Array>) -> Result<(), Error> {
    match durs.as_ref().and_then(arrow::compute::min) {
        Some(dur @ ..0) => Err(Error::invalid(
            format!("an interval has the negative dur {dur}"),
            "leave such rows out with WHERE dur >= 0",
        )),
        _ => Ok(()),
    }
}

pub(super) fn numbers<T: ArrowPrimitiveType>(
    batch: &RecordBatch,
    column: Option<usize>,
    name: &str,
) -> Result<Option<PrimitiveArray<T>>, Error> {
    let Some(column) = column else {
        return Ok(None);
    };
    let array = batch.column(column);
    let converted = convert(&in_nanoseconds(array)?, &T::DATA_TYPE)?;
    // A cast makes NULL of what it cannot convert.
    if converted.null_count() > array.logical_null_count() {
        return Err(Error::invalid(
            format!("{name} has a value that is no number of nanoseconds within 292 years"),
            "leave such rows out with WHERE, or scale the column to nanoseconds",
        ));
    }
    Ok(Some(converted.as_primitive::<T>().clone()))
}

fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Error> {
    match array.as_primitive_opt::<Int64Type>() {
        // The commonest conversion cannot fail, and is several times as fast unchecked.
        Some(integers) if *to == DataType::Float64 => Ok(Arc::new(
            integers.unary::<_, Float64Type>(|integer| integer as f64),
        )),
        _ => Ok(cast(array, to)?),
    }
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn runs_hold_each_row_once_and_in_order(
            stretches in vec((0..3_u32, option::of(0..9_i64), option::of(0.0..1.0), 1..4_usize), 0..8),
            stretch in prop_oneof![Just(1), Just(100_usize)],
        ) {
            let rows = stretches.iter().flat_map(|&(id, dur, value, n)| vec![(id, dur, value); n * stretch]);
            let rows: Vec<_> = rows.collect();
            let chunk = Chunk {
                ts: Some((0..rows.len() as i64).collect()),
                dur: Some(rows.iter().map(|row| row.1).collect()),
                value: Some(rows.iter().map(|row| row.2).collect()),
                seq: None,
            };
            let mut sorter = Sorter::default();
            for _ in 0..2 {
                let mut found = Vec::new();
                let mut ids: Vec<_> = rows.iter().map(|row| row.0).collect();
                chunk.for_each_run(&mut ids, &mut sorter, |id, run| {
                    assert!(run.ts.unwrap().is_sorted());
                    found.extend((0..run.len).map(|i| {
                        (run.ts.unwrap()[i], (id as u32, run.dur.map(|d| d[i]), run.value.map(|v| v[i])))
                    }));
                });
                found.sort_by_key(|row| row.0);
                prop_assert_eq!(found, (0..).zip(rows.clone()).collect::<Vec<_>>());
            }
        }
    }
}
