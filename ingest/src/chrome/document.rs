//! Follows the structure around the records, one chunk after another.
//!
//! Records stand in an object's `traceEvents`, in a bare array that need not be closed, or one
//! after another with nothing around them. Several documents may follow each other. After text
//! that is not JSON, reading resumes at the next record.

use super::legend::ChromeLegend;
use super::phases::Parser;
use super::record::{expect_event, is_at_sample};
use crate::anomaly::Oddity;
use crate::error::{Error, Result, check_size};
use crate::json::{Scan, Scanner, Skipper, Stop};

/// A longer member beside `traceEvents` is skipped as it passes, unread.
const MEMBER_BYTES: usize = 1 << 20;

/// Without a `traceEvents` to vouch for it, a source must show a record this early.
const FIRST_RECORD_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
enum Place {
    BetweenDocuments,
    BetweenMembers,
    InLongMember(Skipper),
    BetweenRecords,
    /// After malformed text.
    Lost,
}

/// What holds the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holder {
    Nothing,
    BareArray,
    TraceEvents,
    /// The member `samples`, whose records are stack samples with no phase.
    Samples,
}

pub struct Document {
    place: Place,
    holder: Holder,
    is_after_comma: bool,
    has_trace_events: bool,
    has_been_lost: bool,
    /// The start of something that the chunks so far do not complete.
    pending: Vec<u8>,
    /// Waiting until `pending` has doubled keeps a long record from being scanned over and over.
    retry_at: usize,
    record_limit: usize,
    /// A live source may start within a record, and each record is wanted as soon as it is whole.
    is_live: bool,
    legend: ChromeLegend,
}

/// Some text and where it starts in the source.
#[derive(Clone, Copy)]
struct Piece<'a> {
    text: &'a [u8],
    position: u64,
}

impl Document {
    pub fn new(record_limit: usize, keep_environment: bool, is_live: bool) -> Self {
        Self {
            place: Place::BetweenDocuments,
            holder: Holder::Nothing,
            is_after_comma: false,
            has_trace_events: false,
            has_been_lost: false,
            pending: Vec::new(),
            retry_at: 0,
            record_limit,
            is_live,
            legend: ChromeLegend::new(keep_environment),
        }
    }

    pub fn into_legend(self) -> ChromeLegend {
        self.legend
    }

    /// Reads the next chunk, of which `parser` has taken the first `parsed` bytes for records.
    pub fn read(
        &mut self,
        parser: &mut Parser,
        chunk: &[u8],
        position: u64,
        mut parsed: usize,
        is_last: bool,
    ) -> Result<()> {
        let end = position + chunk.len() as u64;
        if parsed > 0 {
            if matches!(self.place, Place::BetweenRecords)
                && self.holder != Holder::Samples
                && self.pending.is_empty()
            {
                self.is_after_comma = false;
            } else {
                parser.discard();
                parsed = 0;
            }
        }
        let mut pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            let done = self.advance(
                parser,
                Piece {
                    text: chunk,
                    position,
                },
                parsed,
            )?;
            pending.extend_from_slice(&chunk[done..]);
            self.retry_at = 2 * pending.len();
        } else {
            pending.extend_from_slice(chunk);
            if is_last || self.is_live || pending.len() >= self.retry_at.min(self.record_limit) {
                let position = end - pending.len() as u64;
                let done = self.advance(
                    parser,
                    Piece {
                        text: &pending,
                        position,
                    },
                    0,
                )?;
                pending.drain(..done);
                self.retry_at = 2 * pending.len();
            }
        }
        self.legend.hints.add(std::mem::take(&mut parser.hints));
        let pending_position = end - pending.len() as u64;
        let is_in_object = matches!(self.place, Place::BetweenMembers | Place::InLongMember(_));
        if is_last || (pending_position > FIRST_RECORD_BYTES && !is_in_object) {
            self.require_trace(end)?;
        }
        check_size(
            "a record takes",
            pending.len(),
            self.record_limit,
            pending_position,
        )?;
        let is_in_member = matches!(self.place, Place::BetweenRecords)
            && matches!(self.holder, Holder::TraceEvents | Holder::Samples);
        if is_last && (is_in_object || is_in_member || !pending.is_empty()) {
            parser
                .collector
                .anomalies()
                .note(Oddity::TRUNCATED, pending_position);
        }
        self.pending = pending;
        // Until then it may be no trace, and is to make no feed.
        if is_last || self.legend.hints.has_events {
            parser.collector.publish(&self.legend, pending_position)?;
        }
        Ok(())
    }

    fn require_trace(&self, length: u64) -> Result<()> {
        if self.legend.hints.has_events || (self.has_trace_events && !self.has_been_lost) {
            return Ok(());
        }
        let keys: Vec<_> = self
            .legend
            .properties
            .keys()
            .take(5)
            .map(|key| format!("{:.40}", format!("{key:?}")))
            .collect();
        Err(Error::not_a_trace(match self.holder {
            _ if length == 0 => "it is empty".into(),
            Holder::BareArray | Holder::TraceEvents => {
                "its array holds no trace events (objects with a \"ph\")".into()
            }
            _ if keys.is_empty() => "it holds no trace events".into(),
            _ => format!(
                "it is JSON with {} but no \"traceEvents\" array",
                keys.join(", ")
            ),
        }))
    }

    /// Reads on from `at`, and returns where something incomplete starts.
    fn advance(&mut self, parser: &mut Parser, piece: Piece, at: usize) -> Result<usize> {
        let mut scanner = Scanner::new(piece.text, at);
        loop {
            if !matches!(self.place, Place::InLongMember(_)) && scanner.peek().is_err() {
                return Ok(scanner.at);
            }
            let start = scanner.at;
            let position = piece.position + start as u64;
            let outcome = match self.place {
                Place::BetweenDocuments => self.open(&mut scanner, piece),
                Place::BetweenMembers => self.member(parser, &mut scanner, piece),
                Place::BetweenRecords => self.record(parser, &mut scanner, piece),
                Place::InLongMember(ref mut skipper) => {
                    match skipper.find_end(&piece.text[start..]) {
                        None => return Ok(piece.text.len()),
                        Some(length) => {
                            (self.place, scanner.at) = (Place::BetweenMembers, start + length);
                            Ok(())
                        }
                    }
                }
                Place::Lost => self.resume(&mut scanner, piece),
            };
            match outcome {
                Ok(()) => std::mem::take(&mut scanner.repairs)
                    .report(parser.collector.anomalies(), position),
                Err(Stop::Incomplete) => return Ok(start),
                Err(Stop::Malformed) => {
                    if matches!(self.place, Place::BetweenDocuments)
                        && self.holder == Holder::Nothing
                    {
                        self.legend.hints.has_events |= parser.hints.has_events;
                        if !(self.legend.hints.has_events || self.is_live)
                            && self.legend.properties.keys().next().is_none()
                        {
                            return Err(unknown_start(&piece.text[start..]));
                        }
                    }
                    parser
                        .collector
                        .anomalies()
                        .note(Oddity::MALFORMED_RECORD, position);
                    (self.place, self.has_been_lost) = (Place::Lost, true);
                    scanner = Scanner::new(piece.text, start + 1);
                }
            }
        }
    }

    fn open(&mut self, scanner: &mut Scanner, piece: Piece) -> Scan<()> {
        self.is_after_comma = false;
        if scanner.accept(b'[')? {
            (self.place, self.holder) = (Place::BetweenRecords, Holder::BareArray);
            return Ok(());
        }
        let start = scanner.at;
        let near = &piece.text[..piece.text.len().min(start + MEMBER_BYTES)];
        match expect_event(&mut Scanner::new(near, start)) {
            Ok(()) => (self.place, self.holder) = (Place::BetweenRecords, Holder::Nothing),
            Err(Stop::Incomplete) if near.len() < start + MEMBER_BYTES => {
                return Err(Stop::Incomplete);
            }
            Err(_) => {
                scanner.expect(b'{')?;
                self.place = Place::BetweenMembers;
            }
        }
        Ok(())
    }

    /// Takes a comma or `bracket` if one is next, and says whether it did.
    fn punctuation(
        &mut self,
        parser: &mut Parser,
        scanner: &mut Scanner,
        piece: Piece,
        (bracket, outside): (u8, Place),
    ) -> Scan<bool> {
        let is_comma = scanner.accept(b',')?;
        let closes = !is_comma && scanner.accept(bracket)?;
        if closes {
            if self.is_after_comma {
                let position = piece.position + scanner.at as u64 - 1;
                parser
                    .collector
                    .anomalies()
                    .note(Oddity::TRAILING_COMMA, position);
            }
            self.place = outside;
        }
        self.is_after_comma = is_comma;
        Ok(is_comma || closes)
    }

    fn member(&mut self, parser: &mut Parser, scanner: &mut Scanner, piece: Piece) -> Scan<()> {
        if self.punctuation(parser, scanner, piece, (b'}', Place::BetweenDocuments))? {
            return Ok(());
        }
        let position = piece.position + scanner.at as u64;
        let key = scanner.key()?;
        let mut inside = *scanner;
        if inside.accept(b'[')?
            && (key.raw == b"traceEvents" || (key.raw == b"samples" && is_at_sample(inside)?))
        {
            self.holder = if key.raw == b"samples" {
                Holder::Samples
            } else {
                Holder::TraceEvents
            };
            (self.place, self.has_trace_events, *scanner) = (Place::BetweenRecords, true, inside);
            return Ok(());
        }
        let limit = if key.raw == b"stackFrames" {
            (self.record_limit / 2).max(MEMBER_BYTES)
        } else {
            MEMBER_BYTES
        };
        let limit = scanner.at + limit.min(self.record_limit / 2);
        let mut near = Scanner::new(&piece.text[..piece.text.len().min(limit)], scanner.at);
        let mut compact = Vec::new();
        let value = match near.copy_value(&mut compact) {
            Ok(()) => {
                (scanner.at, scanner.repairs) = (near.at, near.repairs);
                Some(&compact[..])
            }
            Err(Stop::Incomplete) if piece.text.len() < limit => return Err(Stop::Incomplete),
            Err(stop) => {
                if stop == Stop::Malformed {
                    parser
                        .collector
                        .anomalies()
                        .note(Oddity::MALFORMED_RECORD, position);
                }
                self.place = Place::InLongMember(Skipper::default());
                None
            }
        };
        match (key.raw, value) {
            (b"stackFrames", Some(frames)) => self.legend.add_frames(frames),
            (b"systemTraceEvents" | b"samples", Some(b"\"\"" | b"[]" | b"null")) => {}
            (b"stackFrames" | b"systemTraceEvents" | b"samples", _) => {
                parser
                    .collector
                    .anomalies()
                    .note(Oddity::UNSUPPORTED, position);
            }
            _ => self.legend.properties.add(key.to_text(), value),
        }
        Ok(())
    }

    fn record(&mut self, parser: &mut Parser, scanner: &mut Scanner, piece: Piece) -> Scan<()> {
        let outside = match self.holder {
            Holder::Nothing | Holder::BareArray => Place::BetweenDocuments,
            Holder::TraceEvents | Holder::Samples => Place::BetweenMembers,
        };
        if self.punctuation(parser, scanner, piece, (b']', outside))? {
            return Ok(());
        }
        let implied_phase = (self.holder == Holder::Samples).then_some(b'P');
        let (end, stop) = parser.records(piece.text, scanner.at, piece.position, implied_phase);
        if end == scanner.at {
            return Err(stop);
        }
        scanner.at = end;
        Ok(())
    }

    fn resume(&mut self, scanner: &mut Scanner, piece: Piece) -> Scan<()> {
        let rest = &piece.text[scanner.at..];
        match memchr::memchr(b'{', rest) {
            Some(0) => match expect_event(&mut scanner.clone()) {
                Ok(()) => self.place = Place::BetweenRecords,
                Err(Stop::Malformed) => scanner.at += 1,
                Err(Stop::Incomplete) => return Err(Stop::Incomplete),
            },
            distance => scanner.at += distance.unwrap_or(rest.len()),
        }
        Ok(())
    }
}

fn unknown_start(text: &[u8]) -> Error {
    let start = text[..text.len().min(16)].escape_ascii();
    Error::not_a_trace(format!(
        "it starts with \"{start}\", as no known format does"
    ))
}
