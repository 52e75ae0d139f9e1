//! Each name's share of a total: of `value`, else of `dur`, else of the rows.

use std::f64::consts::TAU;

use super::{labelled, left_out, not_finite, valueless};
use crate::input::{Columns, Roles};
use crate::layout::axis::GRID_LINE;
use crate::layout::page::{MARGIN, Page, Swatch};
use crate::layout::palette::{self, MUTED, PAPER};
use crate::layout::text::{self, SIZE};
use crate::layout::units::{self, Unit};
use crate::reduce::{Reduction, Tally};
use crate::scene::{Anchor, Color, Item, Pen, Point, Rect, Stroke, Text};
use crate::view::Subject;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Pie;
const ROW: f64 = 21.0;
const GAP: f64 = 14.0;

struct Slice {
    label: String,
    color: Color,
    share: f64,
    amount: String,
}

impl Slice {
    fn percent(&self) -> String {
        match 100.0 * self.share {
            percent if percent > 0.0 && percent < 0.05 => "<0.1%".into(),
            percent => format!("{percent:.1}%"),
        }
    }

    fn tip(&self) -> String {
        labelled(
            &self.label,
            &format!("{} ({})", self.amount, self.percent()),
        )
    }
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let measure = columns.value(&[])?.or(columns.number("dur")?);
    let roles = Roles {
        value: measure,
        ..columns.series()
    };
    if roles.name.or(roles.feed).is_none() {
        return Err(columns.missing("name", "SELECT state AS name, dur"));
    }
    let rank: fn(&Tally) -> (u8, f64) = match measure {
        // A negative total is never hidden in "other".
        Some(_) => |tally| (u8::from(tally.sum < 0.0), tally.sum),
        None => |tally| (0, tally.rows as f64),
    };
    let reduction = Reduction {
        rows,
        roles,
        options,
        shown: palette::AUTOMATIC,
        room: usize::MAX,
        rank,
    };
    let (_, series, _) = reduction.run(&(), &())?;
    if let Some(negative) = series.iter().find(|series| series.tally.sum < 0.0) {
        return Err(Error::invalid(
            format!(
                "a pie cannot show the negative total of '{}'",
                text::printable(&negative.label)
            ),
            "leave such rows out with WHERE value >= 0",
        ));
    }
    let tally = Tally::total(series.iter().map(|series| &series.tally));
    let notes = measure.map_or(Vec::new(), |_| {
        left_out(&[not_finite(&tally), valueless(&tally)])
    });
    let total = rank(&tally).1;
    if total <= 0.0 || total.is_infinite() {
        return Ok(Page::blank(KIND, options, tally.rows, &notes));
    }

    let unit = Unit::new(
        options.unit.as_deref(),
        measure.is_some_and(|c| columns.is_duration(c)),
    );
    let write = |amount: f64| match unit == Unit::NONE && amount.fract() == 0.0 && amount < 1e12 {
        true => units::count(amount as u64),
        false => unit.write(amount, 3),
    };
    let mut colored: Vec<_> = series
        .iter()
        .zip(palette::assign(&series, options))
        .collect();
    colored.sort_by(|(a, _), (b, _)| {
        a.is_other
            .cmp(&b.is_other)
            .then(rank(&b.tally).1.total_cmp(&rank(&a.tally).1))
    });
    let slices = colored.into_iter().map(|(series, color)| {
        let amount = rank(&series.tally).1;
        Slice {
            label: series.label.clone(),
            color,
            share: amount / total,
            amount: write(amount),
        }
    });
    Ok(lay_out(
        Page::new(KIND, options, 340.0, &notes),
        &slices.collect::<Vec<_>>(),
        &write(total),
    ))
}

/// The pie, and beside it a table of the slices in the same order.
fn lay_out(mut page: Page, slices: &[Slice], total: &str) -> Scene {
    let table_height = (slices.len() + 1) as f64 * ROW;
    let height = page.room(12.0).max(table_height);
    let amounts = slices.iter().map(|slice| slice.amount.as_str());
    let amounts = text::widest(amounts.chain([total]), SIZE);
    let numbers = amounts + text::width("100.0%", SIZE) + 2.0 * GAP;
    let room = page.width - 2.0 * MARGIN - 2.0 * GAP - 21.0 - numbers;
    let diameter = height.min(room * 0.6);
    let names = slices.iter().map(|slice| slice.label.as_str());
    let names = text::widest(names.chain(["total"]), SIZE).min(room - diameter);
    let left = MARGIN + (room - diameter - names) / 2.0;
    let middle = page.y + 8.0 + height / 2.0;
    draw_wedges(
        &mut page,
        (left + diameter / 2.0, middle),
        diameter / 2.0,
        slices,
    );

    let left = (left + diameter + 2.0 * GAP).round();
    let right = left + 21.0 + names + numbers;
    let amounts_right = left + 21.0 + names + GAP + amounts;
    let mut y = (middle - table_height / 2.0 + ROW / 2.0).round();
    for slice in slices {
        page.push(Swatch::Box(slice.color).draw(left, y));
        page.push(Text::new(
            (left + 21.0, y),
            Anchor::Start,
            text::fit(&slice.label, SIZE, names),
        ));
        page.push(Text::new((amounts_right, y), Anchor::End, &slice.amount));
        page.push(Text::new((right, y), Anchor::End, slice.percent()).colored(MUTED));
        page.push(Item::tip(
            Rect::new((left, right), (y - ROW / 2.0, y + ROW / 2.0)),
            slice.tip(),
        ));
        y += ROW;
    }
    let rule = y - ROW / 2.0 + 1.0;
    page.push(Item::line((left + 21.0, rule), (right, rule), GRID_LINE));
    page.push(Text::new((left + 21.0, y + 2.0), Anchor::Start, "total").colored(MUTED));
    page.push(Text::new((amounts_right, y + 2.0), Anchor::End, total).colored(MUTED));
    page.y += height + 12.0;
    page.finish()
}

/// Clockwise from the top.
fn draw_wedges(page: &mut Page, center: Point, radius: f64, slices: &[Slice]) {
    let at = |turns: f64, radius: f64| {
        let (sin, cos) = (turns * TAU).sin_cos();
        (center.0 + radius * sin, center.1 - radius * cos)
    };
    let (mut start, mut seams) = (0.0, Vec::new());
    for slice in slices.iter().filter(|slice| slice.share > 0.0) {
        let steps = (slice.share * 120.0).ceil();
        let arc = (0..=steps as u32)
            .map(|step| at(start + slice.share * f64::from(step) / steps, radius));
        let outline: Vec<_> = arc.chain([center]).collect();
        page.push(Item::Polygon(outline.clone(), slice.color));
        let name = slice.label.clone();
        page.push(Item::Target(
            outline.clone(),
            Box::new(Subject::Series { name }),
        ));
        page.push(Item::Tip(outline, slice.tip()));
        if slice.share * TAU * radius * 0.7 > 48.0 && radius > 60.0 {
            let place = at(
                start + slice.share / 2.0,
                if slice.share < 1.0 { radius * 0.7 } else { 0.0 },
            );
            let label = Text::new(place, Anchor::Middle, slice.percent());
            page.push(label.colored(palette::ink_on(slice.color)));
        }
        seams.extend((slice.share < 1.0).then(|| vec![center, at(start, radius)]));
        start += slice.share;
    }
    page.push(Item::Lines(seams, Stroke::new(PAPER, 1.0, Pen::Round)));
}
