//! Writes, reads and merges the Parquet files of a stored table.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::TryStreamExt;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tine_store::{Change, Part, Snapshot, Store, UserTable};

use super::conform;
use crate::output::parquet_writer;
use crate::{Error, Result, RowStream};

/// A part is held in memory whole, so larger ones would need more of it.
const PART_BYTES: usize = 4 << 20;

/// This many small parts become one. Fewer would rewrite rows more often; more would slow reads.
const PARTS_PER_MERGE: usize = 16;

fn schema_of(table: &UserTable) -> Result<SchemaRef> {
    let fields = table
        .columns
        .iter()
        .map(|(name, data_type)| Ok(Field::new(name, data_type.parse()?, true)));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

/// Makes the rows durable, but not yet the table's. After an error no file is left.
pub(crate) async fn write_parts(
    store: &Store,
    table: &UserTable,
    mut rows: RowStream,
) -> Result<Vec<Part>> {
    let (schema, mut parts) = (schema_of(table)?, Vec::new());
    let write = async {
        let mut ended = false;
        while !ended {
            let (mut writer, mut count) = (parquet_writer(Vec::new(), &schema)?, 0);
            while !ended && writer.bytes_written() + writer.in_progress_size() < PART_BYTES {
                let batch = rows.try_next().await?;
                ended = batch.is_none();
                if let Some(batch) = batch {
                    writer.write(&conform(&batch, &schema)?)?;
                    count += batch.num_rows() as u64;
                }
            }
            if count > 0 {
                let bytes = writer.into_inner()?;
                parts.push(store.write_part(table, bytes.into(), count).await?);
            }
        }
        Ok(())
    };
    match write.await {
        Ok(()) => Ok(parts),
        Err(error) => {
            store.discard_parts(&parts).await;
            Err(error)
        }
    }
}

/// Keeps the files of a table that grows by a row at a time few, at a logarithmic cost per row.
/// The table is whole without it, so a failure is left for the next insert to retry.
pub(crate) async fn merge_small_parts(store: &Arc<Store>, name: &str) {
    // A merge among staged changes would make them clash with other writers' rows.
    while !store.is_staged() && matches!(merge_once(store, name, alike).await, Ok(1..)) {}
}

/// Leaves no two neighbours that would fit in one part. Returns how many parts fewer there are.
pub(crate) async fn merge_all_small_parts(store: &Arc<Store>, name: &str) -> Result<usize> {
    let mut fewer = 0;
    while let merged @ 1.. = merge_once(store, name, fitting).await? {
        fewer += merged;
    }
    Ok(fewer)
}

fn fit_in_one(parts: &[Part]) -> bool {
    parts.iter().map(|part| part.size).sum::<u64>() < PART_BYTES as u64
}

fn alike(parts: &[Part]) -> Option<&[Part]> {
    (parts.windows(PARTS_PER_MERGE))
        .find(|parts| fit_in_one(parts) && parts.iter().map(|part| part.merges).all_equal())
}

/// The first two neighbours that fit in one part, and as many more as do.
fn fitting(parts: &[Part]) -> Option<&[Part]> {
    let rest = &parts[parts.windows(2).position(fit_in_one)?..];
    let runs = (2..=rest.len()).map(|count| &rest[..count]);
    runs.take_while(|run| fit_in_one(run)).last()
}

/// Merges the neighbours that `choose` picks. Returns how many parts fewer there are.
async fn merge_once(
    store: &Arc<Store>,
    name: &str,
    choose: fn(&[Part]) -> Option<&[Part]>,
) -> Result<usize> {
    let Some(table) = store.snapshot().await?.tables.get(name).cloned() else {
        return Ok(0);
    };
    let Some(small) = choose(&table.parts) else {
        return Ok(0);
    };
    let all = StoredRows {
        parts: small.to_vec(),
        ..StoredRows::of(store, &table)?
    };
    let mut merged = write_parts(store, &table, all.stream()).await?;
    for part in &mut merged {
        part.merges = small[0].merges.saturating_add(1);
    }
    let mut landed = false;
    let swap = |snapshot: &Snapshot| {
        let swapped = snapshot.tables.get(name).and_then(|now| {
            let start = now
                .parts
                .windows(small.len())
                .position(|parts| parts == small)?;
            let mut table = UserTable::clone(now);
            table
                .parts
                .splice(start..start + small.len(), merged.clone());
            Some(Change::PutTable(Arc::new(table)))
        });
        landed = swapped.is_some();
        Ok::<_, Error>(Vec::from_iter(swapped))
    };
    store.commit(swap).await?;
    if !landed {
        store.discard_parts(&merged).await;
        return Ok(0);
    }
    Ok(small.len().saturating_sub(merged.len()))
}

/// Some columns of some parts.
#[derive(Clone, Debug)]
pub(crate) struct StoredRows {
    store: Arc<Store>,
    name: String,
    schema: SchemaRef,
    parts: Vec<Part>,
}

impl StoredRows {
    pub fn of(store: &Arc<Store>, table: &UserTable) -> Result<Self> {
        Ok(Self {
            store: Arc::clone(store),
            name: table.name.clone(),
            schema: schema_of(table)?,
            parts: table.parts.clone(),
        })
    }

    fn stream(&self) -> RowStream {
        let Self {
            store,
            name,
            schema,
            parts,
        } = self.clone();
        let batches = async_stream::try_stream! {
            for part in parts {
                let bytes = store.read_part(&part).await;
                let bytes = bytes.map_err(|error| Error::from(error).about(format_args!("table \"{name}\"")))?;
                let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).map_err(Error::from)?;
                let stored = reader.schema().fields().iter();
                let wanted = stored.positions(|field| schema.index_of(field.name()).is_ok());
                let mask = ProjectionMask::roots(reader.parquet_schema(), wanted);
                for batch in reader.with_projection(mask).with_batch_size(8192).build().map_err(Error::from)? {
                    yield conform(&batch?, &schema)?;
                }
            }
        };
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches,
        ))
    }
}

impl PartitionStream for StoredRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> RowStream {
        self.stream()
    }
}

#[async_trait]
impl TableProvider for StoredRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A small table is one partition, so that its rows come in the order they were added.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let size: u64 = self.parts.iter().map(|part| part.size).sum();
        let partitions =
            (size as usize / PART_BYTES).clamp(1, session.config().target_partitions());
        let partition = |first: usize| -> Arc<dyn PartitionStream> {
            Arc::new(Self {
                schema: Arc::clone(&schema),
                parts: self
                    .parts
                    .iter()
                    .skip(first)
                    .step_by(partitions)
                    .cloned()
                    .collect(),
                ..self.clone()
            })
        };
        let partitions = (0..partitions).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            partitions,
            None,
            [],
            false,
            limit,
        )?))
    }
}
