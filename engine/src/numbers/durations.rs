//! The SQL functions between durations and bigint nanoseconds.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tine_schema::parse_duration;

const DAY: i64 = 86_400_000_000_000;

/// `nanoseconds('10ms')`, `nanoseconds(INTERVAL '1 second')`.
pub(super) fn nanoseconds() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| unary("nanoseconds", DataType::Int64));
    Arc::clone(&FUNCTION)
}

/// `format_duration(1250000)` is `1.25 ms`.
pub(super) fn format_duration() -> Arc<ScalarUDF> {
    unary("format_duration", DataType::Utf8View)
}

/// Rounds a double to even, as a cast to an integer does in PostgreSQL.
pub(super) fn round_to_even() -> Arc<ScalarUDF> {
    unary("round_to_even", DataType::Float64)
}

fn unary(name: &'static str, returns: DataType) -> Arc<ScalarUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(
        Unary {
            name,
            returns,
            signature,
        }
        .into(),
    )
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Unary {
    name: &'static str,
    returns: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Unary {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = args.args[0].to_array(args.number_rows)?;
        Ok(ColumnarValue::Array(match self.returns {
            DataType::Int64 => to_nanoseconds(&values)?,
            DataType::Float64 => {
                Arc::new(doubles(&values)?.unary::<_, Float64Type>(f64::round_ties_even))
            }
            _ => Arc::new(to_text(&values)?),
        }))
    }
}

fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(values, to, &options)?)
}

fn doubles(values: &ArrayRef) -> Result<arrow::array::Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

fn to_nanoseconds(values: &ArrayRef) -> Result<ArrayRef> {
    let nanoseconds: Int64Array = match values.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            let texts = cast(values, &DataType::Utf8View)?;
            let parsed = texts
                .as_string_view()
                .iter()
                .map(|text| text.map(parse_duration).transpose());
            parsed
                .collect::<Result<_, _>>()
                .map_err(|error| DataFusionError::External(error.into()))?
        }
        DataType::Interval(_) => {
            let intervals = cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary(|interval| {
                if interval.months != 0 {
                    return exec_err!("a month or a year has no fixed length\n  help: write the interval in days");
                }
                let total = i64::from(interval.days).checked_mul(DAY).and_then(|days| days.checked_add(interval.nanoseconds));
                total.ok_or_else(|| exec_datafusion_err!("the interval is out of range for bigint nanoseconds"))
            })?
        }
        DataType::Duration(_) => {
            return cast(
                &cast(values, &DataType::Duration(TimeUnit::Nanosecond))?,
                &DataType::Int64,
            );
        }
        _ => return cast(values, &DataType::Int64),
    };
    Ok(Arc::new(nanoseconds))
}

fn to_text(values: &ArrayRef) -> Result<StringViewArray> {
    if values.data_type().is_floating() {
        let text = |ns: f64| match ns.is_finite() {
            true => tine_schema::format_duration(ns.round() as i128),
            false => ns.to_string(),
        };
        return Ok(doubles(values)?.iter().map(|ns| ns.map(text)).collect());
    }
    let numbers = if values.data_type().is_numeric() {
        values
    } else {
        &to_nanoseconds(values)?
    };
    let whole = cast(numbers, &DataType::Decimal128(38, 0))?;
    Ok(whole
        .as_primitive::<Decimal128Type>()
        .iter()
        .map(|ns| ns.map(tine_schema::format_duration))
        .collect())
}
