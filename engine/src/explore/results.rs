//! Keeps the results of queries that are drawn again and again, each time for another window.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::TryStreamExt;
use quick_cache::Weighter;

use crate::planning::Planning;
use crate::{Engine, Result};

/// A result may take one part in this many of the memory, and all of them together twice that.
const SHARE_OF_MEMORY: usize = 16;

/// `None` for a result that is too large to keep.
type Kept = Option<(Arc<MemTable>, usize)>;

#[derive(Clone)]
struct Bytes;

impl Weighter<(String, u64), Kept> for Bytes {
    fn weight(&self, (sql, _): &(String, u64), kept: &Kept) -> u64 {
        (4096 + sql.len() + kept.as_ref().map_or(0, |kept| kept.1)) as u64
    }
}

/// Arrow counts a string's view, but not its text. Rows may share a text, or use few of many.
fn bytes_of(column: &dyn Array) -> Result<usize> {
    let texts = column.as_string_view_opt().map_or(0, |texts| {
        let all: usize = texts.data_buffers().iter().map(|it| it.len()).sum();
        all.min(texts.total_buffer_bytes_used())
    });
    Ok(column.to_data().get_slice_memory_size()? + texts)
}

/// By the query's text and the version of the store.
pub struct KeptResults {
    tables: quick_cache::sync::Cache<(String, u64), Kept, Bytes>,
    most_bytes: usize,
    threads: usize,
}

impl KeptResults {
    pub fn new(engine: &Engine) -> Self {
        let most_bytes = engine.memory / SHARE_OF_MEMORY;
        // Few items make one shard, so that one result may be large.
        let tables = quick_cache::sync::Cache::with_weighter(16, 2 * most_bytes as u64, Bytes);
        Self {
            tables,
            most_bytes,
            threads: engine.threads,
        }
    }

    /// A plan that gives the same rows, and from which a window of time is quickly read.
    pub(super) async fn reuse(
        &self,
        planning: &Planning,
        sql: &str,
        plan: LogicalPlan,
    ) -> Result<LogicalPlan> {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, TableScan, Union};
        let does_more = |node: &LogicalPlan| {
            let only_selects = matches!(
                node,
                Projection(_) | Filter(_) | Union(_) | SubqueryAlias(_) | TableScan(_)
            );
            Ok(!only_selects)
        };
        if !plan.exists(does_more)? {
            return Ok(plan);
        }
        let version = planning.catalog.reading.snapshot().version;
        let key = (sql.to_owned(), version);
        let kept = self.tables.get_or_insert_async(&key, async {
            self.tables.retain(|other, _| other.1 >= version);
            self.collect(planning, plan.clone()).await
        });
        let Some((table, _)) = kept.await? else {
            return Ok(plan);
        };
        Ok(LogicalPlanBuilder::scan("result", provider_as_source(table), None)?.build()?)
    }

    async fn collect(&self, planning: &Planning, plan: LogicalPlan) -> Result<Kept> {
        let mut rows = planning.run(plan).await?;
        let (mut batches, mut bytes) = (Vec::<RecordBatch>::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            for column in batch.columns() {
                bytes += bytes_of(column)?;
            }
            if bytes > self.most_bytes {
                return Ok(None);
            }
            batches.push(batch);
        }
        // Stretches, since of samples that tie the later one holds.
        let stretches = batches.chunks(batches.len().div_ceil(self.threads).max(1));
        let mut partitions: Vec<_> = stretches.map(<[_]>::to_vec).collect();
        partitions.resize(partitions.len().max(1), Vec::new());
        Ok(Some((
            Arc::new(MemTable::try_new(rows.schema(), partitions)?),
            bytes,
        )))
    }
}
