//! A result as HTML. A column's name says how its numbers read, as it does in a figure.

use arrow::array::RecordBatch;
use tine_schema::format_duration;

use super::MOST_ROWS;
use crate::Result;
use crate::output::{Cells, escape_markup};

/// Such as C++'s names can run to thousands of letters. The whole is in the tooltip.
const LONGEST_CELL: usize = 90;

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Duration,
    Share,
    Bytes,
    BytesPerSecond,
    /// Every digit, since it is for pasting into a query.
    Exact,
    Plain,
}

/// The heading and the unit. A suffix that only gives the unit is left off.
fn read_name(name: &str) -> (String, Unit) {
    let suffixes = [
        ("dur", Unit::Duration),
        ("ns", Unit::Duration),
        ("share", Unit::Share),
        ("bytes", Unit::Bytes),
        ("bytes_per_second", Unit::BytesPerSecond),
    ];
    let by_suffix =
        suffixes
            .iter()
            .find_map(|&(suffix, unit)| match name.strip_suffix(suffix)? {
                "" if unit == Unit::Duration => Some(("duration", unit)),
                "" => Some((name, unit)),
                stem => Some((stem.strip_suffix('_')?, unit)),
            });
    let is_exact = matches!(name.rsplit('_').next(), Some("ts" | "id" | "pid" | "tid"));
    let (heading, unit) =
        by_suffix.unwrap_or((name, if is_exact { Unit::Exact } else { Unit::Plain }));
    (heading.replace('_', " "), unit)
}

/// Three digits that count, or all of the whole part in groups.
pub(super) fn rounded(number: f64) -> String {
    let size = number.abs();
    if size >= 1e18 || (size < 1e-4 && size > 0.0) {
        return format!("{number:.2e}");
    } else if size < 100.0 && number.fract() != 0.0 {
        return format!("{number:.*}", (2.0 - size.log10().floor()) as usize);
    }
    let digits = format!("{size:.0}");
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    let sign = if number < 0.0 { "-" } else { "" };
    format!("{sign}{}", groups.collect::<Vec<_>>().join(","))
}

fn bytes(number: f64) -> String {
    let power = (number.abs().max(1.0).log10() / 3.0).floor().min(4.0);
    let unit = ["B", "kB", "MB", "GB", "TB"][power as usize];
    format!("{} {unit}", rounded(number / 1000_f64.powf(power)))
}

fn number(text: &str, unit: Unit) -> String {
    match (
        text.parse().ok().filter(|number: &f64| number.is_finite()),
        unit,
    ) {
        (None, _) | (_, Unit::Exact) => text.into(),
        (Some(ns), Unit::Duration) => format_duration(ns.round() as i128),
        (Some(share), Unit::Share) => format!("{:.1}%", share * 100.0),
        (Some(amount), Unit::Bytes) => bytes(amount),
        (Some(rate), Unit::BytesPerSecond) => bytes(rate) + "/s",
        (Some(number), Unit::Plain) => rounded(number),
    }
}

/// One row of nothing but numbers is a line of headline figures.
pub(super) fn write(rows: &RecordBatch) -> Result<String> {
    let mut columns = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let (heading, unit) = read_name(field.name());
        if column.logical_null_count() < column.len() {
            columns.push((escape_markup(&heading), unit, Cells::new(column)?));
        }
    }
    let mut buffer = String::new();
    if rows.num_rows() == 1 && columns.iter().all(|(.., cells)| cells.is_number()) {
        let mut html = String::from("<dl class=\"figures\">");
        for (heading, unit, cells) in &columns {
            let value = number(cells.get(0, &mut buffer)?.unwrap_or_default(), *unit);
            html += &format!("<div><dt>{heading}</dt><dd>{value}</dd></div>");
        }
        return Ok(html + "</dl>");
    }
    let mut html = String::from("<div class=\"rows\"><table><thead><tr>");
    for (heading, _, cells) in &columns {
        let class = if cells.is_number() {
            " class=\"number\""
        } else {
            ""
        };
        html += &format!("<th{class}>{heading}</th>");
    }
    html += "</tr></thead><tbody>\n";
    for row in 0..rows.num_rows().min(MOST_ROWS) {
        html += "<tr>";
        for (_, unit, cells) in &columns {
            html += &match cells.get(row, &mut buffer)? {
                None => "<td></td>".into(),
                Some(text) if cells.is_number() && *unit == Unit::Share => {
                    let width = (text.parse().unwrap_or(0.0) * 100.0_f64).clamp(0.0, 100.0);
                    format!(
                        "<td class=\"number share\" style=\"--share:{width:.1}%\">{}</td>",
                        number(text, *unit)
                    )
                }
                Some(text) if cells.is_number() => {
                    format!("<td class=\"number\">{}</td>", number(text, *unit))
                }
                Some(text) if text.chars().nth(LONGEST_CELL).is_some() && !text.ends_with('.') => {
                    let (whole, start) =
                        (format!("{text:.2000}"), format!("{text:.LONGEST_CELL$}"));
                    format!(
                        "<td title=\"{}\">{}…</td>",
                        escape_markup(&whole),
                        escape_markup(&start)
                    )
                }
                Some(text) => format!("<td>{}</td>", escape_markup(&format!("{text:.2000}"))),
            };
        }
        html += "</tr>\n";
    }
    html += "</tbody></table></div>";
    if rows.num_rows() > MOST_ROWS {
        html += &format!("<p class=\"note\">Only the first {MOST_ROWS} rows are shown.</p>");
    }
    Ok(html)
}
