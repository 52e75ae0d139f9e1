//! Replaces a call of a function that is defined in SQL with its query.
//!
//! In a definition, a table argument is the relation of its name, and any other is `$name`. The
//! caller's pieces are put into the parse tree, never into text.

use std::collections::HashMap;

use datafusion::common::Result;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query, TableFactor, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::arguments::{as_call, bind};
use super::budget::{Budget, TooLarge};
use super::calls::SELECT_ALL;
use super::prepare::prepare;
use super::stream::require;
use super::tree::{Step, alias, derived, try_walk};
use crate::FilterDoc;

/// Leaves a call with wrong arguments as it is, for the planner to refuse.
pub fn expand(factor: &mut TableFactor, budget: &mut Budget) -> Result<(), TooLarge> {
    if let Some((function, arguments)) = as_call(factor)
        && let Some(definition) = function.definition()
        && let Ok(values) = bind(function, arguments.clone())
        && let TableFactor::Table {
            alias: given,
            with_ordinality: false,
            sample: None,
            ..
        } = factor
    {
        let name = given
            .take()
            .unwrap_or_else(|| alias(Ident::new(function.name)));
        *factor = derived(
            instantiate(function, definition, values, budget)?,
            Some(name),
        );
    }
    Ok(())
}

fn parser(sql: &str) -> Parser<'static> {
    // Unlike PostgreSQL's, this dialect has `* EXCLUDE`.
    (Parser::new(&GenericDialect {}).try_with_sql(sql)).expect("it is our own SQL")
}

fn instantiate(
    function: &FilterDoc,
    definition: &str,
    mut values: HashMap<&str, Expr>,
    budget: &mut Budget,
) -> Result<Box<Query>, TooLarge> {
    for parameter in function.parameters() {
        if let Some(default) = parameter.default {
            let parse = || parser(default).parse_expr().expect("it is our own SQL");
            values.entry(parameter.name).or_insert_with(parse);
        }
    }
    let mut query = parser(definition).parse_query().expect("it is our own SQL");
    prepare(&mut query, budget)?;
    let own = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
    let own = own.map(|table| {
        let hidden = private(function, &table.alias.name.value);
        std::mem::replace(&mut table.alias.name, hidden).value
    });
    let own = own.collect_vec();
    // On leaving a node, so that the walk never enters what it has put in.
    try_walk(&mut query, |step| {
        match step {
            Step::LeaveTable(table) => {
                let TableFactor::Table {
                    name,
                    alias: given,
                    args: None,
                    ..
                } = table
                else {
                    return Ok(());
                };
                let written = name.to_string();
                if own.contains(&written) {
                    given.get_or_insert_with(|| alias(Ident::new(&written)));
                    *name = ObjectName::from(private(function, &written));
                } else if let Some(Expr::Subquery(subquery)) = values.get_mut(&*written) {
                    budget.spend(subquery)?;
                    *table = derived(subquery.clone(), Some(alias(private(function, &written))));
                }
            }
            Step::LeaveExpr(expr) => {
                if let Expr::Value(value) = expr
                    && let Value::Placeholder(name) = &value.value
                    && let Some(value) = values.get_mut(&name[1..])
                {
                    budget.spend(value)?;
                    *expr = Expr::Nested(Box::new(value.clone()));
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(query)
}

/// A name that no table of the caller's has.
fn private(function: &FilterDoc, name: &str) -> Ident {
    Ident::with_quote('"', format!("{name} of {}", function.name))
}

/// Plans a table that [`expand`] put into a definition, so that a missing column is named in the
/// caller's terms. `None` for any other relation.
pub fn plan_argument(
    factor: &mut TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<Option<LogicalPlan>> {
    let TableFactor::Derived { alias, .. } = factor else {
        return Ok(None);
    };
    let name = alias
        .as_ref()
        .map(|alias| alias.name.value.clone())
        .unwrap_or_default();
    // The columns that must be there, and those that the function's own replace.
    let (required, replaced): (&[&str], &[&str]) = match &*name {
        "calls of split_by_state" => (&["feed", "feedlet", "ts", "dur"], &["state", "state_group"]),
        "pauses of split_by_state" => (&["feed", "ts", "dur"], &[]),
        "calls of method_histogram" => (&["feed", "name", "dur", "self_dur"], &[]),
        "calls of class_histogram" => (&["feed", "name", "self_dur", "args"], &[]),
        _ => return Ok(None),
    };
    *alias = None;
    let plan = context.plan(factor.clone())?;
    let label = format!("the argument \"{}", name.replacen(' ', "\" ", 1));
    for column in required {
        require(&plan, &label, column, SELECT_ALL)?;
    }
    let mut kept = plan.schema().columns();
    kept.retain(|column| !replaced.contains(&column.name.as_str()));
    let kept = kept.into_iter().map(datafusion::logical_expr::Expr::Column);
    Ok(Some(LogicalPlanBuilder::from(plan).project(kept)?.build()?))
}
