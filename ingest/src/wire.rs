//! Protocol buffers, read in place.
//!
//! Generated code would build a tree many times the size of its message, of whatever size the
//! source claims. Here nothing is allocated, and a message that is not needed is not opened.

use crate::builder::FeedBuilder;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::lines::Pieces;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Varint,
    Fixed64,
    Bytes,
    Fixed32,
}

/// A field's value. Read as another kind than it is, it is 0 or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value<'a> {
    pub kind: Kind,
    pub bits: u64,
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    #[inline]
    pub fn int(self) -> i64 {
        self.bits as i64
    }

    pub fn double(self) -> f64 {
        f64::from_bits(self.bits)
    }

    /// The varints of a repeated field, packed or not.
    #[inline]
    pub fn varints(self) -> impl Iterator<Item = u64> + use<'a> {
        let mut packed = self.bytes;
        self.alone()
            .into_iter()
            .chain(std::iter::from_fn(move || varint(&mut packed)))
    }

    /// Likewise, of eight bytes each.
    pub fn words(self) -> impl Iterator<Item = u64> + use<'a> {
        let packed = self.bytes.as_chunks().0.iter();
        self.alone()
            .into_iter()
            .chain(packed.map(|&word| u64::from_le_bytes(word)))
    }

    fn alone(self) -> Option<u64> {
        (self.kind != Kind::Bytes).then_some(self.bits)
    }
}

#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A field's number and its value but for the bytes, whose count is in `bits`.
#[inline(always)]
fn start_of_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let tag = varint(rest)?;
    let (kind, bits) = match tag & 7 {
        0 => (Kind::Varint, varint(rest)?),
        1 => (
            Kind::Fixed64,
            u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?),
        ),
        2 => (Kind::Bytes, varint(rest)?),
        5 => (
            Kind::Fixed32,
            u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into(),
        ),
        _ => return None,
    };
    let number = u32::try_from(tag >> 3).ok().filter(|&number| number > 0)?;
    Some((
        number,
        Value {
            kind,
            bits,
            bytes: &[],
        },
    ))
}

#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let (number, mut value) = start_of_field(rest)?;
    if value.kind == Kind::Bytes {
        value.bytes = rest.split_off(..usize::try_from(std::mem::take(&mut value.bits)).ok()?)?;
    }
    Some((number, value))
}

/// Each field's number and value. A `None` says that the rest is malformed, and is the last.
#[inline(always)]
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Option<(u32, Value<'_>)>> {
    std::iter::from_fn(move || {
        let next = (!message.is_empty()).then(|| field(&mut message))?;
        if next.is_none() {
            message = &[];
        }
        Some(next)
    })
}

/// The fields of a message that may be cut short: the last keeps what there is of its bytes.
pub fn fields_so_far(mut message: &[u8]) -> impl Iterator<Item = (u32, Value<'_>)> {
    std::iter::from_fn(move || {
        let (number, mut value) = start_of_field(&mut message)?;
        if value.kind == Kind::Bytes {
            value.bytes = message.split_off(..value.bits.min(message.len() as u64) as usize)?;
        }
        Some((number, value))
    })
}

/// The last value of each of some fields. One that is absent is 0 or empty.
#[inline]
pub fn pick<const N: usize>(message: &[u8], numbers: [u32; N]) -> Option<[Value<'_>; N]> {
    let mut values = [Value::default(); N];
    for field in fields(message) {
        let (number, value) = field?;
        if let Some(index) = numbers.iter().position(|&wanted| wanted == number) {
            values[index] = value;
        }
    }
    Some(values)
}

/// Each value of one field, as far as the message is well formed.
#[inline]
pub fn repeated(message: &[u8], wanted: u32) -> impl Iterator<Item = Value<'_>> {
    let values = fields(message).flatten();
    values.filter_map(move |(number, value)| (number == wanted).then_some(value))
}

/// Where `part` starts in `whole`, of which it is a slice.
#[inline]
pub fn offset(whole: &[u8], part: &[u8]) -> u64 {
    part.as_ptr().addr().saturating_sub(whole.as_ptr().addr()) as u64
}

/// A source that is one message of any length, with its records in field 1.
pub struct Records<'a, 'b> {
    pieces: Pieces<'a, 'b>,
    limit: usize,
}

/// The tag of field 1 with bytes.
pub const RECORD_TAG: u8 = 0x0a;

/// What starts some bytes.
pub enum Frame<'a> {
    Whole(&'a [u8]),
    /// With the length that it claims, and what there is of it.
    Cut(u64, &'a [u8]),
    Broken,
}

/// Moves past a whole record. Some writers put a length of four bytes before each batch of them.
pub fn frame<'a>(rest: &mut &'a [u8]) -> Frame<'a> {
    let mut inside = match *rest {
        [RECORD_TAG, inside @ ..] | [..RECORD_TAG, _, _, _, RECORD_TAG, inside @ ..] => inside,
        // A recorder that is killed can leave room that it never filled.
        short if short.len() <= 4 || short.iter().all(|&byte| byte == 0) => {
            return Frame::Cut(0, &[]);
        }
        _ => return Frame::Broken,
    };
    let is_short = inside.len() < 10;
    match varint(&mut inside) {
        Some(length) if length <= inside.len() as u64 => {
            let record;
            (record, *rest) = inside.split_at(length as usize);
            Frame::Whole(record)
        }
        Some(length) => Frame::Cut(length, inside),
        None if is_short => Frame::Cut(0, &[]),
        None => Frame::Broken,
    }
}

impl<'a, 'b> Records<'a, 'b> {
    pub fn new(input: &'a mut Input<'b>, builder: &FeedBuilder) -> Self {
        Self {
            pieces: Pieces::new(input, builder),
            limit: builder.budget().record,
        }
    }

    /// The next records, of which only the source's last can be cut, and their position.
    pub fn piece(&mut self) -> Result<Option<(Vec<u8>, u64)>> {
        let limit = self.limit;
        let whole_records = |bytes: &[u8]| {
            let mut rest = bytes;
            loop {
                let end = bytes.len() - rest.len();
                match frame(&mut rest) {
                    Frame::Whole(_) => {}
                    Frame::Cut(length, _) if length <= limit as u64 => return Ok(end),
                    Frame::Cut(..) => {
                        return Err((
                            end,
                            format!(
                                "a record claims more than {limit} bytes, the limit that --memory sets"
                            ),
                        ));
                    }
                    Frame::Broken => return Err((end, "no record starts here".into())),
                }
            }
        };
        let piece = self.pieces.cut_by(|bytes| {
            whole_records(bytes).map_or(Some(bytes.len()), |end| (end > 0).then_some(end))
        })?;
        if let Some((bytes, position)) = &piece
            && let Err((end, problem)) = whole_records(bytes)
        {
            let position = position + end as u64;
            let help =
                format!("if the file is damaged, keep what precedes with head -c {position}");
            return Err(Error::invalid(format!("byte {position}: {problem}"), help));
        }
        Ok(piece)
    }
}
