//! `utilization` and `mmu`: the share of a moving window that is not paused.
//!
//! The pauses are disjoint. The paused time in the window changes at a steady rate until one of
//! its two edges meets an end of a pause, so visiting those corners gives the exact curve, and
//! its exact minimum. Only windows wholly within the bounds count.

use super::{Kernel, Outcome, Output, Series};

/// The first and last moment that a window may touch.
pub type Bounds = (i64, i64);

#[derive(Default)]
struct Edge {
    /// The first pause that ends after this edge.
    pause: usize,
    /// The length of the pauses before that one.
    passed: u64,
}

impl Edge {
    /// Moves to `time`. Gives the paused time before it and the next end of a pause after it,
    /// or `None` if those depend on pauses to come.
    #[inline]
    fn seek(&mut self, pauses: &Series, time: i64) -> Option<(u64, i64)> {
        while let Some(&end) = pauses.end.get(self.pause) {
            let start = pauses.ts[self.pause];
            if time < start {
                return Some((self.passed, start));
            }
            if time < end {
                return Some((self.passed + time.abs_diff(start), end));
            }
            self.passed += end.abs_diff(start);
            self.pause += 1;
        }
        pauses.closed.then_some((self.passed, i64::MAX))
    }
}

struct Window {
    width: i64,
    step: Option<i64>,
    /// Where the window ends next; `None` once it has reached `last_end`.
    end: Option<i64>,
    last_end: i64,
    head: Edge,
    tail: Edge,
}

impl Window {
    fn new(width: i64, step: Option<i64>, bounds: Option<Bounds>) -> Self {
        Self {
            width,
            step,
            end: bounds.and_then(|(from, to)| from.checked_add(width).filter(|&end| end <= to)),
            last_end: bounds.map_or(0, |(_, to)| to),
            head: Edge::default(),
            tail: Edge::default(),
        }
    }

    /// The next position's end, and the paused time within it.
    #[inline]
    fn slide(&mut self, pauses: &Series) -> Option<(i64, u64)> {
        let end = self.end?;
        let (before_tail, tail_corner) = self.tail.seek(pauses, end - self.width)?;
        let (before_head, head_corner) = self.head.seek(pauses, end)?;
        let corner = head_corner.min(tail_corner.saturating_add(self.width));
        self.end = match self.step {
            Some(step) => end.checked_add(step).filter(|&next| next <= self.last_end),
            None => (end < self.last_end).then_some(corner.min(self.last_end)),
        };
        Some((end, before_head - before_tail))
    }

    fn share(&self, paused: u64) -> f64 {
        (self.width.unsigned_abs() - paused) as f64 / self.width as f64
    }
}

fn forget_passed_pauses(windows: &mut [Window], pauses: &mut Series) {
    let moving = || windows.iter().filter(|window| window.end.is_some());
    let needed = moving().map(|w| w.tail.pause.min(w.head.pause)).min();
    let moved = pauses.forget(needed.unwrap_or(pauses.ts.len()));
    for window in windows.iter_mut().filter(|window| window.end.is_some()) {
        window.head.pause -= moved;
        window.tail.pause -= moved;
    }
}

/// Writes `ts` and `value` at each corner, or at each step.
pub struct Utilization(Window);

impl Utilization {
    pub fn new(width: i64, step: Option<i64>, bounds: Option<Bounds>) -> Self {
        Self(Window::new(width, step, bounds))
    }
}

impl Kernel for Utilization {
    fn advance(&mut self, pauses: &mut Series, out: &mut Output) -> Outcome {
        while !out.is_full()
            && let Some((end, paused)) = self.0.slide(pauses)
        {
            out.push_sample(end, self.0.share(paused));
        }
        forget_passed_pauses(std::slice::from_mut(&mut self.0), pauses);
        Ok(())
    }
}

/// Writes, for each width, the width and the worst window's start as integers, and its share.
pub struct MinimumUtilization {
    windows: Vec<Window>,
    /// The end and the paused time of each width's worst window so far.
    worst: Vec<Option<(i64, u64)>>,
}

impl MinimumUtilization {
    pub fn new(widths: &[i64], bounds: Option<Bounds>) -> Self {
        let windows = widths.iter().map(|&w| Window::new(w, None, bounds));
        Self {
            windows: windows.collect(),
            worst: vec![None; widths.len()],
        }
    }
}

impl Kernel for MinimumUtilization {
    fn advance(&mut self, pauses: &mut Series, out: &mut Output) -> Outcome {
        for (window, worst) in self.windows.iter_mut().zip(&mut self.worst) {
            while let Some((end, paused)) = window.slide(pauses) {
                if worst.is_none_or(|(_, most)| paused > most) {
                    *worst = Some((end, paused));
                }
            }
        }
        forget_passed_pauses(&mut self.windows, pauses);
        if pauses.closed {
            for (window, worst) in self.windows.drain(..).zip(&self.worst) {
                out.integers[0].push(window.width);
                out.integers[1].push_option(worst.map(|(end, _)| end - window.width));
                out.floats[0].push_option(worst.map(|(_, paused)| window.share(paused)));
            }
        }
        Ok(())
    }
}
