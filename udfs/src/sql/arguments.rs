//! The one way in which table filters take arguments: by position or by name, as the catalog
//! lists them. A table is a name, a subquery in parentheses or another call.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArguments, Ident, ObjectName,
    SetExpr, Statement, TableFactor, TableFunctionArgs, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::suggest;
use crate::catalog::{FilterDoc, FilterKind, catalog};

/// The argument that [`prepare_statement`] adds, so that the planner loads the `feeds` table.
pub const FEEDS: &str = "feeds";

/// Turns the names given as a filter's tables into subqueries.
///
/// DataFusion loads only the tables that it sees in a `FROM`, and to it an argument is an
/// expression. Preparing a statement twice changes nothing more.
pub fn prepare_statement(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Preparer);
}

struct Preparer;

impl VisitorMut for Preparer {
    type Break = std::convert::Infallible;

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        for ast::NamedWindowDefinition(_, window) in &mut select.named_window {
            if let ast::NamedWindowExpr::WindowSpec(window) = window {
                keep_null_partition(window);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        if let ast::Expr::Function(ast::Function {
            over: Some(ast::WindowType::WindowSpec(window)),
            ..
        }) = expr
        {
            keep_null_partition(window);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        let Some((filter, arguments)) = as_call(factor) else {
            return ControlFlow::Continue(());
        };
        let mut has_feeds = false;
        for (position, argument) in arguments.iter_mut().enumerate() {
            let (name, value) = split(argument);
            let name = name.map(|name| name.value.to_lowercase());
            has_feeds |= name.as_deref() == Some(FEEDS);
            let parameter = match name {
                Some(name) => filter.parameters().find(|p| p.name == name),
                None => filter.parameters().nth(position),
            };
            if let Some(value) = value.filter(|_| parameter.is_some_and(|p| p.is_table)) {
                wrap_in_subquery(value);
            }
        }
        if !has_feeds && filter.parameters().any(|p| p.name == "end_ts") {
            arguments.push(FunctionArg::Named {
                name: Ident::new(FEEDS),
                arg: FunctionArgExpr::Expr(select_all(Ident::new(FEEDS).into(), None)),
                operator: FunctionArgOperator::RightArrow,
            });
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion drops literals from `PARTITION BY`, but to us NULL there says "mix on purpose".
fn keep_null_partition(window: &mut ast::WindowSpec) {
    for key in &mut window.partition_by {
        if matches!(key, ast::Expr::Value(value) if value.value == Value::Null) {
            *key = ast::Expr::IsNull(Box::new(key.clone()));
        }
    }
}

fn wrap_in_subquery(table: &mut ast::Expr) {
    let subquery = match table {
        ast::Expr::Nested(inner) => {
            wrap_in_subquery(inner);
            (**inner).clone()
        }
        ast::Expr::Identifier(name) => select_all(name.clone().into(), None),
        ast::Expr::CompoundIdentifier(parts) => select_all(parts.clone().into(), None),
        ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) => select_all(name.clone(), Some(std::mem::take(&mut list.args))),
        _ => return,
    };
    *table = subquery;
}

/// `(SELECT * FROM table)`, or `(SELECT * FROM table(arguments))`.
fn select_all(table: ObjectName, arguments: Option<Vec<FunctionArg>>) -> ast::Expr {
    let mut query = Parser::new(&PostgreSqlDialect {})
        .try_with_sql("SELECT * FROM t")
        .and_then(|mut parser| parser.parse_query())
        .expect("the template is valid SQL");
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Table { name, args, .. } = &mut select.from[0].relation
    {
        *name = table;
        *args = arguments.map(|args| TableFunctionArgs {
            args,
            settings: None,
        });
    }
    ast::Expr::Subquery(query)
}

pub fn as_call(factor: &mut TableFactor) -> Option<(&'static FilterDoc, &mut Vec<FunctionArg>)> {
    let TableFactor::Table {
        name,
        args: Some(arguments),
        ..
    } = factor
    else {
        return None;
    };
    let [name] = &name.0[..] else { return None };
    let name = &name.as_ident()?.value;
    let is_named =
        |f: &&FilterDoc| f.kind == FilterKind::Table && f.name.eq_ignore_ascii_case(name);
    Some((catalog().iter().find(is_named)?, &mut arguments.args))
}

fn split(argument: &mut FunctionArg) -> (Option<&Ident>, Option<&mut ast::Expr>) {
    let (name, value) = match argument {
        FunctionArg::Unnamed(value) => (None, value),
        FunctionArg::Named { name, arg, .. }
        | FunctionArg::ExprNamed {
            name: ast::Expr::Identifier(name),
            arg,
            ..
        } => (Some(&*name), arg),
        FunctionArg::ExprNamed { .. } => return (None, None),
    };
    match value {
        FunctionArgExpr::Expr(value) => (name, Some(value)),
        _ => (name, None),
    }
}

/// The columns that `by` names.
#[derive(Default)]
pub struct By {
    pub columns: Vec<String>,
    /// NULL was among them: feeds and series may mix.
    pub mixes: bool,
}

pub struct Arguments<'a> {
    pub filter: &'static FilterDoc,
    values: HashMap<&'static str, ast::Expr>,
    context: &'a mut dyn RelationPlannerContext,
}

impl<'a> Arguments<'a> {
    pub fn bind(
        filter: &'static FilterDoc,
        arguments: Vec<FunctionArg>,
        context: &'a mut dyn RelationPlannerContext,
    ) -> Result<Self> {
        let FilterDoc {
            name: function,
            arguments: usage,
            ..
        } = filter;
        let misuse = |what: String| {
            plan_datafusion_err!("{function} {what}\n  help: call it as {function}({usage})")
        };
        let names = || filter.parameters().map(|parameter| parameter.name);
        let mut values = HashMap::new();
        for (position, mut argument) in arguments.into_iter().enumerate() {
            let (name, Some(value)) = split(&mut argument) else {
                return Err(misuse(format!("cannot take {argument} as an argument")));
            };
            let name = match name.map(|name| name.value.to_lowercase()) {
                Some(name) => names()
                    .chain([FEEDS])
                    .find(|known| *known == name)
                    .ok_or_else(|| {
                        let advice = suggest(&name, names());
                        plan_datafusion_err!(
                            "{function} has no argument \"{name}\"\n  help: {advice}"
                        )
                    })?,
                None => names()
                    .nth(position)
                    .ok_or_else(|| misuse("has too many arguments".into()))?,
            };
            let value = std::mem::replace(value, ast::Expr::value(Value::Null));
            if values.insert(name, value).is_some() {
                return Err(misuse(format!("is given \"{name}\" twice")));
            }
        }
        match filter
            .parameters()
            .find(|p| !p.is_optional && !values.contains_key(p.name))
        {
            Some(missing) => Err(misuse(format!("needs the argument \"{}\"", missing.name))),
            None => Ok(Self {
                filter,
                values,
                context,
            }),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn table(&mut self, name: &str) -> Result<LogicalPlan> {
        let Some(ast::Expr::Subquery(subquery)) = self.values.remove(name) else {
            return plan_err!(
                "the argument \"{name}\" of {} must be a table\n  \
                 help: give a table, view or CTE name, or a subquery in parentheses",
                self.filter.name
            );
        };
        let derived = TableFactor::Derived {
            lateral: false,
            subquery,
            alias: None,
            sample: None,
        };
        // The alias makes column names unique.
        LogicalPlanBuilder::from(self.context.plan(derived)?)
            .alias(name)?
            .build()
    }

    /// An expression to be evaluated when the query runs, so it may hold parameters. NULL if absent.
    pub fn option(&mut self, name: &str) -> Result<Expr> {
        let Some(value) = self.values.remove(name) else {
            return Ok(lit(ScalarValue::Null));
        };
        if let ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) = value {
            return plan_err!(
                "the argument \"{name}\" of {} cannot be the column {value}\n  \
                 help: give a constant, such as '10ms'; to group by a column, write by => {value}",
                self.filter.name
            );
        }
        self.context.sql_to_expr(value, &DFSchema::empty())
    }

    /// One of a few words; the first is the default. It shapes the result, so it is a literal.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = match self.values.remove(name) {
            None => return Ok(choices[0].1),
            Some(ast::Expr::Value(value)) => value
                .clone()
                .into_string()
                .unwrap_or_else(|| value.to_string()),
            Some(other) => other.to_string(),
        };
        match choices
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(&word))
        {
            Some(&(_, choice)) => Ok(choice),
            None => plan_err!(
                "{} has no {name} '{word}'\n  help: {}",
                self.filter.name,
                suggest(&word, choices.iter().map(|(known, _)| *known))
            ),
        }
    }

    pub fn by(&mut self) -> Result<By> {
        let mut by = By::default();
        let mut pending: Vec<_> = self.values.remove("by").into_iter().collect();
        while let Some(item) = pending.pop() {
            match item {
                ast::Expr::Nested(inner) => pending.push(*inner),
                ast::Expr::Tuple(items) | ast::Expr::Array(ast::Array { elem: items, .. }) => {
                    pending.extend(items.into_iter().rev());
                }
                ast::Expr::Value(value) if value.value == Value::Null => by.mixes = true,
                ast::Expr::Identifier(column) => {
                    let column = self.context.normalize_ident(column);
                    if !by.columns.contains(&column) {
                        by.columns.push(column);
                    }
                }
                other => {
                    return plan_err!(
                        "\"by\" of {} takes column names, not {other}\n  \
                         help: write by => col or by => (a, b); compute any other key in a subquery",
                        self.filter.name
                    );
                }
            }
        }
        Ok(by)
    }
}
