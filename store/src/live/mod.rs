//! A feed that is still being written: a list of segments, each a small feed of its own.
//!
//! A segment's manifest lists its provisional tables, and its *journal*: the records as they were
//! read, from which the tables can be built again. Readers see all the segments as one manifest.

mod join;
mod segment;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tine_schema::Table;

pub use segment::{Journal, JournalFile, SegmentWriter};

use crate::{Change, Error, FeedEntry, Result, Snapshot, Store};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Live {
    /// Stays the same when the feed is renamed.
    pub id: String,
    pub stage: Stage,
    /// Manifests with the feed's description and no blocks: a whole one, and perhaps a later one
    /// with just the feedlets that have changed since.
    pub legends: Vec<String>,
    /// Oldest first.
    pub segments: Vec<Segment>,
    /// The manifests that this commit joined. The joint one now owns them and their files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<String>,
    pub retention: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Open,
    /// It takes no more rows, and its final tables are being built.
    Closing,
    /// It is an ordinary feed. Its segments keep only their journals, so that it can go on.
    Closed,
}

/// The oldest segments go once either limit is passed. The default keeps everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// Nanoseconds since the rows arrived.
    pub age: Option<i64>,
    pub bytes: Option<u64>,
}

impl Retention {
    pub fn parse_age(text: &str) -> Result<i64, String> {
        match tine_schema::parse_duration(text).map_err(|error| error.to_string())? {
            age @ 1_000_000_000.. => Ok(age),
            _ => Err(format!("an age of {text:?} is under the least, 1s")),
        }
    }

    pub fn parse_size(text: &str) -> Result<u64, String> {
        match text.parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
            Ok(size @ 10_000..) => Ok(size),
            Ok(_) => Err(format!("a size of {text:?} is under the least, 10KB")),
            Err(_) => Err(format!("{text:?} is not a size, such as 500MB")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub manifest: String,
    /// How many merges its records have been through.
    pub level: u8,
    /// In its journal.
    pub records: u64,
    /// Of all its files.
    pub bytes: u64,
    pub rows: BTreeMap<Table, u64>,
    /// These count only in the last segment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub open_rows: BTreeMap<Table, u64>,
    pub span: Option<(i64, i64)>,
    /// When its first and last records arrived, in nanoseconds since 1970.
    pub arrived: (i64, i64),
}

pub(crate) fn covering(spans: impl IntoIterator<Item = (i64, i64)>) -> Option<(i64, i64)> {
    (spans.into_iter()).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn add_up<'a>(counts: impl Iterator<Item = &'a BTreeMap<Table, u64>>) -> BTreeMap<Table, u64> {
    let mut sums = BTreeMap::new();
    for (&table, rows) in counts.flatten() {
        *sums.entry(table).or_default() += rows;
    }
    sums
}

impl FeedEntry {
    pub fn is_live(&self) -> bool {
        (self.live.as_ref()).is_some_and(|live| live.stage != Stage::Closed)
    }

    /// Makes `live` its content, with the rows and the span that follow from that.
    pub fn set_live(&mut self, live: Live) {
        let open = live.segments.last().map(|last| &last.open_rows);
        self.rows = add_up(live.segments.iter().map(|it| &it.rows).chain(open));
        self.span = covering(live.segments.iter().filter_map(|it| it.span));
        self.live = Some(live);
    }
}

impl Store {
    /// A name that nothing else has.
    pub fn new_id(&self) -> String {
        self.objects.new_id().simple().to_string()
    }

    /// Commits what `revise` makes of the feed `name`, unless its content is no longer that of
    /// `seen`. Its labels and the like may have changed. Returns the new entry.
    pub async fn revise_live(
        &self,
        name: &str,
        seen: Option<&FeedEntry>,
        revise: impl Fn(Option<&FeedEntry>, &Snapshot) -> FeedEntry,
    ) -> Result<Option<Arc<FeedEntry>>> {
        let (token, mut revised) = (self.new_id(), None);
        let decide = |snapshot: &Snapshot| {
            let current = snapshot.feeds.get(name).map(|entry| &**entry);
            let is_as_seen = current.map(|it| &it.manifest) == seen.map(|it| &it.manifest);
            revised = is_as_seen.then(|| {
                let mut entry = revise(current, snapshot);
                if entry.is_live() {
                    entry.manifest.clone_from(&token);
                }
                Arc::new(entry)
            });
            Ok::<_, Error>(revised.iter().cloned().map(Change::PutFeed).collect())
        };
        self.commit(decide).await?;
        Ok(revised)
    }

    /// Deletes a manifest that no commit has named, with the files that were written for it.
    pub async fn discard_manifest(&self, path: &str) {
        if let Ok(manifest) = self.manifest_at(path).await
            && manifest.absorbed.is_empty()
        {
            for file in manifest.paths() {
                self.objects.discard(file).await;
            }
        }
        self.objects.discard(path).await;
    }
}
