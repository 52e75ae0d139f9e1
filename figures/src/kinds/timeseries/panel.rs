//! One plot of a time series, with its legend and its one or two vertical axes.

use std::collections::BTreeMap;

use super::curve::{self, Curve};
use super::{Across, Look, Role, Stream, spans};
use crate::Error;
use crate::kinds::{caption, extremes, labelled, reference_entry};
use crate::layout::axis::{self, Axis, Scale, Side};
use crate::layout::page::{self, LINE, Legend, MARGIN, Page, REFERENCE, Swatch};
use crate::layout::palette::{GRID, INK};
use crate::layout::text::{self, SIZE, SMALL};
use crate::layout::units::Unit;
use crate::options::Style;
use crate::reduce::Series;
use crate::reduce::busy::Busy;
use crate::reduce::samples::{Extremes, Sample};
use crate::scene::{Anchor, Color, Item, Pen, Rect, Stroke, Text};

const LANE: f64 = 22.0;
/// The height of one stream's row of marks above the curves.
const MARK_ROW: f64 = 7.0;
const SHADING_OPACITY: f64 = 0.35;
/// The width of the strip of a plot that one tooltip describes.
const TIP_WIDTH: usize = 4;

type Member<'a> = (&'a Series<Stream>, Color);

/// The curves on one vertical axis.
struct Curves<'a> {
    side: Side,
    members: Vec<Member<'a>>,
    scale: Scale,
    caption: String,
    axis: Option<Axis>,
}

/// Intervals, or instants.
struct Band<'a> {
    label: &'a str,
    color: Color,
    busy: &'a Busy,
    are_instants: bool,
}

impl Band<'_> {
    /// The length of the longest interval, where there is more than one.
    fn longest(&self) -> Option<String> {
        let starts: u64 = self.busy.stretches().map(|stretch| stretch.starts).sum();
        let longest = self.busy.stretches().map(|stretch| stretch.longest).max()?;
        (starts > 1 && longest > 0).then(|| Unit::Nanoseconds.write(longest as f64, 3))
    }
}

pub(super) struct Panel<'a> {
    name: &'a str,
    look: &'a Look<'a>,
    sides: Vec<Curves<'a>>,
    bands: Vec<Band<'a>>,
    legend: Legend,
    head_top: f64,
    rows: (f64, f64),
}

fn side_of(series: &Series<Stream>) -> Result<Side, Error> {
    match series.key.axis.to_lowercase().as_str() {
        "" | "left" => Ok(Side::Left),
        "right" => Ok(Side::Right),
        other => Err(Error::invalid(
            format!("the axis column holds '{}'", text::printable(other)),
            "give 'left', 'right' or NULL",
        )),
    }
}

impl<'a> Curves<'a> {
    fn new(side: Side, members: Vec<Member<'a>>, look: &Look) -> Result<Option<Self>, Error> {
        let options = look.options;
        let streams = members.iter().map(|(series, _)| &series.summary);
        let Some((mut low, mut high)) = extremes(streams.flat_map(curve::bounds)) else {
            return Ok(None);
        };
        let own_unit = &members[0].0.key.unit;
        if members
            .iter()
            .any(|(series, _)| series.key.unit != *own_unit)
        {
            return Err(Error::invalid(
                "series with different units share an axis",
                "part them with a column axis ('left' or 'right'), or a column panel",
            ));
        }
        let (unit, label, reference, limits) = match side {
            Side::Left => (
                &options.unit,
                &options.y_label,
                options.reference,
                (options.y_min, options.y_max),
            ),
            Side::Right => (
                &options.right_unit,
                &options.right_label,
                None,
                (None, None),
            ),
        };
        let own_unit = Some(own_unit.as_str()).filter(|unit| !unit.is_empty());
        let unit = Unit::new(own_unit.or(unit.as_deref()), look.value.1);
        if let Some(view) = &options.view {
            let axis = (members[0].0.key.panel.clone(), side == Side::Left);
            (low, high) = view.steady.range(axis, options.window(), (low, high));
        }
        for value in [reference, limits.0, limits.1].into_iter().flatten() {
            (low, high) = (low.min(value), high.max(value));
        }
        if options.log_y {
            let air = (high.log10() - low.log10()).min(20.0) * 0.03;
            (low, high) = (low / 10_f64.powf(air), high * 10_f64.powf(air));
        } else if low > 0.0 && low < high / 3.0 {
            low = 0.0;
        }
        let (low, high) = (limits.0.unwrap_or(low), limits.1.unwrap_or(high));
        let scale = Scale::new(low, high, unit, options.log_y);
        let scale = Scale {
            round: (limits.0.is_none(), limits.1.is_none()),
            ..scale
        };
        let caption = match &members[..] {
            [(only, _)] if !only.label.is_empty() && look.value.0 == "value" => &only.label,
            _ if look.value.0 == "value" && scale.unit != Unit::NONE => "",
            _ => look.value.0,
        };
        let caption = self::caption(label, caption);
        Ok(Some(Self {
            side,
            members,
            scale,
            caption,
            axis: None,
        }))
    }
}

impl<'a> Panel<'a> {
    pub fn new(
        name: &'a str,
        members: impl Iterator<Item = Member<'a>>,
        look: &'a Look,
    ) -> Result<Self, Error> {
        let (mut left, mut right, mut bands) = (Vec::new(), Vec::new(), Vec::new());
        for (series, color) in members {
            let role = Role::of(&series.tally);
            match side_of(series)? {
                _ if role != Role::Curve => {}
                Side::Left => left.push((series, color)),
                Side::Right => right.push((series, color)),
            }
            let are_instants = role == Role::Marks;
            let busy = if are_instants {
                &series.summary.marks
            } else {
                &series.summary.spans
            };
            if busy.0.extent().is_some() && !look.options.log_x {
                bands.push(Band {
                    label: &series.label,
                    color,
                    busy,
                    are_instants,
                });
            }
        }
        let sides = [
            Curves::new(Side::Left, left, look)?,
            Curves::new(Side::Right, right, look)?,
        ];
        let legend = Legend::new(0.0, []);
        let mut sides: Vec<_> = sides.into_iter().flatten().collect();
        for curves in sides.iter_mut().filter(|curves| curves.caption == name) {
            curves.caption.clear();
        }
        let mut panel = Self {
            name,
            look,
            sides,
            bands,
            legend,
            head_top: 0.0,
            rows: (0.0, 0.0),
        };
        panel.legend = Legend::new(page::width(look.options), panel.entries());
        Ok(panel)
    }

    fn style(&self, series: &Series<Stream>) -> Style {
        // A line through the samples of several series would mean nothing.
        if series.is_other {
            Style::Points
        } else {
            self.look.style
        }
    }

    fn entries(&self) -> Vec<(Swatch, String)> {
        let mut entries = Vec::new();
        for curves in &self.sides {
            for &(series, color) in &curves.members {
                let swatch = match self.style(series) {
                    Style::Points => Swatch::Dot(color),
                    _ => Swatch::Line(Stroke::new(color, 2.5, Pen::Round)),
                };
                let side = if curves.side == Side::Right {
                    " (right axis)"
                } else {
                    ""
                };
                entries.push((
                    swatch,
                    format!("{}{side}", series.label).trim_start().to_owned(),
                ));
            }
            if curves.side == Side::Left {
                entries.extend(reference_entry(self.look.options, &curves.scale.unit));
            }
        }
        for band in self.bands.iter().filter(|_| !self.sides.is_empty()) {
            let swatch = match band.are_instants {
                true => Swatch::Tick(band.color),
                false => Swatch::Box(band.color.faded(SHADING_OPACITY)),
            };
            entries.push((swatch, band.label.to_owned()));
        }
        if self.lanes().any(|band| band.longest().is_some()) {
            entries.push((
                Swatch::Dot(INK),
                "the longest, with its length at the right".into(),
            ));
        }
        // A lone series is named by its panel, or by its axis if the name fits there.
        if let ([(_, label)], [curves]) = (&entries[..], &self.sides[..])
            && (label == self.name || *label == curves.caption && text::width(label, SIZE) < 140.0)
        {
            entries.clear();
        }
        entries
    }

    pub fn is_empty(&self) -> bool {
        self.sides.is_empty() && self.bands.is_empty()
    }

    fn mark_rows(&self) -> f64 {
        let marks = self
            .bands
            .iter()
            .filter(|band| band.are_instants && !self.sides.is_empty());
        marks.count() as f64
    }

    /// The height of all that is above the plot.
    pub fn head_height(&self) -> f64 {
        let name = if self.name.is_empty() {
            0.0
        } else {
            LINE + 8.0
        };
        name + self.legend.height() + self.mark_rows() * MARK_ROW + 12.0
    }

    /// The height of a panel that has no curves.
    pub fn lanes_height(&self) -> Option<f64> {
        self.sides
            .is_empty()
            .then_some(self.bands.len() as f64 * LANE + 4.0)
    }

    /// Puts the panel below `top`, with a plot `height` tall if it has curves. Gives its bottom.
    pub fn place(&mut self, top: f64, height: f64) -> f64 {
        self.head_top = top;
        let top = top + self.head_height();
        self.rows = (top, top + self.lanes_height().unwrap_or(height));
        for curves in &mut self.sides {
            curves.axis = Some(curves.scale.clone().vertical(self.rows.0, self.rows.1));
        }
        self.rows.1
    }

    fn axes(&self) -> impl Iterator<Item = (&Curves<'a>, &Axis)> {
        self.sides
            .iter()
            .filter_map(|curves| Some((curves, curves.axis.as_ref()?)))
    }

    fn margin(&self, side: Side) -> f64 {
        let found = self.axes().find(|(curves, _)| curves.side == side);
        found.map_or(MARGIN + 8.0, |(curves, axis)| axis.margin(&curves.caption))
    }

    fn lanes(&self) -> impl Iterator<Item = &Band<'a>> {
        self.bands.iter().filter(|_| self.sides.is_empty())
    }

    fn lane_label(&self, band: &Band) -> String {
        let (options, margin) = (self.look.options, axis::margin(0.0, ""));
        let (left, _) = options.time_columns((page::width(options) / 4.0 + margin, 0.0));
        text::fit(band.label, SMALL, left - margin)
    }

    pub fn left_margin(&self) -> f64 {
        let widths = self
            .lanes()
            .map(|band| axis::margin(text::width(&self.lane_label(band), SMALL), ""));
        widths.fold(self.margin(Side::Left), f64::max)
    }

    pub fn right_margin(&self) -> f64 {
        let labels = self.lanes().filter_map(Band::longest);
        let widths = labels.map(|label| axis::margin(text::width(&label, SMALL), ""));
        widths.fold(self.margin(Side::Right), f64::max)
    }

    /// Draws the panel between the sides of `columns`, and gives the area of its plot.
    pub fn draw(&self, page: &mut Page, columns: Rect, across: &Across) -> Rect {
        let plot = columns.rows(self.rows.0, self.rows.1);
        page.y = self.head_top;
        if !self.name.is_empty() {
            let name = text::fit(self.name, 13.0, page.width - 2.0 * MARGIN);
            page.push(Text::new((MARGIN, page.y + 16.0), Anchor::Start, name).sized(13.0));
            page.y += LINE + 8.0;
        }
        page.add_legend(&self.legend);
        if let Some((_, axis)) = self.axes().next() {
            axis.draw_level_grid(page, plot);
        }
        let mut tips = BTreeMap::new();
        self.draw_bands(page, plot, across, &mut tips);
        self.draw_curves(page, plot, across, &mut tips);
        for (strip, lines) in tips {
            let left = (strip * TIP_WIDTH) as f64;
            page.push(Item::tip(
                plot.columns(left, left + TIP_WIDTH as f64),
                lines.join("\n"),
            ));
        }
        plot
    }

    fn draw_bands(&self, page: &mut Page, plot: Rect, across: &Across, tips: &mut Tips) {
        let mut mark_top = plot.top - self.mark_rows() * MARK_ROW;
        for (index, band) in self.bands.iter().enumerate() {
            let columns = spans::columns(band.busy, across, plot);
            if self.sides.is_empty() {
                let top = plot.top + index as f64 * LANE;
                let lane = plot.rows(top + 2.0, top + LANE - 2.0);
                let label = Text::new(
                    (plot.left - 7.0, top + LANE / 2.0),
                    Anchor::End,
                    self.lane_label(band),
                );
                page.push(label.sized(SMALL));
                page.push(Item::Boxes(vec![lane], GRID.faded(0.4)));
                match band.are_instants {
                    true => page.push(spans::ticks(&columns, lane, band.color)),
                    false => page
                        .items
                        .extend(spans::shading(&columns, lane, band.color, 0.2)),
                }
                if let Some(longest) = band.longest() {
                    page.items.extend(spans::longest(&columns, lane));
                    let at = (plot.right + 7.0, top + LANE / 2.0);
                    page.push(Text::new(at, Anchor::Start, longest).sized(SMALL));
                }
            } else if band.are_instants {
                page.items.extend(spans::guides(&columns, plot, band.color));
                page.push(spans::ticks(
                    &columns,
                    plot.rows(mark_top, mark_top + MARK_ROW - 1.0),
                    band.color,
                ));
                mark_top += MARK_ROW;
            } else {
                let color = band.color.faded(SHADING_OPACITY);
                page.items
                    .extend(spans::shading(&columns, plot, color, 0.4));
            }
            let mut x = plot.left as usize;
            let (head, rest) = columns.split_at(x.next_multiple_of(TIP_WIDTH) - x);
            for strip in std::iter::once(head).chain(rest.chunks(TIP_WIDTH)) {
                if let Some(detail) = spans::describe(strip, band.are_instants) {
                    tips.entry(x / TIP_WIDTH)
                        .or_default()
                        .push(labelled(band.label, &detail));
                }
                x += strip.len();
            }
        }
    }

    fn draw_curves(&self, page: &mut Page, plot: Rect, across: &Across, tips: &mut Tips) {
        let options = self.look.options;
        let mut drawn = Vec::new();
        for (curves, axis) in self.axes() {
            for &(series, color) in &curves.members {
                let curve = Curve::new(&series.summary, across, axis, self.style(series), color);
                drawn.push(((!series.is_other, curves.side == Side::Left), curve));
                for (left, column) in curve::columns(&series.summary, across, TIP_WIDTH as f64) {
                    let line =
                        labelled(&series.label, &describe(&column, across, &axis.scale.unit));
                    tips.entry(left as usize / TIP_WIDTH)
                        .or_default()
                        .push(line);
                }
            }
            if let Some(value) = options.reference.filter(|_| curves.side == Side::Left) {
                let y = axis.line_at(value).clamp(plot.top, plot.bottom);
                page.push(Item::line((plot.left, y), (plot.right, y), REFERENCE));
            }
            let color = match curves.members[..] {
                [(_, color)] if self.sides.len() > 1 => color,
                _ => INK,
            };
            axis.draw_vertical(page, plot, curves.side, &curves.caption, color);
        }
        drawn.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.travel.total_cmp(&a.1.travel)));
        let items = drawn
            .into_iter()
            .flat_map(|(_, curve)| curve.items)
            .collect();
        if options.y_min.or(options.y_max).is_some() {
            let area = Rect::new((0.0, page.width), (plot.top - 3.0, plot.bottom + 3.0));
            page.push(Item::Clipped(area, items));
        } else {
            page.items.extend(items);
        }
    }
}

/// The lines of the tooltip for each strip of [`TIP_WIDTH`] pixels, from the page's left edge.
type Tips = BTreeMap<usize, Vec<String>>;

fn describe(column: &Extremes, across: &Across, unit: &Unit) -> String {
    let write = |sample: Sample| match sample.value {
        value if value.is_nan() => format!("not drawn at {}", across.write(sample.ts)),
        value => format!("{} at {}", unit.write(value, 5), across.write(sample.ts)),
    };
    match column.low.value < column.high.value {
        true => format!("from {} to {}", write(column.low), write(column.high)),
        false => write(column.low),
    }
}
