//! Rewrites a parse tree where DataFusion would refuse it or give it another meaning than
//! PostgreSQL does. The text is never printed and parsed again, which would change strings.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, DataType, Expr, FunctionArg, Ident, JoinConstraint,
    JoinOperator, ObjectName, Query, Select, SetExpr, TableFactor, UnaryOperator, Value, VisitMut,
    VisitorMut,
};

use super::names::name_columns;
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

pub(crate) fn rewrite(statement: &mut ast::Statement, outermost: bool) {
    let ControlFlow::Continue(()) = statement.visit(&mut Postgres {
        depth: usize::from(!outermost),
    });
    tine_udfs::prepare_statement(statement);
}

struct Postgres {
    depth: usize,
}

impl VisitorMut for Postgres {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        name_all_columns(&mut query.body, self.depth == 1);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        qualify_using_columns(select);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Function(call) if is_unsigned(&call.name) => {
                *expr = Expr::Cast {
                    kind: CastKind::Cast,
                    expr: Box::new(expr.clone()),
                    data_type: DataType::BigInt(None),
                    array: false,
                    format: None,
                };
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
        ControlFlow::Continue(())
    }
}

fn name_all_columns(body: &mut SetExpr, outermost: bool) {
    match body {
        SetExpr::Select(select) => name_columns(select, outermost),
        SetExpr::SetOperation { left, right, .. } => {
            name_all_columns(left, outermost);
            name_all_columns(right, outermost);
        }
        _ => {}
    }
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
    bare_name(function).is_ok_and(|name| NAMES.contains(&name.as_str()))
}

/// A number such as `1.790000000000000123e18`, which a double would round.
fn large_whole_number(number: &str) -> Option<i64> {
    const EXACT_IN_A_DOUBLE: f64 = (1_u64 << 53) as f64;
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.')?;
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

/// `json #>> '{a,0}'` is `json -> 'a' ->> 0`.
fn follow_path(json: &Expr, op: &BinaryOperator, path: &Expr) -> Option<Expr> {
    let path = constant_text(path)?;
    let mut steps = path
        .strip_prefix('{')?
        .strip_suffix('}')?
        .split(',')
        .map(str::trim)
        .peekable();
    let mut chain = json.clone();
    while let Some(step) = steps.next() {
        let as_text = steps.peek().is_none() && *op == BinaryOperator::HashLongArrow;
        let key = match step.parse::<u32>() {
            Ok(_) => Value::Number(step.into(), false),
            Err(_) => Value::SingleQuotedString(step.trim_matches('"').into()),
        };
        chain = Expr::BinaryOp {
            left: Box::new(chain),
            op: if as_text {
                BinaryOperator::LongArrow
            } else {
                BinaryOperator::Arrow
            },
            right: Box::new(Expr::value(key)),
        };
    }
    Some(chain)
}

fn relation_name(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table {
            alias: Some(alias), ..
        }
        | TableFactor::Derived {
            alias: Some(alias), ..
        } => Some(alias.name.clone()),
        TableFactor::Table {
            name, args: None, ..
        } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// After `a JOIN b USING (feed)`, a bare `feed` in `WHERE` means the side that is never padded.
fn qualify_using_columns(select: &mut Select) {
    let ([from], Some(condition)) = (select.from.as_slice(), &mut select.selection) else {
        return;
    };
    let mut qualify = Qualify {
        columns: Vec::new(),
        depth: 0,
    };
    for (index, join) in from.joins.iter().enumerate() {
        let (columns, table) = match &join.join_operator {
            JoinOperator::Join(JoinConstraint::Using(columns))
            | JoinOperator::Inner(JoinConstraint::Using(columns))
            | JoinOperator::Right(JoinConstraint::Using(columns))
            | JoinOperator::RightOuter(JoinConstraint::Using(columns)) => (columns, &join.relation),
            JoinOperator::Left(JoinConstraint::Using(columns))
            | JoinOperator::LeftOuter(JoinConstraint::Using(columns))
                if index == 0 =>
            {
                (columns, &from.relation)
            }
            _ => continue,
        };
        let names = columns.iter().filter_map(|column| bare_name(column).ok());
        qualify
            .columns
            .extend(names.filter_map(|name| Some((name, relation_name(table)?))));
    }
    if !qualify.columns.is_empty() {
        let ControlFlow::Continue(()) = condition.visit(&mut qualify);
    }
}

struct Qualify {
    /// Later joins override earlier ones.
    columns: Vec<(String, Ident)>,
    depth: usize,
}

impl VisitorMut for Qualify {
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
        if let (0, Expr::Identifier(column)) = (self.depth, &*expr)
            && let Some((_, table)) = self
                .columns
                .iter()
                .rfind(|(name, _)| *name == identifier(column))
        {
            *expr = Expr::CompoundIdentifier(vec![table.clone(), column.clone()]);
        }
        ControlFlow::Continue(())
    }
}
