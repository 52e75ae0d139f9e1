//! Calls across the page: a track for each thread, a lane for each depth, and flows as arrows.

mod flows;

use std::collections::BTreeSet;

use flows::{End, Flows};
use tine_calls::Nest;

use super::calls::{self, Fills, KeyColors, Particulars};
use super::{caption, left_out};
use crate::input::Columns;
use crate::layout::axis::{self, GRID_LINE};
use crate::layout::page::{self, MARGIN, Page};
use crate::layout::palette::{self, INK};
use crate::layout::text::{self, SMALL};
use crate::layout::time::Timeline;
use crate::layout::units::{self, counted};
use crate::reduce::lanes::{Lanes, Mark, Ruler};
use crate::reduce::threads::{Threads, places};
use crate::scene::{Anchor, Item, Pen, Rect, Stroke, Text};
use crate::view::{Highlighter, Scroll, Subject};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Timeline;
pub(crate) const LANE: f64 = 15.0;
const MOST_LANES: usize = 64;
const TRACK_GAP: f64 = 7.0;
/// The height within which the tracks are kept, unless the option `height` gives another.
const USUAL_ROOM: f64 = 1500.0;

#[derive(Clone, Default)]
struct Track {
    calls: Lanes,
    instants: BTreeSet<i32>,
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
    let mut flows = Flows::default();
    threads.survey(&Flows::COLUMNS, |texts, fields, _| flows.add(fields, texts))?;
    let left_out = left_out(&[(threads.untimed.saturating_sub(flows.count), "with no time")]);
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
    let (mut ends, key_column) = (flows.ends(), color_column.unwrap_or("name"));
    let (mut nest, mut thread, mut place) = (Nest::default(), usize::MAX, None);
    let wanted = Particulars::columns(key_column, if ends.is_empty() { &[] } else { &["id"] });
    threads.pass(&wanted, true, |threads, fields, timed| {
        let particulars = Particulars::of(fields, key_column)?;
        for row in timed {
            if thread != row.thread {
                (nest, thread) = (Nest::default(), row.thread);
                place = places.get(&thread).copied();
            }
            let Some(track) = place else { continue };
            let (depth, span) = (nest.depth_of(row.call), ruler.span(&row.call));
            (tracks[track].calls).add(depth, most_lanes, row.call, span, |mark| {
                particulars.fill(mark, row, &mut threads.texts);
            });
            if let Some(end) = ends.get_mut(&(row.call.id, threads.all[thread].feed)) {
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
    let mut arrows = flows.arrows(&ends, tracks.len());
    let all = (options.view.as_ref()).map_or(flows.count, |_| arrows.len() as u64);
    flows::thin_arrows(&mut arrows);
    if (arrows.len() as u64) < all {
        let drawn = units::count(arrows.len() as u64);
        notes.push(format!("Arrows show {drawn} of {}.", counted(all, "flow")));
    }
    notes.extend(calls::too_deep(
        tracks.iter().map(|track| track.calls.too_deep).sum(),
        most_lanes,
    ));
    notes.extend(left_out);

    let texts = &threads.texts;
    let key = |mark: &Mark| calls::color_key(mark, key_column, texts);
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
    page.items.extend(flows::draw_arrows(&arrows, |end| {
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
