//! Keeps the first, last, least and greatest sample of each stretch of time.
//!
//! A line through those four covers the same pixels as a line through them all.

use super::grid::{Binary, Cell, Grid};
use super::is_drawable;
use crate::input::Run;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sample {
    pub ts: i64,
    pub seq: i64,
    /// NaN for a value that cannot be drawn, which breaks the line.
    pub value: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extremes {
    pub count: u64,
    pub first: Sample,
    pub last: Sample,
    /// The earliest of equal ones; NaN only if all are.
    pub low: Sample,
    pub high: Sample,
}

impl Extremes {
    /// Of some rows that have both a `ts` and a `value`; at least one.
    #[inline(always)]
    fn of(times: &[i64], values: &[f64], seq: &[i64], log: bool) -> Self {
        let sample = |row: usize| Sample {
            ts: times[row],
            seq: seq.get(row).copied().unwrap_or(0),
            value: if is_drawable(values[row], log) {
                values[row]
            } else {
                f64::NAN
            },
        };
        let only = |sample| Self {
            count: 1,
            first: sample,
            last: sample,
            low: sample,
            high: sample,
        };
        let mut all = only(sample(0));
        // Rows that come in order of time, with values inside the range so far, need only counting.
        let mut passed = 0;
        for row in 1..times.len() {
            let is_inside = all.low.value <= values[row] && values[row] <= all.high.value;
            if is_inside && times[row] > all.last.ts.max(times[passed]) {
                passed = row;
            } else {
                all.merge(only(sample(row)));
            }
        }
        let last = sample(passed);
        if passed > 0 && (last.ts, last.seq) > (all.last.ts, all.last.seq) {
            all.last = last;
        }
        Self {
            count: times.len() as u64,
            ..all
        }
    }

    /// The distinct ones of the four, in order of time.
    pub fn in_order(&self) -> Vec<Sample> {
        let mut between = [self.low, self.high];
        between.sort_by_key(|sample| (sample.ts, sample.seq));
        let mut samples = vec![self.first, between[0], between[1], self.last];
        samples.dedup_by_key(|sample| (sample.ts, sample.value.to_bits()));
        samples
    }
}

impl Grid<Extremes, Binary> {
    /// Takes in the rows, if they have a `ts` and a `value`.
    pub fn add_samples(&mut self, run: Run, log: bool) {
        let Some((times, values)) = run.ts.zip(run.value) else {
            return;
        };
        self.for_each_stretch(times, |cell, rows| {
            let seq = run.seq.map_or(&[][..], |seq| &seq[rows.clone()]);
            cell.merge(Extremes::of(&times[rows.clone()], &values[rows], seq, log));
        });
    }
}

impl Cell for Extremes {
    #[inline(always)]
    fn merge(&mut self, later: Self) {
        if later.count == 0 {
            return;
        }
        if self.count == 0 {
            *self = later;
            return;
        }
        self.count += later.count;
        if (later.first.ts, later.first.seq) < (self.first.ts, self.first.seq) {
            self.first = later.first;
        }
        if (later.last.ts, later.last.seq) >= (self.last.ts, self.last.seq) {
            self.last = later.last;
        }
        let (low, high) = (later.low, later.high);
        if (low.value, low.ts) < (self.low.value, self.low.ts) || self.low.value.is_nan() {
            self.low = low;
        }
        if (high.value, self.high.ts) > (self.high.value, high.ts) || self.high.value.is_nan() {
            self.high = high;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_four_are_those_that_sorting_finds(
            rows in vec((0..8_i64, 0..2_i64, -2..2_i32), 1..20), partition in 1..20_usize,
        ) {
            let mut samples: Vec<_> =
                rows.iter().map(|&(ts, seq, value)| Sample { ts, seq, value: value.into() }).collect();
            let mut found = Extremes::default();
            for samples in samples.chunks(partition) {
                let (times, (values, seq)): (Vec<_>, (Vec<_>, Vec<_>)) =
                    samples.iter().map(|s| (s.ts, (s.value, s.seq))).unzip();
                found.merge(Extremes::of(&times, &values, &seq, false));
            }
            samples.sort_by_key(|sample| (sample.ts, sample.seq));
            prop_assert_eq!((found.first, found.last), (samples[0], samples[samples.len() - 1]));
            let low = rows.iter().map(|&(ts, _, value)| (value, ts)).min().unwrap();
            let high = rows.iter().map(|&(ts, _, value)| (-value, ts)).min().unwrap();
            prop_assert_eq!((found.low.value as i32, found.low.ts), low);
            prop_assert_eq!((-found.high.value as i32, found.high.ts), high);
        }
    }

    #[test]
    fn nan_hides_no_extreme() {
        let found = Extremes::of(
            &[0, 1, 2, 3],
            &[f64::NAN, 5.0, f64::INFINITY, -5.0],
            &[],
            false,
        );
        assert_eq!((found.low.value, found.high.value), (-5.0, 5.0));
    }
}
