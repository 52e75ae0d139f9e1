//! Rewrites a parse tree where DataFusion would refuse it or give it another meaning than
//! PostgreSQL does. The text is never printed and parsed again, which would change strings.

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, FunctionArg, Ident, ObjectName, OrderBy, SetExpr,
    SetOperator, SetQuantifier, TableFactor, UnaryOperator, Value,
};

use super::array_items;
use super::idioms::respell_idioms;
use super::names::name_columns;
use super::template::{Step, cast, last_name, text_literal, try_walk};
use super::using::merge_columns;
use crate::catalog::{DATABASE, SCHEMA};
use crate::{Error, ErrorKind, Result};

/// An unquoted name folds to lower case.
pub fn identifier(name: &Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_ascii_lowercase(),
    }
}

/// The name of a table or view, which may be qualified by the one schema that holds them.
pub(crate) fn bare_name(name: &ObjectName) -> Result<String> {
    let parts: Vec<_> = name
        .0
        .iter()
        .filter_map(|part| part.as_ident().map(identifier))
        .collect();
    match parts.split_last() {
        Some((bare, path)) if [DATABASE.to_owned(), SCHEMA.to_owned()].ends_with(path) => {
            Ok(bare.clone())
        }
        _ => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{name} is not in the schema {SCHEMA}"),
        )
        .with_help("leave the schema out")),
    }
}

/// A literal or a bare word, as the text of an option.
pub fn constant_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(word) => Some(identifier(word)),
        Expr::Value(value) if matches!(value.value, Value::Number(..) | Value::Boolean(_)) => {
            Some(value.to_string())
        }
        Expr::Value(value) => value.clone().into_string(),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Some(format!("-{}", constant_text(expr)?)),
        Expr::Interval(interval) => {
            let unit = interval.leading_field.as_ref().map(ToString::to_string);
            Some(constant_text(&interval.value)? + &unit.unwrap_or_default())
        }
        _ => None,
    }
}

/// The arguments, if this calls the table function `function`.
pub(crate) fn table_call<'a>(
    table: &'a mut TableFactor,
    function: &str,
) -> Option<&'a mut Vec<FunctionArg>> {
    match table {
        TableFactor::Table {
            name,
            args: Some(args),
            ..
        } if bare_name(name).is_ok_and(|name| name == function) => Some(&mut args.args),
        _ => None,
    }
}

pub(crate) fn rewrite(statement: &mut ast::Statement, outermost: bool) -> Result<()> {
    let mut depth = usize::from(!outermost);
    try_walk(statement, |step| -> Result<()> {
        match step {
            Step::EnterQuery(query) => {
                depth += 1;
                settle_columns(&mut query.body, query.order_by.as_mut(), depth == 1)?;
            }
            Step::LeaveQuery(_) => depth -= 1,
            Step::LeaveExpr(expr) => keep_meaning(expr),
            _ => {}
        }
        Ok(())
    })?;
    respell_idioms(statement);
    Ok(tine_udfs::prepare_statement(statement)?)
}

fn keep_meaning(expr: &mut Expr) {
    match expr {
        Expr::Function(call) if is_unsigned(&call.name) => {
            *expr = cast(expr.clone(), &DataType::BigInt(None));
        }
        Expr::BinaryOp {
            left,
            op: op @ (BinaryOperator::HashArrow | BinaryOperator::HashLongArrow),
            right,
        } => {
            if let Some(chain) = follow_path(left, op, right) {
                *expr = chain;
            }
        }
        Expr::Value(value) => {
            if let Value::Number(number, _) = &mut value.value
                && let Some(exact) = large_whole_number(number)
            {
                *number = exact.to_string();
            }
        }
        _ => {}
    }
}

fn settle_columns(body: &mut SetExpr, order: Option<&mut OrderBy>, outermost: bool) -> Result<()> {
    match body {
        SetExpr::Select(select) => {
            merge_columns(select, order)?;
            name_columns(select, outermost);
        }
        // DataFusion would not count the repeats.
        SetExpr::SetOperation {
            op,
            set_quantifier: SetQuantifier::All,
            ..
        } if *op != SetOperator::Union => {
            return Err(
                Error::new(ErrorKind::Unsupported, format!("{op} ALL is not supported"))
                    .with_help("leave out ALL, and number repeated rows with row_number()"),
            );
        }
        SetExpr::SetOperation { left, right, .. } => {
            settle_columns(left, None, outermost)?;
            settle_columns(right, None, outermost)?;
        }
        _ => {}
    }
    Ok(())
}

/// Functions that give DataFusion's unsigned integers, which PostgreSQL lacks.
fn is_unsigned(function: &ObjectName) -> bool {
    const NAMES: [&str; 9] = [
        "row_number",
        "rank",
        "dense_rank",
        "ntile",
        "cardinality",
        "array_length",
        "array_position",
        "json_length",
        "approx_distinct",
    ];
    NAMES.contains(&&*last_name(function))
}

/// A number such as `1.790000000000000123e18`, which a double would round.
fn large_whole_number(number: &str) -> Option<i64> {
    const EXACT_IN_A_DOUBLE: f64 = (1_u64 << 53) as f64;
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = exponent
        .parse::<u32>()
        .ok()?
        .checked_sub(fraction.len().try_into().ok()?)?;
    let exact = format!("{whole}{fraction}")
        .parse::<i64>()
        .ok()?
        .checked_mul(10_i64.checked_pow(zeros)?)?;
    (exact as f64 > EXACT_IN_A_DOUBLE && exact as f64 as i64 != exact).then_some(exact)
}

/// `json #>> '{a,0}'` is `json -> 'a' ->> '0'`, where the last is a key or an index.
fn follow_path(json: &Expr, op: &BinaryOperator, path: &Expr) -> Option<Expr> {
    let mut steps = array_items(constant_text(path)?.trim())?
        .into_iter()
        .peekable();
    let mut chain = json.clone();
    while let Some(step) = steps.next() {
        let as_text = steps.peek().is_none() && *op == BinaryOperator::HashLongArrow;
        chain = Expr::BinaryOp {
            left: Box::new(chain),
            op: if as_text {
                BinaryOperator::LongArrow
            } else {
                BinaryOperator::Arrow
            },
            right: Box::new(text_literal(step?)),
        };
    }
    Some(chain)
}
