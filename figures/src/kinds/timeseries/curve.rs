//! One series of values, reduced to a column of pixels at a time.

use super::{Across, Stream};
use crate::layout::axis::Axis;
use crate::options::Style;
use crate::reduce::grid::Cell;
use crate::reduce::samples::{Extremes, Sample};
use crate::scene::{Color, Item, Pen, Point, Stroke};

/// With no more samples than this, each gets a dot.
const FEW: u64 = 30;

/// Values that can be drawn, among them the least and the greatest.
pub(super) fn bounds(stream: &Stream) -> impl Iterator<Item = f64> {
    let cells = stream.samples.cells().map(|(_, cell)| cell);
    let drawn = cells.filter(|cell| cell.count > 0 && !cell.low.value.is_nan());
    drawn.flat_map(|cell| [cell.low.value, cell.high.value])
}

/// The samples in columns `width` pixels wide, by the columns' left edges; none is empty.
pub(super) fn columns(stream: &Stream, across: &Across, width: f64) -> Vec<(f64, Extremes)> {
    let mut columns: Vec<(f64, Extremes)> = Vec::new();
    for (_, cell) in stream.samples.cells().filter(|(_, cell)| cell.count > 0) {
        let left = (across.at(cell.first.ts) / width).floor() * width;
        match columns.last_mut() {
            Some((last, column)) if *last == left => column.merge(*cell),
            _ => columns.push((left, *cell)),
        }
    }
    columns
}

pub(super) struct Curve {
    pub items: Vec<Item>,
    /// How far the line travels up and down: wild curves go behind steady ones.
    pub travel: f64,
}

impl Curve {
    pub fn new(stream: &Stream, across: &Across, y: &Axis, style: Style, color: Color) -> Self {
        let columns = columns(stream, across, 1.0);
        let points = columns.iter().flat_map(|(left, column)| {
            // Swings within a column are sharpest on its middle; a slope is smoothest as it is.
            let ends = (y.at(column.last.value) - y.at(column.first.value)).abs();
            let swings = y.at(column.low.value) - y.at(column.high.value) > ends + 1.0;
            let x = move |sample: &Sample| match swings {
                true => left + 0.5,
                false => across.at(sample.ts),
            };
            column
                .in_order()
                .into_iter()
                .map(move |sample| (x(&sample), y.at(sample.value)))
        });
        let points: Vec<Point> = points.collect();
        let rises = points.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs());
        let travel = rises.filter(|rise| !rise.is_nan()).sum();
        let visible = points.iter().copied().filter(|point| !point.1.is_nan());
        let is_few = columns.iter().map(|(_, column)| column.count).sum::<u64>() <= FEW;

        if style == Style::Points {
            // Where a column has more samples than the four that are kept, a bar spans them.
            let crowded = columns
                .iter()
                .filter(|(_, c)| c.count > 2 && !c.low.value.is_nan());
            let bars = crowded.map(|(left, column)| {
                [column.low, column.high]
                    .map(|end| (left + 0.5, y.at(end.value)))
                    .into()
            });
            let bars = Item::Lines(
                bars.collect(),
                Stroke::new(color.faded(0.4), 1.0, Pen::Crisp),
            );
            let dots = Item::dots(visible, if is_few { 5.0 } else { 2.5 }, color);
            return Self {
                items: vec![bars, dots],
                travel,
            };
        }
        let until = stream.holds_until.map(|end| (across.at(end), f64::NAN));
        let until = until.filter(|end| points.last().is_some_and(|last| last.0 < end.0));
        let lines = join(points.iter().copied().chain(until), style == Style::Steps);
        let width = if travel > 30.0 * columns.len().max(100) as f64 {
            1.0
        } else {
            1.5
        };
        let is_speck = |line: &&Vec<Point>| {
            line.iter()
                .all(|point| (point.0 - line[0].0).hypot(point.1 - line[0].1) < 1.0)
        };
        let dots = match is_few {
            true => Item::dots(visible, 5.0, color),
            false => Item::dots(
                lines.iter().filter(is_speck).map(|line| line[0]),
                2.5,
                color,
            ),
        };
        Self {
            items: vec![
                Item::Lines(lines, Stroke::new(color, width, Pen::Round)),
                dots,
            ],
            travel,
        }
    }
}

/// Joins the points into lines, which break at a NaN. With `steps` a value holds until the next.
fn join(points: impl Iterator<Item = Point>, steps: bool) -> Vec<Vec<Point>> {
    let mut lines = vec![Vec::<Point>::new()];
    for (x, y) in points {
        let line = lines.last_mut().expect("there is always a line");
        if let Some(&(_, held)) = line.last().filter(|_| steps) {
            extend(line, (x, held));
        }
        if y.is_nan() {
            lines.push(Vec::new());
        } else {
            extend(line, (x, y));
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

/// Adds a point, in place of the last one if that lies on the level or upright way to it.
fn extend(line: &mut Vec<Point>, next: Point) {
    if let [.., before, last] = line[..] {
        let level = before.1 == last.1 && last.1 == next.1;
        let upright = before.0 == last.0 && last.0 == next.0;
        if level || (upright && (last.1 - before.1) * (next.1 - last.1) >= 0.0) {
            line.pop();
        }
    }
    line.push(next);
}
