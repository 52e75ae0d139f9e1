//! Durations as text, read and written in decimal so that no nanosecond is lost.

/// The steps of a nanosecond in which [`parse_fine_duration`] counts.
pub const FINE_PER_NANOSECOND: i128 = 1_000_000_000;

const SECOND: i64 = 1_000_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error(
        "'{0}' is not a duration: write a number and one of ns, us, ms, s, min, h, d, such as '10ms'"
    )]
    Malformed(String),
    #[error("the duration '{0}' is longer than the 292 years that a bigint of nanoseconds holds")]
    TooLong(String),
}

/// Reads `10ms`, `45.35 us`, `-1h30min` or bare nanoseconds, rounded to the nearest nanosecond.
pub fn parse_duration(text: &str) -> Result<i64, DurationError> {
    let fine = parse_fine_duration(text)?;
    let rounded = (fine + fine.signum() * FINE_PER_NANOSECOND / 2) / FINE_PER_NANOSECOND;
    i64::try_from(rounded).map_err(|_| DurationError::TooLong(text.to_owned()))
}

/// As [`parse_duration`], but keeps fractions of a nanosecond, which add up over many periods.
pub fn parse_fine_duration(text: &str) -> Result<i128, DurationError> {
    let malformed = || DurationError::Malformed(text.to_owned());
    let trimmed = text.trim();
    let sign = if trimmed.starts_with('-') { -1 } else { 1 };
    let terms = trimmed.strip_prefix(['-', '+']).unwrap_or(trimmed);
    let mut rest = terms;
    let mut total = 0_i128;
    loop {
        let (number, tail) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, tail) = split_while(tail.trim_start(), char::is_alphabetic);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(malformed());
        }
        let unit_ns = if number == terms {
            1
        } else {
            unit_in_nanoseconds(unit).ok_or_else(malformed)?
        };
        total = scale(whole, fraction, i128::from(unit_ns) * FINE_PER_NANOSECOND)
            .and_then(|term| total.checked_add(term))
            .filter(|total| total / FINE_PER_NANOSECOND <= 1 << 63)
            .ok_or_else(|| DurationError::TooLong(text.to_owned()))?;
        rest = tail.trim_start();
        if rest.is_empty() {
            return Ok(sign * total);
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn scale(whole: &str, fraction: &str, unit: i128) -> Option<i128> {
    let value = |digit: u8| i128::from(digit - b'0');
    let whole = whole.bytes().try_fold(0_i128, |sum, digit| {
        sum.checked_mul(10)?.checked_add(value(digit))
    })?;
    let fraction = fraction
        .bytes()
        .rfold(0, |sum, digit| (sum + value(digit) * unit) / 10);
    whole.checked_mul(unit)?.checked_add(fraction)
}

fn unit_in_nanoseconds(unit: &str) -> Option<i64> {
    Some(match unit.to_lowercase().as_str() {
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "microsecond" | "microseconds" => 1_000,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hour" | "hours" => 3_600 * SECOND,
        "d" | "day" | "days" => 86_400 * SECOND,
        _ => return None,
    })
}

/// Writes a duration to three significant digits in the largest unit that fits: `1.25 ms`.
pub fn format_duration(ns: i128) -> String {
    const UNITS: [(&str, i64); 7] = [
        ("ns", 1),
        ("µs", 1_000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("min", 60 * SECOND),
        ("h", 3_600 * SECOND),
        ("d", 86_400 * SECOND),
    ];
    let rounded_hundredths = |unit_ns: i64| {
        let unit_ns = u128::from(unit_ns.unsigned_abs());
        let step = match ns.unsigned_abs() / unit_ns {
            0..10 => 1,
            10..100 => 10,
            _ => 100,
        };
        let scaled = ns.unsigned_abs().saturating_mul(100 / step);
        scaled.saturating_add(unit_ns / 2) / unit_ns * step
    };
    // Rounding may carry into the next unit: 999.9 µs is 1 ms.
    let (unit, unit_ns) = UNITS
        .windows(2)
        .find(|pair| rounded_hundredths(pair[0].1) < (pair[1].1 / pair[0].1 * 100) as u128)
        .map_or(UNITS[6], |pair| pair[0]);
    let hundredths = rounded_hundredths(unit_ns);
    let number = format!("{}.{:02}", hundredths / 100, hundredths % 100);
    let number = number.trim_end_matches('0').trim_end_matches('.');
    format!("{}{number} {unit}", if ns < 0 { "-" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_exactly() {
        for (text, ns) in [
            ("10ms", 10_000_000),
            ("45.35us", 45_350),
            ("1.005 µs", 1_005),
            (" -1h 30min ", -5_400 * SECOND),
            ("1790000000.000000123s", 1_790_000_000_000_000_123),
            (".5 seconds", SECOND / 2),
            ("0.5ns", 1),
            ("-9223372036854775808", i64::MIN),
        ] {
            assert_eq!(parse_duration(text), Ok(ns), "{text}");
        }
        assert_eq!(parse_fine_duration("45.35147us"), Ok(45_351_470_000_000));
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "",
            "ms",
            "1.2.3s",
            "10 parsecs",
            "1s 5",
            "1 2",
            "--1s",
            "1,5ms",
        ] {
            assert_eq!(
                parse_duration(text),
                Err(DurationError::Malformed(text.into()))
            );
        }
        for text in ["9223372036854775808", &format!("{}d", "9".repeat(50))] {
            assert_eq!(
                parse_duration(text),
                Err(DurationError::TooLong(text.into()))
            );
        }
    }

    #[test]
    fn durations_are_written_to_three_digits() {
        for (ns, text) in [
            (0, "0 ns"),
            (100, "100 ns"),
            (1_250_000, "1.25 ms"),
            (-45_351, "-45.4 µs"),
            (999_900, "1 ms"),
            (59_990_000_000, "1 min"),
            (90_000_000_000, "1.5 min"),
            (i64::MAX.into(), "106752 d"),
        ] {
            assert_eq!(format_duration(ns), text);
        }
    }
}
