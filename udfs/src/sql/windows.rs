//! The window filters. DataFusion plans them as window functions; an analyzer rule then moves each
//! into a node of ours, because its own operator buffers outside the memory pool.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, LogicalPlan, PartitionEvaluator, Projection, Signature, SubqueryAlias, Volatility,
    Window, WindowFrameBound, WindowFunctionDefinition, WindowUDF, WindowUDFImpl, lit,
};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;
use tine_schema::Table;

use super::stream::names_are_series;
use crate::catalog::catalog;
use crate::plan::FilterNode;
use crate::plan::spec::{Guard, Operation, Roles, SeriesOperation, Source, Spec, Tie};

pub fn window_functions() -> [Arc<WindowUDF>; 3] {
    [
        ("derivative", SeriesOperation::Derivative),
        ("integral", SeriesOperation::Integral),
        ("convolve", SeriesOperation::Convolve),
    ]
    .map(|(name, operation)| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(
            WindowFilter {
                name,
                operation,
                signature,
            }
            .into(),
        )
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WindowFilter {
    name: &'static str,
    operation: SeriesOperation,
    signature: Signature,
}

impl WindowUDFImpl for WindowFilter {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(arguments.name(), DataType::Float64, true).into())
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("{} was not moved out of its window", self.name)
    }
}

#[derive(Debug)]
pub struct WindowFilters;

impl AnalyzerRule for WindowFilters {
    fn name(&self) -> &str {
        "window_filters"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // Downward, so that an outer call can still see through an inner one to `samples`.
        plan.transform_down_with_subqueries(|plan| match plan {
            LogicalPlan::Window(window)
                if window.window_expr.iter().any(|e| as_filter(e).is_some()) =>
            {
                split_window(window).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        })
        .data()
    }
}

fn as_filter(expr: &Expr) -> Option<(&WindowFilter, &WindowFunctionParams)> {
    match expr {
        Expr::Alias(alias) => as_filter(&alias.expr),
        Expr::WindowFunction(call) => match &**call {
            WindowFunction {
                fun: WindowFunctionDefinition::WindowUDF(function),
                params,
            } => Some((function.inner().downcast_ref()?, params)),
            _ => None,
        },
        _ => None,
    }
}

fn split_window(window: Window) -> Result<LogicalPlan> {
    let columns = window.schema.columns();
    let results = &columns[window.input.schema().fields().len()..];
    let mut plan = Arc::unwrap_or_clone(window.input);
    let mut others = Vec::new();
    let mut inputs = Inputs::default();
    let mut calls = Vec::new();
    for (expr, result) in window.window_expr.iter().zip(results) {
        match as_filter(expr) {
            Some((filter, params)) => {
                check_call(filter.name, params)?;
                calls.push((
                    filter,
                    params,
                    result,
                    inputs.roles(&mut plan, filter.name, params)?,
                ));
            }
            None => others.push(expr.clone()),
        }
    }
    plan = inputs.project(plan)?;
    for (filter, params, result, roles) in calls {
        let mut names = plan.schema().columns();
        let mut outputs = names
            .iter()
            .map(|c| Source::Input(0, c.clone()))
            .collect_vec();
        names.push(result.clone());
        outputs.push(Source::Float(0));
        let mut options = params.args[1..].to_vec();
        if options.len() == 1 {
            options.push(lit(ScalarValue::Null));
        }
        let operation = Operation::Series(filter.operation);
        let spec = Spec {
            name: filter.name.to_owned(),
            operation,
            inputs: vec![roles],
            outputs,
        };
        plan = FilterNode::try_new(spec, names, vec![plan], options)?.into_plan();
    }
    if !others.is_empty() {
        plan = LogicalPlan::Window(Window::try_new(others, Arc::new(plan))?);
    }
    project(columns.into_iter().map(Expr::Column).collect(), plan)
}

fn project(exprs: Vec<Expr>, input: LogicalPlan) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

fn check_call(name: &str, params: &WindowFunctionParams) -> Result<()> {
    let Some(filter) = catalog().iter().find(|filter| filter.name == name) else {
        return internal_err!("{name} is not in the catalog");
    };
    let required = filter.parameters().filter(|p| p.default.is_none()).count();
    let frame = &params.window_frame;
    let problem = if !(required..=filter.parameters().count()).contains(&params.args.len()) {
        "has the wrong number of arguments"
    } else if params.args[1..].iter().any(Expr::any_column_refs) {
        "needs a width and a kernel that are the same for every row"
    } else if params.order_by.first().is_none_or(|time| !time.asc) {
        "takes the time from its ORDER BY, which must be ascending"
    } else if !frame.start_bound.is_unbounded() || frame.end_bound != WindowFrameBound::CurrentRow {
        "takes no ROWS or RANGE frame"
    } else if params.distinct || params.filter.is_some() {
        "takes neither DISTINCT nor FILTER"
    } else {
        return Ok(());
    };
    plan_err!(
        "{name} {problem}\n  help: call it as {name}({}) OVER ([PARTITION BY …] ORDER BY ts)",
        filter.arguments
    )
}

/// The expressions that must become columns below the filters.
#[derive(Default)]
struct Inputs {
    computed: Vec<Expr>,
}

impl Inputs {
    fn column(&mut self, expr: &Expr) -> Column {
        match expr.clone().unalias() {
            Expr::Column(column) => column,
            expr => {
                let name = format!("({expr})");
                let aliased = expr.alias(&name);
                if !self.computed.contains(&aliased) {
                    self.computed.push(aliased);
                }
                Column::new_unqualified(name)
            }
        }
    }

    fn roles(
        &mut self,
        plan: &mut LogicalPlan,
        name: &str,
        params: &WindowFunctionParams,
    ) -> Result<Roles<Column>> {
        // `prepare_statement` spells NULL as `NULL IS NULL`. Any constant key says the same.
        let is_null = |key: &Expr| !key.any_column_refs() && !key.is_volatile();
        let keys = params.partition_by.iter().filter(|key| !is_null(key));
        let keys = keys.map(|key| self.column(key)).unique().collect();
        let time = &params.order_by[0].expr;
        let mut roles = Roles::new(&format!("the input of {name}"), keys, self.column(time));
        (roles.keeps_nulls, roles.is_window) = (true, true);
        roles.value = Some(self.column(&params.args[0]));
        for sort in &params.order_by[1..] {
            let column = self.column(&sort.expr);
            roles.ties.push(Tie {
                column,
                descending: !sort.asc,
                nulls_first: sort.nulls_first,
            });
        }
        let seq = companion(plan, time, "seq")?;
        if let Some(seq) = seq.filter(|seq| roles.ties.iter().all(|tie| tie.column != *seq)) {
            roles.ties.push(Tie::ascending(seq));
        }
        if params.partition_by.iter().any(is_null) {
            return Ok(roles);
        }
        for what in ["feed", "name"] {
            if (what == "feed" || names_are_series(plan)?)
                && let Some(column) = companion(plan, time, what)?
                && !roles.keys.contains(&column)
            {
                roles.guards.push(Guard {
                    column,
                    what: what.to_owned(),
                    per_group: true,
                });
            }
        }
        Ok(roles)
    }

    fn project(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.computed.is_empty() {
            return Ok(plan);
        }
        let columns = plan.schema().columns().into_iter().map(Expr::Column);
        project(columns.chain(self.computed).collect(), plan)
    }
}

/// The column called `name` of the relation that `time` comes from.
fn companion(plan: &mut LogicalPlan, time: &Expr, name: &str) -> Result<Option<Column>> {
    let beside_time = |column: &Column| {
        let mut times = time.column_refs().into_iter();
        column.name == name && times.any(|time| time.relation == column.relation)
    };
    if let Some(column) = plan.schema().columns().into_iter().find(beside_time) {
        return Ok(Some(column));
    }
    Ok(reveal(plan, name)?.map(|(revealing, column)| {
        *plan = revealing;
        column
    }))
}

/// Brings a column of `samples` up through subqueries that did not select it.
fn reveal(plan: &LogicalPlan, name: &str) -> Result<Option<(LogicalPlan, Column)>> {
    let hidden = format!("__samples_{name}");
    let find = |plan: &LogicalPlan, name: &str| {
        plan.schema().columns().into_iter().find(|c| c.name == name)
    };
    if let Some(column) = find(plan, &hidden) {
        return Ok(Some((plan.clone(), column)));
    }
    let input = match plan {
        LogicalPlan::TableScan(scan) if scan.table_name.table() == Table::Samples.name() => {
            return Ok(find(plan, name).map(|column| (plan.clone(), column)));
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::SubqueryAlias(_) => plan.inputs()[0],
        _ => return Ok(None),
    };
    let Some((input, column)) = reveal(input, name)? else {
        return Ok(None);
    };
    let revealing = match plan {
        LogicalPlan::Projection(projection) => project(
            [
                &projection.expr[..],
                &[Expr::Column(column.clone()).alias(&hidden)],
            ]
            .concat(),
            input,
        )?,
        LogicalPlan::SubqueryAlias(alias) => LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(
            Arc::new(input),
            alias.alias.clone(),
        )?),
        _ => plan.with_new_exprs(plan.expressions(), vec![input])?,
    };
    let column = find(&revealing, &hidden).or_else(|| find(&revealing, &column.name));
    Ok(column.map(|column| (revealing, column)))
}
