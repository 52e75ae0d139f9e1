//! Percentiles that are exact to three significant digits, in one pass.
//!
//! Values are counted by their first four digits. All values of one count therefore round to
//! the same three, so finding the count that holds a rank finds that value's rounding.

use super::grid::{Decimal, Ruler};
use super::{Summary, Tally, is_drawable};
use crate::input::Run;

/// Magnitudes below about `10^LEAST_DECADE` count as zero.
const LEAST_DECADE: i32 = -290;
const DECADES: usize = 592;
/// The first four digits run from 1000 to 9999, and only their fifths decide a rounding.
const SLOTS: usize = 1800;
const SLOTS_BELOW: usize = 200;

#[derive(Clone)]
struct Decade {
    least: f64,
    /// A hair too large, so that a value on a slot's edge is never rounded below it.
    slots_per_unit: f64,
    /// For positive and for negative values; empty until used.
    counts: [Vec<u64>; 2],
}

impl Decade {
    fn new(exponent: i32) -> Self {
        let least = Decimal::at_level(exponent).edge(1.0);
        let slots_per_unit = SLOTS_BELOW as f64 / least * (1.0 + 4.0 * f64::EPSILON);
        Self {
            least,
            slots_per_unit,
            counts: Default::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Quantiles {
    decades: Vec<Decade>,
    zeros: u64,
    pub count: u64,
    pub least: f64,
    pub greatest: f64,
    /// The earliest time at which the greatest value occurs.
    pub greatest_ts: Option<i64>,
}

/// Where a value lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bracket {
    pub low: f64,
    pub high: f64,
}

impl Bracket {
    pub fn middle(self) -> f64 {
        self.low / 2.0 + self.high / 2.0
    }
}

impl Quantiles {
    pub fn new() -> Self {
        Self {
            decades: (LEAST_DECADE..).take(DECADES).map(Decade::new).collect(),
            zeros: 0,
            count: 0,
            least: f64::INFINITY,
            greatest: f64::NEG_INFINITY,
            greatest_ts: None,
        }
    }

    /// The rank, from 1, of the value that `percentile_disc` picks.
    pub fn rank(&self, percent: f64) -> u64 {
        const PARTS: u128 = 100_000_000_000;
        let share = (percent * (PARTS / 100) as f64).round() as u128;
        ((u128::from(self.count) * share).div_ceil(PARTS) as u64).max(1)
    }

    /// Bounds on the value of this rank; all that lies strictly between them rounds as it does.
    pub fn bracket(&self, rank: u64) -> Option<Bracket> {
        let slots = |sign: usize| {
            self.decades.iter().flat_map(move |decade| {
                let edge = |slot| (SLOTS_BELOW + slot) as f64 * decade.least / SLOTS_BELOW as f64;
                decade.counts[sign]
                    .iter()
                    .enumerate()
                    .map(move |(i, &count)| (count, edge(i), edge(i + 1)))
            })
        };
        let negative = slots(1)
            .rev()
            .map(|(count, low, high)| (count, -high, -low));
        let mut seen = 0;
        let (_, low, high) = negative
            .chain([(self.zeros, 0.0, 0.0)])
            .chain(slots(0))
            .find(|slot| {
                seen += slot.0;
                seen >= rank
            })?;
        Some(Bracket { low, high })
    }

    #[inline(always)]
    fn count_value(&mut self, value: f64) {
        let size = value.abs();
        // The binary exponent times log10(2) is the decade, or the one below it.
        let exponent = (size.to_bits() >> 52) as i32 - 1023;
        let below = (((exponent * 78_913) >> 18) - LEAST_DECADE) as usize;
        let Some([decade, above, ..]) = self.decades.get_mut(below..) else {
            return self.zeros += 1;
        };
        let decade = std::hint::select_unpredictable(size >= above.least, above, decade);
        let slot = ((size * decade.slots_per_unit) as i32 as usize).saturating_sub(SLOTS_BELOW);
        let counts = &mut decade.counts[usize::from(value < 0.0)];
        if counts.is_empty() {
            counts.resize(SLOTS, 0);
        }
        counts[slot.min(SLOTS - 1)] += 1;
    }

    fn note_greatest(&mut self, value: f64, ts: Option<i64>) {
        let earlier = ts.is_some_and(|ts| self.greatest_ts.is_none_or(|known| ts < known));
        if value > self.greatest || (value == self.greatest && earlier) {
            (self.greatest, self.greatest_ts) = (value, ts);
        }
    }
}

impl Summary for Quantiles {
    fn add(&mut self, run: Run, tally: &Tally) {
        let Some(values) = run.value else { return };
        self.count += tally.finite;
        self.least = self.least.min(tally.least);
        if tally.peak > self.greatest
            || (tally.peak == self.greatest && Some(tally.start) < self.greatest_ts)
        {
            let worst = run
                .intervals()
                .zip(values)
                .filter(|(_, value)| **value == tally.peak);
            self.note_greatest(tally.peak, worst.map(|((ts, _), _)| ts).min());
        }
        for &value in values.iter().filter(|&&value| is_drawable(value, false)) {
            self.count_value(value);
        }
    }

    fn merge(&mut self, later: Self) {
        self.zeros += later.zeros;
        self.count += later.count;
        self.least = self.least.min(later.least);
        self.note_greatest(later.greatest, later.greatest_ts);
        let own = self
            .decades
            .iter_mut()
            .flat_map(|decade| &mut decade.counts);
        for (counts, later) in own.zip(later.decades.iter().flat_map(|decade| &decade.counts)) {
            counts.resize(counts.len().max(later.len()), 0);
            counts
                .iter_mut()
                .zip(later)
                .for_each(|(count, later)| *count += later);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::{in_partitions, of_values, seeded};

    /// Rounds halves away from zero, in integers.
    fn three_digits(value: i64) -> i64 {
        let step = 10_i64.pow(value.abs().to_string().len().saturating_sub(3) as u32);
        (value.abs() + step / 2) / step * step * value.signum()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn percentiles_round_as_those_of_the_sorted_values(
            values in vec((-2000..12_000_i64, 0..9_u32).prop_map(|(n, e)| n * 10_i64.pow(e)), 1..40),
            permille in 1..1000_usize,
            partition in 8..40_usize,
        ) {
            let floats: Vec<_> = values.iter().map(|&n| n as f64).collect();
            let rows = of_values(&floats);
            let quantiles = in_partitions(&Quantiles::new(), rows, partition);
            let mut sorted = values.clone();
            sorted.sort_unstable();
            let expected = sorted[(sorted.len() * permille).div_ceil(1000) - 1];
            let found = quantiles.bracket(quantiles.rank(permille as f64 / 10.0)).unwrap();
            prop_assert!(found.low <= expected as f64 && expected as f64 <= found.high);
            let rounded: f64 = format!("{:.2e}", found.middle()).parse().unwrap();
            prop_assert_eq!(rounded, three_digits(expected) as f64);
        }
    }
}
