//! Keeps the first, last, least and greatest sample of each stretch of time.
//!
//! A line through those four covers the same pixels as a line through them all.

use super::grid::Cell;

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
    #[inline(always)]
    pub fn add(&mut self, sample: Sample) {
        self.merge(Self {
            count: 1,
            first: sample,
            last: sample,
            low: sample,
            high: sample,
        });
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
            rows in vec((0..5_i64, 0..2_i64, -4..4_i32), 1..20), partition in 1..8_usize,
        ) {
            let mut samples: Vec<_> =
                rows.iter().map(|&(ts, seq, value)| Sample { ts, seq, value: value.into() }).collect();
            let mut found = Extremes::default();
            for samples in samples.chunks(partition) {
                let mut part = Extremes::default();
                samples.iter().for_each(|&sample| part.add(sample));
                found.merge(part);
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
        let mut found = Extremes::default();
        for (ts, value) in [(0, f64::NAN), (1, 5.0), (2, f64::NAN), (3, -5.0)] {
            found.add(Sample { ts, seq: 0, value });
        }
        assert_eq!((found.low.value, found.high.value), (-5.0, 5.0));
    }
}
