//! Reads a parameter or a copied value from PostgreSQL's text or binary form.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::{parse_interval_month_day_nano, string_to_datetime};
use arrow::datatypes::DataType;
use bytes::Bytes;
use chrono::{DateTime, NaiveDateTime};
use datafusion::common::ScalarValue;
use postgres_types::Type;
use tine_engine::ErrorKind;
use tine_engine::array_items;
use tine_engine::postgres::parse_switch;
use tine_schema::parse_duration;

use super::time::{EPOCH_DAYS, EPOCH_MICROS, clock_as_units};
use super::{element, numeric, sql_name, to_arrow};
use crate::error::{Error, Result, code};
use crate::wire::{Body, utf8};

pub fn decode(value: Option<Bytes>, ty: &Type, binary: bool, zone: Tz) -> Result<ScalarValue> {
    let Some(bytes) = value else {
        return Ok(ScalarValue::try_new_null(&to_arrow(ty))?);
    };
    if !binary {
        return from_text(utf8(&bytes)?, ty, zone);
    }
    let mut body = Body(bytes);
    let value = from_binary(&mut body, ty, zone).and_then(|value| body.end().map(|()| value));
    value.map_err(|error| match error.code {
        code::PROTOCOL_VIOLATION => Error::new(
            code::BAD_BINARY,
            format!("incorrect binary data format for type {}", sql_name(ty)),
        ),
        _ => error,
    })
}

/// An argument of `EXECUTE`, as the parameter that it stands for.
pub fn convert(value: ScalarValue, ty: &Type, zone: Tz) -> Result<ScalarValue> {
    match (value.try_as_str(), &value) {
        (Some(Some(text)), _) => from_text(text, ty, zone),
        (_, ScalarValue::Float64(Some(double))) if to_arrow(ty).is_integer() => {
            Ok(ScalarValue::from(double.round()).cast_to(&to_arrow(ty))?)
        }
        _ => Ok(value.cast_to(&to_arrow(ty))?),
    }
}

fn out_of_range(ty: &Type) -> Error {
    let message = format!("the value is out of range for type {}", sql_name(ty));
    Error::new(ErrorKind::OutOfRange.sqlstate(), message)
}

/// Times before 1678 or after 2262, such as a client's least and greatest, keep microseconds.
fn timestamp(time: NaiveDateTime, ty: &Type) -> ScalarValue {
    let (time, zone) = (
        time.and_utc(),
        (*ty == Type::TIMESTAMPTZ).then(|| "UTC".into()),
    );
    match time.timestamp_nanos_opt() {
        Some(nanos) => ScalarValue::TimestampNanosecond(Some(nanos), zone),
        None => ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), zone),
    }
}

fn list(items: Vec<ScalarValue>, element: &Type) -> Result<ScalarValue> {
    let item_type = to_arrow(element);
    let items = items.iter().map(|item| item.cast_to(&item_type));
    let items = items.collect::<Result<Vec<_>, _>>()?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(
        &items, &item_type,
    )))
}

fn from_binary(body: &mut Body, ty: &Type, zone: Tz) -> Result<ScalarValue> {
    let nanos = |micros: i64| micros.checked_mul(1000).ok_or_else(|| out_of_range(ty));
    if let Some(element) = element(ty) {
        let (dimensions, _has_nulls, oid) = (body.i32()?, body.i32()?, body.i32()?);
        let (count, _lower_bound) = match dimensions {
            0 => (0, 0),
            1 => (body.i32()?, body.i32()?),
            _ => {
                return Err(Error::unsupported(
                    "arrays of several dimensions are not supported",
                ));
            }
        };
        let sent = Type::from_oid(oid as u32).filter(|sent| super::element(sent).is_none());
        let sent = sent.as_ref().unwrap_or(element);
        let items = (0..count).map(|_| decode(body.value()?, sent, true, zone));
        return list(items.collect::<Result<_>>()?, element);
    }
    Ok(match *ty {
        Type::BOOL => (body.u8()? != 0).into(),
        Type::INT2 => (body.u16()? as i16).into(),
        Type::INT4 => body.i32()?.into(),
        Type::OID => i64::from(body.i32()? as u32).into(),
        Type::INT8 => body.i64()?.into(),
        Type::FLOAT4 => f32::from_bits(body.i32()? as u32).into(),
        Type::FLOAT8 => f64::from_bits(body.i64()? as u64).into(),
        Type::NUMERIC => from_text(&numeric::binary_to_text(body)?, ty, zone)?,
        Type::BYTEA => ScalarValue::Binary(Some(std::mem::take(&mut body.0).into())),
        Type::DATE => ScalarValue::Date32(Some(body.i32()?.saturating_add(EPOCH_DAYS))),
        Type::TIME => ScalarValue::Time64Nanosecond(Some(nanos(body.i64()?)?)),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            let time = DateTime::from_timestamp_micros(body.i64()?.saturating_add(EPOCH_MICROS));
            timestamp(time.ok_or_else(|| out_of_range(ty))?.naive_utc(), ty)
        }
        Type::INTERVAL => {
            let (nanos, days, months) = (nanos(body.i64()?)?, body.i32()?, body.i32()?);
            ScalarValue::new_interval_mdn(months, days, nanos)
        }
        Type::UUID => {
            let (high, low) = (body.i64()?, body.i64()?);
            let mut text = format!("{high:016x}{low:016x}");
            [20, 16, 12, 8]
                .into_iter()
                .for_each(|at| text.insert(at, '-'));
            text.into()
        }
        Type::JSONB => {
            let _version = body.u8()?;
            from_binary(body, &Type::TEXT, zone)?
        }
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::CHAR | Type::JSON => {
            utf8(&std::mem::take(&mut body.0))?.into()
        }
        _ => {
            return Err(
                Error::unsupported(format!("type {ty} cannot be sent in binary"))
                    .hint("send it as text"),
            );
        }
    })
}

pub fn from_text(text: &str, ty: &Type, zone: Tz) -> Result<ScalarValue> {
    let (trimmed, wanted) = (text.trim(), to_arrow(ty));
    let duration = || {
        parse_duration(trimmed)
            .ok()
            .filter(|_| trimmed.ends_with(char::is_alphabetic))
    };
    let value = match *ty {
        _ if let Some(element) = element(ty) => match array_items(trimmed) {
            Some(items) => {
                let items = items
                    .into_iter()
                    .map(|item| decode(item.map(Bytes::from), element, false, zone));
                Some(list(items.collect::<Result<_>>()?, element)?)
            }
            None => None,
        },
        Type::BOOL => parse_switch(trimmed).map(Into::into),
        _ if wanted.is_integer() => match trimmed
            .parse::<i128>()
            .ok()
            .or_else(|| duration().map(Into::into))
        {
            Some(whole) => Some(
                match wanted {
                    DataType::Int16 => i16::try_from(whole).map(ScalarValue::from),
                    DataType::Int32 => i32::try_from(whole).map(ScalarValue::from),
                    _ => i64::try_from(whole).map(ScalarValue::from),
                }
                .map_err(|_| out_of_range(ty))?,
            ),
            None => None,
        },
        Type::FLOAT4 => trimmed.parse::<f32>().ok().map(Into::into),
        Type::FLOAT8 => (trimmed.parse::<f64>().ok())
            .or_else(|| duration().map(|nanos| nanos as f64))
            .map(Into::into),
        Type::NUMERIC => {
            numeric::parse(trimmed).or_else(|| numeric::parse(&duration()?.to_string()))
        }
        Type::BYTEA => bytes(text).map(|bytes| ScalarValue::Binary(Some(bytes))),
        Type::TIMESTAMPTZ => string_to_datetime(&zone, trimmed)
            .ok()
            .map(|time| timestamp(time.naive_utc(), ty)),
        // These have no zone, and ignore the one that JDBC adds.
        Type::TIMESTAMP | Type::DATE | Type::TIME => {
            let zone_start = trimmed
                .rfind(['+', '-', 'Z'])
                .filter(|&at| at > 9 || *ty == Type::TIME);
            let local = trimmed[..zone_start.unwrap_or(trimmed.len())].trim_end();
            match *ty {
                Type::TIMESTAMP => string_to_datetime(&chrono::Utc, local)
                    .ok()
                    .map(|time| timestamp(time.naive_utc(), ty)),
                _ => ScalarValue::try_from_string(local.into(), &wanted).ok(),
            }
        }
        Type::INTERVAL => (parse_interval_month_day_nano(&clock_as_units(trimmed)).ok())
            .map(|interval| ScalarValue::IntervalMonthDayNano(Some(interval)))
            .or_else(|| Some(ScalarValue::new_interval_mdn(0, 0, duration()?))),
        _ => Some(text.into()),
    };
    value.ok_or_else(|| {
        let code = if wanted.is_temporal() {
            ErrorKind::InvalidTime.sqlstate()
        } else {
            code::BAD_TEXT
        };
        let shown = &text[..text.floor_char_boundary(200)];
        Error::new(
            code,
            format!(
                "invalid input syntax for type {}: \"{shown}\"",
                sql_name(ty)
            ),
        )
    })
}

/// `\x4142`, or text in which a backslash comes before itself or three octal digits.
fn bytes(text: &str) -> Option<Vec<u8>> {
    let number =
        |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    if let Some(hex) = text.strip_prefix("\\x") {
        let (pairs, []) = hex.as_bytes().as_chunks::<2>() else {
            return None;
        };
        return pairs.iter().map(|pair| number(pair, 16)).collect();
    }
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', ..] => (number(rest.get(1..4)?, 8)?, 4),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    Some(bytes)
}
