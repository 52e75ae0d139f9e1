//! Reads the text of ftrace, `trace-cmd report` and systrace, on all threads at once.
//!
//! A line is `TASK-TID (PID) [CPU] FLAGS SECONDS: EVENT: FIELDS`, where the pid and the flags may
//! be absent. A task's name may hold anything, so the line is read outwards from its `[CPU]`.

use super::fields::Fields;
use super::{Context, Kernel};
use crate::anomaly::Oddity;
use crate::builder::{FeedBuilder, Legend};
use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::lines::{Pieces, is_open_ended, lines};
use crate::recorder::Recorder;
use crate::text::{contains, decimal, first_word, integer, rsplit, split};
use crate::{Options, parallel};

/// A task's name has 15 bytes, so the CPU of a line is well within this many.
const HEADER_BYTES: usize = 160;

pub fn recognises(head: &[u8]) -> bool {
    let is_sign =
        |(line, _): (&[u8], u64)| line.starts_with(b"# tracer: ") || Line::parse(line).is_some();
    is_page(head)
        || (!head.trim_ascii_start().starts_with(b"{") && lines(head).take(100).any(is_sign))
}

/// systrace wraps the text in a viewer.
fn is_page(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"<!") && contains(head, "Android System Trace")
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    if !recognises(input.head()) {
        return Err(Error::not_a_trace(
            "none of its first lines is an ftrace event",
        ));
    }
    if contains(input.head(), "# tracer: function_graph")
        || contains(input.head(), "latency trace v1")
    {
        let help = "print it with the tracer nop and without the option latency-format, or with trace-cmd report";
        return Err(Error::invalid(
            "this layout of ftrace's text is not read",
            help,
        ));
    }
    let is_page = is_page(input.head());
    let mut pieces = Pieces::new(input, builder);
    let read = |recorder: &mut Recorder, text: Vec<u8>, start| {
        let (mut kernel, mut fields) = (Kernel::default(), Fields::default());
        for (line, offset) in lines(&text) {
            let position = start + offset;
            let oddity = match Line::parse(line) {
                Some(event)
                    if event
                        .record(recorder, &mut kernel, &mut fields, position)
                        .is_some() =>
                {
                    continue;
                }
                None if is_page || is_remark(line.trim_ascii()) => continue,
                None if line.starts_with(b"CPU:") && contains(line, "EVENTS") => {
                    Oddity::LOST_EVENTS
                }
                None if line.trim_ascii_start().starts_with(b"=>") => Oddity::UNSUPPORTED,
                _ if is_open_ended(&text, line) => Oddity::TRUNCATED,
                _ => Oddity::MALFORMED_RECORD,
            };
            recorder.note(oddity, position);
        }
        Ok(())
    };
    Ok(Box::new(parallel::read_pieces(
        builder,
        Directory::of_linux(),
        || pieces.lines(),
        read,
    )?))
}

fn is_remark(line: &[u8]) -> bool {
    const STARTS: [&str; 6] = [
        "#",
        "version = ",
        "cpus=",
        "CPU ",
        "TRACE:",
        "capturing trace",
    ];
    line.is_empty()
        || STARTS
            .iter()
            .any(|start| line.starts_with(start.as_bytes()))
}

struct Line<'a> {
    task: &'a [u8],
    pid: Option<i64>,
    at: Context,
    event: &'a [u8],
}

impl<'a> Line<'a> {
    #[inline]
    fn parse(line: &'a [u8]) -> Option<Self> {
        let header = &line[..line.len().min(HEADER_BYTES)];
        memchr::memchr_iter(b'[', header).find_map(|at| Self::around(&line[..at], &line[at + 1..]))
    }

    #[inline]
    fn around(before: &'a [u8], after: &'a [u8]) -> Option<Self> {
        let (cpu, after) = split(after, b']')?;
        let cpu = u16::try_from(integer(cpu)?).ok()?;
        let (mut flags, (mut time, mut event)) = (&[][..], first_word(after));
        if !time.ends_with(b":") {
            (flags, (time, event)) = (time, first_word(event));
        }
        let time = time.strip_suffix(b":")?;
        // The clocks that count, rather than tell the time, print no fraction.
        let ts = decimal(time, if time.contains(&b'.') { 9 } else { 0 })?;
        let (mut before, mut pid) = (before.trim_ascii(), None);
        if let Some(open) = before.strip_suffix(b")") {
            let (rest, number) = rsplit(open, b'(')?;
            (before, pid) = (rest.trim_ascii_end(), integer(number.trim_ascii()));
        }
        let (task, tid) = rsplit(before, b'-')?;
        let in_interrupt = matches!(flags.get(2), Some(b'h' | b'H' | b's' | b'z' | b'Z'));
        let at = Context {
            ts,
            position: 0,
            cpu: Some(cpu),
            tid: integer(tid)?,
            in_interrupt,
        };
        Some(Self {
            task,
            pid,
            at,
            event,
        })
    }

    #[inline]
    fn record(
        &self,
        recorder: &mut Recorder,
        kernel: &mut Kernel,
        fields: &mut Fields<'a>,
        position: u64,
    ) -> Option<()> {
        let at = Context {
            position,
            ..self.at
        };
        // `<...>` and the like stand for a name that the kernel has forgotten.
        let task = if self.task.starts_with(b"<") {
            &[]
        } else {
            self.task
        };
        recorder.directory.name_thread(at.tid, task, self.pid);
        let end = self
            .event
            .iter()
            .position(|byte| matches!(byte, b':' | b' ' | b'('));
        let (name, rest) = self.event.split_at(end.unwrap_or(self.event.len()));
        let text = rest.strip_prefix(b":").unwrap_or(rest).trim_ascii();
        match name {
            b"" => return None,
            b"<stack" | b"<user" => {}
            b"tracing_mark_write" | b"0" => kernel.marker(recorder, at, text),
            // trace-cmd puts the writer's function, or its address, first.
            b"print" | b"bprint" | b"bputs" => match first_word(text) {
                ([.., b':'], text) => kernel.marker(recorder, at, text),
                _ => kernel.marker(recorder, at, text),
            },
            _ => {
                fields.parse(name, text);
                return kernel.tracepoint(recorder, at, name, fields);
            }
        }
        Some(())
    }
}
