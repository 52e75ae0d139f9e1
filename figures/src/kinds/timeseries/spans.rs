//! Intervals and instants, shaded by how much of each column of pixels they fill.

use super::Across;
use crate::kinds::runs;
use crate::layout::palette::INK;
use crate::layout::units::{Unit, counted};
use crate::reduce::busy::Busy;
use crate::scene::{Color, Item, Pen, Rect, Stroke};

/// How many strengths of shading tell how busy a pixel is.
const SHADES: u8 = 6;

/// Any time at all gets the first shade, so that one short interval still shows.
fn shade(busy_share: f64) -> u8 {
    ((busy_share.sqrt() * f64::from(SHADES)).round() as u8).clamp(1, SHADES)
}

fn shade_opacity(shade: u8) -> f64 {
    0.25 + 0.75 * f64::from(shade - 1) / f64::from(SHADES - 1)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Column {
    /// The share of the column that is busy, if anything touches it.
    busy: Option<f64>,
    starts: u64,
    longest: i64,
}

/// One for each pixel of the plot's width.
pub(super) fn columns(spans: &Busy, across: &Across, plot: Rect) -> Vec<Column> {
    let mut columns = vec![Column::default(); plot.width() as usize];
    let last = columns.len() - 1;
    for stretch in spans.stretches() {
        let share = (stretch.busy as f64 / (stretch.end - stretch.start) as f64).min(1.0);
        let left = across.at(stretch.start) - plot.left;
        let right = if share > 0.0 {
            across.at(stretch.end) - plot.left
        } else {
            left
        };
        let first = (left as usize).min(last);
        columns[first].starts += stretch.starts;
        columns[first].longest = columns[first].longest.max(stretch.longest);
        let touched = first..=((right.ceil() - 1.0) as usize).clamp(first, last);
        for (index, column) in touched.clone().zip(&mut columns[touched]) {
            let overlap = right.min(index as f64 + 1.0) - left.max(index as f64);
            *column.busy.get_or_insert(0.0) += share * overlap.max(0.0);
        }
    }
    columns
}

/// Fills `area` where the columns are busy. No shade is fainter than `least` of the colour.
pub(super) fn shading(columns: &[Column], area: Rect, color: Color, least: f64) -> Vec<Item> {
    let levels: Vec<_> = columns
        .iter()
        .map(|column| column.busy.map_or(0, shade))
        .collect();
    let of_shade = |shade| {
        let runs = runs(&levels).filter(|run| run.0 == shade);
        let boxes =
            runs.map(|(_, from, to)| area.columns(area.left + from as f64, area.left + to as f64));
        let strength = least + (1.0 - least) * shade_opacity(shade);
        Item::Boxes(boxes.collect(), color.faded(color.opacity * strength))
    };
    (1..=SHADES).map(of_shade).collect()
}

fn marked(columns: &[Column], area: Rect) -> impl Iterator<Item = f64> {
    let indices = columns
        .iter()
        .enumerate()
        .filter(|(_, column)| column.starts > 0);
    indices.map(move |(index, _)| area.left + index as f64 + 0.5)
}

/// A tick as tall as `area` for each column in which something happens.
pub(super) fn ticks(columns: &[Column], area: Rect, color: Color) -> Item {
    let lines = marked(columns, area).map(|x| vec![(x, area.top), (x, area.bottom)]);
    Item::Lines(lines.collect(), Stroke::new(color, 2.0, Pen::Crisp))
}

/// Lines through the plot, if the marks are few enough not to hide the curves.
pub(super) fn guides(columns: &[Column], plot: Rect, color: Color) -> Option<Item> {
    let lines: Vec<_> = marked(columns, plot)
        .map(|x| vec![(x, plot.top), (x, plot.bottom)])
        .collect();
    (lines.len() <= 20).then(|| Item::Lines(lines, Stroke::new(color.faded(0.7), 1.0, Pen::Dashed)))
}

/// A dot in the middle of `lane` where the longest interval starts.
pub(super) fn longest(columns: &[Column], lane: Rect) -> Option<Item> {
    let (index, _) = columns
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, column)| column.longest)?;
    let center = (
        lane.left + index as f64 + 0.5,
        lane.top + lane.height() / 2.0,
    );
    Some(Item::dots([center], 6.0, INK))
}

/// What a tooltip says of some neighbouring columns.
pub(super) fn describe(columns: &[Column], are_instants: bool) -> Option<String> {
    let busy = columns
        .iter()
        .filter_map(|column| column.busy)
        .reduce(|a, b| a + b)?;
    let starts = columns.iter().map(|column| column.starts).sum();
    let longest = columns.iter().map(|column| column.longest).max()?;
    let longest = Unit::Nanoseconds.write(longest as f64, 4);
    let busy = Unit::Share.write(busy / columns.len() as f64, 2);
    Some(match starts {
        _ if are_instants => counted(starts, "event"),
        0 => format!("busy {busy}"),
        1 => format!("busy {busy}, one of {longest} starts"),
        _ => format!(
            "busy {busy}, {}, the longest {longest}",
            counted(starts, "start")
        ),
    })
}
