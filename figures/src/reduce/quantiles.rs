//! Percentiles that are exact to three significant digits, in one pass.
//!
//! Values are counted by their first four digits. All values of one count therefore round to
//! the same three, so finding the count that holds a rank finds that value's rounding.

use std::sync::LazyLock;

use super::grid::{Decimal, Ruler};
use super::{Summary, is_drawable};
use crate::input::Row;

/// Magnitudes below `10^LEAST_DECADE` count as zero.
const LEAST_DECADE: i32 = -290;
const DECADES: usize = 592;
/// The first four digits run from 1000 to 9999, and only their fifths decide a rounding.
const SLOTS: usize = 1800;

/// For each decade, its least value and the ruler that gives four digits.
static RULERS: LazyLock<Vec<(f64, Decimal)>> = LazyLock::new(|| {
    let rulers = (LEAST_DECADE..).map(|decade| Decimal::at_level(decade - 3));
    rulers
        .take(DECADES)
        .map(|ruler| (ruler.edge(1000.0), ruler))
        .collect()
});

#[derive(Clone)]
pub(crate) struct Quantiles {
    /// Counts by decade, for positive and for negative values; empty until used.
    signs: [Vec<Vec<u64>>; 2],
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
            signs: [vec![Vec::new(); DECADES], vec![Vec::new(); DECADES]],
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
            let decades = self.signs[sign].iter().zip(RULERS.iter());
            decades.flat_map(|(counts, (_, ruler))| {
                let edge = move |slot| ruler.edge((1000 + 5 * slot) as f64);
                counts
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

    fn note_greatest(&mut self, value: f64, ts: Option<i64>) {
        let earlier = ts.is_some_and(|ts| self.greatest_ts.is_none_or(|known| ts < known));
        if value > self.greatest || (value == self.greatest && earlier) {
            (self.greatest, self.greatest_ts) = (value, ts);
        }
    }
}

impl Summary for Quantiles {
    #[inline(always)]
    fn add(&mut self, row: Row) {
        let Some(value) = row.value.filter(|&value| is_drawable(value, false)) else {
            return;
        };
        self.count += 1;
        if value < self.least {
            self.least = value;
        }
        if value >= self.greatest {
            self.note_greatest(value, row.ts);
        }
        let (rulers, size) = (&**RULERS, value.abs());
        if size < rulers[0].0 {
            self.zeros += 1;
            return;
        }
        // The binary exponent times log10(2) is the decade, or the one below it.
        let exponent = (size.to_bits() >> 52) as i32 - 1023;
        let below = (((exponent * 78_913) >> 18) - LEAST_DECADE).max(0) as usize;
        let decade = below + usize::from(size >= rulers[below + 1].0);
        let digits = rulers[decade].1.index(size).unwrap_or(0).clamp(1000, 9999) as usize;
        let counts = &mut self.signs[usize::from(value < 0.0)][decade];
        if counts.is_empty() {
            counts.resize(SLOTS, 0);
        }
        counts[(digits - 1000) / 5] += 1;
    }

    fn merge(&mut self, later: Self) {
        self.zeros += later.zeros;
        self.count += later.count;
        self.least = self.least.min(later.least);
        self.note_greatest(later.greatest, later.greatest_ts);
        for (counts, later) in self
            .signs
            .iter_mut()
            .flatten()
            .zip(later.signs.iter().flatten())
        {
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
    use crate::reduce::testing::{in_partitions, seeded};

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
            let rows: Vec<_> =
                values.iter().map(|&n| Row { value: Some(n as f64), ..Row::default() }).collect();
            let quantiles = in_partitions(&Quantiles::new(), &rows, partition);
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
