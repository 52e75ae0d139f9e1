//! Pieces of text formats: whole lines, words and exact decimals.

use std::borrow::Cow;

#[inline]
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A decimal number times ten to the `places`, rounded half away from zero, with no float between.
#[inline]
pub fn decimal(text: &[u8], places: u32) -> Option<i64> {
    let (sign, text) = match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    // Nineteen digits fit. Of the rest, only their number and the first of them matter.
    let (mut digits, mut exponent, mut first_dropped) = (0_u64, i64::from(places), None);
    let (mut has_digits, mut is_fraction) = (false, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits < 1_000_000_000_000_000_000 => {
                digits = digits * 10 + u64::from(byte - b'0');
                exponent -= i64::from(is_fraction);
                has_digits = true;
            }
            b'0'..=b'9' => {
                first_dropped.get_or_insert(byte);
                exponent += i64::from(!is_fraction);
            }
            b'.' if !is_fraction => is_fraction = true,
            b'e' | b'E' => {
                exponent += i64::from(str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?);
                break;
            }
            _ => return None,
        }
    }
    let scale = 10_u64.checked_pow(exponent.unsigned_abs().min(99) as u32);
    let scaled = match (exponent, scale) {
        _ if !has_digits => return None,
        _ if digits == 0 => 0,
        (0, _) => digits + u64::from(first_dropped >= Some(b'5')),
        (1.., _) => digits.checked_mul(scale?)?,
        (_, Some(scale)) => digits / scale + u64::from(digits % scale >= scale / 2),
        (_, None) => 0,
    };
    Some(sign * i64::try_from(scaled).ok()?)
}

/// A whole number of up to 18 digits, with or without a minus.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    let add = |sum: i64, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| sum * 10 + i64::from(digit - b'0'))
    };
    let value = digits.iter().try_fold(0, add)?;
    Some(if digits.len() < text.len() {
        -value
    } else {
        value
    })
}

/// What stands before and after the first `separator`.
#[inline]
pub fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// What stands before and after the last `separator`.
#[inline]
pub fn rsplit(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().rposition(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The first word, and what follows it and its spaces.
#[inline]
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(
        text.iter()
            .position(u8::is_ascii_whitespace)
            .unwrap_or(text.len()),
    );
    (word, rest.trim_ascii_start())
}

/// What precedes the last word and its spaces, and that word.
#[inline]
pub fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    let (rest, word) = text.split_at(
        text.iter()
            .rposition(u8::is_ascii_whitespace)
            .map_or(0, |at| at + 1),
    );
    (rest.trim_ascii_end(), word)
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

/// Text has no control characters but white space and escapes.
pub fn is_binary(head: &[u8]) -> bool {
    head.iter()
        .take(4096)
        .any(|&byte| matches!(byte, ..b'\t' | 0x0e..0x1a))
}

pub fn is_json(head: &[u8]) -> bool {
    let mut signs = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (signs.next(), signs.next()),
        (Some(b'{'), _) | (Some(b'['), None | Some(b'{' | b']'))
    )
}

pub fn hexadecimal(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok()
}

#[inline]
pub fn hexadecimal_digits(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

/// What precedes the first NUL.
#[inline]
pub fn before_nul(bytes: &[u8]) -> &[u8] {
    split(bytes, 0).map_or(bytes, |(text, _)| text)
}
