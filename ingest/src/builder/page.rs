//! A few hundred sorted rows packed into bytes, the unit in which runs are kept and read.
//!
//! Neighbours in a run differ little, so each field is stored as its distance from the page's
//! least, in as few bytes as the greatest needs. A typical row shrinks from 48 bytes to 13,
//! which saves more in page faults and disk than packing costs.

use super::row::{Row, Rows};

const WORD: usize = size_of::<u64>();

/// Runs `$step!(field, type)` for each field of a row.
macro_rules! each_field {
    ($step:ident) => {
        $step!(track, u32);
        $step!(name, u32);
        $step!(category, u32);
        $step!(args_len, u32);
        $step!(ts, i64);
        $step!(value, i64);
        $step!(tag, u64);
        $step!(origin, u64);
    };
}

/// Appends a page of at least one row to `out`.
pub fn pack(page: &Rows, out: &mut Vec<u8>) {
    out.extend_from_slice(&(page.rows.len() as u64).to_le_bytes());
    macro_rules! pack_field {
        ($field:ident, $type:ty) => {
            pack_column(&page.rows, |row| row.$field as i64, out)
        };
    }
    each_field!(pack_field);
    out.extend_from_slice(&page.args);
    // Lets the last value be read as a whole word.
    out.extend_from_slice(&[0; WORD]);
}

/// Replaces `rows` with those of a page, and returns where its args start.
pub fn unpack(page: &[u8], rows: &mut Vec<Row>) -> usize {
    rows.resize(word(page, 0) as usize, Row::default());
    let mut at = WORD;
    macro_rules! unpack_field {
        ($field:ident, $type:ty) => {
            at += unpack_column(&page[at..], rows, |row, value| row.$field = value as $type)
        };
    }
    each_field!(unpack_field);
    at
}

#[inline(always)]
fn pack_column(rows: &[Row], field: impl Fn(&Row) -> i64, out: &mut Vec<u8>) {
    let (least, greatest) = rows
        .iter()
        .map(&field)
        .fold((i64::MAX, i64::MIN), |(least, greatest), value| {
            (least.min(value), greatest.max(value))
        });
    let width = WORD - greatest.abs_diff(least).leading_zeros() as usize / 8;
    out.extend_from_slice(&least.to_le_bytes());
    out.push(width as u8);
    if width > 0 {
        let (start, length) = (out.len(), rows.len() * width);
        out.resize(start + length + WORD, 0);
        let column = &mut out[start..];
        for (index, row) in rows.iter().enumerate() {
            let distance = field(row).wrapping_sub(least).to_le_bytes();
            column[index * width..index * width + WORD].copy_from_slice(&distance);
        }
        out.truncate(start + length);
    }
}

/// Returns the column's length.
#[inline(always)]
fn unpack_column(column: &[u8], rows: &mut [Row], set: impl Fn(&mut Row, i64)) -> usize {
    let (least, width) = (word(column, 0), usize::from(column[WORD]));
    let distances = &column[WORD + 1..];
    if width == 0 {
        rows.iter_mut().for_each(|row| set(row, least));
    } else {
        let mask = (u64::MAX >> (8 * (WORD - width))) as i64;
        for (index, row) in rows.iter_mut().enumerate() {
            set(
                row,
                least.wrapping_add(word(distances, index * width) & mask),
            );
        }
    }
    WORD + 1 + rows.len() * width
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> i64 {
    i64::from_le_bytes(bytes[at..at + WORD].try_into().expect("it is a word long"))
}
