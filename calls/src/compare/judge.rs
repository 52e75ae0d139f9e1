//! Decides which paths changed, and where in their loops.
//!
//! The chance of any false finding is shared out among the paths, half of it evenly and half by
//! their time. A path spends its part on its whole and on all stretches of rounds, each measured
//! with the speed of each run divided out, and with that of each moment.

use std::ops::Range;

use super::cells::Cells;
use super::estimate::{Estimate, Intervals, Side, are_few, can_trim};
use super::speeds::Speeds;
use super::tally::{Entry, Tally};
use crate::Texts;

#[derive(Clone, Copy, Debug)]
pub struct Strictness {
    /// That all the intervals hold at once.
    pub confidence: f64,
    /// A change must surely be more than this share of the time that it is in.
    pub tolerance: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    Faster,
    Appeared,
    Vanished,
    /// It changed only as nearly all paths did.
    General,
    #[default]
    Noise,
    /// It changed, but the runs are too few to tell how much it would by chance.
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Appeared => "appeared",
            Self::Vanished => "vanished",
            Self::General => "general",
            Self::Noise => "noise",
            Self::Unknown => "unknown",
        }
    }
}

/// One path. The pairs are of `a` and `b`.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub verdict: Verdict,
    /// Means over all the runs of a side.
    pub counts: [f64; 2],
    pub self_durs: [f64; 2],
    pub change: f64,
    pub interval: Option<(f64, f64)>,
    /// The rounds that hold most of the change, if some do.
    pub rounds: Option<Box<str>>,
    /// The change over the time in `a`, in those rounds if there are any.
    pub growth: Option<f64>,
}

pub struct Judge<'a> {
    tally: &'a Tally,
    names: &'a Texts,
    speeds: Speeds,
    intervals: Intervals,
    strictness: Strictness,
    total: f64,
    paths: f64,
}

/// One way to measure a path's change.
#[derive(Clone)]
struct Measure<'a> {
    /// A run after another.
    values: &'a [f64],
    /// The same with less divided out. If a path's neighbours changed, the speed of the moment makes
    /// it seem to have too, so these must show at least half of any change.
    witness: Option<&'a [f64]>,
    width: usize,
    cells: Vec<usize>,
    trims: bool,
    sampling: Option<f64>,
    chance: f64,
}

#[derive(Clone)]
struct Finding {
    estimate: Estimate,
    interval: Option<(f64, f64)>,
    verdict: Verdict,
    /// The rounds that hold most of the change, and the growth there.
    rounds: Option<(String, f64)>,
}

impl Finding {
    fn agrees_with(&self, other: &Self) -> bool {
        self.estimate.change() * other.estimate.change() > 0.0
    }

    fn is_own_change(&self) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::Faster)
    }

    fn is_change(&self) -> bool {
        !matches!(self.verdict, Verdict::Noise | Verdict::Unknown)
    }
}

impl<'a> Judge<'a> {
    pub fn new(tally: &'a Tally, names: &'a Texts, strictness: Strictness) -> Self {
        let intervals = Intervals::default();
        Self {
            speeds: Speeds::new(tally, &intervals, 1.0 - strictness.confidence),
            total: tally
                .entries
                .iter()
                .map(|entry| entry.self_dur.max(0) as f64)
                .sum(),
            paths: tally.by_path().count() as f64,
            tally,
            names,
            intervals,
            strictness,
        }
    }

    pub fn general_growth(&self) -> Option<f64> {
        self.speeds.general_growth
    }

    /// `b` is divided by `b_slowness`.
    fn sides(&self, measure: &Measure, b_slowness: f64) -> [Side; 2] {
        let [in_a, in_b] = self.tally.runs;
        [(0..in_a, 1.0), (in_a..in_a + in_b, b_slowness)].map(|(runs, slowness)| {
            let values = &measure.values[runs.start * measure.width..runs.end * measure.width];
            let values = values.iter().map(|value| value / slowness).collect();
            Side::new(values, measure.width, measure.trims)
        })
    }

    fn find(&self, measure: &Measure) -> Finding {
        let test = |b_slowness| {
            let sides = self.sides(measure, b_slowness);
            let estimate = Estimate::new(&sides, &measure.cells, measure.sampling);
            let interval = self.intervals.of(&estimate, measure.chance);
            let least = self.strictness.tolerance * estimate.a.abs();
            let seen = self.intervals.of(&estimate.unassuming(), measure.chance);
            let (low, high) = seen.unwrap_or((estimate.change(), estimate.change()));
            let verdict = match interval {
                Some((low, _)) if low > least => Verdict::Slower,
                Some((_, high)) if high < -least => Verdict::Faster,
                _ if low > least || high < -least => Verdict::Unknown,
                _ => Verdict::Noise,
            };
            Finding {
                estimate,
                interval,
                verdict,
                rounds: None,
            }
        };
        let mut finding = test(1.0);
        if let Some(values) = measure.witness.filter(|_| finding.is_change()) {
            let witness = self.find(&Measure {
                values,
                witness: None,
                ..measure.clone()
            });
            if witness.estimate.change() / finding.estimate.change() < 0.5 {
                return witness;
            }
        }
        if let Some(growth) = self.speeds.general_growth
            && finding.is_change()
            && (growth > 0.0) == (finding.verdict == Verdict::Slower)
            && test(1.0 + growth).verdict != finding.verdict
        {
            finding.verdict = Verdict::General;
        }
        finding
    }

    /// The cells of a path, if its calls land in the same ones in nearly all runs of a side.
    /// Otherwise setting outliers aside would drop the calls themselves.
    fn steady_cells(&self, node: u32) -> Option<&Cells> {
        let cells = &self.tally.cells[usize::from(self.tally.nodes[node as usize].cells?)];
        let (a, b) = cells.counts.split_at(self.tally.runs[0] * cells.width);
        let is_steady = |counts: &[f64]| {
            let total = |trims| -> f64 {
                Side::new(counts.to_vec(), cells.width, trims)
                    .typical
                    .iter()
                    .sum()
            };
            total(true) >= 0.95 * total(false)
        };
        (is_steady(a) && is_steady(b)).then_some(cells)
    }

    pub fn path(&self, entries: &[Entry]) -> Difference {
        let runs = self.tally.runs;
        let mut totals = vec![0.0; runs[0] + runs[1]];
        let (mut path, mut present, mut sampling) = (Difference::default(), [0, 0], 0.0);
        for entry in entries {
            let side = usize::from(entry.run as usize >= runs[0]);
            let (count, self_dur) = (entry.count as f64, entry.self_dur as f64);
            totals[entry.run as usize] = self_dur;
            present[side] += 1;
            path.counts[side] += count;
            path.self_durs[side] += self_dur;
            sampling += (self_dur / runs[side] as f64).powi(2) / count;
        }
        let share = (path.self_durs[0] + path.self_durs[1]).max(0.0) / self.total.max(1.0);
        for (side, runs) in runs.into_iter().enumerate() {
            path.counts[side] /= runs.max(1) as f64;
            path.self_durs[side] /= runs.max(1) as f64;
        }
        let plain = Measure {
            values: &totals,
            witness: None,
            width: 1,
            cells: vec![0],
            trims: false,
            sampling: self.tally.is_sampled.then_some(sampling),
            chance: (1.0 - self.strictness.confidence) * (share + 1.0 / self.paths) / 8.0,
        };
        let mut finding = self.find(&plain);
        if let Some(absent) = present.iter().position(|&runs| runs == 0) {
            let is_constant = present[1 - absent] == runs[1 - absent] && !self.tally.is_sampled;
            finding.verdict = match is_constant || finding.is_change() {
                true => [Verdict::Appeared, Verdict::Vanished][absent],
                false => Verdict::Noise,
            };
        } else {
            finding = self.refine(entries[0].node, plain, finding);
        }
        let (rounds, growth) = finding.rounds.unzip();
        let growth = growth.unwrap_or(finding.estimate.growth());
        Difference {
            verdict: finding.verdict,
            change: finding.estimate.change(),
            interval: finding.interval,
            rounds: rounds.map(Box::from),
            growth: Some(growth).filter(|growth| growth.is_finite()),
            ..path
        }
    }

    /// Sets outliers and the machine's speed aside, where that tells more than the plain means do.
    fn refine(&self, node: u32, plain: Measure, by_means: Finding) -> Finding {
        let cells = self.steady_cells(node);
        let (values, width) =
            cells.map_or((plain.values, 1), |cells| (&cells.self_durs, cells.width));
        let measure = |values| Measure {
            values,
            width,
            cells: (0..width).collect(),
            trims: can_trim(self.tally.runs),
            ..plain
        };
        if are_few(self.tally.runs) {
            let Some(cells) = cells else { return by_means };
            let mut whole = self.find(&measure(values));
            let stretch = self.stretch(cells, &measure(values));
            let is_telling = |stretch: &Finding| {
                let is_spike = stretch.estimate.b > 2.0 * stretch.estimate.a
                    || stretch.estimate.a > 2.0 * stretch.estimate.b;
                stretch.agrees_with(&whole) && (is_spike || stretch.verdict != Verdict::Noise)
            };
            whole.rounds = stretch
                .filter(is_telling)
                .and_then(|stretch| stretch.rounds);
            return whole;
        }
        let by_runs = self.speeds.steadied(values, width);
        let by_moments = cells.and_then(|cells| self.speeds.steadied_locally(node, cells));
        // Without trimming, only the cells show that a few interruptions make up a total.
        let mut best = if can_trim(self.tally.runs) {
            by_means
        } else {
            self.find(&measure(values))
        };
        let locally = by_moments.as_ref().map(|values| Measure {
            witness: Some(&by_runs),
            ..measure(values)
        });
        for measure in [Some(measure(&by_runs)), locally].into_iter().flatten() {
            let whole = self.find(&measure);
            let is_sharper = whole.estimate.error() < best.estimate.error() / 2.0;
            if (whole.is_change(), is_sharper) > (best.is_change(), false)
                && (whole.is_own_change() || !best.is_own_change())
            {
                best = Finding {
                    rounds: best.rounds,
                    ..whole
                };
            }
            match cells.and_then(|cells| self.stretch(cells, &measure)) {
                Some(stretch) if stretch.is_own_change() && !best.is_own_change() => best = stretch,
                Some(stretch) if stretch.is_own_change() && stretch.agrees_with(&best) => {
                    best.rounds = stretch.rounds
                }
                _ => {}
            }
        }
        best
    }

    /// The rounds of one loop in which the change stands out most, if they hold the bulk of it.
    fn stretch(&self, cells: &Cells, whole: &Measure) -> Option<Finding> {
        let sides = self.sides(whole, 1.0 + self.speeds.general_growth.unwrap_or(0.0));
        let (mut best, mut tried) = (None::<(f64, usize, Range<usize>)>, 0);
        for (index, found) in cells.loops.iter().enumerate() {
            let mut bins = vec![[0.0; 2]; found.bins];
            for cell in 0..cells.width {
                for (total, side) in bins[cells.bin_of(cell, index)].iter_mut().zip(&sides) {
                    *total += side.typical[cell];
                }
            }
            for start in 0..bins.len() {
                let (mut a, mut b) = (0.0, 0.0);
                for (last, bin) in bins.iter().enumerate().skip(start) {
                    (a, b, tried) = (a + bin[0], b + bin[1], tried + 1);
                    // Noise grows with the root of the time.
                    let score = (b - a) * (b - a) / (a + b);
                    if score > best.as_ref().map_or(0.0, |best| best.0) {
                        best = Some((score, index, start..last + 1));
                    }
                }
            }
        }
        let (_, index, bins) = best?;
        let is_inside = |&cell: &usize| bins.contains(&cells.bin_of(cell, index));
        let (inside, outside): (Vec<_>, Vec<_>) = (0..cells.width).partition(is_inside);
        let [here, rest] = [&inside, &outside].map(|cells| Estimate::new(&sides, cells, None));
        let relative = |part: &Estimate| part.change() / (part.a + part.b);
        let stands_out = relative(&rest) / relative(&here) < 0.5;
        // Work that only moved to other rounds, as it does when a loop gains one, is no change.
        let moved = -rest.change() * here.change().signum();
        let has_moved = moved > here.change().abs() / 2.0
            && (moved > 3.0 * rest.error() || are_few(self.tally.runs));
        (stands_out && !has_moved).then(|| {
            let measure = Measure {
                cells: inside,
                chance: whole.chance / f64::from(tried),
                ..whole.clone()
            };
            let mut finding = self.find(&measure);
            let rounds = cells.loops[index].describe(&bins, self.names);
            finding.rounds = Some((rounds, finding.estimate.growth()));
            finding
        })
    }
}
