//! Numerics: decimal text, and PostgreSQL's binary form of digits in base 10,000.

use std::fmt::{Display, Write};

use bytes::BufMut;
use datafusion::common::ScalarValue;

use crate::error::Result;
use crate::wire::Body;

const NEGATIVE: u16 = 0x4000;

/// Means and quotients have at least this scale, which the user did not ask for.
const COMPUTED_SCALE: i8 = 9;

/// `unscaled` ÷ 10^`scale`.
pub fn text(unscaled: impl Display, scale: i8) -> String {
    let Ok(decimals @ 1..) = usize::try_from(scale) else {
        return format!("{unscaled}{}", "0".repeat(scale.unsigned_abs().into()));
    };
    let digits = unscaled.to_string();
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let mut text = format!("{sign}{digits:0>width$}", width = decimals + 1);
    text.insert(text.len() - decimals, '.');
    if scale >= COMPUTED_SCALE {
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    text
}

pub fn put_binary(text: &str, out: &mut Vec<u8>) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let group = |digits: &[u8]| {
        digits
            .iter()
            .fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'))
    };
    let mut groups: Vec<_> = whole.as_bytes().rchunks(4).rev().map(group).collect();
    let whole_groups = groups.len() as i16;
    let padded = |digits: &[u8]| group(digits) * 10_u16.pow(4 - digits.len() as u32);
    groups.extend(fraction.as_bytes().chunks(4).map(padded));
    let first = groups.iter().position(|&group| group != 0);
    let end = groups
        .iter()
        .rposition(|&group| group != 0)
        .map_or(0, |last| last + 1);
    let groups = &groups[first.unwrap_or(0)..end];
    out.put_u16(groups.len() as u16);
    out.put_i16(first.map_or(0, |first| whole_groups - 1 - first as i16));
    out.put_u16(if text.starts_with('-') { NEGATIVE } else { 0 });
    out.put_u16(fraction.len() as u16);
    groups.iter().for_each(|&group| out.put_u16(group));
}

pub fn binary_to_text(body: &mut Body) -> Result<String> {
    let (count, weight, sign, scale) = (body.u16()?, body.u16()? as i16, body.u16()?, body.u16()?);
    let mut text = String::from(match sign {
        0 => "0",
        NEGATIVE => "-0",
        0xd000 => return Ok("Infinity".into()),
        0xf000 => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    });
    for _ in 0..count {
        let _ = write!(text, "{:04}", body.u16()?);
    }
    // Zeros are added or dropped until the digits end at the stated scale.
    let missing = 4 * (i64::from(weight) + 1 - i64::from(count)) + i64::from(scale);
    if let Ok(zeros) = usize::try_from(missing) {
        text += &"0".repeat(zeros);
    } else {
        let least = 1 + usize::from(sign == NEGATIVE);
        text.truncate(
            text.len()
                .saturating_sub(missing.unsigned_abs() as usize)
                .max(least),
        );
    }
    Ok(format!("{text}e-{scale}"))
}

/// Exact within 38 digits. Past them, and for NaN and the infinities, it is a double.
pub fn parse(text: &str) -> Option<ScalarValue> {
    let exact = || {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let scale = i32::try_from(fraction.len())
            .ok()?
            .checked_sub(exponent.parse().ok()?)?;
        let unscaled = format!("{whole}{fraction}").parse::<i128>().ok()?;
        let unscaled = unscaled.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs())?)?;
        let scale = scale.max(0) as u32;
        let digits = unscaled
            .unsigned_abs()
            .checked_ilog10()
            .map_or(1, |log| log + 1)
            .max(scale);
        (digits <= 38).then_some(ScalarValue::Decimal128(
            Some(unscaled),
            digits as u8,
            scale as i8,
        ))
    };
    let double = text.parse::<f64>().ok()?;
    Some(exact().unwrap_or(double.into()))
}
