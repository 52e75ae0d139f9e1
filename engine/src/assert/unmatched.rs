//! Finds a name in an assertion that matches no row.
//!
//! "No `Requets` took over 10 ms" is true of every trace, so a gate with a misspelt or renamed
//! interval would pass for ever. After optimizing, each condition on `name` or `feed` sits at the
//! table that it narrows, and is tried there alone.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, TableScan};

use futures::future::BoxFuture;
use itertools::Itertools;

use crate::Result;
use crate::planning::Planning;

/// Whether the condition picks rows by what `column` is, as opposed to what it is not.
fn picks(condition: &Expr, column: &str) -> bool {
    let is_column = |expr: &Expr| match expr {
        Expr::Cast(cast) => cast
            .expr
            .try_as_col()
            .is_some_and(|found| found.name == column),
        other => other.try_as_col().is_some_and(|found| found.name == column),
    };
    let is_literal = |expr: &Expr| expr.as_literal().is_some();
    match condition {
        Expr::BinaryExpr(binary) => match binary.op {
            Operator::Or => picks(&binary.left, column) && picks(&binary.right, column),
            Operator::Eq | Operator::RegexMatch | Operator::RegexIMatch => {
                (is_column(&binary.left) && is_literal(&binary.right))
                    || (is_literal(&binary.left) && is_column(&binary.right))
            }
            _ => false,
        },
        Expr::InList(list) => {
            !list.negated && is_column(&list.expr) && list.list.iter().all(is_literal)
        }
        Expr::Like(like) => !like.negated && is_column(&like.expr) && is_literal(&like.pattern),
        _ => false,
    }
}

impl Planning {
    /// Says what matched nothing, if anything did.
    pub(super) async fn unmatched(&self, plan: &LogicalPlan) -> Result<Option<String>> {
        self.search(&self.state.optimize(plan)?).await
    }

    fn search<'a>(&'a self, plan: &'a LogicalPlan) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let mut parts = Vec::new();
            plan.apply_subqueries(|subquery| {
                parts.push(subquery.clone());
                Ok(TreeNodeRecursion::Continue)
            })?;
            let here = match plan {
                LogicalPlan::TableScan(scan) => self.probe(scan, None).await?,
                LogicalPlan::Filter(filter)
                    if let LogicalPlan::TableScan(scan) = &*filter.input =>
                {
                    self.probe(scan, Some(&filter.predicate)).await?
                }
                _ => {
                    parts.extend(plan.inputs().into_iter().cloned());
                    None
                }
            };
            let mut found = Vec::from_iter(here);
            for part in &parts {
                found.extend(self.search(part).await?);
            }
            // The branches of a union are alternatives, of which one is enough.
            let is_met = matches!(plan, LogicalPlan::Union(_)) && found.len() < parts.len();
            Ok(found.into_iter().next().filter(|_| !is_met))
        })
    }

    async fn probe(&self, scan: &TableScan, above: Option<&Expr>) -> Result<Option<String>> {
        let conditions = scan.filters.iter().chain(above).flat_map(split_conjunction);
        let conditions: Vec<_> = conditions.unique().collect();
        let on = |column| {
            Vec::from_iter(
                conditions
                    .iter()
                    .filter(|it| picks(it, column))
                    .map(|it| bare(it)),
            )
        };
        let (names, feeds) = (on("name"), on("feed"));
        let table = scan.table_name.table();
        // A feed may well have no anomalies, so it need only exist.
        let feed_table = self
            .catalog
            .built_in(table)
            .and(self.catalog.built_in("feeds"));
        if let Some(source) = feed_table.map(datafusion::datasource::provider_as_source)
            && let Some(condition) = conjunction(feeds.clone())
            && self
                .is_empty(LogicalPlanBuilder::scan("feeds", source, None)?, &condition)
                .await?
        {
            return Ok(Some(format!("no feed has {}", written(&condition))));
        }
        let has_names = !names.is_empty();
        let Some(condition) = conjunction(names.into_iter().chain(feeds)).filter(|_| has_names)
        else {
            return Ok(None);
        };
        let rows = LogicalPlanBuilder::scan(scan.table_name.clone(), scan.source.clone(), None)?;
        Ok(match self.is_empty(rows, &condition).await? {
            true => Some(format!("no row of {table} has {}", written(&condition))),
            false => None,
        })
    }

    async fn is_empty(&self, rows: LogicalPlanBuilder, condition: &Expr) -> Result<bool> {
        let ones = rows
            .filter(condition.clone())?
            .project([datafusion::prelude::lit(1)])?;
        Ok(self.first_rows(ones.build()?, 1).await?.num_rows() == 0)
    }
}

/// Without the table's name before its columns.
fn bare(condition: &Expr) -> Expr {
    let changed = condition.clone().transform(|expr| {
        Ok(match expr {
            Expr::Column(column) => Transformed::yes(Column::from_name(column.name).into()),
            other => Transformed::no(other),
        })
    });
    changed.expect("the change cannot fail").data
}

/// A condition that [`picks`] accepts, or several, much as the user wrote it.
fn written(condition: &Expr) -> String {
    match condition {
        Expr::BinaryExpr(it) if it.op == Operator::Or => {
            format!("({} OR {})", written(&it.left), written(&it.right))
        }
        Expr::BinaryExpr(it) => format!("{} {} {}", written(&it.left), it.op, written(&it.right)),
        Expr::InList(it) => format!(
            "{} IN ({})",
            written(&it.expr),
            it.list.iter().map(written).join(", ")
        ),
        Expr::Like(it) => format!("{} LIKE {}", written(&it.expr), written(&it.pattern)),
        Expr::Cast(it) => written(&it.expr),
        Expr::Literal(value, _) => format!("'{value}'"),
        other => other.to_string(),
    }
}
