//! Finds the rows of a sorted stream that meet a given row.
//!
//! Rows here are closed ranges of integers, `first..=last`, and two meet if each one's `first` is
//! at most the other's `last`. That one test expresses half-open intervals, instants and SQL's
//! strict and inclusive comparisons, and stays exact for a row whose `last` is before its `first`.
//!
//! A lookup costs O(log n) for each match at worst, however long some rows are, and about O(1)
//! when the previous lookup was nearby, as it is for any stream in stored order.

use std::ops::Range;

/// Children of a node in the tree of maxima. More shortens the tree; fewer shortens each step.
const FAN_OUT: usize = 8;

/// The first row of `rows` that is not `before`, searched outward from `hint`.
#[inline]
pub fn seek(keys: &[i64], rows: &Range<usize>, hint: usize, before: impl Fn(i64) -> bool) -> usize {
    let mut low = hint.max(rows.start).min(rows.end);
    let (mut high, mut stride) = (low, 1);
    while high < rows.end && before(keys[high]) {
        low = high + 1;
        high = (high + stride).min(rows.end);
        stride *= 2;
    }
    while low > rows.start && !before(keys[low - 1]) {
        high = low - 1;
        low = low.saturating_sub(stride).max(rows.start);
        stride *= 2;
    }
    if low == high {
        return low;
    }
    low + keys[low..high].partition_point(|&key| before(key))
}

#[derive(Clone, Copy)]
pub struct Ranges<'a> {
    pub first: &'a [i64],
    pub last: &'a [i64],
}

/// Over rows that are sorted by `first` within each group.
pub struct Index {
    /// The greatest `last` of each row and those before it in its group.
    reach: Vec<i64>,
    /// Level `k` holds the greatest `last` of each `FAN_OUT^(k + 1)` rows.
    maxima: Vec<Vec<i64>>,
}

impl Index {
    pub fn new(last: &[i64], groups: &[Range<usize>]) -> Self {
        let mut reach = last.to_vec();
        for group in groups {
            let mut furthest = i64::MIN;
            for reach in &mut reach[group.clone()] {
                furthest = furthest.max(*reach);
                *reach = furthest;
            }
        }
        let mut maxima: Vec<Vec<i64>> = Vec::new();
        loop {
            let below = maxima.last().map_or(last, Vec::as_slice);
            if below.len() <= FAN_OUT {
                return Self { reach, maxima };
            }
            let nodes = below.chunks(FAN_OUT);
            let nodes = nodes.map(|node| node.iter().copied().fold(i64::MIN, i64::max));
            maxima.push(nodes.collect());
        }
    }

    /// The first row from `row` on whose `last` is at least `time`, in any group.
    fn next_reaching(&self, last: &[i64], mut row: usize, time: i64) -> usize {
        let mut level = 0;
        loop {
            let nodes = if level == 0 {
                last
            } else {
                &self.maxima[level - 1]
            };
            match nodes.get(row) {
                None => return last.len(),
                Some(&most) if most >= time && level == 0 => return row,
                Some(&most) if most >= time => (row, level) = (row * FAN_OUT, level - 1),
                Some(_) => {
                    row += 1;
                    while row.is_multiple_of(FAN_OUT) && level < self.maxima.len() {
                        (row, level) = (row / FAN_OUT, level + 1);
                    }
                }
            }
        }
    }
}

/// Consecutive probing rows of one group, and that group's indexed rows.
pub struct Run {
    pub probing: Range<usize>,
    pub indexed: Range<usize>,
}

#[derive(Clone, Default)]
pub struct Pairs {
    pub probing: Vec<u32>,
    pub indexed: Vec<u32>,
}

/// Lists the pairs that meet, a bounded number at a time, by probing row and then indexed row.
pub struct Search<'a> {
    pub probing: Ranges<'a>,
    pub indexed: Ranges<'a>,
    pub index: &'a Index,
    pub runs: &'a [Run],
    /// Among the first so many probing and indexed rows, the pairs are already known.
    pub known: (usize, usize),
    /// Stop at each probing row's first match.
    pub first_only: bool,
    pub position: Position,
}

#[derive(Default)]
pub struct Position {
    /// Every probing row before this one has had all its pairs listed.
    pub row: usize,
    /// The indexed row at which `row` goes on.
    resume: usize,
    hint: usize,
}

impl Search<'_> {
    pub fn is_done(&self) -> bool {
        self.runs.is_empty()
    }

    /// Gives up on the probing row whose pairs are partly listed.
    pub fn skip_row(&mut self) {
        self.position.resume = usize::MAX;
    }

    pub fn next_pairs(&mut self, limit: usize) -> Pairs {
        let mut pairs = Pairs::default();
        let Ranges { first, last } = self.indexed;
        let Position {
            mut resume,
            mut hint,
            ..
        } = self.position;
        while let [run, later @ ..] = self.runs {
            for row in run.probing.start.max(self.position.row)..run.probing.end {
                let (from, to) = (self.probing.first[row], self.probing.last[row]);
                hint = seek(&self.index.reach, &run.indexed, hint, |reach| reach < from);
                let known = if row < self.known.0 { self.known.1 } else { 0 };
                let mut other = hint.max(known).max(std::mem::take(&mut resume));
                while other < run.indexed.end && first[other] <= to {
                    if last[other] < from {
                        other = self.index.next_reaching(last, other, from);
                        continue;
                    }
                    if pairs.probing.len() == limit {
                        self.position = Position {
                            row,
                            resume: other,
                            hint,
                        };
                        return pairs;
                    }
                    pairs.probing.push(row as u32);
                    pairs.indexed.push(other as u32);
                    other = if self.first_only {
                        usize::MAX
                    } else {
                        other + 1
                    };
                }
            }
            self.runs = later;
        }
        self.position.row = self.probing.first.len();
        pairs
    }
}
