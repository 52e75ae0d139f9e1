//! Puts the arguments into a function's body, so that no name of the caller's means something
//! of the body's, nor the other way round.
//!
//! The body's `WITH` names are made unique, and its other tables are named with their schema.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, FunctionArg, FunctionArguments, Ident, LimitClause,
    Offset, OffsetRows, Query, SelectItem, SetExpr, TableAlias, TableFactor, Value,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use tine_udfs::Budget;

use crate::catalog::SCHEMA;
use crate::sql::template::{
    Step, alias, alias_column, cast, derived, for_own_expressions, literal_text, parameter_index,
    select_all, try_walk, walk,
};
use crate::sql::{Function, identifier};
use crate::{Error, ErrorKind, Result};

pub(super) enum Argument {
    Value(Box<Expr>),
    Table(Box<Query>),
}

/// Starts a name that no user writes.
const HIDDEN: char = '\u{1e}';

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// DataFusion drops a subquery's `ORDER BY` unless a limit follows, and a caller expects it.
pub(super) fn keeping_order(mut subquery: Box<Query>, alias: TableAlias) -> TableFactor {
    if subquery.order_by.is_some() && subquery.limit_clause.is_none() && subquery.fetch.is_none() {
        subquery.limit_clause = Some(LimitClause::LimitOffset {
            limit: None,
            offset: Some(Offset {
                value: Expr::value(Value::Number("0".into(), false)),
                rows: OffsetRows::None,
            }),
            limit_by: Vec::new(),
        });
    }
    derived(subquery, Some(alias))
}

/// An error would otherwise point at the body's line and column in the caller's text.
pub(super) fn forget_places(body: &mut Query) {
    walk(body, |step| {
        let Step::LeaveExpr(expr) = step else { return };
        let names = match expr {
            Expr::Identifier(name) => std::slice::from_mut(name),
            Expr::CompoundIdentifier(parts) => parts,
            Expr::Value(value) => {
                value.span = Span::empty();
                &mut []
            }
            _ => &mut [],
        };
        names.iter_mut().for_each(|name| name.span = Span::empty());
    });
}

/// Turns each mention of a value parameter into a placeholder that [`bind`] fills.
///
/// `f.name` and `$1` always mean the parameter. So does a bare `name`, unless the body uses one
/// of those forms for it, which leaves the bare name to a column.
pub(super) fn mark_parameters(function: &Function, body: &mut Query) -> Result<()> {
    let mut marker = Marker {
        function,
        explicit: HashSet::new(),
    };
    let mut explicit = HashSet::new();
    walk(body, |step| {
        if let Step::EnterExpr(expr) = step
            && !matches!(expr, Expr::Identifier(_))
        {
            explicit.extend(marker.parameter(expr));
        }
    });
    marker.explicit = explicit;
    try_walk(body, |step| marker.mark(step))
}

struct Marker<'a> {
    function: &'a Function,
    explicit: HashSet<&'a str>,
}

impl<'a> Marker<'a> {
    fn parameter(&self, expr: &Expr) -> Option<&'a str> {
        let parameters = &self.function.parameters;
        let named = |name: &Ident| parameters.iter().find(|p| p.name == identifier(name));
        let parameter = match expr {
            Expr::Identifier(name) => named(name).filter(|p| !self.explicit.contains(&*p.name)),
            Expr::CompoundIdentifier(parts) => match &parts[..] {
                [function, name] if identifier(function) == self.function.name => named(name),
                _ => None,
            },
            Expr::Value(_) => parameters.get(parameter_index(expr)?),
            _ => None,
        }?;
        parameter
            .data_type
            .as_ref()
            .map(|_| parameter.name.as_str())
    }

    fn mark(&self, step: Step) -> Result<()> {
        match step {
            Step::EnterSelect(select) => {
                for item in &mut select.projection {
                    if let SelectItem::UnnamedExpr(expr) = item
                        && let Some(name) = self.parameter(expr)
                    {
                        let (expr, alias) = (expr.clone(), quoted(name));
                        *item = SelectItem::ExprWithAlias { expr, alias };
                    }
                }
            }
            Step::EnterTable(TableFactor::Table {
                args: Some(call), ..
            }) => spare_keys(&mut call.args),
            Step::EnterExpr(Expr::Function(ast::Function {
                args: FunctionArguments::List(list),
                ..
            })) => spare_keys(&mut list.args),
            Step::EnterExpr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            }) => {
                if let Some(name) = self.parameter(left)
                    && self.parameter(right) == Some(name)
                {
                    let message = format!("{name} = {name} compares the argument with itself");
                    let help = format!(
                        "write {name} = {}.{name}, or rename the argument",
                        self.function.name
                    );
                    return Err(Error::new(ErrorKind::AmbiguousColumn, message).with_help(help));
                }
            }
            Step::LeaveExpr(expr) => {
                if let Some(name) = self.parameter(expr) {
                    *expr = Expr::value(Value::Placeholder(format!("{HIDDEN}{name}")));
                } else if let Expr::Identifier(name) = expr {
                    name.value = name.value.trim_start_matches(HIDDEN).to_owned();
                } else if let (Some(index), Expr::Value(_)) = (parameter_index(expr), &expr) {
                    let message = format!("${} is not one of its values", index + 1);
                    return Err(Error::new(ErrorKind::InvalidQuery, message));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Hides the columns that `by` lists, which are no values.
fn spare_keys(arguments: &mut [FunctionArg]) {
    for argument in arguments {
        if let FunctionArg::Named { name, arg, .. } = argument
            && identifier(name) == "by"
        {
            for_own_expressions(arg, |key| {
                if let Expr::Identifier(column) = key {
                    column.value.insert(0, HIDDEN);
                }
            });
        }
    }
}

/// Fills the placeholders and the table parameters. `call` is unique within the statement.
pub(super) fn bind(
    function: &Function,
    body: &mut Query,
    arguments: HashMap<&str, Argument>,
    call: usize,
    budget: &mut Budget,
) -> Result<()> {
    let mut binder = Binder {
        arguments,
        suffix: format!("{HIDDEN}{} {call}", function.name),
        scopes: Vec::new(),
        budget,
    };
    try_walk(body, |step| {
        match step {
            Step::EnterQuery(query) => binder.open_scope(query),
            Step::LeaveQuery(_) => binder.close_scope(),
            Step::LeaveTable(table) => binder.bind_table(table)?,
            Step::LeaveExpr(expr) => binder.bind_value(expr)?,
            _ => {}
        }
        Ok(())
    })
}

struct Binder<'a> {
    arguments: HashMap<&'a str, Argument>,
    suffix: String,
    scopes: Vec<Scope>,
    budget: &'a mut Budget,
}

/// The `WITH` names of an open query. Each is seen only after its own definition, unless recursive.
struct Scope {
    names: Vec<String>,
    visible: usize,
}

impl Binder<'_> {
    /// Scopes differ in depth, so an inner name may hide an outer one.
    fn unique(&self, name: &str, depth: usize) -> Ident {
        quoted(&format!("{name}{}.{depth}", self.suffix))
    }

    fn bind_table(&mut self, table: &mut TableFactor) -> Result<()> {
        let TableFactor::Table {
            name,
            alias: given,
            args: None,
            ..
        } = table
        else {
            return Ok(());
        };
        let Some(written) = name
            .0
            .first()
            .and_then(|part| part.as_ident())
            .filter(|_| name.0.len() == 1)
        else {
            return Ok(());
        };
        let (written, bare) = (written.clone(), identifier(written));
        let scope = self
            .scopes
            .iter()
            .rposition(|scope| scope.names[..scope.visible].contains(&bare));
        let visible = given.take().unwrap_or_else(|| alias(quoted(&bare)));
        match (scope, self.arguments.get_mut(&*bare)) {
            (Some(depth), _) => *name = self.unique(&bare, depth).into(),
            (None, Some(Argument::Table(query))) => {
                self.budget.spend(query)?;
                *table = keeping_order(query.clone(), visible);
                return Ok(());
            }
            _ => {
                *name = vec![
                    quoted(SCHEMA),
                    Ident {
                        span: Span::empty(),
                        ..written
                    },
                ]
                .into()
            }
        }
        *given = Some(visible);
        Ok(())
    }

    fn open_scope(&mut self, query: &mut Query) {
        let mut names = Vec::new();
        for named in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let name = identifier(&named.alias.name);
            named.alias.name = self.unique(&name, self.scopes.len());
            names.push(name);
        }
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let visible = if is_recursive { names.len() } else { 0 };
        self.scopes.push(Scope { names, visible });
    }

    /// A query's definitions are visited first, so each inner query that ends reveals a name.
    fn close_scope(&mut self) {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible = outer.names.len().min(outer.visible + 1);
        }
    }

    fn bind_value(&mut self, expr: &mut Expr) -> Result<()> {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Some(Argument::Value(value)) = name
                .strip_prefix(HIDDEN)
                .and_then(|name| self.arguments.get_mut(name))
        {
            self.budget.spend(&mut **value)?;
            *expr = Expr::clone(value);
        }
        // Text stays a bare literal, which is all that options such as `kind` and `title` take.
        if let Expr::Cast {
            expr: text,
            data_type: DataType::Text,
            ..
        } = expr
            && literal_text(text).is_some()
        {
            *expr = Expr::clone(text);
        }
        Ok(())
    }
}

/// Gives the body's columns the names and types of `RETURNS TABLE (…)`.
pub(super) fn with_declared_columns(function: &Function, body: Box<Query>) -> Box<Query> {
    if function.columns.is_empty() {
        return body;
    }
    let mut query = select_all(quoted(&function.name).into(), None);
    if let SetExpr::Select(select) = &mut *query.body {
        let mut named = alias(quoted(&function.name));
        let names = function.columns.iter().map(|(name, _)| quoted(name));
        named.columns.extend(names.map(alias_column));
        select.from[0].relation = keeping_order(body, named);
        let columns = function
            .columns
            .iter()
            .map(|(name, data_type)| SelectItem::ExprWithAlias {
                expr: cast(Expr::Identifier(quoted(name)), data_type),
                alias: quoted(name),
            });
        select.projection = columns.collect();
    }
    query
}
