//! The envelope of every JSON file in a store: a format version and a checksum around a body.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use twox_hash::XxHash3_64;

use crate::objects::Objects;
use crate::{Error, Result};

/// Raise this with any change that an older Tine would misread.
const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Envelope<'a> {
    format: u32,
    #[serde(default)]
    checksum: &'a str,
    body: Option<&'a RawValue>,
}

pub(crate) fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash3_64::oneshot(bytes))
}

/// Gives back some or all of the file `name`, if the bytes have the `expected` checksum.
pub(crate) fn verify<B: AsRef<[u8]>>(
    objects: &Objects,
    name: &str,
    expected: &str,
    bytes: B,
) -> Result<B> {
    match checksum(bytes.as_ref()) == expected {
        true => Ok(bytes),
        false => Err(objects.damaged(name, "its checksum does not match")),
    }
}

pub(crate) fn seal(body: &impl Serialize) -> Bytes {
    let body = serde_json::to_string(body).expect("stored types have only text keys");
    let checksum = checksum(body.as_bytes());
    format!("{{\"format\":{FORMAT},\"checksum\":\"{checksum}\",\"body\":{body}}}\n").into()
}

pub(crate) fn unseal<T: DeserializeOwned>(
    objects: &Objects,
    name: &str,
    bytes: &[u8],
) -> Result<T> {
    let envelope: Envelope =
        serde_json::from_slice(bytes).map_err(|error| objects.damaged(name, error))?;
    if envelope.format > FORMAT {
        return Err(Error::TooNew {
            file: objects.locate(name),
            format: envelope.format,
        });
    }
    let body = envelope.body.map_or("", RawValue::get);
    if envelope.format == 0 || checksum(body.as_bytes()) != envelope.checksum {
        return Err(objects.damaged(name, "its checksum does not match"));
    }
    serde_json::from_str(body).map_err(|error| objects.damaged(name, error))
}

/// Never from a cache.
pub(crate) async fn read<T: DeserializeOwned>(objects: &Objects, name: &str) -> Result<Option<T>> {
    let bytes = objects.read(name).await?;
    bytes.map(|bytes| unseal(objects, name, &bytes)).transpose()
}

/// For a file whose name is never used again.
pub(crate) async fn require<T: DeserializeOwned>(objects: &Objects, name: &str) -> Result<T> {
    let verify = |whole: Vec<Bytes>| unseal(objects, name, &whole[0]);
    objects.read_verified(name, None, verify).await
}
