//! The big-endian primitives of a chunk's body. Each read gives `None` if the body is too short.

use std::borrow::Cow;

pub struct Body<'a> {
    rest: &'a [u8],
    /// Where the rest starts in the source.
    pub position: u64,
    /// Whether some string was neither UTF-8 nor CESU-8.
    pub has_invalid_text: bool,
}

impl<'a> Body<'a> {
    pub fn new(rest: &'a [u8], position: u64) -> Self {
        Self {
            rest,
            position,
            has_invalid_text: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        let bytes = self.rest.split_off(..count)?;
        self.position += count as u64;
        Some(bytes)
    }

    #[inline]
    pub fn int(&mut self) -> Option<i32> {
        Some(i32::from_be_bytes(*self.bytes(4)?.first_chunk()?))
    }

    #[inline]
    pub fn long(&mut self) -> Option<i64> {
        Some(i64::from_be_bytes(*self.bytes(8)?.first_chunk()?))
    }

    #[inline]
    pub fn double(&mut self) -> Option<f64> {
        Some(f64::from_bits(self.long()? as u64))
    }

    pub fn count(&mut self) -> Option<usize> {
        self.int()?.try_into().ok()
    }

    pub fn text(&mut self) -> Option<Cow<'a, str>> {
        let length = self.count()?;
        let bytes = self.bytes(length)?;
        Some(str::from_utf8(bytes).map_or_else(|_| self.join_surrogates(bytes).into(), Cow::from))
    }

    /// Java writes a character above U+FFFF as two surrogates of three bytes each.
    #[cold]
    fn join_surrogates(&mut self, mut bytes: &[u8]) -> String {
        let mut joined = Vec::with_capacity(bytes.len());
        loop {
            bytes = match *bytes {
                [
                    0xed,
                    a @ 0xa0..=0xaf,
                    b @ 0x80..=0xbf,
                    0xed,
                    c @ 0xb0..=0xbf,
                    d @ 0x80..=0xbf,
                    ref rest @ ..,
                ] => {
                    let ten_bits =
                        |high: u8, low: u8| u32::from(high & 0x0f) << 6 | u32::from(low & 0x3f);
                    let code = 0x10000 + (ten_bits(a, b) << 10 | ten_bits(c, d));
                    let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                    joined.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    rest
                }
                [byte, ref rest @ ..] => {
                    joined.push(byte);
                    rest
                }
                [] => break,
            };
        }
        let text = String::from_utf8_lossy(&joined);
        self.has_invalid_text |= matches!(text, Cow::Owned(_));
        text.into_owned()
    }
}
