//! Writes protocol buffers for tests.

use crate::wire::write_varint;

pub fn number(field: u64, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    write_varint(field << 3, &mut out);
    write_varint(value, &mut out);
    out
}

pub fn bytes(field: u64, body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    write_varint(field << 3 | 2, &mut out);
    write_varint(body.as_ref().len() as u64, &mut out);
    out.extend(body.as_ref());
    out
}

pub fn message<const N: usize>(field: u64, parts: [Vec<u8>; N]) -> Vec<u8> {
    bytes(field, parts.concat())
}

pub fn packed<const N: usize>(field: u64, values: [u64; N]) -> Vec<u8> {
    let mut body = Vec::new();
    values
        .into_iter()
        .for_each(|value| write_varint(value, &mut body));
    bytes(field, body)
}
