//! Reads the usual spelling of an ISO 8601 time faster than a general parser can.

use chrono::NaiveDate;

/// `YYYY-MM-DD hh:mm:ss`, with a `T` or a space, any fraction, and `Z` or no zone.
#[inline]
pub fn usual_time(text: &[u8]) -> Option<i64> {
    let (fixed, rest) = text
        .strip_suffix(b"Z")
        .unwrap_or(text)
        .split_first_chunk::<19>()?;
    let [
        _,
        _,
        _,
        _,
        b'-',
        _,
        _,
        b'-',
        _,
        _,
        b'T' | b' ',
        _,
        _,
        b':',
        _,
        _,
        b':',
        _,
        _,
    ] = fixed
    else {
        return None;
    };
    let digits = |text: &[u8]| {
        text.iter().try_fold(0, |sum, digit| {
            digit
                .is_ascii_digit()
                .then(|| sum * 10 + u32::from(digit - b'0'))
        })
    };
    let pair = |at: usize| digits(&fixed[at..at + 2]);
    let nanoseconds = match rest {
        [] => 0,
        [b'.', fraction @ ..] if (1..=9).contains(&fraction.len()) => {
            digits(fraction)? * 10_u32.pow(9 - fraction.len() as u32)
        }
        _ => return None,
    };
    let day = NaiveDate::from_ymd_opt(digits(&fixed[..4])? as i32, pair(5)?, pair(8)?)?;
    day.and_hms_nano_opt(pair(11)?, pair(14)?, pair(17)?, nanoseconds)?
        .and_utc()
        .timestamp_nanos_opt()
}
