//! Writes an event's annotations and typed arguments as `args`.

use super::descriptors::{Descriptors, Field};
use super::sequence::{Interned, Sequence};
use super::track_event::is_argument;
use crate::anomaly::Oddity;
use crate::args::Args;
use crate::json::Scanner;
use crate::wire::{self, Kind, Value};

const DEPTH: u32 = 32;
/// A few bytes can refer to a long string, over and over.
const ARGS_BYTES: usize = 1 << 20;

pub struct Annotator<'a> {
    sequence: &'a Sequence,
    descriptors: &'a Descriptors,
    args: &'a mut Args,
    has_undefined: bool,
    is_cut: bool,
}

impl<'a> Annotator<'a> {
    pub fn new(sequence: &'a Sequence, descriptors: &'a Descriptors, args: &'a mut Args) -> Self {
        Self {
            sequence,
            descriptors,
            args,
            has_undefined: false,
            is_cut: false,
        }
    }

    /// Returns what was odd. An argument that is malformed is left out.
    pub fn event(&mut self, event: &[u8]) -> impl Iterator<Item = Oddity> + use<> {
        let mut is_malformed = false;
        for (number, value) in wire::fields(event)
            .flatten()
            .filter(|field| is_argument(field.0))
        {
            let size = self.args.size();
            if self.argument(number, value).is_none() {
                self.args.rewind(size);
                is_malformed = true;
            }
        }
        let oddities = [
            (is_malformed, Oddity::MALFORMED_RECORD),
            (self.has_undefined, Oddity::UNDEFINED_REFERENCE),
            (self.is_cut, Oddity::CUT_VALUE),
        ];
        oddities
            .into_iter()
            .filter_map(|(is_met, oddity)| is_met.then_some(oddity))
    }

    fn argument(&mut self, number: u32, value: Value) -> Option<()> {
        match number {
            4 => self.named_annotation(value.bytes, DEPTH),
            5 => self.interned_location("posted_from", wire::pick(value.bytes, [1])?[0].bits),
            34 => self.interned_location("source", value.bits),
            33 => self.location("source", value.bytes),
            21 => {
                let [body] = wire::pick(value.bytes, [2])?;
                let body = self.interned(Interned::LogBody, body.bits);
                self.args.key("message").text(body);
                Some(())
            }
            _ => {
                let declared = self.descriptors.field(
                    self.descriptors.named(b".perfetto.protos.TrackEvent"),
                    number,
                );
                self.key(declared, number);
                self.typed(declared, value, DEPTH)
            }
        }
    }

    fn interned(&mut self, kind: Interned, id: u64) -> &'a [u8] {
        let text = self.sequence.text(kind, id);
        self.has_undefined |= text.is_none();
        let has_room = self.args.size() < ARGS_BYTES;
        self.is_cut |= !has_room;
        text.filter(|_| has_room).unwrap_or_default()
    }

    fn interned_location(&mut self, key: &str, id: u64) -> Option<()> {
        let location = self.sequence.entry(Interned::SourceLocation, id);
        self.has_undefined |= location.is_none();
        location
            .filter(|_| self.args.size() < ARGS_BYTES)
            .map_or(Some(()), |location| self.location(key, location))
    }

    fn location(&mut self, key: &str, location: &[u8]) -> Option<()> {
        let [file, function, line] = wire::pick(location, [2, 3, 4])?;
        self.args.key(key).raw("{");
        self.args.key("file").text(file.bytes);
        self.args.key("function").text(function.bytes);
        self.args.key("line").integer(line.bits);
        self.args.close(b'}');
        Some(())
    }

    fn named_annotation(&mut self, annotation: &[u8], depth: u32) -> Option<()> {
        let name = match wire::pick(annotation, [1, 10])? {
            [Value { bits: 0, .. }, name] => name.bytes,
            [id, _] => self.interned(Interned::AnnotationName, id.bits),
        };
        self.args.key(name);
        self.annotation(annotation, depth)
    }

    /// One level down, unless that is too deep, in which case the value is written as null.
    fn descend(&mut self, depth: u32) -> Option<u32> {
        if depth == 0 {
            self.is_cut = true;
            self.args.raw("null");
        }
        depth.checked_sub(1)
    }

    fn annotation(&mut self, annotation: &[u8], depth: u32) -> Option<()> {
        let Some(depth) = self.descend(depth) else {
            return Some(());
        };
        let is_value = |field: &Option<(u32, Value)>| !matches!(field, Some((1 | 10 | 13 | 16, _)));
        let (number, value) = wire::fields(annotation)
            .find(is_value)
            .unwrap_or(Some(Default::default()))?;
        match number {
            2 => self.args.boolean(value.bits != 0),
            3 => self.args.integer(value.bits),
            4 => self.args.integer(value.int()),
            5 => self.args.float(value.double()),
            6 => self.args.text(value.bytes),
            7 => self.args.text(format!("{:#x}", value.bits)),
            8 => self.nested(value.bytes, depth)?,
            9 => self.json(value.bytes),
            11 => self.list(b"{}", wire::repeated(annotation, 11), |this, entry| {
                this.named_annotation(entry.bytes, depth)
            })?,
            12 => self.list(b"[]", wire::repeated(annotation, 12), |this, item| {
                this.annotation(item.bytes, depth)
            })?,
            14 => {
                let [id, name] = wire::pick(annotation, [13, 16])?;
                let name = self
                    .sequence
                    .text(Interned::TypeName, id.bits)
                    .unwrap_or(name.bytes);
                self.message(self.descriptors.named(name), value.bytes, depth)?;
            }
            17 => {
                let text = self.interned(Interned::AnnotationText, value.bits);
                self.args.text(text);
            }
            _ => self.args.raw("null"),
        }
        Some(())
    }

    fn list<T>(
        &mut self,
        [open, close]: &[u8; 2],
        mut items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Option<()>,
    ) -> Option<()> {
        self.args.raw([*open]);
        items.try_for_each(|item| write(self, item))?;
        self.args.close(*close);
        Some(())
    }

    fn json(&mut self, text: &[u8]) {
        let mut compact = Vec::new();
        match Scanner::new(&[text, b" "].concat(), 0).copy_value(&mut compact) {
            Ok(()) => self.args.raw(compact),
            Err(_) => self.args.text(text),
        }
    }

    /// The older form of a dictionary or an array.
    fn nested(&mut self, nested: &[u8], depth: u32) -> Option<()> {
        let Some(depth) = self.descend(depth) else {
            return Some(());
        };
        let field = wire::fields(nested)
            .flatten()
            .find(|field| field.0 != 1 || field.1.bits != 0);
        match (wire::pick(nested, [1])?[0].bits, field) {
            (1, _) => self.list(
                b"{}",
                wire::repeated(nested, 2).zip(wire::repeated(nested, 3)),
                |this, (key, value)| {
                    this.args.key(key.bytes);
                    this.nested(value.bytes, depth)
                },
            )?,
            (2, _) => self.list(b"[]", wire::repeated(nested, 4), |this, item| {
                this.nested(item.bytes, depth)
            })?,
            (_, Some((5, value))) => self.args.integer(value.int()),
            (_, Some((6, value))) => self.args.float(value.double()),
            (_, Some((7, value))) => self.args.boolean(value.bits != 0),
            (_, Some((8, value))) => self.args.text(value.bytes),
            _ => self.args.raw("null"),
        }
        Some(())
    }

    fn key(&mut self, declared: Option<&Field>, number: u32) {
        match declared.filter(|_| self.args.size() < ARGS_BYTES) {
            Some(field) => self.args.key(&field.name),
            None => self.args.key(format!("field_{number}")),
        };
    }

    fn message(&mut self, kind: Option<u32>, message: &[u8], depth: u32) -> Option<()> {
        let Some(depth) = self.descend(depth) else {
            return Some(());
        };
        let mut fields: Vec<_> = wire::fields(message)
            .take(ARGS_BYTES / 16)
            .collect::<Option<_>>()?;
        self.is_cut |= fields.len() == ARGS_BYTES / 16;
        fields.sort_by_key(|field| field.0);
        self.list(b"{}", fields.chunk_by(|a, b| a.0 == b.0), |this, values| {
            let declared = this.descriptors.field(kind, values[0].0);
            this.key(declared, values[0].0);
            match values {
                [(_, only)] if !declared.is_some_and(|field| field.is_repeated) => {
                    this.typed(declared, *only, depth)
                }
                _ => this.list(b"[]", values.iter(), |this, &(_, value)| {
                    this.typed(declared, value, depth)
                }),
            }
        })
    }

    /// Bytes that nothing declares are taken for text, else a message, else shown in hexadecimal.
    fn typed(&mut self, declared: Option<&Field>, value: Value, depth: u32) -> Option<()> {
        let (kind, holds) = declared.map_or((0, None), |field| (field.kind, field.holds));
        let is_text =
            || str::from_utf8(value.bytes).is_ok_and(|text| !text.contains(char::is_control));
        match (kind, value.kind) {
            (11, _) => self.message(holds, value.bytes, depth)?,
            (_, Kind::Bytes) if kind == 9 || is_text() => self.args.text(value.bytes),
            (0, Kind::Bytes) if wire::fields(value.bytes).all(|field| field.is_some()) => {
                self.message(None, value.bytes, depth)?
            }
            (_, Kind::Bytes) => self.args.hexadecimal(value.bytes),
            (1, _) | (0, Kind::Fixed64) => self.args.float(value.double()),
            (2, _) | (0, Kind::Fixed32) => self.args.float(f32::from_bits(value.bits as u32)),
            (4 | 6, _) => self.args.integer(value.bits),
            (8, _) => self.args.boolean(value.bits != 0),
            (15, _) => self.args.integer(value.bits as i32),
            (17 | 18, _) => self
                .args
                .integer((value.bits >> 1) as i64 ^ -(value.int() & 1)),
            _ => match self.descriptors.variant(holds, value.int()) {
                Some(name) => self.args.text(name),
                None => self.args.integer(value.int()),
            },
        }
        Some(())
    }
}
