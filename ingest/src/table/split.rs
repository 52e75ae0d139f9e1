//! Splits CSV text into rows and cells, and makes columns of them.
//!
//! Text with quotes goes through `csv_core`. Text without is split 64 bytes at a time, and its
//! columns are views into it.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, make_view};
use arrow::buffer::Buffer;
use csv_core::ReadRecordResult;

use super::sniff::Dialect;
use crate::anomaly::{Anomalies, Oddity};

/// Where the last whole row ends, and where a quote opens that is not closed.
pub fn scan_quotes(text: &[u8], delimiter: u8) -> (Option<usize>, Option<usize>) {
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

/// A start and an end.
type Place = (u32, u32);

/// Some rows, less those that are blank.
#[derive(Default)]
pub struct Cells {
    text: Buffer,
    /// Where each cell is in `text`, without the spaces around it.
    cells: Vec<Place>,
    /// Where each row starts in the source and ends in `cells`, and whether it had too many.
    rows: Vec<(usize, usize, bool)>,
    width: usize,
    first_of_row: usize,
    has_more: bool,
    pub consumed: usize,
}

impl Cells {
    /// Reads up to `count` rows, and `width` cells of each.
    pub fn parse(source: &[u8], delimiter: u8, count: usize, width: usize) -> Self {
        let mut reader = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        let mut this = Self {
            width,
            ..Self::default()
        };
        let (mut text, mut written) = (vec![0; source.len().min(1 << 16)], 0);
        let mut ends = vec![0; width.min(256) + 1];
        while this.rows.len() < count && this.consumed < source.len() {
            let is_break = |byte: &&u8| matches!(byte, b'\n' | b'\r');
            let start = this.consumed + source[this.consumed..].iter().take_while(is_break).count();
            let (row_start, mut cell_start) = (written, written);
            loop {
                let (outcome, read, wrote, ended) =
                    reader.read_record(&source[this.consumed..], &mut text[written..], &mut ends);
                (this.consumed, written) = (this.consumed + read, written + wrote);
                for &end in &ends[..ended] {
                    let cell = trimmed(
                        &text,
                        std::mem::replace(&mut cell_start, row_start + end),
                        row_start + end,
                    );
                    // A run of spaces is one delimiter.
                    if delimiter != b' ' || cell.0 < cell.1 {
                        this.add_cell(cell);
                    }
                }
                match outcome {
                    ReadRecordResult::OutputFull => text.resize(2 * text.len() + 1, 0),
                    ReadRecordResult::InputEmpty | ReadRecordResult::OutputEndsFull => {}
                    ReadRecordResult::Record | ReadRecordResult::End => break,
                }
            }
            this.end_row(start);
        }
        Self {
            text: Buffer::from_vec(text),
            ..this
        }
    }

    /// As [`Self::parse`], for text with no quotes and a delimiter other than a space.
    pub fn parse_unquoted(source: Buffer, delimiter: u8, count: usize, width: usize) -> Self {
        let mut this = Self {
            width,
            cells: Vec::with_capacity(count * width),
            ..Self::default()
        };
        let (text, mut cell_start) = (source.as_slice(), 0);
        let (blocks, rest) = text.as_chunks();
        // What pads the last block also ends the last row.
        let mut last = [b'\n'; 64];
        last[..rest.len()].copy_from_slice(rest);
        'rows: for (index, block) in blocks.iter().chain([&last]).enumerate() {
            let delimiters = matches(block, [delimiter]);
            let mut found = delimiters | matches(block, *b"\n\r");
            while found != 0 {
                let end = 64 * index + found.trailing_zeros() as usize;
                this.add_cell(trimmed(
                    text,
                    std::mem::replace(&mut cell_start, end + 1),
                    end,
                ));
                if delimiters & found & found.wrapping_neg() == 0 {
                    this.end_row(this.consumed);
                    this.consumed = cell_start.min(text.len());
                    if this.rows.len() == count || this.consumed == text.len() {
                        break 'rows;
                    }
                }
                found &= found - 1;
            }
        }
        Self {
            text: source,
            ..this
        }
    }

    #[inline(always)]
    fn add_cell(&mut self, cell: Place) {
        if self.cells.len() - self.first_of_row < self.width {
            self.cells.push(cell);
        } else {
            self.has_more |= cell.0 < cell.1;
        }
    }

    #[inline(always)]
    fn end_row(&mut self, start: usize) {
        let has_more = std::mem::take(&mut self.has_more);
        if has_more
            || self.cells[self.first_of_row..]
                .iter()
                .any(|cell| cell.0 < cell.1)
        {
            self.first_of_row = self.cells.len();
            self.rows.push((start, self.first_of_row, has_more));
        }
        self.cells.truncate(self.first_of_row);
    }

    #[inline]
    fn cell(&self, (start, end): Place) -> &[u8] {
        &self.text[start as usize..end as usize]
    }

    fn places(&self) -> impl Iterator<Item = (usize, &[Place], bool)> {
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
    pub fn into_columns(
        self,
        dialect: &Dialect,
        kept: &[usize],
        start: u64,
        anomalies: &mut Anomalies,
    ) -> (Vec<ArrayRef>, Vec<u64>) {
        let mut views: Vec<_> = kept
            .iter()
            .map(|_| Vec::with_capacity(self.rows.len()))
            .collect();
        let mut positions = Vec::with_capacity(self.rows.len());
        for (offset, cells, has_more) in self.places() {
            let (position, first) = (start + offset as u64, self.cell(cells[0]));
            let is_comment = first.starts_with(b"#")
                && (cells.len() == 1 || matches!(first.get(1), None | Some(b' ' | b'#')));
            let is_header = || {
                cells
                    .iter()
                    .map(|&cell| self.cell(cell))
                    .eq(&dialect.headers)
            };
            if is_comment || (first.first() == dialect.headers[0].first() && is_header()) {
                continue;
            } else if has_more {
                anomalies.note(Oddity::RAGGED_ROW, position);
                continue;
            }
            positions.push(position);
            for (views, &column) in views.iter_mut().zip(kept) {
                views.push(self.view(cells.get(column).copied().unwrap_or_default()));
            }
        }
        let column = |views: Vec<u128>| {
            // SAFETY: each view is of a range within `text`, and is what `make_view` gives for it.
            Arc::new(unsafe {
                BinaryViewArray::new_unchecked(views.into(), vec![self.text.clone()], None)
            }) as ArrayRef
        };
        (views.into_iter().map(column).collect(), positions)
    }

    /// One load and a mask take the place of `make_view`'s choice by length.
    #[inline(always)]
    fn view(&self, place @ (start, end): Place) -> u128 {
        let (cell, length) = (self.cell(place), end - start);
        let view = match self.text[start as usize..]
            .first_chunk()
            .map(|&bytes| u128::from_le_bytes(bytes))
        {
            Some(bytes) if length <= 12 => {
                (bytes & ((1 << (8 * length)) - 1)) << 32 | u128::from(length)
            }
            Some(bytes) => {
                u128::from(start) << 96 | u128::from(bytes as u32) << 32 | u128::from(length)
            }
            None => make_view(cell, 0, start),
        };
        debug_assert_eq!(view, make_view(cell, 0, start));
        view
    }
}

/// A bit for each of a block's bytes that is `wanted`.
#[inline(always)]
fn matches<const N: usize>(block: &[u8; 64], wanted: [u8; N]) -> u64 {
    // The comparisons become vector instructions, and a product gathers each word's eight flags.
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = wanted
            .iter()
            .fold(0, |flag, &other| flag | u8::from(byte == other));
    }
    let gathered = flags
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word).wrapping_mul(0x0102_0408_1020_4080) >> 56);
    gathered.rfold(0, |bits, eight| bits << 8 | eight)
}

#[inline(always)]
fn trimmed(text: &[u8], start: usize, end: usize) -> Place {
    match text[start..end] {
        [b'#'..=b'~', .., b'#'..=b'~'] | [b'#'..=b'~'] | [] => (start as u32, end as u32),
        _ => without_spaces(text, &text[start..end]),
    }
}

/// Also without no-break spaces, and the quotes of a cell that had a space before them.
fn without_spaces<'a>(text: &'a [u8], mut cell: &'a [u8]) -> Place {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded(300))]

        #[test]
        fn text_without_quotes_splits_as_the_library_splits_it(text in "[a,,\n\r é]{1,90}", width in 1..5_usize) {
            let quick = Cells::parse_unquoted(text.as_bytes().into(), b',', 99, width);
            let general = Cells::parse(text.as_bytes(), b',', 99, width);
            prop_assert_eq!(quick.rows().collect::<Vec<_>>(), general.rows().collect::<Vec<_>>());
            prop_assert_eq!((quick.rows, quick.consumed), (general.rows, general.consumed));
        }
    }
}
