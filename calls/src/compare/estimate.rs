//! The difference between the two sides' typical runs, with its standard error.
//!
//! Without trimming this is Welch's test. With it, it is Yuen's in each cell, summed: a fifth of
//! the runs are set aside at each end, so an interruption spoils only the cell that it lands in.

use std::cell::RefCell;

use foldhash::HashMap;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer runs than this on a side, their spread tells too little of the noise.
pub const ENOUGH_RUNS: usize = 3;
/// Then at least this many cells can stand in for runs.
const ENOUGH_CELLS: usize = 8;
/// They cannot show how a path varies from run to run. This deviation is assumed for that.
const ASSUMED_NOISE: f64 = 0.05;
/// One run in so many is set aside at each end.
const TRIMMED_PART: usize = 5;
/// Student's distribution is then as good as normal.
const MOST_FREEDOM: f64 = 1000.0;

pub fn are_few(runs: [usize; 2]) -> bool {
    runs[0].min(runs[1]) < ENOUGH_RUNS
}

/// Trimming just one side would make the other seem slower.
pub fn can_trim(runs: [usize; 2]) -> bool {
    runs[0].min(runs[1]) >= TRIMMED_PART
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}

/// The runs of one side.
pub struct Side {
    /// For each cell, the mean of the runs that are kept.
    pub typical: Vec<f64>,
    /// A run after another. A value that is set aside has become the nearest that is kept.
    clipped: Vec<f64>,
    kept: usize,
}

impl Side {
    /// Takes a run after another, each of `width` cells.
    pub fn new(mut values: Vec<f64>, width: usize, trims: bool) -> Self {
        let runs = values.len() / width;
        let cut = if trims { runs / TRIMMED_PART } else { 0 };
        let typical = (0..width).map(|cell| {
            let mut own = Vec::from_iter(values.iter().skip(cell).step_by(width).copied());
            if cut > 0 {
                own.sort_unstable_by(f64::total_cmp);
                for value in values.iter_mut().skip(cell).step_by(width) {
                    *value = value.clamp(own[cut], own[runs - 1 - cut]);
                }
            }
            own[cut..runs - cut].iter().sum::<f64>() / (runs - 2 * cut).max(1) as f64
        });
        Self {
            typical: typical.collect(),
            clipped: values,
            kept: runs - 2 * cut,
        }
    }

    fn runs(&self) -> usize {
        self.clipped.len() / self.typical.len()
    }

    /// The variance of the typical sum of some cells, and its degrees of freedom.
    fn variance(&self, cells: &[usize]) -> Option<(f64, f64)> {
        (self.kept > 1).then(|| {
            let runs = self.clipped.chunks(self.typical.len());
            let sums = Vec::from_iter(runs.map(|run| sum(run, cells)));
            let mean = sums.iter().sum::<f64>() / sums.len() as f64;
            let squares: f64 = sums.iter().map(|sum| (sum - mean).powi(2)).sum();
            let kept = self.kept as f64;
            (squares / (kept * (kept - 1.0)), kept - 1.0)
        })
    }
}

fn sum(values: &[f64], cells: &[usize]) -> f64 {
    cells.iter().map(|&cell| values[cell]).sum()
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub a: f64,
    pub b: f64,
    /// The variance of the change and its degrees of freedom, if anything tells them.
    noise: Option<(f64, f64)>,
    /// The part of that variance that is only assumed.
    assumed: f64,
}

impl Estimate {
    /// Of the sum of some cells. `sampling` is the variance that sampled stacks have by chance.
    pub fn new([a, b]: &[Side; 2], cells: &[usize], sampling: Option<f64>) -> Self {
        let mut noise = match (a.variance(cells), b.variance(cells)) {
            (Some((x, free_x)), Some((y, free_y))) => {
                let freedom = (x + y).powi(2) / (x * x / free_x + y * y / free_y);
                Some((x + y, if x + y > 0.0 { freedom } else { free_x }))
            }
            // A lone run is taken to vary as those of the other side do.
            (Some((x, freedom)), None) | (None, Some((x, freedom))) => {
                Some((x * (freedom + 2.0), freedom))
            }
            (None, None) => None,
        };
        let sums = [a, b].map(|side| sum(&side.typical, cells));
        let is_few = are_few([a.runs(), b.runs()]);
        let inner = match sampling {
            Some(variance) => Some((variance, MOST_FREEDOM)),
            None => within_runs(a, b, cells).filter(|_| !can_trim([a.runs(), b.runs()])),
        };
        let mut assumed = 0.0;
        if let Some((inner, freedom)) = inner {
            let (seen, seen_freedom) = noise.unwrap_or_default();
            noise = Some(match is_few {
                true => {
                    let variance = seen.max(inner + (ASSUMED_NOISE * sums[0]).powi(2));
                    assumed = variance - seen.max(inner);
                    (variance, freedom)
                }
                false if seen > inner => (seen, seen_freedom),
                false => (inner, freedom),
            });
        }
        Self {
            a: sums[0],
            b: sums[1],
            noise,
            assumed,
        }
    }

    /// With just the noise that the runs themselves show.
    pub fn unassuming(self) -> Self {
        let noise = self
            .noise
            .map(|(variance, freedom)| ((variance - self.assumed).max(0.0), freedom));
        Self {
            noise,
            assumed: 0.0,
            ..self
        }
    }

    pub fn change(&self) -> f64 {
        self.b - self.a
    }

    pub fn growth(&self) -> f64 {
        self.change() / self.a
    }

    pub fn error(&self) -> f64 {
        self.noise.map_or(f64::INFINITY, |noise| noise.0.sqrt())
    }
}

/// The variance of the change, from how it jumps between neighbouring cells. A change that lasts
/// for many cells hardly adds to that, and one that is a single spike is as large as its error.
fn within_runs(a: &Side, b: &Side, cells: &[usize]) -> Option<(f64, f64)> {
    let pairs = cells.iter().map(|&cell| (a.typical[cell], b.typical[cell]));
    let changes = Vec::from_iter(pairs.filter(|&pair| pair != (0.0, 0.0)).map(|(a, b)| b - a));
    let jumps = changes.windows(2).map(|pair| (pair[1] - pair[0]).powi(2));
    let count = changes.len() as f64;
    (changes.len() >= ENOUGH_CELLS).then(|| {
        (
            jumps.sum::<f64>() * count / (2.0 * (count - 1.0)),
            count - 1.0,
        )
    })
}

/// Student's quantiles are slow to compute, so they are kept, by rounded arguments.
#[derive(Default)]
pub struct Intervals(RefCell<HashMap<(u32, i32), f64>>);

impl Intervals {
    /// The interval that misses the true change with at most this chance.
    pub fn of(&self, estimate: &Estimate, chance: f64) -> Option<(f64, f64)> {
        let freedom = estimate.noise?.1.clamp(1.0, MOST_FREEDOM) as u32;
        let quarter_bits = (4.0 * chance.max(1e-12).log2()).floor() as i32;
        let mut known = self.0.borrow_mut();
        let errors = *known.entry((freedom, quarter_bits)).or_insert_with(|| {
            let student = StudentsT::new(0.0, 1.0, freedom.into()).expect("the freedom is above 0");
            -student.inverse_cdf((f64::from(quarter_bits) / 4.0).exp2() / 2.0)
        });
        let (change, margin) = (estimate.change(), errors * estimate.error());
        Some((change - margin, change + margin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(a: &[f64], b: &[f64], trims: bool) -> Estimate {
        Estimate::new(
            &[a, b].map(|runs| Side::new(runs.to_vec(), 1, trims)),
            &[0],
            None,
        )
    }

    /// The expected values are SciPy's, from `ttest_ind(b, a, equal_var=False, trim=…)`.
    #[test]
    fn it_is_the_test_of_welch_or_of_yuen() {
        let a = [10.0, 12.0, 11.0, 13.0, 40.0];
        let b = [14.0, 15.0, 17.0, 13.0, 16.0, 15.0];
        for (trims, t, freedom) in [(false, -0.382546, 4.081526), (true, 3.0, 3.857143)] {
            let found = estimate(&a, &b, trims);
            assert!((found.change() / found.error() - t).abs() < 1e-4);
            assert!((found.noise.unwrap().1 - freedom).abs() < 1e-4);
        }
    }

    /// The expected values are SciPy's, from `t.isf(chance / 2, freedom)`.
    #[test]
    fn far_quantiles_are_right() {
        for (freedom, bits, errors) in [
            (1.0, 10, 651.898),
            (2.0, 30, 32768.0),
            (10.0, 24, 14.18826),
            (1000.0, 36, 6.83174),
        ] {
            let (a, b, noise, assumed) = (0.0, 0.0, Some((1.0, freedom)), 0.0);
            let found = Intervals::default().of(
                &Estimate {
                    a,
                    b,
                    noise,
                    assumed,
                },
                0.5_f64.powi(bits),
            );
            assert!((found.unwrap().1 / errors - 1.0).abs() < 1e-3, "{found:?}");
        }
    }
}
