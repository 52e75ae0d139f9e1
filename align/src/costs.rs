//! The least cumulative costs of chosen cells, for drawing the matrix.

use super::tile::{Borders, Matrix, Tile};
use super::{Alignment, Method};

/// Those of about half a second. A larger matrix is computed from coarser runs.
const MOST_COMPARISONS: u128 = if cfg!(test) { 1 << 17 } else { 1 << 30 };

pub struct LeastCosts {
    /// A row after another. Infinite outside the band.
    pub costs: Vec<f64>,
    /// How many samples were taken as one. At 1 the costs are exact.
    pub coarseness: usize,
}

impl Alignment<'_> {
    /// The cost of the cheapest path to each pair of one of `rows`, samples of `a`, and one of
    /// `columns`, samples of `b`. Both are in order.
    pub fn least_costs(&self, rows: &[usize], columns: &[usize]) -> LeastCosts {
        let exact = Alignment {
            method: Method::Dtw,
            band: self.band.filter(|_| self.method == Method::Dtw),
            ..*self
        };
        if exact.comparisons() <= MOST_COMPARISONS || self.a.len().max(self.b.len()) == 1 {
            return LeastCosts {
                costs: exact.sweep(rows, columns),
                coarseness: 1,
            };
        }
        let halved = |samples: &[usize]| Vec::from_iter(samples.iter().map(|sample| sample / 2));
        let coarse = Alignment {
            a: &self.a.halved(),
            b: &self.b.halved(),
            band: exact.band.map(|band| band.div_ceil(2)),
            ..exact
        };
        let mut found = coarse.least_costs(&halved(rows), &halved(columns));
        found.costs.iter_mut().for_each(|cost| *cost *= 2.0);
        found.coarseness *= 2;
        found
    }

    fn sweep(&self, rows: &[usize], columns: &[usize]) -> Vec<f64> {
        let window = self.banded();
        let whole = Tile {
            rows: 0..self.a.len(),
            columns: 0..self.b.len(),
        };
        let mut costs = vec![f64::INFINITY; rows.len() * columns.len()];
        // For each of the rows, the first of the columns that the sweep has not passed.
        let mut next = vec![0; rows.len()];
        let mut diagonal = 0;
        let keep = |low: usize, kept: &[f64]| {
            let first = rows.partition_point(|&i| i + 1 < low);
            let crossed = rows.iter().enumerate().skip(first);
            for (row, &i) in crossed.take_while(|&(_, &i)| i + 1 < low + kept.len()) {
                let j = diagonal - i - 2;
                while let Some(&column) = columns.get(next[row]).filter(|&&column| column <= j) {
                    if column == j {
                        costs[row * columns.len() + next[row]] = kept[i + 1 - low];
                    }
                    next[row] += 1;
                }
            }
            diagonal += 1;
        };
        let matrix = Matrix::new(&self.a.series, &self.b.series, &window);
        matrix.fill(&whole, &Borders::of_origin(&whole), keep);
        costs
    }
}
