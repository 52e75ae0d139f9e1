//! Traces a query, or one of its columns, back to the filter that computed it.

use arrow::datatypes::DataType;
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::functions::expr_fn::concat_ws;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Sort, SubqueryAlias, UserDefinedLogicalNodeCore, cast,
    lit,
};
use tine_align::Method;

use crate::plan::FilterNode;
use crate::plan::spec::{Operation, RunsOperation, Source};

/// The filter whose values reach the numbered column unchanged, if there is one.
pub fn computed_by(plan: &LogicalPlan, column: usize) -> Option<&str> {
    match plan {
        LogicalPlan::Projection(projection) => {
            let mut expr = &projection.expr[column];
            while let Expr::Alias(alias) = expr {
                expr = &alias.expr;
            }
            let schema = projection.input.schema();
            let column = schema.maybe_index_of_column(expr.try_as_col()?)?;
            computed_by(&projection.input, column)
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_) => computed_by(plan.inputs()[0], column),
        LogicalPlan::Union(union) => {
            let mut filters = union.inputs.iter().map(|part| computed_by(part, column));
            let first = filters.next()?;
            first.filter(|_| filters.all(|filter| filter == first))
        }
        LogicalPlan::Extension(extension) => {
            let spec = &extension.node.as_any().downcast_ref::<FilterNode>()?.spec;
            matches!(spec.outputs[column], Source::Float(_)).then_some(&spec.name)
        }
        _ => None,
    }
}

/// The two runs of a query that is a whole result of `align`, for a figure to draw with the path.
pub struct Aligned {
    /// `run`, `ts`, `value`, `name` and `seq`.
    pub samples: LogicalPlan,
    /// The arguments, as a figure's options.
    pub options: Vec<(&'static str, String)>,
}

/// `None` for any other query, or if the arguments are not literals.
pub fn aligned(plan: &LogicalPlan) -> Result<Option<Aligned>> {
    let is_plain = |expr: &Expr| expr.try_as_col().is_some();
    let node = match plan {
        LogicalPlan::Projection(kept) if kept.expr.iter().all(is_plain) => {
            return aligned(&kept.input);
        }
        LogicalPlan::Sort(Sort {
            fetch: None, input, ..
        })
        | LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) => return aligned(input),
        LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref::<FilterNode>(),
        _ => None,
    };
    let Some(node) = node else { return Ok(None) };
    let Operation::Runs(RunsOperation::Align { method, is_named }) = node.spec.operation else {
        return Ok(None);
    };
    let methods = Method::NAMED.iter().filter(|named| named.1 == method);
    let mut options = Vec::from_iter(methods.map(|named| ("method", named.0.to_owned())));
    for (name, value) in ["band", "normalize"].into_iter().zip(node.expressions()) {
        match value.as_literal() {
            Some(value) if value.is_null() => {}
            Some(value) => options.push((name, value.to_string())),
            None => return Ok(None),
        }
    }
    if node.spec.inputs[0].keys.len() > usize::from(is_named) {
        return Ok(None);
    }
    let side = |side: usize| {
        let (roles, input) = (&node.spec.inputs[side], node.inputs()[side]);
        let feed = roles.guards.iter().find(|guard| guard.what == "feed");
        let feed = feed.map(|feed| cast(Expr::from(feed.column.clone()), DataType::Utf8));
        let letter = lit(["a", "b"][side]);
        let or_null = |column: Option<&Column>, data_type| {
            cast(
                column.cloned().map_or(lit(ScalarValue::Null), Expr::from),
                data_type,
            )
        };
        LogicalPlanBuilder::from(input.clone()).project([
            concat_ws(lit(": "), [letter].into_iter().chain(feed).collect()).alias("run"),
            or_null(Some(&roles.ts), DataType::Int64).alias("ts"),
            or_null(roles.value.as_ref(), DataType::Float64).alias("value"),
            or_null(roles.keys.last(), DataType::Utf8).alias("name"),
            or_null(roles.ties.first().map(|tie| &tie.column), DataType::Int64).alias("seq"),
        ])
    };
    let samples = side(0)?.union(side(1)?.build()?)?.build()?;
    Ok(Some(Aligned { samples, options }))
}
