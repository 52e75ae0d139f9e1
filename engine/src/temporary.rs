//! Temporary tables: rows held in the memory pool until the session ends.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::CreateMemoryTable;
use futures::TryStreamExt;

use crate::catalog::Temporary;
use crate::planning::Planning;
use crate::views::name_taken;
use crate::{Error, ErrorKind, Result};

/// A table never changes: inserting makes a new one that shares the old batches.
#[derive(Clone, Debug)]
pub(crate) struct TemporaryTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    memory: Vec<Arc<MemoryReservation>>,
}

impl TemporaryTable {
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        let table = MemTable::try_new(Arc::clone(&self.schema), vec![self.batches.clone()]);
        Arc::new(table.expect("batches took the table's schema when they were added"))
    }
}

impl Planning {
    pub async fn create_table(&self, create: CreateMemoryTable) -> Result<u64> {
        let name = create.name.table();
        if self.catalog.table_exist(name) {
            return if create.if_not_exists {
                Ok(0)
            } else {
                Err(name_taken(name))
            };
        } else if !create.constraints.is_empty() || !create.column_defaults.is_empty() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "keys and defaults are not supported",
            ));
        }
        let rows = self.run(Arc::unwrap_or_clone(create.input)).await?;
        let table = TemporaryTable {
            schema: Arc::new(Schema::new(rows.schema().fields().clone())),
            batches: Vec::new(),
            memory: Vec::new(),
        };
        datafusion::common::DFSchema::try_from(Arc::clone(&table.schema))?.check_names()?;
        self.fill(name, table, rows).await
    }

    pub fn writable_table(&self, name: &str) -> Result<Arc<TemporaryTable>> {
        self.catalog
            .temporary_table(name)
            .ok_or_else(|| match self.catalog.table_exist(name) {
                true => Error::new(
                    ErrorKind::Unsupported,
                    format!("\"{name}\" cannot be written to or dropped"),
                )
                .with_help("change feeds with tine ingest, CREATE FEED and DROP FEED"),
                false => Error::unknown(ErrorKind::UndefinedTable, "table", name, []),
            })
    }

    /// Adds rows, all or none. Columns that they lack are NULL.
    pub async fn insert(&self, name: &str, rows: SendableRecordBatchStream) -> Result<u64> {
        self.fill(name, Arc::unwrap_or_clone(self.writable_table(name)?), rows)
            .await
    }

    async fn fill(
        &self,
        name: &str,
        mut table: TemporaryTable,
        mut rows: SendableRecordBatchStream,
    ) -> Result<u64> {
        let memory = MemoryConsumer::new(format!("temporary table {name}"))
            .register(&self.state.runtime_env().memory_pool);
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            let columns = table.schema.fields().iter().map(|field| {
                match batch.column_by_name(field.name()) {
                    Some(column) => arrow::compute::cast(column, field.data_type()),
                    None => Ok(arrow::array::new_null_array(
                        field.data_type(),
                        batch.num_rows(),
                    )),
                }
            });
            let batch = RecordBatch::try_new(
                Arc::clone(&table.schema),
                columns.collect::<Result<_, _>>()?,
            )?;
            memory.try_grow(get_record_batch_memory_size(&batch))?;
            count += batch.num_rows() as u64;
            table.batches.push(batch);
        }
        table.memory.push(Arc::new(memory));
        self.catalog
            .temporary
            .lock()
            .insert(name.to_owned(), Temporary::Table(Arc::new(table)));
        Ok(count)
    }

    pub fn drop_tables(&self, names: &[String], if_exists: bool) -> Result<()> {
        for name in names
            .iter()
            .filter(|name| !if_exists || self.catalog.table_exist(name))
        {
            self.writable_table(name)?;
        }
        self.catalog
            .temporary
            .lock()
            .retain(|name, _| !names.contains(name));
        Ok(())
    }
}
