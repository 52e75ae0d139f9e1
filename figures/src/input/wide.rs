//! Turns rows with several columns of numbers into one series for each column.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{Batches, Rows};
use crate::Error;

/// The other columns of `rows`, then `value` and `name`.
pub(crate) struct Unpivoted<'a> {
    rows: &'a dyn Rows,
    measures: Vec<usize>,
    others: Vec<usize>,
}

impl<'a> Unpivoted<'a> {
    pub fn new(rows: &'a dyn Rows, measures: Vec<usize>) -> Self {
        let all = 0..rows.schema().fields().len();
        let others = all.filter(|column| !measures.contains(column)).collect();
        Self {
            rows,
            measures,
            others,
        }
    }
}

impl Rows for Unpivoted<'_> {
    fn schema(&self) -> SchemaRef {
        let wide = self.rows.schema();
        let others = self.others.iter().map(|&column| wide.field(column).clone());
        let added = [("value", DataType::Float64), ("name", DataType::Utf8View)];
        let added = added.map(|(name, data_type)| Field::new(name, data_type, true));
        Arc::new(Schema::new(others.chain(added).collect::<Vec<_>>()))
    }

    /// `columns` must end with `value` and `name`. Each `value` keeps its own column's type.
    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, Error> {
        let others: Vec<_> = columns
            .iter()
            .filter_map(|&c| self.others.get(c).copied())
            .collect();
        let shared = others.len();
        let narrow = move |batch: &RecordBatch, measure: usize| {
            let fields = batch.schema_ref().fields();
            let schema = self.rows.schema();
            let name = schema.field(self.measures[measure - shared]).name();
            let mut names = StringViewBuilder::new();
            names.try_append_value_n(name, batch.num_rows())?;
            let names: ArrayRef = Arc::new(names.finish());
            let kept = (0..shared).chain([measure]);
            let kept = kept.map(|c| (fields[c].name().as_str(), batch.column(c).clone()));
            Ok(RecordBatch::try_from_iter(kept.chain([("name", names)]))?)
        };
        let split = move |batch: Result<RecordBatch, Error>| match batch {
            Ok(batch) => (shared..batch.num_columns())
                .map(|c| narrow(&batch, c))
                .collect(),
            Err(error) => vec![Err(error)],
        };
        let partitions = self
            .rows
            .scan(&[others, self.measures.clone()].concat())?
            .into_iter();
        Ok(partitions
            .map(|batches| Box::new(batches.flat_map(split)) as Batches)
            .collect())
    }
}
