//! What a user can say of a table, where its content does not tell.

use std::str::FromStr;

use super::cells::Decimal;

#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    pub time_column: Option<String>,
    pub time_unit: Option<Unit>,
    /// A `strftime` pattern.
    pub time_format: Option<String>,
    pub duration_column: Option<String>,
    pub duration_unit: Option<Unit>,
    pub decimal: Option<Decimal>,
    pub delimiter: Option<u8>,
}

/// A unit of time, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit(pub(super) i64);

const SECOND: i64 = 1_000_000_000;

/// The first name of each is the one to show.
const UNITS: [(i64, &str); 7] = [
    (1, "ns nsec nsecs nano nanos nanosecond nanoseconds"),
    (
        1_000,
        "us µs μs usec usecs micro micros microsecond microseconds",
    ),
    (
        1_000_000,
        "ms msec msecs milli millis millisecond milliseconds",
    ),
    (SECOND, "s sec secs second seconds"),
    (60 * SECOND, "min mins minute minutes"),
    (3600 * SECOND, "h hr hrs hour hours"),
    (86_400 * SECOND, "d day days"),
];

impl Unit {
    pub(super) fn name(self) -> &'static str {
        let names = UNITS
            .iter()
            .find(|unit| unit.0 == self.0)
            .map_or("", |unit| unit.1);
        names.split(' ').next().unwrap_or_default()
    }
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = UNITS.iter().find(|unit| {
            unit.1
                .split(' ')
                .any(|name| name.eq_ignore_ascii_case(text))
        });
        found
            .map(|unit| Self(unit.0))
            .ok_or("the units are ns, us, ms, s, min, h and d")
    }
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("it is point or comma"),
        }
    }
}
