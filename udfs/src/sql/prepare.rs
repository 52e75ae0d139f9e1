//! What happens to a parse tree before DataFusion plans the filters in it.

use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, Ident, Statement, TableFactor,
    Value,
};

use super::arguments::{as_call, bind, split};
use super::budget::{Budget, TooLarge};
use super::expand::expand;
use super::tree::{Step, Tree, select_all, try_walk, walk, wrap_in_subquery};

/// Turns the names given as a filter's tables into subqueries, adds the tables that it reads
/// itself, and expands the functions that are defined in SQL.
///
/// DataFusion loads only the tables that it sees in a `FROM`, and to it an argument is an
/// expression. Preparing a statement twice changes nothing more.
pub fn prepare_statement(statement: &mut Statement) -> Result<(), TooLarge> {
    prepare(statement, &mut Budget::default())
}

pub fn prepare(tree: &mut dyn Tree, budget: &mut Budget) -> Result<(), TooLarge> {
    try_walk(tree, |step| {
        match step {
            Step::EnterSelect(select) => {
                for ast::NamedWindowDefinition(_, window) in &mut select.named_window {
                    if let ast::NamedWindowExpr::WindowSpec(window) = window {
                        keep_null_partition(window);
                    }
                }
            }
            Step::EnterExpr(Expr::Function(ast::Function {
                over: Some(ast::WindowType::WindowSpec(window)),
                ..
            })) => keep_null_partition(window),
            Step::EnterTable(table) => prepare_call(table),
            Step::LeaveTable(table) => expand(table, budget)?,
            _ => {}
        }
        Ok(())
    })
}

/// Gives one call its tables as subqueries, without the calls inside it.
pub fn prepare_call(call: &mut TableFactor) {
    let Some((filter, arguments)) = as_call(call) else {
        return;
    };
    let mut unread = filter.reads().to_vec();
    for (position, argument) in arguments.iter_mut().enumerate() {
        let (name, value) = split(argument);
        let name = name.map(|name| name.value.to_lowercase());
        unread.retain(|table| name.as_deref() != Some(table));
        let parameter = match name {
            Some(name) => filter.parameters().find(|p| p.name == name),
            None => filter.parameters().nth(position),
        };
        if let Some(value) = value.filter(|_| parameter.is_some_and(|p| p.is_table)) {
            wrap_in_subquery(value);
        }
    }
    arguments.extend(unread.into_iter().map(|table| {
        // With its schema, the name cannot be a CTE's.
        let stored = vec![Ident::new("public"), Ident::new(table)];
        FunctionArg::Named {
            name: Ident::new(table),
            arg: FunctionArgExpr::Expr(Expr::Subquery(select_all(stored.into(), None))),
            operator: FunctionArgOperator::RightArrow,
        }
    }));
}

/// DataFusion drops literals from `PARTITION BY`, but to us NULL there says "mix on purpose".
fn keep_null_partition(window: &mut ast::WindowSpec) {
    for key in &mut window.partition_by {
        if matches!(key, Expr::Value(value) if value.value == Value::Null) {
            *key = Expr::IsNull(Box::new(key.clone()));
        }
    }
}

/// The literals given as a function's `feed`, so that one that names no feed can be refused.
pub fn named_feeds(statement: &mut Statement) -> Vec<String> {
    let mut feeds = Vec::new();
    walk(statement, |step| {
        if let Step::EnterTable(table) = step
            && let Some((filter, arguments)) = as_call(table)
            && filter.parameters().any(|p| p.name == "feed")
            && let Ok(mut values) = bind(filter, arguments.clone())
            && let Some(Expr::Value(feed)) = values.remove("feed")
        {
            feeds.extend(feed.into_string());
        }
    });
    feeds
}
