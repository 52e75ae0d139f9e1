//! Finds the delimiter and the header of a CSV file, among what people put above it.

use super::cells::Decimal;
use super::infer::names_a_time;
use super::split::Cells;
use super::times::is_moment;
use crate::lines::lines;
use crate::text::lossy;

/// The header is among this many rows.
const TOP_ROWS: usize = 60;
pub const MOST_COLUMNS: usize = 10_000;

pub struct Dialect {
    pub delimiter: u8,
    /// A column may have none.
    pub headers: Vec<Vec<u8>>,
    /// The cells of a row of units below the header, if there is one.
    pub units: Vec<String>,
    /// Where the rows of data start.
    pub start: usize,
}

struct Row<'a> {
    cells: Vec<&'a [u8]>,
    start: usize,
    filled: usize,
    /// How many cells are numbers or times.
    values: usize,
}

pub fn dialect(head: &[u8], delimiter: Option<u8>) -> Option<Dialect> {
    // Excel's way to say it.
    let stated = match lines(head).next()?.0 {
        [b's', b'e', b'p', b'=', delimiter, ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'] => Some(*delimiter),
        _ => None,
    };
    let only = delimiter.or(stated);
    let tried = only.as_ref().map_or(&b" |,;\t"[..], std::slice::from_ref);
    let scored = tried
        .iter()
        .filter_map(|&delimiter| try_delimiter(head, delimiter));
    scored
        .max_by_key(|(score, _)| *score)
        .map(|(_, dialect)| dialect)
}

/// The better a delimiter fits, the higher its score.
fn try_delimiter(head: &[u8], delimiter: u8) -> Option<((bool, bool, bool, usize), Dialect)> {
    let cells = Cells::parse(head, delimiter, TOP_ROWS, MOST_COLUMNS + 1);
    let is_value = |cell: &[u8]| {
        Decimal::Point
            .number(cell)
            .or(Decimal::Comma.number(cell))
            .is_some()
            || is_moment(cell)
    };
    let rows = cells.rows().map(|(start, cells)| Row {
        filled: cells.iter().filter(|cell| !cell.is_empty()).count(),
        values: cells.iter().take(50).filter(|cell| is_value(cell)).count(),
        start,
        cells,
    });
    let rows: Vec<_> = rows.collect();
    let data: Vec<_> = rows
        .iter()
        .filter(|row| row.values > 0 && row.filled > 1 && !is_comment(row))
        .collect();
    let mut widths: Vec<_> = data.iter().map(|row| row.filled).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len() / 2).copied().unwrap_or(2);
    let has_time = |row: &Row| row.cells.iter().any(|cell| names_a_time(&lossy(cell)));
    // Notes above the header may hold a date, but have fewer cells or no name for the time.
    let is_header = |&(index, row): &(usize, &Row)| {
        let is_early = rows[..index]
            .iter()
            .filter(|above| above.values > 0 && above.filled >= usual)
            .count()
            * 2
            <= data.len();
        row.filled > 1
            && row.filled + 1 >= usual
            && (row.values == 0 || has_time(row) && is_header_like(row))
            && is_early
    };
    let rank = |&(index, row): &(usize, &Row)| {
        let leads_data = rows.get(index + 1).is_some_and(|next| next.values > 0);
        (
            has_time(row),
            row.filled >= usual,
            leads_data,
            !is_comment(row),
            std::cmp::Reverse(index),
        )
    };
    let (headers, mut first): (Vec<_>, _) =
        match rows.iter().enumerate().filter(is_header).max_by_key(rank) {
            Some((index, row)) => (
                row.cells
                    .iter()
                    .map(|cell| without_comment_mark(cell).to_vec())
                    .collect(),
                index + 1,
            ),
            None => {
                let first = rows
                    .iter()
                    .position(|row| row.values > 0 && row.filled >= usual && !is_comment(row))?;
                (vec![Vec::new(); rows[first].cells.len()], first)
            }
        };
    let is_units = |row: &&Row| {
        let is_short = |cell: &&[u8]| cell.len() <= 16;
        row.values == 0
            && row.cells.iter().all(is_short)
            && rows.get(first + 1).is_some_and(|next| next.values > 0)
    };
    let units = rows
        .get(first)
        .filter(is_units)
        .map(|row| row.cells.iter().map(|cell| lossy(cell).into()).collect());
    first += usize::from(units.is_some());
    let below = || rows[first..].iter().filter(|row| !is_comment(row));
    let fitting = below()
        .filter(|row| row.values > 0 && row.filled > 1 && row.filled <= headers.len() + 1)
        .count();
    let names_time = headers.iter().any(|header| names_a_time(&lossy(header)));
    let is_regular = 2 * below()
        .filter(|row| row.cells.len() == headers.len())
        .count()
        >= below().count();
    // Spaces part the words of any text, so they must make a very good case.
    let is_table = match delimiter {
        b' ' => names_time && is_regular && 2 * fitting > below().count(),
        _ => names_time || 2 * fitting > below().count(),
    };
    let score = (
        names_time,
        delimiter != b' ',
        is_regular,
        headers.iter().filter(|header| !header.is_empty()).count(),
    );
    is_table.then(|| {
        (
            score,
            Dialect {
                delimiter,
                headers,
                units: units.unwrap_or_default(),
                start: rows.get(first).map_or(cells.consumed, |row| row.start),
            },
        )
    })
}

/// Columns may be named by numbers, such as percentiles, but the time's is not one of those.
fn is_header_like(row: &Row) -> bool {
    row.filled > 2
        && !row.cells.iter().any(|cell| is_moment(cell))
        && names_a_time(&lossy(row.cells[0]))
}

fn is_comment(row: &Row) -> bool {
    row.cells[0].starts_with(b"#")
}

fn without_comment_mark(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"#")
        .filter(|rest| names_a_time(&lossy(rest)))
        .map_or(cell, <[u8]>::trim_ascii)
}
