//! The figures of runs that are aligned with one another.
//!
//! Unlike other figures, they hold their samples in memory: a path depends on every one.

mod curves;
pub(super) mod matrix;
mod read;
pub(super) mod stacked;

use std::ops::Range;

use tine_align::{Alignment, Cell, MOST_COMPARISONS, Method, Run, Warp};

use crate::layout::axis::Axis;
use crate::layout::time::Timeline;
use crate::scene::Color;
use crate::{Error, Options};

const HIGHLIGHT: Color = Color::hex(0xe01010);

/// From a moment up to another. It is an instant if they are equal.
type Span = (i64, i64);

/// One run, with at least one sample.
struct Trace {
    name: String,
    run: Run,
}

impl Trace {
    /// When a sample stops holding. The last one holds for the mean time between samples.
    fn until(&self, sample: usize) -> i64 {
        let ts = &self.run.ts;
        ts.get(sample + 1).copied().unwrap_or_else(|| {
            let step = ts[sample].abs_diff(ts[0]) / sample.max(1) as u64;
            ts[sample].saturating_add_unsigned(step.max(1))
        })
    }

    fn span(&self) -> Span {
        self.span_of(&(0..self.run.ts.len()))
    }

    /// The samples must not be none.
    fn span_of(&self, samples: &Range<usize>) -> Span {
        (self.run.ts[samples.start], self.until(samples.end - 1))
    }

    /// The samples that hold at some moment of the span.
    fn samples_in(&self, (from, to): Span) -> Range<usize> {
        let ts = &self.run.ts;
        let end = ts.partition_point(|&ts| ts < to || ts <= from);
        let start = ts.partition_point(|&ts| ts <= from).saturating_sub(1);
        if from > ts[start] && from >= self.until(start) {
            return end..end;
        }
        start..end
    }

    /// The time of this run that was selected last in a view.
    fn selected(&self, options: &Options) -> Option<Span> {
        let mut selection = options.selection().iter().rev();
        selection.find_map(|subject| subject.span_in(&self.name))
    }

    /// The time that the options `start_ts` and `end_ts` ask for.
    fn shown(&self, options: &Options) -> Result<Span, Error> {
        let (start, end) = self.span();
        let span = (
            options.start_ts.unwrap_or(start),
            options.end_ts.unwrap_or(end),
        );
        if span.0 >= span.1 && options.start_ts.or(options.end_ts).is_some() {
            return Err(Error::invalid(
                format!("there is no time from {} up to {}", span.0, span.1),
                "give a start_ts before the end of the run, and an end_ts after it",
            ));
        }
        Ok(span)
    }
}

/// Two runs as they are compared: normalised, unless the options say not.
struct Pair {
    runs: [Run; 2],
    method: Method,
    band: Option<usize>,
}

impl Pair {
    fn new(traces: [&Trace; 2], options: &Options) -> Self {
        let mut runs = traces.map(|trace| trace.run.clone());
        if !options.unnormalized {
            runs.iter_mut().for_each(Run::normalize);
        }
        Self {
            runs,
            method: options.method.unwrap_or(Method::Dtw),
            band: options.band.map(|band| band as usize),
        }
    }

    fn alignment(&self) -> Alignment<'_> {
        Alignment {
            a: &self.runs[0],
            b: &self.runs[1],
            method: self.method,
            band: self.band,
        }
    }

    fn path(&self) -> Vec<Cell> {
        (self.alignment().path(&|| true)).expect("it is always wanted")
    }
}

fn check_comparisons(comparisons: u128) -> Result<(), Error> {
    if comparisons <= MOST_COMPARISONS {
        return Ok(());
    }
    Err(Error::invalid(
        format!(
            "aligning these runs takes {} billion comparisons, and the limit is {} billion",
            comparisons.div_ceil(1_000_000_000),
            MOST_COMPARISONS / 1_000_000_000
        ),
        "set the option method to multiscale, give a narrow band, or thin the samples with resample",
    ))
}

/// Maps the times of one run onto another's, as `warp` does.
struct Mapping(Warp);

impl Mapping {
    fn new([a, b]: [&Trace; 2], path: &[Cell]) -> Self {
        let times = path.iter().map(|&(i, j)| (a.run.ts[i], b.run.ts[j]));
        let (from, to): (Vec<_>, Vec<_>) = times.chain([(a.span().1, b.span().1)]).unzip();
        Self(Warp::try_new(&from, &to).expect("a path never goes back"))
    }

    fn span(&self, (from, to): Span) -> Span {
        let map = |time| self.0.map(time, &mut 0).unwrap_or(time);
        (map(from), map(to))
    }
}

/// Where a run's times lie on the page, across it or down.
struct Placing {
    timeline: Timeline,
    axis: Axis,
    shown: Span,
}

impl Placing {
    fn new(trace: &Trace, timeline: Timeline, mut axis: Axis, shown: Span) -> Self {
        axis.run = Some(trace.name.clone());
        Self {
            timeline,
            axis,
            shown,
        }
    }

    /// What lies outside the time shown is at its edge.
    fn at(&self, ts: i64) -> f64 {
        let ts = ts.max(self.shown.0).min(self.shown.1);
        self.axis.at(self.timeline.offset(ts))
    }

    /// At least a pixel, unless the span is out of sight.
    fn pixels(&self, (from, to): Span) -> Option<(f64, f64)> {
        let is_seen = from <= self.shown.1 && (to > self.shown.0 || from == self.shown.0);
        is_seen.then(|| (self.at(from), self.at(to).max(self.at(from) + 1.0)))
    }

    fn write(&self, (from, to): Span) -> String {
        let write = |ts: i64| self.timeline.write(ts);
        format!("{} to {}", write(from), write(to))
    }
}

fn method_note(options: &Options) -> String {
    let method = match options.method.unwrap_or(Method::Dtw) {
        Method::Dtw => "dynamic time warping",
        Method::Uniform => "uniform scaling",
        Method::Multiscale => "multi-scale time warping",
    };
    format!("Aligned by {method}.")
}
