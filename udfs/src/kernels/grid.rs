//! `resample` and `periods`: streams set against a regular grid.

use tine_schema::FINE_PER_NANOSECOND as FINE;

use super::{Kernel, OutOfRange, Outcome, Output, Series, elapsed};

/// Writes `ts`, and the mean, least and greatest value, for each step that the series touches.
/// Steps start at multiples of `step`.
pub struct Resample {
    step: i64,
    cell: Option<Cell>,
    next: usize,
}

struct Cell {
    start: i64,
    area: f64,
    covered: f64,
    min: f64,
    max: f64,
}

impl Cell {
    fn at(start: i64) -> Self {
        Self {
            start,
            area: 0.0,
            covered: 0.0,
            min: f64::NAN,
            max: f64::NEG_INFINITY,
        }
    }

    /// As in SQL, NaN is the greatest value.
    #[inline]
    fn include(&mut self, value: f64) {
        self.min = self.min.min(value);
        if value > self.max || value.is_nan() {
            self.max = value;
        }
    }

    /// Takes in the leading samples that give way to another before `end`, and returns how many.
    /// It stops at a tie or a NaN, so that its loop is short.
    fn include_whole(&mut self, ts: &[i64], values: &[f64], end: i64) -> usize {
        let (mut rows, mut area, mut min, mut max) =
            (0, self.area, f64::INFINITY, f64::NEG_INFINITY);
        for (step, &value) in ts.windows(2).zip(values) {
            if step[1] >= end || step[1] == step[0] || value.is_nan() {
                break;
            }
            area += value * (step[1] - step[0]) as f64;
            min = if value < min { value } else { min };
            max = if value > max { value } else { max };
            rows += 1;
        }
        if rows > 0 {
            (self.area, self.covered) = (area, self.covered + elapsed(ts[0], ts[rows]));
            self.include(min);
            self.include(max);
        }
        rows
    }

    fn write(&self, out: &mut Output) {
        let only_the_last_sample = self.covered == 0.0;
        let mean = if only_the_last_sample {
            self.max
        } else {
            self.area / self.covered
        };
        out.push_sample(self.start, mean);
        out.floats[1].push(self.min);
        out.floats[2].push(self.max);
    }
}

impl Resample {
    pub fn new(step: i64) -> Self {
        Self {
            step,
            cell: None,
            next: 0,
        }
    }
}

impl Kernel for Resample {
    fn advance(&mut self, series: &mut Series, out: &mut Output) -> Outcome {
        while let Some(&ts) = series.ts.get(self.next) {
            let cell = match &mut self.cell {
                Some(cell) => cell,
                none => {
                    let start = ts.checked_sub(ts.rem_euclid(self.step));
                    none.insert(Cell::at(start.ok_or(OutOfRange { near_ts: ts })?))
                }
            };
            let cell_end = cell.start.checked_add(self.step);
            if let Some(end) = cell_end.filter(|_| ts >= cell.start) {
                self.next +=
                    cell.include_whole(&series.ts[self.next..], &series.value[self.next..], end);
            }
            let (ts, value) = (series.ts[self.next], series.value[self.next]);
            let Some(&until) = series.ts.get(self.next + 1) else {
                if series.closed {
                    cell.include(value);
                    cell.write(out);
                    self.next += 1;
                }
                break;
            };
            let (from, to) = (ts.max(cell.start), cell_end.map_or(until, |e| e.min(until)));
            if from < to {
                cell.include(value);
                cell.area += value * elapsed(from, to);
                cell.covered += elapsed(from, to);
            }
            self.next += usize::from(to == until);
            if cell_end == Some(to) {
                cell.write(out);
                *cell = Cell::at(to);
                if out.is_full() {
                    break;
                }
            }
        }
        self.next -= series.forget(self.next);
        Ok(())
    }
}

/// Writes `lateness`, `overrun` and `missed` for each run.
///
/// A run serves the period that it starts in. If that one is served already and the next
/// begins sooner than this one began, the run is early for the next.
pub struct Periods {
    /// In steps of 1/[`FINE`] ns, at least one nanosecond.
    period: i128,
    origin: Option<i64>,
    served: i128,
    /// When the period after the served one begins, from the origin.
    next_release: i128,
}

impl Periods {
    pub fn new(period: i128, origin: Option<i64>) -> Self {
        Self {
            period,
            origin,
            served: -1,
            next_release: 0,
        }
    }

    /// When a period begins, to the nearest nanosecond from the origin.
    #[inline]
    fn release(&self, period: i128) -> i128 {
        floor_div(period * self.period + FINE / 2, FINE)
    }
}

/// Most traces are short enough for 64-bit division, which is several times quicker.
#[inline]
fn floor_div(dividend: i128, divisor: i128) -> i128 {
    match (u64::try_from(dividend), u64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
        _ => dividend.div_euclid(divisor),
    }
}

impl Kernel for Periods {
    fn advance(&mut self, series: &mut Series, out: &mut Output) -> Outcome {
        for (&ts, &end) in series.ts.iter().zip(&series.end) {
            let origin = i128::from(*self.origin.get_or_insert(ts));
            let start = i128::from(ts) - origin;
            let mut period = floor_div(start * FINE + FINE / 2 - 1, self.period);
            if period <= self.served {
                let early = self.next_release - start < start - self.release(self.served);
                period = self.served + i128::from(early || self.served < 0);
            }
            let missed = (period - self.served - 1).max(0);
            (self.served, self.next_release) = (period, self.release(period + 1));
            let lateness = start - self.release(period);
            let overrun = (i128::from(end) - origin - self.next_release).max(0);
            for (column, value) in out.integers.iter_mut().zip([lateness, overrun, missed]) {
                column.push(value.try_into().map_err(|_| OutOfRange { near_ts: ts })?);
            }
        }
        let _ = series.forget(series.ts.len());
        Ok(())
    }
}
