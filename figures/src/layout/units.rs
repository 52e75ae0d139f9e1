//! Numbers as text, with a unit and an SI prefix.

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unit {
    Nanoseconds,
    /// A share of 1, shown in percent.
    Share,
    /// Any other; empty for a bare number.
    Named(String),
}

/// A multiple of a unit in which to write numbers.
pub(crate) struct Multiple {
    pub size: f64,
    suffix: String,
}

impl Multiple {
    /// Writes a number of these multiples, without trailing zeros.
    pub fn write(&self, number: f64, decimals: i32) -> String {
        let digits = format!("{:.*}", decimals.max(0) as usize, number.abs());
        let digits = match digits.contains('.') {
            true => digits.trim_end_matches('0').trim_end_matches('.'),
            false => &digits,
        };
        match (digits, self.suffix.as_str()) {
            ("0", "%") => "0%".into(),
            ("0", _) => "0".into(),
            (_, suffix) => format!("{}{digits}{suffix}", if number < 0.0 { "−" } else { "" }),
        }
    }
}

impl Unit {
    pub const NONE: Self = Self::Named(String::new());

    /// The unit that the user gave, else what the column suggests.
    pub fn new(given: Option<&str>, is_duration: bool) -> Self {
        match given {
            Some("ns") => Self::Nanoseconds,
            Some("%") => Self::Share,
            None if is_duration => Self::Nanoseconds,
            name => Self::Named(super::text::fit(name.unwrap_or(""), 1.0, 6.0)),
        }
    }

    /// The power of ten that suits numbers of this size.
    fn decimal_multiple(&self, magnitude: f64) -> Multiple {
        const PREFIXES: [&str; 11] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E"];
        let thousands = if magnitude > 0.0 {
            decade(magnitude).div_euclid(3)
        } else {
            0
        };
        let scientific = |name: &str| (3 * thousands, format!("e{}{name}", 3 * thousands));
        let (exponent, suffix) = match self {
            Self::Share if (-4..4).contains(&thousands) => (-2, "%".into()),
            Self::Share => scientific(""),
            Self::Nanoseconds if !(-2..7).contains(&thousands) => scientific(" ns"),
            Self::Nanoseconds => {
                let thousands = thousands.clamp(0, 3);
                (
                    3 * thousands,
                    [" ns", " µs", " ms", " s"][thousands as usize].into(),
                )
            }
            Self::Named(name) => {
                let space = if name.is_empty() { "" } else { " " };
                // "5 kB" and "5 kHz" read well, but not "5 krequests" or "5 kms".
                let takes_prefix = ["B", "b", "bit", "Hz", "W", "J", "V", "A", "FLOP"]
                    .contains(&name.trim_end_matches("/s"));
                let plain = if takes_prefix { 1e-2..1e3 } else { 1e-3..1e4 };
                match PREFIXES.get((thousands + 4) as usize) {
                    _ if plain.contains(&magnitude) => (0, format!("{space}{name}")),
                    Some(prefix) if takes_prefix => (3 * thousands, format!(" {prefix}{name}")),
                    Some(prefix) => (3 * thousands, format!("{prefix}{space}{name}")),
                    None => scientific(&format!("{space}{name}")),
                }
            }
        };
        Multiple {
            size: 10_f64.powi(exponent),
            suffix,
        }
    }

    /// The multiple for the ticks of an axis that reaches this far.
    pub fn tick_multiple(&self, magnitude: f64) -> Multiple {
        let long = [(86_400e9, " d"), (3_600e9, " h"), (60e9, " min")];
        match long
            .iter()
            .find(|(size, _)| (5.0 * size..1e19).contains(&magnitude))
        {
            Some(&(size, suffix)) if *self == Self::Nanoseconds => Multiple {
                size,
                suffix: suffix.into(),
            },
            _ => self.decimal_multiple(magnitude),
        }
    }

    /// Rounds to so many significant digits, halves away from zero.
    pub fn write(&self, value: f64, digits: i32) -> String {
        let nudged = value * (1.0 + 4.0 * f64::EPSILON);
        let rounded = format!("{nudged:.*e}", digits.clamp(1, 15) as usize - 1);
        let rounded: f64 = rounded.parse().unwrap_or(value);
        let multiple = self.decimal_multiple(rounded.abs());
        let number = rounded / multiple.size;
        multiple.write(number, digits.min(15) - 1 - decade(number))
    }

    /// Rounds to a multiple of `10^place`.
    pub fn write_to_place(&self, value: f64, place: i32) -> String {
        self.write(value, decade(value) - place + 1)
    }
}

/// The place of the first digit: 2 for 100 to 999, and 0 for zero.
pub(crate) fn decade(value: f64) -> i32 {
    let scientific = format!("{value:.14e}");
    scientific
        .split_once('e')
        .and_then(|(_, exponent)| exponent.parse().ok())
        .unwrap_or(0)
}

/// 1, 2 and 5 times the powers of ten, as (digit, exponent), from the first that reaches `least`.
pub(crate) fn round_steps(least: f64) -> impl Iterator<Item = (i64, i32)> {
    let steps = (decade(least)..308).flat_map(|exponent| [1, 2, 5].map(|digit| (digit, exponent)));
    steps.skip_while(move |&(digit, exponent)| {
        digit as f64 * 10_f64.powi(exponent) < least * (1.0 - 1e-9)
    })
}

/// `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 row`, `2 rows`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_the_prefix_that_suits_their_unit() {
        for (unit, value, text) in [
            ("ns", 671_333.0, "671 µs"),
            ("ns", 999_500.0, "1 ms"),
            ("ns", 1_005.0, "1.01 µs"),
            ("ns", 7.2e12, "7200 s"),
            ("%", 0.71309, "71.3%"),
            ("B/s", 1.75e9, "1.75 GB/s"),
            ("req/s", 25_000.0, "25k req/s"),
            ("", -1234.0, "−1230"),
            ("", 0.007, "0.007"),
            ("", 2.5e-6, "2.5µ"),
            ("", 1e200, "100e198"),
            ("", 0.0, "0"),
        ] {
            assert_eq!(Unit::new(Some(unit), false).write(value, 3), text);
        }
    }
}
