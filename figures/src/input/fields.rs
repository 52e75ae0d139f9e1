//! Reads columns by name, on one thread, for the figures of threads and calls.

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use arrow::compute::{
    SortColumn, SortOptions, cast, concat_batches, filter_record_batch, is_not_null,
    lexsort_to_indices, take_record_batch,
};
use arrow::datatypes::DataType;
use tine_calls::Texts;

use super::chunk::{check_durs, numbers};
use super::keys::only_text;
use super::{Batches, Order, Rows};
use crate::Error;
use crate::reduce::check_key_count;

pub(crate) struct Fields<'a> {
    names: &'a [&'a str],
    batch: RecordBatch,
}

impl Fields<'_> {
    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| *known == name)
    }

    pub fn column(&self, name: &str) -> Option<&ArrayRef> {
        Some(self.batch.column(self.position(name)?))
    }

    /// A missing column is all NULL.
    pub fn integers(&self, name: &str) -> Result<Int64Array, Error> {
        let found = numbers(&self.batch, self.position(name), name)?;
        if name == "dur" {
            check_durs(&found)?;
        }
        Ok(found.unwrap_or_else(|| Int64Array::new_null(self.len())))
    }

    /// Likewise.
    pub fn floats(&self, name: &str) -> Result<Float64Array, Error> {
        let found = numbers(&self.batch, self.position(name), name)?;
        Ok(found.unwrap_or_else(|| Float64Array::new_null(self.len())))
    }

    pub fn unnumbered(&self, name: &str) -> Result<Option<Unnumbered>, Error> {
        let Some(column) = self.column(name) else {
            return Ok(None);
        };
        let column = cast(column, &DataType::Utf8View)?;
        Ok(Some(Unnumbered(column.as_string_view().clone())))
    }

    /// A missing column is all empty.
    pub fn texts(&self, name: &str, texts: &mut Texts) -> Result<Vec<u32>, Error> {
        let numbers = match self.unnumbered(name)? {
            None => vec![0; self.len()],
            Some(Unnumbered(column)) => match only_text(&column) {
                Some(text) => vec![texts.number(text); self.len()],
                None => texts.numbers(&column)?,
            },
        };
        check_key_count(texts.count()).map(|()| numbers)
    }
}

/// A column of text of which few rows are looked at, so that it is not worth numbering.
pub(crate) struct Unnumbered(StringViewArray);

impl Unnumbered {
    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }
}

pub(crate) fn optional(column: &Int64Array, row: usize) -> Option<i64> {
    column.is_valid(row).then(|| column.value(row))
}

/// Gives `take` those of the `wanted` columns that the rows have. With `nested`, it gets just the
/// rows with a `ts` and a `dur`, a thread at a time and callers first.
pub(crate) fn scan(
    rows: &dyn Rows,
    wanted: &[&str],
    nested: bool,
    mut take: impl FnMut(&Fields) -> Result<(), Error>,
) -> Result<(), Error> {
    let schema = rows.schema();
    let find = |name: &str| schema.index_of(name).ok();
    let thread = find("feedlet").or(find("thread"));
    let keys = [find("feed"), thread, find("ts"), find("dur"), find("id")];
    let mut order = Order::default();
    if nested {
        let keys = keys.into_iter().flatten();
        order.keys = keys.map(|key| (key, Some(key) == find("dur"))).collect();
        order.required = [find("ts"), find("dur")].into_iter().flatten().collect();
    }
    let mut found: Vec<_> = wanted
        .iter()
        .filter_map(|name| Some((find(name)?, *name)))
        .collect();
    found.sort_unstable();
    found.dedup();
    let (columns, names): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    for batch in rows.scan_in_order(&columns, &order)? {
        let (names, batch) = (&names[..], batch?);
        if batch.num_rows() > 0 {
            take(&Fields { names, batch })?;
        }
    }
    Ok(())
}

pub(super) fn sort_in_memory<'a>(
    rows: &'a (impl Rows + ?Sized),
    columns: &[usize],
    order: &Order,
) -> Result<Batches<'a>, Error> {
    let all: Vec<_> = (0..rows.schema().fields().len()).collect();
    let batches = rows.scan(&all)?.into_iter().flatten();
    let mut batch = concat_batches(&rows.schema(), &batches.collect::<Result<Vec<_>, _>>()?)?;
    for &column in &order.required {
        batch = filter_record_batch(&batch, &is_not_null(batch.column(column))?)?;
    }
    if !order.keys.is_empty() {
        let keys = order.keys.iter().map(|&(column, descending)| SortColumn {
            values: batch.column(column).clone(),
            options: Some(SortOptions::new(descending, false)),
        });
        batch = take_record_batch(
            &batch,
            &lexsort_to_indices(&keys.collect::<Vec<_>>(), None)?,
        )?;
    }
    Ok(Box::new(std::iter::once(Ok(batch.project(columns)?))))
}
