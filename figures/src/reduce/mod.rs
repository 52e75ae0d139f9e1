//! Reduces rows to summaries whose size follows the figure's pixels, not the data.
//!
//! Every [`Summary`] is a fold with a merge, and gives the same result in any order of rows.
//! So each partition of a query is reduced on its own thread, in one pass.

pub(crate) mod bins;
pub(crate) mod busy;
pub(crate) mod fold;
pub(crate) mod grid;
pub(crate) mod lanes;
mod pass;
pub(crate) mod period;
pub(crate) mod quantiles;
pub(crate) mod samples;
mod series;
mod tally;
pub(crate) mod threads;
pub(crate) mod window;

pub(crate) use pass::{check_key_count, tally_by_key};
pub(crate) use series::{Reduction, Series};
pub(crate) use tally::Tally;

use crate::input::Run;

pub(crate) trait Summary: Clone + Send + Sync {
    /// Takes in some rows, given their tally.
    fn add(&mut self, run: Run, tally: &Tally);
    /// Takes in the summary of rows that came after this one's.
    fn merge(&mut self, later: Self);
}

impl Summary for () {
    fn add(&mut self, _: Run, _: &Tally) {}
    fn merge(&mut self, (): Self) {}
}

/// Whether a value has a place on an axis. The bound keeps differences finite.
#[inline]
pub(crate) fn is_drawable(value: f64, log: bool) -> bool {
    (value.abs() < 1e300) & (!log | (value > 1e-300))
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

    pub fn of_values(values: &[f64]) -> Run<'_> {
        Run {
            len: values.len(),
            value: Some(values),
            ..Run::default()
        }
    }

    pub fn of_intervals<'a>(ts: &'a [i64], dur: Option<&'a [i64]>) -> Run<'a> {
        Run {
            len: ts.len(),
            ts: Some(ts),
            dur,
            ..Run::default()
        }
    }

    /// Reduces the rows as partitions of `size` rows each.
    pub fn in_partitions<S: Summary>(empty: &S, rows: Run, size: usize) -> S {
        let mut total = empty.clone();
        for start in (0..rows.len).step_by(size) {
            let partition = rows.slice(start..rows.len.min(start + size));
            let mut summary = empty.clone();
            for half in [0..partition.len / 2, partition.len / 2..partition.len] {
                let run = partition.slice(half);
                summary.add(run, &Tally::of(run));
            }
            total.merge(summary);
        }
        total
    }
}
