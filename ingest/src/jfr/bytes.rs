//! JFR's primitive values. Every read gives `None` past the end.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub rest: &'a [u8],
}

pub enum Text<'a> {
    Null,
    Inline(Cow<'a, [u8]>),
    /// A key of the pool of strings.
    Pooled(u64),
}

impl<'a> Bytes<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Seven bits to a byte, but for the ninth, which has eight.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        Some(value | u64::from(self.byte()?) << 56)
    }

    /// A number of things that each take at least a byte.
    pub fn count(&mut self) -> Option<usize> {
        usize::try_from(self.number()?)
            .ok()
            .filter(|&count| count <= self.rest.len())
    }

    pub fn text(&mut self) -> Option<Text<'a>> {
        let encoding = self.byte()?;
        let count = match encoding {
            0 => return Some(Text::Null),
            1 => return Some(Text::Inline(Cow::Borrowed(&[]))),
            2 => return Some(Text::Pooled(self.number()?)),
            _ => self.count()?,
        };
        let owned = |text: String| Cow::Owned(text.into_bytes());
        Some(Text::Inline(match encoding {
            3 => Cow::Borrowed(self.take(count)?),
            4 => {
                let units: Option<Vec<_>> =
                    (0..count).map(|_| Some(self.number()? as u16)).collect();
                owned(String::from_utf16_lossy(&units?))
            }
            5 => owned(
                self.take(count)?
                    .iter()
                    .map(|&byte| char::from(byte))
                    .collect(),
            ),
            _ => return None,
        }))
    }

    /// The type and the content of the event that starts here.
    #[inline]
    pub fn event(&mut self) -> Option<(u64, Self)> {
        let mut header = *self;
        let size = usize::try_from(header.number()?).ok()?;
        let mut event = Self {
            rest: self.take(size)?,
        };
        event.number()?;
        Some((event.number()?, event))
    }
}
