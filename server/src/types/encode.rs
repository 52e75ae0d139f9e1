//! Writes the values of a column in PostgreSQL's text or binary form.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::json::writer::{EncoderOptions, make_encoder};
use bytes::BufMut;
use postgres_types::Type;

use super::time::{self, EPOCH_DAYS, EPOCH_MICROS};
use super::{element, numeric, to_arrow};
use crate::error::Result;
use crate::wire::put_sized;

type Put = Box<dyn Fn(usize, &mut Vec<u8>)>;

pub struct Encoder {
    nulls: Option<NullBuffer>,
    put: Put,
}

pub fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(values, to, &options)?)
}

/// Writes the values with `put`, once they are of type `T`.
fn each<T: ArrowPrimitiveType>(
    values: &dyn Array,
    put: impl Fn(T::Native, &mut Vec<u8>) + 'static,
) -> Result<Put> {
    let values = cast(values, &T::DATA_TYPE)?
        .as_primitive::<T>()
        .values()
        .clone();
    Ok(Box::new(move |row, out| put(values[row], out)))
}

impl Encoder {
    /// The values are cast to `ty` if they are of another type.
    pub fn new(values: &ArrayRef, ty: &Type, binary: bool, zone: Tz) -> Result<Self> {
        let put = match (ty.clone(), binary) {
            _ if let Some(element) = element(ty) => arrays(values, element, binary, zone)?,
            (Type::BOOL, _) => {
                let values = cast(values, &DataType::Boolean)?.as_boolean().clone();
                let letters = if binary { [0, 1] } else { *b"ft" };
                Box::new(move |row, out: &mut Vec<u8>| {
                    out.push(letters[usize::from(values.value(row))])
                })
            }
            (Type::INT2, true) => {
                each::<Int16Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::INT4, true) => {
                each::<Int32Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::INT8, true) => {
                each::<Int64Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::OID, true) => {
                each::<UInt32Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::INT2 | Type::INT4 | Type::INT8 | Type::OID, false) => {
                each::<Int64Type>(values, |value, out| {
                    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
                })?
            }
            (Type::FLOAT4, true) => {
                each::<Float32Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::FLOAT8, true) => {
                each::<Float64Type>(values, |value, out| out.extend(value.to_be_bytes()))?
            }
            (Type::FLOAT4, false) => {
                each::<Float32Type>(values, |value, out| put_float(value, 1e6, out))?
            }
            (Type::FLOAT8, false) => {
                each::<Float64Type>(values, |value, out| put_float(value, 1e15, out))?
            }
            (Type::NUMERIC, _) => numerics(values, binary)?,
            (Type::BYTEA, _) => {
                let values = cast(values, &DataType::BinaryView)?
                    .as_binary_view()
                    .clone();
                Box::new(move |row, out: &mut Vec<u8>| put_bytes(values.value(row), binary, out))
            }
            (Type::DATE, true) => each::<Date32Type>(values, |days, out| {
                out.put_i32(days.saturating_sub(EPOCH_DAYS))
            })?,
            (Type::DATE, false) => {
                each::<Date32Type>(values, |days, out| time::put_date(days.into(), out))?
            }
            (Type::TIME, true) => {
                each::<Time64MicrosecondType>(values, |micros, out| out.put_i64(micros))?
            }
            (Type::TIME, false) => each::<Time64MicrosecondType>(values, |micros, out| {
                time::put_clock(micros as u64, out)
            })?,
            (Type::TIMESTAMP, _) => timestamps(values, binary, None)?,
            (Type::TIMESTAMPTZ, _) => timestamps(values, binary, Some(zone))?,
            (Type::INTERVAL, true) => each::<IntervalMonthDayNanoType>(values, |interval, out| {
                out.put_i64(interval.nanoseconds / 1000);
                out.put_i32(interval.days);
                out.put_i32(interval.months);
            })?,
            (Type::INTERVAL, false) => {
                each::<IntervalMonthDayNanoType>(values, time::put_interval)?
            }
            _ => texts(values)?,
        };
        let nulls = values
            .logical_nulls()
            .filter(|nulls| nulls.null_count() > 0);
        Ok(Self { nulls, put })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// A value that is not NULL.
    #[inline]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        (self.put)(row, out);
    }

    /// A value after its length, which is -1 for NULL.
    #[inline]
    pub fn put_sized(&self, row: usize, out: &mut Vec<u8>) {
        match self.is_null(row) {
            true => out.extend([0xff; 4]),
            false => put_sized(out, 0, |out| self.put(row, out)),
        }
    }
}

/// The fewest digits that read back as the same number, with an exponent from `large` up.
fn put_float(value: impl Into<f64> + Copy + Display + LowerExp, large: f64, out: &mut Vec<u8>) {
    let double: f64 = value.into();
    let _ = if double.is_infinite() {
        write!(out, "{}Infinity", if double < 0.0 { "-" } else { "" })
    } else if double == 0.0 || double.is_nan() || (1e-4..large).contains(&double.abs()) {
        write!(out, "{value}")
    } else {
        let text = format!("{value:e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        write!(out, "{digits}e{:+03}", exponent.parse().unwrap_or(0))
    };
}

fn put_bytes(bytes: &[u8], binary: bool, out: &mut Vec<u8>) {
    if binary {
        return out.extend_from_slice(bytes);
    }
    out.extend(b"\\x");
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]));
}

fn numerics(values: &ArrayRef, binary: bool) -> Result<Put> {
    let put = move |text: String, out: &mut Vec<u8>| match binary {
        true => numeric::put_binary(&text, out),
        false => out.extend_from_slice(text.as_bytes()),
    };
    let scale = match *values.data_type() {
        DataType::Decimal128(_, scale) => {
            let values = values.as_primitive::<Decimal128Type>().clone();
            return Ok(Box::new(move |row, out| {
                put(numeric::text(values.value(row), scale), out)
            }));
        }
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal256(_, scale) => scale,
        _ if values.data_type().is_integer() => 0,
        _ => 16,
    };
    let values = cast(values, &DataType::Decimal256(76, scale))?;
    let values = values.as_primitive::<Decimal256Type>().clone();
    Ok(Box::new(move |row, out| {
        put(numeric::text(values.value(row), scale), out)
    }))
}

fn timestamps(values: &ArrayRef, binary: bool, zone: Option<Tz>) -> Result<Put> {
    let (values, per_micro) = match values.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => (Arc::clone(values), 1000),
        DataType::Timestamp(_, own) => (
            cast(
                values,
                &DataType::Timestamp(TimeUnit::Microsecond, own.clone()),
            )?,
            1,
        ),
        _ => (
            cast(values, &DataType::Timestamp(TimeUnit::Microsecond, None))?,
            1,
        ),
    };
    let ticks = cast(&values, &DataType::Int64)?;
    let micros = match per_micro {
        1 => ticks.as_primitive::<Int64Type>().clone(),
        _ => ticks
            .as_primitive::<Int64Type>()
            .unary(|nanos| nanos.div_euclid(1000)),
    };
    match binary {
        true => each::<Int64Type>(&micros, |micros, out| {
            out.extend(micros.saturating_sub(EPOCH_MICROS).to_be_bytes())
        }),
        false => each::<Int64Type>(&micros, move |micros, out| {
            time::put_timestamp(micros, zone, out)
        }),
    }
}

fn texts(values: &ArrayRef) -> Result<Put> {
    if values.data_type().is_nested() {
        let field = Arc::new(Field::new("", values.data_type().clone(), true));
        let options = EncoderOptions::default().with_explicit_nulls(true);
        let mut encoder = make_encoder(&field, values, &options)?;
        let json = (0..values.len()).map(|row| {
            let mut text = Vec::new();
            if !encoder.is_null(row) {
                encoder.encode(row, &mut text);
            }
            String::from_utf8(text).ok()
        });
        return texts(&(Arc::new(json.collect::<StringArray>()) as ArrayRef));
    }
    let values = cast(values, &DataType::Utf8View)?.as_string_view().clone();
    Ok(Box::new(move |row, out| {
        out.extend_from_slice(values.value(row).as_bytes())
    }))
}

fn arrays(values: &ArrayRef, element: &Type, binary: bool, zone: Tz) -> Result<Put> {
    let item = match values.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Arc::clone(item)
        }
        _ => Arc::new(Field::new_list_field(to_arrow(element), true)),
    };
    let lists = cast(values, &DataType::List(item))?;
    let lists = lists.as_list::<i32>();
    // A slice of a list array keeps all the items, which need no encoder.
    let offsets = lists.offsets().clone();
    let first = offsets[0] as usize;
    let used = lists
        .values()
        .slice(first, offsets[lists.len()] as usize - first);
    let (items, oid) = (Encoder::new(&used, element, binary, zone)?, element.oid());
    Ok(Box::new(move |row, out| {
        let range = offsets[row] as usize - first..offsets[row + 1] as usize - first;
        match binary {
            true => put_binary_array(&items, range, oid, out),
            false => put_text_array(&items, range, out),
        }
    }))
}

fn put_binary_array(items: &Encoder, range: Range<usize>, oid: u32, out: &mut Vec<u8>) {
    out.put_u32((!range.is_empty()).into());
    out.put_u32(range.clone().any(|item| items.is_null(item)).into());
    out.put_u32(oid);
    if !range.is_empty() {
        out.put_u32(range.len() as u32);
        out.put_u32(1);
    }
    range.for_each(|item| items.put_sized(item, out));
}

fn put_text_array(items: &Encoder, range: Range<usize>, out: &mut Vec<u8>) {
    out.push(b'{');
    for item in range.clone() {
        out.extend((item > range.start).then_some(b','));
        if items.is_null(item) {
            out.extend(b"NULL");
            continue;
        }
        let start = out.len();
        items.put(item, out);
        let text = &out[start..];
        let is_special = |byte: &u8| b"{},\"\\ \t\n\r\x0b\x0c".contains(byte);
        if text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special) {
            let text = out.split_off(start);
            out.push(b'"');
            for byte in text {
                out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                out.push(byte);
            }
            out.push(b'"');
        }
    }
    out.push(b'}');
}
