//! The text of an export: one record to a line, and times as exact decimals.

use std::io::Write;

use serde::Serialize;
use tine_schema::export::{FeedNote, RecordNote};
use tine_store::FeedEntry;

use crate::Result;

const SECOND: i64 = 1_000_000_000;
/// Viewers read times as doubles, which beyond this many nanoseconds no longer tell each apart.
const EXACT_TIMES: i64 = 1 << 51;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Writer<'a> {
    out: &'a mut (dyn Write + Send),
    text: Vec<u8>,
    /// What times count from.
    base: i64,
    has_records: bool,
}

impl<'a> Writer<'a> {
    pub fn new(feed: &FeedEntry, out: &'a mut (dyn Write + Send)) -> Self {
        let start = feed.shifted_span().unwrap_or_default().0;
        let base = if start > EXACT_TIMES {
            start / SECOND * SECOND
        } else {
            0
        };
        let note = FeedNote {
            type_space: feed.type_space.clone(),
            clock: feed.clock.clone(),
            wall_offset: feed
                .wall_offset
                .and_then(|wall| wall.checked_sub(feed.clock_offset)?.checked_add(base)),
        };
        let mut writer = Self {
            out,
            text: br#"{"displayTimeUnit":"ns""#.into(),
            base,
            has_records: false,
        };
        if base != 0 {
            writer.member("baseTimeNanoseconds", &base);
        }
        writer.member("tine", &note).raw("traceEvents", "[");
        writer
    }

    /// Starts a record, which [`Self::end`] must end.
    pub fn begin(&mut self, phase: &str, name: &str, (pid, tid): (i64, i64)) -> &mut Self {
        if std::mem::replace(&mut self.has_records, true) {
            self.text.push(b',');
        }
        for piece in ["\n{\"ph\":\"", phase, "\""] {
            self.text.extend_from_slice(piece.as_bytes());
        }
        self.member("name", name)
            .member("pid", &pid)
            .member("tid", &tid)
    }

    pub fn raw(&mut self, key: &str, json: &str) -> &mut Self {
        for piece in [",\"", key, "\":", json] {
            self.text.extend_from_slice(piece.as_bytes());
        }
        self
    }

    pub fn member(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.raw(key, "").text, value)
            .expect("writing to memory cannot fail");
        self
    }

    pub fn ts(&mut self, ts: i64) -> &mut Self {
        self.microseconds("ts", ts - self.base)
    }

    pub fn microseconds(&mut self, key: &str, nanoseconds: i64) -> &mut Self {
        let (whole, fraction) = (
            nanoseconds.unsigned_abs() / 1000,
            nanoseconds.unsigned_abs() % 1000,
        );
        let text = &mut self.raw(key, if nanoseconds < 0 { "-" } else { "" }).text;
        serde_json::to_writer(&mut *text, &whole).expect("writing to memory cannot fail");
        if fraction > 0 {
            text.push(b'.');
            text.extend([100, 10, 1].map(|place| b'0' + (fraction / place % 10) as u8));
        }
        self
    }

    pub fn end(
        &mut self,
        category: Option<&str>,
        args: Option<&str>,
        note: &RecordNote,
    ) -> Result<()> {
        if let Some(category) = category {
            self.member("cat", category);
        }
        if let Some(args) = args {
            self.raw("args", args);
        }
        if *note != RecordNote::default() {
            self.member("tine", note);
        }
        self.text.push(b'}');
        if self.text.len() > BUFFER_BYTES {
            self.out.write_all(&self.text)?;
            self.text.clear();
        }
        Ok(())
    }

    pub fn metadata(
        &mut self,
        name: &str,
        thread: (i64, i64),
        args: &impl Serialize,
    ) -> Result<()> {
        self.begin("M", name, thread)
            .member("args", args)
            .end(None, None, &RecordNote::default())
    }

    /// `frames` are each a name and the index of its caller.
    pub fn finish<'b>(
        mut self,
        frames: impl ExactSizeIterator<Item = (&'b str, Option<usize>)>,
    ) -> Result<()> {
        self.text.extend_from_slice(b"\n]");
        let has_frames = frames.len() > 0;
        for (index, (name, parent)) in frames.enumerate() {
            write!(
                self.text,
                "{}\n\"{index}\":{{\"category\":\"\"",
                if index == 0 {
                    ",\"stackFrames\":{"
                } else {
                    ","
                }
            )?;
            if let Some(parent) = parent {
                self.member("parent", &parent.to_string());
            }
            self.member("name", name)
                .end(None, None, &RecordNote::default())?;
        }
        self.text
            .extend_from_slice(if has_frames { b"}}\n" } else { b"}\n" });
        Ok(self.out.write_all(&self.text)?)
    }
}
