//! Times and intervals as PostgreSQL writes them: in microseconds, and in the ISO style.

use std::io::Write;

use arrow::array::timezone::Tz;
use arrow::datatypes::IntervalMonthDayNano;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub const EPOCH_DAYS: i32 = 10_957;
pub const DAY_MICROS: i64 = 86_400_000_000;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

fn put_two_digits(before: u8, number: u64, out: &mut Vec<u8>) {
    out.extend([
        before,
        b'0' + (number / 10) as u8,
        b'0' + (number % 10) as u8,
    ]);
}

pub fn put_date(days: i64, out: &mut Vec<u8>) {
    let Some(date) = i32::try_from(days)
        .ok()
        .and_then(NaiveDate::from_epoch_days)
    else {
        return out.extend(if days < 0 { "-infinity" } else { "infinity" }.bytes());
    };
    let _ = write!(out, "{:04}", date.year());
    put_two_digits(b'-', date.month().into(), out);
    put_two_digits(b'-', date.day().into(), out);
}

/// Hours may pass 24, as they do in an interval.
pub fn put_clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    let _ = write!(out, "{:02}", seconds / 3600);
    put_two_digits(b':', seconds / 60 % 60, out);
    put_two_digits(b':', seconds % 60, out);
    if fraction > 0 {
        let _ = write!(out, ".{fraction:06}");
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub fn put_timestamp(micros: i64, zone: Option<Tz>, out: &mut Vec<u8>) {
    let Some(utc) = DateTime::from_timestamp_micros(micros) else {
        return put_date(micros, out);
    };
    let east = zone.map(|zone| {
        zone.offset_from_utc_datetime(&utc.naive_utc())
            .fix()
            .local_minus_utc()
    });
    let local = micros + i64::from(east.unwrap_or(0)) * 1_000_000;
    put_date(local.div_euclid(DAY_MICROS), out);
    out.push(b' ');
    put_clock(local.rem_euclid(DAY_MICROS) as u64, out);
    if let Some(east) = east {
        let seconds = u64::from(east.unsigned_abs());
        put_two_digits(if east < 0 { b'-' } else { b'+' }, seconds / 3600, out);
        if seconds % 3600 > 0 {
            put_two_digits(b':', seconds / 60 % 60, out);
        }
        if seconds % 60 > 0 {
            put_two_digits(b':', seconds % 60, out);
        }
    }
}

/// As in `1 year 2 mons -3 days +04:05:06.5`.
pub fn put_interval(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    let (start, mut after_negative) = (out.len(), false);
    let mut put_sign = |negative: bool, out: &mut Vec<u8>| {
        out.extend((out.len() > start).then_some(b' '));
        out.extend(if negative {
            Some(b'-')
        } else {
            after_negative.then_some(b'+')
        });
        after_negative = negative;
    };
    for (count, unit) in [
        (interval.months / 12, "year"),
        (interval.months % 12, "mon"),
        (interval.days, "day"),
    ] {
        if count != 0 {
            put_sign(count < 0, out);
            let _ = write!(
                out,
                "{} {unit}{}",
                count.unsigned_abs(),
                if count == 1 { "" } else { "s" }
            );
        }
    }
    let micros = interval.nanoseconds / 1000;
    if micros != 0 || out.len() == start {
        put_sign(micros < 0, out);
        put_clock(micros.unsigned_abs(), out);
    }
}

/// Arrow reads neither `1 day 02:03:04` nor psycopg's `1 day, 2:03:04`, so a clock becomes units.
pub fn clock_as_units(interval: &str) -> String {
    let words = interval.split([' ', ',']).filter(|word| !word.is_empty());
    let words = words.map(|word| {
        let sign = if word.starts_with('-') { "-" } else { "" };
        let parts = word.trim_start_matches(['-', '+']).split(':');
        let units = parts.zip(["hours", "minutes", "seconds"]);
        match word.contains(':') {
            true => units
                .map(|(count, unit)| format!("{sign}{count} {unit} "))
                .collect(),
            false => format!("{word} "),
        }
    });
    words.collect::<String>().trim_end().to_owned()
}
