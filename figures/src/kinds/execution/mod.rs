//! Time runs down, each thread is a column, and calls cascade to the right.
//!
//! A first pass finds the threads. The next draws the calls and finds the loops that are tall
//! enough to fold. Folding stretches a loop's first round, which may make room for the loops in
//! that, so the calls are drawn again until no more are found.

mod collection;
mod column;
mod folds;

use collection::{Collection, Phases};
use column::Painter;
use foldhash::HashSet;
use folds::Folds;
use tine_calls::{Call, Likeness, Nest, Repeats, Repetition};

use super::calls::{self, KeyColors};
use super::{caption, left_out};
use crate::input::{Columns, Objects};
use crate::layout::axis::{GRID_LINE, Side};
use crate::layout::page::{self, MARGIN, Page};
use crate::layout::palette::{GRID, INK};
use crate::layout::text::{self, SMALL};
use crate::layout::time::Timeline;
use crate::options::Detail;
use crate::reduce::lanes::{Lanes, Mark, Ruler};
use crate::reduce::threads::{Threads, places};
use crate::scene::{Anchor, Item, Rect, Text};
use crate::view::{Highlighter, Subject, ThreadId};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Execution;
const DEFAULT_HEIGHT: f64 = 760.0;
/// About what a page needs beside the plot.
const SURROUND: f64 = 130.0;
const HEADER: f64 = 20.0;
pub(crate) const LEAST_COLUMN: f64 = 56.0;
/// Room for the widest labels of time.
const STEADY_SCALE: f64 = 110.0;
const MOST_LANES: usize = 64;
/// How deep boxes nest. Each level costs a pass.
const FOLD_LEVELS: usize = 3;

struct Column {
    label: String,
    feed: u32,
    thread: ThreadId,
    calls: Lanes,
    folds: Folds,
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let mut threads = Threads::new(KIND, rows, options)?;
    let color_column = calls::color_column(&Columns::new(KIND, rows), options)?.unwrap_or("class");
    let (mut phases, mut counts, mut has_phases) = (Phases::default(), Vec::new(), false);
    threads.survey(&["name", "category"], |texts, fields, timed| {
        let categories = fields.texts("category", texts)?;
        phases.learn(texts);
        for row in timed.iter().filter(|row| !row.is_instant) {
            let is_phase = phases.include(&row.call, categories[row.row]);
            counts.resize(counts.len().max(row.thread + 1), 0);
            counts[row.thread] += u64::from(!is_phase);
            has_phases |= is_phase;
        }
        Ok(())
    })?;
    let left_out = left_out(&[(threads.untimed, "with no time")]);
    let Some((start, end)) = threads.extent else {
        return Ok(Page::blank(KIND, options, threads.row_count, &left_out));
    };
    let height = (options.height.unwrap_or(DEFAULT_HEIGHT)
        - options.view.as_ref().map_or(SURROUND, |_| 112.0))
    .max(70.0);
    let time = Timeline::shown(options, start, end, threads.is_timestamp);
    let y_caption = caption(&options.y_label, &time.caption());
    let y = time.downward_axis(0.0, height);
    let ruler = Ruler::new(
        (start, end),
        (y.at(time.offset(start)), y.at(time.offset(end))),
    );
    // In a view, neither the scale nor the collector's column moves the threads as time passes.
    let view = options.view.as_ref();
    let right = page::width(options) - y.margin(&y_caption).max(view.map_or(0.0, |_| STEADY_SCALE));
    let least = view
        .map_or(0.0, |view| f64::from(view.column_width))
        .max(LEAST_COLUMN);
    let most = ((right - MARGIN - collection::WIDTH) / least).max(1.0) as usize;
    let (shown, mut notes) =
        threads.busiest(|thread| counts.get(thread).copied().unwrap_or(0), most)?;
    let columns = shown
        .iter()
        .zip(threads.labels(&shown))
        .map(|(&thread, label)| Column {
            label,
            feed: threads.all[thread].feed,
            thread: threads.id(thread),
            calls: Lanes::default(),
            folds: Folds::new(ruler),
        });
    let mut columns: Vec<_> = columns.collect();
    let mut drawing = Drawing {
        options,
        color_column,
        shown: &shown,
        phases: &mut phases,
        columns: &mut columns,
    };
    let levels = if options.unfolded { 0 } else { FOLD_LEVELS };
    for level in 0..=levels {
        if !drawing.pass(&mut threads, Some(level).filter(|&level| level < levels))? {
            break;
        }
    }
    for (column, view) in columns
        .iter_mut()
        .filter_map(|column| Some((column, view?)))
    {
        column.calls.keep_steady(view, column.thread.clone());
    }
    let collection = match has_phases || threads.instants > 0 {
        true => Collection::read(&mut threads, &mut phases, ruler, &columns)?,
        false => Collection::default(),
    };

    let texts = &threads.texts;
    let key = |mark: &Mark| calls::color_key(mark, color_column, texts);
    let marks = || {
        columns
            .iter()
            .flat_map(|column| column.calls.marks().map(|(_, mark)| mark))
    };
    let colors = KeyColors::new(marks().map(|mark| (key(mark), mark)), options);
    let is_folded = columns.iter().any(|column| !column.folds.boxes.is_empty());
    notes.extend(is_folded.then(|| {
        "A box spans a loop's time, and shows its first round stretched to fit.".to_owned()
    }));
    notes.extend(calls::too_deep(
        columns.iter().map(|column| column.calls.too_deep).sum(),
        MOST_LANES,
    ));
    let mut page = Page::new(KIND, options, DEFAULT_HEIGHT, &[notes, left_out].concat());
    page.add_legend(&colors.legend(page.width));
    let top = page.y.max(view.map_or(0.0, |_| MARGIN + 2.0 * page::LINE)) + HEADER + 8.0;
    let mut plot = Rect::new((MARGIN, right), (top, top + height));
    if !collection.is_empty() || view.is_some() {
        let area = plot.columns(MARGIN, MARGIN + collection::WIDTH);
        draw_header(&mut page, area, "GC");
        collection.draw(
            &mut page,
            area,
            texts,
            &time,
            Some(&colors).filter(|_| color_column == "class"),
        );
        plot.left = area.right;
    }
    let fitting = columns
        .iter()
        .map(|column| detail_for(&column.calls, height));
    let painter = Painter {
        options,
        texts,
        time: &time,
        collection: &collection,
        color: &|mark| colors.of(key(mark)),
        detail: options.detail.or(fitting.max()).unwrap_or(Detail::Labels),
        least_with_tip: calls::least_with_tip(marks(), options),
        highlighter: Highlighter::new(options, texts),
    };
    let x = |index: usize| plot.left + (plot.width() * index as f64 / columns.len() as f64).round();
    let mut placed = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let area = plot.columns(x(index), x(index + 1));
        let header = draw_header(&mut page, area, &column.label);
        page.push(Item::target(header, Subject::Thread(column.thread.clone())));
        placed.push(painter.draw(&mut page, column, area));
    }
    plot.left = MARGIN;
    (time.downward_axis(plot.top, plot.bottom)).draw_vertical(
        &mut page,
        plot,
        Side::Right,
        &y_caption,
        INK,
    );
    page.y = plot.bottom + 8.0;
    page.items.extend(calls::for_explorer(
        threads,
        &shown,
        placed,
        (time, options),
    ));
    Ok(page.finish())
}

/// Zooming out drops labels, then lines, and then widens the stripes.
fn detail_for(calls: &Lanes, height: f64) -> Detail {
    let starts: HashSet<_> = calls.marks().map(|(_, mark)| mark.from as i64).collect();
    match calls.drawn as f64 / height {
        // However many the calls, there is room if they come in bursts.
        _ if (starts.len() as f64) < 0.5 * height => Detail::Labels,
        ..3.0 => Detail::Lines,
        ..10.0 => Detail::Stripes,
        _ => Detail::Wide,
    }
}

fn draw_header(page: &mut Page, column: Rect, label: &str) -> Rect {
    let area = Rect::new(
        (column.left + 1.0, column.right - 1.0),
        (column.top - HEADER - 4.0, column.top - 4.0),
    );
    let at = (area.left + area.width() / 2.0, area.top + HEADER / 2.0);
    page.push(Item::Boxes(vec![area], GRID));
    page.push(
        Text::new(
            at,
            Anchor::Middle,
            text::fit(label, SMALL, area.width() - 8.0),
        )
        .sized(SMALL),
    );
    page.push(Item::tip(area, label.to_owned()));
    page.push(Item::line(
        (column.left + 0.5, column.top),
        (column.left + 0.5, column.bottom),
        GRID_LINE,
    ));
    area
}

/// A view may fold only the loops inside some calls.
fn is_to_fold(options: &Options, column: &Column, found: &Repetition) -> bool {
    let calls = options.view.as_ref().map_or(&[][..], |view| &view.folds);
    calls.is_empty()
        || calls.iter().any(|call| {
            let (start, end) = call.span();
            call.on.is(&column.thread) && start <= found.first.ts && found.end <= end
        })
}

struct Drawing<'a> {
    options: &'a Options,
    color_column: &'a str,
    shown: &'a [usize],
    phases: &'a mut Phases,
    columns: &'a mut [Column],
}

impl Drawing<'_> {
    /// Draws the calls afresh, and folds the loops that are inside so many boxes. Tells whether
    /// there were any, which puts the drawing out of date.
    fn pass(&mut self, threads: &mut Threads, fold_level: Option<usize>) -> Result<bool, Error> {
        let Self {
            options,
            color_column,
            shown,
            phases,
            columns,
        } = self;
        columns
            .iter_mut()
            .for_each(|column| column.calls = Lanes::default());
        let (places, mut repeats) = (
            places(shown),
            Repeats::new(options.same.unwrap_or(Likeness::Shape)),
        );
        let mut loops = vec![Vec::<Repetition>::new(); columns.len()];
        let mut keep_loops = |repeats: &mut Repeats, columns: &[Column], place: Option<usize>| {
            for mut found in repeats.found.drain(..) {
                // Callers outside the box were not searched, so the call carries its depth.
                found.depth = found.first.id as usize;
                if let Some(place) = place.filter(|&place| {
                    columns[place].folds.has_room_for(&found)
                        && is_to_fold(options, &columns[place], &found)
                }) {
                    loops[place].push(found);
                }
            }
        };
        let (mut nest, mut current, mut box_ts) = (Nest::default(), (usize::MAX, None), 0);
        threads.pass(
            &["name", "category", "class", "object", color_column],
            true,
            |threads, fields, timed| {
                let [categories, classes, keys] = ["category", "class", color_column]
                    .map(|name| fields.texts(name, &mut threads.texts));
                let (categories, classes, keys, objects) =
                    (categories?, classes?, keys?, Objects::of(fields)?);
                let texts = &threads.texts;
                phases.learn(texts);
                for row in timed
                    .iter()
                    .filter(|row| !phases.include(&row.call, categories[row.row]))
                {
                    if current.0 != row.thread {
                        repeats.end_thread(texts);
                        keep_loops(&mut repeats, columns, current.1);
                        (nest, current) = (
                            Nest::default(),
                            (row.thread, places.get(&row.thread).copied()),
                        );
                    }
                    let Some(column) = current.1.map(|place| &mut columns[place]) else {
                        continue;
                    };
                    let depth = nest.depth_of(row.call);
                    let Some(placed) = column.folds.place(&row.call, depth) else {
                        continue;
                    };
                    column
                        .calls
                        .add(depth, MOST_LANES, row.call, placed.span, |mark| {
                            (mark.class, mark.color_key) = (classes[row.row], keys[row.row]);
                            (mark.whole, mark.object) =
                                (row.whole, objects.get(row.row).map(Box::from));
                        });
                    if fold_level == Some(placed.level) {
                        // No loop runs from one box into the next.
                        if std::mem::replace(&mut box_ts, placed.box_ts) != placed.box_ts {
                            repeats.end_thread(texts);
                        }

                        repeats.push(
                            Call {
                                id: depth as i64,
                                ..row.call
                            },
                            false,
                            texts,
                        );
                    }
                }
                keep_loops(&mut repeats, columns, current.1);
                Ok(())
            },
        )?;
        repeats.end_thread(&threads.texts);
        keep_loops(&mut repeats, columns, current.1);
        let found_any = loops.iter().any(|loops| !loops.is_empty());
        columns
            .iter_mut()
            .zip(loops)
            .for_each(|(column, loops)| column.folds.add(loops));
        Ok(found_any)
    }
}
