//! Reads CSV and its kin, on all threads at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, make_view};
use arrow::buffer::Buffer;
use csv_core::ReadRecordResult;

use super::infer::{self, Column};
use super::layout::Layout;
use super::sniff::{self, Dialect, MOST_COLUMNS};
use super::{directory_of, rows};
use crate::anomaly::{Anomalies, Oddity};
use crate::builder::{FeedBuilder, Legend};
use crate::error::{Error, Result};
use crate::input::{HEAD_BYTES, Input};
use crate::lines::Pieces;
use crate::recorder::Recorder;
use crate::text::{is_binary, is_json, lossy};
use crate::{Options, parallel};

/// A batch has about this many cells.
const BATCH_CELLS: usize = 16 << 10;

pub fn recognises(head: &[u8]) -> bool {
    !is_json(head) && !is_binary(head) && sniff::dialect(head, None).is_some()
}

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let dialect =
        sniff::dialect(input.head(), options.table.delimiter).ok_or_else(|| Error::NoTime {
            problem: "its first lines are no table with numbers or times".into(),
            help:
                "if its cells are not parted by commas, semicolons, tabs or bars, give --delimiter"
                    .into(),
        })?;
    if dialect.headers.len() > MOST_COLUMNS {
        return Err(Error::invalid(
            format!("it has more than {MOST_COLUMNS} columns"),
            "write it with a row for each time, name and value",
        ));
    }
    let mut anomalies = Anomalies::default();
    if dialect
        .headers
        .iter()
        .any(|header| str::from_utf8(header).is_err())
    {
        anomalies.note(Oddity::INVALID_UNICODE, 0);
    }
    builder.report(&anomalies)?;
    let (layout, kept) = infer_layout(input.head(), &dialect, options)?;
    input.append(dialect.start, &mut Vec::new())?;
    let mut pieces = Pieces::new(input, builder);
    let next = || pieces.cut_by(|text| scan_quotes(text, dialect.delimiter).0);
    let read = |recorder: &mut Recorder, text: Vec<u8>, start: u64| {
        if let Some(quote) = scan_quotes(&text, dialect.delimiter).1 {
            let problem = format!(
                "byte {}: a quote opens a cell and is never closed",
                start + quote as u64
            );
            return Err(Error::invalid(problem, "close it, or remove it"));
        }
        let mut done = 0;
        while done < text.len() {
            let cells = Cells::parse(
                &text[done..],
                dialect.delimiter,
                BATCH_CELLS / dialect.headers.len() + 1,
                dialect.headers.len(),
            );
            let (start, consumed) = (start + done as u64, cells.consumed);
            let (columns, positions) =
                cells.into_columns(&dialect, &kept, start, recorder.anomalies());
            rows::record(recorder, &layout, &columns, &positions)?;
            done += consumed;
        }
        Ok(())
    };
    Ok(Box::new(parallel::read_pieces(
        builder,
        directory_of(&layout),
        next,
        read,
    )?))
}

/// Also says which columns the layout is of: those with a header or a value.
fn infer_layout(head: &[u8], dialect: &Dialect, options: &Options) -> Result<(Layout, Vec<usize>)> {
    let mut text = &head[dialect.start..];
    if head.len() as u64 == HEAD_BYTES {
        text = &text[..scan_quotes(text, dialect.delimiter).0.unwrap_or(0)];
    }
    let width = dialect.headers.len();
    let cells = Cells::parse(text, dialect.delimiter, 8 * BATCH_CELLS / width + 1, width);
    let (arrays, _) = cells.into_columns(
        dialect,
        &Vec::from_iter(0..width),
        0,
        &mut Anomalies::default(),
    );
    let (mut columns, mut kept) = (Vec::<Column>::new(), Vec::new());
    let mut taken = foldhash::HashSet::default();
    for (index, (header, array)) in dialect.headers.iter().zip(&arrays).enumerate() {
        let mut name = lossy(header)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        if name.is_empty() {
            name = format!("column{}", index + 1);
        } else if !taken.insert(name.clone()) {
            name += &format!(" (column {})", index + 1);
        }
        let mut column = Column::new(name, array)?;
        let below = dialect
            .units
            .get(index)
            .map(|unit| unit.trim_matches(['(', ')', '[', ']']));
        column.unit = column.unit.or(below.and_then(|unit| unit.parse().ok()));
        // A data frame is saved with the numbers of its rows first, under no header.
        let is_row_number = index == 0 && !dialect.headers[1].is_empty() && column.counts_rows();
        if !header.is_empty() || (column.values().next().is_some() && !is_row_number) {
            columns.push(column);
            kept.push(index);
        }
    }
    let mark = options
        .table
        .decimal
        .map_or_else(|| infer::decimal_mark(&columns, dialect.delimiter), Ok)?;
    Ok((infer::layout(&columns, &options.table, mark)?, kept))
}

/// Where the last whole row ends, and where a quote opens that is not closed.
fn scan_quotes(text: &[u8], delimiter: u8) -> (Option<usize>, Option<usize>) {
    let (mut at, mut last_end) = (0, None);
    let mut outside = |from: usize, to: usize| {
        last_end = memchr::memrchr2(b'\n', b'\r', &text[from..to])
            .map(|end| from + end + 1)
            .or(last_end)
    };
    while let Some(quote) = memchr::memchr(b'"', &text[at..]).map(|distance| at + distance) {
        outside(at, quote);
        at = quote + 1;
        let mut is_open = quote == 0 || [delimiter, b'\n', b'\r'].contains(&text[quote - 1]);
        while is_open {
            let Some(distance) = memchr::memchr(b'"', &text[at..]) else {
                return (last_end, Some(quote));
            };
            is_open = text.get(at + distance + 1) == Some(&b'"');
            at += distance + 1 + usize::from(is_open);
        }
    }
    outside(at, text.len());
    (last_end, None)
}

/// Some rows, less those that are blank.
#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    /// The start and end in `text` of each cell, without the spaces around it.
    cells: Vec<(u32, u32)>,
    /// Where each row starts in the source and ends in `cells`, and whether it had too many.
    rows: Vec<(usize, usize, bool)>,
    pub consumed: usize,
}

impl Cells {
    /// Reads up to `count` rows, and `width` cells of each.
    pub fn parse(source: &[u8], delimiter: u8, count: usize, width: usize) -> Self {
        let mut reader = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        let mut this = Self {
            text: vec![0; source.len().min(1 << 16)],
            ..Self::default()
        };
        let (mut ends, mut written) = (vec![0; width.min(256) + 1], 0);
        while this.rows.len() < count && this.consumed < source.len() {
            let is_break = |byte: &&u8| matches!(byte, b'\n' | b'\r');
            let start = this.consumed + source[this.consumed..].iter().take_while(is_break).count();
            let (row_start, first_cell) = (written, this.cells.len());
            let (mut cell_start, mut has_more) = (written, false);
            loop {
                let (outcome, read, wrote, ended) = reader.read_record(
                    &source[this.consumed..],
                    &mut this.text[written..],
                    &mut ends,
                );
                (this.consumed, written) = (this.consumed + read, written + wrote);
                for &end in &ends[..ended] {
                    let cell = trimmed(
                        &this.text,
                        std::mem::replace(&mut cell_start, row_start + end),
                        row_start + end,
                    );
                    // A run of spaces is one delimiter.
                    if this.cells.len() - first_cell == width {
                        has_more |= cell.0 < cell.1;
                    } else if delimiter != b' ' || cell.0 < cell.1 {
                        this.cells.push(cell);
                    }
                }
                match outcome {
                    ReadRecordResult::OutputFull => this.text.resize(2 * this.text.len() + 1, 0),
                    ReadRecordResult::InputEmpty | ReadRecordResult::OutputEndsFull => {}
                    ReadRecordResult::Record | ReadRecordResult::End => break,
                }
            }
            match has_more || this.cells[first_cell..].iter().any(|cell| cell.0 < cell.1) {
                true => this.rows.push((start, this.cells.len(), has_more)),
                false => this.cells.truncate(first_cell),
            }
        }
        this
    }

    #[inline]
    fn cell(&self, (start, end): (u32, u32)) -> &[u8] {
        &self.text[start as usize..end as usize]
    }

    fn places(&self) -> impl Iterator<Item = (usize, &[(u32, u32)], bool)> {
        self.rows.iter().scan(0, |first, &(start, end, has_more)| {
            Some((
                start,
                &self.cells[std::mem::replace(first, end)..end],
                has_more,
            ))
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = (usize, Vec<&[u8]>)> {
        self.places()
            .map(|(start, cells, _)| (start, cells.iter().map(|&cell| self.cell(cell)).collect()))
    }

    /// The `kept` columns and each row's position, without comments and repeats of the header.
    fn into_columns(
        self,
        dialect: &Dialect,
        kept: &[usize],
        start: u64,
        anomalies: &mut Anomalies,
    ) -> (Vec<ArrayRef>, Vec<u64>) {
        let mut views = vec![Vec::with_capacity(self.rows.len()); kept.len()];
        let mut positions = Vec::with_capacity(self.rows.len());
        for (offset, cells, has_more) in self.places() {
            let position = start + offset as u64;
            let is_comment = matches!(self.cell(cells[0]), [b'#'] | [b'#', b' ' | b'#', ..])
                || (cells.len() == 1 && self.cell(cells[0]).starts_with(b"#"));
            if is_comment
                || cells
                    .iter()
                    .map(|&cell| self.cell(cell))
                    .eq(&dialect.headers)
            {
                continue;
            } else if has_more {
                anomalies.note(Oddity::RAGGED_ROW, position);
                continue;
            }
            positions.push(position);
            for (views, &column) in views.iter_mut().zip(kept) {
                let cell = cells.get(column).copied().unwrap_or_default();
                views.push(make_view(self.cell(cell), 0, cell.0));
            }
        }
        let text = Buffer::from_vec(self.text);
        let column = |views: Vec<u128>| {
            Arc::new(BinaryViewArray::new(views.into(), vec![text.clone()], None)) as ArrayRef
        };
        (views.into_iter().map(column).collect(), positions)
    }
}

/// Also without no-break spaces, and the quotes of a cell that had a space before them.
#[inline]
fn trimmed(text: &[u8], start: usize, end: usize) -> (u32, u32) {
    let mut cell = &text[start..end];
    if let [b'#'..=b'~', .., b'#'..=b'~'] | [b'#'..=b'~'] | [] = cell {
        return (start as u32, end as u32);
    }
    if let [b' ', ..] = cell
        && let [b'"', inside @ .., b'"'] = cell.trim_ascii()
    {
        cell = inside;
    }
    while let [b' ' | b'\t', rest @ ..]
    | [0xc2, 0xa0, rest @ ..]
    | [rest @ .., b' ' | b'\t']
    | [rest @ .., 0xc2, 0xa0] = cell
    {
        cell = rest;
    }
    let start = crate::wire::offset(text, cell) as u32;
    (start, start + cell.len() as u32)
}
