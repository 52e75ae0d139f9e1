//! One chunk: its clock, its types, and the pools of constants that its events refer to.
//!
//! A value is never decoded into a tree. It is a type and a place in the chunk, read on demand.

use std::cell::Cell;

use foldhash::HashMap;

use super::bytes::{Bytes, Text};
use super::types::{Field, Kind, Types, Unit};
use crate::args::Args;
use crate::text::lossy;

pub const HEADER_BYTES: usize = 68;
pub const METADATA: u64 = 0;
pub const CHECKPOINT: u64 = 1;

/// How deep values nest in place, and how deep `args` follows references.
const DEPTH: u32 = 12;
/// An event's `args` stops following references at this size.
const ARGS_BYTES: usize = 64 << 10;
/// Steps of decoding allowed for each byte of a chunk. Real ones take under ten; types that
/// hold each other many times over would take for ever.
const STEPS_PER_BYTE: usize = 256;

#[derive(Clone, Copy)]
pub struct Header {
    pub major: u16,
    pub size: u64,
    metadata: u64,
    pub start: i64,
    pub duration: i64,
    start_ticks: i64,
    ticks_per_second: i64,
}

impl Header {
    pub fn read(bytes: &[u8; HEADER_BYTES]) -> Self {
        let long = |index: usize| i64::from_be_bytes(bytes.as_chunks().0[index]);
        Self {
            major: u16::from_be_bytes([bytes[4], bytes[5]]),
            size: long(1) as u64,
            metadata: long(3) as u64,
            start: long(4),
            duration: long(5),
            start_ticks: long(6),
            ticks_per_second: long(7),
        }
    }

    #[inline]
    pub fn span(&self, ticks: i64) -> Option<i64> {
        match self.ticks_per_second {
            1_000_000_000 => Some(ticks),
            rate @ 1.. => (i128::from(ticks) * 1_000_000_000)
                .div_euclid(rate.into())
                .try_into()
                .ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn moment(&self, ticks: i64) -> Option<i64> {
        self.span(ticks.checked_sub(self.start_ticks)?)?
            .checked_add(self.start)
    }
}

/// A value of the type with index `of`, at the start of `bytes`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub of: usize,
    pub bytes: Bytes<'a>,
}

pub struct Chunk<'a> {
    pub header: Header,
    pub types: Types,
    pub events: Bytes<'a>,
    constants: HashMap<(usize, u64), Bytes<'a>>,
    steps_left: Cell<usize>,
    /// Whether some checkpoint could not be read to its end.
    pub has_bad_constants: bool,
}

impl<'a> Chunk<'a> {
    /// `body` follows the header. Constants may come after the events that use them.
    pub fn index(header: Header, body: &'a [u8]) -> Option<Self> {
        let at = usize::try_from(header.metadata)
            .ok()?
            .checked_sub(HEADER_BYTES)?;
        let (_, metadata) = Bytes {
            rest: body.get(at..)?,
        }
        .event()
        .filter(|event| event.0 == METADATA)?;
        let mut chunk = Self {
            header,
            types: Types::read(metadata)?,
            events: Bytes { rest: body },
            constants: HashMap::default(),
            steps_left: Cell::new(body.len().saturating_mul(STEPS_PER_BYTE)),
            has_bad_constants: false,
        };
        let mut events = chunk.events;
        while let Some((id, event)) = events.event() {
            if id == CHECKPOINT && chunk.checkpoint(event).is_none() {
                chunk.has_bad_constants = true;
            }
        }
        Some(chunk)
    }

    fn checkpoint(&mut self, mut bytes: Bytes<'a>) -> Option<()> {
        // Its time, duration, distance from the one before, and cause.
        (0..3).try_for_each(|_| bytes.number().map(drop))?;
        bytes.byte()?;
        for _ in 0..bytes.count()? {
            let of = *self.types.by_id.get(&bytes.number()?)?;
            for _ in 0..bytes.count()? {
                let key = bytes.number()?;
                self.constants.insert((of, key), bytes);
                self.skip(of, &mut bytes, DEPTH)?;
            }
        }
        Some(())
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps_left.get() == 0
    }

    #[inline]
    fn spend(&self, steps: usize) -> Option<()> {
        self.steps_left
            .set(self.steps_left.get().saturating_sub(steps));
        (!self.is_exhausted()).then_some(())
    }

    fn skip(&self, of: usize, bytes: &mut Bytes, depth: u32) -> Option<()> {
        self.spend(1)?;
        let class = &self.types.all[of];
        match class.kind {
            Kind::Boolean | Kind::Byte => bytes.byte().map(drop),
            Kind::Char | Kind::Short | Kind::Int | Kind::Long => bytes.number().map(drop),
            Kind::Float => bytes.take(4).map(drop),
            Kind::Double => bytes.take(8).map(drop),
            Kind::Text => {
                let before = bytes.rest.len();
                bytes.text()?;
                self.spend((before - bytes.rest.len()) / 16)
            }
            _ => {
                let depth = depth.checked_sub(1)?;
                class
                    .fields
                    .iter()
                    .try_for_each(|field| self.skip_field(field, bytes, depth))
            }
        }
    }

    #[inline]
    fn skip_field(&self, field: &Field, bytes: &mut Bytes, depth: u32) -> Option<()> {
        let count = if field.is_array { bytes.count()? } else { 1 };
        self.spend(count)?;
        (0..count).try_for_each(|_| match field.is_pooled {
            true => bytes.number().map(drop),
            false => self.skip(field.of, bytes, depth),
        })
    }

    /// Moves past a field and returns where it starts.
    #[inline]
    pub fn pass(&self, field: &Field, bytes: &mut Bytes<'a>) -> Option<Bytes<'a>> {
        let start = *bytes;
        self.skip_field(field, bytes, DEPTH).map(|()| start)
    }

    /// Moves past one value of a field. The inner `None` is Java's null.
    #[inline]
    pub fn next(&self, field: &Field, bytes: &mut Bytes<'a>) -> Option<Option<Value<'a>>> {
        if field.is_pooled {
            return Some(self.constant(field.of, bytes.number()?));
        }
        let value = Value {
            of: field.of,
            bytes: *bytes,
        };
        self.skip(field.of, bytes, DEPTH).map(|()| Some(value))
    }

    #[inline]
    pub fn constant(&self, of: usize, key: u64) -> Option<Value<'a>> {
        self.constants
            .get(&(of, key))
            .map(|&bytes| Value { of, bytes })
    }

    /// A field of a value, and where it starts.
    pub fn locate(&self, mut value: Value<'a>, name: &str) -> Option<(&Field, Bytes<'a>)> {
        for field in &self.types.all[value.of].fields {
            if field.name == name {
                return Some((field, value.bytes));
            }
            self.pass(field, &mut value.bytes)?;
        }
        None
    }

    pub fn member(&self, value: Value<'a>, name: &str) -> Option<Value<'a>> {
        let (field, mut bytes) = self
            .locate(value, name)
            .filter(|(field, _)| !field.is_array)?;
        self.next(field, &mut bytes)?
    }

    pub fn integer(&self, mut value: Value) -> Option<i64> {
        Some(match self.types.all[value.of].kind {
            Kind::Boolean | Kind::Byte => (value.bytes.byte()? as i8).into(),
            Kind::Short => (value.bytes.number()? as i16).into(),
            Kind::Int => (value.bytes.number()? as i32).into(),
            Kind::Long => value.bytes.number()? as i64,
            _ => return None,
        })
    }

    /// A float is taken for its shortest decimal, as its `args` shows it.
    pub fn float(&self, mut value: Value) -> Option<f64> {
        match self.types.all[value.of].kind {
            Kind::Float => f32::from_be_bytes(value.bytes.array()?)
                .to_string()
                .parse()
                .ok(),
            Kind::Double => Some(f64::from_be_bytes(value.bytes.array()?)),
            _ => self.integer(value).map(|integer| integer as f64),
        }
    }

    /// A string, or the name that stands for a class, method, thread or the like.
    pub fn text(&self, value: Value<'a>) -> Option<String> {
        self.text_within(value, DEPTH)
    }

    fn text_within(&self, mut value: Value<'a>, depth: u32) -> Option<String> {
        let (class, depth) = (&self.types.all[value.of], depth.checked_sub(1)?);
        let member = move |name: &str| self.text_within(self.member(value, name)?, depth);
        let text = match class.kind {
            Kind::Text => match value.bytes.text()? {
                Text::Null => return None,
                Text::Inline(text) => lossy(&text).into(),
                Text::Pooled(key) => {
                    self.text_within(self.constant(self.types.string?, key)?, depth)?
                }
            },
            Kind::Char => String::from_utf16_lossy(&[value.bytes.number()? as u16]),
            Kind::Named => member("name")?.replace('/', "."),
            Kind::Thread => member("javaName")
                .filter(|name| !name.is_empty())
                .or_else(|| member("osName"))?,
            // async-profiler's native functions have no class.
            Kind::Method => match member("type").filter(|class| !class.is_empty()) {
                Some(class) => class + "." + &member("name")?,
                None => member("name")?,
            },
            Kind::Struct if class.fields.len() == 1 => member(&class.fields[0].name)?,
            _ => return None,
        };
        self.spend(1 + text.len() / 16).map(|()| text)
    }

    /// Moves past a field, and writes its value. Returns whether it is whole.
    pub fn write_field(
        &self,
        field: &Field,
        bytes: &mut Bytes<'a>,
        args: &mut Args,
    ) -> Option<bool> {
        self.write_within(field, bytes, args, DEPTH)
    }

    fn write_within(
        &self,
        field: &Field,
        bytes: &mut Bytes<'a>,
        args: &mut Args,
        depth: u32,
    ) -> Option<bool> {
        let (mut count, mut is_whole) = (1, true);
        if field.is_array {
            count = bytes.count()?;
            args.raw("[");
        }
        for _ in 0..count {
            self.spend(1)?;
            match self.next(field, bytes)? {
                Some(value) if depth > 0 && (!field.is_pooled || args.size() < ARGS_BYTES) => {
                    is_whole &= self.write(value, field.unit, args, depth - 1)?;
                }
                value => {
                    is_whole &= value.is_none();
                    args.raw("null");
                }
            }
        }
        if field.is_array {
            args.close(b']');
        }
        Some(is_whole)
    }

    fn write(&self, mut value: Value<'a>, unit: Unit, args: &mut Args, depth: u32) -> Option<bool> {
        let class = &self.types.all[value.of];
        match (class.kind, &class.fields[..]) {
            (Kind::Boolean, _) => args.boolean(value.bytes.byte()? != 0),
            (Kind::Float, _) => args.float(f32::from_be_bytes(value.bytes.array()?)),
            (Kind::Double, _) => args.float(self.float(value)?),
            (kind @ (Kind::Byte | Kind::Short | Kind::Int | Kind::Long), _) => {
                let integer = self.integer(value)?;
                let converted = match (unit, kind) {
                    (Unit::Unsigned, Kind::Byte) => Some(integer & 0xff),
                    (Unit::Unsigned, Kind::Short) => Some(integer & 0xffff),
                    (Unit::Unsigned, Kind::Int) => Some(integer & 0xffff_ffff),
                    (Unit::Plain | Unit::Unsigned, _) => Some(integer),
                    // The JDK's "not applicable".
                    _ if integer == i64::MIN => None,
                    (Unit::TickSpan, _) => self.header.span(integer),
                    (Unit::TickMoment, _) => self.header.moment(integer),
                    (Unit::Time(nanoseconds), _) => Some(integer.saturating_mul(nanoseconds)),
                };
                match converted {
                    Some(integer) => args.integer(integer),
                    None => args.raw("null"),
                }
            }
            (Kind::Struct, [only]) => {
                return self.write_within(only, &mut value.bytes, args, depth);
            }
            (Kind::Struct, fields) => {
                let mut is_whole = true;
                args.raw("{");
                for field in fields {
                    self.spend(field.name.len())?;
                    is_whole &=
                        self.write_within(field, &mut value.bytes, args.key(&field.name), depth)?;
                }
                args.close(b'}');
                return Some(is_whole);
            }
            _ => match self.text(value) {
                Some(text) => args.text(text),
                None => args.raw("null"),
            },
        }
        Some(true)
    }
}
