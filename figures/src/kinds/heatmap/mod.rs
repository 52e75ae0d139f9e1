//! A grid of coloured cells. The columns of the query decide what the grid is:
//!
//! - `x` and `y`: a table, with a cell for each pair;
//! - `ts` and `name`: a row for each name, over time;
//! - `ts` and a number: that number's distribution over time.

mod over_time;
mod table;

use std::collections::BTreeMap;

use crate::input::Columns;
use crate::layout::axis::{self, Scale, Side};
use crate::layout::page::{MARGIN, Page};
use crate::layout::palette::{self, INK};
use crate::layout::text::{self, SMALL};
use crate::scene::{Anchor, Color, Item, Rect, Text};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Heatmap;
/// More would not be told apart, and would make the file larger.
const COLORS: u8 = 24;
const BAR_WIDTH: f64 = 12.0;
/// The space above the grid.
const HEAD: f64 = 10.0;

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    match (columns.named("x").zip(columns.named("y")), columns.ts()?) {
        (Some((x, y)), _) => table::draw(options, rows, &columns, x, y),
        (None, Some(ts)) => over_time::draw(options, rows, &columns, ts),
        (None, None) => Err(columns.missing(
            "ts, or two named x and y",
            "SELECT thread AS y, state AS x, dur",
        )),
    }
}

/// The bar at the right that says what the colours mean.
struct ColorBar {
    axis: axis::Axis,
    caption: String,
    rows: (f64, f64),
}

impl ColorBar {
    /// Is no taller than it needs to be beside a grid that spans `top..bottom`.
    fn new(scale: Scale, caption: String, top: f64, bottom: f64) -> Self {
        let rows = (top, bottom.min(top + 220.0));
        Self {
            axis: scale.vertical(rows.0, rows.1),
            caption,
            rows,
        }
    }

    /// Where the grid must end.
    fn grid_right(&self, page: &Page) -> f64 {
        page.width - self.axis.margin(&self.caption) - BAR_WIDTH - MARGIN
    }

    /// From 1 to [`COLORS`].
    fn level(&self, value: f64) -> u8 {
        let share = (self.rows.1 - self.axis.at(value)) / (self.rows.1 - self.rows.0);
        ((share * f64::from(COLORS)).ceil() as u8).clamp(1, COLORS)
    }

    fn color(level: u8) -> Color {
        palette::ramp(f64::from(level - 1) / f64::from(COLORS - 1))
    }

    /// Draws the bar, and the cells in the colours of their values. Cells that follow each
    /// other in a row and have one colour become one box.
    fn draw(&self, page: &mut Page, cells: impl IntoIterator<Item = (Rect, f64)>) {
        let mut by_level = BTreeMap::<u8, Vec<Rect>>::new();
        for (area, value) in cells {
            let boxes = by_level.entry(self.level(value)).or_default();
            match boxes.last_mut() {
                Some(last) if (last.right, last.top) == (area.left, area.top) => {
                    last.right = area.right
                }
                _ => boxes.push(area),
            }
        }
        let left = self.grid_right(page) + MARGIN;
        let bar = Rect::new((left, left + BAR_WIDTH), self.rows);
        let y = |level: u8| bar.bottom - bar.height() * f64::from(level) / f64::from(COLORS);
        for level in 1..=COLORS {
            let mut boxes = by_level.remove(&level).unwrap_or_default();
            boxes.push(bar.rows(y(level), y(level - 1)));
            page.push(Item::Boxes(boxes, Self::color(level)));
        }
        self.axis
            .draw_vertical(page, bar, Side::Right, &self.caption, INK);
    }
}

/// Rows with a name each, at the left of the grid.
struct NamedRows {
    labels: Vec<String>,
    caption: String,
    top: f64,
    pitch: f64,
}

impl NamedRows {
    fn new<'a>(
        page: &Page,
        names: impl Iterator<Item = &'a str>,
        caption: String,
        below: f64,
    ) -> Self {
        let labels: Vec<_> = names
            .map(|name| text::fit(name, SMALL, page.width / 4.0))
            .collect();
        let count = labels.len() as f64;
        let pitch = (page.room(HEAD + below) / count)
            .min((110.0 / count).max(30.0))
            .max(13.0)
            .floor();
        Self {
            labels,
            caption,
            top: page.y + HEAD,
            pitch,
        }
    }

    fn bottom(&self) -> f64 {
        self.top + self.pitch * self.labels.len() as f64
    }

    fn grid_left(&self) -> f64 {
        axis::margin(text::widest(&self.labels, SMALL), &self.caption)
    }

    fn row(&self, plot: Rect, index: usize) -> Rect {
        let top = self.top + self.pitch * index as f64;
        plot.rows(top, top + self.pitch - 1.0)
    }

    fn draw(&self, page: &mut Page, plot: Rect) {
        let rows: Vec<_> = (0..self.labels.len())
            .map(|index| self.row(plot, index))
            .collect();
        for (label, row) in self.labels.iter().zip(&rows) {
            let at = (plot.left - 7.0, row.top + row.height() / 2.0);
            page.push(Text::new(at, Anchor::End, label).sized(SMALL));
        }
        page.push(Item::Boxes(rows, palette::GRID.faded(0.4)));
        axis::draw_vertical_caption(page, plot, Side::Left, &self.caption, INK);
    }
}
