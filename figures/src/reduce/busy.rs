//! Sums the time that intervals spend in each cell of a grid, exactly.
//!
//! An interval touches only the cells of its two ends, however long it is. The cells
//! between get their time from a running count of open intervals at the end.

use super::grid::{Binary, Cell, Grid};
use super::{Summary, Tally};
use crate::input::Run;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ends {
    starts: u64,
    ends: u64,
    /// The sum of the end times less the sum of the start times.
    balance: i128,
    longest: i64,
}

impl Cell for Ends {
    #[inline(always)]
    fn merge(&mut self, later: Self) {
        self.starts += later.starts;
        self.ends += later.ends;
        self.balance += later.balance;
        self.longest = self.longest.max(later.longest);
    }
}

/// One cell's share of the intervals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stretch {
    pub start: i128,
    pub end: i128,
    /// Overlapping intervals each count.
    pub busy: i128,
    /// How many intervals start here, and the longest of those.
    pub starts: u64,
    pub longest: i64,
}

/// A row without a `dur` is an instant.
#[derive(Clone, Debug)]
pub(crate) struct Busy(pub Grid<Ends, Binary>);

impl Busy {
    pub fn new(capacity: usize) -> Self {
        Self(Grid::new(capacity))
    }

    /// The cells that some interval touches, in order.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let mut open = 0_i128;
        let stretches = self.0.cells().map(move |(index, cell)| {
            let start = self.0.start(index);
            let end = start + self.0.cell_width();
            let opened = i128::from(cell.starts) - i128::from(cell.ends);
            let busy = open * (end - start) + opened * end + cell.balance;
            open += opened;
            Stretch {
                start,
                end,
                busy,
                starts: cell.starts,
                longest: cell.longest,
            }
        });
        stretches.filter(|stretch| stretch.busy > 0 || stretch.starts > 0)
    }
}

impl Summary for Busy {
    fn add(&mut self, run: Run, tally: &Tally) {
        let Some(times) = run.ts.filter(|times| !times.is_empty()) else {
            return;
        };
        self.0.cell(tally.end);
        self.0.cell(tally.start);
        let level = self.0.level();
        // Intervals that lie within one cell are summed in registers until another cell comes up.
        let (mut inside, mut anchor) = (Ends::default(), times[0]);
        for (ts, dur) in run.intervals() {
            let end = ts.saturating_add(dur);
            if ((ts ^ anchor) | (end ^ anchor)) >> level == 0 {
                inside.merge(Ends {
                    starts: 1,
                    ends: 1,
                    balance: (end - ts).into(),
                    longest: dur,
                });
                continue;
            }
            self.0.cell(anchor).merge(std::mem::take(&mut inside));
            self.0.cell(ts).merge(Ends {
                starts: 1,
                ends: 0,
                balance: -i128::from(ts),
                longest: dur,
            });
            self.0.cell(end).merge(Ends {
                starts: 0,
                ends: 1,
                balance: end.into(),
                longest: 0,
            });
            anchor = end;
        }
        self.0.cell(anchor).merge(inside);
    }

    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::{in_partitions, of_intervals, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_cell_has_the_time_that_clipping_gives(
            origin in prop_oneof![Just(-50), Just(1_790_000_000_000_000_000_i64)],
            intervals in vec((0..100_i64, 0..40_i64), 0..20),
            partition in 1..8_usize,
        ) {
            let (ts, dur): (Vec<_>, Vec<_>) = intervals.iter().map(|&(ts, dur)| (origin + ts, dur)).unzip();
            let rows = of_intervals(&ts, Some(&dur));
            let stretches: Vec<_> = in_partitions(&Busy::new(16), rows, partition).stretches().collect();
            for stretch in &stretches {
                let (start, end) = (stretch.start as i64 - origin, stretch.end as i64 - origin);
                let inside = intervals.iter().map(|&(ts, dur)| (end.min(ts + dur) - start.max(ts)).max(0));
                prop_assert_eq!(stretch.busy as i64, inside.sum::<i64>());
                let starting = intervals.iter().filter(|(ts, _)| (start..end).contains(ts));
                prop_assert_eq!(stretch.longest, starting.map(|i| i.1).max().unwrap_or(0));
            }
            let busy: i128 = stretches.iter().map(|stretch| stretch.busy).sum();
            prop_assert_eq!(busy as i64, intervals.iter().map(|i| i.1).sum::<i64>());
            prop_assert_eq!(stretches.iter().map(|s| s.starts).sum::<u64>(), rows.len as u64);
        }
    }
}
