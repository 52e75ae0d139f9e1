//! Draws a base stream of a large feed in a time that follows the pixels, not the rows.
//!
//! The query is replaced by a table of just the rows that show: those of the threads in view,
//! from the coarsest summary that is fine enough, or from whole blocks where none is.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use arrow::compute::{cast, max};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, TableScan, ident};
use futures::{StreamExt, TryStreamExt};
use tine_figures::view::ThreadId;
use tine_figures::{Kind, Options};
use tine_schema::{Table, thinning_columns};
use tine_store::{FeedEntry, Manifest};

use super::blocks::Reader;
use crate::Result;
use crate::planning::Planning;
use crate::scan::TraceTable;

/// A smaller table is drawn from all of its rows about as quickly, and with their counts.
const LEAST_ROWS: u64 = 100_000;

/// A query that selects columns of one feed, and perhaps one feedlet or one counter of it.
pub(super) struct BaseStream {
    table: Table,
    feed: Arc<FeedEntry>,
    manifest: Arc<Manifest>,
    feedlet: Option<i64>,
    name: Option<String>,
    columns: Vec<String>,
}

/// The scan, if the plan is no more than that.
fn only_scan(plan: &LogicalPlan) -> Option<&TableScan> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => Some(scan),
        LogicalPlan::SubqueryAlias(alias) => only_scan(&alias.input),
        LogicalPlan::Projection(projection) => {
            let is_plain = projection
                .expr
                .iter()
                .all(|expr| matches!(expr, Expr::Column(_)));
            only_scan(&projection.input).filter(|_| is_plain)
        }
        _ => None,
    }
}

impl BaseStream {
    pub async fn of(
        planning: &Planning,
        plan: &LogicalPlan,
        kind: Kind,
        options: &Options,
    ) -> Result<Option<Self>> {
        let (table, drawn): (_, &[&str]) = match kind {
            Kind::Timeline => (Table::Intervals, &["name"]),
            Kind::Execution => (Table::Intervals, &["name", "category", "args"]),
            Kind::Threadmap => (Table::States, &[]),
            Kind::Timeseries => (Table::Samples, &["seq"]),
            _ => return Ok(None),
        };
        if options.window().is_none() || options.needs_every_row(kind) {
            return Ok(None);
        }
        let optimized = planning.state.optimize(plan)?;
        let Some(scan) = only_scan(&optimized) else {
            return Ok(None);
        };
        let provider = source_as_provider(&scan.source)?;
        if provider
            .downcast_ref::<TraceTable>()
            .is_none_or(|it| it.table != table)
        {
            return Ok(None);
        }
        let (mut feed, mut feedlet, mut name) = (None, None, None);
        for filter in &scan.filters {
            let Expr::BinaryExpr(test) = filter else {
                return Ok(None);
            };
            let (Expr::Column(column), Operator::Eq, Expr::Literal(value, _)) =
                (&*test.left, test.op, &*test.right)
            else {
                return Ok(None);
            };
            match (
                &*column.name,
                value.try_as_str().flatten(),
                i64::try_from(value.clone()),
            ) {
                ("feed", Some(text), _) if feed.is_none() => feed = Some(text),
                ("name", Some(text), _) if name.is_none() && table == Table::Samples => {
                    name = Some(text.to_owned())
                }
                ("feedlet", _, Ok(number)) if feedlet.is_none() => feedlet = Some(number),
                _ => return Ok(None),
            }
        }
        let snapshot = planning.catalog.reading.snapshot();
        let is_large = |feed: &&Arc<FeedEntry>| {
            feed.rows
                .get(&table)
                .is_some_and(|&rows| rows >= LEAST_ROWS)
        };
        let feed = feed
            .and_then(|feed| snapshot.feeds.get(feed))
            .filter(is_large);
        let needed = thinning_columns(table).into_iter().flatten();
        let selects = |name: &str| plan.schema().has_column_with_unqualified_name(name);
        // Without these, rows that thinning kept apart would be drawn as one stream.
        let is_enough = needed.clone().all(|name| {
            selects(name) || name == "depth" || (name, table) == ("feedlet", Table::Samples)
        });
        let Some(feed) = feed.filter(|_| {
            is_enough && (table == Table::Samples || (selects("feed") && selects("thread")))
        }) else {
            return Ok(None);
        };
        let columns = needed.chain(drawn.iter().copied().filter(|name| selects(name)));
        Ok(Some(Self {
            table,
            manifest: planning.catalog.reading.store.manifest(feed).await?,
            feed: Arc::clone(feed),
            feedlet,
            name,
            columns: columns.map(str::to_owned).collect(),
        }))
    }

    fn thread(&self, feedlet: i64) -> ThreadId {
        let feedlets = &self.manifest.description.feedlets;
        let thread = feedlets.get(feedlet as usize).map(|it| it.name.clone());
        ThreadId {
            feed: self.feed.name.clone(),
            feedlet: Some(feedlet),
            thread: thread.unwrap_or_default(),
        }
    }

    pub async fn thinned(
        self,
        planning: &Planning,
        kind: Kind,
        options: &mut Options,
    ) -> Result<LogicalPlan> {
        let (start, end) = options.window().unwrap_or_default();
        let recorded = |ts: i64| ts.saturating_sub(self.feed.clock_offset);
        let cell = end.abs_diff(start) / options.cells_of_time(kind);
        let reader = Arc::new(Reader::new(
            Arc::clone(&planning.catalog.reading.store),
            Arc::clone(&self.manifest),
            self.table,
            &self.columns,
            self.name.clone(),
            (recorded(start), recorded(end)),
            cell.max(1).ilog2(),
        )?);
        let mut feedlets = reader.feedlets();
        feedlets.retain(|&feedlet| self.feedlet.is_none_or(|only| only == feedlet));
        let steady = options.view.as_mut().map(|view| {
            view.is_thinned = true;
            Arc::clone(&view.steady)
        });
        let steady = steady.unwrap_or_default();
        if self.table != Table::Samples {
            steady.add_threads(feedlets.iter().map(|&feedlet| self.thread(feedlet)));
            feedlets = options
                .threads_in_view(kind)
                .iter()
                .filter_map(|thread| thread.feedlet)
                .collect();
        }
        // Threads are read a few ahead, until their lanes fill the figure.
        let read = |feedlet| {
            let reader = Arc::clone(&reader);
            async move { Ok::<_, crate::Error>((feedlet, reader.read(feedlet).await?)) }
        };
        let mut threads = futures::stream::iter(feedlets)
            .map(read)
            .buffered(planning.state.config().target_partitions());
        let (mut found, mut lanes) = (Vec::new(), Vec::new());
        while let Some((feedlet, rows)) = threads.try_next().await? {
            if let Some(depths) = rows.column_by_name("depth") {
                let depths = depths.as_primitive::<Int32Type>();
                let needed = max(depths)
                    .zip(arrow::compute::min(depths))
                    .map(|(most, least)| most - least + 1);
                lanes.push(needed.unwrap_or(0) as usize);
            }
            found.push((feedlet, self.as_selected(feedlet, &rows)?));
            if options.is_filled(kind, &lanes) {
                break;
            }
        }
        found.sort_by_key(|(feedlet, _)| *feedlet);
        let schema = self.as_selected(0, &reader.no_rows())?.schema();
        let rising = ["feed", "feedlet", "ts"].map(|name| ident(name).sort(true, false));
        let longest_first = schema
            .index_of("dur")
            .ok()
            .map(|_| ident("dur").sort(false, false));
        let order = rising.into_iter().chain(longest_first).collect();
        let table = MemTable::try_new(
            schema,
            vec![found.into_iter().map(|(_, rows)| rows).collect()],
        )?;
        let table = provider_as_source(Arc::new(table.with_sort_order(vec![order])));
        Ok(LogicalPlanBuilder::scan(self.table.name(), table, None)?.build()?)
    }

    /// Stored rows as SQL shows them.
    fn as_selected(&self, feedlet: i64, rows: &RecordBatch) -> Result<RecordBatch> {
        let ThreadId { feed, thread, .. } = self.thread(feedlet);
        let repeated = |text: &str| {
            let first = arrow::array::UInt32Array::from_value(0, rows.num_rows());
            arrow::compute::take(&StringViewArray::from_iter_values([text]), &first, None)
        };
        let mut columns = vec![
            ("feed", repeated(&feed)?, true),
            ("thread", repeated(&thread)?, true),
        ];
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let column = match (field.name().as_str(), column.data_type()) {
                ("ts", _) => {
                    let shift = |ts: i64| ts.saturating_add(self.feed.clock_offset);
                    Arc::new(
                        column
                            .as_primitive::<Int64Type>()
                            .unary::<_, Int64Type>(shift),
                    )
                }
                (_, DataType::Dictionary(..)) => cast(column, &DataType::Utf8View)?,
                _ => Arc::clone(column),
            };
            columns.push((field.name(), column, field.is_nullable()));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}
