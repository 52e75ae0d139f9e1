//! Time folded into strips of a few periods, so that a late or long run breaks the columns.
//!
//! The query runs twice: for the extent, period and phase, and then to fold. Where there are
//! more strips than fit, each row overlays several and is shaded by how often they are busy.

use super::{caption, labelled, left_out, runs, untimed};
use crate::input::{Columns, Roles};
use crate::layout::axis::{self, GRID_LINE, Scale, Side};
use crate::layout::page::{Legend, MARGIN, Page, Swatch};
use crate::layout::palette::{self, INK};
use crate::layout::time;
use crate::layout::units::{self, Unit, counted};
use crate::reduce::fold::{CELLS, Fold, FoldedRow, MAX_STRIPS, Strips};
use crate::reduce::period::Starts;
use crate::reduce::{Reduction, Series, Summary, Tally};
use crate::scene::{Color, Item, Pen, Rect, Stroke};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Oscilloscope;
const DEFAULT_HEIGHT: f64 = 560.0;
/// About what a page needs beside the plot.
const SURROUND: f64 = 130.0;
/// The least height of a strip.
const LEAST_PITCH: f64 = 3.0;
/// The least height of a row that overlays strips, which leaves room for blips within it.
const OVERLAID_PITCH: f64 = 6.0;
/// How many strengths of shading tell how often a cell is busy.
const SHADES: u8 = 12;
/// How far into its period a typical run is drawn, which leaves room for early ones.
const LEAD: f64 = 0.1;

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let ts = columns
        .ts()?
        .ok_or_else(|| columns.missing("ts", "SELECT start AS ts, dur, name"))?;
    let roles = Roles {
        ts: Some(ts),
        dur: columns.number("dur")?,
        ..columns.series()
    };
    let rank = |tally: &Tally| (0, tally.timed as f64);
    let reduction = Reduction {
        rows,
        roles,
        options,
        shown: 6,
        room: 256,
        rank,
    };
    let (_, starts, choice) = reduction.run(&(), &Starts::new())?;
    let tally = Tally::total(starts.iter().map(|series| &series.tally));
    let left_out = left_out(&[untimed(&tally)]);
    // The stream with the most rows sets the beat, unless it has too few.
    let leader = starts
        .iter()
        .max_by_key(|series| (!series.is_other, series.tally.timed));
    let Some(leader) = leader.filter(|_| tally.timed > 0) else {
        return Ok(Page::blank(KIND, options, tally.rows, &left_out));
    };
    let mut beat = leader.summary.clone();
    if leader.tally.timed < 3 {
        starts
            .iter()
            .for_each(|series| beat.merge(series.summary.clone()));
    }
    let folding = Folding::new(options, &beat, &tally)?;
    let (_, streams) = reduction.run_again(&choice, &(), &Fold::new(folding.strips))?;

    let strips = folding.strips;
    let notes = [vec![folding.describe(options)], left_out].concat();
    let mut page = Page::new(KIND, options, DEFAULT_HEIGHT, &notes);
    let colors = colors(&streams, options);
    let entries = streams
        .iter()
        .zip(&colors)
        .map(|(s, &color)| (Swatch::Box(color), s.label.clone()));
    page.add_legend(&Legend::new(page.width, entries));

    let top = page.y + 12.0;
    let pitch = (page.room(12.0 + axis::BOTTOM) / strips.rows as f64).min(28.0);
    let pitch = if pitch > 2.0 { pitch.floor() } else { pitch };
    let bottom = top + (pitch * strips.rows as f64).ceil();
    let row_ns = strips.strip_ns * strips.per_row as f64;
    let y = Scale::new(0.0, row_ns * strips.rows as f64, Unit::Nanoseconds, false);
    let y = y.vertical(bottom, top);
    let y_caption = caption(
        &options.y_label,
        if bottom - top < 70.0 {
            ""
        } else {
            "elapsed time"
        },
    );
    let plot = Rect::new(
        (y.margin(&y_caption), page.width - MARGIN - 8.0),
        (top, bottom),
    );
    let x = Scale::new(0.0, strips.strip_ns, Unit::Nanoseconds, false).horizontal(plot);

    if folding.periods_per_strip <= 40.0 {
        let xs = (1..=folding.periods_per_strip as u32)
            .map(|n| x.line_at(f64::from(n) * folding.period));
        page.push(Item::Lines(
            xs.map(|x| vec![(x, top), (x, bottom)]).collect(),
            GRID_LINE,
        ));
    }
    Screen {
        plot,
        pitch,
        strips,
    }
    .draw(&mut page, &streams, &colors);
    y.draw_vertical(&mut page, plot, Side::Left, &y_caption, INK);
    let origin = time::instant(strips.origin(), columns.is_timestamp(ts));
    let x_caption = format!("time in the strip; the first starts at {origin}");
    x.draw_horizontal(&mut page, plot, &caption(&options.x_label, &x_caption));
    Ok(page.finish())
}

/// Unless told otherwise, the busiest stream is blue and the next is red.
fn colors(streams: &[Series<Fold>], options: &Options) -> Vec<Color> {
    let mut options = options.clone();
    if options.colors.is_empty() {
        let ranked = by_busy_time(streams).filter(|&index| !streams[index].is_other);
        let classic = ["blue", "red"].into_iter().filter_map(palette::parse);
        let labels = ranked.map(|index| Some(streams[index].label.clone()));
        options.colors = labels.zip(classic).collect();
    }
    palette::assign(streams, &options)
}

/// The order of drawing, in which blips go on top of bars.
fn by_busy_time(streams: &[Series<Fold>]) -> impl Iterator<Item = usize> {
    let mut order: Vec<_> = (0..streams.len()).collect();
    order.sort_by_key(|&index| (!streams[index].is_other, -streams[index].tally.busy));
    order.into_iter()
}

struct Folding {
    period: f64,
    periods_per_strip: f64,
    count: u64,
    /// How well the starts keep to the period, from 0 to 1.
    agreement: f64,
    strips: Strips,
}

impl Folding {
    fn new(options: &Options, starts: &Starts, tally: &Tally) -> Result<Self, Error> {
        let period = options
            .period_ns
            .or_else(|| starts.period())
            .ok_or_else(|| {
                Error::invalid(
                    "no period can be detected, as all rows start at the same time",
                    "give the option period, such as '10ms'",
                )
            })?;
        let span = tally.end.abs_diff(tally.start) as f64;
        let usual = if span < 16.0 * period { 1.0 } else { 4.0 };
        let periods_per_strip = options.periods_per_strip.unwrap_or(usual);
        let strip_ns = period * periods_per_strip;
        let (phase, agreement) = starts.phase(tally.start, period);
        let lead_ns = (LEAD * period - phase).rem_euclid(period).round();
        let count = ((lead_ns + span) / strip_ns).floor() + 1.0;
        if count > MAX_STRIPS {
            return Err(Error::invalid(
                format!(
                    "the rows span more than {} strips",
                    units::count(MAX_STRIPS as u64)
                ),
                "give a longer period or more periods_per_strip, or select less time",
            ));
        }
        let height = (options.height.unwrap_or(DEFAULT_HEIGHT) - SURROUND).max(70.0);
        let most = options
            .strips
            .unwrap_or((height / LEAST_PITCH).min(1000.0).floor());
        let per_row = if count <= most {
            1
        } else {
            let rows = options
                .strips
                .unwrap_or((height / OVERLAID_PITCH).min(100.0).floor());
            (count / rows).ceil() as u64
        };
        let rows = (count as u64).div_ceil(per_row) as usize;
        let strips = Strips {
            first_ts: tally.start,
            lead_ns,
            strip_ns,
            per_row,
            rows,
        };
        Ok(Self {
            period,
            periods_per_strip,
            count: count as u64,
            agreement,
            strips,
        })
    }

    fn describe(&self, options: &Options) -> String {
        let write = |ns, digits| Unit::Nanoseconds.write(ns, digits);
        let (strips, strip) = (counted(self.count, "strip"), write(self.strips.strip_ns, 3));
        let periods = counted(self.periods_per_strip as u64, "period");
        let source = match options.period_ns {
            Some(_) => "",
            None if self.agreement < 0.3 => " (a guess: the starts are not periodic)",
            None => " (detected)",
        };
        let period = write(self.period, if options.period_ns.is_some() { 7 } else { 5 });
        let overlay = match self.strips.per_row {
            1 => String::new(),
            n => format!(" {} to a row; darker is busier.", units::count(n)),
        };
        format!("{strips} of {strip}, each {periods} of {period}{source}.{overlay}")
    }
}

struct Screen {
    plot: Rect,
    pitch: f64,
    strips: Strips,
}

impl Screen {
    fn draw(&self, page: &mut Page, streams: &[Series<Fold>], colors: &[Color]) {
        let folded: Vec<_> = streams
            .iter()
            .map(|stream| stream.summary.finish())
            .collect();
        let inner = self.pitch
            - if self.pitch >= 3.0 {
                (self.pitch / 5.0).round()
            } else {
                0.0
            };
        let thin = self.pitch / (streams.len() + 1) as f64;
        for (layer, index) in by_busy_time(streams).enumerate() {
            // Later streams stand out of the first: taller, or when overlaid in thin lanes over it.
            let (offset, height, faintest) = match (self.strips.per_row, layer) {
                (1, 0) => (0.0, inner, 1.0),
                (1, _) => (-1.0, inner + 2.0, 1.0),
                (_, 0) => (0.0, self.pitch, 0.12),
                _ => (thin * layer as f64, thin, 0.45),
            };
            let mut shades = vec![Vec::new(); usize::from(SHADES)];
            for (row, folded) in folded[index].iter().enumerate() {
                let y = self.plot.top + row as f64 * self.pitch + offset + height / 2.0;
                for (shade, left, right) in self.bars(folded) {
                    shades[usize::from(shade - 1)].push(vec![(left, y), (right, y)]);
                }
            }
            for (shade, lines) in (1..).zip(shades) {
                let strength = f64::from(shade - 1_u8) / f64::from(SHADES - 1);
                let color = colors[index].faded(1.0 - (1.0 - faintest) * (1.0 - strength));
                page.push(Item::Lines(lines, Stroke::new(color, height, Pen::Crisp)));
            }
        }
        for row in 0..self.strips.rows {
            let top = self.plot.top + row as f64 * self.pitch;
            let since = (row as u64 * self.strips.per_row) as f64 * self.strips.strip_ns;
            let mut lines = vec![format!(
                "from ts {}",
                self.strips.origin().saturating_add(since as i64)
            )];
            let started = streams
                .iter()
                .zip(&folded)
                .filter(|(_, folded)| folded[row].starts > 0);
            lines.extend(started.map(|(stream, folded)| {
                let longest = Unit::Nanoseconds.write(folded[row].longest as f64, 4);
                let starts = counted(folded[row].starts, "start");
                labelled(&stream.label, &format!("{starts}, the longest {longest}"))
            }));
            page.push(Item::tip(
                self.plot.rows(top, top + self.pitch),
                lines.join("\n"),
            ));
        }
    }

    /// The shade and the ends of each bar in a row.
    fn bars(&self, row: &FoldedRow) -> Vec<(u8, f64, f64)> {
        let is_overlaid = self.strips.per_row > 1;
        let cells = if is_overlaid { 2 } else { 1 };
        let levels = row
            .busy
            .chunks(cells)
            .map(|busy| match busy.iter().sum::<f64>() {
                ..=0.0 => 0,
                _ if !is_overlaid => SHADES,
                busy => {
                    let share = busy / (cells as u64 * self.strips.per_row) as f64;
                    ((share * f64::from(SHADES)).ceil() as u8).min(SHADES)
                }
            });
        let levels: Vec<_> = levels.collect();
        let x = |index| self.plot.left + self.plot.width() * (index * cells) as f64 / CELLS as f64;
        let least = if is_overlaid { 0.0 } else { 2.0 };
        runs(&levels)
            .map(|(shade, from, to)| (shade, x(from), x(to).max(x(from) + least)))
            .collect()
    }
}
