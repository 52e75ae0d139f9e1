//! Tables that users make with `CREATE TABLE` and fill with `INSERT` or `COPY`.

mod parts;
mod temporary;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::SchemaProvider;
use datafusion::common::DFSchema;
use datafusion::logical_expr::CreateMemoryTable;
use tine_store::{Change, Snapshot, UserTable};

pub(crate) use parts::{StoredRows, merge_all_small_parts, merge_small_parts, write_parts};
pub(crate) use temporary::TemporaryTable;

use crate::catalog::Temporary;
use crate::catalog::views::name_taken;
use crate::planning::Planning;
use crate::sql::IfExists;
use crate::{Error, ErrorKind, Result, RowStream};

pub(crate) fn read_only(name: &str) -> Error {
    let help = match name.starts_with("schedule") {
        true => "use CREATE, ALTER and DROP SCHEDULE",
        false => "change feeds with tine ingest, CREATE FEED and DROP FEED",
    };
    let message = format!("\"{name}\" cannot be written to or dropped");
    Error::new(ErrorKind::Unsupported, message).with_help(help)
}

/// The batch with the table's columns and types. Columns that it lacks are NULL.
fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let columns = schema
        .fields()
        .iter()
        .map(|field| match batch.column_by_name(field.name()) {
            Some(column) => cast_with_options(column, field.data_type(), &strict),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &options,
    )?)
}

/// An empty table for rows of this shape.
pub(crate) fn define(name: &str, schema: &Schema) -> Result<UserTable> {
    let column = |field: &Arc<Field>| {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) => DataType::clone(values),
            DataType::Null => DataType::Utf8View,
            other => other.clone(),
        };
        let printed = data_type.to_string();
        if printed.parse().ok() != Some(data_type)
            || printed.contains("Interval")
            || printed.contains("Union")
        {
            let message = format!(
                "a stored table cannot hold the column \"{}\" of type {printed}",
                field.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_help("cast it to text, or a duration to bigint"));
        }
        Ok((field.name().clone(), printed))
    };
    if schema.fields().is_empty() {
        return Err(Error::new(
            ErrorKind::InvalidQuery,
            "a stored table needs a column",
        ));
    }
    Ok(UserTable::new(
        name,
        schema.fields().iter().map(column).collect::<Result<_>>()?,
    ))
}

impl Planning {
    /// Returns the number of rows.
    pub async fn create_table(&self, create: CreateMemoryTable, temporary: bool) -> Result<u64> {
        let name = create.name.table();
        let if_exists = IfExists::of(create.or_replace, create.if_not_exists);
        let catalog = &self.catalog;
        let should_write = |snapshot: &Snapshot| {
            let (is_view, is_table) = match temporary {
                true => (
                    catalog.temporary.lock().contains_key(name) && catalog.view(name).is_some(),
                    catalog.temporary_table(name).is_some(),
                ),
                false => (
                    snapshot.views.contains_key(name),
                    snapshot.tables.contains_key(name),
                ),
            };
            match (is_view || catalog.built_in(name).is_some(), if_exists) {
                (true, IfExists::Keep) => Ok(false),
                (true, _) => Err(name_taken(name)),
                (false, _) => if_exists.should_write(is_table, "TABLE", name),
            }
        };
        if !should_write(&catalog.reading.snapshot())? {
            return Ok(0);
        } else if !create.constraints.is_empty() || !create.column_defaults.is_empty() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "keys and defaults are not supported",
            ));
        }
        let rows = self.run(Arc::unwrap_or_clone(create.input)).await?;
        DFSchema::try_from(rows.schema())?.check_names()?;
        if temporary {
            return self
                .fill(name, TemporaryTable::empty(rows.schema()), rows)
                .await;
        }
        let store = &catalog.reading.store;
        let mut table = define(name, &rows.schema())?;
        table.parts = write_parts(store, &table, rows).await?;
        let table = Arc::new(table);
        let put = |snapshot: &Snapshot| {
            let write = should_write(snapshot)?;
            Ok::<_, Error>(Vec::from_iter(
                write.then(|| Change::PutTable(Arc::clone(&table))),
            ))
        };
        store.commit(put).await?;
        Ok(table.parts.iter().map(|part| part.rows).sum())
    }

    pub fn check_writable(&self, name: &str) -> Result<()> {
        let catalog = &self.catalog;
        if crate::live::takes_rows(name).is_some() {
            Ok(())
        } else if catalog.built_in(name).is_some() {
            Err(read_only(name))
        } else if catalog.view(name).is_some() {
            Err(Error::new(
                ErrorKind::Unsupported,
                format!("\"{name}\" is a view, and holds no rows"),
            ))
        } else if catalog.table_exist(name) {
            Ok(())
        } else {
            let tables = catalog.table_names();
            Err(Error::unknown(
                ErrorKind::UndefinedTable,
                "table",
                name,
                tables.iter().map(String::as_str),
            ))
        }
    }

    /// Adds rows, all or none. Columns that they lack are NULL.
    pub async fn insert(&self, name: &str, rows: RowStream) -> Result<u64> {
        self.check_writable(name)?;
        if let Some(table) = self.catalog.temporary_table(name) {
            return self.fill(name, Arc::unwrap_or_clone(table), rows).await;
        }
        let store = &self.catalog.reading.store;
        let table = Arc::clone(&self.catalog.reading.snapshot().tables[name]);
        let parts = write_parts(store, &table, rows).await?;
        let add = |snapshot: &Snapshot| {
            if snapshot
                .tables
                .get(name)
                .is_none_or(|now| now.id != table.id)
            {
                let message = format!("table \"{name}\" was dropped or replaced meanwhile");
                return Err(Error::new(ErrorKind::UndefinedTable, message)
                    .with_help("no row was added; try again"));
            }
            let added = Change::AddRows {
                table: name.to_owned(),
                parts: parts.clone(),
            };
            Ok(Vec::from_iter((!parts.is_empty()).then_some(added)))
        };
        store.commit(add).await?;
        merge_small_parts(store, name).await;
        Ok(parts.iter().map(|part| part.rows).sum())
    }

    async fn fill(&self, name: &str, table: TemporaryTable, rows: RowStream) -> Result<u64> {
        let pool = &self.state.runtime_env().memory_pool;
        let (table, count) = table.with_rows(name, rows, pool).await?;
        let table = Temporary::Table(Arc::new(table));
        self.catalog.temporary.lock().insert(name.to_owned(), table);
        Ok(count)
    }
}
