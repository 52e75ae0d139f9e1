//! Reduces rows to summaries whose size follows the figure's pixels, not the data.
//!
//! Every [`Summary`] is a fold with a merge, and gives the same result in any order of rows.
//! So each partition of a query is reduced on its own thread, in one pass.

pub(crate) mod bins;
pub(crate) mod busy;
pub(crate) mod fold;
pub(crate) mod grid;
mod pass;
pub(crate) mod period;
pub(crate) mod quantiles;
pub(crate) mod samples;
mod series;

pub(crate) use pass::tally_by_key;
pub(crate) use series::{Reduction, Series};

use crate::input::Row;

pub(crate) trait Summary: Clone + Send + Sync {
    fn add(&mut self, row: Row);
    /// Takes in the summary of rows that came after this one's.
    fn merge(&mut self, later: Self);
}

impl Summary for () {
    fn add(&mut self, _: Row) {}
    fn merge(&mut self, (): Self) {}
}

/// Whether a value has a place on an axis. The bound keeps differences finite.
#[inline]
pub(crate) fn is_drawable(value: f64, log: bool) -> bool {
    value.abs() < 1e300 && (!log || value > 1e-300)
}

/// What is known of every series, however many there are; enough to rank them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    pub rows: u64,
    /// Rows with a `ts`, and the least and the greatest time that they reach.
    pub timed: u64,
    pub start: i64,
    pub end: i64,
    /// Rows with a finite `value`, and the rows with any other.
    pub finite: u64,
    pub not_finite: u64,
    pub not_positive: u64,
    pub sum: f64,
    pub peak: f64,
    /// Rows with a `dur` and no `value`, and their total.
    pub spans: u64,
    pub busy: i128,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            rows: 0,
            timed: 0,
            start: i64::MAX,
            end: i64::MIN,
            finite: 0,
            not_finite: 0,
            not_positive: 0,
            sum: 0.0,
            peak: f64::NEG_INFINITY,
            spans: 0,
            busy: 0,
        }
    }
}

impl Tally {
    pub fn total<'a>(parts: impl IntoIterator<Item = &'a Tally>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.merge(*part));
        total
    }

    pub fn values(&self) -> u64 {
        self.finite + self.not_finite
    }
}

impl Summary for Tally {
    #[inline(always)]
    fn add(&mut self, row: Row) {
        self.rows += 1;
        if let Some(ts) = row.ts {
            self.timed += 1;
            self.start = self.start.min(ts);
            self.end = self.end.max(ts.saturating_add(row.dur.unwrap_or(0)));
        }
        match (row.value, row.dur) {
            (Some(value), _) if is_drawable(value, false) => {
                self.finite += 1;
                self.not_positive += u64::from(!is_drawable(value, true));
                self.sum += value;
                if value > self.peak {
                    self.peak = value;
                }
            }
            (Some(_), _) => self.not_finite += 1,
            (None, Some(dur)) => {
                self.spans += 1;
                self.busy += i128::from(dur);
            }
            (None, None) => {}
        }
    }

    fn merge(&mut self, later: Self) {
        self.rows += later.rows;
        self.timed += later.timed;
        self.start = self.start.min(later.start);
        self.end = self.end.max(later.end);
        self.finite += later.finite;
        self.not_finite += later.not_finite;
        self.not_positive += later.not_positive;
        self.sum += later.sum;
        self.peak = self.peak.max(later.peak);
        self.spans += later.spans;
        self.busy += later.busy;
    }
}

#[cfg(test)]
pub(crate) mod testing {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    pub fn seeded() -> Config {
        Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            cases: 128,
            ..Config::default()
        }
    }

    /// Reduces the rows as partitions of `size` rows each.
    pub fn in_partitions<S: Summary>(empty: &S, rows: &[Row], size: usize) -> S {
        let mut total = empty.clone();
        for partition in rows.chunks(size) {
            let mut summary = empty.clone();
            partition.iter().for_each(|row| summary.add(*row));
            total.merge(summary);
        }
        total
    }
}
