//! Fits operands to each other before DataFusion's coercion would refuse them or lose digits.
//!
//! - A duration beside a number becomes nanoseconds: `dur > '10ms'`, `ts + INTERVAL '1 s'`.
//! - A constant such as `1.7e18` beside a bigint does not turn the bigint into a double.
//! - A numeric beside a double becomes a double, and a quotient of numerics keeps 12 decimals.
//! - A cast to an integer rounds, and `floor` or `median` of a bigint is exact.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue};
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, TypePlanner,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo};
use tine_schema::parse_duration;

use super::durations::{nanoseconds, round_to_even};
use super::exact_sum::make_exact;
use super::rewrite_plan;
use crate::sql::template::last_name;

/// The decimals of a quotient of numerics. Division adds 4 to those of its dividend.
const QUOTIENT_SCALE: i8 = 12;

/// Arithmetic is fitted as the SQL is planned, since it decides the types of columns. The
/// analyzer does the rest, once aliases and parameters have types.
#[derive(Debug)]
pub(crate) struct MatchOperands;

impl ExprPlanner for MatchOperands {
    /// Casts are left out of names, so `sum(x)` and `sum(x::numeric)` would have the same one.
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        for argument in call.args.iter_mut().filter(|_| call.order_by.is_empty()) {
            if argument.any_column_refs()
                && argument.exists(|expr| Ok(matches!(expr, Expr::Cast(_))))?
            {
                *argument = argument.clone().alias(argument.to_string());
            }
        }
        Ok(PlannerResult::Original(call))
    }

    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let op = match expr.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        Ok(PlannerResult::Planned(fit_operator(
            expr.left, op, expr.right, schema,
        )?))
    }
}

impl AnalyzerRule for MatchOperands {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_plan(plan, |expr, schema| {
            let fitted = fit(expr.clone(), schema)?;
            Ok(if fitted == expr {
                Transformed::no(expr)
            } else {
                Transformed::yes(fitted)
            })
        })
    }

    fn name(&self) -> &str {
        "match_operands"
    }
}

/// NULL's type where it is not known yet.
fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

fn fit(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::BinaryExpr(binary)
            if binary.op.is_numerical_operators() || is_comparison(binary.op) =>
        {
            return fit_operator(
                *binary.left.clone(),
                binary.op,
                *binary.right.clone(),
                schema,
            );
        }
        Expr::Between(between) => {
            let (value, low, high) = (&*between.expr, &*between.low, &*between.high);
            let (above, below) = (
                value.clone().gt_eq(low.clone()),
                value.clone().lt_eq(high.clone()),
            );
            let fitted = fit(above.clone(), schema)?.and(fit(below.clone(), schema)?);
            if fitted != above.and(below) {
                return Ok(if between.negated { !fitted } else { fitted });
            }
        }
        Expr::InList(list) => {
            let beside = type_of(&list.expr, schema);
            for item in &mut list.list {
                *item = fit_to(std::mem::take(item), &beside, Operator::Eq, schema)?;
            }
        }
        Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
            ("floor" | "ceil" | "round" | "trunc", [whole])
                if type_of(whole, schema).is_integer() =>
            {
                return Ok(whole.clone());
            }
            // Left to coercion, the digits would be a cast, and the result's scale not yet known.
            ("round", [_, Expr::Literal(digits @ ScalarValue::Int64(_), _)]) => {
                call.args[1] = lit(digits.cast_to(&DataType::Int32)?);
            }
            ("greatest" | "least" | "coalesce" | "nullif", args) => {
                let numeric = args
                    .iter()
                    .map(|arg| type_of(arg, schema))
                    .find(DataType::is_numeric);
                for arg in call
                    .args
                    .iter_mut()
                    .filter(|arg| numeric.is_some() && is_duration(arg, schema))
                {
                    *arg = in_nanoseconds(std::mem::take(arg))?;
                }
            }
            _ => {}
        },
        Expr::Cast(to) if to.field.data_type().is_integer() => {
            let value = std::mem::take(&mut *to.expr);
            *to.expr = match type_of(&value, schema) {
                _ if is_duration(&value, schema) => in_nanoseconds(value)?,
                // A literal such as 2.5 is a numeric in PostgreSQL, which rounds away from 0.
                DataType::Float64 if matches!(value, Expr::Literal(..)) => round(vec![value]),
                DataType::Float32 | DataType::Float64 => round_to_even().call(vec![value]),
                DataType::Decimal128(_, 1..) => round(vec![value, lit(0)]),
                _ => value,
            };
        }
        Expr::AggregateFunction(call) => {
            make_exact(
                &mut call.func,
                call.params.distinct,
                &mut call.params.args,
                schema,
            );
        }
        Expr::WindowFunction(call) => {
            if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
                make_exact(
                    function,
                    call.params.distinct,
                    &mut call.params.args,
                    schema,
                );
            }
        }
        _ => {}
    }
    Ok(expr)
}

fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

/// An interval stays one when it is scaled, and a date beside it has a time of day.
fn fit_calendar(left: &Expr, op: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
    let is_interval = |side| matches!(type_of(side, schema), DataType::Interval(_));
    let as_interval = |length| {
        let length = cast(
            cast(length, DataType::Int64),
            DataType::Duration(TimeUnit::Nanosecond),
        );
        cast(length, DataType::Interval(IntervalUnit::MonthDayNano))
    };
    let (other, interval) = match op {
        Operator::Divide => (right, left),
        _ if is_interval(right) => (left, right),
        _ => (right, left),
    };
    match (type_of(other, schema), op) {
        _ if !is_interval(interval) => None,
        (factor, Operator::Multiply | Operator::Divide) if factor.is_numeric() => {
            let length = nanoseconds().call(vec![interval.clone()]);
            Some(as_interval(binary_expr(length, op, other.clone())))
        }
        (DataType::Date32, Operator::Minus) if !is_interval(right) => None,
        (DataType::Date32, Operator::Plus | Operator::Minus) => {
            let midnight = cast(
                other.clone(),
                DataType::Timestamp(TimeUnit::Nanosecond, None),
            );
            Some(binary_expr(midnight, op, interval.clone()))
        }
        _ => None,
    }
}

fn fit_operator(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Some(fitted) = fit_calendar(&left, op, &right, schema) {
        return Ok(fitted);
    }
    let left = fit_to(
        left,
        &type_of(&right, schema),
        op.swap().unwrap_or(op),
        schema,
    )?;
    let right = fit_to(right, &type_of(&left, schema), op, schema)?;
    let scale = |side: &Expr| match type_of(side, schema) {
        DataType::Decimal128(_, scale) => Some(scale),
        other => other.is_integer().then_some(-1),
    };
    let wide = |side, scale: i8| cast(side, DataType::Decimal256(60, scale.max(0)));
    let narrow = |result| cast(result, DataType::Decimal128(38, QUOTIENT_SCALE));
    let as_double = |side: Expr, other: &DataType| match type_of(&side, schema).is_decimal()
        && other.is_floating()
    {
        true => cast(side, DataType::Float64),
        false => side,
    };
    Ok(match (scale(&left), op, scale(&right)) {
        (Some(a), Operator::Divide, Some(b)) if a.max(b) >= 0 => {
            narrow(wide(left, a.max(QUOTIENT_SCALE)) / wide(right, b))
        }
        (Some(a @ 1..), Operator::Multiply, Some(b)) if a + b > QUOTIENT_SCALE => {
            narrow(wide(left, a) * wide(right, b))
        }
        _ => {
            let (left_type, right_type) = (type_of(&left, schema), type_of(&right, schema));
            binary_expr(
                as_double(left, &right_type),
                op,
                as_double(right, &left_type),
            )
        }
    })
}

/// Fits the right operand of `op` to a left one of type `beside`.
fn fit_to(operand: Expr, beside: &DataType, op: Operator, schema: &DFSchema) -> Result<Expr> {
    if !beside.is_numeric() {
        return Ok(operand);
    }
    if is_duration(&operand, schema) {
        return in_nanoseconds(operand);
    }
    let Expr::Literal(ScalarValue::Float64(Some(constant)), _) = operand else {
        return Ok(operand);
    };
    let is_whole = beside.is_integer() || matches!(beside, DataType::Decimal128(_, 0));
    let whole = match op {
        _ if !is_whole => return Ok(operand),
        Operator::Gt | Operator::LtEq => constant.floor(),
        Operator::Lt | Operator::GtEq => constant.ceil(),
        Operator::Eq | Operator::NotEq => constant,
        // Small ones stay doubles, for those who write `n + 0.0` to divide exactly.
        Operator::Plus | Operator::Minus if constant.abs() >= 1e3 => constant,
        _ => return Ok(operand),
    };
    let fits = whole.fract() == 0.0 && whole.abs() < i64::MAX as f64;
    Ok(if fits { lit(whole as i64) } else { operand })
}

/// An interval, or a text constant that has a unit.
fn is_duration(expr: &Expr, schema: &DFSchema) -> bool {
    match expr {
        Expr::Literal(value, _) if let Some(Some(text)) = value.try_as_str() => {
            let text = text.trim();
            text.parse::<f64>().is_err()
                && text
                    .trim_start_matches(['-', '+', '.'])
                    .starts_with(|c: char| c.is_ascii_digit())
        }
        _ => matches!(
            type_of(expr, schema),
            DataType::Interval(_) | DataType::Duration(_)
        ),
    }
}

fn in_nanoseconds(duration: Expr) -> Result<Expr> {
    match &duration {
        Expr::Literal(value, _) if let Some(Some(text)) = value.try_as_str() => {
            parse_duration(text)
                .map(lit)
                .map_err(|error| DataFusionError::External(error.into()))
        }
        _ => Ok(nanoseconds().call(vec![duration])),
    }
}

/// Type names that mean something else, or nothing, to DataFusion.
#[derive(Debug)]
pub(crate) struct PostgresTypes;

impl TypePlanner for PostgresTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match sql_type {
            ast::DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => {
                DataType::Float64
            }
            ast::DataType::JSON | ast::DataType::JSONB => DataType::Utf8View,
            ast::DataType::CharacterVarying(_) | ast::DataType::Character(_) => DataType::Utf8View,
            ast::DataType::Custom(name, _) => match &*last_name(name) {
                "name" | "char" | "bpchar" => DataType::Utf8View,
                "oid" => DataType::Int64,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}
