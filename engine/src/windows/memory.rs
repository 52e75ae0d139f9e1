//! Counts what DataFusion's `WindowAggExec` holds against the memory budget.
//!
//! That operator runs the window functions that need all of a partition, such as `ntile` and
//! `sum(x) OVER ()`. It keeps its whole input and tells the pool nothing.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

/// For each window function and row: its result, and that again while the parts are joined.
const RESULT_BYTES: usize = 32;

/// Must follow DataFusion's rules, since they do not look through the node that it adds.
#[derive(Debug)]
pub(crate) struct CountWindowMemory;

impl PhysicalOptimizerRule for CountWindowMemory {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|plan| {
            let Some(window) = plan.downcast_ref::<WindowAggExec>() else {
                return Ok(Transformed::no(plan));
            };
            let held = Arc::new(HeldRowsExec {
                input: Arc::clone(window.input()),
                functions: window.window_expr().len(),
            });
            replace_children_if_necessary(plan, vec![held]).map(Transformed::yes)
        })
        .data()
    }

    fn name(&self) -> &str {
        "CountWindowMemory"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
pub(crate) struct HeldRowsExec {
    pub input: Arc<dyn ExecutionPlan>,
    pub functions: usize,
}

impl DisplayAs for HeldRowsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for HeldRowsExec {
    fn name(&self) -> &str {
        "HeldRowsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            functions: self.functions,
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("a window function").register(context.memory_pool());
        let row_bytes = self.functions * RESULT_BYTES;
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            // The batches are kept, and then copied into one.
            let bytes = 2 * get_record_batch_memory_size(&batch) + row_bytes * batch.num_rows();
            memory.try_grow(bytes).map_err(|_| {
                resources_datafusion_err!(
                    "a window function that needs all rows at once has run out of memory\n  \
                     help: raise --memory, select fewer rows or columns, or join to a GROUP BY"
                )
            })?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
