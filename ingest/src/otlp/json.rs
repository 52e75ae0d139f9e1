//! Turns OTLP's JSON into its protobuf.
//!
//! It also takes what plain protobuf libraries write: names in snake case, enumerations by name,
//! and ids in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::anomaly::Oddity;
use crate::error::Result;
use crate::json::{Scan, Scanner, Stop, parse_float};
use crate::recorder::Recorder;
use crate::text::{decimal, hexadecimal};
use crate::wire::write_varint;
use Type::{Base64, Double, Fixed, Id, Integer, Message, Text, Variant};

const DEPTH: u32 = 140;

type Fields = &'static [(&'static str, u32, Type)];

enum Type {
    Message(&'static Fields),
    Text,
    Id,
    Base64,
    Integer,
    Fixed,
    Double,
    /// The ends of the names of the values from 1.
    Variant(&'static [&'static str]),
}

static REQUEST: Fields = &[
    ("resourceSpans", 1, Message(&RESOURCE_ITEMS)),
    ("resourceMetrics", 1, Message(&RESOURCE_ITEMS)),
    ("resourceLogs", 1, Message(&RESOURCE_ITEMS)),
    // Grafana Tempo's name.
    ("batches", 1, Message(&RESOURCE_ITEMS)),
];
static RESOURCE_ITEMS: Fields = &[
    ("resource", 1, Message(&RESOURCE)),
    ("scopeSpans", 2, Message(&SCOPE_ITEMS)),
    ("scopeMetrics", 2, Message(&SCOPE_ITEMS)),
    ("scopeLogs", 2, Message(&SCOPE_ITEMS)),
    ("instrumentationLibrarySpans", 2, Message(&SCOPE_ITEMS)),
    ("instrumentationLibraryMetrics", 2, Message(&SCOPE_ITEMS)),
];
static RESOURCE: Fields = &[("attributes", 1, Message(&PAIR))];
static SCOPE_ITEMS: Fields = &[
    ("scope", 1, Message(&SCOPE)),
    ("instrumentationLibrary", 1, Message(&SCOPE)),
    ("spans", 2, Message(&SPAN)),
    ("metrics", 2, Message(&METRIC)),
    ("logRecords", 2, Message(&LOG)),
];
static SCOPE: Fields = &[("name", 1, Text)];
static PAIR: Fields = &[("key", 1, Text), ("value", 2, Message(&ANY))];
static ANY: Fields = &[
    ("stringValue", 1, Text),
    ("intValue", 3, Integer),
    ("boolValue", 2, Variant(&["true"])),
    ("doubleValue", 4, Double),
    ("arrayValue", 5, Message(&ARRAY)),
    ("kvlistValue", 6, Message(&PAIRS)),
    ("bytesValue", 7, Base64),
];
static ARRAY: Fields = &[("values", 1, Message(&ANY))];
static PAIRS: Fields = &[("values", 1, Message(&PAIR))];
static SPAN: Fields = &[
    ("traceId", 1, Id),
    ("spanId", 2, Id),
    ("parentSpanId", 4, Id),
    ("name", 5, Text),
    (
        "kind",
        6,
        Variant(&["INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]),
    ),
    ("startTimeUnixNano", 7, Fixed),
    ("endTimeUnixNano", 8, Fixed),
    ("attributes", 9, Message(&PAIR)),
    ("events", 11, Message(&EVENT)),
    ("links", 13, Message(&LINK)),
    ("status", 15, Message(&STATUS)),
];
static EVENT: Fields = &[
    ("timeUnixNano", 1, Fixed),
    ("name", 2, Text),
    ("attributes", 3, Message(&PAIR)),
];
static LINK: Fields = &[("traceId", 1, Id), ("spanId", 2, Id)];
static STATUS: Fields = &[("message", 2, Text), ("code", 3, Variant(&["OK", "ERROR"]))];
static METRIC: Fields = &[
    ("name", 1, Text),
    ("gauge", 5, Message(&POINTS)),
    ("sum", 7, Message(&POINTS)),
    // What is read of these three is the same.
    ("histogram", 11, Message(&POINTS)),
    ("exponentialHistogram", 11, Message(&POINTS)),
    ("summary", 11, Message(&POINTS)),
];
static POINTS: Fields = &[("dataPoints", 1, Message(&POINT))];
static POINT: Fields = &[
    ("attributes", 7, Message(&PAIR)),
    ("timeUnixNano", 3, Fixed),
    ("asDouble", 4, Double),
    ("asInt", 6, Fixed),
    ("count", 4, Fixed),
    ("sum", 5, Double),
    ("flags", 8, Integer),
];
static LOG: Fields = &[
    ("timeUnixNano", 1, Fixed),
    ("observedTimeUnixNano", 11, Fixed),
    ("severityText", 3, Text),
    ("body", 5, Message(&ANY)),
    ("attributes", 6, Message(&PAIR)),
    ("traceId", 9, Id),
    ("spanId", 10, Id),
    ("eventName", 12, Text),
];

#[inline]
fn find(fields: Fields, key: &[u8]) -> Option<&'static (&'static str, u32, Type)> {
    let letters = || {
        key.iter()
            .filter(|&&byte| byte != b'_')
            .map(u8::to_ascii_lowercase)
    };
    let loosely = || {
        fields
            .iter()
            .find(|field| letters().eq(field.0.bytes().map(|byte| byte.to_ascii_lowercase())))
    };
    fields
        .iter()
        .find(|field| field.0.as_bytes() == key)
        .or_else(|| key.contains(&b'_').then(loosely)?)
}

pub fn holds_resources(key: &[u8]) -> bool {
    find(REQUEST, key).is_some()
}

/// Gives `take` the protobuf of each document in `text`, as far as its items are whole.
pub fn documents(
    recorder: &mut Recorder,
    text: &[u8],
    start: u64,
    take: impl Fn(&mut Recorder, &[u8], u64) -> Result<()>,
) -> Result<()> {
    let (mut scanner, mut bytes) = (Scanner::new(text, 0), Vec::new());
    while let Ok(next) = scanner.peek() {
        if matches!(next, b'[' | b',' | b']') {
            scanner.at += 1;
            continue;
        }
        let document = scanner.at;
        bytes.clear();
        let outcome = message(&mut scanner, REQUEST, &mut bytes, DEPTH);
        take(recorder, &bytes, start + document as u64)?;
        std::mem::take(&mut scanner.repairs).report(recorder.anomalies(), start + document as u64);
        if let Err(stop) = outcome {
            // The line after a cut one may have been taken for part of it.
            let next =
                memchr::memmem::find(&text[document..], b"\n{").map(|distance| document + distance);
            let is_cut = stop == Stop::Incomplete && next.is_none();
            recorder.note(
                if is_cut {
                    Oddity::TRUNCATED
                } else {
                    Oddity::MALFORMED_RECORD
                },
                start + scanner.at as u64,
            );
            scanner = Scanner::new(text, next.unwrap_or(text.len()));
        }
    }
    Ok(())
}

fn message(scanner: &mut Scanner, fields: Fields, out: &mut Vec<u8>, depth: u32) -> Scan<()> {
    let depth = depth.checked_sub(1).ok_or(Stop::Malformed)?;
    scanner.expect(b'{')?;
    let mut has_more = !scanner.accept(b'}')?;
    while has_more {
        match find(fields, scanner.key()?.raw) {
            Some((_, number, kind)) if scanner.accept(b'[')? => {
                let mut has_more = !scanner.accept(b']')?;
                while has_more {
                    value(scanner, *number, kind, out, depth)?;
                    has_more = scanner.has_next_element()?;
                }
            }
            Some((_, number, kind)) => value(scanner, *number, kind, out, depth)?,
            None => drop(scanner.scalar()?),
        }
        has_more = scanner.has_next_member()?;
    }
    Ok(())
}

#[inline]
fn value(
    scanner: &mut Scanner,
    number: u32,
    kind: &Type,
    out: &mut Vec<u8>,
    depth: u32,
) -> Scan<()> {
    let tag = |wire_type: u8| (number as u8) << 3 | wire_type;
    let first = scanner.peek()?;
    if let (Message(fields), b'{') = (kind, first) {
        // The length takes four bytes whatever it is, so that it can be written afterwards.
        out.extend([tag(2), 0, 0, 0, 0]);
        let start = out.len();
        let outcome = message(scanner, fields, out, depth);
        let length = out.len() - start;
        let is_container =
            std::ptr::eq(*fields, &RESOURCE_ITEMS) || std::ptr::eq(*fields, &SCOPE_ITEMS);
        if length >= 1 << 28 || (outcome.is_err() && !is_container) {
            out.truncate(start - 5);
            return outcome.and(Err(Stop::Malformed));
        }
        let septets = [0, 7, 14, 21]
            .map(|shift| (length >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 });
        out[start - 4..start].copy_from_slice(&septets);
        return outcome;
    }
    let text = scanner.scalar()?.decode(&mut scanner.repairs);
    let integer = || decimal(&text, 0).map(i64::cast_unsigned);
    let bits = match kind {
        _ if first == b'n' => return Ok(()),
        Message(_) => return Err(Stop::Malformed),
        Text | Id | Base64 => None,
        Integer => integer(),
        // No time has these bits, so the item is counted as having an invalid one.
        Fixed => integer().or(Some(u64::MAX)),
        Double => parse_float(&text).map(f64::to_bits),
        Variant(names) => integer().or_else(|| {
            let place = names
                .iter()
                .position(|name| text.ends_with(name.as_bytes()));
            Some(place.map_or(0, |place| place as u64 + 1))
        }),
    };
    match (kind, bits) {
        (Fixed | Double, Some(bits)) => {
            out.push(tag(1));
            out.extend(bits.to_le_bytes());
        }
        (_, Some(bits)) => {
            out.push(tag(0));
            write_varint(bits, out);
        }
        (Id, None) => write_bytes(tag(2), &id(&text), out),
        (Base64, None) => write_bytes(
            tag(2),
            STANDARD.decode(&text).as_deref().unwrap_or(&text),
            out,
        ),
        (Text, None) => write_bytes(tag(2), &text, out),
        // What is no number after all becomes a `stringValue`, which other messages pass over.
        (_, None) => write_bytes(1 << 3 | 2, &text, out),
    }
    Ok(())
}

#[inline]
fn write_bytes(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn id(text: &[u8]) -> Vec<u8> {
    let pairs = text.chunks(2).map(|pair| Some(hexadecimal(pair)? as u8));
    pairs
        .collect::<Option<_>>()
        .or_else(|| STANDARD.decode(text).ok())
        .unwrap_or_else(|| text.into())
}
