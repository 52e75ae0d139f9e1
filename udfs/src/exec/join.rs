//! Runs a filter of two streams by indexing one in memory and looking the other up as it comes.
//!
//! The partitions share the index. If it turns out not to fit, the first partition sweeps both
//! inputs in order instead, and the others have no rows.

use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::input::Input;
use super::lookup::Lookup;
use super::side::{Indexed, Progress, Side};
use super::sort::Sorted;
use super::{Batches, Setup, sweep};
use crate::plan::spec::JoinOperation;

enum Built {
    Index {
        indexed: Box<Indexed>,
        _memory: Vec<MemoryReservation>,
    },
    /// The rows in order, for the first partition to take.
    TooLarge(Mutex<Option<Batches>>),
}

/// What the partitions of one execution have in common.
#[derive(Clone)]
pub struct Common {
    probing_input: usize,
    probing: Input,
    built: Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>,
}

/// Holds the common part only until every partition has it, so that it ends with their streams.
#[derive(Default)]
pub struct SharedSlot(Mutex<Option<(Common, usize)>>);

impl std::fmt::Debug for SharedSlot {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("SharedSlot")
    }
}

impl SharedSlot {
    pub(super) fn join(
        &self,
        setup: &Setup,
        probing_input: usize,
        partitions: usize,
        context: &Arc<TaskContext>,
    ) -> Common {
        let mut slot = self.0.lock();
        let (common, expected) = slot.take().unwrap_or_else(|| {
            let built = build(setup.input(1 - probing_input, context), 1 - probing_input);
            let built = built
                .map(|built| built.map(Arc::new).map_err(Arc::new))
                .boxed()
                .shared();
            (
                Common {
                    probing_input,
                    probing: setup.input(probing_input, context),
                    built,
                },
                partitions,
            )
        });
        *slot = (expected > 1).then(|| (common.clone(), expected - 1));
        common
    }
}

async fn build(input: Input, number: usize) -> Result<Built> {
    // Reading a scan again, in order, is cheaper than spilling it.
    let reordered = input.reordered()?;
    let ordered = match (input.sort(reordered.is_none()).await?, reordered) {
        (Some(Sorted::InMemory(sorted)), _) => {
            let (batch, _memory) = sorted.into_batch()?;
            input.group_check()(&batch)?;
            let indexed = Box::new(Indexed::try_new(
                Side::new(number, &input.layout, batch, 0),
                0,
            )?);
            return Ok(Built::Index { indexed, _memory });
        }
        (Some(Sorted::Spilled(batches)), _) => input.watch_groups(batches),
        (None, reordered) => reordered.unwrap_or(input).ordered(),
    };
    Ok(Built::TooLarge(Mutex::new(Some(ordered))))
}

pub(super) fn run(
    setup: Arc<Setup>,
    operation: JoinOperation,
    common: Common,
    partition: usize,
    context: Arc<TaskContext>,
) -> Batches {
    let Common {
        probing_input,
        probing,
        built,
    } = common;
    let limit = context.session_config().batch_size();
    try_stream! {
        let built = built.await.map_err(DataFusionError::Shared)?;
        match &*built {
            Built::Index { indexed, .. } => {
                let mut batches = probing.partition(partition);
                while let Some(batch) = batches.try_next().await? {
                    let side = Side::new(probing_input, &probing.layout, batch, 0);
                    let mut progress = Progress::default();
                    let lookup = Lookup::try_new(&setup.parameters, operation, &side, indexed, limit)?;
                    for batch in lookup.results(&mut progress, &[]) {
                        yield batch?;
                    }
                }
            }
            Built::TooLarge(ordered) => {
                let ordered = ordered.lock().take_if(|_| partition == 0);
                if let Some(ordered) = ordered {
                    let mut inputs = [probing.reordered()?.unwrap_or(probing).ordered(), ordered];
                    inputs.swap(0, probing_input);
                    for await batch in sweep::run(setup, operation, inputs, context) {
                        yield batch?;
                    }
                }
            }
        }
    }
    .boxed()
}
