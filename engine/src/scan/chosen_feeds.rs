//! Reads only the feeds that a join with `feeds` can match, as when runs are chosen by label.
//!
//! That side of the join needs no file, so it is run while the query is planned. Its names become
//! a filter on the other side, and the optimizer carries that down to the scans.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::collect;

use super::is_row_predicate;
use crate::catalog::metadata::MetadataTable;

/// A longer list of names would take more time to plan than it is likely to save.
const MOST_NAMES: usize = 5000;

struct Choice<'a> {
    /// A plan over `feeds` alone, and its key.
    names: (&'a Arc<LogicalPlan>, &'a Expr),
    /// The other side of the join, and its column `feed`.
    side: usize,
    feed: &'a Expr,
}

/// Whether it reads only `feeds`, leaves some out, and gives the same rows each time.
fn chooses_feeds(plan: &LogicalPlan) -> bool {
    let is_plain = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => {
            scan.table_name.table() == "feeds"
                && source_as_provider(&scan.source)
                    .is_ok_and(|table| (&*table as &dyn Any).is::<MetadataTable>())
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => node.expressions().iter().all(is_row_predicate),
        _ => false,
    };
    let narrows = |node: &LogicalPlan| match node {
        LogicalPlan::Sort(sort) => sort.fetch.is_some(),
        node => matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Limit(_)),
    };
    matches!(plan.exists(|node| Ok(!is_plain(node))), Ok(false))
        && matches!(plan.exists(|node| Ok(narrows(node))), Ok(true))
}

fn choice(node: &LogicalPlan) -> Option<Choice<'_>> {
    let LogicalPlan::Join(join) = node else {
        return None;
    };
    // The sides whose rows count for nothing without a match.
    let sides: &[usize] = match join.join_type {
        _ if join.null_equality == NullEquality::NullEqualsNull => &[],
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => &[0, 1],
        JoinType::Left => &[1],
        JoinType::Right => &[0],
        _ => &[],
    };
    let inputs = [&join.left, &join.right];
    let mut keys = join.on.iter().map(|(left, right)| [left, right]);
    keys.find_map(|keys| {
        let is_feed = |side: usize| keys[side].try_as_col().is_some_and(|it| it.name == "feed");
        let &side =
            (sides.iter()).find(|&&side| is_feed(side) && chooses_feeds(inputs[1 - side]))?;
        is_row_predicate(keys[1 - side]).then_some(Choice {
            names: (inputs[1 - side], keys[1 - side]),
            side,
            feed: keys[side],
        })
    })
}

async fn names(plan: &Arc<LogicalPlan>, key: &Expr, state: &SessionState) -> Result<Vec<Expr>> {
    let plan = LogicalPlanBuilder::from(Arc::clone(plan)).project([key.clone()])?;
    let plan = state.create_physical_plan(&plan.build()?).await?;
    let mut names = Vec::new();
    for batch in collect(plan, state.task_ctx()).await? {
        for row in 0..batch.num_rows() {
            let name = ScalarValue::try_from_array(batch.column(0), row)?;
            names.extend((!name.is_null()).then(|| lit(name)));
        }
    }
    Ok(names)
}

pub(crate) async fn narrow_to_chosen_feeds(
    plan: LogicalPlan,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let mut choices = Vec::new();
    plan.apply_with_subqueries(|node| {
        choices.extend(choice(node).map(|it| (Arc::clone(it.names.0), it.names.1.clone())));
        Ok(TreeNodeRecursion::Continue)
    })?;
    #[allow(clippy::mutable_key_type, reason = "nothing that is hashed changes")]
    let mut chosen = HashMap::new();
    for (side, key) in choices {
        // If it fails, so will the query, should it come to that.
        if let Ok(names) = names(&side, &key, state).await
            && names.len() <= MOST_NAMES
        {
            chosen.insert((side, key), names);
        }
    }
    if chosen.is_empty() {
        return Ok(plan);
    }
    let narrowed = plan.transform_down_with_subqueries(|mut node| {
        let filter = choice(&node).and_then(|Choice { names, side, feed }| {
            let filter = match &chosen.get(&(Arc::clone(names.0), names.1.clone()))?[..] {
                [] => lit(false),
                names => feed.clone().in_list(names.to_vec(), false),
            };
            Some((side, filter))
        });
        let (Some((side, filter)), LogicalPlan::Join(join)) = (filter, &mut node) else {
            return Ok(Transformed::no(node));
        };
        let input = if side == 0 {
            &mut join.left
        } else {
            &mut join.right
        };
        *input = Arc::new(LogicalPlan::Filter(Filter::try_new(
            filter,
            Arc::clone(input),
        )?));
        Ok(Transformed::yes(node))
    })?;
    state.optimizer().optimize(narrowed.data, state, |_, _| ())
}
