//! One path's time in each run, split by the rounds of the loops that it lies in.

use std::ops::Range;

use crate::{Texts, names, vec_bytes};

/// Smaller cells are less often spoilt by an interruption, and take more memory.
const MOST_CELLS: usize = 256;
const MOST_BINS: u32 = 64;
/// Of more loops, the outermost ones and the innermost tell the position.
const MOST_LOOPS: usize = 3;

/// A call that its caller makes several times. Neighbouring rounds may share a bin.
pub struct Loop {
    name: u32,
    depth: usize,
    pub rounds: u32,
    pub bins: usize,
}

impl Loop {
    pub fn new(name: u32, depth: usize, rounds: u32) -> Self {
        Self {
            name,
            depth,
            rounds,
            bins: rounds.min(MOST_BINS) as usize,
        }
    }

    fn bin(&self, round: u32) -> usize {
        let round = u64::from(round.min(self.rounds - 1));
        (round * self.bins as u64 / u64::from(self.rounds)) as usize
    }

    /// Such as `step 41-60 of 100`.
    pub fn describe(&self, bins: &Range<usize>, names: &Texts) -> String {
        let round = |bin: usize| (bin as u64 * u64::from(self.rounds)).div_ceil(self.bins as u64);
        let (name, all) = (names::brief(&names[self.name]), self.rounds);
        match (round(bins.start) + 1, round(bins.end)) {
            (first, last) if first == last => format!("{name} {first} of {all}"),
            (first, last) => format!("{name} {first}-{last} of {all}"),
        }
    }
}

pub struct Cells {
    pub loops: Vec<Loop>,
    /// In each run.
    pub width: usize,
    /// A run after another.
    pub self_durs: Vec<f64>,
    pub counts: Vec<f64>,
    /// When the first call of each began.
    pub times: Vec<i64>,
}

impl Cells {
    pub fn new(mut loops: Vec<Loop>, runs: usize) -> Self {
        if loops.len() > MOST_LOOPS {
            loops.drain(MOST_LOOPS - 1..loops.len() - 1);
        }
        let width = |loops: &[Loop]| loops.iter().map(|found| found.bins).product::<usize>();
        while width(&loops) > MOST_CELLS
            && let Some(finest) = loops.iter_mut().max_by_key(|found| found.bins)
        {
            finest.bins -= 1;
        }
        let width = width(&loops);
        Self {
            loops,
            width,
            self_durs: vec![0.0; runs * width],
            counts: vec![0.0; runs * width],
            times: vec![i64::MAX; runs * width],
        }
    }

    #[inline]
    pub fn add(&mut self, run: usize, round_at: impl Fn(usize) -> u32, ts: i64, self_dur: i64) {
        let within = |cell, found: &Loop| cell * found.bins + found.bin(round_at(found.depth));
        let cell = self.loops.iter().fold(run, within);
        // A query such as one with `random()` may give more runs in its second pass.
        if cell < self.counts.len() {
            self.self_durs[cell] += self_dur as f64;
            self.counts[cell] += 1.0;
            self.times[cell] = self.times[cell].min(ts);
        }
    }

    /// A cell's bin in the numbered loop.
    pub fn bin_of(&self, cell: usize, index: usize) -> usize {
        let inner = self.loops[index + 1..].iter().map(|found| found.bins);
        cell / inner.product::<usize>() % self.loops[index].bins
    }

    pub fn bytes(&self) -> usize {
        3 * vec_bytes(&self.counts)
    }
}
