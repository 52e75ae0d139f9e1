//! Replaces a call of a function that is defined in SQL with its query.
//!
//! In a definition, a table argument is the relation of its name, and any other is `$name`. The
//! caller's pieces are put into the parse tree, never into text.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};

use datafusion::common::Result;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::arguments::{as_call, bind, prepare};
use super::calls::SELECT_ALL;
use super::stream::require;
use crate::FilterDoc;

/// Leaves a call with wrong arguments as it is, for the planner to refuse.
pub fn expand(factor: &mut TableFactor) {
    let Some((function, arguments)) = as_call(factor) else {
        return;
    };
    let Some(definition) = function.definition() else {
        return;
    };
    let Ok(values) = bind(function, arguments.clone()) else {
        return;
    };
    let TableFactor::Table {
        alias,
        with_ordinality: false,
        sample: None,
        ..
    } = factor
    else {
        return;
    };
    let alias = alias.take().unwrap_or_else(|| alias_of(function.name));
    *factor = TableFactor::Derived {
        lateral: false,
        subquery: instantiate(function, definition, values),
        alias: Some(alias),
        sample: None,
    };
}

fn alias_of(name: &str) -> TableAlias {
    TableAlias {
        explicit: true,
        name: Ident::new(name),
        columns: Vec::new(),
        at: None,
    }
}

fn parser(sql: &str) -> Parser<'static> {
    // Unlike PostgreSQL's, this dialect has `* EXCLUDE`.
    (Parser::new(&GenericDialect {}).try_with_sql(sql)).expect("it is our own SQL")
}

fn instantiate(
    function: &FilterDoc,
    definition: &str,
    mut values: HashMap<&str, Expr>,
) -> Box<Query> {
    for parameter in function.parameters() {
        if let Some(default) = parameter.default {
            let parse = || parser(default).parse_expr().expect("it is our own SQL");
            values.entry(parameter.name).or_insert_with(parse);
        }
    }
    let mut query = parser(definition).parse_query().expect("it is our own SQL");
    prepare(&mut query);
    let own = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
    let own = own.map(|table| {
        let hidden = private(function, &table.alias.name.value);
        std::mem::replace(&mut table.alias.name, hidden).value
    });
    let own = own.collect_vec();
    let Continue(()) = query.visit(&mut Relations {
        function,
        own: &own,
        values: &values,
    });
    query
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

/// Works leaves first, so that it never enters what it has put in.
struct Relations<'a> {
    function: &'a FilterDoc,
    own: &'a [String],
    values: &'a HashMap<&'a str, Expr>,
}

impl VisitorMut for Relations<'_> {
    type Break = Infallible;

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        let TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } = factor
        else {
            return Continue(());
        };
        let written = name.to_string();
        if self.own.contains(&written) {
            alias.get_or_insert_with(|| alias_of(&written));
            *name = ObjectName::from(private(self.function, &written));
        } else if let Some(Expr::Subquery(subquery)) = self.values.get(&*written) {
            *factor = TableFactor::Derived {
                lateral: false,
                subquery: subquery.clone(),
                alias: Some(TableAlias {
                    name: private(self.function, &written),
                    ..alias_of(&written)
                }),
                sample: None,
            };
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Some(value) = self.values.get(&name[1..])
        {
            *expr = Expr::Nested(Box::new(value.clone()));
        }
        Continue(())
    }
}
