//! How long each run took in general, by the median of its heaviest paths.
//!
//! A busy machine slows all the paths of a run together. Dividing that out leaves much less noise
//! in each. What the two sides differ by in general stays in, if it is itself more than noise.
//! A machine's speed also changes within a run, which the calls just before and after a cell show.

use super::cells::Cells;
use super::estimate::{Estimate, Intervals, Side, are_few, can_trim, median};
use super::tally::Tally;

/// The median of fewer paths could well be one that really changed.
const FEWEST_PATHS: usize = 5;
const MOST_PATHS: usize = 32;
/// How many cells of other paths tell the speed at a moment.
const NEIGHBOURS: usize = 6;

#[derive(Clone)]
struct Pace {
    /// The run's time over the usual, and what it is made to be.
    slowness: f64,
    steadied: f64,
    /// The time, the path and the slowness of cells, in order.
    moments: Vec<(i64, u32, f64)>,
}

pub struct Speeds {
    runs: Vec<Pace>,
    /// How much longer nearly every path takes in `b`, as a share of its time in `a`.
    pub general_growth: Option<f64>,
}

/// Each cell's time over its usual time, or NaN where either is none.
fn ratios(values: &[f64], width: usize) -> Vec<f64> {
    let usual = |cell| median(values.iter().skip(cell).step_by(width).copied().collect());
    let usual = Vec::from_iter((0..width).map(usual));
    let ratio = |(&own, &usual): (&f64, &f64)| match own.min(usual) > 0.0 {
        true => own / usual,
        false => f64::NAN,
    };
    values.iter().zip(usual.iter().cycle()).map(ratio).collect()
}

/// A path's slowness in each run.
fn by_run(ratios: &[f64], width: usize) -> Option<Vec<f64>> {
    let known = |run: &[f64]| {
        run.iter()
            .copied()
            .filter(|ratio| !ratio.is_nan())
            .collect()
    };
    let medians = ratios.chunks(width).map(|run| median(known(run)));
    medians
        .map(|ratio| (!ratio.is_nan()).then_some(ratio))
        .collect()
}

impl Speeds {
    pub fn new(tally: &Tally, intervals: &Intervals, chance: f64) -> Self {
        let [in_a, in_b] = tally.runs;
        let paths = tally.heaviest(MOST_PATHS);
        let paths = paths.filter(|entries| entries.len() == in_a + in_b);
        let unknown = Pace {
            slowness: 1.0,
            steadied: 1.0,
            moments: Vec::new(),
        };
        let mut runs = vec![unknown.clone(); in_a + in_b];
        let paths = paths.filter_map(|entries| {
            let node = entries[0].node;
            let Some(cells) = tally.nodes[node as usize].cells else {
                let totals = Vec::from_iter(entries.iter().map(|entry| entry.self_dur as f64));
                return by_run(&ratios(&totals, 1), 1);
            };
            let cells = &tally.cells[usize::from(cells)];
            let ratios = ratios(&cells.self_durs, cells.width);
            for (cell, &ratio) in ratios
                .iter()
                .enumerate()
                .filter(|(_, ratio)| !ratio.is_nan())
            {
                (runs[cell / cells.width].moments).push((cells.times[cell], node, ratio));
            }
            by_run(&ratios, cells.width)
        });
        let paths = Vec::from_iter(paths);
        let mut speeds = Self {
            runs,
            general_growth: None,
        };
        if paths.len() < FEWEST_PATHS || tally.runs.contains(&0) {
            speeds.runs.fill(unknown);
            return speeds;
        }
        let estimate = |runs: &[f64]| {
            let sides = [&runs[..in_a], &runs[in_a..]]
                .map(|runs| Side::new(runs.to_vec(), 1, can_trim(tally.runs)));
            Estimate::new(&sides, &[0], None)
        };
        let slowness = |run| median(paths.iter().map(|path| path[run]).collect());
        let slowness = Vec::from_iter((0..in_a + in_b).map(slowness));
        let general = estimate(&slowness);
        let is_noise = !are_few(tally.runs)
            && (intervals.of(&general, chance))
                .is_some_and(|(low, high)| low <= 0.0 && 0.0 <= high);
        for (run, pace) in speeds.runs.iter_mut().enumerate() {
            pace.slowness = slowness[run];
            pace.steadied = if is_noise || run < in_a {
                general.a
            } else {
                general.b
            };
            pace.moments
                .sort_unstable_by_key(|&(ts, node, _)| (ts, node));
        }
        let follows = |path: &&Vec<f64>| estimate(path).change() / general.change() > 0.5;
        let is_broad = 4 * paths.iter().filter(follows).count() >= 3 * paths.len();
        if !is_noise && is_broad && general.change() != 0.0 {
            speeds.general_growth = Some(general.change() / general.a);
        }
        speeds
    }

    /// A path's cells, a run after another, as if each run had gone at the typical speed.
    pub fn steadied(&self, values: &[f64], width: usize) -> Vec<f64> {
        let runs = values.chunks(width).zip(&self.runs);
        runs.flat_map(|(run, pace)| {
            run.iter()
                .map(|value| value * (pace.steadied / pace.slowness))
        })
        .collect()
    }

    /// Likewise, by the speed of other paths at the time of each cell.
    pub fn steadied_locally(&self, node: u32, cells: &Cells) -> Option<Vec<f64>> {
        let steadied = |(cell, (value, &ts)): (usize, (&f64, &i64))| {
            let pace = &self.runs[cell / cells.width];
            let (before, after) = pace
                .moments
                .split_at(pace.moments.partition_point(|m| m.0 <= ts));
            let other = |moment: &(i64, u32, f64)| (moment.1 != node).then_some(moment.2);
            let before = before.iter().rev().filter_map(other).take(NEIGHBOURS / 2);
            let near =
                Vec::from_iter(before.chain(after.iter().filter_map(other).take(NEIGHBOURS / 2)));
            (near.len() >= NEIGHBOURS / 2).then(|| value * (pace.steadied / median(near)))
        };
        cells
            .self_durs
            .iter()
            .zip(&cells.times)
            .enumerate()
            .map(steadied)
            .collect()
    }
}
