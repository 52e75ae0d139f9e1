//! A cell for each pair of `x` and `y`, with the sum of `value` or `dur`, or a count of rows.

use super::{ColorBar, KIND, NamedRows};
use crate::input::{Columns, Key, Roles};
use crate::kinds::{caption, extremes, left_out, not_finite, valueless};
use crate::layout::axis::{self, Scale};
use crate::layout::page::Page;
use crate::layout::palette;
use crate::layout::text::{self, SMALL};
use crate::layout::units::Unit;
use crate::reduce::{Tally, tally_by_key};
use crate::scene::{Anchor, Item, Rect, Text};
use crate::{Error, Options, Rows, Scene};

/// More rows or columns would not be legible.
const MOST: usize = 200;
/// The most room that the labels of columns get when they stand upright.
const UPRIGHT_LABELS: f64 = 110.0;

pub(super) fn draw(
    options: &Options,
    rows: &dyn Rows,
    columns: &Columns,
    x: usize,
    y: usize,
) -> Result<Scene, Error> {
    let measure = columns
        .value(&[Some(x), Some(y)])?
        .or(columns.number("dur")?);
    let feed = columns.named("feed");
    let roles = Roles {
        value: measure,
        panel: Some(y),
        name: Some(x),
        feed,
        ..Roles::default()
    };
    let tallies = tally_by_key(rows, roles)?;
    let tally = Tally::total(tallies.iter().map(|(_, tally)| tally));
    let notes = measure.map_or(Vec::new(), |_| {
        left_out(&[not_finite(&tally), valueless(&tally)])
    });
    let several_feeds = tallies.iter().any(|(key, _)| key.feed != tallies[0].0.feed);
    let row_name = |key: &Key| match several_feeds {
        true => format!("{} ({})", key.panel, key.feed),
        false => key.panel.clone(),
    };
    let amount = |tally: &Tally| match measure {
        Some(_) => (tally.finite > 0 && tally.sum.abs() < 1e305).then_some(tally.sum),
        None => Some(tally.rows as f64),
    };
    let cells = tallies
        .iter()
        .filter_map(|(key, tally)| Some((key.name.clone(), row_name(key), amount(tally)?)));
    let cells: Vec<_> = cells.collect();
    let Some((low, high)) = extremes(cells.iter().map(|cell| cell.2)) else {
        return Ok(Page::blank(KIND, options, tally.rows, &notes));
    };
    let xs = headings("x", cells.iter().map(|cell| cell.0.as_str()))?;
    let ys = headings("y", cells.iter().map(|cell| cell.1.as_str()))?;

    let mut page = Page::new(KIND, options, 150.0 + 24.0 * ys.len().max(5) as f64, &notes);
    let named = NamedRows::new(
        &page,
        ys.iter().copied(),
        caption(&options.y_label, ""),
        axis::BOTTOM,
    );
    let unit = Unit::new(
        options.unit.as_deref(),
        measure.is_some_and(|c| columns.is_duration(c)),
    );
    let scale = Scale {
        whole: measure.is_none(),
        ..Scale::new(low, high, unit.clone(), false)
    };
    let meaning = measure.map_or("count".into(), |column| {
        caption(&None, columns.name(column))
    });
    let bar = ColorBar::new(scale, meaning, named.top, named.bottom());
    let plot = Rect::new(
        (named.grid_left(), bar.grid_right(&page)),
        (named.top, named.bottom()),
    );
    let pitch = plot.width() / xs.len() as f64;
    named.draw(&mut page, plot);

    let place =
        |headings: &[&str], name: &str| headings.iter().position(|heading| *heading == name);
    let area = |(x, y, _): &(String, String, f64)| {
        let left = plot.left + pitch * place(&xs, x).unwrap_or(0) as f64;
        let gap = if pitch > 8.0 { 1.0 } else { 0.0 };
        named
            .row(plot, place(&ys, y).unwrap_or(0))
            .columns(left.round(), (left + pitch).round() - gap)
    };
    bar.draw(&mut page, cells.iter().map(|cell| (area(cell), cell.2)));
    let all_fit = cells
        .iter()
        .all(|cell| text::width(&unit.write(cell.2, 3), SMALL) + 6.0 < pitch);
    for cell @ (x, y, value) in &cells {
        let area = area(cell);
        if all_fit {
            let center = (
                area.left + area.width() / 2.0,
                area.top + area.height() / 2.0,
            );
            let color = palette::ink_on(ColorBar::color(bar.level(*value)));
            page.push(
                Text::new(center, Anchor::Middle, unit.write(*value, 3))
                    .sized(SMALL)
                    .colored(color),
            );
        }
        page.push(Item::tip(
            area,
            format!("{y}\n{x}\n{}", unit.write(*value, 6)),
        ));
    }
    let labels_height = draw_column_labels(&mut page, plot, &xs);
    page.y = plot.bottom + labels_height + 10.0;
    if let Some(caption) = &options.x_label {
        axis::draw_horizontal_caption(
            &mut page,
            plot.rows(plot.top, plot.bottom + labels_height - 12.0),
            caption,
        );
    }
    Ok(page.finish())
}

/// The distinct names in order: by value if all are numbers.
fn headings<'a>(column: &str, names: impl Iterator<Item = &'a str>) -> Result<Vec<&'a str>, Error> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    if names.len() > MOST {
        return Err(Error::invalid(
            format!(
                "{column} has {} different values, and a heatmap shows {MOST}",
                names.len()
            ),
            format!("select fewer, or round them, as in {column} / 10 * 10 AS {column}"),
        ));
    }
    names.sort_by_cached_key(|name| text::natural_order(name));
    let number = |name: &str| name.parse::<f64>().unwrap_or(f64::NAN);
    if names.iter().all(|name| !number(name).is_nan()) {
        names.sort_by(|a, b| number(a).total_cmp(&number(b)));
    }
    Ok(names)
}

/// Level if they fit, else upright and thinned out. Gives their height.
fn draw_column_labels(page: &mut Page, plot: Rect, names: &[&str]) -> f64 {
    let pitch = plot.width() / names.len() as f64;
    let widest = text::widest(names, SMALL);
    let is_level = widest + 6.0 < pitch || pitch > UPRIGHT_LABELS;
    let stride = if is_level {
        1
    } else {
        (13.0 / pitch).ceil() as usize
    };
    for (index, name) in names.iter().enumerate().step_by(stride) {
        let x = plot.left + pitch * (index as f64 + 0.5);
        let label = match is_level {
            true => Text::new(
                (x, plot.bottom + 11.0),
                Anchor::Middle,
                text::fit(name, SMALL, pitch - 6.0),
            ),
            false => Text::new(
                (x, plot.bottom + 5.0),
                Anchor::End,
                text::fit(name, SMALL, UPRIGHT_LABELS),
            )
            .upright(),
        };
        page.push(label.sized(SMALL));
    }
    if is_level {
        12.0
    } else {
        widest.min(UPRIGHT_LABELS).ceil()
    }
}
