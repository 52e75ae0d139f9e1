//! The layouts of tracepoints' binary records, from the `format` files that perf copies.

use foldhash::HashMap;

use crate::kernel::fields::{Fields, Value};
use crate::lines::lines;
use crate::text::{before_nul, contains, integer, last_word, split};

const MOST_FORMATS: usize = 4096;
const MOST_FIELDS: usize = 64;

enum Shape {
    Signed,
    Unsigned,
    Text,
    /// Text elsewhere in the record, whose place counts from its start or from the field's end.
    Located {
        is_relative: bool,
    },
}

struct Field {
    name: Vec<u8>,
    offset: usize,
    size: usize,
    shape: Shape,
}

pub struct Format {
    pub name: Vec<u8>,
    fields: Vec<Field>,
}

#[derive(Default)]
pub struct Formats(HashMap<u64, Format>);

impl Formats {
    /// The files stand among lengths and other tables, but each starts with its name and id.
    pub fn add(&mut self, tracing_data: &[u8]) {
        let starts =
            memchr::memmem::find_iter(tracing_data, b"name: ").take(MOST_FORMATS - self.0.len());
        for start in starts {
            let text = &tracing_data[start + 6..];
            let mut lines = lines(&text[..text.len().min(1 << 14)]).map(|line| line.0);
            let (name, id) = (
                lines.next(),
                lines
                    .next()
                    .and_then(|line| integer(line.strip_prefix(b"ID: ")?)),
            );
            if let Some((name, id)) = name.zip(id) {
                let fields = lines
                    .skip(1)
                    .take_while(|line| line.starts_with(b"\t"))
                    .filter_map(Field::parse);
                self.0.insert(
                    id as u64,
                    Format {
                        name: name.into(),
                        fields: fields.take(MOST_FIELDS).collect(),
                    },
                );
            }
        }
    }

    pub fn get(&self, id: u64) -> Option<&Format> {
        self.0.get(&id)
    }
}

impl Field {
    /// `field:TYPE NAME[COUNT]; offset:N; size:N; signed:N;`. Arrays of numbers are left out.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut parts = line
            .split(|&byte| byte == b';')
            .map(|part| Some(split(part, b':')?.1));
        let (kind, name) = last_word(parts.next()??);
        let mut number = || usize::try_from(integer(parts.next()??)?).ok();
        let (offset, size, is_signed) = (number()?, number()?, number() == Some(1));
        let (name, is_array) = split(name, b'[').map_or((name, false), |(name, _)| (name, true));
        let shape = match (is_array || kind.contains(&b'['), contains(kind, "char")) {
            (true, true) if contains(kind, "_loc") => Shape::Located {
                is_relative: contains(kind, "__rel_loc"),
            },
            (true, true) => Shape::Text,
            (false, _) if (1..=8).contains(&size) && is_signed => Shape::Signed,
            (false, _) if (1..=8).contains(&size) => Shape::Unsigned,
            _ => return None,
        };
        (!name.starts_with(b"common_")).then(|| Self {
            name: name.into(),
            offset,
            size,
            shape,
        })
    }
}

impl Format {
    /// Replaces `fields` with those of a record, and says whether it was written in an interrupt.
    pub fn decode<'a>(&'a self, raw: &'a [u8], fields: &mut Fields<'a>) -> Option<bool> {
        fields.clear();
        for field in &self.fields {
            let rest = raw.get(field.offset..)?;
            let bytes = if field.size == 0 {
                rest
            } else {
                rest.get(..field.size)?
            };
            let bits = || {
                bytes
                    .iter()
                    .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
            };
            let value = match field.shape {
                Shape::Signed => Value::Integer(
                    ((bits() << (64 - 8 * field.size)) as i64) >> (64 - 8 * field.size),
                ),
                Shape::Unsigned => Value::unsigned(bits()),
                Shape::Text => Value::Text(before_nul(bytes)),
                Shape::Located { is_relative } => {
                    let start = usize::from(bits() as u16)
                        + if is_relative {
                            field.offset + field.size
                        } else {
                            0
                        };
                    Value::Text(before_nul(
                        raw.get(start..)?
                            .get(..usize::from((bits() >> 16) as u16))?,
                    ))
                }
            };
            fields.add(&field.name, value);
        }
        Some(crate::kernel::is_in_interrupt((*raw.get(2)?).into()))
    }
}
