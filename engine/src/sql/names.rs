//! Names the columns of a `SELECT` as PostgreSQL does, and lets two have the same name.
//!
//! DataFusion needs unique names, so a repeat gets a suffix that the session takes off again.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Select, SelectItem};

use super::{constant_text, identifier};

const REPEAT: char = '\u{1f}';

pub(crate) fn visible_name(name: &str) -> &str {
    name.split_once(REPEAT).map_or(name, |(name, _)| name)
}

/// The name of a bare or qualified column.
pub fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(identifier(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(identifier),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// What PostgreSQL calls a column that has no alias, unless that is `?column?`.
pub fn implied_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Function(call) => call.name.0.last()?.as_ident().map(identifier),
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => implied_name(inner),
        Expr::BinaryOp {
            op: BinaryOperator::Arrow | BinaryOperator::LongArrow,
            right,
            ..
        } => constant_text(right),
        Expr::Case { .. } => Some("case".into()),
        Expr::Exists { .. } => Some("exists".into()),
        Expr::Extract { .. } => Some("extract".into()),
        Expr::Floor { .. } => Some("floor".into()),
        Expr::Ceil { .. } => Some("ceil".into()),
        Expr::Substring { .. } => Some("substring".into()),
        Expr::Array(_) => Some("array".into()),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::ExprWithAlias { alias, .. } => {
                Some(visible_name(&identifier(alias)).to_owned())
            }
            SelectItem::UnnamedExpr(expr) => implied_name(expr),
            _ => None,
        },
        other => column_name(other),
    }
}

/// Columns and aliases keep their names ahead of names that are only implied. In the outermost
/// query, a `*` may hold any name, so only aliases keep theirs beside it.
pub(super) fn name_columns(select: &mut Select, outermost: bool) {
    let is_star = |item: &SelectItem| {
        matches!(
            item,
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
        )
    };
    let beside_star = outermost && select.projection.iter().any(is_star);
    let mut taken = HashSet::new();
    let stated = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(identifier(alias)),
        SelectItem::UnnamedExpr(expr) => column_name(expr),
        _ => None,
    };
    let mut items: Vec<_> = select.projection.iter_mut().enumerate().collect();
    items.sort_by_key(|(_, item)| match item {
        SelectItem::ExprWithAlias { .. } => 0,
        item => 1 + u8::from(stated(item).is_none()),
    });
    for (index, item) in items {
        let name = stated(item);
        let (expr, name, is_free) = match (&*item, name) {
            (SelectItem::ExprWithAlias { expr, .. }, Some(name)) if !taken.insert(name.clone()) => {
                (expr, name, false)
            }
            (SelectItem::UnnamedExpr(expr), Some(name))
                if beside_star || !taken.insert(name.clone()) =>
            {
                (expr, name, false)
            }
            (SelectItem::UnnamedExpr(expr), None) => {
                let name = implied_name(expr).unwrap_or_else(|| "?column?".into());
                let is_free = !beside_star && taken.insert(name.clone());
                (expr, name, is_free)
            }
            _ => continue,
        };
        let alias = if is_free {
            name
        } else {
            format!("{name}{REPEAT}{index}")
        };
        *item = SelectItem::ExprWithAlias {
            expr: expr.clone(),
            alias: Ident::with_quote('"', alias),
        };
    }
}
