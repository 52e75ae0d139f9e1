//! Traces a column of a query back to the filter that computed it.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::plan::FilterNode;
use crate::plan::spec::Source;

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
