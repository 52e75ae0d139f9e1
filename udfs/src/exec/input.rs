//! One input of a running filter: its batches checked and prepared, as they come or in order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt};

use super::guard::Watch;
use super::layout::Layout;
use super::sort::{Sorted, Sorter};
use super::{Batches, paced};

#[derive(Clone)]
pub struct Input {
    plan: Arc<dyn ExecutionPlan>,
    pub layout: Arc<Layout>,
    context: Arc<TaskContext>,
    spill_metrics: SpillMetrics,
    /// Shared by the partitions, each of which may hold a feed of its own.
    watches: Arc<[Watch]>,
}

impl Input {
    pub fn new(
        plan: Arc<dyn ExecutionPlan>,
        layout: Arc<Layout>,
        context: Arc<TaskContext>,
        spill_metrics: SpillMetrics,
    ) -> Self {
        let watches = layout
            .source_guards
            .iter()
            .map(|guard| Watch::new(&layout.roles, guard, &[]));
        Self {
            watches: watches.collect(),
            plan,
            layout,
            context,
            spill_metrics,
        }
    }

    fn partition_count(&self) -> usize {
        self.plan.output_partitioning().partition_count()
    }

    /// Prepared batches, none of them empty.
    pub fn partition(&self, partition: usize) -> Batches {
        let input = self.clone();
        try_stream! {
            if partition < input.partition_count() {
                let source = input.plan.execute(partition, Arc::clone(&input.context))?;
                let mut source = paced(source, input.context.session_config().batch_size());
                while let Some(batch) = source.try_next().await? {
                    input.watches.iter().try_for_each(|watch| watch.check(&batch))?;
                    let batch = input.layout.prepare(&batch)?;
                    if batch.num_rows() > 0 {
                        yield batch;
                    }
                }
            }
        }
        .boxed()
    }

    /// Reads and sorts everything. Without `may_spill`, gives `None` as soon as it cannot fit.
    pub async fn sort(&self, may_spill: bool) -> Result<Option<Sorted>> {
        self.sort_partitions(0..self.partition_count(), may_spill)
            .await
    }

    pub async fn sort_partitions(
        &self,
        partitions: Range<usize>,
        may_spill: bool,
    ) -> Result<Option<Sorted>> {
        let partitions = partitions.map(|partition| self.partition(partition));
        let sorter = Sorter::new(
            &self.layout,
            &self.context,
            self.spill_metrics.clone(),
            may_spill,
        );
        sorter.sort(partitions.collect()).await
    }

    /// The same rows read afresh and in order, if the scan below can do that.
    pub fn reordered(&self) -> Result<Option<Self>> {
        let plan = self.layout.ask_for_order(&*self.plan)?;
        Ok(plan.map(|plan| Self {
            plan,
            ..self.clone()
        }))
    }

    /// All rows by group, time, ties and then input order.
    pub fn ordered(self) -> Batches {
        try_stream! {
            let batches = if self.layout.is_in_order(&*self.plan)? {
                self.partition(0)
            } else {
                self.sort(true).await?.expect("a sort that may spill does not give up").into_batches()
            };
            for await batch in self.watch_groups(batches) {
                yield batch?;
            }
        }
        .boxed()
    }

    /// Checks rows that are in order for series mixed within a group.
    pub fn group_check(&self) -> impl Fn(&RecordBatch) -> Result<()> + use<> {
        let Layout {
            roles,
            group_guards,
            keys,
            ..
        } = &*self.layout;
        let watches: Vec<_> = group_guards
            .iter()
            .map(|guard| Watch::new(roles, guard, keys))
            .collect();
        move |batch| watches.iter().try_for_each(|watch| watch.check(batch))
    }

    pub fn watch_groups(&self, ordered: Batches) -> Batches {
        let check = self.group_check();
        ordered
            .map(move |batch| batch.and_then(|batch| check(&batch).map(|()| batch)))
            .boxed()
    }
}
