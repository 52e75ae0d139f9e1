//! Cuts a plan into tasks of about equal size.
//!
//! Each task gets a range of feeds, feedlets or blocks, the same range in every scan. So the tasks
//! in turn give the stored order, and a repeated query finds its blocks in the same caches.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use tine_udfs::{KeyShare, TimeFilterExec};

use super::Plan;
use super::divide::{By, Divided, Division, Order, divide, rows_scanned};
use crate::scan::{BlockFacts, TraceScanExec};

/// A block's place in what is divided.
type Key<'a> = (&'a str, i64);

pub(super) struct Shares {
    plan: Plan,
    /// `None` for one task that does it all.
    pub by: Option<By>,
    division: Division,
    pub order: Order,
    /// The first key of each task but the first.
    cuts: Vec<(String, i64)>,
    pub tasks: usize,
    /// The rows that the largest task reads, or pays as much as for.
    cost: usize,
}

/// The first and last key of a block.
fn keys(by: By, place: usize, of: usize, block: BlockFacts<'_>) -> (Key<'_>, Key<'_>) {
    match by {
        By::Feed => ((block.feed, 0), (block.feed, 0)),
        By::Feedlet => (("", block.feedlets.0), ("", block.feedlets.1)),
        _ => {
            let share = ("", (((place as u64) << 32) / of as u64) as i64);
            (share, share)
        }
    }
}

/// Returns the cuts and the rows of the largest task. No block lies across a cut.
fn cut<'a>(mut blocks: Vec<(Key<'a>, Key<'a>, usize)>, tasks: usize) -> (Vec<Key<'a>>, usize) {
    blocks.sort_unstable();
    let units = blocks.into_iter().coalesce(|a, b| match b.0 <= a.1 {
        true => Ok((a.0, a.1.max(b.1), a.2 + b.2)),
        false => Err((a, b)),
    });
    let units = units.collect_vec();
    let mut left: usize = units.iter().map(|unit| unit.2).sum();
    let (mut cuts, mut held, mut largest) = (Vec::new(), 0, 0);
    for (first, _, rows) in units {
        let tasks_left = tasks - cuts.len();
        if held > 0 && tasks_left > 1 && (held + rows / 2) * tasks_left >= left {
            cuts.push(first);
            (left, held) = (left - held, 0);
        }
        held += rows;
        largest = largest.max(held);
    }
    (cuts, largest)
}

impl Shares {
    pub fn whole(plan: &Plan) -> Self {
        Self {
            plan: Arc::clone(plan),
            by: None,
            division: Division::Whole,
            order: Order::ByTask,
            cuts: Vec::new(),
            tasks: 1,
            cost: 0,
        }
    }

    /// The division into two to `most` tasks whose largest is smallest.
    pub fn best(plan: &Plan, most: usize) -> Option<Self> {
        let ways = [By::Feed, By::Feedlet, By::Blocks, By::Keys].into_iter();
        let ways = ways.filter_map(|by| Some(Self::new(plan, by, divide(plan, by)?, most)));
        // Below a projection that loses the order, the same division may do. Not so in a filter.
        let is_useless = |it: &Self| it.order == Order::Lost && plan.is::<TimeFilterExec>();
        (ways.filter(|shares| shares.tasks > 1 && !is_useless(shares)))
            .min_by_key(|shares| shares.cost)
    }

    fn new(plan: &Plan, by: By, divided: Divided, most: usize) -> Self {
        let mut blocks = Vec::new();
        for sharer in divided.division.sharers(plan) {
            let scan = sharer.downcast_ref::<TraceScanExec>();
            let own = scan
                .into_iter()
                .flat_map(|it| it.block_facts())
                .collect_vec();
            blocks.extend(own.iter().enumerate().map(|(place, &block)| {
                let (first, last) = keys(by, place, own.len(), block);
                (first, last, block.rows)
            }));
        }
        let all = rows_scanned(plan);
        let repeated = all - blocks.iter().map(|block| block.2).sum::<usize>();
        let (cuts, largest) = cut(blocks, most);
        let (tasks, cost) = match by {
            // Reading is about a third of a filter's work, and keys are shared out unevenly.
            By::Keys => (most, all / 3 + all / most),
            _ => (cuts.len() + 1, largest + repeated),
        };
        Self {
            plan: Arc::clone(plan),
            by: Some(by),
            cuts: (cuts.into_iter().map(|(feed, at)| (feed.to_owned(), at))).collect(),
            division: divided.division,
            order: divided.order,
            tasks,
            cost,
        }
    }

    pub fn task(&self, task: usize) -> Result<Plan> {
        self.division.apply(&self.plan, &|plan| {
            if let Some(filter) = plan.downcast_ref::<TimeFilterExec>() {
                let (index, of) = (task as u64, self.tasks as u64);
                return Ok(Arc::new(filter.with_share(KeyShare { index, of })?));
            }
            let (Some(scan), Some(by)) = (plan.downcast_ref::<TraceScanExec>(), self.by) else {
                return Ok(Arc::clone(plan));
            };
            let of = scan.block_facts().count();
            Ok(Arc::new(scan.keeping(|place, block| {
                let (key, _) = keys(by, place, of, block);
                task == (self.cuts).partition_point(|(feed, at)| (feed.as_str(), *at) <= key)
            })))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_block_lies_across_a_cut(
            blocks in prop::collection::vec((0..30_i64, 0..3_i64, 1..100_usize), 0..20),
            tasks in 1..6_usize,
        ) {
            let blocks = blocks.iter().map(|&(at, more, rows)| (("", at), ("", at + more), rows));
            let (cuts, largest) = cut(blocks.clone().collect(), tasks);
            let mut rows = vec![0; tasks];
            for (first, last, own) in blocks {
                let task = |key| cuts.iter().filter(|&&cut| cut <= key).count();
                prop_assert_eq!(task(first), task(last));
                rows[task(first)] += own;
            }
            prop_assert_eq!(rows.into_iter().max(), Some(largest));
        }
    }

    #[test]
    fn equal_feeds_are_shared_evenly() {
        let feeds = (0..10).map(|at| (("", at), ("", at), 100)).collect_vec();
        assert_eq!(
            [2, 3, 5, 20].map(|n| cut(feeds.clone(), n).1),
            [500, 400, 200, 100]
        );
    }
}
