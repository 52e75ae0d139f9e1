//! Equal cells along a line whose extent is not known beforehand.
//!
//! A grid starts with the finest cells and merges neighbours whenever the points seen so far
//! would need more than its capacity. Cell edges are multiples of the cell width, so the
//! final grid depends only on the least and the greatest point, not on their order.

use std::collections::VecDeque;
use std::ops::Range;

use multiversion::multiversion;

pub(crate) trait Cell: Clone + Default {
    fn merge(&mut self, later: Self);
}

impl Cell for u64 {
    fn merge(&mut self, later: Self) {
        *self += later;
    }
}

/// Numbers the cells of one width.
pub(crate) trait Ruler: Copy {
    type Point: Copy;
    const FINEST: i32;
    /// How many cells merge into one of the next level.
    const RADIX: i64;
    fn at_level(level: i32) -> Self;
    /// The cell that holds the point, unless the cells are too fine to number that far.
    fn index(&self, point: Self::Point) -> Option<i64>;
}

/// Cells of `2^level` integers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binary(i32);

impl Ruler for Binary {
    type Point = i64;
    const FINEST: i32 = 0;
    const RADIX: i64 = 2;

    fn at_level(level: i32) -> Self {
        Self(level)
    }

    #[inline(always)]
    fn index(&self, point: i64) -> Option<i64> {
        Some(point >> self.0)
    }
}

/// Cells `10^level` wide, whose edges are the floats that their decimals are read as.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal {
    // One of the first two is 1: a negative power of ten is not exact, but its inverse is.
    times: f64,
    over: f64,
    inverse: f64,
}

impl Decimal {
    /// The cell of a point that is known to have one.
    #[inline(always)]
    fn near_index(&self, point: f64) -> i64 {
        // Adding this leaves a float no bits for a fraction, which rounds it without a call.
        const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
        let shifted = point * self.inverse + ROUNDER;
        let nearest = shifted - ROUNDER;
        let index = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i64;
        index - i64::from(self.edge(nearest) > point)
    }

    #[inline(always)]
    pub fn edge(&self, index: f64) -> f64 {
        index * self.times / self.over
    }
}

impl Ruler for Decimal {
    type Point = f64;
    const FINEST: i32 = -300;
    const RADIX: i64 = 10;

    fn at_level(level: i32) -> Self {
        let (times, over) = (10_f64.powi(level.max(0)), 10_f64.powi((-level).max(0)));
        Self {
            times,
            over,
            inverse: over / times,
        }
    }

    #[inline(always)]
    fn index(&self, point: f64) -> Option<i64> {
        ((point * self.inverse).abs() < 1e14).then(|| self.near_index(point))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Grid<C, R> {
    level: i32,
    ruler: R,
    first: i64,
    cells: VecDeque<C>,
    capacity: u64,
}

impl<C: Cell, R: Ruler> Grid<C, R> {
    pub fn new(capacity: usize) -> Self {
        Self {
            level: R::FINEST,
            ruler: R::at_level(R::FINEST),
            first: 0,
            cells: VecDeque::new(),
            capacity: capacity.max(2) as u64,
        }
    }

    pub fn level(&self) -> i32 {
        self.level
    }

    /// The indices of the first and the last cell, which both hold a point.
    pub fn extent(&self) -> Option<(i64, i64)> {
        let last = self.cells.len().checked_sub(1)?;
        Some((self.first, self.first + last as i64))
    }

    pub fn cells(&self) -> impl Iterator<Item = (i64, &C)> {
        let indexed = self.cells.iter().enumerate();
        indexed.map(|(offset, cell)| (self.first + offset as i64, cell))
    }

    /// The cell that holds a point, which must be finite.
    #[inline(always)]
    pub fn cell(&mut self, point: R::Point) -> &mut C {
        let offset = self
            .ruler
            .index(point)
            .and_then(|index| index.checked_sub(self.first));
        let offset = match offset {
            Some(offset) if (offset as u64) < self.cells.len() as u64 => offset as usize,
            _ => self.reach(point),
        };
        &mut self.cells[offset]
    }

    #[cold]
    fn reach(&mut self, point: R::Point) -> usize {
        loop {
            match self.ruler.index(point) {
                Some(index) if self.extend(index, index) => return (index - self.first) as usize,
                _ => self.coarsen_to(self.level + 1),
            }
        }
    }

    /// Adds cells to cover `low..=high`, unless that takes more than the capacity.
    fn extend(&mut self, low: i64, high: i64) -> bool {
        let (first, last) = self.extent().unwrap_or((low, high));
        let (low, high) = (low.min(first), high.max(last));
        if high.abs_diff(low) >= self.capacity {
            return false;
        }
        (low..first).for_each(|_| self.cells.push_front(C::default()));
        self.cells.resize((high - low) as usize + 1, C::default());
        self.first = low;
        true
    }

    pub fn coarsen_to(&mut self, level: i32) {
        if level <= self.level {
            return;
        }
        for _ in self.level..level {
            let first = self.first.div_euclid(R::RADIX);
            let skipped = self.first.rem_euclid(R::RADIX) as usize;
            for (offset, cell) in std::mem::take(&mut self.cells).into_iter().enumerate() {
                match self.cells.get_mut((skipped + offset) / R::RADIX as usize) {
                    Some(earlier) => earlier.merge(cell),
                    None => self.cells.push_back(cell),
                }
            }
            self.first = first;
        }
        (self.level, self.ruler) = (level, R::at_level(level));
    }

    pub fn merge(&mut self, mut later: Self) {
        self.coarsen_to(later.level);
        loop {
            later.coarsen_to(self.level);
            match later.extent() {
                None => return,
                Some((low, high)) if self.extend(low, high) => break,
                Some(_) => self.coarsen_to(self.level + 1),
            }
        }
        let shared = self.cells.range_mut((later.first - self.first) as usize..);
        shared
            .zip(later.cells)
            .for_each(|(cell, later)| cell.merge(later));
    }
}

impl Grid<u64, Decimal> {
    /// Counts finite points, given the least and the greatest of them.
    pub fn count(&mut self, points: &[f64], least: f64, greatest: f64) {
        if !points.is_empty() {
            self.cell(least);
            self.cell(greatest);
            count_within(points, self.ruler, self.first, self.cells.make_contiguous());
        }
    }
}

#[multiversion(targets = "simd")]
fn count_within(points: &[f64], ruler: Decimal, first: i64, cells: &mut [u64]) {
    // Finding the cells apart from counting in them lets the arithmetic be vectorised.
    let (mut offsets, last) = ([0; 64], cells.len() - 1);
    for points in points.chunks(offsets.len()) {
        for (offset, &point) in offsets.iter_mut().zip(points) {
            *offset = (ruler.near_index(point) - first).max(0) as usize;
        }
        offsets[..points.len()]
            .iter()
            .for_each(|&offset| cells[offset.min(last)] += 1);
    }
}

impl<C: Cell> Grid<C, Binary> {
    /// Gives each stretch of rows whose times share a cell to that cell.
    #[inline(always)]
    pub fn for_each_stretch(&mut self, times: &[i64], mut take: impl FnMut(&mut C, Range<usize>)) {
        let mut start = 0;
        while let Some(&first) = times.get(start) {
            let level = self.level;
            let same = times[start..]
                .iter()
                .take_while(|&&ts| (ts ^ first) >> level == 0);
            let end = start + same.count();
            take(self.cell(first), start..end);
            start = end;
        }
    }

    /// The first integer of a cell.
    pub fn start(&self, index: i64) -> i128 {
        i128::from(index) << self.level
    }

    pub fn cell_width(&self) -> i128 {
        1 << self.level
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::reduce::testing::seeded;

    fn count<R: Ruler>(points: &[R::Point], partition: usize) -> Grid<u64, R> {
        let mut total = Grid::new(16);
        for points in points.chunks(partition) {
            let mut grid = Grid::new(16);
            points.iter().for_each(|&point| *grid.cell(point) += 1);
            total.merge(grid);
        }
        total
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn integers_land_in_the_finest_cells_that_fit(
            points in vec(prop_oneof![9 => -300..300_i64, 1 => any::<i64>()], 1..12),
            partition in 1..12_usize,
        ) {
            let (low, high) = (points.iter().min().unwrap(), points.iter().max().unwrap());
            let level = (0..64).find(|l| (high >> l).abs_diff(low >> l) < 16).unwrap();
            let grid = count::<Binary>(&points, partition);
            prop_assert_eq!(grid.level(), level);
            prop_assert_eq!(grid.extent(), Some((low >> level, high >> level)));
            for (index, &found) in grid.cells() {
                let expected = points.iter().filter(|&point| point >> level == index).count();
                prop_assert_eq!(found, expected as u64);
            }
        }

        #[test]
        fn a_decimal_on_an_edge_belongs_to_the_cell_above(
            hundredths in vec(-400..400_i64, 2..20), partition in 1..20_usize,
        ) {
            let points: Vec<f64> = hundredths.iter().map(|&n| n as f64 / 100.0).collect();
            let grid = count::<Decimal>(&points, partition);
            prop_assume!(grid.level() >= -2);
            let width = 10_i64.pow((grid.level() + 2) as u32);
            prop_assert_eq!(grid.cells().map(|cell| cell.1).sum::<u64>(), points.len() as u64);
            for (index, &found) in grid.cells() {
                let expected = hundredths.iter().filter(|n| n.div_euclid(width) == index).count();
                prop_assert_eq!(found, expected as u64);
            }
        }
    }
}
