//! Stacks or calls merged by path, each as wide as its share.

mod difference;
mod flames;
mod read;

use arrow::datatypes::DataType;

use self::difference::Change;
use self::flames::{Flames, ROOT};
use super::calls::{self, Fills};
use super::left_out;
use crate::input::Columns;
use crate::layout::page::{MARGIN, Page};
use crate::layout::palette;
use crate::layout::units::{Unit, counted};
use crate::scene::{Item, Rect};
use crate::view::Subject;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Flamegraph;
const ROW: f64 = 16.0;
const MOST_ROWS: usize = 100;

fn has_fractions(numbers: &DataType) -> bool {
    numbers.is_floating() || matches!(numbers, DataType::Decimal128(_, 1..))
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let most_rows = options
        .height
        .map_or(MOST_ROWS, |height| ((height - 90.0) / ROW) as usize);
    let mut flames = Flames::new(most_rows, options.inverted);
    let (mut unit, mut scale) = (Some(Unit::Nanoseconds), None);
    let is_differential = (columns.named("path").and(columns.named("self_dur_b"))).is_some();
    let (texts, count) = match columns.named("frames") {
        _ if is_differential => {
            let (texts, count, are_samples) = flames.add_changes(&columns, rows)?;
            unit = unit.filter(|_| !are_samples);
            (texts, count)
        }
        None if columns.named("dur").is_some() => flames.add_calls(rows, options)?,
        Some(frames) if columns.data_type(frames).is_list() => {
            let mut names = ["weight", "value", "dur"].into_iter();
            let name = (names.find(|name| columns.named(name).is_some())).unwrap_or("weight");
            match columns.number(name)? {
                Some(weight) if columns.is_duration(weight) => {}
                Some(weight) if has_fractions(columns.data_type(weight)) => {
                    (unit, scale) = (Some(Unit::NONE), Some(read::scale_of(rows, weight)?));
                }
                _ => unit = None,
            }
            flames.add_stacks(rows, name, scale)?
        }
        _ => {
            return Err(columns.missing(
                "frames, an array with the innermost first, or else ts and dur",
                "SELECT ARRAY['leaf', 'main'] AS frames",
            ));
        }
    };
    let unit = options
        .unit
        .as_deref()
        .map(|given| Unit::new(Some(given), false))
        .or(unit);
    let amount = |weight: i64| match &unit {
        Some(unit) => unit.write(weight as f64 / scale.unwrap_or(1.0), 3),
        None => counted(weight as u64, "sample"),
    };
    let mut notes = left_out(&[(flames.left_out, "with NULL or a negative weight")]);
    let total = flames.weight(ROOT);
    if total == 0 {
        return Ok(Page::blank(KIND, options, count, &notes));
    }
    let share = |weight: i64| Unit::Share.write(weight as f64 / total as f64, 3);
    notes.extend(
        options
            .inverted
            .then(|| "Inverted: each function is above its callers.".to_owned()),
    );
    notes.extend(
        flames
            .is_cut
            .then(|| format!("Paths are cut after {most_rows} frames.")),
    );
    notes.extend((flames.lost > 0).then(|| {
        format!(
            "The paths were too many to keep: a box may lack up to {} of the whole.",
            share(flames.lost)
        )
    }));
    notes.extend(is_differential.then(|| difference::NOTE.to_owned()));

    let mut page = Page::new(KIND, options, 0.0, &notes);
    if is_differential {
        page.add_legend(&difference::legend(page.width));
        page.y += 4.0;
    }
    let boxes = flames.boxes(&texts, MARGIN, page.width - 2.0 * MARGIN);
    let deepest = boxes.iter().map(|(_, row, _)| *row).max().unwrap_or(0);
    let change = |node| Change::of(flames.paths.totals(node));
    let changes = boxes
        .iter()
        .skip(1)
        .map(|&(node, ..)| change(node).significant.abs());
    let greatest = changes.max().unwrap_or(0);
    let (mut fills, mut above) = (Fills::default(), Vec::new());
    for (node, row, (left, right)) in boxes {
        let top = page.y + ROW * if options.inverted { row } else { deepest - row } as f64;
        let gap = if right - left > 3.0 { 0.5 } else { 0.0 };
        let area = Rect::new((left, right - gap), (top, top + ROW - 1.0));
        let (name, weight) = (&texts[flames.paths.name(node)], flames.weight(node));
        let (name, shown, color) = match row {
            0 if is_differential => {
                let shown = format!("all: {}", difference::signed(change(ROOT).all, amount));
                ("all", shown, palette::GRID)
            }
            0 => ("all", format!("all: {}", amount(total)), palette::GRID),
            _ if is_differential => (
                name,
                calls::shown_name(name, options).to_owned(),
                change(node).color(greatest),
            ),
            _ => (
                name,
                calls::shown_name(name, options).to_owned(),
                palette::of_call(name, options),
            ),
        };
        fills.add(area, color);
        above.extend(calls::label_in(area, &shown, color));
        if right - left >= 2.0 {
            let change = match is_differential && row > 0 {
                true => change(node).describe(amount),
                false => String::new(),
            };
            above.push(Item::tip(
                area,
                format!("{name}\n{}, {}{change}", amount(weight), share(weight)),
            ));
            let name = name.to_owned();
            above.extend((row > 0).then(|| Item::target(area, Subject::Method { name })));
        }
    }
    page.items.extend(fills.into_items().chain(above));
    page.y += ROW * (deepest + 1) as f64;
    Ok(page.finish())
}
