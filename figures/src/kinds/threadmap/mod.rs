//! A row for each thread: the shares of its states over time, stacked, and a bar of its totals.

mod bars;
mod states;

use std::cmp::Reverse;
use std::sync::Arc;

use bars::{Bars, Look};
use states::{SLOTS, Times, add, check_state, slot, time_in};
use tine_calls::Texts;

use super::calls::Fills;
use super::{caption, left_out};
use crate::input::{Columns, Fields};
use crate::layout::axis;
use crate::layout::page::{self, Legend, MARGIN, Page, Swatch};
use crate::layout::palette::{GRID, MUTED};
use crate::layout::text::{self, SMALL};
use crate::layout::time::Timeline;
use crate::layout::units;
use crate::reduce::lanes::Ruler;
use crate::reduce::threads::{Threads, places};
use crate::scene::{Anchor, Item, Rect, Text};
use crate::view::Subject;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Threadmap;
const BUCKET: f64 = 2.0;

const LEAST_PITCH: f64 = 16.0;
const USUAL_ROWS: usize = 50;

/// Each row's slot, if it has a known state or group.
fn slots(fields: &Fields, column: &str) -> Result<Vec<usize>, Error> {
    let mut texts = Texts::default();
    (0..SLOTS).for_each(|index| _ = texts.number(slot(index).0));
    let numbers = fields.texts(column, &mut texts)?.into_iter();
    Ok(numbers
        .map(|number| (number as usize).wrapping_sub(1))
        .collect())
}

struct Row {
    label: String,
    threads: usize,
    totals: Times,
    /// In pixels.
    buckets: Vec<Times>,
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let (mut threads, columns) = (Threads::new(KIND, rows, options)?, Columns::new(KIND, rows));
    let column = ["state", "state_group"]
        .into_iter()
        .find(|name| columns.named(name).is_some());
    let column = column
        .ok_or_else(|| columns.missing("state", "SELECT thread, ts, dur, 'running' AS state"))?;
    let sort = check_state(
        options.sort.as_deref().unwrap_or("name"),
        &["name", "start"],
    )?;
    let featured = Some(sort).filter(|sort| !["name", "start"].contains(sort));
    let featured = check_state(
        options.summary.as_deref().or(featured).unwrap_or("running"),
        &[],
    )?;

    let (mut totals, mut stateless) = (vec![Times::default(); threads.known], 0);
    threads.survey(&[column], |_, fields, timed| {
        let slots = slots(fields, column)?;
        for row in timed {
            totals.resize(totals.len().max(row.thread + 1), Times::default());
            match totals[row.thread].get_mut(slots[row.row]) {
                Some(total) => *total += row.call.dur() as f64,
                None => stateless += 1,
            }
        }
        Ok(())
    })?;
    let notes = left_out(&[
        (threads.untimed, "with no time"),
        (stateless, "with no known state"),
    ]);
    let is_shown = |&thread: &usize| match options.only_running {
        true => time_in(&totals[thread], "running") > 0.0,
        false => thread < threads.known || totals[thread].iter().any(|&time| time > 0.0),
    };
    let mut shown: Vec<_> = (0..totals.len()).filter(is_shown).collect();
    let Some((start, end)) = threads.extent.filter(|_| !shown.is_empty()) else {
        return Ok(Page::blank(KIND, options, threads.row_count, &notes));
    };
    let most = options.height.map_or(USUAL_ROWS, |height| {
        ((height - options.view.as_ref().map_or(120.0, |_| 104.0)) / LEAST_PITCH).max(2.0) as usize
    });
    let by_time_in = |name| {
        let totals = &totals;
        move |thread: usize| Reverse(time_in(&totals[thread], name) as i64)
    };
    threads.sort(&mut shown, by_time_in(featured));
    let others = shown.split_off(if shown.len() > most && options.view.is_none() {
        most - 1
    } else {
        shown.len()
    });
    match sort {
        "name" => threads.sort(&mut shown, |_| ()),
        "start" => threads.sort(&mut shown, |thread| threads.all[thread].start),
        state => threads.sort(&mut shown, by_time_in(state)),
    }
    threads.scroll_through(&mut shown, most);
    let mut labels = threads.labels(&shown);
    labels.extend(
        (!others.is_empty()).then(|| format!("other ({})", units::count(others.len() as u64))),
    );
    let mut places = places(&shown);
    places.extend(others.iter().map(|&thread| (thread, shown.len())));

    let width = page::width(options);
    let label_room = text::widest(&labels, SMALL).min(width / 5.0);
    let bar_end = width - MARGIN - 44.0;
    let columns = options.time_columns((
        axis::margin(label_room, ""),
        bar_end - (width / 9.0).round() - 14.0,
    ));
    let (plot, label_room) = (
        Rect::new(columns, (0.0, 0.0)),
        columns.0 - axis::margin(0.0, ""),
    );
    let bar = ((plot.right + 14.0).min(bar_end), bar_end);
    let time = Timeline::shown(options, start, end, threads.is_timestamp);
    let x = time.axis(plot);
    let ruler = Ruler::new(
        (start, end),
        (
            x.at(time.offset(start)) - plot.left,
            x.at(time.offset(end)) - plot.left,
        ),
    );
    let buckets = vec![Times::default(); (plot.width() / BUCKET).ceil() as usize];
    let row = |label| Row {
        label,
        threads: 0,
        totals: Times::default(),
        buckets: buckets.clone(),
    };
    let mut lines: Vec<_> = labels.into_iter().map(row).collect();
    for thread in shown.iter().chain(&others) {
        lines[places[thread]].threads += 1;
        add(&mut lines[places[thread]].totals, &totals[*thread]);
    }
    threads.pass(&[column], false, |_, fields, timed| {
        let slots = slots(fields, column)?;
        for row in timed.iter().filter(|row| slots[row.row] < SLOTS) {
            let Some(&place) = places.get(&row.thread) else {
                continue;
            };
            let (from, to) = ruler.span(&row.call);
            let touched = lines[place]
                .buckets
                .iter_mut()
                .enumerate()
                .skip((from / BUCKET) as usize);
            for (index, bucket) in touched.take_while(|(index, _)| *index as f64 * BUCKET < to) {
                bucket[slots[row.row]] +=
                    to.min((index + 1) as f64 * BUCKET) - from.max(index as f64 * BUCKET);
            }
        }
        Ok(())
    })?;

    let look = Look {
        is_full: options.full_coloring,
    };
    let mut page = Page::new(KIND, options, 0.0, &notes);
    let mut all = Times::default();
    lines.iter().for_each(|line| add(&mut all, &line.totals));
    let entries = look
        .parts(&all)
        .map(|(name, color, _)| (Swatch::Box(color), name.to_owned()));
    page.add_legend(&Legend::new(page.width, entries));
    let heading = Text::new((width - MARGIN, page.y + 8.0), Anchor::End, featured);
    page.push(heading.sized(SMALL).colored(MUTED));
    let pitch = match options.height {
        Some(_) => page.room(18.0 + axis::BOTTOM) / lines.len() as f64,
        None => 600.0 / lines.len() as f64,
    };
    let (top, pitch) = (page.y + 18.0, pitch.clamp(LEAST_PITCH, 28.0).floor());
    let plot = plot.rows(top, top + pitch * lines.len() as f64);
    let (mut fills, mut tips, mut drawn) = (Fills::default(), Vec::new(), Vec::new());
    for (index, line) in lines.into_iter().enumerate() {
        let area = plot.rows(
            top + index as f64 * pitch,
            top + (index + 1) as f64 * pitch - 3.0,
        );
        let middle = area.top + area.height() / 2.0;
        let label = text::fit(&line.label, SMALL, label_room);
        page.push(Text::new((MARGIN, middle), Anchor::Start, label).sized(SMALL));
        page.push(Item::Boxes(vec![area], GRID.faded(0.45)));
        look.draw_shares(&line, area, &mut fills);
        look.draw_summary(&line, area.columns(bar.0, bar.1), &mut fills, &mut tips);
        let share = time_in(&line.totals, featured) / line.totals.iter().sum::<f64>();
        let percent = (!share.is_nan()).then(|| format!("{:.1}%", 100.0 * share));
        page.push(
            Text::new(
                (width - MARGIN, middle),
                Anchor::End,
                percent.unwrap_or_default(),
            )
            .sized(SMALL),
        );
        if options.is_probed() {
            let (heading, id) = (
                area.columns(MARGIN - 3.0, area.left - 3.0),
                threads.id(shown[index]),
            );
            tips.extend([
                Item::tip(heading, line.label.clone()),
                Item::target(heading, Subject::Thread(id.clone())),
            ]);
            drawn.push((area, id, line));
        } else {
            look.describe_shares(&line, area, &mut tips);
        }
    }
    page.items.extend(threads.scroll.map(Item::Scroll));
    page.push(Item::Probe(Arc::new(Bars {
        look,
        time: (start, end),
        rows: drawn,
    })));
    page.items.extend(fills.into_items().chain(tips));
    x.draw_horizontal(&mut page, plot, &caption(&options.x_label, &time.caption()));
    Ok(page.finish())
}
