//! Refuses to mix runs or series by accident.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, is_not_null, take_record_batch};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err};
use parking_lot::Mutex;

use super::groups::{first_rows, runs};
use crate::plan::spec::{Guard, Roles};

/// Watches a column that must not vary within a group. Groups must come one after another;
/// without keys, batches may come in any order and from any thread.
pub struct Watch {
    /// The keys, then the watched column.
    columns: Vec<usize>,
    previous: Mutex<Option<RecordBatch>>,
    subject: String,
    remedy: String,
}

impl Watch {
    pub fn new(roles: &Roles<usize>, guard: &Guard<usize>, keys: &[usize]) -> Self {
        let what = &guard.what;
        let remedy = if roles.is_window {
            format!(
                "add {what} to PARTITION BY, or choose one with WHERE {what} = '…'; PARTITION BY NULL mixes them on purpose"
            )
        } else {
            format!(
                "add {what} to by, as in by => {what}, or choose one with WHERE {what} = '…'; by => NULL mixes them on purpose"
            )
        };
        Self {
            columns: [keys, &[guard.column]].concat(),
            previous: Mutex::new(None),
            subject: format!("{} mixes several {what}s", roles.label),
            remedy,
        }
    }

    pub fn check(&self, batch: &RecordBatch) -> Result<()> {
        let keys = self.columns.len() - 1;
        let mut rows = batch.project(&self.columns)?;
        // The NULLs of an outer join are no second feed.
        if rows.column(keys).logical_null_count() > 0 {
            rows = filter_record_batch(&rows, &is_not_null(rows.column(keys))?)?;
        }
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let heads = take_record_batch(&rows, &first_rows(&runs(rows.columns(), rows.num_rows())?))?;
        let previous = self
            .previous
            .lock()
            .replace(heads.slice(heads.num_rows() - 1, 1));
        let heads = concat_batches(&rows.schema(), previous.iter().chain([&heads]))?;
        for group in runs(&heads.columns()[..keys], heads.num_rows())?
            .into_iter()
            .filter(|group| group.len() > 1)
        {
            let values: ArrayRef = heads.column(keys).slice(group.start, group.len());
            if let [one, another, ..] = &runs(std::slice::from_ref(&values), values.len())?[..] {
                return exec_err!(
                    "{}, such as '{}' and '{}'\n  help: {}",
                    self.subject,
                    array_value_to_string(&values, one.start)?,
                    array_value_to_string(&values, another.start)?,
                    self.remedy
                );
            }
        }
        Ok(())
    }
}
