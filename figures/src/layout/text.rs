//! Measures text in the embedded font, and makes any string fit to show.
//!
//! The font has the widths of Arial and Helvetica, so a viewer that ignores embedded fonts
//! and substitutes one of those keeps the layout.

use std::sync::LazyLock;

use ttf_parser::Face;
use unicode_width::UnicodeWidthChar;

use super::palette::INK;
use crate::scene::{Anchor, Color, Item, Point, Text};

pub(crate) const FONT: &[u8] = include_bytes!("../../font/arimo.ttf");
pub(crate) const SIZE: f64 = 12.0;
pub(crate) const SMALL: f64 = 11.0;
/// Longer text is cut even in a tooltip.
const MAX_CHARS: usize = 600;

static FACE: LazyLock<Face> =
    LazyLock::new(|| Face::parse(FONT, 0).expect("the embedded font is valid"));

pub(crate) fn font_has(c: char) -> bool {
    FACE.glyph_index(c).is_some()
}

/// In ems. What the font lacks is guessed on the wide side.
fn advance(c: char) -> f64 {
    match FACE
        .glyph_index(c)
        .and_then(|glyph| FACE.glyph_hor_advance(glyph))
    {
        Some(units) => f64::from(units) / f64::from(FACE.units_per_em()),
        None if c >= '\u{1f000}' => 1.25,
        None => [0.0, 0.75, 1.0][c.width().unwrap_or(1).min(2)],
    }
}

pub(crate) fn width(text: &str, size: f64) -> f64 {
    let text = printable(text);
    text.chars().map(advance).sum::<f64>() * size * stretch(&text)
}

pub(crate) fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>, size: f64) -> f64 {
    let widths = texts.into_iter().map(|text| width(text.as_ref(), size));
    widths.fold(0.0, f64::max)
}

/// A renderer may set all of a string in the font that has its rarest letter, and that is wider.
fn stretch(text: &str) -> f64 {
    if printable(text).chars().all(font_has) {
        1.0
    } else {
        1.12
    }
}

/// Replaces what XML forbids, and what would reorder the text around it.
fn printable_char(c: char) -> char {
    match c {
        '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        c if c.is_control() => '\u{fffd}',
        c => c,
    }
}

pub(crate) fn printable(text: &str) -> String {
    let shown = text.chars().map(printable_char);
    let cut = text.chars().nth(MAX_CHARS).map(|_| '…');
    shown.take(MAX_CHARS).chain(cut).collect()
}

/// Cuts out the middle if need be, since long names tend to differ at their ends.
pub(crate) fn fit(text: &str, size: f64, room: f64) -> String {
    if width(text, size) <= room {
        return text.to_owned();
    }
    let half = (room / size / stretch(text) - advance('…')) / 2.0;
    let take = |chars: &mut dyn Iterator<Item = char>| -> Vec<char> {
        let mut used = 0.0;
        let fits = |&c: &char| {
            used += advance(printable_char(c));
            used <= half
        };
        chars.take(MAX_CHARS / 2 - 1).take_while(fits).collect()
    };
    let (head, tail) = (take(&mut text.chars()), take(&mut text.chars().rev()));
    head.iter().chain(&['…']).chain(tail.iter().rev()).collect()
}

/// Breaks at spaces into at most `most` lines.
pub(crate) fn wrap(text: &str, size: f64, room: f64, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        let is_last = lines.len() == most;
        match lines.last_mut() {
            Some(line) if is_last || width(&format!("{line} {word}"), size) <= room => {
                *line = format!("{line} {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| fit(line, size, room)).collect()
}

/// A sort key that puts "cpu 2" before "cpu 10".
pub(crate) fn natural_order(text: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let length = |run: &[u8]| {
        if run[0].is_ascii_digit() {
            run.len()
        } else {
            usize::MAX
        }
    };
    runs.map(|run| (length(run), run.to_ascii_lowercase()))
        .collect()
}

impl Text {
    pub fn new(at: Point, anchor: Anchor, content: impl Into<String>) -> Self {
        let content = content.into();
        Self {
            at,
            content,
            size: SIZE,
            color: INK,
            anchor,
            upright: false,
        }
    }

    pub fn sized(self, size: f64) -> Self {
        Self { size, ..self }
    }

    pub fn colored(self, color: Color) -> Self {
        Self { color, ..self }
    }

    pub fn upright(self) -> Self {
        Self {
            upright: true,
            ..self
        }
    }
}

impl From<Text> for Item {
    fn from(text: Text) -> Self {
        Self::Text(text)
    }
}
