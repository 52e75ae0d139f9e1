//! A scene as SVG. Every string passes through [`escape`], so none can become markup.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Scene;
use crate::layout::text::printable;
use crate::scene::{Anchor, Color, Item, Pen, Point, Rect, Stroke, Text};

/// The font that text was measured in.
pub const WEB_FONT: &[u8] = include_bytes!("../../font/arimo.woff2");

pub(super) fn write(scene: &Scene, with_tips: bool) -> String {
    let (width, height) = (scene.width.max(1.0), scene.height.max(1.0));
    let mut writer = Writer {
        lines: Vec::new(),
        with_tips,
    };
    writer.lines.extend([
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\" \
             font-family=\"Arimo, Arial, Helvetica, 'Liberation Sans', sans-serif\">"
        ),
        format!(
            "<style>@font-face{{font-family:Arimo;src:url(data:font/woff2;base64,{})}}</style>",
            BASE64_STANDARD.encode(WEB_FONT)
        ),
        format!(r##"<rect width="{width}" height="{height}" fill="#fff"/>"##),
    ]);
    if !with_tips {
        writer
            .lines
            .insert(1, format!("<title>{}</title>", escape(&scene.title)));
    }
    writer.items(&scene.items);
    writer.lines.join("\n") + "\n</svg>\n"
}

pub(super) fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

struct Writer {
    lines: Vec<String>,
    with_tips: bool,
}

impl Writer {
    fn items(&mut self, items: &[Item]) {
        // Tips go last, so that nothing drawn hides one from the pointer.
        let is_tip = |item: &&Item| matches!(item, Item::Tip(..));
        for item in items
            .iter()
            .filter(|item| !is_tip(item))
            .chain(items.iter().filter(is_tip))
        {
            let element = match item {
                Item::Boxes(boxes, color) if !boxes.is_empty() => {
                    let data: String = boxes.iter().map(outline).collect();
                    let fill = paint("fill", *color);
                    format!(r#"<path d="{data}" {fill} shape-rendering="crispEdges"/>"#)
                }
                Item::Polygon(points, color) => {
                    format!(r#"<path d="{}z" {}/>"#, path(points), paint("fill", *color))
                }
                Item::Lines(lines, stroke) if !lines.is_empty() => {
                    let data: String = lines.iter().map(|line| path(line)).collect();
                    format!(r#"<path d="{data}" fill="none" {}/>"#, pen(stroke))
                }
                Item::Text(content) => text(content),
                Item::Tip(points, tip) if self.with_tips => {
                    let lines: Vec<_> = tip.lines().take(40).map(escape).collect();
                    let (data, tip) = (path(points), lines.join("\n"));
                    format!(r#"<path class="tip" d="{data}z"><title>{tip}</title></path>"#)
                }
                Item::Clipped(area, items) => {
                    // Figures in one web page share their ids, so equal ids must clip alike.
                    let data = outline(area);
                    let id = format!("clip{}", data.replace(' ', "_"));
                    let clip = format!(r#"<clipPath id="{id}"><path d="{data}"/></clipPath>"#);
                    self.group(format!(r#"{clip}<g clip-path="url(#{id})">"#), items)
                }
                Item::Shifted(x, items) => {
                    self.group(format!(r#"<g transform="translate({x})">"#), items)
                }
                _ => continue,
            };
            self.lines.push(element);
        }
    }

    /// Writes the opening tag and the items, and gives the closing tag.
    fn group(&mut self, opening: String, items: &[Item]) -> String {
        self.lines.push(opening);
        self.items(items);
        "</g>".into()
    }
}

fn tenths(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0 + 0.0
}

fn outline(area: &Rect) -> String {
    let [left, top, right, bottom] = [area.left, area.top, area.right, area.bottom].map(tenths);
    format!("M{left} {top}H{right}V{bottom}H{left}z")
}

fn path(points: &[Point]) -> String {
    let mut data = String::new();
    let mut previous = None;
    for &(x, y) in points {
        let (x, y) = (tenths(x), tenths(y));
        data += &match previous {
            None => format!("M{x} {y}"),
            Some(same) if same == (x, y) => continue,
            Some((_, level)) if level == y => format!("H{x}"),
            Some((upright, _)) if upright == x => format!("V{y}"),
            Some(_) => format!("L{x} {y}"),
        };
        previous = Some((x, y));
    }
    data
}

fn paint(property: &str, color: Color) -> String {
    let solid = format!(r##"{property}="#{:06x}""##, color.rgb);
    match color.opacity {
        1.0 => solid,
        opacity => format!(r#"{solid} {property}-opacity="{opacity:.2}""#),
    }
}

fn pen(stroke: &Stroke) -> String {
    let style = match stroke.pen {
        Pen::Round => r#"stroke-linecap="round" stroke-linejoin="round""#,
        Pen::Crisp => r#"shape-rendering="crispEdges""#,
        Pen::Dashed => r#"stroke-dasharray="4 3""#,
    };
    let width = (stroke.width * 100.0).round() / 100.0;
    format!(
        r#"{} stroke-width="{width}" {style}"#,
        paint("stroke", stroke.color)
    )
}

fn text(text: &Text) -> String {
    /// How far the baseline lies below the middle of a digit, in ems.
    const BASELINE: f64 = 0.35;
    let ((x, y), drop) = (text.at, BASELINE * text.size);
    let place = match text.upright {
        true => format!(
            r#"transform="translate({} {})rotate(-90)""#,
            tenths(x + drop),
            tenths(y)
        ),
        false => format!(r#"x="{}" y="{}""#, tenths(x), tenths(y + drop)),
    };
    let anchor = match text.anchor {
        Anchor::Start => "",
        Anchor::Middle => r#" text-anchor="middle""#,
        Anchor::End => r#" text-anchor="end""#,
    };
    let (size, fill, content) = (text.size, paint("fill", text.color), escape(&text.content));
    format!(r#"<text {place} font-size="{size}"{anchor} {fill}>{content}</text>"#)
}
