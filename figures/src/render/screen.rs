//! A scene for the explorer's canvas: the length of a JSON text, that text, and then the
//! coordinates that it refers to, as 32-bit floats. Numbers are little-endian.

use serde_json::{Value, json};

use crate::Scene;
use crate::layout::text::printable;
use crate::scene::{Color, Item, Point, Rect};
use crate::view::Exact;

struct Writer {
    numbers: Vec<u8>,
    axes: Vec<Value>,
    scroll: Value,
    is_dark: bool,
}

impl Scene {
    pub fn for_screen(&self, is_dark: bool) -> Vec<u8> {
        let mut writer = Writer {
            numbers: Vec::new(),
            axes: Vec::new(),
            scroll: Value::Null,
            is_dark,
        };
        let items = writer.items(&self.items);
        let head = json!({
            "width": self.width, "height": self.height, "items": items,
            "axes": writer.axes, "scroll": writer.scroll,
        });
        let mut head = head.to_string().into_bytes();
        head.resize(head.len().next_multiple_of(4), b' ');
        [
            &(head.len() as u32).to_le_bytes()[..],
            &head,
            &writer.numbers,
        ]
        .concat()
    }
}

fn edges(area: &Rect) -> [f64; 4] {
    [area.left, area.top, area.right, area.bottom]
}

impl Writer {
    /// Gives the range of the numbers among all of them.
    fn write(&mut self, numbers: impl Iterator<Item = f64>) -> [usize; 2] {
        let start = self.numbers.len() / 4;
        numbers.for_each(|number| self.numbers.extend((number as f32).to_le_bytes()));
        [start, self.numbers.len() / 4]
    }

    /// A point of NaN ends each line.
    fn write_lines<'a>(&mut self, lines: impl IntoIterator<Item = &'a Vec<Point>>) -> [usize; 2] {
        let points = lines
            .into_iter()
            .flat_map(|line| line.iter().chain(&[(f64::NAN, f64::NAN)]));
        self.write(points.flat_map(|&(x, y)| [x, y]))
    }

    fn css(&self, color: Color) -> String {
        let rgb = if self.is_dark {
            color.on_dark()
        } else {
            color.rgb
        };
        format!("#{rgb:06x}{:02x}", (color.opacity * 255.0).round() as u8)
    }

    fn items(&mut self, items: &[Item]) -> Vec<Value> {
        items.iter().filter_map(|item| self.item(item)).collect()
    }

    fn item(&mut self, item: &Item) -> Option<Value> {
        Some(match item {
            Item::Boxes(boxes, color) => json!({
                "type": "boxes", "color": self.css(*color), "at": self.write(boxes.iter().flat_map(edges)),
            }),
            Item::Polygon(points, color) => json!({
                "type": "polygon", "color": self.css(*color), "at": self.write_lines([points]),
            }),
            Item::Lines(lines, stroke) => json!({
                "type": "lines", "color": self.css(stroke.color), "at": self.write_lines(lines),
                "width": stroke.width, "pen": stroke.pen,
            }),
            Item::Text(text) => json!({
                "type": "text", "color": self.css(text.color), "at": text.at, "size": text.size,
                "text": printable(&text.content), "anchor": text.anchor, "upright": text.upright,
            }),
            Item::Clipped(area, items) => {
                json!({ "type": "clipped", "area": edges(area), "items": self.items(items) })
            }
            Item::TimeAxis(axis) => {
                self.axes.push(json!({
                    "area": edges(&axis.plot), "vertical": axis.is_vertical, "run": axis.run,
                    "start": Exact(axis.span.0), "end": Exact(axis.span.1),
                }));
                return None;
            }
            Item::Scroll(scroll) => {
                self.scroll = json!(scroll);
                return None;
            }
            // The explorer asks for these by place, and shows no scenes side by side.
            Item::Tip(..) | Item::Target(..) | Item::Probe(_) | Item::Shifted(..) => return None,
        })
    }
}
