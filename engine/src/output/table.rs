//! Prints rows as an aligned table, without holding more than the first of them.

use std::borrow::Cow;
use std::io::Write;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use unicode_width::UnicodeWidthStr;

use super::Cells;
use crate::{Result, RowStream};

/// Columns are as wide as these rows need. A later cell that is wider pushes its row out.
const ROWS_TO_MEASURE: usize = 10_000;

/// One long cell should not pad every other row.
const WIDEST_PADDING: usize = 100;

/// Text from a trace, with anything that could steer a terminal spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_debug().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Text for XML or HTML, also inside an attribute's quotes.
pub fn escape_markup(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    (lines.join("\n").replace('&', "&amp;"))
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn each_row(batch: &RecordBatch, mut visit: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
    let columns = batch
        .columns()
        .iter()
        .map(|column| Cells::new(column))
        .collect::<Result<Vec<_>>>()?;
    let (mut row, mut buffer) = (vec![String::new(); columns.len()], String::new());
    for index in 0..batch.num_rows() {
        for (cell, cells) in row.iter_mut().zip(&columns) {
            cell.clear();
            cell.push_str(&printable(cells.get(index, &mut buffer)?.unwrap_or("NULL")));
        }
        visit(&row)?;
    }
    Ok(())
}

/// What `EXPLAIN` gives is meant to be read line by line.
async fn write_plans(mut rows: RowStream, out: &mut (dyn Write + Send)) -> Result<u64> {
    let (mut count, mut buffer) = (0, String::new());
    while let Some(batch) = rows.try_next().await? {
        let plans = Cells::new(batch.column(1))?;
        for row in 0..batch.num_rows() {
            for line in plans.get(row, &mut buffer)?.unwrap_or_default().lines() {
                writeln!(out, "{}", printable(line))?;
            }
            count += 1;
        }
    }
    Ok(count)
}

/// Returns the number of rows.
pub(super) async fn write_table(rows: RowStream, out: &mut (dyn Write + Send)) -> Result<u64> {
    let schema = rows.schema();
    let names = schema.fields().iter().map(|field| field.name());
    if names.eq(["plan_type", "plan"]) {
        return write_plans(rows, out).await;
    }
    let mut rows = rows.fuse();
    let header: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| printable(field.name()).into_owned())
        .collect();
    let mut widths: Vec<_> = header.iter().map(|name| name.width()).collect();
    let (mut held, mut measured) = (Vec::new(), 0);
    while measured < ROWS_TO_MEASURE
        && let Some(batch) = rows.try_next().await?
    {
        each_row(&batch, |row| {
            widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.width().min(WIDEST_PADDING).max(*width));
            Ok(())
        })?;
        measured += batch.num_rows();
        held.push(Ok(batch));
    }

    let mut line = String::new();
    let mut write_row = |row: &[String]| {
        line.clear();
        for (index, ((cell, width), field)) in
            row.iter().zip(&widths).zip(schema.fields()).enumerate()
        {
            let padding = width.saturating_sub(cell.width());
            let (before, after) = if field.data_type().is_numeric() {
                (padding, 0)
            } else {
                (0, padding)
            };
            line.extend(std::iter::repeat_n(
                ' ',
                before + if index == 0 { 0 } else { 2 },
            ));
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', after));
        }
        Ok(writeln!(out, "{}", line.trim_end_matches(' '))?)
    };
    write_row(&header)?;
    write_row(
        &widths
            .iter()
            .map(|&width| "-".repeat(width))
            .collect::<Vec<_>>(),
    )?;
    let mut count = 0;
    let mut rows = stream::iter(held).chain(rows);
    while let Some(batch) = rows.try_next().await? {
        each_row(&batch, &mut write_row)?;
        count += batch.num_rows() as u64;
    }
    out.flush()?;
    Ok(count)
}
