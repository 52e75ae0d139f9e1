//! A snapshot as a file: one line with a document, then the packed pages of its feeds.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::document::{self, checksum};
use crate::feed_map::{FeedMap, Page};
use crate::objects::Objects;
use crate::{Result, Snapshot};

#[derive(Serialize, Deserialize)]
struct Heading {
    /// All but its feeds.
    snapshot: Snapshot,
    /// The first name and the size of each page.
    pages: Vec<(String, usize)>,
    pages_checksum: String,
}

pub(super) fn encode(snapshot: &mut Snapshot) -> Bytes {
    let (mut pages, mut packed) = (Vec::new(), Vec::new());
    for page in snapshot.feeds.fold() {
        pages.push((page.first.clone(), page.packed().len()));
        packed.extend_from_slice(page.packed());
    }
    let heading = document::seal(&Heading {
        snapshot: snapshot.clone(),
        pages,
        pages_checksum: checksum(&packed),
    });
    [&heading[..], &packed].concat().into()
}

pub(super) fn decode(objects: &Objects, name: &str, mut bytes: Bytes) -> Result<Snapshot> {
    let line = memchr::memchr(b'\n', &bytes).map_or(bytes.len(), |end| end + 1);
    let heading: Heading = document::unseal(objects, name, &bytes.split_to(line))?;
    let size: usize = heading.pages.iter().map(|(_, size)| size).sum();
    if size != bytes.len() || checksum(&bytes) != heading.pages_checksum {
        return Err(objects.damaged(name, "its checksum does not match"));
    }
    let pages = heading.pages.into_iter();
    let pages = pages.map(|(first, size)| Page::from_packed(first, bytes.split_to(size)));
    Ok(Snapshot {
        feeds: FeedMap::from_pages(pages.collect()),
        ..heading.snapshot
    })
}
