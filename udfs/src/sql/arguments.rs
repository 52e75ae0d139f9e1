//! The one way in which table filters take arguments: by position or by name, as the catalog
//! lists them. A table is a name, a subquery in parentheses or another call.

use std::collections::HashMap;

use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, TableFactor, Value,
};
use tine_schema::parse_duration;

use super::suggest;
use super::tree::derived;
use crate::catalog::{FilterDoc, FilterKind, Parameter, catalog};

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

/// An argument's name and value. DataFusion's PostgreSQL dialect reads a name as an expression.
pub fn split(argument: &mut FunctionArg) -> (Option<&Ident>, Option<&mut ast::Expr>) {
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
        // The alias makes column names unique.
        LogicalPlanBuilder::from(self.context.plan(derived(subquery, None))?)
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
