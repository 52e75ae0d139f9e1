//! Streams over time, in panels that share the time axis.
//!
//! Rows with a `value` are curves, rows with only a `dur` are shaded behind them, and rows
//! with neither are marks. A panel without curves gives each stream a lane of its own.

mod curve;
mod panel;
mod spans;
mod stream;

use panel::Panel;
use stream::{LOG_STEPS, Stream};

use super::{caption, left_out, not_finite, off_log_axis, placeable, untimed};
use crate::input::{Columns, Roles, Unpivoted};
use crate::layout::axis::{self, Axis, Scale};
use crate::layout::page::{self, LEAST_PLOT, MARGIN, Page};
use crate::layout::time::Timeline;
use crate::layout::units::Unit;
use crate::layout::{palette, text};
use crate::options::Style;
use crate::reduce::samples::Extremes;
use crate::reduce::{Reduction, Series, Tally};
use crate::scene::Rect;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Timeseries;
/// Lanes are told apart by their labels, so there can be more of them than of colours.
const MOST_LANES: usize = 30;

/// Rows rank among their like.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Curve,
    Spans,
    Marks,
}

impl Role {
    /// A NULL among a curve's values is skipped, and does not become a mark.
    fn of(tally: &Tally) -> Self {
        match (tally.values(), tally.spans) {
            (1.., _) => Self::Curve,
            (0, 1..) => Self::Spans,
            (0, 0) => Self::Marks,
        }
    }
}

/// The horizontal axis: time, or a duration such as a window's width.
struct Across {
    axis: Axis,
    timeline: Option<Timeline>,
}

impl Across {
    /// The value on the axis of what a grid holds.
    fn value(timeline: Option<Timeline>, log: bool, stored: i128) -> f64 {
        match timeline {
            Some(timeline) => timeline.offset(stored),
            None if log => (stored as f64 / LOG_STEPS).exp2().round(),
            None => stored as f64,
        }
    }

    fn at(&self, stored: impl Into<i128>) -> f64 {
        self.axis.at(Self::value(
            self.timeline,
            self.axis.scale.log,
            stored.into(),
        ))
    }

    fn write(&self, stored: impl Into<i128>) -> String {
        match self.timeline {
            Some(timeline) => timeline.write(stored),
            None => {
                Unit::Nanoseconds.write(Self::value(None, self.axis.scale.log, stored.into()), 4)
            }
        }
    }
}

/// What all panels share.
struct Look<'a> {
    options: &'a Options,
    style: Style,
    /// The name of the column of values, and whether it holds durations.
    value: (&'a str, bool),
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let x_name = options.x.as_deref().unwrap_or("width");
    let measures = columns.spare_numbers(&[columns.named(x_name)]);
    if measures.len() > 1 && columns.series().name.is_none() {
        let mut options = options.clone();
        if measures.iter().all(|&column| columns.is_duration(column)) {
            options.unit.get_or_insert("ns".into());
        }
        return draw(&options, &Unpivoted::new(rows, measures));
    }
    let (roles, against_time) = find_roles(options, &columns)?;
    let x_column = roles
        .ts
        .ok_or_else(|| columns.missing("ts", "SELECT start AS ts, value, name"))?;
    check_options(options, against_time)?;
    let style = options.style.unwrap_or(if against_time {
        Style::Steps
    } else {
        Style::Lines
    });
    let mut streams = reduce(options, rows, roles)?;
    streams
        .iter_mut()
        .for_each(|stream| stream.summary.reach_ends(style));
    let tally = Tally::total(streams.iter().map(|stream| &stream.tally));
    let off_x: u64 = streams.iter().map(|stream| stream.summary.off_axis).sum();
    let off_axis = off_log_axis(off_x + if options.log_y { tally.not_positive } else { 0 });
    let notes = left_out(&[not_finite(&tally), off_axis, untimed(&tally)]);

    let look = Look {
        options,
        style,
        value: roles
            .value
            .map_or(("", false), |c| (columns.name(c), columns.is_duration(c))),
    };
    let colors = palette::assign(&streams, options);
    let mut names: Vec<_> = streams
        .iter()
        .map(|stream| stream.key.panel.as_str())
        .collect();
    names.sort_by_cached_key(|name| (text::natural_order(name), *name));
    names.dedup();
    let panel = |name| {
        let members = streams.iter().zip(colors.iter().copied());
        Panel::new(
            name,
            members.filter(|(stream, _)| stream.key.panel == name),
            &look,
        )
    };
    let mut panels = names
        .into_iter()
        .map(panel)
        .collect::<Result<Vec<_>, _>>()?;
    panels.retain(|panel| !panel.is_empty());
    if panels.is_empty() {
        return Ok(Page::blank(KIND, options, tally.rows, &notes));
    }

    let with_curves = panels
        .iter()
        .filter(|panel| panel.lanes_height().is_none())
        .count() as f64;
    let fixed = panels
        .iter()
        .map(|panel| panel.head_height() + panel.lanes_height().unwrap_or(0.0));
    let fixed = fixed.sum::<f64>() + axis::BOTTOM;
    let default_height = if panels.len() == 1 {
        400.0
    } else {
        fixed + 80.0 + 140.0 * with_curves
    };
    let mut page = Page::new(KIND, options, default_height, &notes);
    let share = (page.room(fixed) / with_curves.max(1.0))
        .max(LEAST_PLOT)
        .floor();
    let mut top = page.y;
    for panel in &mut panels {
        top = panel.place(top, share);
    }
    let left = panels.iter().map(Panel::left_margin).fold(0.0, f64::max);
    let right = panels
        .iter()
        .map(Panel::right_margin)
        .fold(MARGIN + 8.0, f64::max);
    let wanted = (left, (page.width - right).max(left + 40.0));
    let columns_of_plot = Rect::new(
        if against_time {
            options.time_columns(wanted)
        } else {
            wanted
        },
        (0.0, 0.0),
    );

    let timeline = Timeline::shown(
        options,
        tally.start,
        tally.end,
        columns.is_timestamp(x_column),
    );
    let timeline = against_time.then_some(timeline);
    let (axis, x_caption) = match timeline {
        Some(timeline) => (timeline.axis(columns_of_plot), timeline.caption()),
        None => {
            let scale = duration_scale(&streams, &tally, options.log_x);
            (
                scale.horizontal(columns_of_plot),
                columns.name(x_column).to_owned(),
            )
        }
    };
    let across = Across { axis, timeline };
    let mut plot = columns_of_plot;
    for (index, panel) in panels.iter().enumerate() {
        if index > 0 {
            across.axis.draw_baseline(&mut page, plot);
        }
        plot = panel.draw(&mut page, columns_of_plot, &across);
    }
    across
        .axis
        .draw_horizontal(&mut page, plot, &caption(&options.x_label, &x_caption));
    Ok(page.finish())
}

/// Also says whether the horizontal axis is time.
fn find_roles(options: &Options, columns: &Columns) -> Result<(Roles, bool), Error> {
    let duration = match &options.x {
        Some(name) => Some(
            columns
                .number(name)?
                .ok_or_else(|| columns.missing(name, &format!("SELECT dur AS {name}, value")))?,
        ),
        None => columns.number("width")?,
    };
    let duration = duration.filter(|&column| columns.name(column) != "ts");
    let roles = Roles {
        ts: duration.or(columns.ts()?),
        dur: columns.number("dur")?.filter(|_| duration.is_none()),
        value: columns.value(&[duration])?,
        seq: columns.number("seq").unwrap_or(None),
        panel: columns.named("panel"),
        axis: columns.named("axis"),
        unit: columns.named("unit"),
        ..columns.series()
    };
    if duration.is_some() && roles.value.is_none() {
        return Err(columns.missing("value", "SELECT width, share AS value"));
    }
    Ok((roles, duration.is_none()))
}

fn check_options(options: &Options, against_time: bool) -> Result<(), Error> {
    if options.log_x && against_time {
        return Err(Error::invalid(
            "the time axis cannot be logarithmic",
            "plot against a column of durations: call it width, or name it with the option x",
        ));
    }
    if !against_time && options.start_ts.or(options.end_ts).is_some() {
        return Err(Error::invalid(
            "start_ts and end_ts need a time axis",
            "select the rows of that time with WHERE",
        ));
    }
    placeable("reference", options.reference, options.log_y)?;
    let low = placeable("y_min", options.y_min, options.log_y)?;
    match low.zip(placeable("y_max", options.y_max, options.log_y)?) {
        Some((low, high)) if low >= high => Err(Error::invalid(
            "y_min is not below y_max",
            "swap them, or leave one out",
        )),
        _ => Ok(()),
    }
}

fn reduce(options: &Options, rows: &dyn Rows, roles: Roles) -> Result<Vec<Series<Stream>>, Error> {
    // A grid is at least half full, which leaves two cells or more to a pixel.
    let capacity = 4 * page::width(options) as usize;
    let empty = Stream::new(options, capacity);
    let rank = |tally: &Tally| match Role::of(tally) {
        Role::Curve => (0, tally.peak),
        Role::Spans => (1, tally.busy as f64),
        Role::Marks => (2, tally.rows as f64),
    };
    let room = (48 << 20) / (capacity * size_of::<Extremes>());
    let reduction = Reduction {
        rows,
        roles,
        options,
        shown: roles.value.map_or(MOST_LANES, |_| palette::AUTOMATIC),
        room,
        rank,
    };
    Ok(reduction.run(&(), &empty)?.1)
}

fn duration_scale(streams: &[Series<Stream>], tally: &Tally, log: bool) -> Scale {
    let cells = streams
        .iter()
        .filter_map(|stream| stream.summary.samples.cells().next());
    let first = cells
        .map(|(_, cell)| cell.first.ts)
        .min()
        .filter(|_| log)
        .unwrap_or(tally.start);
    let low = Across::value(None, log, first.into());
    Scale::new(low, tally.end as f64, Unit::Nanoseconds, log)
}
