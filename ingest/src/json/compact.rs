//! Makes valid, compact JSON of a value, and works on the result.

use std::ops::Range;

use foldhash::HashSet;

use super::number::is_number;
use super::{MAX_DEPTH, Repair, Scan, Scanner, Stop, Text, write_string};

/// Copies a value in as few pieces as it can: one, if it is already valid and compact.
struct Copier<'a, 'b> {
    scanner: Scanner<'a>,
    out: &'b mut Vec<u8>,
    copied_to: usize,
}

pub(super) fn copy_value(scanner: &mut Scanner, out: &mut Vec<u8>) -> Scan<()> {
    let mut copier = Copier {
        scanner: *scanner,
        out,
        copied_to: scanner.at,
    };
    let outcome = copier.value();
    *scanner = copier.scanner;
    outcome
}

impl Copier<'_, '_> {
    #[inline(always)]
    fn value(&mut self) -> Scan<()> {
        // One bit for each open bracket, set for an object.
        let (mut objects, mut depth) = (0_u128, 0);
        loop {
            let mut is_first = false;
            match self.peek()? {
                bracket @ (b'{' | b'[') if depth < MAX_DEPTH => {
                    self.scanner.at += 1;
                    (objects, depth) = (objects << 1 | u128::from(bracket == b'{'), depth + 1);
                    is_first = true;
                }
                b'"' => self.string()?,
                _ => self.word()?,
            }
            while depth > 0 && self.closes(if objects & 1 == 1 { b'}' } else { b']' }, is_first)? {
                (objects, depth, is_first) = (objects >> 1, depth - 1, false);
            }
            if depth == 0 {
                self.drop_from(self.scanner.at);
                return Ok(());
            }
            if objects & 1 == 1 {
                self.string()?;
                self.peek()?;
                self.scanner.expect(b':')?;
            }
        }
    }

    /// Moves past a closing bracket, or else to the next element.
    #[inline(always)]
    fn closes(&mut self, bracket: u8, is_first: bool) -> Scan<bool> {
        if self.peek()? != bracket {
            if is_first {
                return Ok(false);
            }
            self.scanner.expect(b',')?;
            if self.peek()? != bracket {
                return Ok(false);
            }
            self.drop_from(self.scanner.at);
            self.out.pop();
            self.scanner.repairs.add(Repair::TrailingComma);
        }
        self.scanner.at += 1;
        Ok(true)
    }

    /// Copies what is due up to `start`, and leaves out what was read since.
    #[inline(always)]
    fn drop_from(&mut self, start: usize) {
        self.out
            .extend_from_slice(&self.scanner.bytes[self.copied_to..start]);
        self.copied_to = self.scanner.at;
    }

    #[inline(always)]
    fn peek(&mut self) -> Scan<u8> {
        let start = self.scanner.at;
        let byte = self.scanner.peek()?;
        if self.scanner.at != start {
            self.drop_from(start);
        }
        Ok(byte)
    }

    #[inline(always)]
    fn string(&mut self) -> Scan<()> {
        let start = self.scanner.at;
        if self.scanner.bytes[start] != b'"' {
            return Err(Stop::Malformed);
        }
        self.scanner.at += 1;
        if let Some(text) = self
            .scanner
            .rest_of_string()?
            .repaired(&mut self.scanner.repairs)
        {
            self.drop_from(start);
            write_string(&String::from_utf8_lossy(&text), self.out);
        }
        Ok(())
    }

    #[inline(always)]
    fn word(&mut self) -> Scan<()> {
        let start = self.scanner.at;
        let word = self.scanner.word()?;
        if !is_number(word) && !matches!(word, b"true" | b"false" | b"null") {
            self.drop_from(start);
            quote_word(word, self.out);
            self.scanner.repairs.add(Repair::BareWord);
        }
        Ok(())
    }
}

/// Infinities and NaNs get the spelling that SQL casts to a number.
#[cold]
fn quote_word(word: &[u8], out: &mut Vec<u8>) {
    let word = String::from_utf8_lossy(word);
    let spelling = match word.to_lowercase().trim_start_matches(['+', '-']) {
        "inf" | "infinity" | "1.#inf" if word.starts_with('-') => "-Infinity",
        "inf" | "infinity" | "1.#inf" => "Infinity",
        "nan" | "nan(ind)" | "1.#qnan" | "1.#ind" => "NaN",
        _ => &word,
    };
    write_string(spelling, out);
}

/// Finds the end of a member's value, in any number of pieces, without checking or keeping it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipper {
    depth: u64,
    in_string: bool,
    after_backslash: bool,
}

impl Skipper {
    /// The whole objects of some that follow each other, whatever stands between them.
    pub fn objects(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let after = |from: usize| {
            let start = from + memchr::memchr(b'{', &text[from..])?;
            let mut at = start;
            loop {
                at += 1 + Self::default().find_end(&text[at + 1..])?;
                if text[at] != b',' {
                    return Some(start..at + 1);
                }
            }
        };
        std::iter::successors(after(0), move |object| after(object.end))
    }

    /// The index of the comma or bracket that follows the value, if it is in this piece.
    #[inline]
    pub fn find_end(&mut self, piece: &[u8]) -> Option<usize> {
        piece.iter().position(|&byte| {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = byte == b'\\',
                b',' | b'}' | b']' if self.depth == 0 => return true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            false
        })
    }
}

/// The keys and values of a valid, compact object. Any other value has none.
pub fn members(object: &[u8]) -> impl Iterator<Item = (Text<'_>, &[u8])> {
    let mut scanner = Scanner::new(
        if object.starts_with(b"{") {
            object
        } else {
            &[]
        },
        0,
    );
    std::iter::from_fn(move || {
        scanner.at += 1;
        let key = scanner.key().ok()?;
        let rest = &object[scanner.at..];
        let length = Skipper::default().find_end(rest)?;
        scanner.at += length;
        Some((key, &rest[..length]))
    })
}

/// The keys of the object that `text`, or an array in it, starts with, as far as it goes.
pub fn leading_keys(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(text, 0);
    let mut is_first = true;
    std::iter::from_fn(move || {
        if !std::mem::take(&mut is_first) {
            scanner.at += Skipper::default().find_end(&text[scanner.at..])?;
            scanner.expect(b',').ok()?;
        } else {
            scanner
                .accept(b'[')
                .and_then(|_| scanner.expect(b'{'))
                .ok()?;
        }
        Some(scanner.key().ok()?.raw)
    })
}

/// Writes the members of two compact objects as one, those of `over` winning.
/// If either is no object, `over` wins whole.
pub fn merge_objects(under: &[u8], over: &[u8], out: &mut Vec<u8>) {
    let Some(winners) = over.strip_prefix(b"{") else {
        return out.extend_from_slice(over);
    };
    let taken: HashSet<_> = members(over).map(|(key, _)| key.raw).collect();
    out.push(b'{');
    for (key, value) in members(under).filter(|(key, _)| !taken.contains(key.raw)) {
        for piece in [b"\"", key.raw, b"\":", value, b","] {
            out.extend_from_slice(piece);
        }
    }
    out.extend_from_slice(winners);
}
