//! `interval_union`, `interval_gaps` and `concurrency`: what one interval stream covers.
//!
//! Intervals that touch are merged. An instant covers no time, so it splits no gap and counts
//! for nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Kernel, Outcome, Output, Series};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Cover {
    Union,
    /// The union and the instants outside it: the fewest rows that meet whatever the input meets.
    UnionAndInstants,
    Gaps,
}

/// Writes `ts` and `dur`.
pub struct Merge {
    cover: Cover,
    growing: Option<(i64, i64)>,
}

impl Merge {
    pub fn new(cover: Cover) -> Self {
        Self {
            cover,
            growing: None,
        }
    }
}

impl Kernel for Merge {
    fn advance(&mut self, series: &mut Series, out: &mut Output) -> Outcome {
        for (&ts, &end) in series.ts.iter().zip(&series.end) {
            if ts == end && self.cover != Cover::UnionAndInstants {
                continue;
            }
            let (from, to) = self.growing.get_or_insert((ts, end));
            let is_instant_at_the_end = end == *to && *from < *to;
            if ts < *to || (ts == *to && !is_instant_at_the_end) {
                *to = end.max(*to);
                continue;
            }
            match self.cover {
                Cover::Gaps => out.push_interval(*to, ts)?,
                _ => out.push_interval(*from, *to)?,
            }
            self.growing = Some((ts, end));
        }
        if series.closed
            && self.cover != Cover::Gaps
            && let Some((from, to)) = self.growing.take()
        {
            out.push_interval(from, to)?;
        }
        let _ = series.forget(series.ts.len());
        Ok(())
    }
}

/// Writes `ts` and the number of open intervals, as integers, wherever that number changes.
#[derive(Default)]
pub struct Concurrency {
    open_ends: BinaryHeap<Reverse<i64>>,
    next: usize,
}

impl Kernel for Concurrency {
    fn advance(&mut self, series: &mut Series, out: &mut Output) -> Outcome {
        while !out.is_full() {
            let now = match (series.ts.get(self.next), self.open_ends.peek()) {
                (Some(&start), Some(&Reverse(end))) => start.min(end),
                (Some(&time), None) | (None, Some(&Reverse(time))) => time,
                (None, None) => break,
            };
            if !series.is_past(now) {
                break;
            }
            let before = self.open_ends.len();
            while self.open_ends.peek() == Some(&Reverse(now)) {
                self.open_ends.pop();
            }
            while series.ts.get(self.next) == Some(&now) {
                if series.end[self.next] > now {
                    self.open_ends.push(Reverse(series.end[self.next]));
                }
                self.next += 1;
            }
            if self.open_ends.len() != before {
                out.integers[0].push(now);
                out.integers[1].push(self.open_ends.len() as i64);
            }
        }
        self.next -= series.forget(self.next);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.open_ends.capacity() * 8
    }
}
