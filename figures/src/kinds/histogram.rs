//! How often each value occurs, stacked by name, with percentiles and the worst case marked.

use super::{
    caption, labelled, left_out, not_finite, off_log_axis, placeable, reference_entry, valueless,
};
use crate::input::{Columns, Roles};
use crate::layout::axis::{self, Axis, Scale, Side};
use crate::layout::page::{self, Legend, MARGIN, Page, REFERENCE, Swatch};
use crate::layout::palette::{self, INK, MUTED};
use crate::layout::text::{self, SMALL};
use crate::layout::time;
use crate::layout::units::{self, Unit};
use crate::reduce::bins::{Bins, Counts};
use crate::reduce::grid::{Decimal, Ruler};
use crate::reduce::quantiles::{Bracket, Quantiles};
use crate::reduce::{Reduction, Series, Summary, Tally, is_drawable};
use crate::scene::{Anchor, Color, Item, Pen, Rect, Stroke, Text};
use crate::view::Subject;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Histogram;
/// The height of the band above the plot in which markers are labelled.
const MARKER_BAND: f64 = 32.0;
/// No bar is lower, so that one row among millions shows.
const LEAST_BAR: f64 = 2.0;

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let measure = columns.value(&[])?.or(columns.number("dur")?);
    let measure =
        measure.ok_or_else(|| columns.missing("dur or value", "SELECT self_dur AS dur, name"))?;
    let unit = Unit::new(options.unit.as_deref(), columns.is_duration(measure));
    let reference = placeable("reference", options.reference, options.log_x)?;
    let roles = Roles {
        value: Some(measure),
        ts: columns.ts().unwrap_or(None),
        ..columns.series()
    };
    let rank = |tally: &Tally| (0, tally.finite as f64);
    let reduction = Reduction {
        rows,
        roles,
        options,
        shown: palette::AUTOMATIC,
        room: 2000,
        rank,
    };
    let empty = Counts::new(400, options.log_x);
    let (quantiles, series, choice) = reduction.run(&Quantiles::new(), &empty)?;

    let tally = Tally::total(series.iter().map(|series| &series.tally));
    let off_axis = off_log_axis(if options.log_x { tally.not_positive } else { 0 });
    let mut notes = left_out(&[not_finite(&tally), off_axis, valueless(&tally)]);
    let mut all = empty;
    series
        .iter()
        .for_each(|series| all.merge(series.summary.clone()));
    let by_rows = (3.0 * (all.total() as f64).sqrt()).max(20.0);
    let most = options
        .bins
        .unwrap_or(by_rows.min(page::width(options) / 8.0).min(400.0));
    let Some(bins) = Bins::new(&all, most as usize) else {
        return Ok(Page::blank(KIND, options, tally.rows, &notes));
    };

    if let Some(ts) = quantiles.greatest_ts {
        let is_timestamp = roles.ts.is_some_and(|ts| columns.is_timestamp(ts));
        let when = time::instant(ts, is_timestamp);
        let note = match text::fit(&choice.peak_label, 1.0, 60.0).as_str() {
            "" => format!("The maximum is at {when}."),
            name => format!("The maximum is {name}, at {when}."),
        };
        notes.insert(0, note);
    }
    let mut page = Page::new(KIND, options, 400.0, &notes);
    let colors = palette::assign(&series, options);
    let entries = series
        .iter()
        .zip(&colors)
        .map(|(s, &color)| (Swatch::Box(color), s.label.clone()));
    page.add_legend(&Legend::new(
        page.width,
        entries.chain(reference_entry(options, &unit)),
    ));

    let top = page.y + MARKER_BAND;
    let bottom = top + page.room(MARKER_BAND + axis::BOTTOM);
    let heights = bins.count(&all);
    let tallest = heights.iter().copied().max().unwrap_or(1) as f64;
    let y = match options.log_y || (!options.is_given("log_y") && hides_its_tail(&heights)) {
        true => Scale::new(0.5, (1.3 * tallest).max(10.0), Unit::NONE, true),
        false => Scale::new(0.0, tallest, Unit::NONE, false).rounded(),
    };
    let y = y.whole().vertical(top, bottom);
    let y_caption = caption(&options.y_label, "count");
    let plot = Rect::new(
        (y.margin(&y_caption), page.width - MARGIN - 8.0),
        (top, bottom),
    );
    let mut x = bins.scale(unit.clone());
    if let Some(value) = reference {
        (x.low, x.high) = (x.low.min(value), x.high.max(value));
    }
    let x = x.horizontal(plot);

    y.draw_level_grid(&mut page, plot);
    let mut markers = percentiles(options, &quantiles, &all, &unit);
    markers.push(Marker::worst(&quantiles, &unit, &choice.peak_label));
    let column = columns.name(measure);
    draw_markers(&mut page, plot, &x, &markers, column);
    Bars {
        plot,
        x: &x,
        y: &y,
        bins: &bins,
        measure: column,
    }
    .draw(&mut page, &series, &colors);
    if let Some(at) = reference.map(|value| x.line_at(value)) {
        page.push(Item::line((at, top), (at, bottom), REFERENCE));
    }
    y.draw_vertical(&mut page, plot, Side::Left, &y_caption, INK);
    x.draw_horizontal(
        &mut page,
        plot,
        &caption(&options.x_label, columns.name(measure)),
    );
    Ok(page.finish())
}

/// Whether one bar holds most rows, and would flatten others on a linear axis.
fn hides_its_tail(heights: &[u64]) -> bool {
    let tallest = heights.iter().copied().max().unwrap_or(0);
    2 * tallest > heights.iter().sum() && heights.iter().any(|&low| low > 0 && 100 * low < tallest)
}

struct Bars<'a> {
    plot: Rect,
    x: &'a Axis,
    y: &'a Axis,
    bins: &'a Bins,
    measure: &'a str,
}

impl Bars<'_> {
    fn column(&self, bin: usize) -> Rect {
        let [left, right] = [bin, bin + 1].map(|bin| self.x.at(self.bins.edge(bin as i64)).round());
        self.plot.columns(
            left.max(self.plot.left),
            right.min(self.plot.right).max(left + 1.0),
        )
    }

    fn draw(&self, page: &mut Page, series: &[Series<Counts>], colors: &[Color]) {
        let counts: Vec<_> = series
            .iter()
            .map(|series| self.bins.count(&series.summary))
            .collect();
        // A logarithmic axis squeezes the top of a stack, so there the rare go at the bottom.
        let mut order: Vec<_> = (0..series.len()).collect();
        order.sort_by_key(|&index| {
            (
                series[index].is_other,
                u64::MAX - series[index].tally.finite,
            )
        });
        if self.y.scale.log {
            order.reverse();
        }
        let mut stacks = vec![(0, self.plot.bottom); self.bins.len];
        for index in order {
            let mut boxes = Vec::new();
            for (bin, (&count, (total, top))) in counts[index].iter().zip(&mut stacks).enumerate() {
                if count > 0 {
                    *total += count;
                    let column = self.column(bin);
                    let gap = if column.width() > 4.0 { 1.0 } else { 0.0 };
                    let below = *top;
                    *top = self.y.at(*total as f64).min(self.plot.bottom - LEAST_BAR);
                    boxes.push(Rect::new((column.left + gap, column.right), (*top, below)));
                }
            }
            page.push(Item::Boxes(boxes, colors[index]));
        }
        for bin in (0..self.bins.len).filter(|&bin| stacks[bin].0 > 0) {
            let mut lines = vec![self.bins.describe(bin, &self.x.scale.unit)];
            let present = series
                .iter()
                .zip(&counts)
                .filter(|(_, counts)| counts[bin] > 0);
            lines.extend(present.map(|(s, n)| labelled(&s.label, &units::counted(n[bin], "row"))));
            page.push(Item::tip(self.column(bin), lines.join("\n")));
            let [low, high] = [bin, bin + 1].map(|bin| self.bins.edge(bin as i64));
            let (column, high) = (self.measure.to_owned(), Some(high));
            page.push(Item::target(
                self.column(bin),
                Subject::Range { column, low, high },
            ));
        }
    }
}

struct Marker {
    value: f64,
    label: String,
    tip: String,
    color: Color,
}

impl Marker {
    fn worst(quantiles: &Quantiles, unit: &Unit, series: &str) -> Self {
        let value = quantiles.greatest;
        let written = match fine_place(quantiles, value) {
            Some(place) => unit.write_to_place(value, place),
            None => unit.write(value, 3),
        };
        let when = quantiles
            .greatest_ts
            .map(|ts| format!(" at ts {ts}"))
            .unwrap_or_default();
        let tip = labelled(series, &(unit.write(value, 15) + &when));
        Self {
            value,
            label: format!("max = {written}"),
            tip,
            color: INK,
        }
    }
}

/// The decimal place to round to, where three digits would not tell the values apart.
fn fine_place(quantiles: &Quantiles, value: f64) -> Option<i32> {
    let range = quantiles.greatest - quantiles.least;
    let place = units::decade(range) - 1;
    (range > 0.0 && place < units::decade(value) - 2).then_some(place)
}

fn percentiles(options: &Options, quantiles: &Quantiles, all: &Counts, unit: &Unit) -> Vec<Marker> {
    // Unasked, a percentile is marked only where it is not simply the worst case.
    let usual = [50.0, 99.0, 99.9]
        .into_iter()
        .filter(|&p| quantiles.rank(p) < quantiles.count);
    let mut percents = options
        .percentiles
        .clone()
        .unwrap_or_else(|| usual.collect());
    percents.sort_by(f64::total_cmp);
    let marker = |percent: f64| {
        let rank = quantiles.rank(percent);
        let mut bracket = quantiles.bracket(rank)?;
        let mut written = unit.write(bracket.middle(), 3);
        if let Some(cell) = cell_of_rank(all, rank).filter(|_| !options.log_x) {
            bracket = Bracket {
                low: bracket.low.max(cell.low),
                high: bracket.high.min(cell.high),
            };
            // All of a cell rounds alike to any place above its own.
            let place = fine_place(quantiles, cell.middle());
            if let Some(place) = place.filter(|&place| place > all.grid.level()) {
                written = unit.write_to_place(cell.middle(), place);
            }
        }
        let value = bracket.middle().clamp(quantiles.least, quantiles.greatest);
        let tip = format!(
            "{percent}% of {} are at most {written}",
            units::counted(quantiles.count, "row")
        );
        let label = format!("p{percent} = {written}");
        is_drawable(value, options.log_x).then_some(Marker {
            value,
            label,
            tip,
            color: MUTED,
        })
    };
    percents.into_iter().filter_map(marker).collect()
}

fn cell_of_rank(all: &Counts, rank: u64) -> Option<Bracket> {
    let mut seen = 0;
    let (index, _) = all.grid.cells().find(|(_, count)| {
        seen += *count;
        seen >= rank
    })?;
    let [low, high] =
        [index, index + 1].map(|i| Decimal::at_level(all.grid.level()).edge(i as f64));
    Some(Bracket { low, high })
}

/// Labels sit in one row, pushed apart, each with a line that leads to its value.
fn draw_markers(page: &mut Page, plot: Rect, x: &Axis, mut markers: &[Marker], column: &str) {
    let width = |marker: &Marker| text::width(&marker.label, SMALL) + 14.0;
    while markers.len() > 1 && markers.iter().map(width).sum::<f64>() > page.width - MARGIN {
        markers = &markers[1..];
    }
    let wanted: Vec<_> = markers
        .iter()
        .map(|m| (x.line_at(m.value), width(m)))
        .collect();
    let centers = spread(&wanted, MARGIN / 2.0, page.width - MARGIN / 2.0);
    for ((marker, (at, width)), center) in markers.iter().zip(wanted).zip(centers) {
        let y = plot.top - 18.0;
        let line = vec![(center, y + 7.0), (at, plot.top - 2.0), (at, plot.bottom)];
        page.push(Item::Lines(
            vec![line],
            Stroke::new(marker.color.faded(0.6), 1.0, Pen::Round),
        ));
        let label = Text::new((center, y), Anchor::Middle, &marker.label);
        page.push(label.sized(SMALL).colored(marker.color));
        let area = Rect::new(
            (center - width / 2.0, center + width / 2.0),
            (y - 8.0, y + 8.0),
        );
        page.push(Item::tip(area, marker.tip.clone()));
        let (column, low) = (column.to_owned(), marker.value);
        page.push(Item::target(
            area,
            Subject::Range {
                column,
                low,
                high: None,
            },
        ));
    }
}

/// Centres for boxes, given in order as (wanted centre, width), that keep them apart and inside.
fn spread(boxes: &[(f64, f64)], left: f64, right: f64) -> Vec<f64> {
    // Boxes that would overlap join a block: (sum of the left edges that they want, count, width).
    let mut blocks: Vec<(f64, usize, f64)> = Vec::new();
    let start =
        |(sum, count, width): (f64, usize, f64)| (sum / count as f64).min(right - width).max(left);
    for &(center, width) in boxes {
        let mut block = (center - width / 2.0, 1, width);
        while let Some(before) = blocks.pop_if(|before| start(*before) + before.2 > start(block)) {
            let sum = before.0 + block.0 - before.2 * block.1 as f64;
            block = (sum, before.1 + block.1, before.2 + block.2);
        }
        blocks.push(block);
    }
    let mut widths = boxes.iter().map(|(_, width)| width);
    let mut centers = Vec::new();
    for block in blocks {
        let mut edge = start(block);
        for width in widths.by_ref().take(block.1) {
            centers.push(edge + width / 2.0);
            edge += width;
        }
    }
    centers
}
