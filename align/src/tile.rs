//! The least cumulative costs in one rectangle of the matrix.
//!
//! A cell depends on the three above and left of it, so those of one anti-diagonal are
//! independent, and are computed as vectors. Within a tile, row `p` and column `q` count from 1;
//! 0 is the border. Anti-diagonal `p + q` is held in an array indexed by `p`.

use std::ops::Range;

use itertools::izip;
use multiversion::multiversion;

use super::Cell;

pub struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Costs along a row and a column of a tile, each from index 0.
#[derive(Clone)]
pub struct Borders {
    pub row: Vec<f64>,
    pub column: Vec<f64>,
}

impl Borders {
    /// Those of the whole matrix, which every path enters at the corner.
    pub fn of_origin(whole: &Tile) -> Self {
        let border = |cells: &Range<usize>| [vec![0.0], vec![f64::INFINITY; cells.len()]].concat();
        Self {
            row: border(&whole.columns),
            column: border(&whole.rows),
        }
    }
}

pub struct Matrix<'a> {
    a: &'a [Vec<f64>],
    /// Backward, as an anti-diagonal meets them.
    b: Vec<Vec<f64>>,
    window: &'a [Range<usize>],
}

impl<'a> Matrix<'a> {
    pub fn new(a: &'a [Vec<f64>], b: &[Vec<f64>], window: &'a [Range<usize>]) -> Self {
        let backward = |values: &Vec<f64>| values.iter().rev().copied().collect();
        let b = b.iter().map(backward).collect();
        Self { a, b, window }
    }

    /// The columns `q` of row `p` that are in the window.
    #[inline(always)]
    fn open(&self, tile: &Tile, p: usize) -> Range<usize> {
        let Range { start, end } = tile.columns;
        let row = &self.window[tile.rows.start + p - 1];
        row.start.max(start).min(end) - start + 1..row.end.max(start).min(end) - start + 1
    }

    pub fn cells(&self, tile: &Tile) -> usize {
        (1..=tile.rows.len())
            .map(|p| self.open(tile, p).len())
            .sum()
    }

    pub fn touches(&self, tile: &Tile) -> bool {
        (1..=tile.rows.len()).any(|p| !self.open(tile, p).is_empty())
    }

    /// Gives the tile's last row and column. `keep` sees each anti-diagonal's first `p` in the
    /// window, and its costs there.
    pub fn fill(
        &self,
        tile: &Tile,
        before: &Borders,
        mut keep: impl FnMut(usize, &[f64]),
    ) -> Borders {
        let (height, width) = (tile.rows.len(), tile.columns.len());
        let mut last = Borders {
            row: vec![f64::INFINITY; width + 1],
            column: vec![f64::INFINITY; height + 1],
        };
        let mut buffers = [(); 3].map(|()| vec![f64::INFINITY; height + 2]);
        let [mut earlier, mut previous, mut current] = buffers.each_mut();
        let (mut low, mut high) = (1, 1);
        for diagonal in 0..=height + width {
            low += usize::from(low <= height && low + self.open(tile, low).end <= diagonal);
            high += usize::from(high <= height && high + self.open(tile, high).start <= diagonal);
            // Each end moves by one at most, so later cells read no further than this.
            (current[low - 1], current[high]) = (f64::INFINITY, f64::INFINITY);
            if diagonal <= width {
                current[0] = before.row[diagonal];
            }
            if diagonal <= height {
                current[diagonal] = before.column[diagonal];
            }
            if low < high {
                let i = tile.rows.start + low - 1;
                let j = self.b[0].len() - (tile.columns.start + diagonal - low);
                let neighbours = (&earlier[low - 1..], &previous[low - 1..]);
                step(self.a, &self.b, (i, j), neighbours, &mut current[low..high]);
                if high > height {
                    last.row[diagonal - height] = current[height];
                }
                if diagonal - low == width {
                    last.column[low] = current[low];
                }
            }
            keep(low, &current[low..high]);
            (earlier, previous, current) = (previous, current, earlier);
        }
        last
    }

    /// Adds the path's cells, from the tile's last one back to a border. Gives the ends of the
    /// rows and columns that are left.
    pub fn walk_back(&self, tile: &Tile, before: &Borders, path: &mut Vec<Cell>) -> Cell {
        let (mut costs, mut diagonals) = (Vec::new(), Vec::new());
        self.fill(tile, before, |low, kept| {
            diagonals.push((low, costs.len()..costs.len() + kept.len()));
            costs.extend_from_slice(kept);
        });
        let cost = |&cell: &Cell| match cell {
            (0, q) => before.row[q],
            (p, 0) => before.column[p],
            (p, q) => {
                let (low, kept) = &diagonals[p + q];
                let cost = costs[kept.clone()].get(p.wrapping_sub(*low));
                cost.copied().unwrap_or(f64::INFINITY)
            }
        };
        let (mut p, mut q) = (tile.rows.len(), tile.columns.len());
        while p > 0 && q > 0 {
            path.push((tile.rows.start + p - 1, tile.columns.start + q - 1));
            // The first of equals wins, so flat stretches keep to the diagonal.
            let steps = [(p - 1, q - 1), (p - 1, q), (p, q - 1)];
            let cheaper = |best, step| {
                if cost(&step) < cost(&best) {
                    step
                } else {
                    best
                }
            };
            (p, q) = steps.into_iter().fold(steps[0], cheaper);
        }
        (tile.rows.start + p, tile.columns.start + q)
    }
}

/// One anti-diagonal, from the two before it. Its first cell compares `a[..][i]` with `b[..][j]`.
#[multiversion(targets = "simd")]
fn step(a: &[Vec<f64>], b: &[Vec<f64>], at: Cell, neighbours: (&[f64], &[f64]), costs: &mut [f64]) {
    // Unlike `f64::min`, this is one instruction.
    let least = |x: f64, y: f64| if x < y { x } else { y };
    let ((i, j), (earlier, previous)) = (at, neighbours);
    let best = izip!(earlier, previous, &previous[1..]).map(|(&x, &y, &z)| least(x, least(y, z)));
    if let ([a], [b]) = (a, b) {
        for (cost, a, b, best) in izip!(costs, &a[i..], &b[j..], best) {
            *cost = (a - b) * (a - b) + best;
        }
        return;
    }
    costs.fill(0.0);
    for (a, b) in a.iter().zip(b) {
        for (cost, a, b) in izip!(&mut *costs, &a[i..], &b[j..]) {
            *cost += (a - b) * (a - b);
        }
    }
    for (cost, best) in costs.iter_mut().zip(best) {
        *cost += best;
    }
}
