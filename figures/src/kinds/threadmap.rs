//! A row for each thread: the shares of its states over time, stacked, and a bar of its totals.

use std::cmp::Reverse;

use tine_calls::Texts;
use tine_schema::State;

use super::calls::{Fills, duration};
use super::{caption, left_out};
use crate::input::{Columns, Fields};
use crate::layout::axis;
use crate::layout::page::{self, Legend, MARGIN, Page, Swatch};
use crate::layout::palette::{GRID, MUTED};
use crate::layout::text::{self, SMALL};
use crate::layout::time::Timeline;
use crate::layout::units::{self, Unit};
use crate::reduce::lanes::Ruler;
use crate::reduce::threads::{Threads, places};
use crate::scene::{Anchor, Color, Item, Rect, Text};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Threadmap;
const BUCKET: f64 = 2.0;
const BUCKETS_PER_TIP: usize = 8;
const LEAST_PITCH: f64 = 16.0;
const USUAL_ROWS: usize = 50;

/// The thirteen states, then what stands in where only the group is known, and pauses.
const SLOTS: usize = 17;
const EXTRA_SLOTS: [(&str, usize); 4] = [
    ("waiting", 1),
    ("blocked", 2),
    ("sleeping", 3),
    ("paused", 4),
];
/// Greens, yellows, reds and blues, which also differ in lightness.
const FULL_COLORS: [u32; SLOTS] = [
    0x3faa6b, 0x8fd19e, 0x1b6e42, 0xc4e8a8, 0xf7e463, 0xe69f00, 0xa87400, 0xf2c53d, 0xb2182b,
    0xf08a7a, 0x67000d, 0x86bde3, 0x2b5fa8, 0xf2c53d, 0xb2182b, 0x86bde3, 0x8a6bb1,
];
/// The slot whose colour each group has.
const GROUP_SLOTS: [usize; 5] = [0, 13, 14, 15, 16];

type Times = [f64; SLOTS];

/// A slot's name and group.
fn slot(index: usize) -> (&'static str, usize) {
    match State::ALL.get(index) {
        Some(state) => (state.name(), state.group()),
        None => EXTRA_SLOTS[index - State::ALL.len()],
    }
}

/// The time in a group, or else in a state.
fn time_in(times: &Times, name: &str) -> f64 {
    let is_meant =
        |&index: &usize| slot(index).0 == name || slot(GROUP_SLOTS[slot(index).1]).0 == name;
    (0..SLOTS).filter(is_meant).map(|index| times[index]).sum()
}

fn check_state<'a>(name: &'a str, also: &[&'static str]) -> Result<&'a str, Error> {
    let known: Vec<_> = also
        .iter()
        .copied()
        .chain((0..SLOTS).map(|index| slot(index).0))
        .collect();
    (known.contains(&name).then_some(name)).ok_or_else(|| Error::unknown("state", name, &known))
}

/// Each row's slot, if it has a known state or group.
fn slots(fields: &Fields, column: &str) -> Result<Vec<usize>, Error> {
    let mut texts = Texts::default();
    (0..SLOTS).for_each(|index| _ = texts.number(slot(index).0));
    let numbers = fields.texts(column, &mut texts)?.into_iter();
    Ok(numbers
        .map(|number| (number as usize).wrapping_sub(1))
        .collect())
}

fn add(total: &mut Times, more: &Times) {
    total
        .iter_mut()
        .zip(more)
        .for_each(|(total, more)| *total += more);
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

    let (mut totals, mut stateless) = (Vec::<Times>::new(), 0);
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
        false => totals[thread].iter().any(|&time| time > 0.0),
    };
    let mut shown: Vec<_> = (0..totals.len()).filter(is_shown).collect();
    let Some((start, end)) = threads.extent.filter(|_| !shown.is_empty()) else {
        return Ok(Page::blank(KIND, options, threads.row_count, &notes));
    };
    let most = options.height.map_or(USUAL_ROWS, |height| {
        ((height - 120.0) / LEAST_PITCH).max(2.0) as usize
    });
    let by_time_in = |name| {
        let totals = &totals;
        move |thread: usize| Reverse(time_in(&totals[thread], name) as i64)
    };
    threads.sort(&mut shown, by_time_in(featured));
    let others = shown.split_off(if shown.len() > most {
        most - 1
    } else {
        shown.len()
    });
    match sort {
        "name" => threads.sort(&mut shown, |_| ()),
        "start" => threads.sort(&mut shown, |thread| threads.all[thread].start),
        state => threads.sort(&mut shown, by_time_in(state)),
    }
    let mut labels = threads.labels(&shown);
    labels.extend(
        (!others.is_empty()).then(|| format!("other ({})", units::count(others.len() as u64))),
    );
    let mut places = places(&shown);
    places.extend(others.iter().map(|&thread| (thread, shown.len())));

    let width = page::width(options);
    let label_room = text::widest(&labels, SMALL).min(width / 5.0);
    let bar = (
        width - MARGIN - 44.0 - (width / 9.0).round(),
        width - MARGIN - 44.0,
    );
    let plot = Rect::new((axis::margin(label_room, ""), bar.0 - 14.0), (0.0, 0.0));
    let time = Timeline::new(start, end, threads.is_timestamp);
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
    let (mut fills, mut tips) = (Fills::default(), Vec::new());
    for (index, line) in lines.iter().enumerate() {
        let area = plot.rows(
            top + index as f64 * pitch,
            top + (index + 1) as f64 * pitch - 3.0,
        );
        let middle = area.top + area.height() / 2.0;
        let label = text::fit(&line.label, SMALL, label_room);
        page.push(Text::new((MARGIN, middle), Anchor::Start, label).sized(SMALL));
        page.push(Item::Boxes(vec![area], GRID.faded(0.45)));
        look.draw_shares(line, area, &mut fills, &mut tips);
        look.draw_summary(line, area.columns(bar.0, bar.1), &mut fills, &mut tips);
        let share = time_in(&line.totals, featured) / line.totals.iter().sum::<f64>();
        let percent = format!("{:.1}%", 100.0 * share);
        page.push(Text::new((width - MARGIN, middle), Anchor::End, percent).sized(SMALL));
    }
    page.items.extend(fills.into_items().chain(tips));
    x.draw_horizontal(&mut page, plot, &caption(&options.x_label, &time.caption()));
    Ok(page.finish())
}

struct Look {
    is_full: bool,
}

impl Look {
    /// The name, colour and amount of each state or group that has any, a group at a time.
    fn parts(&self, times: &Times) -> impl Iterator<Item = (&'static str, Color, f64)> + use<> {
        let mut shown = Times::default();
        for (index, time) in times.iter().enumerate() {
            shown[if self.is_full {
                index
            } else {
                GROUP_SLOTS[slot(index).1]
            }] += time;
        }
        let mut present: Vec<_> = (0..SLOTS).filter(|&index| shown[index] > 0.0).collect();
        present.sort_by_key(|&index| slot(index).1);
        (present.into_iter())
            .map(move |index| (slot(index).0, Color::hex(FULL_COLORS[index]), shown[index]))
    }

    /// Cuts a length of pixels into the parts' shares of `whole`, with a pixel for even the least.
    fn stack(&self, times: &Times, whole: f64, length: f64) -> Vec<(Color, f64, f64)> {
        let parts: Vec<_> = self.parts(times).collect();
        let (mut sum, mut edge) = (0.0, 0.0);
        let stacked = parts.iter().enumerate().map(|(index, &(_, color, time))| {
            sum += time;
            let room = (length - (parts.len() - 1 - index) as f64).max(0.0);
            let next = (sum / whole * length + 1e-6)
                .round()
                .max(edge + 1.0)
                .min(room);
            (color, std::mem::replace(&mut edge, next), next)
        });
        stacked.collect()
    }

    fn describe(&self, label: &str, times: &Times, amount: impl Fn(f64) -> String) -> String {
        let whole: f64 = times.iter().sum();
        let parts = self.parts(times).map(|(name, _, time)| {
            format!(
                "\n{name} {}{}",
                Unit::Share.write(time / whole, 3),
                amount(time)
            )
        });
        label.to_owned() + &parts.collect::<String>()
    }

    fn draw_shares(&self, row: &Row, area: Rect, fills: &mut Fills, tips: &mut Vec<Item>) {
        let x = |index: usize| (area.left + index as f64 * BUCKET).min(area.right);
        for (index, times) in row.buckets.iter().enumerate() {
            let whole = ((x(index + 1) - x(index)) * row.threads as f64).max(times.iter().sum());
            for (color, from, to) in self.stack(times, whole, area.height()) {
                fills.add(
                    Rect::new(
                        (x(index), x(index + 1)),
                        (area.bottom - to, area.bottom - from),
                    ),
                    color,
                );
            }
        }
        for (index, buckets) in row.buckets.chunks(BUCKETS_PER_TIP).enumerate() {
            let mut times = Times::default();
            buckets.iter().for_each(|bucket| add(&mut times, bucket));
            let area = area.columns(x(index * BUCKETS_PER_TIP), x((index + 1) * BUCKETS_PER_TIP));
            tips.push(Item::tip(
                area,
                self.describe(&row.label, &times, |_| String::new()),
            ));
        }
    }

    fn draw_summary(&self, row: &Row, area: Rect, fills: &mut Fills, tips: &mut Vec<Item>) {
        for (color, from, to) in self.stack(&row.totals, row.totals.iter().sum(), area.width()) {
            fills.add(area.columns(area.left + from, area.left + to), color);
        }
        let amount = |time: f64| format!(", {}", duration(time as i64));
        tips.push(Item::tip(
            area,
            self.describe(&row.label, &row.totals, amount),
        ));
    }
}
