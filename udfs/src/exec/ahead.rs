//! Lets two stages of a query that each use one thread run at once.

use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::{StreamExt, stream};

use super::Batches;

/// More would smooth out uneven batches, and hold more memory that no budget counts.
const BATCHES_AHEAD: usize = 4;

/// Tokio keeps the task that a thread woke last for that thread alone, so two stages that wake each
/// other would take turns on one core. A newer task pushes it out to where others can take it.
fn share_woken_task() {
    tokio::spawn(async {});
}

/// The same batches, made by another task once the first is asked for. Dropping them stops it.
pub(super) fn run_ahead(schema: SchemaRef, mut batches: Batches) -> Batches {
    let start = async move {
        let mut receiver = RecordBatchReceiverStream::builder(schema, BATCHES_AHEAD);
        let sender = receiver.tx();
        receiver.spawn(async move {
            while let Some(batch) = batches.next().await
                && sender.send(batch).await.is_ok()
            {
                share_woken_task();
            }
            Ok(())
        });
        receiver.build().inspect(|_| share_woken_task())
    };
    stream::once(start).flatten().boxed()
}
