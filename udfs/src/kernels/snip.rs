//! `snip`: a time axis with disjoint cuts removed.
//!
//! The cut time before a moment may exceed a bigint though the snipped moment never does, so
//! totals wrap, and come out right in the subtraction.

use std::ops::Range;

use super::overlap::seek;

/// The cut time before each cut in its group. The first group had `earlier` before these.
pub fn cut_before_each(
    ts: &[i64],
    end: &[i64],
    groups: &[Range<usize>],
    mut earlier: i64,
) -> Vec<i64> {
    let mut before = vec![0; ts.len()];
    for group in groups {
        let mut total = std::mem::take(&mut earlier);
        for cut in group.clone() {
            before[cut] = total;
            total = total.wrapping_add(end[cut] - ts[cut]);
        }
    }
    before
}

/// One group's cuts, with a memory of where the last lookup was.
#[derive(Clone)]
pub struct Cuts<'a> {
    ts: &'a [i64],
    end: &'a [i64],
    before: &'a [i64],
    next: usize,
}

impl<'a> Cuts<'a> {
    pub fn new(ts: &'a [i64], end: &'a [i64], before: &'a [i64], group: Range<usize>) -> Self {
        Self {
            ts: &ts[group.clone()],
            end: &end[group.clone()],
            before: &before[group],
            next: 0,
        }
    }

    /// The moment on the snipped axis, and whether it lies within a cut.
    #[inline]
    pub fn snip(&mut self, time: i64) -> (i64, bool) {
        self.next = seek(self.ts, &(0..self.ts.len()), self.next, |start| {
            start <= time
        });
        let Some(cut) = self.next.checked_sub(1) else {
            return (time, false);
        };
        let removed = self.before[cut].wrapping_add(time.min(self.end[cut]) - self.ts[cut]);
        (time.wrapping_sub(removed), time < self.end[cut])
    }
}
