//! Lays a figure out from the top down: title, legend, plots, and notes at the foot.

use super::axis;
use super::palette::{GRID, INK, MUTED, SELECTED};
use super::text::{self, SIZE, SMALL};
use super::time::Timeline;
use crate::scene::{Anchor, Color, Item, Pen, Rect, Stroke, Text};
use crate::view::Subject;
use crate::{Kind, Options, Scene};

pub(crate) const MARGIN: f64 = 14.0;
pub(crate) const LINE: f64 = 17.0;
/// A page grows rather than squeeze a plot below this height.
pub(crate) const LEAST_PLOT: f64 = 70.0;
pub(crate) const REFERENCE: Stroke = Stroke::new(INK, 1.0, Pen::Dashed);
const TITLE_SIZE: f64 = 15.0;
const NOTE_LINE: f64 = 15.0;
const SWATCH: f64 = 16.0;

#[derive(Clone, Copy)]
pub(crate) enum Swatch {
    Box(Color),
    Line(Stroke),
    Dot(Color),
    Tick(Color),
}

impl Swatch {
    pub fn draw(self, left: f64, y: f64) -> Item {
        let middle = left + SWATCH / 2.0;
        match self {
            Self::Box(color) => {
                let square = Rect::new((middle - 5.0, middle + 7.0), (y - 6.0, y + 6.0));
                Item::Boxes(vec![square], color)
            }
            Self::Line(stroke) => Item::line((left, y), (left + SWATCH, y), stroke),
            Self::Dot(color) => Item::dots([(middle + 3.0, y)], 6.0, color),
            Self::Tick(color) => {
                let x = middle + 4.0;
                Item::line(
                    (x, y - 6.0),
                    (x, y + 6.0),
                    Stroke::new(color, 2.0, Pen::Crisp),
                )
            }
        }
    }
}

pub(crate) struct Page {
    pub width: f64,
    /// The top of the space that is still free.
    pub y: f64,
    pub items: Vec<Item>,
    height: f64,
    is_height_given: bool,
    title: String,
    notes: Vec<String>,
    selection: Vec<Subject>,
}

pub(crate) fn width(options: &Options) -> f64 {
    options.width.unwrap_or(720.0)
}

impl Page {
    pub fn new(kind: Kind, options: &Options, default_height: f64, notes: &[String]) -> Self {
        let width = width(options);
        let room = width - 2.0 * MARGIN;
        let mut page = Self {
            width,
            y: MARGIN,
            items: Vec::new(),
            height: options.height.unwrap_or(default_height),
            // In the explorer, a thread map gives up the room that its threads do not need.
            is_height_given: options.height.is_some()
                && !(kind == Kind::Threadmap && options.view.is_some()),
            title: options.title.clone().unwrap_or_else(|| kind.to_string()),
            notes: text::wrap(&notes.join(" "), SMALL, room, 6),
            selection: options.selection().to_vec(),
        };
        for line in text::wrap(options.title.as_deref().unwrap_or(""), TITLE_SIZE, room, 2) {
            page.push(Text::new((MARGIN, page.y + 8.0), Anchor::Start, line).sized(TITLE_SIZE));
            page.y += 22.0;
        }
        page
    }

    /// A figure that says why it shows nothing.
    pub fn blank(kind: Kind, options: &Options, rows: u64, notes: &[String]) -> Scene {
        let mut page = Self::new(kind, options, 200.0, notes);
        // Someone who has scrolled past the rows needs an axis to get back by.
        let window = options.window().filter(|_| options.view.is_some());
        let area = Rect::new(
            options.time_columns((MARGIN, page.width - MARGIN)),
            (
                page.y,
                page.y + page.room(window.map_or(0.0, |_| axis::BOTTOM)),
            ),
        );
        let message = if window.is_some() {
            "Nothing to draw in this time"
        } else if rows == 0 {
            "No rows to draw"
        } else {
            "No row has a value to draw"
        };
        let center = (page.width / 2.0, area.top + area.height() / 2.0);
        page.push(Item::Boxes(vec![area], GRID.faded(0.5)));
        page.push(
            Text::new(center, Anchor::Middle, message)
                .colored(MUTED)
                .sized(14.0),
        );
        page.y = area.bottom;
        if let Some((start, end)) = window {
            let time = Timeline::shown(options, start, end, false);
            time.axis(area)
                .draw_horizontal(&mut page, area, &time.caption());
        }
        Scene {
            is_blank: true,
            ..page.finish()
        }
    }

    pub fn push(&mut self, item: impl Into<Item>) {
        self.items.push(item.into());
    }

    /// The height left for plots, once `reserved` is set aside.
    pub fn room(&self, reserved: f64) -> f64 {
        (self.height - self.y - reserved - self.foot())
            .max(LEAST_PLOT)
            .floor()
    }

    fn foot(&self) -> f64 {
        let gap = if self.notes.is_empty() { 0.0 } else { 4.0 };
        gap + self.notes.len() as f64 * NOTE_LINE + MARGIN - 4.0
    }

    pub fn add_legend(&mut self, legend: &Legend) {
        for (swatch, label, shown, (x, row)) in &legend.entries {
            let y = self.y + (*row as f64 + 0.5) * LINE;
            let left = x + SWATCH + 5.0;
            self.push(swatch.draw(*x, y.floor() + 0.5));
            self.push(Text::new((left, y), Anchor::Start, shown));
            let area = Rect::new((*x, left + text::width(shown, SIZE)), (y - 8.0, y + 8.0));
            self.push(Item::target(
                area,
                Subject::Series {
                    name: label.clone(),
                },
            ));
            if shown != label {
                self.push(Item::tip(area, label.clone()));
            }
        }
        self.y += legend.height();
    }

    pub fn finish(mut self) -> Scene {
        let needed = (self.y + self.foot()).ceil();
        let height = if self.is_height_given {
            self.height.max(needed)
        } else {
            needed
        };
        for (index, note) in self.notes.iter().enumerate() {
            let y = self.y + 4.0 + (index as f64 + 0.5) * NOTE_LINE;
            let note = Text::new((MARGIN, y), Anchor::Start, note)
                .sized(SMALL)
                .colored(MUTED);
            self.items.push(note.into());
        }
        for index in 0..self.items.len() {
            if let Item::Target(outline, subject) = &self.items[index]
                && self.selection.iter().any(|own| own.covers(subject))
            {
                self.items
                    .push(Item::Polygon(outline.clone(), SELECTED.faded(0.45)));
            }
        }
        // Text goes last, so that the yellow does not wash it out.
        if !self.selection.is_empty() {
            self.items.sort_by_key(|item| matches!(item, Item::Text(_)));
        }
        Scene {
            width: self.width,
            height,
            title: self.title,
            items: self.items,
            is_blank: false,
        }
    }
}

/// Entries that flow across the page, in up to three rows if cutting long names allows.
pub(crate) struct Legend {
    /// The swatch, the whole label, the label as cut, and its `x` and row.
    entries: Vec<(Swatch, String, String, (f64, usize))>,
}

impl Legend {
    pub fn new(page_width: f64, entries: impl IntoIterator<Item = (Swatch, String)>) -> Self {
        let named: Vec<_> = entries
            .into_iter()
            .filter(|entry| !entry.1.is_empty())
            .collect();
        let room = page_width - 2.0 * MARGIN;
        let flow = |columns: f64| {
            let (mut x, mut row) = (0.0, 0);
            let entries = named.iter().map(|(swatch, label)| {
                let shown = text::fit(label, SIZE, (room / columns).max(140.0) - SWATCH - 19.0);
                let width = SWATCH + 5.0 + text::width(&shown, SIZE);
                if x + width > room {
                    (x, row) = (0.0, row + 1);
                }
                let place = (MARGIN + x, row);
                x += (width + 13.0).floor();
                (*swatch, label.clone(), shown, place)
            });
            Self {
                entries: entries.collect(),
            }
        };
        let short_enough = [1.0, 2.0]
            .into_iter()
            .map(flow)
            .find(|legend| legend.rows() <= 3);
        short_enough.unwrap_or_else(|| flow(3.0))
    }

    fn rows(&self) -> usize {
        self.entries.last().map_or(0, |(.., (_, row))| row + 1)
    }

    pub fn height(&self) -> f64 {
        self.rows() as f64 * LINE
    }
}
