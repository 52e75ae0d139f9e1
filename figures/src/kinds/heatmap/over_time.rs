//! The heatmaps whose columns are stretches of time.

use super::{ColorBar, HEAD, KIND, NamedRows};
use crate::input::{Columns, Roles, Run};
use crate::kinds::{
    caption, extremes, labelled, left_out, not_finite, off_log_axis, untimed, valueless,
};
use crate::layout::axis::{self, Axis, Scale, Side};
use crate::layout::page::{self, Page};
use crate::layout::palette::INK;
use crate::layout::time::Timeline;
use crate::layout::units::{Unit, counted};
use crate::reduce::bins::{Bins, Counts};
use crate::reduce::busy::Busy;
use crate::reduce::grid::{Binary, Cell, Grid};
use crate::reduce::samples::Extremes;
use crate::reduce::window::Window;
use crate::reduce::{Reduction, Series, Summary, Tally};
use crate::scene::{Item, Rect};
use crate::{Error, Options, Rows, Scene};

/// The most rows of names, and of bins.
const NAMES: usize = 40;
const BINS: usize = 60;

pub(super) fn draw(
    options: &Options,
    rows: &dyn Rows,
    columns: &Columns,
    ts: usize,
) -> Result<Scene, Error> {
    let roles = Roles {
        ts: Some(ts),
        dur: columns.number("dur")?,
        value: columns.value(&[])?,
        seq: columns.number("seq").unwrap_or(None),
        ..columns.series()
    };
    let rank = |tally: &Tally| match tally.values() {
        0 => (0, tally.busy as f64 + tally.rows as f64),
        _ => (0, tally.peak),
    };
    let figure = Figure {
        reduction: Reduction {
            rows,
            roles,
            options,
            shown: NAMES,
            room: 1000,
            rank,
        },
        columns,
        // Cells are then between four and eight pixels wide.
        capacity: (page::width(options) as usize - 160) / 4,
        is_timestamp: columns.is_timestamp(ts),
    };
    match roles.value.or(roles.dur).filter(|_| roles.name.is_none()) {
        Some(measure) => figure.distribution(measure),
        None => figure.by_name(),
    }
}

struct Figure<'a> {
    reduction: Reduction<'a>,
    columns: &'a Columns,
    capacity: usize,
    is_timestamp: bool,
}

/// The time axis, in columns of `2^level` nanoseconds.
struct TimeColumns {
    timeline: Timeline,
    level: i32,
}

impl TimeColumns {
    fn width(&self) -> String {
        Unit::Nanoseconds.write(f64::from(self.level).exp2(), 3)
    }

    fn area(&self, x: &Axis, row: Rect, index: i64) -> Rect {
        let edge = |index: i128| {
            x.at(self.timeline.offset(index << self.level))
                .clamp(row.left, row.right)
        };
        let left = edge(index.into()).round().min(row.right - 2.0);
        row.columns(left, edge(i128::from(index) + 1).round().max(left + 2.0))
    }

    fn describe(&self, index: i64) -> String {
        format!(
            "{} from {}",
            self.width(),
            self.timeline.write(i128::from(index) << self.level)
        )
    }

    fn finish(&self, mut page: Page, plot: Rect, x: &Axis, options: &Options) -> Scene {
        x.draw_horizontal(
            &mut page,
            plot,
            &caption(&options.x_label, &self.timeline.caption()),
        );
        page.finish()
    }
}

/// One name's row.
#[derive(Clone)]
struct Lane {
    window: Window,
    samples: Grid<Extremes, Binary>,
    busy: Busy,
    has_values: bool,
}

impl Summary for Lane {
    fn add(&mut self, run: Run, tally: &Tally) {
        self.window
            .cut(run, tally, |run, tally| match self.has_values {
                true => self.samples.add_samples(run, false),
                false => self.busy.add(run, tally),
            });
    }

    fn merge(&mut self, later: Self) {
        self.samples.merge(later.samples);
        self.busy.merge(later.busy);
    }
}

impl Lane {
    /// Each column's greatest value, busy share or count, where it has one.
    fn cells(&self, level: i32, all: &Tally, has_durations: bool) -> Vec<(i64, f64)> {
        let mut lane = self.clone();
        lane.samples.coarsen_to(level);
        lane.busy.0.coarsen_to(level);
        let mut held = f64::NAN;
        let highest = lane.samples.cells().map(|(index, cell)| {
            if cell.count == 0 {
                return (index, held);
            }
            let before = std::mem::replace(&mut held, cell.last.value);
            let is_replaced_at_once = i128::from(cell.first.ts) == lane.samples.start(index);
            (
                index,
                if is_replaced_at_once {
                    cell.high.value
                } else {
                    cell.high.value.max(before)
                },
            )
        });
        let busy = lane.busy.stretches().map(|stretch| {
            // The first and the last column reach beyond the rows.
            let seen = stretch.end.min(all.end.into()) - stretch.start.max(all.start.into());
            let share = stretch.busy as f64 / seen.max(1) as f64;
            (
                (stretch.start >> level) as i64,
                if has_durations {
                    share
                } else {
                    stretch.starts as f64
                },
            )
        });
        highest
            .chain(busy)
            .filter(|cell| !cell.1.is_nan())
            .collect()
    }
}

/// The values' counts in each stretch of time.
#[derive(Clone)]
struct Distribution {
    window: Window,
    columns: Grid<Option<Counts>, Binary>,
    empty: Counts,
}

impl Cell for Option<Counts> {
    fn merge(&mut self, later: Self) {
        match (self, later) {
            (Some(counts), Some(later)) => counts.merge(later),
            (own @ None, later) => *own = later,
            (_, None) => {}
        }
    }
}

impl Summary for Distribution {
    fn add(&mut self, run: Run, tally: &Tally) {
        self.window.cut(run, tally, |run, _| {
            self.columns
                .for_each_stretch(run.ts.unwrap_or(&[]), |counts, rows| {
                    let run = Run {
                        ts: None,
                        ..run.slice(rows)
                    };
                    counts
                        .get_or_insert_with(|| self.empty.clone())
                        .add(run, &Tally::of(run));
                });
        });
    }

    fn merge(&mut self, later: Self) {
        self.columns.merge(later.columns);
    }
}

impl Figure<'_> {
    fn time_columns(&self, tally: &Tally) -> TimeColumns {
        let options = self.reduction.options;
        let mut grid = Grid::<u64, Binary>::new(self.capacity.min(20 + 2 * tally.rows as usize));
        *grid.cell(tally.start) += 1;
        *grid.cell(tally.end) += 1;
        TimeColumns {
            timeline: Timeline::shown(options, tally.start, tally.end, self.is_timestamp),
            level: grid.level(),
        }
    }

    /// The tally, reaching from the first moment shown to the last.
    fn shown(&self, tally: Tally) -> Tally {
        let options = self.reduction.options;
        Tally {
            start: options.start_ts.unwrap_or(tally.start),
            end: options.end_ts.unwrap_or(tally.end),
            ..tally
        }
    }

    fn unit(&self, column: usize) -> Unit {
        Unit::new(
            self.reduction.options.unit.as_deref(),
            self.columns.is_duration(column),
        )
    }

    fn by_name(&self) -> Result<Scene, Error> {
        let Reduction { options, roles, .. } = self.reduction;
        let (samples, busy) = (Grid::new(self.capacity), Busy::new(self.capacity));
        let empty = Lane {
            window: Window::new(options),
            samples,
            busy,
            has_values: roles.value.is_some(),
        };
        let (_, lanes, _) = self.reduction.run(&(), &empty)?;
        let tally = self.shown(Tally::total(lanes.iter().map(|lane| &lane.tally)));
        let notes = left_out(&[not_finite(&tally), untimed(&tally)]);
        let time = self.time_columns(&tally);
        let cells: Vec<_> = lanes
            .iter()
            .map(|lane| lane.summary.cells(time.level, &tally, roles.dur.is_some()))
            .collect();
        let Some((low, high)) = extremes(cells.iter().flatten().map(|cell| cell.1)) else {
            return Ok(Page::blank(KIND, options, tally.rows, &notes));
        };
        let (scale, meaning) = match (roles.value, roles.dur) {
            (Some(value), _) => (
                Scale::new(low, high, self.unit(value), false),
                format!("highest {}", self.columns.name(value)),
            ),
            (None, Some(_)) if high > 1.5 => {
                let is_wide = high > 10.0;
                let low = if is_wide { 0.01 } else { 0.0 };
                let scale = Scale::new(low, high, Unit::NONE, is_wide);
                (scale, "open at once, on average".into())
            }
            (None, Some(_)) => (
                Scale::new(0.0, high, Unit::Share, false),
                "time busy".into(),
            ),
            (None, None) => (count_scale(high), format!("rows per {}", time.width())),
        };

        let mut page = Page::new(
            KIND,
            options,
            150.0 + 18.0 * lanes.len().max(10) as f64,
            &notes,
        );
        let names = lanes.iter().map(|lane| lane.label.as_str());
        let named = NamedRows::new(&page, names, caption(&options.y_label, ""), axis::BOTTOM);
        let bar = ColorBar::new(scale, meaning, named.top, named.bottom());
        let plot = Rect::new(
            options.time_columns((named.grid_left(), bar.grid_right(&page))),
            (named.top, named.bottom()),
        );
        let x = time.timeline.axis(plot);
        named.draw(&mut page, plot);
        let mut colored = Vec::new();
        for (row, (lane, cells)) in lanes.iter().zip(cells).enumerate() {
            for (index, value) in cells {
                let area = time.area(&x, named.row(plot, row), index);
                let detail = labelled(&lane.label, &bar.axis.scale.unit.write(value, 4));
                page.push(Item::tip(
                    area,
                    format!("{detail}\n{}", time.describe(index)),
                ));
                colored.push((area, value));
            }
        }
        bar.draw(&mut page, colored);
        Ok(time.finish(page, plot, &x, options))
    }

    fn distribution(&self, measure: usize) -> Result<Scene, Error> {
        let options = self.reduction.options;
        let roles = Roles {
            value: Some(measure),
            dur: None,
            seq: None,
            ..self.reduction.roles
        };
        let reduction = Reduction {
            roles,
            room: 2,
            ..self.reduction
        };
        let mut all = Counts::new(BINS, options.log_y);
        let empty = Distribution {
            window: Window::new(options),
            columns: Grid::new(self.capacity),
            empty: all.clone(),
        };
        let (_, mut feeds, _) = reduction.run(&(), &empty)?;
        if feeds.len() > 1 {
            return Err(Error::invalid(
                "a heatmap of a distribution would mix several feeds",
                "select one feed, or leave the feed column out to mix them on purpose",
            ));
        }
        let Some(Series {
            tally,
            summary: Distribution { mut columns, .. },
            ..
        }) = feeds.pop()
        else {
            return Ok(Page::blank(KIND, options, 0, &[]));
        };
        let off_axis = off_log_axis(if options.log_y { tally.not_positive } else { 0 });
        let notes = left_out(&[
            not_finite(&tally),
            off_axis,
            valueless(&tally),
            untimed(&tally),
        ]);
        let time = self.time_columns(&self.shown(tally));
        columns.coarsen_to(time.level);
        let columns: Vec<_> = columns
            .cells()
            .filter_map(|(i, counts)| Some((i, counts.as_ref()?)))
            .collect();
        columns
            .iter()
            .for_each(|(_, counts)| all.merge((*counts).clone()));
        let Some(bins) = Bins::new(&all, BINS) else {
            return Ok(Page::blank(KIND, options, tally.rows, &notes));
        };
        let counts: Vec<_> = columns
            .iter()
            .map(|(index, counts)| (*index, bins.count(counts)))
            .collect();
        let most = counts
            .iter()
            .flat_map(|(_, counts)| counts)
            .max()
            .map_or(1.0, |&most| most as f64);

        let mut page = Page::new(KIND, options, 400.0, &notes);
        let top = page.y + HEAD;
        let bottom = top + page.room(HEAD + axis::BOTTOM);
        let y = bins.scale(self.unit(measure)).vertical(top, bottom);
        let y_caption = caption(&options.y_label, self.columns.name(measure));
        let bar = ColorBar::new(
            count_scale(most),
            format!("rows per {}", time.width()),
            top,
            bottom,
        );
        let plot = Rect::new(
            options.time_columns((y.margin(&y_caption), bar.grid_right(&page))),
            (top, bottom),
        );
        let x = time.timeline.axis(plot);
        y.draw_level_grid(&mut page, plot);
        let mut colored = Vec::new();
        for bin in 0..bins.len {
            let [low, high] =
                [bin, bin + 1].map(|bin| y.at(bins.edge(bin as i64)).round().clamp(top, bottom));
            let bounds = bins.describe(bin, &y.scale.unit);
            for (index, counts) in counts.iter().filter(|(_, counts)| counts[bin] > 0) {
                let area = time.area(&x, plot.rows(high, low), *index);
                let rows = counted(counts[bin], "row");
                page.push(Item::tip(
                    area,
                    format!("{bounds}: {rows}\n{}", time.describe(*index)),
                ));
                colored.push((area, counts[bin] as f64));
            }
        }
        bar.draw(&mut page, colored);
        y.draw_vertical(&mut page, plot, Side::Left, &y_caption, INK);
        Ok(time.finish(page, plot, &x, options))
    }
}

fn count_scale(most: f64) -> Scale {
    let log = most > 20.0;
    Scale::new(if log { 1.0 } else { 0.0 }, most, Unit::NONE, log).whole()
}
