//! Spells what PostgreSQL's users write in the terms that DataFusion has.

use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, GroupByExpr, Ident, LimitClause, ObjectName,
    OrderByKind, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, Statement,
    TableFactor, Value,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::template::{
    Step, alias_column, arguments, for_own_expressions, last_name, literal_text, select, selected,
    template, template_over, text_literal, walk,
};
use super::{array_items, constant_text, identifier};
use crate::postgres::strftime_pattern;

pub(super) fn respell_idioms(statement: &mut Statement) {
    walk(statement, |step| match step {
        Step::LeaveSelect(select) => {
            let items = select.projection.iter_mut();
            items.filter_map(selected).for_each(series_as_rows);
            for_own_expressions(&mut select.projection, test_as_value);
        }
        Step::LeaveQuery(query) => {
            if let Some(order) = &mut query.order_by {
                for_own_expressions(order, test_as_value);
            }
            values_as_selects(&mut query.body);
            fetch_as_limit(query);
        }
        Step::EnterTable(table) => respell_table_function(table),
        Step::LeaveExpr(expr) => {
            if let Some(respelt) = respell(expr) {
                *expr = respelt;
            }
        }
        _ => {}
    });
}

fn fetch_as_limit(query: &mut Query) {
    if let Some(fetch) = query
        .fetch
        .take_if(|fetch| !fetch.with_ties && !fetch.percent)
        && let LimitClause::LimitOffset { limit, .. } =
            query.limit_clause.get_or_insert(LimitClause::LimitOffset {
                limit: None,
                offset: None,
                limit_by: Vec::new(),
            })
    {
        *limit = fetch.quantity.or_else(|| Some(template("1", [])));
    }
}

fn respell_table_function(table: &mut TableFactor) {
    let alias = match table {
        TableFactor::UNNEST {
            alias, array_exprs, ..
        } if array_exprs.len() == 1 => alias,
        TableFactor::Table {
            name,
            alias,
            args: Some(args),
            ..
        } if last_name(name) == "generate_series" => {
            unqualify(name);
            type_series_of_times(&mut args.args);
            alias
        }
        _ => return,
    };
    // The alias of a function of one column names that column too.
    if let Some(alias) = alias.as_mut().filter(|alias| alias.columns.is_empty()) {
        alias.columns.push(alias_column(alias.name.clone()));
    }
}

fn unqualify(name: &mut ObjectName) {
    if name.0.len() == 2 && name.0[0].to_string().eq_ignore_ascii_case("pg_catalog") {
        name.0.remove(0);
    }
}

/// Changes `expr` in place, or returns what replaces it.
fn respell(expr: &mut Expr) -> Option<Expr> {
    match expr {
        Expr::Function(call) => {
            unqualify(&mut call.name);
            respell_call(call)
        }
        Expr::Collate { expr, collation } => {
            matches!(&*last_name(collation), "default" | "C" | "POSIX").then(|| (**expr).clone())
        }
        Expr::BinaryOp { op, .. } if let BinaryOperator::PGCustomBinaryOperator(path) = &*op => {
            let text = format!("a {} b", path.last()?);
            if let Expr::BinaryOp { op: plain, .. } = parser(&text)?.parse_expr().ok()? {
                *op = plain;
            }
            None
        }
        Expr::Cast {
            expr, data_type, ..
        } => {
            if let Some(bare) = data_type.to_string().strip_prefix("pg_catalog.") {
                *data_type = parser(bare)?.parse_data_type().ok()?;
            }
            match (&*data_type, &**expr) {
                (DataType::Array(_), _) => {
                    **expr = Expr::Array(Array {
                        elem: items(expr)?,
                        named: true,
                    })
                }
                (DataType::Bytea, _) => {
                    let digits = text_literal(literal_text(expr)?.strip_prefix("\\x")?);
                    return Some(template("decode($1, 'hex')", [&digits]));
                }
                // As a double on its way, it would lose digits.
                (DataType::Numeric(_) | DataType::Decimal(_), Expr::Value(number))
                    if let Value::Number(digits, _) = &number.value
                        && !digits.contains(['e', 'E']) =>
                {
                    **expr = text_literal(digits.clone());
                }
                _ => {}
            }
            use DataType::{Char, Character, CharacterVarying, Varchar};
            let (Varchar(length) | CharacterVarying(length) | Char(length) | Character(length)) =
                data_type
            else {
                return None;
            };
            let length = Expr::value(Value::Number(length.take()?.to_string(), false));
            Some(template("left($1::text, $2)", [expr, &length]))
        }
        Expr::AnyOp {
            left,
            compare_op: BinaryOperator::Eq,
            right,
            ..
        } => in_list(left, right, false),
        Expr::AllOp {
            left,
            compare_op: BinaryOperator::NotEq,
            right,
        } => in_list(left, right, true),
        Expr::Like {
            pattern,
            escape_char,
            ..
        }
        | Expr::ILike {
            pattern,
            escape_char,
            ..
        } => {
            let escape = Expr::Value(escape_char.take()?);
            **pattern = template("like_escape($1, $2)", [pattern, &escape]);
            None
        }
        Expr::SimilarTo {
            negated,
            expr,
            pattern,
            escape_char,
        } => {
            let escape = escape_char.take().map_or(text_literal("\\"), Expr::Value);
            let sql = match negated {
                true => "$1 !~ similar_to_escape($2, $3)",
                false => "$1 ~ similar_to_escape($2, $3)",
            };
            Some(template(sql, [expr, pattern, &escape]))
        }
        Expr::Substring {
            expr,
            substring_from: Some(pattern),
            substring_for: None,
            ..
        } => literal_text(pattern)
            .map(|_| template("array_element(regexp_match($1, $2), 1)", [expr, pattern])),
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => Some(template("timezone($1, $2)", [time_zone, timestamp])),
        _ => None,
    }
}

fn parser(text: &str) -> Option<Parser<'static>> {
    Parser::new(&PostgreSqlDialect {}).try_with_sql(text).ok()
}

fn respell_call(call: &mut Function) -> Option<Expr> {
    let name = last_name(&call.name);
    if let ("array", FunctionArguments::Subquery(query)) = (&*name, &call.args) {
        return array_of_rows(query);
    }
    Some(match (&*name, &*arguments(call)) {
        ("mod", &[a, b]) => template("$1 % $2", [a, b]),
        ("variance", &[_]) => {
            call.name = vec![Ident::new("var_samp")].into();
            return None;
        }
        ("sign", &[a]) => template("signum($1)", [a]),
        ("percentile_cont" | "percentile_disc", &[Expr::Array(shares)]) => {
            let one = |share| {
                let mut one = template("f($1)", [share]);
                if let Expr::Function(one) = &mut one {
                    *one = Function {
                        args: one.args.clone(),
                        ..call.clone()
                    };
                }
                respell(&mut one).unwrap_or(one)
            };
            // The rest of the call is repeated, so nested ones would grow without bound.
            if call.to_string().matches("WITHIN GROUP").count() > 1 {
                return None;
            }
            Expr::Array(Array {
                elem: shares.elem.iter().map(one).collect(),
                named: true,
            })
        }
        ("ceiling", &[a]) => template("ceil($1)", [a]),
        ("array_upper", &[array, axis]) => template("array_length($1, $2)::bigint", [array, axis]),
        ("array_lower", &[array, axis]) => template(
            "CASE WHEN array_length($1, $2) > 0 THEN 1 END",
            [array, axis],
        ),
        ("array_to_string", &[array, between]) => {
            template("array_to_string($1::text[], $2)", [array, between])
        }
        ("to_char" | "to_timestamp" | "to_date", &[value, pattern]) => {
            let pattern = text_literal(strftime_pattern(&literal_text(pattern)?)?);
            let mut respelt = template("f($1, $2)", [value, &pattern]);
            if let Expr::Function(respelt) = &mut respelt {
                respelt.name = call.name.clone();
            }
            respelt
        }
        ("percentile_cont" | "quantile_cont", &[share]) if let [order] = &call.within_group[..] => {
            let from_least = if order.options.asc == Some(false) {
                "f($1, 1 - $2::float8)"
            } else {
                "f($1, $2)"
            };
            let Expr::Function(with_value) = template(from_least, [&order.expr, share]) else {
                return None;
            };
            (call.args, call.within_group) = (with_value.args, Vec::new());
            return None;
        }
        ("percentile_disc", &[share]) => return discrete_percentile(call, share),
        _ => return None,
    })
}

/// DataFusion runs no subquery in `VALUES`, so such rows become a `UNION ALL`.
fn values_as_selects(body: &mut SetExpr) {
    let values = match body {
        SetExpr::Values(values) => values,
        SetExpr::SetOperation { left, right, .. } => {
            values_as_selects(left);
            return values_as_selects(right);
        }
        _ => return,
    };
    let mut has_query = false;
    walk(values, |step| {
        has_query |= matches!(step, Step::EnterQuery(_))
    });
    if !has_query {
        return;
    }
    let as_select = |row: &[Expr]| {
        let mut body = select(template("1", [])).body;
        if let SetExpr::Select(select) = &mut *body {
            let named = row
                .iter()
                .zip(1..)
                .map(|(expr, number)| SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: Ident::new(format!("column{number}")),
                });
            select.projection = named.collect();
        }
        body
    };
    let union = |left, right| {
        Box::new(SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            left,
            right,
        })
    };
    if let Some(rows) = values
        .rows
        .iter()
        .map(|row| as_select(row))
        .tree_reduce(union)
    {
        *body = *rows;
    }
}

/// The first value that has this share of all at or before it.
fn discrete_percentile(call: &Function, share: &Expr) -> Option<Expr> {
    let [order] = call.within_group.as_slice() else {
        return None;
    };
    let all = template("true", []);
    let pieces = [&order.expr, share, call.filter.as_deref().unwrap_or(&all)];
    // Pieces are repeated, so nested calls would grow without bound.
    if pieces
        .iter()
        .any(|piece| piece.to_string().contains("array_agg"))
    {
        return None;
    }
    let values = "array_agg($1) FILTER (WHERE $3 AND $1 IS NOT NULL)";
    let direction = text_literal(match order.options.asc {
        Some(false) => "DESC",
        _ => "ASC",
    });
    let place = "greatest(ceil($2::float8 * count($1) FILTER (WHERE $3)), 1)::bigint";
    Some(template(
        "array_element(array_sort($1, $2), $3)",
        [
            &template(values, pieces),
            &direction,
            &template(place, pieces),
        ],
    ))
}

/// The items of `ARRAY[…]` or of `'{…}'`.
fn items(array: &Expr) -> Option<Vec<Expr>> {
    match array {
        Expr::Array(array) => Some(array.elem.clone()),
        Expr::Nested(inner) => items(inner),
        other => {
            let items = array_items(literal_text(other)?.trim())?.into_iter();
            let literal = |item: Option<_>| item.map_or(Expr::value(Value::Null), text_literal);
            Some(items.map(literal).collect())
        }
    }
}

/// A scan can skip blocks by a list, but not by an array.
fn in_list(value: &Expr, array: &Expr, negated: bool) -> Option<Expr> {
    let list = items(array)?;
    Some(match list.is_empty() {
        true => Expr::value(Value::Boolean(negated)),
        false => Expr::InList {
            expr: Box::new(value.clone()),
            list,
            negated,
        },
    })
}

/// The query's `SELECT`, if it neither groups nor leaves out rows that pass its `WHERE`.
fn plain_select(query: &mut Query) -> Option<&mut Select> {
    let SetExpr::Select(select) = &mut *query.body else {
        return None;
    };
    let is_plain = select.distinct.is_none()
        && select.having.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && query.limit_clause.is_none()
        && query.fetch.is_none();
    is_plain.then_some(select)
}

/// `ARRAY(SELECT x … ORDER BY y)` is `(SELECT array_agg(x ORDER BY y) …)`.
fn array_of_rows(query: &Query) -> Option<Expr> {
    let mut query = Box::new(query.clone());
    let order = query.order_by.take();
    let Some(select) = plain_select(&mut query) else {
        let all = "coalesce((SELECT array_agg(item) FROM (VALUES (0)) items(item)), ARRAY[])";
        return order.is_none().then(|| template_over(all, &query));
    };
    let [item] = select.projection.as_mut_slice() else {
        return None;
    };
    let name = match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(identifier(alias)),
        _ => None,
    };
    let value = selected(item)?.clone();
    let mut collected = template("array_agg($1)", [&value]);
    if let Some(OrderByKind::Expressions(mut keys)) = order.map(|order| order.kind)
        && let Expr::Function(Function {
            args: FunctionArguments::List(list),
            ..
        }) = &mut collected
    {
        let first = |key: &Expr| match key {
            Expr::Identifier(key) => Some(identifier(key)) == name,
            other => constant_text(other).is_some_and(|text| text == "1"),
        };
        if let Some(key) = keys.iter_mut().find(|key| first(&key.expr)) {
            key.expr = Some(value).filter(|value| !value.to_string().contains("array_agg"))?;
        }
        list.clauses.push(FunctionArgumentClause::OrderBy(keys));
    }
    *item = SelectItem::UnnamedExpr(collected);
    Some(template("coalesce($1, ARRAY[])", [&Expr::Subquery(query)]))
}

/// DataFusion plans `EXISTS` and `IN (SELECT …)` only in a filter.
fn test_as_value(test: &mut Expr) {
    if let Expr::Exists { subquery, negated } = test {
        let is_bare = |item: &mut SelectItem| {
            matches!(
                selected(item),
                None | Some(Expr::Value(_) | Expr::Identifier(_))
            )
        };
        // Only so can it refer to the outer query.
        let count = if let Some(select) = plain_select(subquery)
            && select.projection.iter_mut().all(is_bare)
        {
            select.projection = vec![SelectItem::UnnamedExpr(template("count(*)", []))];
            subquery.order_by = None;
            Expr::Subquery(subquery.clone())
        } else {
            template_over("(SELECT count(*) FROM (VALUES (0)) found)", subquery)
        };
        *test = template(if *negated { "$1 = 0" } else { "$1 > 0" }, [&count]);
    }
    if let Expr::InSubquery {
        expr,
        subquery,
        negated,
    } = test
    {
        let all =
            "coalesce((SELECT array_agg(DISTINCT item) FROM (VALUES (0)) items(item)), ARRAY[])";
        let sql = if *negated {
            "$1 <> ALL($2)"
        } else {
            "NOT ($1 <> ALL($2))"
        };
        *test = template(sql, [expr, &template_over(all, subquery)]);
    }
}

fn type_series_of_times(arguments: &mut [FunctionArg]) {
    let casts = ["$1::timestamptz", "$1::timestamptz", "$1::interval"];
    for (argument, cast) in arguments.iter_mut().zip(casts) {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument
            && literal_text(value).is_some()
        {
            *value = template(cast, [value]);
        }
    }
}

/// In a select list, `generate_series` gives rows.
fn series_as_rows(expr: &mut Expr) {
    match expr {
        Expr::Function(call) if last_name(&call.name) == "generate_series" => {
            *expr = template("unnest($1)", [expr]);
        }
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => series_as_rows(inner),
        Expr::BinaryOp { left, right, .. } => {
            series_as_rows(left);
            series_as_rows(right);
        }
        _ => {}
    }
}
