//! A subquery that gives no row is NULL.
//!
//! DataFusion holds that it cannot be if its column cannot, and then folds `(SELECT ts …) IS NULL`
//! to false, or fails on the NULL. Passing the value through a function hides the column.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(crate) struct EmptySubqueryIsNull;

impl AnalyzerRule for EmptySubqueryIsNull {
    fn name(&self) -> &str {
        "empty_subquery_is_null"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_changed = false;
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let names = NamePreserver::new(&node);
            let node = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_up(wrap)?
                    .update_data(|expr| name.restore(expr)))
            })?;
            // Every node above a changed one may now give NULL.
            has_changed |= node.transformed;
            match has_changed {
                true => recompute_schema(node.data).map(Transformed::yes),
                false => Ok(node),
            }
        });
        Ok(rewritten?.data)
    }
}

/// DataFusion's own leaves a union's as it was.
fn recompute_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Union(mut union) = node else {
        return node.recompute_schema();
    };
    let mut fields = Vec::new();
    for (index, (table, field)) in union.schema.iter().enumerate() {
        let mut inputs = union.inputs.iter();
        let nullable = inputs.any(|input| input.schema().field(index).is_nullable());
        let field = Field::clone(field).with_nullable(nullable);
        fields.push((table.cloned(), Arc::new(field)));
    }
    let metadata = union.schema.metadata().clone();
    union.schema = Arc::new(DFSchema::new_with_metadata(fields, metadata)?);
    Ok(LogicalPlan::Union(union))
}

fn wrap(expr: Expr) -> Result<Transformed<Expr>> {
    Ok(match &expr {
        Expr::ScalarSubquery(it)
            if it
                .subquery
                .schema()
                .fields()
                .iter()
                .all(|field| !field.is_nullable()) =>
        {
            let function = OrNull(Signature::any(1, Volatility::Immutable));
            Transformed::yes(ScalarUDF::from(function).call(vec![expr]))
        }
        _ => Transformed::no(expr),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OrNull(Signature);

impl ScalarUDFImpl for OrNull {
    fn name(&self) -> &str {
        "or_null"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
