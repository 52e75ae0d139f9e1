//! Cuts text into pieces of whole lines, and pieces into lines.

use crate::builder::FeedBuilder;
use crate::error::{Result, check_size};
use crate::input::Input;
use crate::json::Skipper;

pub struct Pieces<'a, 'b> {
    input: &'a mut Input<'b>,
    size: usize,
    limit: usize,
    carried: Vec<u8>,
}

impl<'a, 'b> Pieces<'a, 'b> {
    pub fn new(input: &'a mut Input<'b>, builder: &FeedBuilder) -> Self {
        let budget = builder.budget();
        Self {
            input,
            size: budget.chunk,
            limit: budget.record,
            carried: Vec::new(),
        }
    }

    /// The next lines, and their position.
    pub fn lines(&mut self) -> Result<Option<(Vec<u8>, u64)>> {
        self.cut_by(|text| memchr::memrchr2(b'\n', b'\r', text).map(|end| end + 1))
    }

    /// The next JSON objects, where [`has_object_lines`] says how they stand.
    pub fn objects(&mut self, has_lines: bool) -> Result<Option<(Vec<u8>, u64)>> {
        match has_lines {
            true => self.lines(),
            false => self.cut_by(|text| Some(Skipper::objects(text).last()?.end)),
        }
    }

    /// `last_end` says where the last whole record of some text ends.
    pub fn cut_by(
        &mut self,
        last_end: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<(Vec<u8>, u64)>> {
        let mut text = std::mem::take(&mut self.carried);
        let position = self.input.position() - text.len() as u64;
        while self
            .input
            .append_some(self.size.max(text.len()), &mut text)?
        {
            if let Some(end) = last_end(&text) {
                self.carried = text.split_off(end);
                break;
            }
            check_size("a record takes", text.len(), self.limit, position)?;
        }
        Ok((!text.is_empty()).then_some((text, position)))
    }
}

/// Each line that is not empty, without its end, and its offset in `text`.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], u64)> {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.filter_map(move |end| {
        let start = std::mem::replace(&mut start, end + 1);
        (start < end).then(|| (&text[start..end], start as u64))
    })
}

/// Whether a line of `text` is the last and has no end, so that it may have been cut.
pub fn is_open_ended(text: &[u8], line: &[u8]) -> bool {
    text.as_ptr_range().end == line.as_ptr_range().end
}

/// Whether JSON has an object to a line, as far as the first shows, and not an array of them.
/// Lines are quicker to find, and a broken one spoils no other.
pub fn has_object_lines(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let is_whole = |end: usize| Skipper::objects(&head[..end]).next().is_some();
    head.starts_with(b"{") && memchr::memchr2(b'\n', b'\r', head).is_none_or(is_whole)
}
