//! Folds time into strips, and sums how busy each cell of each row of strips is.
//!
//! An interval is the time before its end less the time before its start, so it costs two
//! updates however many strips it crosses. Positions are integers, which add in any order.

use super::{Summary, Tally};
use crate::input::Run;

pub(crate) const CELLS: usize = 1024;
/// The steps within a cell. An interval takes at least one, so that an instant shows.
const STEPS: u64 = 256;
const STRIP_STEPS: u64 = CELLS as u64 * STEPS;
/// Keeps a position within the integers that a float holds exactly.
pub(crate) const MAX_STRIPS: f64 = 3e10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Strips {
    /// The first strip starts `lead_ns` before `first_ts`.
    pub first_ts: i64,
    pub lead_ns: f64,
    pub strip_ns: f64,
    /// How many strips are overlaid in a row.
    pub per_row: u64,
    pub rows: usize,
}

impl Strips {
    /// When the first strip starts.
    pub fn origin(&self) -> i64 {
        self.first_ts.saturating_sub(self.lead_ns as i64)
    }
}

#[derive(Clone, Copy, Default)]
struct Edges {
    /// Ends less starts in this cell, and how far into it they lie.
    count: i64,
    steps: i64,
}

#[derive(Clone, Copy, Default)]
struct RowTotal {
    /// The strips of this row that lie wholly before its ends, less those before its starts.
    strips: i64,
    starts: u64,
    longest: i64,
}

#[derive(Clone)]
pub(crate) struct Fold {
    strips: Strips,
    steps_per_ns: f64,
    /// The row of the latest edge, which mostly saves a division for the next.
    row: u64,
    cells: Vec<Edges>,
    rows: Vec<RowTotal>,
}

pub(crate) struct FoldedRow {
    /// For each cell, the strips' worth of it that intervals cover.
    pub busy: Vec<f64>,
    /// How many intervals start in the row, and the longest of those.
    pub starts: u64,
    pub longest: i64,
}

impl Fold {
    pub fn new(strips: Strips) -> Self {
        Self {
            strips,
            steps_per_ns: STRIP_STEPS as f64 / strips.strip_ns,
            row: 0,
            cells: vec![Edges::default(); strips.rows * CELLS],
            rows: vec![RowTotal::default(); strips.rows],
        }
    }

    #[inline(always)]
    fn position(&self, ts: i64) -> u64 {
        let since_first = ts.saturating_sub(self.strips.first_ts) as f64;
        ((since_first + self.strips.lead_ns) * self.steps_per_ns) as i64 as u64
    }

    #[inline(always)]
    fn edge(&mut self, position: u64, sign: i64) -> &mut RowTotal {
        let (strip, step) = (position / STRIP_STEPS, position % STRIP_STEPS);
        let per_row = self.strips.per_row;
        if strip.wrapping_sub(self.row * per_row) >= per_row {
            self.row = strip / per_row;
        }
        let row = self.row as usize;
        let cell = &mut self.cells[row * CELLS + (step / STEPS) as usize];
        cell.count += sign;
        cell.steps += sign * (step % STEPS) as i64;
        let total = &mut self.rows[row];
        total.strips += sign * (strip - self.row * per_row) as i64;
        total
    }

    pub fn finish(&self) -> Vec<FoldedRow> {
        let mut later_rows = 0;
        let rows = self
            .cells
            .chunks(CELLS)
            .zip(&self.rows)
            .rev()
            .map(|(cells, total)| {
                let mut covering = later_rows * self.strips.per_row as i64 + total.strips;
                let mut busy = vec![0.0; CELLS];
                for (busy, cell) in busy.iter_mut().zip(cells).rev() {
                    *busy = covering as f64 + cell.steps as f64 / STEPS as f64;
                    covering += cell.count;
                    later_rows += cell.count;
                }
                FoldedRow {
                    busy,
                    starts: total.starts,
                    longest: total.longest,
                }
            });
        let mut rows: Vec<_> = rows.collect();
        rows.reverse();
        rows
    }
}

impl Summary for Fold {
    fn add(&mut self, run: Run, _: &Tally) {
        let limit = self.strips.rows as u64 * self.strips.per_row * STRIP_STEPS - 1;
        let first_ts = self.strips.first_ts;
        for (ts, dur) in run.intervals().filter(|&(ts, _)| ts >= first_ts) {
            let start = self.position(ts).min(limit - 1);
            let end = self
                .position(ts.saturating_add(dur))
                .clamp(start + 1, limit);
            let total = self.edge(start, -1);
            total.starts += 1;
            total.longest = total.longest.max(dur);
            self.edge(end, 1);
        }
    }

    fn merge(&mut self, later: Self) {
        for (cell, later) in self.cells.iter_mut().zip(later.cells) {
            cell.count += later.count;
            cell.steps += later.steps;
        }
        for (row, later) in self.rows.iter_mut().zip(later.rows) {
            row.strips += later.strips;
            row.starts += later.starts;
            row.longest = row.longest.max(later.longest);
        }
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
        fn each_cell_is_as_busy_as_its_nanoseconds(
            intervals in vec((0..9000_usize, 1..7000_usize), 0..5),
            per_row in 1..4_usize,
            partition in 1..5_usize,
        ) {
            // Two nanoseconds to a cell.
            let (first_ts, strip_ns) = (1_790_000_000_000_000_001, 2 * CELLS);
            let rows = 8_usize.div_ceil(per_row);
            let strips = Strips {
                first_ts, lead_ns: 0.0, strip_ns: strip_ns as f64, per_row: per_row as u64, rows,
            };
            let mut expected = vec![vec![0.0; CELLS]; rows];
            for ns in intervals.iter().flat_map(|&(ts, dur)| ts..ts + dur) {
                expected[ns / strip_ns / per_row][ns % strip_ns / 2] += 0.5;
            }
            let (ts, dur): (Vec<_>, Vec<_>) =
                intervals.iter().map(|&(ts, dur)| (first_ts + ts as i64, dur as i64)).unzip();
            let input = of_intervals(&ts, Some(&dur));
            let found = in_partitions(&Fold::new(strips), input, partition).finish();
            prop_assert!(found.iter().map(|row| &row.busy).eq(&expected));
        }
    }
}
