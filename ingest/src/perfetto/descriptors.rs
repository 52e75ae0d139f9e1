//! The declarations of messages that a trace carries, which name the fields of typed arguments.

use std::io::Read;

use flate2::bufread::GzDecoder;
use foldhash::HashMap;

use crate::wire;

const NESTING: u32 = 16;
const NAME_BYTES: usize = 512;

pub struct Field {
    pub name: Box<[u8]>,
    /// As `FieldDescriptorProto.Type` numbers them.
    pub kind: u64,
    /// The message or enumeration that it holds.
    pub holds: Option<u32>,
    pub is_repeated: bool,
}

#[derive(Default)]
pub struct Descriptors {
    /// The numbers that stand for full names, such as `.perfetto.protos.TrackEvent`.
    types: HashMap<Vec<u8>, u32>,
    fields: HashMap<(u32, u32), Field>,
    variants: HashMap<(u32, i64), Box<[u8]>>,
}

impl Descriptors {
    pub fn bytes(&self) -> usize {
        (self.types.len() + self.fields.len() + self.variants.len()) * NAME_BYTES
    }

    pub fn named(&self, full_name: &[u8]) -> Option<u32> {
        self.types.get(full_name).copied()
    }

    pub fn field(&self, message: Option<u32>, number: u32) -> Option<&Field> {
        self.fields.get(&(message?, number))
    }

    pub fn variant(&self, enumeration: Option<u32>, number: i64) -> Option<&[u8]> {
        self.variants
            .get(&(enumeration?, number))
            .map(AsRef::as_ref)
    }

    /// Reads an `ExtensionDescriptor`, which holds a `FileDescriptorSet`.
    pub fn add(&mut self, declarations: &[u8]) -> Option<()> {
        let [plain, compressed] = wire::pick(declarations, [1, 2])?;
        let mut files = plain.bytes.to_vec();
        if !compressed.bytes.is_empty() {
            let most = 20 * compressed.bytes.len() as u64;
            GzDecoder::new(compressed.bytes)
                .take(most)
                .read_to_end(&mut files)
                .ok()?;
        }
        wire::repeated(&files, 1).try_for_each(|file| {
            let scope = [b".", wire::pick(file.bytes, [2])?[0].bytes].concat();
            self.add_members(
                file.bytes,
                scope.strip_suffix(b".").unwrap_or(&scope),
                [0, 4, 5, 7],
                NESTING,
            )
        })
    }

    /// Files and messages hold fields, messages, enumerations and extensions under other `numbers`.
    fn add_members(
        &mut self,
        holder: &[u8],
        scope: &[u8],
        numbers: [u32; 4],
        depth: u32,
    ) -> Option<()> {
        for field in wire::fields(holder) {
            let (number, member) = field?;
            let Some(place) = numbers.iter().position(|&wanted| wanted == number) else {
                continue;
            };
            let [name, extended, number, label, kind, holds] =
                wire::pick(member.bytes, [1, 2, 3, 4, 5, 6])?;
            if scope.len() + name.bytes.len() > NAME_BYTES {
                return None;
            }
            let full_name = [scope, name.bytes].join(&b'.');
            match place {
                1 => self.add_members(
                    member.bytes,
                    &full_name,
                    [2, 3, 4, 6],
                    depth.checked_sub(1)?,
                )?,
                2 => {
                    let enumeration = self.number(&full_name)?;
                    for variant in wire::repeated(member.bytes, 2) {
                        let [name, number] = wire::pick(variant.bytes, [1, 2])?;
                        self.variants.insert(
                            (enumeration, number.int()),
                            name.bytes[..name.bytes.len().min(NAME_BYTES)].into(),
                        );
                    }
                }
                _ => {
                    let message = self.number(if place == 0 { scope } else { extended.bytes })?;
                    let field = Field {
                        name: name.bytes.into(),
                        kind: kind.bits,
                        holds: self.number(holds.bytes),
                        is_repeated: label.bits == 3,
                    };
                    self.fields.insert((message, number.bits as u32), field);
                }
            }
        }
        Some(())
    }

    fn number(&mut self, full_name: &[u8]) -> Option<u32> {
        let next = self.types.len() as u32;
        (1..=NAME_BYTES)
            .contains(&full_name.len())
            .then(|| *self.types.entry(full_name.into()).or_insert(next))
    }
}
