//! `subtree`: one pass over a feed's ids finds the calls, and a second reads just their stretch.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, ident, lit};
use futures::{StreamExt, TryStreamExt};
use tine_calls::{Descendants, IdSet};

use super::read::{STORED_ORDER, feeds, optional};
use super::{Held, Run};
use crate::exec::Batches;

pub fn run(run: Run) -> Batches {
    try_stream! {
        let (roots, _memory) = run.roots().await?;
        for (feed, roots) in roots {
            for await batch in run.descendants(&run.node.inputs[1], &[], feed, roots).await? {
                yield run.batch(batch?.columns().to_vec())?;
            }
        }
    }
    .boxed()
}

impl Run {
    fn memory_for_ids(&self) -> Held {
        self.memory("the ids of the calls", "select the calls of fewer feeds")
    }

    /// The argument's ids, by feed.
    pub async fn roots(&self) -> Result<(BTreeMap<String, IdSet>, Held)> {
        let (mut roots, memory) = (BTreeMap::<_, IdSet>::new(), self.memory_for_ids());
        let known = ["feed", "id"].map(|name| ident(name).is_not_null());
        let mut batches = self.read(&self.node.inputs[0], known, &[], &[]).await?;
        while let Some(batch) = batches.try_next().await? {
            let [ids] = self.required(&batch, ["id"])?;
            for (feed, rows) in feeds(&batch)? {
                let roots = roots.entry(feed).or_default();
                ids.values()[rows].iter().for_each(|&id| roots.insert(id));
            }
            memory.hold(roots.values().map(IdSet::bytes).sum())?;
        }
        Ok((roots, memory))
    }

    /// The rows of `intervals` for the roots and all below them, in the stored order.
    pub async fn descendants(
        &self,
        intervals: &LogicalPlan,
        columns: &[&str],
        feed: String,
        roots: IdSet,
    ) -> Result<Batches> {
        let (mut descendants, memory) = (Descendants::of(roots), self.memory_for_ids());
        let (of_feed, order) = (ident("feed").eq(lit(feed)), &STORED_ORDER[1..]);
        let linked = ["feedlet", "ts", "id", "parent_id"];
        let mut batches = self
            .read(&self.node.tables[0], [of_feed.clone()], &linked, order)
            .await?;
        let mut bounds = [(i64::MAX, i64::MIN); 2];
        while let Some(batch) = batches.try_next().await? {
            let [feedlets, ts, ids, parents] = self.required(&batch, linked)?;
            for row in 0..batch.num_rows() {
                if descendants.push(ids.value(row), optional(&parents, row)) {
                    for ((low, high), value) in
                        bounds.iter_mut().zip([feedlets.value(row), ts.value(row)])
                    {
                        (*low, *high) = (value.min(*low), value.max(*high));
                    }
                }
            }
            memory.hold(descendants.bytes())?;
        }
        let chosen = descendants.finish();
        memory.hold(chosen.bytes())?;
        let within = linked.into_iter().zip(bounds);
        let within = within.map(|(name, (low, high))| ident(name).between(lit(low), lit(high)));
        let filters: Vec<_> = within.chain([of_feed]).collect();
        let run = self.clone();
        let pick = move |batch: RecordBatch| {
            let _held_meanwhile = &memory;
            let [ids] = run.required(&batch, ["id"])?;
            let picked = BooleanArray::from_unary(&ids, |id| chosen.contains(id));
            Ok(filter_record_batch(&batch, &picked)?)
        };
        let rows = self.read(intervals, filters, columns, order).await?;
        Ok(rows.map(move |batch| pick(batch?)).boxed())
    }
}
