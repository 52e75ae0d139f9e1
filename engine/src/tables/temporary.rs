//! Temporary tables: rows held in the memory pool until the session ends.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::TryStreamExt;

use super::conform;
use crate::{Result, RowStream};

/// A table never changes: inserting makes a new one that shares the old batches.
#[derive(Clone, Debug)]
pub(crate) struct TemporaryTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    memory: Vec<Arc<MemoryReservation>>,
}

impl TemporaryTable {
    pub fn empty(schema: SchemaRef) -> Self {
        Self {
            schema,
            batches: Vec::new(),
            memory: Vec::new(),
        }
    }

    pub fn provider(&self) -> Arc<dyn TableProvider> {
        let table = MemTable::try_new(Arc::clone(&self.schema), vec![self.batches.clone()]);
        Arc::new(table.expect("batches took the table's schema when they were added"))
    }

    /// Also returns how many rows were added.
    pub async fn with_rows(
        mut self,
        name: &str,
        mut rows: RowStream,
        pool: &Arc<dyn MemoryPool>,
    ) -> Result<(Self, u64)> {
        let memory = MemoryConsumer::new(format!("temporary table {name}")).register(pool);
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            let batch = conform(&batch, &self.schema)?;
            memory.try_grow(get_record_batch_memory_size(&batch))?;
            count += batch.num_rows() as u64;
            self.batches.push(batch);
        }
        self.memory.push(Arc::new(memory));
        Ok((self, count))
    }
}
