//! Puts the arguments into a function's body, so that no name of the caller's means something
//! of the body's, nor the other way round.
//!
//! The body's `WITH` names are made unique, and its other tables are named with their schema.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, DataType, Expr, FunctionArg, FunctionArguments, Ident,
    LimitClause, Offset, OffsetRows, Query, Select, SelectItem, SetExpr, TableAlias,
    TableAliasColumnDef, TableFactor, Value, VisitMut, VisitorMut, visit_expressions,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::expand::proceed;
use crate::catalog::SCHEMA;
use crate::sql::template::{for_own_expressions, literal_text, parameter_index, select_all};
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

pub(super) fn cast(value: Expr, data_type: &DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(value),
        data_type: data_type.clone(),
        array: false,
        format: None,
    }
}

pub(super) fn derived(mut subquery: Box<Query>, alias: TableAlias) -> TableFactor {
    // DataFusion drops a subquery's ORDER BY unless a limit follows, and a caller expects it.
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
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias: Some(alias),
        sample: None,
    }
}

pub(super) fn alias(name: Ident, columns: Vec<TableAliasColumnDef>) -> TableAlias {
    TableAlias {
        explicit: true,
        name,
        columns,
        at: None,
    }
}

/// An error would otherwise point at the body's line and column in the caller's text.
pub(super) fn forget_places(body: &mut Query) {
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(body, |expr| {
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
        ControlFlow::Continue(())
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
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions(body, |expr| {
        if !matches!(expr, Expr::Identifier(_)) {
            explicit.extend(marker.parameter(expr));
        }
        ControlFlow::Continue(())
    });
    marker.explicit = explicit;
    body.visit(&mut marker).break_value().map_or(Ok(()), Err)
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
}

fn placeholder(name: &str) -> Expr {
    Expr::value(Value::Placeholder(format!("{HIDDEN}{name}")))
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

impl VisitorMut for Marker<'_> {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(name) = self.parameter(expr)
            {
                let (expr, alias) = (expr.clone(), quoted(name));
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table {
            args: Some(call), ..
        } = table
        {
            spare_keys(&mut call.args);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Function(ast::Function {
                args: FunctionArguments::List(list),
                ..
            }) => spare_keys(&mut list.args),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            } => {
                if let Some(name) = self.parameter(left).filter(|_| left == right) {
                    let message = format!("{name} = {name} compares the argument with itself");
                    let help = format!(
                        "write {name} = {}.{name}, or rename the argument",
                        self.function.name
                    );
                    return ControlFlow::Break(
                        Error::new(ErrorKind::AmbiguousColumn, message).with_help(help),
                    );
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(name) = self.parameter(expr) {
            *expr = placeholder(name);
        } else if let Expr::Identifier(name) = expr {
            name.value = name.value.trim_start_matches(HIDDEN).to_owned();
        } else if let (Some(index), Expr::Value(_)) = (parameter_index(expr), &expr) {
            let message = format!("${} is not one of its values", index + 1);
            return ControlFlow::Break(Error::new(ErrorKind::InvalidQuery, message));
        }
        ControlFlow::Continue(())
    }
}

/// Fills the placeholders and the table parameters. `call` is unique within the statement, and
/// `spend` is told of each copy before it is made.
pub(super) fn bind(
    function: &Function,
    body: &mut Query,
    arguments: &HashMap<&str, Argument>,
    call: usize,
    spend: &mut dyn FnMut(&Argument) -> Result<()>,
) -> Result<()> {
    let mut binder = Binder {
        arguments,
        suffix: format!("{HIDDEN}{} {call}", function.name),
        scopes: Vec::new(),
        spend,
    };
    body.visit(&mut binder).break_value().map_or(Ok(()), Err)
}

struct Binder<'a> {
    arguments: &'a HashMap<&'a str, Argument>,
    suffix: String,
    scopes: Vec<Scope>,
    spend: &'a mut dyn FnMut(&Argument) -> Result<()>,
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
        let visible = given
            .take()
            .unwrap_or_else(|| alias(quoted(&bare), Vec::new()));
        match (scope, self.arguments.get(&*bare)) {
            (Some(depth), _) => *name = self.unique(&bare, depth).into(),
            (None, Some(argument @ Argument::Table(query))) => {
                (self.spend)(argument)?;
                *table = derived(query.clone(), visible);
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
}

impl VisitorMut for Binder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let mut names = Vec::new();
        for named in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let name = identifier(&named.alias.name);
            named.alias.name = self.unique(&name, self.scopes.len());
            names.push(name);
        }
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let visible = if is_recursive { names.len() } else { 0 };
        self.scopes.push(Scope { names, visible });
        ControlFlow::Continue(())
    }

    /// A query's definitions are visited first, so each inner query that ends reveals a name.
    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible = outer.names.len().min(outer.visible + 1);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        proceed(self.bind_table(table))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Some(argument @ Argument::Value(value)) = name
                .strip_prefix(HIDDEN)
                .and_then(|name| self.arguments.get(name))
        {
            proceed((self.spend)(argument))?;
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
        ControlFlow::Continue(())
    }
}

/// Gives the body's columns the names and types of `RETURNS TABLE (…)`.
pub(super) fn with_declared_columns(function: &Function, body: Box<Query>) -> Box<Query> {
    if function.columns.is_empty() {
        return body;
    }
    let mut query = select_all(quoted(&function.name).into(), None);
    if let SetExpr::Select(select) = &mut *query.body {
        let names = function
            .columns
            .iter()
            .map(|(name, _)| TableAliasColumnDef {
                name: quoted(name),
                data_type: None,
            });
        select.from[0].relation = derived(body, alias(quoted(&function.name), names.collect()));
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
