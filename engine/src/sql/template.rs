//! Builds and takes apart pieces of parse trees. The user's pieces are never printed into text.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, Query, SelectItem,
    SetExpr, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::identifier;

/// The expression `sql`, with `pieces` for `$1`, `$2`, ….
pub fn template<const N: usize>(sql: &'static str, pieces: [&Expr; N]) -> Expr {
    let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(sql);
    let mut expr = (parser.and_then(|mut parser| parser.parse_expr())).expect("it is our own SQL");
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut expr, |expr| {
        if let Some(index) = parameter_index(expr) {
            *expr = pieces[index].clone();
        }
        ControlFlow::Continue(())
    });
    expr
}

/// The expression `sql`, with `query` for its subquery `(VALUES (0))`.
pub(super) fn template_over<const N: usize>(
    sql: &'static str,
    query: &Query,
    pieces: [&Expr; N],
) -> Expr {
    struct Fill<'a>(&'a Query);
    impl VisitorMut for Fill<'_> {
        type Break = ();
        fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
            if query.body.as_select().is_some() {
                return ControlFlow::Continue(());
            }
            query.clone_from(self.0);
            ControlFlow::Break(())
        }
    }
    let mut expr = template(sql, pieces);
    let _ = expr.visit(&mut Fill(query));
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

/// `SELECT * FROM table`, or `SELECT * FROM table(arguments)`.
pub(crate) fn select_all(table: ObjectName, arguments: Option<Vec<Expr>>) -> Box<Query> {
    let unnamed = |value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value));
    let arguments = arguments.map(|values| values.into_iter().map(unnamed).collect());
    match tine_udfs::select_all(table, arguments) {
        Expr::Subquery(query) => query,
        _ => unreachable!("it gives a subquery"),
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
pub fn for_own_expressions(tree: &mut impl VisitMut, change: impl FnMut(&mut Expr)) {
    struct Own<F> {
        depth: usize,
        change: F,
    }
    impl<F: FnMut(&mut Expr)> VisitorMut for Own<F> {
        type Break = Infallible;
        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth += 1;
            ControlFlow::Continue(())
        }
        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }
        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
            if self.depth == 0 {
                (self.change)(expr);
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = tree.visit(&mut Own { depth: 0, change });
}
