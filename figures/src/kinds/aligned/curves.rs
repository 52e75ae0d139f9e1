//! A run's series as steps, across the page or down it.

use std::ops::Range;

use super::read::Runs;
use super::{HIGHLIGHT, Placing, Trace};
use crate::Options;
use crate::kinds::extremes;
use crate::layout::page::Swatch;
use crate::layout::palette::NAMED;
use crate::layout::units::Unit;
use crate::scene::{Color, Item, Pen, Point, Rect, Stroke};

/// Those of the palette that are not taken for the red of a highlight.
const COLORS: [usize; 7] = [0, 1, 2, 6, 4, 7, 3];
/// Samples get dots if they have this many pixels each.
const DOT_ROOM: f64 = 7.0;

pub(super) fn nth_color(index: usize, name: &str, options: &Options) -> Color {
    let mut unnamed = options.colors.iter().filter(|entry| entry.0.is_none());
    let named = options.color_position(name, name);
    let given = named.map_or_else(|| unnamed.nth(index), |at| options.colors.get(at));
    given.map_or(NAMED[COLORS[index % COLORS.len()]].1, |entry| entry.1)
}

/// Neighbouring samples that are drawn as one, and their pixels.
pub(super) struct Strip {
    pub samples: Range<usize>,
    pub pixels: (f64, f64),
}

/// The samples in sight, in strips that are about `least` pixels wide or wider.
pub(super) fn strips(trace: &Trace, placing: &Placing, least: f64) -> Vec<Strip> {
    let mut strips: Vec<Strip> = Vec::new();
    for sample in trace.samples_in(placing.shown) {
        let from = placing.at(trace.run.ts[sample]);
        let to = placing.at(trace.until(sample));
        match strips.last_mut() {
            Some(last) if last.pixels.1 - last.pixels.0 < least && to - from < 2.0 * least => {
                (last.samples.end, last.pixels.1) = (sample + 1, to);
            }
            _ => strips.push(Strip {
                samples: sample..sample + 1,
                pixels: (from, to),
            }),
        }
    }
    strips
}

/// The series that are drawn. Each fills the plot with its range over all the runs.
pub(super) struct Curves {
    series: Vec<(String, Color, (f64, f64))>,
    unit: Unit,
    left_out: usize,
}

impl Curves {
    pub fn new(runs: &Runs, options: &Options) -> Self {
        let series = runs.series.iter().enumerate().map(|(index, name)| {
            let values = runs.traces.iter().flat_map(|t| &t.run.series[index]);
            let color = nth_color(index, name, options);
            (
                name.clone(),
                color,
                extremes(values.copied()).unwrap_or_default(),
            )
        });
        Self {
            series: series.take(COLORS.len()).collect(),
            unit: Unit::new(options.unit.as_deref(), false),
            left_out: runs.series.len().saturating_sub(COLORS.len()),
        }
    }

    pub fn count(&self) -> usize {
        self.series.len()
    }

    pub fn note(&self) -> Option<String> {
        (self.left_out > 0)
            .then(|| format!("{} more series are aligned, but not drawn.", self.left_out))
    }

    /// With the ranges, since the plots have no axis of values.
    pub fn legend(&self) -> impl Iterator<Item = (Swatch, String)> {
        self.series.iter().map(|(name, color, (low, high))| {
            let name = if name.is_empty() { "value" } else { name };
            let [low, high] = [low, high].map(|&end| self.unit.write(end, 3));
            let swatch = Swatch::Line(Stroke::new(*color, 2.5, Pen::Round));
            (swatch, format!("{name}, {low} to {high}"))
        })
    }

    /// One sample in words.
    pub fn describe(&self, trace: &Trace, placing: &Placing, sample: usize) -> String {
        let values = self.series.iter().zip(&trace.run.series);
        let values = values.map(|((name, ..), values)| {
            let value = self.unit.write(values[sample], 5);
            format!(", {}", format!("{name} {value}").trim_start())
        });
        let at = placing.timeline.write(trace.run.ts[sample]);
        let values: String = values.collect();
        format!("{}: sample {sample} at {at}{values}", trace.name)
    }

    /// Draws the run in `area`, with the `marked` samples in red. If `is_down`, time runs down and
    /// values grow to the left.
    pub fn draw(
        &self,
        (trace, placing): (&Trace, &Placing),
        area: Rect,
        is_down: bool,
        marked: &Range<usize>,
    ) -> Vec<Item> {
        let (base, peak) = match is_down {
            true => (area.right - 4.0, area.left + 4.0),
            false => (area.bottom - 4.0, area.top + 4.0),
        };
        let point = |along: f64, level: f64| {
            if is_down {
                (level, along)
            } else {
                (along, level)
            }
        };
        let strips = strips(trace, placing, 1.0);
        let pixels = if is_down { area.height() } else { area.width() };
        let has_dots = trace.samples_in(placing.shown).len() as f64 * DOT_ROOM <= pixels;
        let is_marked = |strip: &&Strip| {
            strip.samples.start.max(marked.start) < strip.samples.end.min(marked.end)
        };
        let (mut items, mut above) = (Vec::new(), Vec::new());
        for ((_, color, (low, high)), values) in self.series.iter().zip(&trace.run.series) {
            let level = |value: f64| match high - low {
                range if range > 0.0 => base + (peak - base) * ((value - low) / range),
                _ => (base + peak) / 2.0,
            };
            let corners = |strip: &Strip| -> Vec<Point> {
                let ((from, to), values) = (strip.pixels, &values[strip.samples.clone()]);
                let (low, high) = extremes(values.iter().copied()).unwrap_or_default();
                let last = values[values.len() - 1];
                let mut levels = vec![values[0], low, high, last];
                levels.dedup();
                let swings = levels.into_iter().map(|value| point(from, level(value)));
                swings.chain([point(to, level(last))]).collect()
            };
            let dot = |strip: &Strip| {
                let ((from, to), value) = (strip.pixels, values[strip.samples.start]);
                has_dots.then(|| point((from + to) / 2.0, level(value)))
            };
            let curve = |strips: Vec<&Strip>, color, width| {
                let line = strips.iter().copied().flat_map(corners).collect();
                [
                    Item::Lines(vec![line], Stroke::new(color, width, Pen::Round)),
                    Item::dots(strips.into_iter().filter_map(dot), 3.0 * width, color),
                ]
            };
            items.extend(curve(strips.iter().collect(), *color, 1.2));
            if !marked.is_empty() {
                above.extend(curve(
                    strips.iter().filter(is_marked).collect(),
                    HIGHLIGHT,
                    1.6,
                ));
            }
        }
        let tips = self::strips(trace, placing, 4.0).into_iter().map(|strip| {
            let (from, to) = strip.pixels;
            let area = if is_down {
                area.rows(from, to)
            } else {
                area.columns(from, to)
            };
            Item::tip(area, self.describe(trace, placing, strip.samples.start))
        });
        items.extend(above.into_iter().chain(tips));
        items
    }
}
