//! The top of a task on a worker, and the last word that it sends.
//!
//! The transport has no end marker, and a task that panics looks as if it had finished. It also
//! turns our errors into plain text. So every task ends with an error that holds an [`Ending`].

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::{Error, ErrorKind};

#[derive(Serialize, Deserialize)]
pub(super) enum Ending {
    /// With this many rows.
    Finished(usize),
    /// As it would have anywhere.
    Failed(Error),
    /// Another worker may do better.
    Lost(String),
}

impl Ending {
    /// A store that one worker cannot reach may be in reach of the next.
    pub fn of(error: impl Into<Error>) -> Self {
        match error.into() {
            error if error.kind == ErrorKind::Io => Self::Lost(error.message),
            error => Self::Failed(error),
        }
    }

    pub fn write(&self) -> DataFusionError {
        DataFusionError::Execution(serde_json::to_string(self).expect("it has no map"))
    }

    pub fn read(error: &DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::Execution(text) if let Ok(ending) = serde_json::from_str(text) => {
                ending
            }
            DataFusionError::External(cause) => Self::Lost(root_cause(&**cause)),
            other => Self::Lost(other.message().into_owned()),
        }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let cause = causes.last().unwrap_or(error);
    let status = cause.downcast_ref::<tonic::Status>();
    status.map_or_else(|| cause.to_string(), |status| status.message().to_owned())
}

/// The transport labels a large list as an ordinary one, whose offsets the receiver then misreads.
fn narrowed(data_type: &DataType) -> DataType {
    let field = |it: &FieldRef| Arc::new(Field::clone(it).with_data_type(narrowed(it.data_type())));
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => DataType::List(field(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// The plan as a task, with its columns in types that can travel.
pub(super) fn as_task(plan: &Plan) -> Result<Plan> {
    let (schema, mut input) = (plan.schema(), Arc::clone(plan));
    let fields = schema.fields().iter();
    if fields
        .clone()
        .any(|it| narrowed(it.data_type()) != *it.data_type())
    {
        let columns = fields.enumerate().map(|(index, field)| {
            let column = Arc::new(Column::new(field.name(), index));
            let narrow = cast(column, &schema, narrowed(field.data_type()))?;
            Ok((narrow, field.name().clone()))
        });
        input = Arc::new(ProjectionExec::try_new(
            columns.collect::<Result<Vec<_>>>()?,
            input,
        )?);
    }
    let running = std::sync::Weak::new();
    Ok(Arc::new(TaskExec { input, running }))
}

#[derive(Debug)]
pub(super) struct TaskExec {
    pub input: Plan,
    /// Each running task holds a copy, so its count is theirs.
    pub running: std::sync::Weak<()>,
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        "TaskExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            running: self.running.clone(),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context);
        let mut input = input.map_err(|error| Ending::of(error).write())?;
        let running = self.running.upgrade();
        let batches = async_stream::stream! {
            let (_running, mut rows) = (running, 0);
            let ending = loop {
                match std::panic::AssertUnwindSafe(input.next()).catch_unwind().await {
                    Ok(Some(Ok(batch))) => {
                        rows += batch.num_rows();
                        yield Ok(batch);
                    }
                    Ok(Some(Err(error))) => break Ending::of(error),
                    Ok(None) => break Ending::Finished(rows),
                    Err(_) => {
                        let message = "internal error; a worker's log has the details";
                        break Ending::of(Error::new(ErrorKind::Internal, message));
                    }
                }
            };
            yield Err(ending.write());
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
