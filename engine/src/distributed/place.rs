//! The last rule of the optimizer: it sends the largest parts of a plan that it can to workers.
//!
//! A part leaves only if workers can do exactly what this process would. The others, such as
//! those that read a temporary table or a subquery's result, stay, and their inputs may still go.

use std::sync::{Arc, OnceLock, Weak};

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use itertools::Itertools;
use tine_udfs::TimeFilterExec;

use super::divide::{Order, any_node, relates_rows, rows_scanned};
use super::remote::OnWorkersExec;
use super::shares::Shares;
use super::{Cluster, Plan, WorkerSettings};
use crate::scan::TraceScanExec;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The rules do nothing until the cluster is set.
pub(crate) fn install(
    rules: &mut Vec<Rule>,
    options: &mut ConfigOptions,
    cluster: &Arc<OnceLock<Arc<Cluster>>>,
) {
    options.extensions.insert(WorkerSettings::default());
    let spread = |instead_of| Spread {
        cluster: Arc::downgrade(cluster),
        instead_of,
    };
    // Workers run an aggregate's first phase, so that must stay apart from its second.
    for rule in rules.iter_mut() {
        if rule.name() == "CombinePartialFinalAggregate" {
            *rule = Arc::new(spread(Some(Arc::clone(rule))));
        }
    }
    rules.push(Arc::new(spread(None)));
}

#[derive(Debug)]
struct Spread {
    /// Weak, since the cluster holds a session, which holds this.
    cluster: Weak<OnceLock<Arc<Cluster>>>,
    /// A rule that runs only where there are no workers.
    instead_of: Option<Rule>,
}

impl PhysicalOptimizerRule for Spread {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let settings = options.extensions.get::<WorkerSettings>();
        let cluster = self
            .cluster
            .upgrade()
            .filter(|_| settings.is_some_and(|it| it.spread));
        match (cluster.as_deref().and_then(OnceLock::get), &self.instead_of) {
            (Some(cluster), None) => place(cluster, &plan, true),
            (None, Some(rule)) => rule.optimize(plan, options),
            _ => Ok(plan),
        }
    }

    fn name(&self) -> &str {
        (self.instead_of.as_ref()).map_or("SpreadOverWorkers", |rule| rule.name())
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn place(cluster: &Arc<Cluster>, plan: &Plan, is_root: bool) -> Result<Plan> {
    if rows_scanned(plan) == 0 {
        return Ok(Arc::clone(plan));
    } else if let Some(shares) = shares_of(cluster, plan)
        && cluster.codec().can_send(plan)
    {
        return on_workers(cluster, plan, &shares, is_root);
    }
    let children = plan.children().into_iter().map(|child| {
        match plan.is::<TimeFilterExec>() {
            // Its ties go in input order, which one partition keeps across the network.
            true => place(cluster, &in_one_partition(child)?, false),
            false => place(cluster, child, false),
        }
    });
    replace_children_if_necessary(Arc::clone(plan), children.try_collect()?)
}

/// A plan that cannot be divided is one task, unless that would keep real work from being divided.
fn shares_of(cluster: &Cluster, plan: &Plan) -> Option<Shares> {
    let best = |plan: &Plan| Shares::best(plan, cluster.slots(partitions(plan)).len());
    if plan.is::<RepartitionExec>() {
        return None;
    }
    if let Some(shares) = best(plan) {
        return (shares.order != Order::Lost).then_some(shares);
    }
    let is_divided_work = |node: &Plan| relates_rows(node) && best(node).is_some();
    let mut children = plan.children().into_iter();
    (!children.any(|child| any_node(child, &is_divided_work))).then(|| Shares::whole(plan))
}

fn in_one_partition(plan: &Plan) -> Result<Plan> {
    let narrowed = Arc::clone(plan).transform_up(|node| {
        Ok(match node.downcast_ref::<TraceScanExec>() {
            Some(scan) => Transformed::yes(Arc::new(scan.in_one_partition()) as _),
            None => Transformed::no(node),
        })
    });
    narrowed.data()
}

/// Stands for `plan`, with the order, partitioning and limit that its parent relies on.
fn on_workers(cluster: &Arc<Cluster>, plan: &Plan, shares: &Shares, is_root: bool) -> Result<Plan> {
    let is_single = partitions(plan) == 1;
    let order = plan.output_ordering().filter(|_| is_single || !is_root);
    let merge = |input: Plan| -> Plan {
        match order {
            _ if partitions(&input) == 1 => input,
            Some(order) => Arc::new(
                SortPreservingMergeExec::new(order.clone(), input)
                    .with_round_robin_repartition(false),
            ),
            None => Arc::new(CoalescePartitionsExec::new(input)),
        }
    };
    let tasks = (0..shares.tasks).map(|task| shares.task(task).map(merge));
    let remote: Plan = Arc::new(OnWorkersExec::new(
        Arc::clone(cluster),
        merge(Arc::clone(plan)),
        tasks.try_collect()?,
        cluster.slots(partitions(plan)),
        shares.by,
        is_single && (shares.order == Order::ByTask || order.is_none()),
    ));
    Ok(match (plan.output_partitioning(), plan.fetch()) {
        (_, Some(rows)) if is_single && shares.tasks > 1 => {
            Arc::new(GlobalLimitExec::new(merge(remote), 0, Some(rows)))
        }
        _ if is_single => merge(remote),
        (hashed @ Partitioning::Hash(keys, _), _)
            if !is_root && !keys.iter().any(|key| key.is::<UnKnownColumn>()) =>
        {
            Arc::new(RepartitionExec::try_new(remote, hashed.clone())?.with_preserve_order())
        }
        _ => remote,
    })
}
