//! A finished drawing as shapes and text in pixels, from which every format is written.

use std::sync::Arc;

use serde::Serialize;

use crate::view::{Probe, Scroll, Subject};

#[derive(Clone, Debug)]
pub struct Scene {
    pub(crate) width: f64,
    pub(crate) height: f64,
    pub(crate) title: String,
    pub(crate) items: Vec<Item>,
    pub(crate) is_blank: bool,
}

impl Scene {
    /// Whether it only says that there is nothing to draw.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// Places the scenes in a row, left to right.
    pub fn beside(scenes: Vec<Scene>) -> Scene {
        let titles: Vec<_> = scenes.iter().map(|scene| scene.title.as_str()).collect();
        let mut row = Scene {
            width: 0.0,
            height: 0.0,
            title: titles.join("; "),
            items: Vec::new(),
            is_blank: scenes.iter().all(Scene::is_blank),
        };
        for scene in scenes {
            row.items.push(Item::Shifted(row.width, scene.items));
            row.width += scene.width;
            row.height = row.height.max(scene.height);
        }
        row
    }
}

/// `x` grows to the right and `y` downward.
pub(crate) type Point = (f64, f64);

/// Later items cover earlier ones.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    /// Edges snap to the device's pixels, so that neighbours leave no seam.
    Boxes(Vec<Rect>, Color),
    Polygon(Vec<Point>, Color),
    Lines(Vec<Vec<Point>>, Stroke),
    Text(Text),
    /// What to say while the pointer is inside the outline, on a device that has one.
    Tip(Vec<Point>, String),
    /// What a click inside the outline selects.
    Target(Vec<Point>, Box<Subject>),
    Probe(Arc<dyn Probe>),
    TimeAxis(TimeAxis),
    Scroll(Scroll),
    Clipped(Rect, Vec<Item>),
    /// Items moved to the right.
    Shifted(f64, Vec<Item>),
}

/// Where time is, for gestures and for the cursor.
#[derive(Clone, Debug)]
pub(crate) struct TimeAxis {
    pub plot: Rect,
    pub is_vertical: bool,
    pub span: (i64, i64),
    /// Whose time it is, where runs have an axis each.
    pub run: Option<String>,
}

impl Item {
    pub fn line(from: Point, to: Point, stroke: Stroke) -> Self {
        Self::Lines(vec![vec![from, to]], stroke)
    }

    pub fn dots(centers: impl IntoIterator<Item = Point>, diameter: f64, color: Color) -> Self {
        // Some PDF viewers skip a line of no length.
        let lines = centers
            .into_iter()
            .map(|(x, y)| vec![(x - 0.1, y), (x + 0.1, y)])
            .collect();
        Self::Lines(lines, Stroke::new(color, diameter, Pen::Round))
    }

    pub fn tip(area: Rect, text: String) -> Self {
        Self::Tip(area.corners(), text)
    }

    pub fn target(area: Rect, subject: Subject) -> Self {
        Self::Target(area.corners(), Box::new(subject))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rect {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn new((left, right): (f64, f64), (top, bottom): (f64, f64)) -> Self {
        Self {
            left,
            right,
            top,
            bottom,
        }
    }

    pub fn width(&self) -> f64 {
        self.right - self.left
    }

    pub fn height(&self) -> f64 {
        self.bottom - self.top
    }

    pub fn corners(&self) -> Vec<Point> {
        let Self {
            left,
            right,
            top,
            bottom,
        } = *self;
        vec![(left, top), (right, top), (right, bottom), (left, bottom)]
    }

    /// Zero for a point inside.
    pub fn distance(&self, (x, y): Point) -> f64 {
        let (across, down) = (
            (self.left - x).max(x - self.right),
            (self.top - y).max(y - self.bottom),
        );
        across.max(down).max(0.0)
    }

    pub fn holds(&self, other: &Self) -> bool {
        self.distance((other.left, other.top)) + self.distance((other.right, other.bottom)) == 0.0
    }

    /// The part of this rectangle between two values of `x`.
    pub fn columns(self, left: f64, right: f64) -> Self {
        Self {
            left,
            right,
            ..self
        }
    }

    /// The part of this rectangle between two values of `y`.
    pub fn rows(self, top: f64, bottom: f64) -> Self {
        Self {
            top,
            bottom,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Color {
    pub rgb: u32,
    pub opacity: f64,
    /// It lies on another colour, and so stays the same on dark paper.
    is_fixed: bool,
}

impl Color {
    pub const fn hex(rgb: u32) -> Self {
        Self {
            rgb,
            opacity: 1.0,
            is_fixed: false,
        }
    }

    pub const fn fixed(self) -> Self {
        Self {
            is_fixed: true,
            ..self
        }
    }

    /// From 0 to 255.
    pub fn lightness(self) -> f64 {
        let [_, red, green, blue] = self.rgb.to_be_bytes().map(f64::from);
        0.3 * red + 0.59 * green + 0.11 * blue
    }

    /// On dark paper greys change places, and the darkest colours are lightened.
    pub fn on_dark(self) -> u32 {
        let [_, red, green, blue] = self.rgb.to_be_bytes();
        let change = |channel: u8| match f64::from(channel) {
            _ if self.is_fixed => channel,
            grey if red == green && green == blue => (255.0 - 0.89 * grey) as u8,
            level => (level + (85.0 - self.lightness()).max(0.0)) as u8,
        };
        u32::from_be_bytes([0, change(red), change(green), change(blue)])
    }

    pub fn faded(self, opacity: f64) -> Self {
        Self { opacity, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stroke {
    pub color: Color,
    pub width: f64,
    pub pen: Pen,
}

impl Stroke {
    pub const fn new(color: Color, width: f64, pen: Pen) -> Self {
        Self { color, width, pen }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) enum Pen {
    /// Round ends and corners, for data.
    Round,
    /// Flat ends on the device's pixels, for level and upright lines.
    Crisp,
    Dashed,
}

#[derive(Clone, Debug)]
pub(crate) struct Text {
    /// The anchor, halfway up the digits.
    pub at: Point,
    pub content: String,
    pub size: f64,
    pub color: Color,
    pub anchor: Anchor,
    /// Reads from bottom to top.
    pub upright: bool,
}

/// Which part of a text is at its place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Anchor {
    Start,
    Middle,
    End,
}
