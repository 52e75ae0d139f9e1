//! Runs the functions over calls. The algorithms are in `tine_calls`.

mod columns;
mod compare;
mod critical;
mod read;
mod repeats;
mod subtree;
mod tree;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use tine_calls::Strictness;

use super::ahead::run_ahead;
use super::layout::{ASCENDING, sort_exprs};
use super::memory::Held;
use super::paced;
use crate::plan::{CallsNode, CallsOperation};

pub fn plan(node: &CallsNode, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
    let state: &SessionState = (session.as_any().downcast_ref())
        .ok_or_else(|| internal_datafusion_err!("not a session state"))?;
    let schema = Arc::clone(node.schema.inner());
    // The stored order, so that `call_tree(subtree(…))` sorts nothing.
    let order = read::STORED_ORDER
        .iter()
        .filter(|_| node.operation == CallsOperation::Subtree);
    let order = order.map_while(|name| Some((schema.index_of(name).ok()?, ASCENDING)));
    let order = LexOrdering::new(sort_exprs(&schema, order.collect()));
    let run = Run {
        node: Arc::new(node.clone()),
        state: Arc::new(state.clone()),
    };
    let plan = StreamingTableExec::try_new(schema, vec![Arc::new(run)], None, order, false, None)?;
    Ok(Arc::new(plan))
}

/// One function's run.
#[derive(Clone, Debug)]
struct Run {
    node: Arc<CallsNode>,
    state: Arc<SessionState>,
}

impl PartitionStream for Run {
    fn schema(&self) -> &SchemaRef {
        self.node.schema.inner()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let run = self.clone();
        let batches = match self.node.operation.clone() {
            CallsOperation::Tree { keys, mixes } => tree::run(run, keys, mixes),
            CallsOperation::Subtree => subtree::run(run),
            CallsOperation::Repetitions(likeness) => repeats::repetitions(run, likeness),
            CallsOperation::Patterns(likeness) => repeats::patterns(run, likeness),
            CallsOperation::CriticalPath => critical::run(run),
            CallsOperation::Compare {
                confidence,
                tolerance,
            } => {
                let [confidence, tolerance] = [confidence, tolerance].map(f64::from_bits);
                compare::run(
                    run,
                    Strictness {
                        confidence,
                        tolerance,
                    },
                )
            }
        };
        let batches = run_ahead(Arc::clone(self.schema()), paced(batches, self.batch_rows()));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(self.schema()),
            batches,
        ))
    }
}

impl Run {
    /// For reading `a` or `b` as the calls.
    fn of_argument(&self, side: usize) -> Self {
        let node = CallsNode {
            argument: ["a", "b"][side],
            inputs: vec![self.node.inputs[side].clone()],
            ..CallsNode::clone(&self.node)
        };
        Self {
            node: Arc::new(node),
            state: Arc::clone(&self.state),
        }
    }

    fn schema_of_calls(&self) -> &SchemaRef {
        self.node.inputs[0].schema().inner()
    }

    /// A batch of the result. Keys may have lost a dictionary on the way.
    fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let typed = columns.iter().zip(self.schema().fields());
        let columns = typed.map(|(column, field)| cast(column, field.data_type()));
        Ok(RecordBatch::try_new(
            Arc::clone(self.schema()),
            columns.collect::<Result<_, _>>()?,
        )?)
    }

    fn batch_rows(&self) -> usize {
        self.state.config().batch_size()
    }

    /// `what` is held, and the `remedy` makes it less.
    fn memory(&self, what: &'static str, remedy: &'static str) -> Held {
        Held::new(self.node.name, what, remedy, &self.state.task_ctx())
    }
}
