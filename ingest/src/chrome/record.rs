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
    /// Numbers that identify a short pid and tid.
    pub short_pid: u64,
    pub short_tid: u64,
    pub ts: Time,
    pub dur: Time,
    pub id: &'a [u8],
    /// Whether the id means something only within its process.
    pub is_local: bool,
    pub scope: &'a [u8],
    pub bind_id: &'a [u8],
    pub stack_frame: &'a [u8],
    /// What `tine export` adds, as it is written.
    pub note: &'a [u8],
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
            match key(scanner)? {
                Key::Phase => {
                    scanner.peek()?;
                    self.phase = match scanner.letter() {
                        None => match *scanner.scalar()?.raw {
                            [phase] if !phase.is_ascii_digit() => Some(phase),
                            _ => None,
                        },
                        letter => letter,
                    }
                }
                Key::Name => self.name = scanner.scalar()?,
                Key::Category => self.category = scanner.scalar()?,
                Key::Pid => (self.pid, self.short_pid) = scanner.short_identifier()?,
                Key::Tid => (self.tid, self.short_tid) = scanner.short_identifier()?,
                Key::Ts => self.ts = time(scanner)?,
                Key::Dur => self.dur = time(scanner)?,
                Key::Args => {
                    args.clear();
                    if !scanner.accept_exactly(b"{}") {
                        scanner.copy_value(args)?;
                    }
                    if matches!(&args[..], b"{}" | b"null") {
                        args.clear();
                    }
                }
                Key::Other(b"id2") if scanner.peek()? == b'{' => {
                    scanner.at += 1;
                    let mut has_more = !scanner.accept(b'}')?;
                    while has_more {
                        self.is_local = scanner.key()?.raw == b"local";
                        self.id = scanner.identifier()?.raw;
                        has_more = scanner.has_next_member()?;
                    }
                }
                Key::Other(b"tine") => self.note = scanner.raw_value()?,
                // This is no record but the object around them.
                Key::Other(b"traceEvents") => return Err(Stop::Malformed),
                Key::Other(key) => self.set_rare(key, scanner.identifier()?.raw),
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

enum Key<'a> {
    Phase,
    Name,
    Category,
    Pid,
    Tid,
    Ts,
    Dur,
    Args,
    Other(&'a [u8]),
}

/// Looks for the usual keys before scanning for one: a producer writes them in the same order
/// every time, so the processor runs ahead through these branches.
#[inline(always)]
fn key<'a>(scanner: &mut Scanner<'a>) -> Scan<Key<'a>> {
    macro_rules! one_of {
        ($($quoted:literal $bare:literal => $key:ident,)*) => {{
            $(if scanner.accept_exactly($quoted) {
                return Ok(Key::$key);
            })*
            Ok(match scanner.key()?.raw {
                $($bare => Key::$key,)*
                other => Key::Other(other),
            })
        }};
    }
    one_of! {
        b"\"ph\":" b"ph" => Phase,
        b"\"name\":" b"name" => Name,
        b"\"pid\":" b"pid" => Pid,
        b"\"tid\":" b"tid" => Tid,
        b"\"ts\":" b"ts" => Ts,
        b"\"dur\":" b"dur" => Dur,
        b"\"cat\":" b"cat" => Category,
        b"\"args\":" b"args" => Args,
    }
}

#[inline(always)]
fn time(scanner: &mut Scanner) -> Scan<Time> {
    Ok(scanner
        .microseconds()?
        .map_or(Time::Invalid, Time::Nanoseconds))
}

fn read<'a>(scanner: &mut Scanner<'a>) -> Scan<Record<'a>> {
    let mut record = Record::default();
    record.parse(scanner, &mut Vec::new())?;
    Ok(record)
}

/// Reads an object, and succeeds only if it is a record with a phase.
pub fn expect_event(scanner: &mut Scanner) -> Scan<()> {
    read(scanner)?.phase.map(drop).ok_or(Stop::Malformed)
}

/// Whether a record with a stack comes next. Much JSON that is no trace has `samples` too.
pub fn is_at_sample(mut scanner: Scanner) -> Scan<bool> {
    match read(&mut scanner) {
        Err(Stop::Malformed) => Ok(false),
        record => Ok(!record?.stack_frame.is_empty()),
    }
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
