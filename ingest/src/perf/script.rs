//! Reads the text of `perf script`.
//!
//! A record is `TASK PID/TID [CPU] SECONDS: PERIOD EVENT: REST`, where all but the task and one id
//! may be absent, and then a line for each frame. A task's name may hold spaces and numbers, so
//! the line is read outwards from its first colon that fits.

use super::{kind_with_fields, stack_kind, switch, tracepoint};
use crate::Options;
use crate::anomaly::Oddity;
use crate::builder::{Change, FeedBuilder, Head, Legend};
use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::kernel::fields::Fields;
use crate::kernel::{Context, Kernel};
use crate::lines::{Pieces, is_open_ended, lines};
use crate::recorder::{MAX_FRAMES, Recorder};
use crate::text::{
    contains, decimal, first_word, hexadecimal, integer, is_json, last_word, rsplit, split,
};

const HEADER_BYTES: usize = 120;

pub fn recognises(head: &[u8]) -> bool {
    let early: Vec<_> = lines(head)
        .map(|line| line.0)
        .filter(|line| !line.starts_with(b"#"))
        .take(20)
        .collect();
    let is_record = |(index, line): (usize, &&[u8])| {
        let has_frame = || early.get(index + 1).is_some_and(|next| is_frame(next));
        Header::parse(line).is_some_and(|header| header.has_time || has_frame())
    };
    !is_json(head) && early.iter().enumerate().any(is_record)
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    if !recognises(input.head()) {
        return Err(Error::not_a_trace(
            "none of its first lines is a record of perf script",
        ));
    }
    let mut script = Script {
        recorder: Recorder::with_directory(builder, Directory::of_linux()),
        kernel: Kernel::default(),
        sample: None,
        kind: Vec::new(),
        frames: Vec::new(),
        is_tracepoint: false,
    };
    let mut pieces = Pieces::new(input, builder);
    while let Some((text, start)) = pieces.lines()? {
        let mut fields = Fields::default();
        for (line, offset) in lines(&text) {
            if script.line(line, &mut fields, start + offset).is_none() {
                let oddity = if is_open_ended(&text, line) {
                    Oddity::TRUNCATED
                } else {
                    Oddity::MALFORMED_RECORD
                };
                script.recorder.note(oddity, start + offset);
            }
        }
        script.recorder.pace(start + text.len() as u64)?;
    }
    script.end_sample();
    script.recorder.finish()
}

struct Script<'a> {
    recorder: Recorder<'a>,
    kernel: Kernel,
    /// The record whose frames are passing.
    sample: Option<Head>,
    kind: Vec<u8>,
    frames: Vec<u32>,
    is_tracepoint: bool,
}

impl Script<'_> {
    #[inline]
    fn line<'a>(&mut self, line: &'a [u8], fields: &mut Fields<'a>, position: u64) -> Option<()> {
        let header = if line[0] == b'\t' {
            None
        } else {
            Header::parse(line)
        };
        match (header, line.trim_ascii()) {
            (_, [] | [b'#', ..]) => {}
            (Some(header), _) => return self.record(header, fields, position),
            _ if self.sample.is_some() && is_frame(line) => self.frame(line),
            // With -F+srcline, a frame's file and line follow it.
            (_, text) if line[0] == b' ' && !self.frames.is_empty() && !text.contains(&b' ') => {}
            _ => return None,
        }
        Some(())
    }

    fn record<'a>(
        &mut self,
        header: Header<'a>,
        fields: &mut Fields<'a>,
        position: u64,
    ) -> Option<()> {
        self.end_sample();
        let (recorder, at) = (
            &mut self.recorder,
            Context {
                position,
                ..header.at
            },
        );
        let task = if header.task.starts_with(b":") || at.tid <= 0 {
            &[]
        } else {
            header.task
        };
        recorder.directory.name_thread(at.tid, task, header.pid);
        if let Some(record) = header.event.strip_prefix(b"PERF_RECORD_") {
            if record.starts_with(b"SWITCH") {
                switch(
                    recorder,
                    at,
                    header.rest.starts_with(b"OUT"),
                    contains(header.rest, "preempt"),
                );
            } else if record.starts_with(b"EXIT") {
                at.change(recorder, at.tid, Change::Vanish);
            } else if record.starts_with(b"LOST") {
                recorder.note(Oddity::LOST_EVENTS, position);
            }
            return Some(());
        }
        let mut kind = stack_kind(header.event);
        let tracepoint = tracepoint(header.event);
        self.is_tracepoint = tracepoint.is_some();
        if let Some(name) = tracepoint {
            fields.parse(name, header.rest);
            self.kernel.tracepoint(recorder, at, name, fields)?;
            kind = kind_with_fields(kind, fields);
        }
        kind.clone_into(&mut self.kind);
        self.sample = Some(at.head(recorder));
        if !self.is_tracepoint && hexadecimal(first_word(header.rest).0).is_some() {
            self.frame(header.rest);
        }
        Some(())
    }

    /// `ADDRESS FUNCTION+OFFSET (FILE)`, of which the function and the file may hold anything.
    #[inline]
    fn frame(&mut self, line: &[u8]) {
        let text = first_word(line).1.trim_ascii_end();
        let mut depth = 0;
        let opens_file = |&byte: &u8| {
            depth += i32::from(byte == b')') - i32::from(byte == b'(');
            depth == 0
        };
        let (function, file) = match text.split_at(text.iter().rposition(opens_file).unwrap_or(0)) {
            ([function @ .., b' '] | function @ [], [b'(', file @ .., b')']) => (function, file),
            _ => (text, &[][..]),
        };
        let function = match rsplit(function, b'+') {
            Some((function, [b'0', b'x', ..])) => function,
            _ => function,
        };
        let directory = &mut self.recorder.directory;
        if self.frames.len() <= MAX_FRAMES {
            self.frames.push(match function {
                b"" | b"[unknown]" => directory.unnamed_frame(file),
                _ => directory.frame(function),
            });
        }
    }

    fn end_sample(&mut self) {
        if let Some(head) = self
            .sample
            .take()
            .filter(|_| !(self.is_tracepoint && self.frames.is_empty()))
        {
            self.recorder.stack(head, &self.kind, 1, &self.frames);
        }
        self.frames.clear();
    }
}

#[inline]
fn is_frame(line: &[u8]) -> bool {
    let address = first_word(line).0;
    line[0].is_ascii_whitespace()
        && !address.is_empty()
        && address.iter().all(u8::is_ascii_hexdigit)
}

struct Header<'a> {
    task: &'a [u8],
    pid: Option<i64>,
    at: Context,
    has_time: bool,
    event: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Header<'a> {
    #[inline]
    fn parse(line: &'a [u8]) -> Option<Self> {
        let timed = |colon: usize| {
            let (before, time) = last_word(&line[..colon]);
            let ts = decimal(time, 9).filter(|_| time.contains(&b'.'))?;
            Self::around(before, Some(ts), &line[colon + 1..])
        };
        let untimed = || {
            let (before, event) = last_word(line);
            Self::around(before, None, event).filter(|_| event.ends_with(b":"))
        };
        memchr::memchr_iter(b':', &line[..line.len().min(HEADER_BYTES)])
            .find_map(timed)
            .or_else(untimed)
    }

    fn around(before: &'a [u8], ts: Option<i64>, after: &'a [u8]) -> Option<Self> {
        let ((mut task, mut ids), mut cpu) = (last_word(before), None);
        if let [b'[', number @ .., b']'] = ids {
            cpu = u16::try_from(integer(number)?).ok();
            (task, ids) = last_word(task);
        }
        let (pid, tid) = match split(ids, b'/') {
            Some((pid, tid)) => (Some(integer(pid)?), integer(tid)?),
            None => (None, integer(ids)?),
        };
        let (mut event, mut rest) = first_word(after);
        if integer(event).is_some() && first_word(rest).0.ends_with(b":") {
            (event, rest) = first_word(rest);
        } else if !event.ends_with(b":") && !event.starts_with(b"PERF_RECORD_") {
            (event, rest) = (&[], after);
        }
        Some(Self {
            task: task.trim_ascii(),
            pid,
            at: Context {
                ts: ts.unwrap_or(0),
                position: 0,
                cpu,
                tid,
                in_interrupt: false,
            },
            has_time: ts.is_some(),
            event: event.strip_suffix(b":").unwrap_or(event),
            rest,
        })
    }
}
