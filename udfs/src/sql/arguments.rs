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
use tine_schema::parse_duration;

use super::expand::expand;
use super::suggest;
use crate::catalog::{FilterDoc, FilterKind, Parameter, catalog};

/// Turns the names given as a filter's tables into subqueries, adds the tables that it reads
/// itself, and expands the functions that are defined in SQL.
///
/// DataFusion loads only the tables that it sees in a `FROM`, and to it an argument is an
/// expression. Preparing a statement twice changes nothing more.
pub fn prepare_statement(statement: &mut Statement) {
    prepare(statement);
}

pub fn prepare(tree: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = tree.visit(&mut Preparer);
}

/// The literals given as a function's `feed`, so that one that names no feed can be refused.
pub fn named_feeds(statement: &mut Statement) -> Vec<String> {
    struct Feeds(Vec<String>);
    impl VisitorMut for Feeds {
        type Break = std::convert::Infallible;

        fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
            if let Some((filter, arguments)) = as_call(factor)
                && filter.parameters().any(|p| p.name == "feed")
                && let Ok(mut values) = bind(filter, arguments.clone())
                && let Some(ast::Expr::Value(feed)) = values.remove("feed")
            {
                self.0.extend(feed.into_string());
            }
            ControlFlow::Continue(())
        }
    }
    let mut feeds = Feeds(Vec::new());
    let ControlFlow::Continue(()) = statement.visit(&mut feeds);
    feeds.0
}

/// Does the same for one call, without the calls inside it.
pub fn prepare_call(call: &mut TableFactor) {
    let ControlFlow::Continue(()) = Preparer.pre_visit_table_factor(call);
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
                arg: FunctionArgExpr::Expr(select_all(stored.into(), None)),
                operator: FunctionArgOperator::RightArrow,
            }
        }));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        expand(factor);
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

/// Makes a subquery of a table's name or a call.
pub fn wrap_in_subquery(table: &mut ast::Expr) {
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
pub fn select_all(table: ObjectName, arguments: Option<Vec<FunctionArg>>) -> ast::Expr {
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

/// Each argument by the name of its parameter.
pub fn bind(
    filter: &FilterDoc,
    arguments: Vec<FunctionArg>,
) -> Result<HashMap<&'static str, ast::Expr>> {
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
                .chain(filter.reads().iter().copied())
                .find(|known| *known == name)
                .ok_or_else(|| {
                    let advice = suggest(&name, names());
                    plan_datafusion_err!("{function} has no argument \"{name}\"\n  help: {advice}")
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
    for parameter in filter.parameters() {
        match values.get(parameter.name) {
            None if parameter.default.is_none() => {
                return Err(misuse(format!("needs the argument \"{}\"", parameter.name)));
            }
            Some(value) if filter.definition().is_some() => check(filter, &parameter, value)?,
            _ => {}
        }
    }
    Ok(values)
}

/// Refuses what would only fail, or silently mean something else, inside a definition.
fn check(filter: &FilterDoc, parameter: &Parameter, value: &ast::Expr) -> Result<()> {
    const MODES: [(&str, ()); 3] = [("full", ()), ("top", ()), ("user", ())];
    match value {
        ast::Expr::Subquery(_) => Ok(()),
        _ if parameter.is_table => not_a_table(filter, parameter.name),
        ast::Expr::Value(word)
            if parameter.name == "mode" && !matches!(word.value, Value::Placeholder(_)) =>
        {
            choose(filter, "mode", value, &MODES)
        }
        ast::Expr::Value(time)
            if (parameter.is_duration || parameter.name == "ts")
                && let Some(Err(problem)) =
                    time.clone().into_string().as_deref().map(parse_duration) =>
        {
            plan_err!("the {} of {}: {problem}", parameter.name, filter.name)
        }
        _ => check_constant(filter, parameter.name, value),
    }
}

fn not_a_table<T>(filter: &FilterDoc, name: &str) -> Result<T> {
    plan_err!(
        "the argument \"{name}\" of {} must be a table\n  \
         help: give a table, view or CTE name, or a subquery in parentheses",
        filter.name
    )
}

fn check_constant(filter: &FilterDoc, name: &str, value: &ast::Expr) -> Result<()> {
    if !matches!(
        value,
        ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)
    ) {
        return Ok(());
    }
    let advice = match filter.definition() {
        Some(_) => {
            "give a constant, with any text in single quotes, or a subquery in parentheses".into()
        }
        None => {
            format!("give a constant, such as '10ms'; to group by a column, write by => {value}")
        }
    };
    plan_err!(
        "the argument \"{name}\" of {} cannot be the column {value}\n  help: {advice}",
        filter.name
    )
}

fn choose<T: Copy>(
    filter: &FilterDoc,
    name: &str,
    value: &ast::Expr,
    choices: &[(&str, T)],
) -> Result<T> {
    let text = match value {
        ast::Expr::Value(value) => value.clone().into_string(),
        _ => None,
    };
    let word = text.unwrap_or_else(|| value.to_string());
    match choices
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(&word))
    {
        Some(&(_, choice)) => Ok(choice),
        None => plan_err!(
            "{} has no {name} '{word}'\n  help: {}",
            filter.name,
            suggest(&word, choices.iter().map(|(known, _)| *known))
        ),
    }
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
        let values = bind(filter, arguments)?;
        Ok(Self {
            filter,
            values,
            context,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn table(&mut self, name: &str) -> Result<LogicalPlan> {
        let Some(ast::Expr::Subquery(subquery)) = self.values.remove(name) else {
            return not_a_table(self.filter, name);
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
        check_constant(self.filter, name, &value)?;
        self.context.sql_to_expr(value, &DFSchema::empty())
    }

    /// One of a few words; the first is the default. It shapes the result, so it is a literal.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        match self.values.remove(name) {
            None => Ok(choices[0].1),
            Some(value) => choose(self.filter, name, &value, choices),
        }
    }

    /// A literal from 0 up to 1.
    pub fn share(&mut self, name: &str, default: f64) -> Result<f64> {
        let Some(value) = self.values.remove(name) else {
            return Ok(default);
        };
        match value.to_string().trim_matches(['(', ')', '\'']).parse() {
            Ok(share @ 0.0..1.0) => Ok(share),
            _ => plan_err!(
                "the {name} of {} cannot be {value}\n  help: write a number from 0 up to 1, such as {default}",
                self.filter.name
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
