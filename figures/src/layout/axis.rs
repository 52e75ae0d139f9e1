//! Maps values to pixels, with round ticks whose labels never touch.

use super::page::{MARGIN, Page};
use super::palette::{GRID, MUTED};
use super::text::{self, SIZE, SMALL};
use super::units::{self, Unit};
use crate::scene::{Anchor, Color, Item, Pen, Rect, Stroke, Text, TimeAxis};

/// The height of a horizontal axis with its caption.
pub(crate) const BOTTOM: f64 = 40.0;
pub(crate) const RULE: Stroke = Stroke::new(MUTED, 1.0, Pen::Crisp);
pub(crate) const GRID_LINE: Stroke = Stroke::new(GRID, 1.0, Pen::Crisp);
const TICK: f64 = 4.0;
const CAPTION: f64 = 20.0;

/// The values that an axis must span.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    pub low: f64,
    pub high: f64,
    pub unit: Unit,
    pub log: bool,
    /// Whether ticks fall on whole numbers only.
    pub whole: bool,
    /// Whether the low and the high end of a linear axis move out to a tick.
    pub round: (bool, bool),
    /// The first and the last `ts`, if it is a time axis.
    pub span: Option<(i64, i64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

pub(crate) struct Axis {
    pub scale: Scale,
    /// Whose time it is, where runs have an axis each.
    pub run: Option<String>,
    /// The pixels of the low and the high end.
    ends: (f64, f64),
    ticks: Vec<(f64, String)>,
    unlabelled: Vec<f64>,
}

impl Scale {
    /// A range too narrow to divide is widened.
    pub fn new(low: f64, high: f64, unit: Unit, log: bool) -> Self {
        let magnitude = low.abs().max(high.abs());
        let (low, high) = match high - low > (magnitude * 1e-13).max(1e-290) {
            true => (low, high),
            false if log => (low / 2.0, high * 2.0),
            false if magnitude < 1e-280 => (0.0, 1.0),
            false => (low - magnitude / 10.0, high + magnitude / 10.0),
        };
        Self {
            low,
            high,
            unit,
            log,
            whole: false,
            round: (false, false),
            span: None,
        }
    }

    pub fn rounded(self) -> Self {
        Self {
            round: (true, true),
            ..self
        }
    }

    pub fn whole(self) -> Self {
        Self {
            whole: true,
            ..self
        }
    }

    pub fn horizontal(self, plot: Rect) -> Axis {
        self.axis((plot.left, plot.right), |label| {
            (text::width(label, SMALL) + 18.0).max(56.0)
        })
    }

    pub fn vertical(self, top: f64, bottom: f64) -> Axis {
        let spacing = ((bottom - top) / 7.0).clamp(20.0, 36.0);
        let spacing = if self.log { 20.0 } else { spacing };
        self.axis((bottom, top), |_| spacing)
    }

    /// Takes the densest ticks that leave each label the `room` it needs.
    fn axis(self, ends: (f64, f64), room: impl Fn(&str) -> f64) -> Axis {
        let fits = |axis: &Axis| {
            axis.ticks.windows(2).all(|pair| {
                let distance = (axis.at(pair[0].0) - axis.at(pair[1].0)).abs();
                distance >= room(&pair[0].1).max(room(&pair[1].1))
            })
        };
        let candidates: Vec<_> = if self.log && self.high > 6.0 * self.low {
            let strides = [1, 2, 3, 6, 12, 30, 60, 150, 300].map(|stride| (&[1.0][..], stride));
            let few_decades = (self.high < 300.0 * self.low).then_some((&[1.0, 2.0, 5.0][..], 1));
            let all = few_decades.into_iter().chain(strides);
            all.map(|(digits, stride)| self.logarithmic(ends, digits, stride))
                .collect()
        } else {
            self.linear(ends)
        };
        // Two ticks are the fewest that give a scale.
        let chosen = candidates
            .iter()
            .position(fits)
            .unwrap_or(candidates.len() - 1);
        let is_legible = |axis: &Axis| {
            let [(first, a), (second, b), ..] = &axis.ticks[..] else {
                return false;
            };
            (axis.at(*first) - axis.at(*second)).abs() >= room(a).max(room(b)) - 10.0
        };
        let denser = chosen.checked_sub(1).filter(|&denser| {
            candidates[chosen].ticks.len() < 2 && is_legible(&candidates[denser])
        });
        candidates
            .into_iter()
            .nth(denser.unwrap_or(chosen))
            .expect("the index is a candidate's")
    }

    fn linear(&self, ends: (f64, f64)) -> Vec<Axis> {
        let multiple = self.unit.tick_multiple(self.low.abs().max(self.high.abs()));
        let (low, high) = (self.low / multiple.size, self.high / multiple.size);
        let finest = if self.whole { 1.0 / multiple.size } else { 0.0 };
        let most = ((ends.1 - ends.0).abs() / 50.0).max(12.0);
        let steps = units::round_steps(((high - low) / most).max(finest));
        let axes = steps.take(8).map(|(digit, exponent)| {
            let step = digit as f64 * 10_f64.powi(exponent);
            let (mut first, mut last) = ((low / step - 1e-6).ceil(), (high / step + 1e-6).floor());
            let mut scale = self.clone();
            if self.round.0 && !self.log {
                first = (low / step + 1e-6).floor();
                scale.low = first * step * multiple.size;
            }
            if self.round.1 && !self.log {
                last = (high / step - 1e-6).ceil();
                scale.high = last * step * multiple.size;
            }
            let numbers = (first as i64..=last as i64).map(|index| index as f64 * step);
            let ticks = numbers.map(|n| (n * multiple.size, multiple.write(n, -exponent)));
            Axis {
                run: None,
                scale,
                ends,
                ticks: ticks.collect(),
                unlabelled: Vec::new(),
            }
        });
        axes.collect()
    }

    fn logarithmic(&self, ends: (f64, f64), digits: &[f64], stride: i32) -> Axis {
        let mut axis = Axis {
            scale: self.clone(),
            run: None,
            ends,
            ticks: Vec::new(),
            unlabelled: Vec::new(),
        };
        let per_decade = (ends.1 - ends.0).abs() / (self.high.log10() - self.low.log10());
        let least = if self.whole {
            self.low.max(1.0)
        } else {
            self.low
        };
        for decade in units::decade(least)..=units::decade(self.high) {
            for digit in (1..10).map(f64::from) {
                let value = digit * 10_f64.powi(decade);
                if value < least * (1.0 - 1e-9) || value > self.high * (1.0 + 1e-9) {
                    continue;
                }
                if digits.contains(&digit) && decade % stride == 0 {
                    axis.ticks.push((value, self.unit.write(value, 1)));
                } else if per_decade > if digit == 1.0 { 5.0 } else { 45.0 } {
                    axis.unlabelled.push(value);
                }
            }
        }
        axis
    }
}

impl Axis {
    pub fn at(&self, value: f64) -> f64 {
        let place = |value: f64| if self.scale.log { value.log10() } else { value };
        let (low, high) = (place(self.scale.low), place(self.scale.high));
        // The bound keeps a point far outside a given range within what renderers can clip.
        let share = ((place(value) - low) / (high - low)).clamp(-100.0, 100.0);
        self.ends.0 + share * (self.ends.1 - self.ends.0)
    }

    /// The width of a vertical axis and the page's margin beside it.
    pub fn margin(&self, caption: &str) -> f64 {
        let labels = self.ticks.iter().map(|(_, label)| label);
        margin(text::widest(labels, SMALL), caption)
    }

    /// The middle of the pixel in which a line at this value is drawn.
    pub fn line_at(&self, value: f64) -> f64 {
        self.at(value).round() + 0.5
    }

    pub fn draw_level_grid(&self, page: &mut Page, plot: Rect) {
        let ys = self.ticks.iter().map(|(value, _)| self.line_at(*value));
        let lines = ys.map(|y| vec![(plot.left, y), (plot.right, y)]);
        page.push(Item::Lines(lines.collect(), GRID_LINE));
    }

    /// Tells the explorer where time is, if this is a time axis.
    fn declare_time(&self, page: &mut Page, plot: Rect, is_vertical: bool) {
        let axis = self.scale.span.map(|span| TimeAxis {
            plot,
            is_vertical,
            span,
            run: self.run.clone(),
        });
        page.items.extend(axis.map(Item::TimeAxis));
    }

    /// Each tick's pixel and length.
    fn marks(&self) -> impl Iterator<Item = (f64, f64)> {
        let labelled = self
            .ticks
            .iter()
            .map(|(value, _)| (self.line_at(*value), TICK));
        labelled.chain(
            self.unlabelled
                .iter()
                .map(|&value| (self.line_at(value), TICK / 2.0)),
        )
    }

    pub fn draw_vertical(
        &self,
        page: &mut Page,
        plot: Rect,
        side: Side,
        caption: &str,
        color: Color,
    ) {
        let (x, outward, anchor) = match side {
            Side::Left => (plot.left - 0.5, -1.0, Anchor::End),
            Side::Right => (plot.right + 0.5, 1.0, Anchor::Start),
        };
        let mut lines = vec![vec![(x, plot.top), (x, plot.bottom + 1.0)]];
        lines.extend(
            self.marks()
                .map(|(y, length)| vec![(x, y), (x + outward * length, y)]),
        );
        page.push(Item::Lines(lines, RULE));
        for (value, label) in &self.ticks {
            let at = (x + outward * (TICK + 3.0), self.line_at(*value));
            page.push(Text::new(at, anchor, label).sized(SMALL).colored(color));
        }
        draw_vertical_caption(page, plot, side, caption, color);
        self.declare_time(page, plot, true);
    }

    /// Draws the line and ticks under the plot, with no labels.
    pub fn draw_baseline(&self, page: &mut Page, plot: Rect) {
        let y = plot.bottom + 0.5;
        let mut lines = vec![vec![(plot.left - 1.0, y), (plot.right + 1.0, y)]];
        let xs = self
            .marks()
            .map(|(x, length)| (if x < plot.left + 1.0 { x - 1.0 } else { x }, length));
        lines.extend(xs.map(|(x, length)| vec![(x, y), (x, y + length)]));
        self.declare_time(page, plot, false);
        page.push(Item::Lines(lines, RULE));
    }

    /// Draws the axis under the plot, and moves the page on past it.
    pub fn draw_horizontal(&self, page: &mut Page, plot: Rect, caption: &str) {
        self.draw_baseline(page, plot);
        for (value, label) in &self.ticks {
            let (x, half) = (self.at(*value), text::width(label, SMALL) / 2.0);
            let inside = x.max(half + 2.0).min(page.width - half - 2.0);
            if (inside - x).abs() <= 8.0 {
                page.push(
                    Text::new((inside, plot.bottom + 14.0), Anchor::Middle, label).sized(SMALL),
                );
            }
        }
        draw_horizontal_caption(page, plot, caption);
    }
}

/// The width of a vertical axis with labels this wide, and the page's margin beside it.
pub(crate) fn margin(labels: f64, caption: &str) -> f64 {
    (MARGIN + if caption.is_empty() { 0.0 } else { CAPTION } + labels + TICK + 3.0).ceil()
}

pub(crate) fn draw_vertical_caption(
    page: &mut Page,
    plot: Rect,
    side: Side,
    caption: &str,
    color: Color,
) {
    if !caption.is_empty() {
        let x = if side == Side::Left {
            MARGIN + 5.0
        } else {
            page.width - MARGIN - 5.0
        };
        let caption = text::fit(caption, SIZE, plot.height() + 12.0);
        let at = (x, plot.top + plot.height() / 2.0);
        page.push(
            Text::new(at, Anchor::Middle, caption)
                .upright()
                .colored(color),
        );
    }
}

/// Also moves the page on past the caption.
pub(crate) fn draw_horizontal_caption(page: &mut Page, plot: Rect, caption: &str) {
    let caption = text::fit(caption, SIZE, page.width - 2.0 * MARGIN);
    let half = text::width(&caption, SIZE) / 2.0;
    let x = (plot.left + plot.width() / 2.0)
        .min(page.width - MARGIN - half)
        .max(MARGIN + half);
    page.push(Text::new((x, plot.bottom + 32.0), Anchor::Middle, caption));
    page.y = plot.bottom + BOTTOM;
}
