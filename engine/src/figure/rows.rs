//! A query as the rows of a figure, which runs it once for each pass.

use std::sync::{Arc, Weak};

use arrow::datatypes::SchemaRef;
use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream, execute_stream_partitioned};
use futures::StreamExt;
use tine_figures::{Batches, Order, Rows};
use tokio::runtime::Handle;

use crate::planning::visible_schema;
use crate::{Error, ErrorKind, Result};

pub(super) struct Query {
    state: SessionState,
    plan: LogicalPlan,
    schema: SchemaRef,
    runtime: Handle,
    /// Dead once the statement is cancelled, which the drawing threads cannot otherwise tell.
    wanted: Weak<()>,
}

fn failed(error: impl Into<Error>) -> tine_figures::Error {
    tine_figures::Error::Source(Box::new(error.into()))
}

impl Query {
    pub fn new(state: SessionState, plan: LogicalPlan, wanted: &Arc<()>) -> Result<Self> {
        let analyzed = (state.analyzer()).execute_and_check(
            plan.clone(),
            state.config_options(),
            |_, _| (),
        )?;
        Ok(Self {
            schema: visible_schema(analyzed.schema().as_arrow()),
            state,
            plan,
            runtime: Handle::current(),
            wanted: Arc::downgrade(wanted),
        })
    }

    /// A plan that reads calls as they are stored, if that is the order asked for. One partition
    /// reads them sooner than several are merged.
    fn as_stored(
        &self,
        columns: &[usize],
        order: &Order,
    ) -> DfResult<Option<Arc<dyn ExecutionPlan>>> {
        let position = |name| self.schema.index_of(name).ok();
        if order.keys.last().map(|key| key.0) != position("id") || order.keys.is_empty() {
            return Ok(None);
        }
        // Of stored calls that start together, the longer has the lesser id.
        let keys = order
            .keys
            .iter()
            .filter(|key| Some(key.0) != position("dur"));
        let order = Order {
            keys: keys.copied().collect(),
            required: order.required.clone(),
        };
        let mut state = self.state.clone();
        state.config_mut().options_mut().execution.target_partitions = 1;
        let plan = self.physical(&state, columns, &order)?;
        Ok((!plan.exists(|node| Ok(node.is::<SortExec>()))?).then_some(plan))
    }

    fn physical(
        &self,
        state: &SessionState,
        columns: &[usize],
        order: &Order,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let all = self.plan.schema().columns();
        let column = |index: usize| Expr::from(all[index].clone());
        let mut plan = LogicalPlanBuilder::new(self.plan.clone());
        for &required in &order.required {
            plan = plan.filter(column(required).is_not_null())?;
        }
        if !order.keys.is_empty() {
            let keys = order.keys.iter();
            plan =
                plan.sort(keys.map(|&(key, descending)| column(key).sort(!descending, false)))?;
        }
        let wanted = columns.iter().enumerate();
        let wanted = wanted.map(|(index, &own)| column(own).alias(format!("column {index}")));
        let plan = plan.project(wanted)?.build()?;
        self.runtime.block_on(state.create_physical_plan(&plan))
    }

    fn blocking(&self, mut stream: SendableRecordBatchStream) -> Batches<'_> {
        Box::new(std::iter::from_fn(move || {
            match self.wanted.strong_count() {
                0 => Some(Err(failed(Error::new(
                    ErrorKind::Internal,
                    "the figure is no longer wanted",
                )))),
                _ => Some(self.runtime.block_on(stream.next())?.map_err(failed)),
            }
        }))
    }
}

impl Rows for Query {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, tine_figures::Error> {
        let plan = self
            .physical(&self.state, columns, &Order::default())
            .map_err(failed)?;
        let partitions = execute_stream_partitioned(plan, self.state.task_ctx()).map_err(failed)?;
        Ok(partitions
            .into_iter()
            .map(|stream| self.blocking(stream))
            .collect())
    }

    fn scan_in_order(
        &self,
        columns: &[usize],
        order: &Order,
    ) -> Result<Batches<'_>, tine_figures::Error> {
        let plan = match self.as_stored(columns, order).map_err(failed)? {
            Some(plan) => plan,
            None => self.physical(&self.state, columns, order).map_err(failed)?,
        };
        Ok(self.blocking(execute_stream(plan, self.state.task_ctx()).map_err(failed)?))
    }
}
