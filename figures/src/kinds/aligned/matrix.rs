//! The matrix of two runs: one along the top, the other down the left, the path in black, and
//! each cell's least cumulative cost in blue.
//!
//! A cell is as wide and as tall as its samples hold, so both axes are time.

use std::ops::Range;

use tine_align::{Cell, Method};

use super::curves::{Curves, Strip, strips};
use super::read::Runs;
use super::{HIGHLIGHT, Mapping, Pair, Placing, Span, Trace, check_comparisons, method_note};
use crate::input::Columns;
use crate::kinds::runs;
use crate::layout::axis::{self, Side};
use crate::layout::page::{self, Legend, MARGIN, Page, Swatch};
use crate::layout::palette::{GRID, INK};
use crate::layout::text;
use crate::layout::time::Timeline;
use crate::layout::units::Unit;
use crate::scene::Anchor::{End, Start};
use crate::scene::{Color, Item, Rect, Text};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Alignment;
/// The room for a run's curves beside the matrix.
const BESIDE: f64 = 84.0;
const BLUES: u8 = 20;
/// The least side of a shaded cell, and of a square of the path.
const CELL: f64 = 2.0;
/// About the most tooltips along a side.
const TIPS: f64 = 64.0;
const BLACK: Color = Color::hex(0).fixed();

/// Brighter for higher. Even the darkest lets the path show.
fn blue(level: u8) -> Color {
    let (dark, bright) = ([0x2a_u8, 0x62, 0xb8], [0xe0_u8, 0xf3, 0xff]);
    let share = f64::from(level - 1) / f64::from(BLUES - 1);
    let mix = |c: usize| dark[c] + (f64::from(bright[c] - dark[c]) * share) as u8;
    Color::hex(u32::from_be_bytes([0, mix(0), mix(1), mix(2)])).fixed()
}

fn write_cost(cost: f64) -> String {
    Unit::NONE.write(cost, 4)
}

/// The least cumulative cost at the last samples of each pair of strips.
struct Costs {
    values: Vec<f64>,
    highest: f64,
    coarseness: usize,
}

impl Costs {
    fn new(pair: &Pair, strips: &[Vec<Strip>; 2]) -> Self {
        let last = |strips: &Vec<Strip>| strips.iter().map(|s| s.samples.end - 1).collect();
        let [a, b]: [Vec<_>; 2] = strips.each_ref().map(last);
        let found = pair.alignment().least_costs(&a, &b);
        let finite = found.costs.iter().filter(|cost| cost.is_finite());
        Self {
            highest: finite.fold(0.0, |highest, &cost| cost.max(highest)),
            values: found.costs,
            coarseness: found.coarseness,
        }
    }

    /// By the square root, which keeps the valley of the path apart from its slopes.
    fn level(&self, cost: f64) -> u8 {
        let share = (cost / self.highest.max(f64::MIN_POSITIVE)).sqrt();
        match cost.is_finite() {
            true => 1 + (share * f64::from(BLUES - 1)).round() as u8,
            false => 0,
        }
    }

    fn draw(&self, [across, down]: &[Vec<Strip>; 2]) -> impl Iterator<Item = Item> {
        let mut boxes = vec![Vec::new(); BLUES.into()];
        for (strip, costs) in across.iter().zip(self.values.chunks(down.len().max(1))) {
            let levels: Vec<_> = costs.iter().map(|&cost| self.level(cost)).collect();
            for (level, first, end) in runs(&levels) {
                let rows = (down[first].pixels.0, down[end - 1].pixels.1);
                boxes[usize::from(level - 1)].push(Rect::new(strip.pixels, rows));
            }
        }
        (1..)
            .zip(boxes)
            .map(|(level, boxes)| Item::Boxes(boxes, blue(level)))
    }

    /// A bar of the shades, with its ends in words.
    fn draw_key(&self, page: &mut Page, area: Rect) {
        let step = area.width() / f64::from(BLUES);
        for level in 1..=BLUES {
            let right = area.left + step * f64::from(level);
            page.push(Item::Boxes(
                vec![area.columns(right - step, right)],
                blue(level),
            ));
        }
        let label =
            |x: f64, y: f64, anchor, text: String| Text::new((x, y), anchor, text).sized(10.0);
        page.push(label(area.left, area.top - 8.0, Start, "least cost".into()));
        page.push(label(area.left, area.bottom + 8.0, Start, "0".into()));
        let highest = Unit::NONE.write(self.highest, 2);
        let highest = text::fit(&highest, 10.0, area.width() - 10.0);
        page.push(label(area.right, area.bottom + 8.0, End, highest));
    }
}

/// The steps of the path whose samples lie in both ranges. They follow one another.
fn steps_in(path: &[Cell], [a, b]: [&Range<usize>; 2]) -> Range<usize> {
    let start = path.partition_point(|&(i, j)| i < a.start || j < b.start);
    start
        ..path
            .partition_point(|&(i, j)| i < a.end && j < b.end)
            .max(start)
}

/// The samples of each run that some steps match.
fn samples_of(steps: &[Cell]) -> [Range<usize>; 2] {
    match steps.first().zip(steps.last()) {
        Some((first, last)) => [first.0..last.0 + 1, first.1..last.1 + 1],
        None => [0..0, 0..0],
    }
}

struct Matrix<'a> {
    traces: [&'a Trace; 2],
    placings: [Placing; 2],
    strips: [Vec<Strip>; 2],
    path: &'a [Cell],
    /// Of the path so far, at each of its steps.
    path_costs: Vec<f64>,
    costs: Option<Costs>,
}

impl Matrix<'_> {
    /// A box for each strip across, over the strips down that the steps reach in it.
    fn squares(&self, steps: &[Cell], color: Color) -> Item {
        let [across, down] = &self.strips;
        let seen = down.first().zip(down.last());
        let seen = seen.map_or(0..0, |(first, last)| first.samples.start..last.samples.end);
        let strip_of = |sample| &down[down.partition_point(|strip| strip.samples.end <= sample)];
        let visible = |(from, to): (f64, f64)| (from, to.max(from + CELL));
        let square = |strip: &Strip| {
            let inside = &steps[steps_in(steps, [&strip.samples, &seen])];
            let (first, last) = (strip_of(inside.first()?.1), strip_of(inside.last()?.1));
            Some(Rect::new(
                visible(strip.pixels),
                visible((first.pixels.0, last.pixels.1)),
            ))
        };
        Item::Boxes(across.iter().filter_map(square).collect(), color)
    }

    /// Where cells are small, one tooltip serves several, and tells of one on the path if it can.
    fn tips(&self, curves: &Curves, plot: Rect) -> Vec<Item> {
        let blocks = |side: usize| {
            let strips = &self.strips[side];
            let least = [plot.width(), plot.height()][side] / TIPS;
            let mut blocks: Vec<Range<usize>> = Vec::new();
            for (index, strip) in strips.iter().enumerate() {
                match blocks.last_mut() {
                    Some(last) if strip.pixels.0 - strips[last.start].pixels.0 < least => {
                        last.end += 1
                    }
                    _ => blocks.push(index..index + 1),
                }
            }
            let merged = blocks.into_iter().map(|block| {
                let (first, last) = (&strips[block.start], &strips[block.end - 1]);
                let samples = first.samples.start..last.samples.end;
                (
                    block.end - 1,
                    Strip {
                        samples,
                        pixels: (first.pixels.0, last.pixels.1),
                    },
                )
            });
            merged.collect::<Vec<_>>()
        };
        let describe =
            |side: usize, sample| curves.describe(self.traces[side], &self.placings[side], sample);
        let (across, down, mut tips) = (blocks(0), blocks(1), Vec::new());
        for ((column, a), (row, b)) in across.iter().flat_map(|a| down.iter().map(move |b| (a, b)))
        {
            let step = steps_in(self.path, [&a.samples, &b.samples]).next_back();
            let (i, j) = step.map_or((a.samples.end - 1, b.samples.end - 1), |step| {
                self.path[step]
            });
            let mut lines = vec![describe(0, i), describe(1, j)];
            let cost = match step {
                Some(step) => self.path_costs.get(step).copied(),
                None => {
                    (self.costs.as_ref()).map(|c| c.values[column * self.strips[1].len() + row])
                }
            };
            lines.extend(step.map(|step| format!("step {step} of the path")));
            lines.extend(cost.map(|cost| match cost.is_finite() {
                true => format!("cumulative cost {}", write_cost(cost)),
                false => "outside the band".to_owned(),
            }));
            tips.push(Item::tip(Rect::new(a.pixels, b.pixels), lines.join("\n")));
        }
        tips
    }
}

/// The runs, their path, and how they were compared unless the rows are the path.
fn read(options: &Options, rows: &dyn Rows) -> Result<(Runs, Vec<Cell>, Option<Pair>), Error> {
    let columns = Columns::new(KIND, rows);
    if columns
        .number("ts_a")?
        .and(columns.number("ts_b")?)
        .is_some()
    {
        let (runs, path) = Runs::of_path(rows)?;
        return Ok((runs, path, None));
    }
    let runs = Runs::read(KIND, options, rows)?;
    let pair = match &runs.traces[..] {
        [] => return Ok((runs, Vec::new(), None)),
        [a, b] => Pair::new([a, b], options),
        more => {
            return Err(Error::invalid(
                format!(
                    "the {KIND} figure takes two runs, and the rows have {}",
                    more.len()
                ),
                "select two feeds, or draw them all with the figure runs",
            ));
        }
    };
    check_comparisons(pair.alignment().comparisons())?;
    Ok((runs, pair.path(), Some(pair)))
}

pub(in crate::kinds) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let (runs, path, pair) = read(options, rows)?;
    let [a, b] = &runs.traces[..] else {
        return Ok(Page::blank(KIND, options, runs.rows, &runs.notes));
    };
    let (traces, shown) = ([a, b], a.shown(options)?);
    let shown = [shown, Mapping::new(traces, &path).span(shown)];
    let timelines = shown.map(|(start, end)| Timeline::new(start, end, false));
    let samples_in =
        |trace: &Trace, span: Option<Span>| trace.samples_in(span.unwrap_or(trace.span()));
    let in_a = a.selected(options).or(options.highlight);
    let marked = match (in_a, b.selected(options).or(options.highlight_b)) {
        (None, None) => &[],
        (in_a, in_b) => &path[steps_in(&path, [&samples_in(a, in_a), &samples_in(b, in_b)])],
    };
    let marked_samples = samples_of(marked);
    let path_costs = pair
        .as_ref()
        .map_or(Vec::new(), |pair| pair.alignment().costs(&path));

    let curves = Curves::new(&runs, options);
    let mut notes = Vec::from_iter(path_costs.last().map(|&cost| {
        format!(
            "{} The path costs {}.",
            method_note(options),
            write_cost(cost)
        )
    }));
    if !marked.is_empty() {
        let [in_a, in_b] = [0, 1].map(|side| {
            let (from, to) = traces[side].span_of(&marked_samples[side]);
            format!(
                "{} to {}",
                timelines[side].write(from),
                timelines[side].write(to)
            )
        });
        notes.push(format!(
            "In red: {in_a} along the top, and {in_b} down the left."
        ));
    }
    notes.extend(curves.note().into_iter().chain(runs.notes.iter().cloned()));
    notes.extend(
        (!runs.intervals.is_empty()).then(|| "Intervals are drawn by the figure runs.".into()),
    );
    let width = page::width(options);
    let mut page = Page::new(KIND, options, width.min(900.0), &notes);
    let key = [(Swatch::Box(BLACK), "path".to_owned())];
    page.add_legend(&Legend::new(width, curves.legend().chain(key)));

    let beside = if curves.count() > 0 { BESIDE } else { 0.0 };
    let top = page.y + 6.0 + beside;
    let bottom = top + page.room(6.0 + beside + axis::BOTTOM);
    let down = timelines[1].downward_axis(top, bottom);
    let [caption_a, caption_b] =
        [0, 1].map(|side| format!("{}, {}", traces[side].name, timelines[side].caption()));
    let right = width - down.margin(&caption_b);
    let plot = Rect::new((MARGIN + 8.0 + beside, right), (top, bottom));
    let placing =
        |side: usize, axis| Placing::new(traces[side], timelines[side], axis, shown[side]);
    let placings = [placing(0, timelines[0].axis(plot)), placing(1, down)];
    let strips = [0, 1].map(|side| strips(traces[side], &placings[side], CELL));
    let costs = pair
        .filter(|pair| pair.method != Method::Uniform)
        .map(|pair| Costs::new(&pair, &strips));
    let matrix = Matrix {
        traces,
        placings,
        strips,
        path: &path,
        path_costs,
        costs,
    };

    page.push(Item::Boxes(vec![plot], GRID.faded(0.4)));
    if let Some(costs) = &matrix.costs {
        page.items.extend(costs.draw(&matrix.strips));
        let key = Rect::new((MARGIN + 4.0, plot.left - 12.0), (top - 52.0, top - 42.0));
        costs.draw_key(&mut page, key);
        if costs.coarseness > 1 {
            let note = format!("estimated at 1/{}", costs.coarseness);
            let at = (key.left, key.bottom + 22.0);
            page.push(Text::new(at, Start, note).sized(9.0));
        }
    }
    page.push(matrix.squares(&path, BLACK));
    page.push(matrix.squares(marked, HIGHLIGHT));
    let areas = [
        plot.rows(top - beside, top - 2.0),
        plot.columns(plot.left - beside, plot.left - 2.0),
    ];
    for side in (0..2).filter(|_| beside > 0.0) {
        let (run, marked) = (
            (traces[side], &matrix.placings[side]),
            &marked_samples[side],
        );
        if !marked.is_empty()
            && let Some((from, to)) = run.1.pixels(run.0.span_of(marked))
        {
            let band = [areas[0].columns(from, to), areas[1].rows(from, to)][side];
            page.push(Item::Boxes(vec![band], HIGHLIGHT.faded(0.12)));
        }
        page.items
            .extend(curves.draw(run, areas[side], side == 1, marked));
    }
    page.items.extend(matrix.tips(&curves, plot));
    let [across, down] = &matrix.placings;
    let caption_b = options.y_label.as_ref().unwrap_or(&caption_b);
    (down.axis).draw_vertical(&mut page, plot, Side::Right, caption_b, INK);
    let caption_a = options.x_label.as_ref().unwrap_or(&caption_a);
    across.axis.draw_horizontal(&mut page, plot, caption_a);
    Ok(page.finish())
}
