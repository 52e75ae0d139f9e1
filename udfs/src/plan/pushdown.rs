//! Moves predicates below a filter where that keeps the answer, so that scans can skip blocks.
//!
//! - A predicate on `by` columns drops whole groups, so every input may apply it.
//! - One on columns of an input whose rows are treated one by one moves to that input.
//! - A time window on a join's result says which intervals can take part. That is added below,
//!   and the window itself stays above.
//!
//! This wraps DataFusion's rule rather than following it, because that one hands any predicate
//! without columns, such as `random() < 0.5`, to all inputs of a node that it does not know.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ExprSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use super::spec::{Extent, JoinKind, JoinOperation, Operation, Source};
use super::{CallsNode, FilterNode};

#[derive(Debug)]
pub struct PushDownPredicates(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for PushDownPredicates {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut below, mut predicates) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = below {
            predicates.splice(..0, split_conjunction(&filter.predicate));
            below = &filter.input;
        }
        let LogicalPlan::Extension(extension) = below else {
            return self.0.rewrite(plan, config);
        };
        if extension.node.as_any().is::<CallsNode>() {
            return Ok(Transformed::no(plan));
        }
        let Some(node) = extension.node.as_any().downcast_ref::<FilterNode>() else {
            return self.0.rewrite(plan, config);
        };
        Ok(match push_down(node, predicates)? {
            Some(pushed) => Transformed::yes(pushed),
            None => Transformed::no(plan),
        })
    }
}

fn push_down(node: &FilterNode, predicates: Vec<&Expr>) -> Result<Option<LogicalPlan>> {
    let mut pushed = node.pushed.clone();
    let mut below = vec![Vec::new(); node.spec.inputs.len()];
    let mut above = Vec::new();
    for predicate in predicates {
        let mut stays = true;
        if predicate.any_column_refs() && !predicate.is_volatile() && !pushed.contains(predicate) {
            for (input, below) in below.iter_mut().enumerate() {
                if let Some(moved) = in_terms_of(node, input, predicate)? {
                    below.push(moved);
                    stays &= node.spec.operation.may_lack(input);
                } else if let Some(implied) = time_window(node, input, predicate) {
                    below.push(implied);
                }
            }
            if stays {
                pushed.push(predicate.clone());
            }
        }
        if stays {
            above.push(predicate.clone());
        }
    }
    if below.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let mut node = node.clone();
    node.pushed = pushed;
    for (input, predicates) in node.inputs.iter_mut().zip(below) {
        *input = filtered(std::mem::take(input), predicates)?;
    }
    filtered(node.into_plan(), above).map(Some)
}

fn filtered(plan: LogicalPlan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(predicates) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

/// Whether dropping a row of this input drops the results made from it and changes no others.
fn treats_rows_alone(node: &FilterNode, input: usize) -> bool {
    use JoinOperation::{Asof, Intervals, Snip};
    match node.spec.operation {
        Operation::Join(Intervals(JoinKind::Inner)) => true,
        Operation::Join(Intervals(JoinKind::Left | JoinKind::Anti) | Snip | Asof) => input == 0,
        _ => false,
    }
}

fn type_of<'a>(node: &'a FilterNode, input: usize, column: &Column) -> Option<&'a DataType> {
    Some(
        node.inputs[input]
            .schema()
            .field_from_column(column)
            .ok()?
            .data_type(),
    )
}

/// The predicate over an input's own columns, if that input may apply it.
fn in_terms_of(node: &FilterNode, input: usize, predicate: &Expr) -> Result<Option<Expr>> {
    let keys = |input: usize| &node.spec.inputs[input].keys;
    let translate = |column: &Column| {
        let key = match node.source(column)? {
            Source::Input(from, own) if *from == input && treats_rows_alone(node, input) => {
                return Some(own.clone());
            }
            Source::Input(0, own) => keys(0).iter().position(|key| key == own)?,
            Source::Key(key) => *key,
            _ => return None,
        };
        let mut types =
            (0..node.spec.inputs.len()).map(|input| type_of(node, input, &keys(input)[key]));
        types.all_equal().then(|| keys(input)[key].clone())
    };
    if predicate
        .column_refs()
        .into_iter()
        .any(|column| translate(column).is_none())
    {
        return Ok(None);
    }
    let translated = predicate.clone().transform(|expr| {
        Ok(match expr.try_as_col().and_then(translate) {
            Some(column) => Transformed::yes(Expr::Column(column)),
            None => Transformed::no(expr),
        })
    });
    translated.data().map(Some)
}

/// What a bound on the result's `ts` or `ts + dur` implies for an input. Each result lies
/// within the row that it came from.
fn time_window(node: &FilterNode, input: usize, predicate: &Expr) -> Option<Expr> {
    let Operation::Join(JoinOperation::Intervals(_)) = node.spec.operation else {
        return None;
    };
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
        return None;
    };
    let (time, op, bound) = match (&**left, &**right) {
        (time, Expr::Literal(ScalarValue::Int64(Some(bound)), _)) => (time, *op, *bound),
        (Expr::Literal(ScalarValue::Int64(Some(bound)), _), time) => (time, op.swap()?, *bound),
        _ => return None,
    };
    let slot = |expr: &Expr| match node.source(expr.try_as_col()?)? {
        Source::Integer(slot) => Some(*slot),
        _ => None,
    };
    let is_time = match time {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Plus,
            right,
        }) => {
            matches!((slot(left)?, slot(right)?), (0, 1) | (1, 0))
        }
        other => slot(other)? == 0,
    };
    if !is_time || !treats_rows_alone(node, input) {
        return None;
    }
    let bigint = |column: &Column| {
        (*type_of(node, input, column)? == DataType::Int64).then(|| Expr::Column(column.clone()))
    };
    let roles = &node.spec.inputs[input];
    let start = bigint(&roles.ts)?;
    let end = match &roles.extent {
        Extent::Dur(dur) => start.clone() + bigint(dur)?,
        _ => start.clone(),
    };
    match op {
        Operator::Lt | Operator::LtEq => Some(start.lt_eq(lit(bound))),
        Operator::Gt | Operator::GtEq => Some(end.gt_eq(lit(bound))),
        Operator::Eq => Some(start.lt_eq(lit(bound)).and(end.gt_eq(lit(bound)))),
        _ => None,
    }
}
