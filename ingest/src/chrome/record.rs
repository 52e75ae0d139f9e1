//! The fields of one record, borrowed from its text.

use crate::json::{Scan, Scanner, Stop, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Time {
    #[default]
    Absent,
    Invalid,
    Nanoseconds(i64),
}

#[derive(Default)]
pub struct Record<'a> {
    pub phase: Option<u8>,
    pub name: Text<'a>,
    pub category: Text<'a>,
    pub pid: Text<'a>,
    pub tid: Text<'a>,
    pub ts: Time,
    pub dur: Time,
    pub id: &'a [u8],
    /// Whether the id means something only within its process.
    pub is_local: bool,
    pub scope: &'a [u8],
    pub bind_id: &'a [u8],
    pub stack_frame: &'a [u8],
    pub flow_in: bool,
    pub flow_out: bool,
    pub binds_to_enclosing: bool,
    pub has_members: bool,
}

impl<'a> Record<'a> {
    /// Reads an object into a default record. `args` gets its arguments, or nothing if it has none.
    #[inline(always)]
    pub fn parse(&mut self, scanner: &mut Scanner<'a>, args: &mut Vec<u8>) -> Scan<()> {
        args.clear();
        scanner.expect(b'{')?;
        self.has_members = !scanner.accept(b'}')?;
        let mut has_more = self.has_members;
        while has_more {
            match scanner.key()?.raw {
                b"ph" => {
                    self.phase = match *scanner.scalar()?.raw {
                        [phase] if !phase.is_ascii_digit() => Some(phase),
                        _ => None,
                    }
                }
                b"name" => self.name = scanner.scalar()?,
                b"cat" => self.category = scanner.scalar()?,
                b"pid" => self.pid = scanner.scalar()?,
                b"tid" => self.tid = scanner.scalar()?,
                b"ts" => self.ts = time(scanner)?,
                b"dur" => self.dur = time(scanner)?,
                b"args" => {
                    args.clear();
                    scanner.copy_value(args)?;
                    if matches!(&args[..], b"{}" | b"null") {
                        args.clear();
                    }
                }
                b"id2" if scanner.peek()? == b'{' => {
                    scanner.at += 1;
                    let mut has_more = !scanner.accept(b'}')?;
                    while has_more {
                        self.is_local = scanner.key()?.raw == b"local";
                        self.id = scanner.scalar()?.raw;
                        has_more = scanner.has_next_member()?;
                    }
                }
                // This is no record but the object around them.
                b"traceEvents" => return Err(Stop::Malformed),
                key => self.set_rare(key, scanner.scalar()?.raw),
            }
            has_more = scanner.has_next_member()?;
        }
        Ok(())
    }

    #[inline]
    fn set_rare(&mut self, key: &[u8], value: &'a [u8]) {
        match key {
            b"id" => self.id = value,
            b"scope" => self.scope = value,
            b"bind_id" => self.bind_id = value,
            b"sf" => self.stack_frame = value,
            b"flow_in" => self.flow_in = matches!(value, b"true" | b"1"),
            b"flow_out" => self.flow_out = matches!(value, b"true" | b"1"),
            b"bp" => self.binds_to_enclosing = value == b"e",
            _ => {}
        }
    }
}

#[inline(always)]
fn time(scanner: &mut Scanner) -> Scan<Time> {
    Ok(scanner
        .microseconds()?
        .map_or(Time::Invalid, Time::Nanoseconds))
}

/// Reads an object, and succeeds only if it is a record with a phase.
pub fn expect_event(scanner: &mut Scanner) -> Scan<()> {
    let mut record = Record::default();
    record.parse(scanner, &mut Vec::new())?;
    record.phase.map(drop).ok_or(Stop::Malformed)
}

/// Where the last whole record seems to start. It may really be inside another.
pub fn guess_last_start(text: &[u8]) -> Option<usize> {
    let mut effort_left = 2 * text.len();
    for start in memchr::memrchr_iter(b'{', text).take_while(|&start| start > 0) {
        let mut scanner = Scanner::new(text, start);
        if expect_event(&mut scanner).is_ok() {
            return Some(start);
        }
        effort_left = effort_left.checked_sub(scanner.at - start)?;
    }
    None
}
