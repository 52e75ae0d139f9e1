//! Counts values in fine cells, and then in bins with round edges.

use std::f64::consts::LOG10_E;

use super::grid::{Decimal, Grid, Ruler};
use super::{Summary, Tally, is_drawable};
use crate::input::Run;
use crate::layout::axis::Scale;
use crate::layout::units;

/// Counts of the values, or of their logarithms.
#[derive(Clone)]
pub(crate) struct Counts {
    pub grid: Grid<u64, Decimal>,
    log: bool,
}

impl Counts {
    /// Leaves more than `bins` cells across the values, whatever their range.
    pub fn new(bins: usize, log: bool) -> Self {
        Self {
            grid: Grid::new(10 * bins + 20),
            log,
        }
    }

    pub fn total(&self) -> u64 {
        self.grid.cells().map(|(_, count)| count).sum()
    }
}

impl Summary for Counts {
    fn add(&mut self, run: Run, tally: &Tally) {
        let values = run.value.unwrap_or(&[]);
        if !self.log && tally.not_finite == 0 {
            return self.grid.count(values, tally.least, tally.peak);
        }
        // Twice as fast as `log10`. The nudge keeps a power of ten from falling below its edge.
        let place = |&value: &f64| {
            if self.log {
                value.ln() * LOG10_E + 1e-13
            } else {
                value
            }
        };
        let drawable = values.iter().filter(|&&value| is_drawable(value, self.log));
        let mut places = Vec::with_capacity(values.len());
        places.extend(drawable.map(place));
        let tally = Tally::of(Run {
            len: places.len(),
            value: Some(&places),
            ..Run::default()
        });
        self.grid.count(&places, tally.least, tally.peak);
    }

    fn merge(&mut self, later: Self) {
        self.grid.merge(later.grid);
    }
}

/// Bins that are `digit × 10^exponent` wide, in values or in decades.
pub(crate) struct Bins {
    digit: i64,
    exponent: i32,
    first: i64,
    pub len: usize,
    log: bool,
}

impl Bins {
    /// The narrowest bins of which at most `most` hold all the values, if there are any.
    pub fn new(all: &Counts, most: usize) -> Option<Self> {
        let (first, last) = all.grid.extent()?;
        let level = all.grid.level();
        let ruler = Decimal::at_level(level);
        let (low, high) = (ruler.edge(first as f64), ruler.edge(last as f64));
        let mut used = all.grid.cells().filter(|cell| *cell.1 > 0);
        let are_whole =
            level <= 0 && used.all(|(index, _)| ruler.edge(index as f64).fract() == 0.0);
        let least = match (all.log, first == last) {
            (true, true) => 0.1,
            (false, true) if low != 0.0 => low.abs() / 100.0,
            (false, true) => 1.0,
            (_, false) => (high - low) / most as f64,
        };
        let finest = if are_whole && !all.log {
            1.0
        } else {
            ruler.edge(1.0)
        };
        let mut candidates = units::round_steps(least.max(finest)).map(|(digit, exponent)| {
            let bin = |cell| bin_of(cell, level, digit, exponent);
            let len = (bin(last) - bin(first)) as usize + 1;
            Self {
                digit,
                exponent,
                first: bin(first),
                len,
                log: all.log,
            }
        });
        candidates.find(|bins| bins.len <= most)
    }

    /// The value at which a bin starts. It may be one outside `0..len`.
    pub fn edge(&self, bin: i64) -> f64 {
        let edge = Decimal::at_level(self.exponent).edge(((self.first + bin) * self.digit) as f64);
        if self.log { 10_f64.powf(edge) } else { edge }
    }

    /// Spans the bins, with enough room beside few bins to keep them narrow.
    pub fn scale(&self, unit: units::Unit) -> Scale {
        let len = self.len as i64;
        let spare = if self.log { 1 } else { ((10 - len) / 2).max(1) };
        let floor = match self.log {
            true => 1e-305,
            false if self.first >= 0 => 0.0,
            false => -1e305,
        };
        Scale::new(
            self.edge(-spare).max(floor),
            self.edge(len + spare).min(1e305),
            unit,
            self.log,
        )
    }

    /// A bin's bounds, with the digits that tell them apart.
    pub fn describe(&self, bin: usize, unit: &units::Unit) -> String {
        let write = |bin: usize| match self.log {
            true => unit.write(self.edge(bin as i64), (1 - self.exponent).max(3)),
            false => unit.write_to_place(self.edge(bin as i64), self.exponent),
        };
        format!("{} to {}", write(bin), write(bin + 1))
    }

    /// Counts some of the values from which the bins were made.
    pub fn count(&self, part: &Counts) -> Vec<u64> {
        let mut counts = vec![0; self.len];
        for (cell, count) in part.grid.cells() {
            let bin = bin_of(cell, part.grid.level(), self.digit, self.exponent);
            counts[(bin - self.first) as usize] += count;
        }
        counts
    }
}

fn bin_of(cell: i64, level: i32, digit: i64, exponent: i32) -> i64 {
    cell.div_euclid(
        10_i64
            .saturating_pow((exponent - level) as u32)
            .saturating_mul(digit),
    )
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::{in_partitions, of_values, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_bin_counts_the_values_between_its_edges(
            numbers in vec(-50..3000_i32, 1..30),
            (offset, scale) in prop_oneof![Just((0.0, 1.0)), Just((0.0, 1000.0)), Just((1e9, 1.0))],
            most in 2..40_usize,
            log in any::<bool>(),
            partition in 1..30_usize,
        ) {
            let log = log && offset == 0.0;
            let values = numbers.iter().map(|&n| offset + f64::from(n) / scale);
            let values: Vec<_> = values.filter(|&value| !log || value > 0.0).collect();
            prop_assume!(!values.is_empty());
            let rows = of_values(&values);
            let counts = in_partitions(&Counts::new(most, log), rows, partition);
            let bins = Bins::new(&counts, most).unwrap();
            let expected: Vec<_> = (0..bins.len as i64)
                .map(|bin| values.iter().filter(|&&v| bins.edge(bin) <= v && v < bins.edge(bin + 1)).count() as u64)
                .collect();
            prop_assert_eq!(expected.iter().sum::<u64>(), values.len() as u64);
            prop_assert_eq!(bins.count(&counts), expected);
        }
    }
}
