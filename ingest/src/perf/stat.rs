//! Reads the CSV, or the JSON, of `perf stat -I`: `SECONDS, PLACE, COUNT, UNIT, EVENT, RUN TIME, PERCENT, …`.
//!
//! The place, such as a CPU, a thread, or a socket and its number of CPUs, may be absent. Nothing
//! is quoted, though an event's name may hold the separator.

use crate::anomaly::Oddity;
use crate::builder::{FeedBuilder, Legend};
use crate::directory::{Directory, Track, short_name};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::json::{Scanner, members, parse_float};
use crate::lines::{Pieces, is_open_ended, lines};
use crate::recorder::Recorder;
use crate::text::{decimal, integer};
use crate::{Options, parallel};

fn separator(head: &[u8]) -> Option<u8> {
    let mut early = lines(head)
        .map(|line| line.0)
        .filter(|line| !line.starts_with(b"#"))
        .take(20);
    let (mut cells, mut name) = (Vec::new(), Vec::new());
    early.find_map(|line| {
        b",;\t|"
            .iter()
            .copied()
            .find(|&separator| parse(line, separator, &mut cells, &mut name).is_some())
    })
}

pub fn recognises(head: &[u8]) -> bool {
    // A table with a header is not perf's, however like it the rows are.
    let has_header = lines(head)
        .next()
        .is_some_and(|(line, _)| line.starts_with(b"time") || line.starts_with(b"ts"));
    !has_header && (separator(head).is_some() || head.starts_with(b"# started on "))
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    let Some(separator) = separator(input.head()) else {
        return Err(Error::invalid(
            "it holds no CSV of counts at intervals",
            "record with perf stat -I 100 -x, -o FILE",
        ));
    };
    let mut directory = Directory::new("linux");
    if let Some(date) = lines(input.head())
        .next()
        .and_then(|(line, _)| line.strip_prefix(b"# started on "))
    {
        directory
            .properties
            .insert("started_on".into(), short_name(date).trim().into());
    }
    let mut pieces = Pieces::new(input, builder);
    let read = |recorder: &mut Recorder, text: Vec<u8>, start| {
        let (mut cells, mut name) = (Vec::new(), Vec::new());
        for (line, offset) in lines(&text) {
            let position = start + offset;
            match parse(line, separator, &mut cells, &mut name) {
                Some((ts, Some(value))) => {
                    let head = recorder.head(Track::counter(&name), &name, ts, position);
                    recorder.sample(head, value);
                }
                Some((_, None)) => {}
                None if is_remark(line, &cells) => {}
                None if is_open_ended(&text, line) => recorder.note(Oddity::TRUNCATED, position),
                None => recorder.note(Oddity::MALFORMED_RECORD, position),
            }
        }
        Ok(())
    };
    Ok(Box::new(parallel::read_pieces(
        builder,
        directory,
        || pieces.lines(),
        read,
    )?))
}

/// A comment, the totals, or a line that only adds a metric to the one before.
fn is_remark(line: &[u8], cells: &[&[u8]]) -> bool {
    let empty_cells = cells
        .iter()
        .skip(1)
        .take(5)
        .filter(|cell| cell.is_empty())
        .count();
    matches!(line.trim_ascii(), [] | [b'#', ..])
        || cells.first().is_some_and(|first| first == b"summary")
        || empty_cells >= 3
}

/// The time, and the count if there was one. `name` gets the event and the place.
fn parse<'a>(
    line: &'a [u8],
    separator: u8,
    cells: &mut Vec<&'a [u8]>,
    name: &mut Vec<u8>,
) -> Option<(i64, Option<f64>)> {
    cells.clear();
    if line.starts_with(b"{") {
        return parse_json(line, name);
    }
    cells.extend(line.split(|&byte| byte == separator).map(unquoted).take(64));
    let number = |cell: &[u8]| match cell.first()? {
        b'0'..=b'9' => parse_float(&with_point(cell)),
        _ => None,
    };
    let is_word = |cell: &[u8]| cell.first().is_some_and(|first| !first.is_ascii_digit());
    let is_count = |cell: &[u8]| number(cell).is_some() || cell.starts_with(b"<not ");
    let ts = decimal(&with_point(cells[0]), 9)
        .filter(|_| integer(cells[0]).is_none() || cells[0].len() < 9)?;
    let is_at = |&at: &usize| matches!(cells.get(at..at + 3), Some(&[count, unit, event]) if is_count(count) && number(unit).is_none() && is_word(event));
    let at = (1..4).find(is_at)?;
    let length = cells[at + 2..]
        .iter()
        .position(|cell| number(cell).is_some() || cell.starts_with(b"\""))?;
    number(cells.get(at + 3 + length)?).filter(|percent| *percent <= 100.0)?;
    name.clear();
    let parts = cells[at + 2..at + 2 + length]
        .iter()
        .filter(|cell| !cell.is_empty() && !cell.ends_with(b"%"));
    for (index, part) in parts.enumerate() {
        name.extend((index > 0).then_some(b','));
        name.extend_from_slice(part);
    }
    if at > 1 {
        name.push(b' ');
        name.extend_from_slice(cells[1]);
    }
    Some((ts, number(cells[at])))
}

/// Likewise for a line of `perf stat -j`.
fn parse_json(line: &[u8], name: &mut Vec<u8>) -> Option<(i64, Option<f64>)> {
    let mut object = Vec::new();
    Scanner::new(line, 0).copy_value(&mut object).ok()?;
    let member = |wanted: &str| {
        members(&object)
            .find(|(key, _)| key.raw == wanted.as_bytes())
            .map(|(_, value)| unquoted(value))
    };
    let (ts, count) = (decimal(member("interval")?, 9)?, member("counter-value")?);
    member("event")?.clone_into(name);
    if let Some((kind, place)) = ["cpu", "core", "die", "socket", "node", "thread"]
        .into_iter()
        .find_map(|kind| Some((kind, member(kind)?)))
    {
        name.extend_from_slice(if kind == "cpu" { b" CPU" } else { b" " });
        name.extend_from_slice(place);
    }
    Some((ts, parse_float(count)))
}

fn unquoted(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inside @ .., b'"'] => inside.trim_ascii(),
        cell => cell,
    }
}

/// perf follows the locale's decimal mark.
fn with_point(cell: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    match cell.contains(&b',') {
        true => cell
            .iter()
            .map(|&byte| if byte == b',' { b'.' } else { byte })
            .collect(),
        false => cell.into(),
    }
}
