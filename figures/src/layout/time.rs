//! The time axis. Times become floats only as distances from an origin near them.

use arrow::temporal_conversions::timestamp_ns_to_datetime;

use super::axis::{Axis, Scale};
use super::units::{self, Unit};
use crate::Options;
use crate::scene::Rect;

/// September 2001. No clock that counts from a boot or a program's start gets this far.
const EARLIEST_WALL_CLOCK: i64 = 1_000_000_000_000_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Timeline {
    origin: i64,
    start: i64,
    end: i64,
    is_wall_clock: bool,
}

impl Timeline {
    /// Counts from zero where that keeps the labels short, else from a round time near `start`.
    pub fn new(start: i64, end: i64, is_timestamp: bool) -> Self {
        let is_wall_clock = is_timestamp || start >= EARLIEST_WALL_CLOCK;
        let span = end.abs_diff(start);
        let is_near_zero = start.unsigned_abs() / 100 <= span.max(100);
        if is_near_zero && (!is_wall_clock || start < EARLIEST_WALL_CLOCK / 1000) {
            let start = if start > 0 && start.unsigned_abs() < span / 50 {
                0
            } else {
                start
            };
            return Self {
                origin: 0,
                start,
                end,
                is_wall_clock: false,
            };
        }
        let place = 10_i64.pow((span / 50).max(1).ilog10().min(9));
        let origin = start.saturating_sub(start.rem_euclid(place));
        Self {
            origin,
            start: origin,
            end,
            is_wall_clock,
        }
    }

    /// The time that the options ask for, else that of the rows. A view's is kept exactly.
    pub fn shown(options: &Options, start: i64, end: i64, is_timestamp: bool) -> Self {
        let start = options.start_ts.unwrap_or(start);
        let end = options.end_ts.unwrap_or(end).max(start);
        let own = Self::new(start, end, is_timestamp);
        let Some(view) = &options.view else {
            return own;
        };
        // Past this many lengths of the window, a label would be mostly digits that never change.
        let is_near = |origin: &i64| origin.abs_diff(start) / 1_000_000 <= end.abs_diff(start);
        let origin = view.origin.map(|origin| origin.0).filter(is_near);
        let is_wall_clock = is_timestamp || start >= EARLIEST_WALL_CLOCK;
        match origin {
            Some(origin) => Self {
                origin,
                start,
                end,
                is_wall_clock,
            },
            None => Self { start, ..own },
        }
    }

    /// The time as a value on [`Self::axis`].
    pub fn offset(&self, ts: impl Into<i128>) -> f64 {
        (ts.into() - i128::from(self.origin)) as f64
    }

    pub fn axis(&self, plot: Rect) -> Axis {
        self.scale().horizontal(plot)
    }

    pub fn downward_axis(&self, top: f64, bottom: f64) -> Axis {
        self.scale().vertical(bottom, top)
    }

    fn scale(&self) -> Scale {
        let padding = if self.start == self.end { 1.0 } else { 0.0 };
        let (low, high) = (
            self.offset(self.start) - padding,
            self.offset(self.end) + padding,
        );
        Scale {
            span: Some((self.start, self.end)),
            ..Scale::new(low, high, Unit::Nanoseconds, false).whole()
        }
    }

    pub fn caption(&self) -> String {
        match self.origin {
            0 => "time".into(),
            origin => format!("time since {}", instant(origin, self.is_wall_clock)),
        }
    }

    /// A time as the axis would label it, finely enough to tell pixels apart.
    pub fn write(&self, ts: impl Into<i128>) -> String {
        let place = units::decade(self.end.abs_diff(self.start) as f64) - 3;
        Unit::Nanoseconds.write_to_place(self.offset(ts), place.max(0))
    }
}

/// A time in full.
pub(crate) fn instant(ts: i64, is_timestamp: bool) -> String {
    let is_wall_clock = is_timestamp || ts >= EARLIEST_WALL_CLOCK;
    match timestamp_ns_to_datetime(ts).filter(|_| is_wall_clock) {
        Some(time) => format!("{time} UTC"),
        None if ts.unsigned_abs() < 1_000_000_000 => Unit::Nanoseconds.write(ts as f64, 9),
        None => {
            let (sign, ns) = (if ts < 0 { "−" } else { "" }, ts.unsigned_abs());
            let seconds = format!("{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000);
            format!(
                "{sign}{} s",
                seconds.trim_end_matches('0').trim_end_matches('.')
            )
        }
    }
}
