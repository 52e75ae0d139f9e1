//! Calls across the page: a track for each thread, a lane for each depth, and flows as arrows.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use tine_calls::Nest;

use super::calls::{self, Fills, KeyColors};
use super::{caption, left_out};
use crate::input::{Columns, Objects, optional};
use crate::layout::axis::{self, GRID_LINE};
use crate::layout::page::{self, MARGIN, Page};
use crate::layout::palette::{self, INK};
use crate::layout::text::{self, SMALL};
use crate::layout::time::Timeline;
use crate::layout::units::{self, counted};
use crate::reduce::lanes::{Lanes, Mark, Ruler};
use crate::reduce::threads::{Threads, places};
use crate::scene::{Anchor, Item, Pen, Point, Rect, Stroke, Text};
use crate::view::{Highlighter, Scroll, Subject};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Timeline;
pub(crate) const LANE: f64 = 15.0;
const MOST_LANES: usize = 64;
const TRACK_GAP: f64 = 7.0;
/// The height within which the tracks are kept, unless the option `height` gives another.
const USUAL_ROOM: f64 = 1500.0;
/// The most flows whose ends are looked for, and the most of those that are drawn.
const MOST_FLOWS: usize = 100_000;
const MOST_ARROWS: usize = 300;

#[derive(Clone, Default)]
struct Track {
    calls: Lanes,
    instants: BTreeSet<i32>,
}

/// Where a call is drawn.
#[derive(Clone, Copy)]
struct End {
    track: usize,
    depth: usize,
    span: (f64, f64),
}

pub(crate) fn track_height(lanes: usize) -> f64 {
    lanes.max(1) as f64 * LANE + TRACK_GAP
}

/// For the tracks, less what the axis and any legend take.
pub(crate) fn room_in_view(options: &Options) -> f64 {
    let legend = options.color_by.as_ref().map_or(0.0, |_| 2.0 * page::LINE);
    options.height.unwrap_or(USUAL_ROOM) - axis::BOTTOM - 2.0 * MARGIN - legend
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let mut threads = Threads::new(KIND, rows, options)?;
    let color_column = calls::color_column(&Columns::new(KIND, rows), options)?;
    let (mut flows, mut flow_count) = (BTreeSet::new(), 0);
    threads.survey(&["from_id", "to_id"], |texts, fields, _| {
        if fields.column("from_id").is_none() {
            return Ok(());
        }
        let (from, to) = (fields.integers("from_id")?, fields.integers("to_id")?);
        for (row, feed) in fields.texts("feed", texts)?.into_iter().enumerate() {
            if let Some((from, to)) = optional(&from, row).zip(optional(&to, row)) {
                flow_count += 1;
                flows.insert((from, to, feed));
                if flows.len() > MOST_FLOWS {
                    flows.pop_last();
                }
            }
        }
        Ok(())
    })?;
    let left_out = left_out(&[(threads.untimed.saturating_sub(flow_count), "with no time")]);
    let Some((start, end)) = threads.extent else {
        return Ok(Page::blank(KIND, options, threads.row_count, &left_out));
    };
    let room = options
        .height
        .map_or(USUAL_ROOM, |height| (height - 100.0).max(60.0));
    // A view scrolls, so it shows each track whole, and as many as fit.
    let least_lanes = if options.view.is_some() { 1.0 } else { 3.0 };
    let most_tracks = (room / (least_lanes * LANE + TRACK_GAP)).max(1.0) as usize;
    let counts: Vec<_> = threads.all.iter().map(|thread| thread.rows).collect();
    let (shown, mut notes) = threads.busiest(|thread| counts[thread], most_tracks)?;
    if shown.is_empty() {
        return Ok(Page::blank(KIND, options, 0, &left_out));
    }
    let labels = threads.labels(&shown);
    // Shallow tracks leave their room to deep ones.
    let all_lanes = ((room - TRACK_GAP * shown.len() as f64) / LANE) as usize;
    let mut most_lanes = match options.view {
        Some(_) => MOST_LANES,
        None => (8 * all_lanes / shown.len()).clamp(3, MOST_LANES),
    };

    let width = page::width(options);
    let label_room = text::widest(&labels, SMALL).min(width / 5.0);
    let columns = options.time_columns((axis::margin(label_room, ""), width - MARGIN - 8.0));
    let (mut plot, label_room) = (
        Rect::new(columns, (0.0, 0.0)),
        columns.0 - axis::margin(0.0, ""),
    );
    let time = Timeline::shown(options, start, end, threads.is_timestamp);
    let x = time.axis(plot);
    let ruler = Ruler::new(
        (start, end),
        (x.at(time.offset(start)), x.at(time.offset(end))),
    );

    let (places, mut tracks) = (places(&shown), vec![Track::default(); shown.len()]);
    let mut ends: HashMap<_, Option<End>> = (flows.iter())
        .flat_map(|&(from, to, feed)| [((from, feed), None), ((to, feed), None)])
        .collect();
    let (mut nest, mut current) = (Nest::default(), (usize::MAX, None));
    let more = [
        "name",
        "id",
        "class",
        color_column.unwrap_or("name"),
        "object",
    ];
    threads.pass(&more, true, |threads, fields, timed| {
        let [feeds, classes, keys] =
            ["feed", "class", more[3]].map(|name| fields.texts(name, &mut threads.texts));
        let (feeds, classes, keys, objects) = (feeds?, classes?, keys?, Objects::of(fields)?);
        for row in timed {
            if current.0 != row.thread {
                (nest, current) = (
                    Nest::default(),
                    (row.thread, places.get(&row.thread).copied()),
                );
            }
            let Some(track) = current.1 else { continue };
            let (depth, span) = (nest.depth_of(row.call), ruler.span(&row.call));
            tracks[track]
                .calls
                .add(depth, most_lanes, row.call, span, |mark| {
                    (mark.class, mark.color_key) = (classes[row.row], keys[row.row]);
                    (mark.whole, mark.object) = (row.whole, objects.get(row.row).map(Box::from));
                });
            if let Some(end) = ends.get_mut(&(row.call.id, feeds[row.row])) {
                *end = Some(End { track, depth, span });
            }
        }
        Ok(())
    })?;
    if threads.instants > 0 {
        threads.pass(&[], false, |_, _, timed| {
            for row in timed.iter().filter(|row| row.is_instant) {
                if let Some(&track) = places.get(&row.thread) {
                    tracks[track].instants.insert(ruler.at(row.call.ts) as i32);
                }
            }
            Ok(())
        })?;
    }
    match &options.view {
        Some(view) => {
            let (mut left, mut whole) = (room_in_view(options), 0);
            for (track, &thread) in tracks.iter_mut().zip(&shown) {
                // One that has not been read is not known to be empty.
                if left >= 0.0 {
                    track.calls.keep_steady(view, threads.id(thread));
                    left -= track_height(track.calls.lanes.len());
                    whole += usize::from(left >= 0.0);
                }
            }
            // The next track shows in part, unless it is the only one.
            tracks.truncate(whole + 1);
            if let Some(cut) = tracks.get_mut(whole).filter(|_| whole > 0) {
                let lanes = &mut cut.calls.lanes;
                lanes.truncate(lanes.len().saturating_sub((-left / LANE).ceil() as usize));
                tracks.pop_if(|cut| cut.calls.lanes.is_empty());
            }
            threads.scroll = threads.scroll.map(|scroll| Scroll {
                shown: whole.max(1),
                ..scroll
            });
        }
        None => most_lanes = share_lanes(&mut tracks, most_lanes, all_lanes),
    }
    let arrows = flows
        .iter()
        .filter_map(|&(from, to, feed)| ends[&(from, feed)].zip(ends[&(to, feed)]))
        .filter(|(from, to)| from.track.max(to.track) < tracks.len());
    let arrows: Vec<_> = arrows.collect();
    let flows_in_view = options
        .view
        .as_ref()
        .map_or(flow_count, |_| arrows.len() as u64);
    let arrows = choose_arrows(arrows, flows_in_view, &mut notes);
    notes.extend(calls::too_deep(
        tracks.iter().map(|track| track.calls.too_deep).sum(),
        most_lanes,
    ));
    notes.extend(left_out);

    let texts = &threads.texts;
    let key = |mark: &Mark| calls::color_key(mark, more[3], texts);
    let marks = || {
        tracks
            .iter()
            .flat_map(|track| track.calls.marks().map(|(_, mark)| mark))
    };
    let key_colors =
        color_column.map(|_| KeyColors::new(marks().map(|mark| (key(mark), mark)), options));
    let mut page = Page::new(KIND, options, 0.0, &notes);
    if let Some(colors) = &key_colors {
        page.add_legend(&colors.legend(page.width));
    }
    plot.top = page.y + 4.0;
    let (mut fills, mut above, mut tops) = (Fills::default(), Vec::new(), Vec::new());
    let (mut y, least_with_tip) = (plot.top, calls::least_with_tip(marks(), options));
    let (highlighter, mut placed) = (Highlighter::new(options, texts), Vec::new());
    let mut name_colors = vec![None; texts.count()];
    for ((track, label), &thread) in tracks.iter().zip(&labels).zip(&shown) {
        let (id, mut own) = (threads.id(thread), Vec::new());
        let rule = y.floor() + 0.5;
        page.push(Item::line((MARGIN, rule), (plot.right, rule), GRID_LINE));
        y += TRACK_GAP - 2.0;
        let shown = text::fit(label, SMALL, label_room);
        page.push(Text::new((MARGIN, y + LANE / 2.0), Anchor::Start, shown).sized(SMALL));
        let heading = Rect::new((MARGIN - 3.0, plot.left - 3.0), (y, y + LANE));
        let selected = highlighter.flags(&id, &track.calls);
        page.items.extend([
            Item::tip(heading, label.clone()),
            Item::target(heading, Subject::Thread(id)),
        ]);
        let ticks = track.instants.iter().map(|&x| f64::from(x) + 0.5);
        let ticks = ticks.map(|x| vec![(x, rule), (x, y)]).collect();
        above.push(Item::Lines(ticks, Stroke::new(INK, 1.0, Pen::Crisp)));
        let mut marks = track.calls.marks().zip(selected).peekable();
        while let Some(((depth, mark), is_selected)) = marks.next() {
            let (top, name) = (y + depth as f64 * LANE, &texts[mark.call.name]);
            let area = Rect::new(calls::pixels(mark), (top, top + LANE - 1.0));
            let color = match &key_colors {
                _ if is_selected => palette::SELECTED,
                Some(colors) => colors.of(key(mark)),
                None => *name_colors[mark.call.name as usize]
                    .get_or_insert_with(|| palette::of_call(name, options)),
            };
            fills.add(area, color);
            if calls::has_room_for_text(area) {
                // A call that crosses this one covers its end.
                let next = marks
                    .peek()
                    .map(|next| next.0)
                    .filter(|next| next.0 == depth);
                let right = next.map_or(area.right, |next| next.1.from.min(area.right));
                above.extend(calls::label_in(
                    area.columns(area.left, right),
                    calls::shown_name(name, options),
                    color,
                ));
            }
            own.extend(options.is_probed().then(|| (area, mark.clone())));
            if mark.length() >= least_with_tip {
                above.push(Item::tip(area, calls::describe(mark, label, texts, &time)));
            }
        }
        tops.push(y);
        placed.push(own);
        y += track_height(track.calls.lanes.len()) - (TRACK_GAP - 2.0);
    }
    // The axis stays put as a view scrolls.
    plot.bottom = options
        .view
        .as_ref()
        .map_or(y, |_| y.max(page.y + page.room(axis::BOTTOM)));
    page.items.extend(fills.into_items().chain(above));
    page.items.extend(draw_arrows(&arrows, |end| {
        tops[end.track] + (end.depth.min(most_lanes - 1) as f64 + 0.5) * LANE
    }));
    x.draw_horizontal(&mut page, plot, &caption(&options.x_label, &time.caption()));
    page.items.extend(calls::for_explorer(
        threads,
        &shown,
        placed,
        (time, options),
    ));
    Ok(page.finish())
}

/// Cuts the deepest tracks until all fit in so many lanes, and gives the depth that is left.
fn share_lanes(tracks: &mut [Track], mut most_lanes: usize, all_lanes: usize) -> usize {
    let within = |most: usize| {
        tracks
            .iter()
            .map(|track| track.calls.lanes.len().min(most))
            .sum::<usize>()
    };
    while most_lanes > 3 && within(most_lanes) > all_lanes {
        most_lanes -= 1;
    }
    tracks
        .iter_mut()
        .for_each(|track| track.calls.truncate(most_lanes));
    most_lanes
}

/// Those between the longest calls, and no two in the same place.
fn choose_arrows(
    mut arrows: Vec<(End, End)>,
    flow_count: u64,
    notes: &mut Vec<String>,
) -> Vec<(End, End)> {
    let length = |(from, to): &(End, End)| from.span.1 - from.span.0 + to.span.1 - to.span.0;
    arrows.sort_by(|a, b| length(b).total_cmp(&length(a)));
    let mut taken = HashSet::default();
    arrows.retain(|(from, to)| {
        taken.insert([from, to].map(|end| (end.track, end.span.0 as i64 / 2)))
    });
    arrows.truncate(MOST_ARROWS);
    if (arrows.len() as u64) < flow_count {
        let drawn = units::count(arrows.len() as u64);
        notes.push(format!(
            "Arrows show {drawn} of {}.",
            counted(flow_count, "flow")
        ));
    }
    arrows
}

fn draw_arrows(arrows: &[(End, End)], y: impl Fn(&End) -> f64) -> [Item; 2] {
    let (mut shafts, mut heads) = (Vec::new(), Vec::new());
    for (from, to) in arrows {
        // It leaves at its source's end, or at its target's start if the source goes on.
        let tip_x = if from.span.0 > to.span.0 {
            from.span.1.min(to.span.1)
        } else {
            to.span.0
        };
        let (tail, tip): (Point, Point) = (
            (from.span.1.min(tip_x).max(from.span.0), y(from)),
            (tip_x, y(to)),
        );
        let angle = (tip.1 - tail.1).atan2(tip.0 - tail.0);
        let barb = |turn: f64| {
            (
                tip.0 - 5.0 * (angle + turn).cos(),
                tip.1 - 5.0 * (angle + turn).sin(),
            )
        };
        shafts.push(vec![tail, tip]);
        heads.push(vec![barb(-0.45), tip, barb(0.45)]);
    }
    [(shafts, 0.55), (heads, 0.9)].map(|(lines, opacity)| {
        Item::Lines(lines, Stroke::new(INK.faded(opacity), 0.8, Pen::Round))
    })
}
