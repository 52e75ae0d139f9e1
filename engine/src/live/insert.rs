//! `INSERT` and `COPY` into `events`, `intervals` and `samples`: the rows join a live feed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null, min};
use arrow::datatypes::{DataType, Int64Type, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use tine_ingest::live::{Gathered, send_batches};
use tine_schema::Table;

use super::{Delivery, Origin};
use crate::{Engine, Error, ErrorKind, Result, RowStream};

/// A statement's rows wait in memory, packed, and may take one part in this many of it.
const MEMORY_SHARE: usize = 8;

/// The table of this name, if rows can be added to it.
pub(crate) fn takes_rows(name: &str) -> Option<Table> {
    let tables = [Table::Events, Table::Intervals, Table::Samples];
    tables.into_iter().find(|table| table.name() == name)
}

/// `VALUES` takes its columns from the table, where some cannot be NULL. Here a NULL means the
/// default, or is refused with the column's name.
pub(crate) fn allow_nulls(rows: LogicalPlan) -> Result<LogicalPlan> {
    let loosened = rows.transform_up(|node| {
        let LogicalPlan::Values(mut values) = node else {
            return node.recompute_schema().map(Transformed::yes);
        };
        let fields = values.schema.fields().iter();
        let fields = fields.map(|field| field.as_ref().clone().with_nullable(true));
        values.schema = Arc::new(Schema::new(Vec::from_iter(fields)).try_into()?);
        Ok(Transformed::yes(LogicalPlan::Values(values)))
    });
    Ok(loosened?.data)
}

fn refused(problem: String, help: &str) -> Error {
    Error::new(ErrorKind::InvalidData, problem).with_help(help)
}

fn required<'a>(rows: &'a RecordBatch, table: Table, name: &str) -> Result<&'a ArrayRef> {
    let column = rows.column_by_name(name);
    column
        .filter(|it| it.logical_null_count() == 0)
        .ok_or_else(|| {
            let problem = format!("every row of {} needs a value of \"{name}\"", table.name());
            refused(problem, "no row was added")
        })
}

/// `first`, and `second` where that is NULL.
fn coalesce(first: Option<&ArrayRef>, second: ArrayRef) -> Result<ArrayRef> {
    let Some(first) = first else {
        return Ok(second);
    };
    Ok(zip(
        &is_not_null(first)?,
        &cast(first, second.data_type())?,
        &second,
    )?)
}

/// The columns that a feed does not work out for itself.
fn given(rows: &RecordBatch, table: Table, now: i64) -> Result<RecordBatch> {
    let column = |name| rows.column_by_name(name);
    let now = Arc::new(Int64Array::from_value(now, rows.num_rows()));
    let ts = coalesce(column("ts"), coalesce(column("time"), now)?)?;
    let name = Arc::clone(required(rows, table, "name")?);
    let mut columns = vec![("ts", Arc::clone(&ts)), ("name", Arc::clone(&name))];
    let mut optional = vec!["feedlet", "thread", "category", "args"];
    if table == Table::Intervals {
        let dur = cast(required(rows, table, "dur")?, &DataType::Int64)?;
        let overflows = arrow::compute::kernels::numeric::add(&ts, &dur).is_err();
        if overflows || min(dur.as_primitive::<Int64Type>()) < Some(0) {
            let problem = "a \"dur\" is negative, or ends past the range of bigint";
            return Err(refused(problem.into(), "no row was added"));
        }
        columns.push(("dur", dur));
        optional.push("unfinished");
    } else if table == Table::Samples {
        columns.push(("value", Arc::clone(required(rows, table, "value")?)));
        columns.push(("thread", coalesce(column("thread"), name)?));
        optional.truncate(1);
    }
    let optional = optional.into_iter();
    columns.extend(optional.filter_map(|name| Some((name, Arc::clone(column(name)?)))));
    Ok(RecordBatch::try_from_iter(columns)?)
}

impl Engine {
    /// Adds the rows, all or none, to the feed that they name. Returning means durable.
    pub(crate) async fn insert_into_feed(&self, table: Table, mut rows: RowStream) -> Result<u64> {
        let gathered = Gathered::up_to(self.memory / MEMORY_SHARE);
        let (now, mut feed, mut count) = (crate::engine::now(), None::<String>, 0);
        while let Some(batch) = rows.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let names = cast(required(&batch, table, "feed")?, &DataType::Utf8View)?;
            let names = names.as_string_view();
            let feed = feed.get_or_insert_with(|| names.value(0).into()).clone();
            if let Some(other) = names.iter().flatten().find(|name| *name != feed) {
                let problem = format!("the rows name two feeds, \"{feed}\" and \"{other}\"");
                return Err(refused(problem, "give each feed a statement of its own"));
            }
            let (batch, options) = (given(&batch, table, now)?, self.receiving_options());
            count += batch.num_rows() as u64;
            let (schema, send) = (batch.schema(), gathered.sender());
            let pack =
                move || send_batches(&schema, [Ok(batch)].into_iter(), &feed, &options, send);
            tokio::task::spawn_blocking(pack).await??;
        }
        if let Some(feed) = feed {
            let (line, origin) = (self.line(&feed, "SQL")?, Origin::Anonymous);
            let updates = gathered.take();
            line.send(Delivery { updates, origin }).await?;
            line.flush().await?;
        }
        Ok(count)
    }
}
