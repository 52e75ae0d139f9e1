//! Writes `KeyValue`s and `AnyValue`s as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::args::Args;
use crate::wire;

const DEPTH: u32 = 64;

/// Writes each `KeyValue` in field `number` of a message as a member.
#[inline]
pub fn write_members(message: &[u8], number: u32, args: &mut Args) -> Option<()> {
    members(message, number, args, DEPTH)
}

pub fn write_value(value: &[u8], args: &mut Args) -> Option<()> {
    any(value, args, DEPTH)
}

#[inline]
fn members(message: &[u8], number: u32, args: &mut Args, depth: u32) -> Option<()> {
    wire::repeated(message, number).try_for_each(|pair| {
        let [key, value] = wire::pick(pair.bytes, [1, 2])?;
        any(value.bytes, args.key(key.bytes), depth)
    })
}

fn any(value: &[u8], args: &mut Args, depth: u32) -> Option<()> {
    match wire::fields(value)
        .next()
        .unwrap_or(Some(Default::default()))?
    {
        (1, text) => args.text(text.bytes),
        (2, flag) => args.boolean(flag.bits != 0),
        (3, integer) => args.integer(integer.int()),
        (4, double) => args.float(double.double()),
        (5, array) => {
            args.raw("[");
            wire::repeated(array.bytes, 1)
                .try_for_each(|item| any(item.bytes, args, depth.checked_sub(1)?))?;
            args.close(b']');
        }
        (6, list) => {
            args.raw("{");
            members(list.bytes, 1, args, depth.checked_sub(1)?)?;
            args.close(b'}');
        }
        (7, bytes) => args.text(STANDARD.encode(bytes.bytes)),
        _ => args.raw("null"),
    }
    Some(())
}
