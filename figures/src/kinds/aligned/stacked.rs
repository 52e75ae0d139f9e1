//! Runs one above another, with intervals of the first found and shaded in the others.

use std::collections::BTreeSet;

use tine_align::Cell;

use super::curves::{Curves, nth_color};
use super::read::Runs;
use super::{HIGHLIGHT, Mapping, Pair, Placing, Span, check_comparisons, method_note};
use crate::kinds::calls::duration;
use crate::kinds::labelled;
use crate::layout::axis;
use crate::layout::page::{self, Legend, MARGIN, Page, Swatch};
use crate::layout::palette::GRID;
use crate::layout::text::{self, SIZE};
use crate::layout::time::Timeline;
use crate::scene::{Anchor, Color, Item, Rect, Text};
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Runs;
const MOST_RUNS: usize = 32;
/// Between two plots: the ticks of one, and the name of the next.
const GAP: f64 = 44.0;
const NAME: f64 = 20.0;
const SHADING: f64 = 0.25;
/// More names of intervals than this share their colours, and have no legend.
const MOST_NAMES: usize = 7;

/// An interval of the first run, with where it is in each.
struct Found<'a> {
    name: &'a str,
    color: Color,
    spans: Vec<Span>,
}

/// All runs have one scale, so that it shows how they drift. If they start at about the same
/// time, they have one axis.
fn timelines(shown: &[Span]) -> Vec<Timeline> {
    let lengths = shown.iter().map(|(start, end)| end.abs_diff(*start));
    let longest = lengths.max().unwrap_or(0);
    let start = shown.iter().map(|span| span.0).min().unwrap_or(0);
    let end = shown.iter().map(|span| span.1).max().unwrap_or(0);
    let timeline = |span: &Span| match end.abs_diff(start) / 3 <= longest / 2 {
        true => Timeline::new(start, end, false),
        false => Timeline::new(span.0, span.0.saturating_add_unsigned(longest), false),
    };
    shown.iter().map(timeline).collect()
}

/// The path from the first run to each of the others, worked out as it is asked for.
fn paths(runs: &Runs, options: &Options) -> Result<impl Iterator<Item = Vec<Cell>>, Error> {
    if runs.traces.len() > MOST_RUNS {
        return Err(Error::invalid(
            format!("the rows have more than {MOST_RUNS} runs"),
            "select fewer feeds",
        ));
    }
    let pairs = || runs.traces[1..].iter().map(|b| [&runs.traces[0], b]);
    let comparisons = pairs().map(|pair| Pair::new(pair, options).alignment().comparisons());
    check_comparisons(comparisons.sum())?;
    Ok(pairs().map(|pair| Pair::new(pair, options).path()))
}

pub(in crate::kinds) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let runs = Runs::read(KIND, options, rows)?;
    let Some(first) = runs.traces.first() else {
        return Ok(Page::blank(KIND, options, runs.rows, &runs.notes));
    };
    let mut traces = runs.traces.iter().enumerate();
    let picked = traces.find_map(|(index, trace)| Some((index, trace.selected(options)?)));
    let picked = picked.or(options.highlight.map(|span| (0, span)));
    // A time of another run is found in the rest by way of the first.
    let (mut mappings, mut in_first) = (Vec::new(), picked.map(|(_, span)| span));
    for (index, path) in (1..).zip(paths(&runs, options)?) {
        let other = &runs.traces[index];
        mappings.push(Mapping::new([first, other], &path));
        if let Some((_, span)) = picked.filter(|picked| picked.0 == index) {
            let back: Vec<_> = path.into_iter().map(|(i, j)| (j, i)).collect();
            in_first = Some(Mapping::new([other, first], &back).span(span));
        }
    }
    let in_each = |span: Span| -> Vec<Span> {
        let mapped = mappings.iter().map(|mapping| mapping.span(span));
        std::iter::once(span).chain(mapped).collect()
    };
    let shown = in_each(first.shown(options)?);

    let curves = Curves::new(&runs, options);
    let names: BTreeSet<&str> = runs.intervals.iter().map(|(_, name)| &**name).collect();
    let color = |name: &str| nth_color(curves.count() + names.range(..name).count(), name, options);
    let intervals = runs
        .intervals
        .iter()
        .map(|(span, name)| (*span, &**name, color(name)));
    let highlight = in_first.map(|span| (span, "", HIGHLIGHT));
    let found = intervals.chain(highlight).map(|(span, name, color)| Found {
        name,
        color: color.faded(SHADING),
        spans: in_each(span),
    });
    let mut found: Vec<_> = found.collect();
    if let Some(((index, span), highlight)) = picked.zip(found.last_mut()) {
        highlight.spans[index] = span;
    }
    let entries = names.iter().filter(|_| names.len() <= MOST_NAMES);
    let entries = entries.map(|&name| (Swatch::Box(color(name).faded(SHADING)), name.to_owned()));
    let legend = Legend::new(page::width(options), curves.legend().chain(entries));

    let count = runs.traces.len() as f64;
    let notes = [method_note(options)].into_iter().chain(curves.note());
    let notes: Vec<_> = notes.chain(runs.notes.iter().cloned()).collect();
    let mut page = Page::new(KIND, options, 110.0 + (90.0 + GAP) * count, &notes);
    page.add_legend(&legend);
    let fixed = NAME + GAP * (count - 1.0) + axis::BOTTOM;
    let height = (page.room(fixed) / count).max(40.0).floor();
    let columns = (MARGIN + 8.0, page.width - MARGIN - 8.0);
    let top = page.y + NAME;
    let mut above: Option<(Rect, Placing)> = None;
    for (index, timeline) in timelines(&shown).into_iter().enumerate() {
        let (trace, top) = (&runs.traces[index], top + (height + GAP) * index as f64);
        let plot = Rect::new(columns, (top, top + height));
        let placing = Placing::new(trace, timeline, timeline.axis(plot), shown[index]);
        page.push(Item::Boxes(vec![plot], GRID.faded(0.3)));
        for Found { name, color, spans } in &found {
            let span = spans[index];
            let Some((left, right)) = placing.pixels(span) else {
                continue;
            };
            page.push(Item::Boxes(vec![plot.columns(left, right)], *color));
            let length = duration(span.1.saturating_sub(span.0));
            let tip = labelled(name, &format!("{}, {length}", placing.write(span)));
            page.push(Item::tip(
                plot.columns(left, right).rows(top - NAME, top),
                tip,
            ));
            if let Some((earlier, placing)) = &above
                && let Some((from, to)) = placing.pixels(spans[index - 1])
            {
                let y = earlier.bottom;
                let corners = vec![(from, y), (to, y), (right, top), (left, top)];
                page.push(Item::Polygon(corners, color.faded(SHADING / 2.5)));
            }
        }
        (page.items).extend(curves.draw((trace, &placing), plot, false, &(0..0)));

        let half = plot.width() / 2.0 - 6.0;
        let name = text::fit(&trace.name, SIZE, half);
        page.push(Text::new((plot.left, top - 9.0), Anchor::Start, name));
        if let [.., last] = &found[..]
            && (picked.is_some() || found.len() == 1)
        {
            let span = text::fit(&placing.write(last.spans[index]), SIZE, half);
            page.push(Text::new((plot.right, top - 9.0), Anchor::End, span));
        }
        let is_last = index + 1 == runs.traces.len();
        let caption = options.x_label.as_deref().unwrap_or("time");
        (placing.axis).draw_horizontal(&mut page, plot, if is_last { caption } else { "" });
        above = Some((plot, placing));
    }
    Ok(page.finish())
}
