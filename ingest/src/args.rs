//! Writes a record's `args` as compact JSON.

use crate::json::write_string;
use crate::text::hexadecimal_digits;

/// An object being written. Commas look after themselves.
#[derive(Default)]
pub struct Args(Vec<u8>);

impl Args {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The object, or nothing if it has no members. [Clear](Self::clear) before writing on.
    #[inline]
    pub fn finish(&mut self) -> &[u8] {
        if !self.0.is_empty() {
            self.0.push(b'}');
        }
        &self.0
    }

    /// The bytes so far.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Takes back what was written since the [size](Self::size) was `size`.
    pub fn rewind(&mut self, size: usize) {
        self.0.truncate(size);
    }

    /// Starts a member. Its value must follow.
    #[inline]
    pub fn key(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.text(key);
        self.0.push(b':');
        self
    }

    /// Where the next key or value goes.
    #[inline]
    pub(crate) fn next(&mut self) -> &mut Vec<u8> {
        match self.0.last() {
            None => self.0.push(b'{'),
            Some(b'{' | b'[' | b':') => {}
            Some(_) => self.0.push(b','),
        }
        &mut self.0
    }

    /// Valid JSON, or a bracket that opens a value.
    #[inline]
    pub fn raw(&mut self, json: impl AsRef<[u8]>) {
        self.next().extend_from_slice(json.as_ref());
    }

    pub fn close(&mut self, bracket: u8) {
        self.0.push(bracket);
    }

    /// Bytes that are not UTF-8 become U+FFFD.
    #[inline]
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        let (text, out) = (text.as_ref(), self.next());
        let is_special = |byte: u8| ((byte as i8) < b' ' as i8) | (byte == b'"') | (byte == b'\\');
        if text.iter().fold(false, |any, &byte| any | is_special(byte)) {
            return write_string(&String::from_utf8_lossy(text), out);
        }
        out.reserve(text.len() + 3);
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.raw(itoa::Buffer::new().format(value));
    }

    pub(crate) fn hexadecimal(&mut self, bytes: &[u8]) {
        let out = self.next();
        out.push(b'"');
        out.extend(hexadecimal_digits(bytes));
        out.push(b'"');
    }

    pub fn boolean(&mut self, value: bool) {
        self.raw(if value { "true" } else { "false" });
    }

    /// What JSON has no number for becomes a string that SQL casts back.
    pub fn float(&mut self, value: impl Into<f64> + serde::Serialize + Copy) {
        match value.into() {
            f64::INFINITY => self.text("Infinity"),
            f64::NEG_INFINITY => self.text("-Infinity"),
            wide if wide.is_nan() => self.text("NaN"),
            _ => serde_json::to_writer(self.next(), &value).expect("writing to memory cannot fail"),
        }
    }
}
