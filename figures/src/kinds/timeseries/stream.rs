//! What is kept of one series: its samples, intervals and instants within the time shown.

use crate::Options;
use crate::input::Run;
use crate::options::Style;
use crate::reduce::busy::Busy;
use crate::reduce::grid::{Binary, Grid};
use crate::reduce::samples::{Extremes, Sample};
use crate::reduce::window::Window;
use crate::reduce::{Summary, Tally};

/// On a logarithmic axis, a grid holds `log2(x)` in steps of one over this.
pub(super) const LOG_STEPS: f64 = (1_u64 << 48) as f64;

#[derive(Clone)]
pub(super) struct Stream {
    window: Window,
    pub samples: Grid<Extremes, Binary>,
    pub spans: Busy,
    pub marks: Busy,
    /// The latest end of a row with both a value and a `dur`.
    pub holds_until: Option<i64>,
    pub off_axis: u64,
    log_x: bool,
    log_y: bool,
}

impl Stream {
    pub fn new(options: &Options, capacity: usize) -> Self {
        Self {
            window: Window::new(options),
            samples: Grid::new(capacity),
            spans: Busy::new(capacity),
            marks: Busy::new(capacity),
            holds_until: None,
            off_axis: 0,
            log_x: options.log_x,
            log_y: options.log_y,
        }
    }

    /// Carries the curve to the ends of the window, from the samples beyond them.
    pub fn reach_ends(&mut self, style: Style) {
        let Window {
            start,
            end,
            before,
            after,
        } = self.window;
        let cells = || {
            self.samples
                .cells()
                .map(|(_, cell)| cell)
                .filter(|cell| cell.count > 0)
        };
        let first = cells().next().map(|cell| cell.first).or(after);
        let last = cells().last().map(|cell| cell.last).or(before);
        let between = |ts: i64, from: Sample, to: Option<Sample>| match to {
            Some(to) if style == Style::Lines => {
                let share = ts.abs_diff(from.ts) as f64 / to.ts.abs_diff(from.ts).max(1) as f64;
                from.value + share * (to.value - from.value)
            }
            _ => from.value,
        };
        let at_start = before
            .filter(|_| first.is_some())
            .map(|from| (start, i64::MIN, between(start, from, first)));
        let at_end = last
            .filter(|_| after.is_some())
            .map(|from| (end, i64::MAX, between(end, from, after)));
        for (ts, seq, value) in at_start
            .into_iter()
            .chain(at_end)
            .filter(|_| style != Style::Points)
        {
            let run = Run {
                len: 1,
                ts: Some(&[ts]),
                dur: None,
                value: Some(&[value]),
                seq: Some(&[seq]),
            };
            self.samples.add_samples(run, self.log_y);
        }
    }

    fn add_within(&mut self, run: Run, tally: &Tally) {
        match (run.value, run.dur) {
            (None, None) => self.marks.add(run, tally),
            (None, Some(_)) => self.spans.add(run, tally),
            (Some(_), _) if self.log_x => {
                for (row, (x, _)) in run.intervals().enumerate() {
                    if x > 0 {
                        let ts = [((x as f64).log2() * LOG_STEPS) as i64];
                        self.samples.add_samples(
                            Run {
                                ts: Some(&ts),
                                ..run.slice(row..row + 1)
                            },
                            self.log_y,
                        );
                    } else {
                        self.off_axis += 1;
                    }
                }
            }
            (Some(_), dur) => {
                self.holds_until = self.holds_until.max(dur.map(|_| tally.end));
                self.samples.add_samples(run, self.log_y);
            }
        }
    }
}

impl Summary for Stream {
    fn add(&mut self, run: Run, tally: &Tally) {
        let mut window = self.window.clone();
        window.cut(run, tally, |run, tally| self.add_within(run, tally));
        self.window = window;
    }

    fn merge(&mut self, later: Self) {
        self.window.merge(&later.window);
        self.samples.merge(later.samples);
        self.spans.merge(later.spans);
        self.marks.merge(later.marks);
        self.holds_until = self.holds_until.max(later.holds_until);
        self.off_axis += later.off_axis;
    }
}
