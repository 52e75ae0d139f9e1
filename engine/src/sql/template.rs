//! Builds and takes apart pieces of parse trees. The user's pieces are never printed into text.

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    ObjectName, Query, SelectItem, SetExpr, Value,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
pub use tine_udfs::tree::{Step, Tree, alias, alias_column, derived, select_all, try_walk, walk};

use super::identifier;

/// The expression `sql`, with `pieces` for `$1`, `$2`, ….
pub fn template<const N: usize>(sql: &'static str, pieces: [&Expr; N]) -> Expr {
    let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(sql);
    let mut expr = (parser.and_then(|mut parser| parser.parse_expr())).expect("it is our own SQL");
    walk(&mut expr, |step| {
        if let Step::LeaveExpr(expr) = step
            && let Some(index) = parameter_index(expr)
        {
            *expr = pieces[index].clone();
        }
    });
    expr
}

/// The expression `sql`, with `query` for its subquery `(VALUES (0))`.
pub(super) fn template_over(sql: &'static str, query: &Query) -> Expr {
    let mut expr = template(sql, []);
    walk(&mut expr, |step| {
        if let Step::LeaveQuery(place) = step
            && place.body.as_select().is_none()
        {
            place.clone_from(query);
        }
    });
    expr
}

/// `SELECT value`.
pub(crate) fn select(value: Expr) -> Box<Query> {
    let mut query = super::parse_query("SELECT 1").expect("it is our own SQL");
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = vec![SelectItem::UnnamedExpr(value)];
    }
    query
}

pub(crate) fn cast(value: Expr, data_type: &DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(value),
        data_type: data_type.clone(),
        array: false,
        format: None,
    }
}

/// Which parameter this is, from 0.
pub fn parameter_index(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Nested(inner) => parameter_index(inner),
        Expr::Value(value) if let Value::Placeholder(name) = &value.value => {
            usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
        }
        _ => None,
    }
}

pub fn text_literal(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// The text of a string literal.
pub fn literal_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Nested(inner) => literal_text(inner),
        Expr::Value(value) => value.clone().into_string(),
        _ => None,
    }
}

/// A name without its schema.
pub fn last_name(name: &ObjectName) -> String {
    let last = name.0.last().and_then(|part| part.as_ident());
    last.map(identifier).unwrap_or_default()
}

pub fn positional(arguments: &[FunctionArg]) -> Vec<&Expr> {
    let plain = arguments.iter().map_while(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

pub fn arguments(call: &Function) -> Vec<&Expr> {
    match &call.args {
        FunctionArguments::List(list) => positional(&list.args),
        _ => Vec::new(),
    }
}

/// `None` for a `*`.
pub fn selected(item: &mut SelectItem) -> Option<&mut Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// Calls `change` on each expression of `tree` that is not inside a subquery, leaves first.
pub fn for_own_expressions(tree: &mut dyn Tree, mut change: impl FnMut(&mut Expr)) {
    let mut depth = 0;
    walk(tree, |step| match step {
        Step::EnterQuery(_) => depth += 1,
        Step::LeaveQuery(_) => depth -= 1,
        Step::LeaveExpr(expr) if depth == 0 => change(expr),
        _ => {}
    });
}
