//! Rows held in memory, standing in for a query.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use tine_figures::view::View;
use tine_figures::{Batches, Error, Options, Rows, Scene};

pub struct Table {
    pub batch: RecordBatch,
    pub partitions: usize,
    pub scans: AtomicUsize,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Self {
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        Self {
            batch,
            partitions: 2,
            scans: AtomicUsize::new(0),
        }
    }

    /// Takes options as `name=value;switch`.
    pub fn draw(&self, kind: &str, options: &str) -> Result<Scene, Error> {
        self.draw_in(None, kind, options)
    }

    pub fn draw_in(&self, view: Option<&View>, kind: &str, options: &str) -> Result<Scene, Error> {
        let mut parsed = Options::default();
        parsed.view = view.cloned();
        for option in options.split(';').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some((name, value)) => parsed.set(name, Some(value))?,
                None => parsed.set(option, None)?,
            }
        }
        tine_figures::draw(kind.parse()?, &parsed, self)
    }
}

impl Rows for Table {
    fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }

    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, Error> {
        self.scans.fetch_add(1, Relaxed);
        let rows = self.batch.num_rows();
        let partition = |index: usize| {
            let batch = self.batch.project(columns).unwrap();
            let (start, end) = (
                rows * index / self.partitions,
                rows * (index + 1) / self.partitions,
            );
            let slices = (start..end)
                .step_by(8192)
                .map(move |at| Ok(batch.slice(at, (end - at).min(8192))));
            Box::new(slices) as Batches
        };
        Ok((0..self.partitions).map(partition).collect())
    }
}

pub fn ints<T: Into<Option<i64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values.into_iter().map(Into::into)))
}

pub fn floats<T: Into<Option<f64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values.into_iter().map(Into::into)))
}

pub fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

/// A fixed scatter of numbers from 0 to 1.
pub fn noise(index: i64) -> f64 {
    let mix = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(index as u64 + 1))) >> 11) as f64 / (1_u64 << 53) as f64
}
