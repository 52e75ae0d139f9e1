//! Sums over a window that moves forward, without ever subtracting.
//!
//! Subtracting what leaves would let one outlier or NaN spoil every later window. Instead the
//! window is cut at a pivot: sums from each earlier row up to the pivot are stored, and later rows
//! are added to one running sum. When the window's start reaches the pivot, the pivot jumps to
//! the window's end. Each row is added at most twice, whatever the width.

use std::ops::Range;

#[derive(Clone)]
pub struct SlidingSum<const N: usize> {
    /// Entry `k` sums the `k + 1` rows before the pivot.
    before_pivot: Vec<[f64; N]>,
    pivot: usize,
    since_pivot: [f64; N],
    end: usize,
}

impl<const N: usize> Default for SlidingSum<N> {
    fn default() -> Self {
        Self {
            before_pivot: Vec::new(),
            pivot: 0,
            since_pivot: [0.0; N],
            end: 0,
        }
    }
}

impl<const N: usize> SlidingSum<N> {
    /// Whether a window from `start` reuses nothing, so that terms may change their origin.
    #[inline]
    pub fn starts_afresh(&self, start: usize) -> bool {
        start >= self.pivot
    }

    /// Sums `term` over `rows`, which is not empty and whose ends never move back.
    #[inline]
    pub fn sum(&mut self, rows: Range<usize>, term: impl Fn(usize) -> [f64; N]) -> [f64; N] {
        if self.starts_afresh(rows.start) {
            let mut total = [0.0; N];
            self.before_pivot.resize(rows.len(), total);
            for (sum, row) in self.before_pivot.iter_mut().zip(rows.clone().rev()) {
                total = add(total, term(row));
                *sum = total;
            }
            (self.pivot, self.end, self.since_pivot) = (rows.end, rows.end, [0.0; N]);
        }
        while self.end < rows.end {
            self.since_pivot = add(self.since_pivot, term(self.end));
            self.end += 1;
        }
        add(
            self.before_pivot[self.pivot - rows.start - 1],
            self.since_pivot,
        )
    }

    /// Follows the rows when the first `rows`, all before the window, have been dropped.
    pub fn shift(&mut self, rows: usize) {
        self.pivot = self.pivot.saturating_sub(rows);
        self.end = self.end.saturating_sub(rows);
    }

    pub fn held_bytes(&self) -> usize {
        self.before_pivot.capacity() * size_of::<[f64; N]>()
    }
}

#[inline]
fn add<const N: usize>(a: [f64; N], b: [f64; N]) -> [f64; N] {
    std::array::from_fn(|i| a[i] + b[i])
}
