//! Which sample of one run matches which of another.
//!
//! A path starts at the first samples of both runs and ends at their last ones. Each step moves
//! on in one run or in both. Its cost is the sum of the squared differences along it.

mod costs;
mod dtw;
mod tile;
mod warp;

use std::ops::Range;

pub use costs::LeastCosts;
pub use dtw::Cancelled;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
pub use warp::Warp;

/// Those of two single series of 200,000 samples, which take some seconds.
pub const MOST_COMPARISONS: u128 = 40_000_000_000;

/// Keeps every sum of squares finite.
pub const LARGEST_VALUE: f64 = 1e140;

/// A sample of `a` and a sample of `b`.
pub type Cell = (usize, usize);

/// For each sample of `a`, the samples of `b` that it may match. Neither end ever moves back.
type Window = Vec<Range<usize>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub enum Method {
    Dtw,
    Uniform,
    Multiscale,
}

impl Method {
    pub const NAMED: [(&str, Self); 3] = [
        ("dtw", Self::Dtw),
        ("uniform", Self::Uniform),
        ("multiscale", Self::Multiscale),
    ];
}

/// How far `Multiscale` looks to each side of the coarser path, unless a band says.
/// More comes closer to the exact cost, in proportionally more time.
const USUAL_RADIUS: usize = 128;

/// A run this short is aligned exactly, even by `Multiscale`.
const COARSEST: usize = 2048;

/// The series of one run, each with a value at every time at which any has a sample.
#[derive(Clone)]
pub struct Run {
    pub ts: Vec<i64>,
    pub series: Vec<Vec<f64>>,
}

impl Run {
    /// Takes each series' times, in order, and values. A value holds until the next, and the
    /// first also stands for the time before it.
    pub fn new(series: &[(&[i64], &[f64])]) -> Self {
        let ts = series.iter().map(|(ts, _)| ts.iter().copied());
        let ts = ts.kmerge().dedup().collect_vec();
        let held = |&(times, values): &(&[i64], &[f64])| {
            let mut row = 0;
            let at = |&time: &i64| {
                let time = time.max(times[0]);
                while times.get(row + 1).is_some_and(|&next| next <= time) {
                    row += 1;
                }
                values[row]
            };
            ts.iter().map(at).collect()
        };
        let series = series.iter().map(held).collect();
        Self { ts, series }
    }

    /// Scales each series to mean 0 and deviation 1. A constant one becomes 0.
    pub fn normalize(&mut self) {
        for values in &mut self.series {
            let (count, first) = (values.len() as f64, values[0]);
            // Measured from the first value, a constant series has no rounding error to blow up.
            let mean = values.iter().map(|value| value - first).sum::<f64>() / count;
            values
                .iter_mut()
                .for_each(|value| *value = *value - first - mean);
            let deviation = (values.iter().map(|value| value * value).sum::<f64>() / count).sqrt();
            if deviation > 0.0 {
                values.iter_mut().for_each(|value| *value /= deviation);
            }
        }
    }

    fn len(&self) -> usize {
        self.ts.len()
    }

    fn halved(&self) -> Self {
        let mean = |pair: &[f64]| pair.iter().sum::<f64>() / pair.len() as f64;
        let halved = |values: &Vec<f64>| values.chunks(2).map(mean).collect();
        Self {
            ts: self.ts.iter().copied().step_by(2).collect(),
            series: self.series.iter().map(halved).collect(),
        }
    }
}

/// Two runs with the same number of series, and at least one sample each.
pub struct Alignment<'a> {
    pub a: &'a Run,
    pub b: &'a Run,
    pub method: Method,
    pub band: Option<usize>,
}

impl Alignment<'_> {
    /// About how many differences finding the path takes.
    pub fn comparisons(&self) -> u128 {
        let (rows, columns) = (self.a.len() as u128, self.b.len() as u128);
        let cells = match self.method {
            Method::Uniform => rows + columns,
            Method::Dtw => self.banded().iter().map(|row| row.len() as u128).sum(),
            Method::Multiscale => {
                let radius = self.band.unwrap_or(USUAL_RADIUS) as u128 + 2;
                2 * (rows * columns).min(2 * radius * (rows + columns))
            }
        };
        cells * self.a.series.len() as u128
    }

    /// About the most memory that finding the path takes.
    pub fn peak_bytes(&self) -> usize {
        (self.a.len() + self.b.len()) * (dtw::BYTES_PER_SAMPLE + 24 * self.a.series.len())
    }

    /// Asks `is_wanted` now and then whether to go on.
    pub fn path(&self, is_wanted: &(dyn Fn() -> bool + Sync)) -> Result<Vec<Cell>, Cancelled> {
        let Self { a, b, .. } = *self;
        let window = match self.method {
            Method::Uniform => return Ok(uniform(&a.ts, &b.ts)),
            Method::Dtw => self.banded(),
            Method::Multiscale if a.len().max(b.len()) <= COARSEST => vec![0..b.len(); a.len()],
            Method::Multiscale => {
                let (a, b) = (&a.halved(), &b.halved());
                self.around(&Alignment { a, b, ..*self }.path(is_wanted)?)
            }
        };
        dtw::path(a, b, &window, is_wanted)
    }

    /// The cost of the path up to each of its cells.
    pub fn costs(&self, path: &[Cell]) -> Vec<f64> {
        let mut total = 0.0;
        let cost = |&(i, j): &Cell| {
            let series = self.a.series.iter().zip(&self.b.series);
            total += series.map(|(a, b)| (a[i] - b[j]).powi(2)).sum::<f64>();
            total
        };
        path.iter().map(cost).collect()
    }

    /// The cells within the band of the straight line from corner to corner.
    fn banded(&self) -> Window {
        let (rows, columns) = (self.a.len(), self.b.len());
        let band = self.band.unwrap_or(columns).min(columns);
        let row = |i: usize| {
            let end = ((i + 1) * columns).div_ceil(rows) + band;
            (i * columns / rows).saturating_sub(band)..end.min(columns)
        };
        (0..rows).map(row).collect()
    }

    /// The cells near a path of the halved runs.
    fn around(&self, coarse: &[Cell]) -> Window {
        let (rows, columns) = (self.a.len(), self.b.len());
        let radius = self.band.unwrap_or(USUAL_RADIUS).min(rows + columns);
        let spans = coarse.chunk_by(|x, y| x.0 == y.0);
        let spans = spans.map(|row| (2 * row[0].1, 2 * row[row.len() - 1].1 + 2));
        let spans = spans.collect_vec();
        let row = |i: usize| {
            let (above, below) = (i.saturating_sub(radius), (i + radius).min(rows - 1));
            spans[above / 2].0.saturating_sub(radius)..(spans[below / 2].1 + radius).min(columns)
        };
        (0..rows).map(row).collect()
    }
}

/// Matches the samples that lie equally far through their runs.
fn uniform(a: &[i64], b: &[i64]) -> Vec<Cell> {
    let share = |ts: &[i64], row: usize| {
        ts[row].abs_diff(ts[0]) as f64 / ts[ts.len() - 1].abs_diff(ts[0]).max(1) as f64
    };
    let apart = |&(i, j): &Cell| (share(a, i) - share(b, j)).abs();
    let next = |&(i, j): &Cell| {
        let steps = [(i + 1, j + 1), (i + 1, j), (i, j + 1)].into_iter();
        let inside = steps.filter(|&(i, j)| i < a.len() && j < b.len());
        inside.min_by(|x, y| apart(x).total_cmp(&apart(y)))
    };
    std::iter::successors(Some((0, 0)), next).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn run(series: Vec<Vec<f64>>) -> Run {
        let ts = (0..series[0].len() as i64).collect();
        Run { ts, series }
    }

    /// The whole matrix, with a border before its first row and column.
    fn all_costs(a: &Run, b: &Run, window: &Window) -> Vec<Vec<f64>> {
        let mut costs = vec![vec![f64::INFINITY; b.len() + 1]; a.len() + 1];
        costs[0][0] = 0.0;
        for (i, row) in window.iter().enumerate() {
            for j in row.clone() {
                let own: f64 = (a.series.iter().zip(&b.series))
                    .map(|(a, b)| (a[i] - b[j]).powi(2))
                    .sum();
                costs[i + 1][j + 1] = own + costs[i][j].min(costs[i][j + 1]).min(costs[i + 1][j]);
            }
        }
        costs
    }

    fn naive(a: &Run, b: &Run, window: &Window) -> Vec<Cell> {
        let costs = all_costs(a, b, window);
        let back = |&(i, j): &Cell| {
            let steps = [(i - 1, j - 1), (i - 1, j), (i, j - 1)].into_iter();
            steps
                .min_by(|x, y| costs[x.0][x.1].total_cmp(&costs[y.0][y.1]))
                .filter(|&cell| cell != (0, 0))
        };
        let path = std::iter::successors(Some((a.len(), b.len())), back).collect_vec();
        path.into_iter()
            .rev()
            .map(|(i, j)| (i - 1, j - 1))
            .collect()
    }

    /// Few different values, so that ties are common.
    fn series(count: usize) -> impl Strategy<Value = Vec<Vec<f64>>> {
        (1..150_usize).prop_flat_map(move |len| vec(vec((0..4).prop_map(f64::from), len), count))
    }

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn tiles_give_the_path_of_the_whole_matrix(
            (a, b) in (1..4_usize).prop_flat_map(|count| (series(count), series(count))),
            band in proptest::option::of(0..20_usize),
        ) {
            let (a, b) = (&run(a), &run(b));
            let alignment = Alignment { a, b, method: Method::Dtw, band };
            prop_assert_eq!(alignment.path(&|| true).unwrap(), naive(a, b, &alignment.banded()));

            let some = |run: &Run| (0..run.len()).map(|n| n / 2 * 2).filter(|n| n % 3 > 0).collect_vec();
            let (rows, columns, all) = (some(a), some(b), all_costs(a, b, &alignment.banded()));
            let expected = itertools::iproduct!(&rows, &columns).map(|(i, j)| all[i + 1][j + 1]);
            let found = alignment.least_costs(&rows, &columns);
            prop_assert_eq!((found.costs, found.coarseness), (expected.collect_vec(), 1));
        }
    }

    #[test]
    fn multiscale_finds_the_exact_path_of_a_smooth_signal() {
        let wave = |len: usize, bend: f64| {
            let at = |i| (60.0 * (i as f64 / len as f64).powf(bend)).sin();
            run(vec![(0..len).map(at).collect()])
        };
        let (a, b) = (&wave(COARSEST + 301, 1.0), &wave(500, 1.3));
        let [exact, multiscale] = [(Method::Dtw, None), (Method::Multiscale, Some(8))]
            .map(|(method, band)| Alignment { a, b, method, band }.path(&|| true).unwrap());
        assert_eq!(exact, multiscale);
    }

    #[test]
    fn the_costs_of_a_large_matrix_are_estimated() {
        let (a, b) = (&run(vec![vec![1.0; 1000]]), &run(vec![vec![4.0; 800]]));
        let (method, band) = (Method::Dtw, None);
        let found = Alignment { a, b, method, band }.least_costs(&[999], &[799]);
        assert_eq!((found.costs, found.coarseness), (vec![9000.0], 4));
    }

    #[test]
    fn an_unwanted_path_is_given_up() {
        let a = &run(vec![vec![0.0; 100]]);
        let (method, band) = (Method::Dtw, None);
        assert!(
            Alignment {
                a,
                b: a,
                method,
                band
            }
            .path(&|| false)
            .is_err()
        );
    }
}
