//! Draws one thread: stripes, the lines from their callers, labels, and the boxes of loops.

use tine_calls::{Texts, names};

use super::Column;
use super::collection::Collection;
use super::folds::HEADING;
use crate::Options;
use crate::kinds::calls::{self, Fills, LABEL_SIZE, duration};
use crate::layout::page::Page;
use crate::layout::palette::{self, INK, MUTED, PAPER};
use crate::layout::time::Timeline;
use crate::layout::{text, units};
use crate::options::Detail;
use crate::reduce::lanes::Mark;
use crate::scene::{Anchor, Color, Item, Pen, Point, Rect, Stroke, Text};
use crate::view::Highlighter;

const LABEL_HEIGHT: usize = 12;
/// A narrower label would say nothing.
const LEAST_LABEL: f64 = 36.0;
const CONSTRUCTOR: Color = palette::NAMED[9].1;
const FOLD: Color = Color::hex(0x44546a);
/// How far each box is set in from the one around it.
const INSET: f64 = 3.0;

pub(super) struct Painter<'a> {
    pub options: &'a Options,
    pub texts: &'a Texts,
    pub time: &'a Timeline,
    pub collection: &'a Collection,
    pub color: &'a dyn Fn(&Mark) -> Color,
    pub detail: Detail,
    pub least_with_tip: f64,
    pub highlighter: Highlighter<'a>,
}

/// Where a column's stripes go.
struct Cascade {
    area: Rect,
    indent: f64,
    stripe: f64,
}

impl Cascade {
    fn new(area: Rect, lanes: usize, detail: Detail) -> Self {
        let room = (area.width() - 4.0 * INSET) / lanes.max(1) as f64;
        let (indent, stripe) = match detail {
            Detail::Labels => ((room * 0.5).min(24.0), 0.55),
            Detail::Lines | Detail::Stripes => (room.min(24.0), 0.4),
            Detail::Wide => (room.min(48.0), 1.0),
        };
        let indent = if indent > 2.0 { indent.floor() } else { indent };
        Self {
            area,
            indent,
            stripe: (indent * stripe).ceil().min(indent),
        }
    }

    fn left(&self, depth: usize) -> f64 {
        self.area.left + 2.0 * INSET + depth as f64 * self.indent
    }

    fn right(&self, depth: usize) -> f64 {
        self.left(depth) + self.stripe
    }
}

/// What each row of pixels has so far.
#[derive(Clone, Default)]
struct PixelRow {
    deepest: usize,
    boxes: usize,
    has_text: bool,
}

/// Lines of calls, then of constructors.
type Lines = [Vec<Vec<Point>>; 2];

impl Painter<'_> {
    /// Gives where each mark is, if the scene will be asked.
    pub fn draw(&self, page: &mut Page, column: &Column, area: Rect) -> Vec<(Rect, Mark)> {
        let cascade = Cascade::new(area, column.calls.lanes.len(), self.detail);
        let mut rows = vec![PixelRow::default(); area.height() as usize + 2];
        let headings = self.draw_boxes(page, column, &cascade, &mut rows);
        let (mut fills, mut outlines, mut lines) = (Fills::default(), Vec::new(), Lines::default());
        let (selected, mut placed) = (
            self.highlighter.flags(&column.thread, &column.calls),
            Vec::new(),
        );
        for ((depth, mark), is_selected) in column.calls.marks().zip(selected) {
            let (from, to) = calls::pixels(mark);
            let stripe = Rect::new(
                (cascade.left(depth), cascade.right(depth)),
                (area.top + from, area.top + to),
            );
            fills.add(
                stripe,
                if is_selected {
                    palette::SELECTED
                } else {
                    (self.color)(mark)
                },
            );
            placed.extend(self.options.is_probed().then(|| (stripe, mark.clone())));
            let is_outline = self.options.outlines && stripe.width().min(stripe.height()) >= 3.0;
            if is_outline && self.collection.has_collected(column.feed, mark) {
                outlines.push(Rect::new(
                    (stripe.left + 1.0, stripe.right - 1.0),
                    (stripe.top + 1.0, stripe.bottom - 1.0),
                ));
            }
            if mark.length() >= self.least_with_tip {
                page.push(Item::tip(
                    stripe,
                    calls::describe(mark, &column.label, self.texts, self.time),
                ));
            }
            if depth > 0 && self.detail <= Detail::Lines {
                let y = stripe.top + 0.5;
                lines[self.is_constructor(mark)]
                    .push(vec![(cascade.right(depth - 1), y), (stripe.left, y)]);
            }
            for row in covered(&mut rows, from, to) {
                row.deepest = row.deepest.max(depth);
            }
        }
        let labels = match self.detail {
            Detail::Labels => self.place_labels(column, &cascade, &mut rows, &mut lines),
            _ => Vec::new(),
        };
        page.items.extend(fills.into_items());
        page.push(Item::Boxes(outlines, PAPER));
        for (lines, color) in lines.into_iter().zip([MUTED.faded(0.55), CONSTRUCTOR]) {
            page.push(Item::Lines(lines, Stroke::new(color, 1.0, Pen::Crisp)));
        }
        page.items.extend(headings.into_iter().chain(labels));
        placed
    }

    fn is_constructor(&self, mark: &Mark) -> usize {
        usize::from(names::is_constructor(&self.texts[mark.call.name]))
    }

    /// Gives the headings, which go on top.
    fn draw_boxes(
        &self,
        page: &mut Page,
        column: &Column,
        cascade: &Cascade,
        rows: &mut [PixelRow],
    ) -> Vec<Item> {
        let mut headings = Vec::new();
        for (fold, level) in column.folds.all() {
            let (repetition, (from, to)) = (
                &fold.repetition,
                (fold.span.0.round(), fold.span.1.round() - 1.0),
            );
            let left = (cascade.left(repetition.depth)
                - (cascade.indent - cascade.stripe).clamp(1.0, INSET))
            .round();
            let right = cascade.area.right - (level + 1) as f64 * INSET;
            if right - left < 8.0 {
                continue;
            }
            let area = Rect::new(
                (left, right),
                (cascade.area.top + from, cascade.area.top + to),
            );
            let heading = area.rows(area.top, area.top + HEADING - 1.0);
            let (left, right, top, bottom) =
                (left + 0.5, right - 0.5, area.top + 0.5, area.bottom - 0.5);
            let frame = vec![
                (left, top),
                (right, top),
                (right, bottom),
                (left, bottom),
                (left, top),
            ];
            page.push(Item::Boxes(vec![area], FOLD.faded(0.05)));
            page.push(Item::Lines(vec![frame], Stroke::new(FOLD, 1.0, Pen::Crisp)));
            let (rounds, count) = (
                repetition.rounds,
                units::count(repetition.rounds.count as u64),
            );
            let title = format!("{count} × {}", repetition.pattern);
            let shown = if heading.width() > 90.0 {
                title.clone()
            } else {
                format!("{count}×")
            };
            let [least, mean, most] = [rounds.min, rounds.mean(), rounds.max].map(duration);
            headings.push(Item::Boxes(vec![heading], FOLD));
            headings.extend(calls::label_in(heading, &shown, FOLD));
            headings.push(Item::tip(
                heading,
                format!("{title}\nA round takes {least} to {most}, and {mean} on average"),
            ));
            covered(rows, from, to)
                .iter_mut()
                .for_each(|row| row.boxes = level + 1);
            covered(rows, from, from + HEADING)
                .iter_mut()
                .for_each(|row| row.has_text = true);
            covered(rows, to - 1.0, to)
                .iter_mut()
                .for_each(|row| row.has_text = true);
        }
        headings
    }

    /// The longest calls go first. Each takes the highest free place beside it, clear of stripes.
    fn place_labels(
        &self,
        column: &Column,
        cascade: &Cascade,
        rows: &mut [PixelRow],
        lines: &mut Lines,
    ) -> Vec<Item> {
        let mut marks: Vec<_> = column.calls.marks().collect();
        marks.sort_by(|a, b| b.1.length().total_cmp(&a.1.length()));
        let (mut labels, mut dots, half) = (Vec::new(), Vec::new(), LABEL_HEIGHT / 2);
        for (depth, mark) in marks {
            let (from, to) = calls::pixels(mark);
            let mut tops = (from as usize).saturating_sub(half)..(to as usize).max(1);
            let is_free = |top: &usize| {
                rows.get(*top..top + LABEL_HEIGHT)
                    .is_some_and(|rows| rows.iter().all(|row| !row.has_text))
            };
            let Some(top) = tops.find(is_free) else {
                continue;
            };
            let taken = &mut rows[top..top + LABEL_HEIGHT];
            let left =
                cascade.right(taken.iter().map(|row| row.deepest).fold(depth, usize::max)) + 8.0;
            let boxes = taken.iter().map(|row| row.boxes).max().unwrap_or(0);
            let room = cascade.area.right - left - (boxes + 2) as f64 * INSET;
            let name = calls::shown_name(&self.texts[mark.call.name], self.options);
            if room < LEAST_LABEL || name.is_empty() {
                continue;
            }
            taken.iter_mut().for_each(|row| row.has_text = true);
            let y = cascade.area.top + (top + half) as f64 + 0.5;
            let start = y.min(cascade.area.top + to - 0.5);
            let kind = self.is_constructor(mark);
            // The line may cross other stripes, so a dot tells whose it is.
            let own = (cascade.right(depth) - cascade.stripe / 2.0, start);
            dots.push(own);
            lines[kind].push(vec![own, (left - 6.0, start), (left - 2.0, y)]);
            let label = Text::new((left, y), Anchor::Start, text::fit(name, LABEL_SIZE, room));
            labels.push(
                label
                    .sized(LABEL_SIZE)
                    .colored([INK, CONSTRUCTOR][kind])
                    .into(),
            );
        }
        labels.push(Item::dots(dots, 3.0, INK));
        labels
    }
}

fn covered(rows: &mut [PixelRow], from: f64, to: f64) -> &mut [PixelRow] {
    let end = (to.ceil() as usize).min(rows.len());
    &mut rows[(from as usize).min(end)..end]
}
