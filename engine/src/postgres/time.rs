//! Calendar time as PostgreSQL reads and writes it: in the session's zone, whatever zone a
//! column's type carries.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit, TimestampNanosecondType};
use chrono::{Offset, TimeZone};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::numbers::rewrite_plan;
use crate::{Error, ErrorKind};

fn zone_names() -> impl Iterator<Item = &'static str> {
    chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())
}

/// The proper spelling of a zone's name, given in any case.
fn zone_named(name: &str) -> Option<&'static str> {
    zone_names().find(|known| known.eq_ignore_ascii_case(name))
}

/// A name, or a number of hours east. Anything else with digits is POSIX's form, which counts
/// hours west: `GMT-02:00` is two hours ahead, and JDBC sends it so.
pub fn parse_time_zone(setting: &str) -> Option<String> {
    if let Some(name) = zone_named(setting) {
        return Some(name.to_owned());
    }
    let minutes_east = match setting.parse::<f64>() {
        Ok(hours) => (hours * 60.0).round(),
        Err(_) => {
            let offset = setting.trim_start_matches(char::is_alphabetic);
            let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
            let hours: f64 = hours.parse().ok()?;
            -(hours * 60.0 + f64::from(minutes.parse::<u8>().ok()?).copysign(hours))
        }
    };
    let (sign, minutes) = (
        if minutes_east < 0.0 { '-' } else { '+' },
        minutes_east.abs() as u32,
    );
    let offset = match minutes % 60 {
        // Clients look the reported zone up by name.
        0 if let Ok(zone) =
            format!("Etc/GMT{:+}", -minutes_east as i32 / 60).parse::<chrono_tz::Tz>() =>
        {
            zone.name().to_owned()
        }
        _ => format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60),
    };
    (minutes_east.abs() < 24.0 * 60.0).then_some(offset)
}

/// A zone's name or an offset, as Arrow reads it.
pub(crate) fn checked_zone(zone: &str) -> crate::Result<&str> {
    match zone.parse::<Tz>() {
        Ok(_) => Ok(zone),
        Err(_) => zone_named(zone)
            .ok_or_else(|| Error::unknown(ErrorKind::InvalidTime, "time zone", zone, zone_names())),
    }
}

fn in_zone(zone: Option<&str>) -> DataType {
    DataType::Timestamp(TimeUnit::Nanosecond, zone.map(Into::into))
}

#[derive(Debug)]
pub(crate) struct SessionZone;

impl AnalyzerRule for SessionZone {
    fn name(&self) -> &str {
        "session_zone"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = options.execution.time_zone.as_deref().unwrap_or("UTC");
        rewrite_plan(plan, |mut expr, schema| {
            let changed = localise(&mut expr, zone, schema);
            Ok(Transformed::new_transformed(expr, changed))
        })
    }
}

/// Returns whether it changed anything.
fn localise(expr: &mut Expr, zone: &str, schema: &DFSchema) -> bool {
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let is_foreign =
        |expr: &Expr| matches!(type_of(expr), DataType::Timestamp(_, Some(own)) if *own != *zone);
    let to_session = |value: &mut Expr| {
        *value = datafusion::logical_expr::cast(std::mem::take(value), in_zone(Some(zone)));
        true
    };
    // A constant without a zone, beside a time that has one.
    let fit = |constant: &mut Expr, beside: &DataType| {
        let DataType::Timestamp(_, own) = beside else {
            return false;
        };
        let is_zoneless = matches!(
            type_of(constant),
            DataType::Timestamp(_, None) | DataType::Date32 | DataType::Utf8 | DataType::Utf8View
        );
        add_seconds(constant)
            | (is_zoneless && own.is_some() && zone != "UTC" && to_session(constant))
    };
    match expr {
        Expr::ScalarFunction(call)
            if matches!(call.name(), "date_trunc" | "date_part" | "to_char") =>
        {
            call.args
                .iter_mut()
                .find(|value| is_foreign(value))
                .is_some_and(to_session)
        }
        Expr::Cast(to) => match (type_of(&to.expr), to.field.data_type()) {
            (
                DataType::Timestamp(_, Some(_)),
                DataType::Timestamp(_, None) | DataType::Date32 | DataType::Time64(_),
            ) if zone != "UTC" => {
                *to.expr = timezone().call(vec![lit(zone), std::mem::take(&mut to.expr)]);
                true
            }
            (_, DataType::Timestamp(..)) => add_seconds(&mut to.expr),
            (_, DataType::Utf8 | DataType::Utf8View) => {
                is_foreign(&to.expr) && to_session(&mut to.expr)
            }
            _ => false,
        },
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() => {
            let (left, right) = (type_of(&binary.left), type_of(&binary.right));
            fit(&mut binary.left, &right) | fit(&mut binary.right, &left)
        }
        Expr::Between(between) => {
            let beside = type_of(&between.expr);
            fit(&mut between.low, &beside) | fit(&mut between.high, &beside)
        }
        _ => false,
    }
}

/// Arrow does not read `'2027-01-01 09:00'`.
fn add_seconds(constant: &mut Expr) -> bool {
    const MINUTES_END: usize = "2027-01-01 09:00".len();
    match constant {
        Expr::Literal(ScalarValue::Utf8(Some(text)), _)
            if text.is_char_boundary(MINUTES_END)
                && text.as_bytes()[MINUTES_END - 3] == b':'
                && !text[MINUTES_END..].starts_with(':') =>
        {
            text.insert_str(MINUTES_END, ":00");
            true
        }
        _ => false,
    }
}

/// `AT TIME ZONE`: a moment to the zone's wall clock, or a wall clock's time to the moment.
pub(super) fn timezone() -> ScalarUDF {
    ScalarUDF::from(AtTimeZone(Signature::any(2, Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AtTimeZone(Signature);

impl ScalarUDFImpl for AtTimeZone {
    fn name(&self) -> &str {
        "timezone"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let is_wall_clock = matches!(arguments[1], DataType::Timestamp(_, None));
        Ok(in_zone(is_wall_clock.then_some("UTC")))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let name = match &call.args[0] {
            ColumnarValue::Scalar(name) if let Some(Some(name)) = name.try_as_str() => name,
            _ => return exec_err!("a time zone must be a constant, such as 'Europe/Paris'"),
        };
        let name = checked_zone(name)?;
        let zone: Tz = name.parse()?;
        let moments = cast(
            &call.args[1].to_array(call.number_rows)?,
            &in_zone(Some(name)),
        )?;
        let moments = moments.as_primitive::<TimestampNanosecondType>();
        let times: ArrayRef = match call.return_type() {
            DataType::Timestamp(_, Some(_)) => Arc::new(moments.clone().with_timezone("UTC")),
            _ => Arc::new(moments.unary::<_, TimestampNanosecondType>(|moment| {
                let east = zone
                    .timestamp_nanos(moment)
                    .offset()
                    .fix()
                    .local_minus_utc();
                moment.saturating_add(i64::from(east) * 1_000_000_000)
            })),
        };
        Ok(ColumnarValue::Array(times))
    }
}

/// A pattern of `to_char`, such as `YYYY-MM-DD`, as `strftime` spells it. `None` if it is so spelt.
pub(crate) fn strftime_pattern(mut pattern: &str) -> Option<String> {
    #[rustfmt::skip]
    const FIELDS: [(&str, &str); 27] = [
        ("YYYY", "%Y"), ("IYYY", "%G"), ("YY", "%y"), ("FMMONTH", "%B"), ("MONTH", "%B"),
        ("MON", "%b"), ("FMMM", "%-m"), ("MM", "%m"), ("IW", "%V"), ("DDD", "%j"), ("FMDD", "%-d"),
        ("DD", "%d"), ("FMDAY", "%A"), ("DAY", "%A"), ("DY", "%a"), ("ID", "%u"), ("HH24", "%H"),
        ("HH12", "%I"), ("HH", "%I"), ("MI", "%M"), ("SS", "%S"), ("MS", "%3f"), ("US", "%6f"),
        ("AM", "%p"), ("PM", "%p"), ("TZH:TZM", "%:z"), ("Q", "%q"),
    ];
    if pattern.contains('%') {
        return None;
    }
    let mut spelt = String::new();
    while let Some(first) = pattern.chars().next() {
        let starts = |field: &str| {
            pattern
                .get(..field.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(field))
        };
        let (piece, rest) = match FIELDS.iter().find(|(field, _)| starts(field)) {
            Some((field, piece)) => (*piece, &pattern[field.len()..]),
            None if first == '"' => pattern[1..].split_once('"').unwrap_or((&pattern[1..], "")),
            None => pattern.split_at(first.len_utf8()),
        };
        spelt += piece;
        pattern = rest;
    }
    Some(spelt)
}
