//! Writes a segment's tables and journal, and reads journals back.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tine_schema::{BlockPlace, BlockSink, FeedDescription, Table};

use super::Segment;
use crate::document::{checksum, verify};
use crate::{FeedWriter, Manifest, Result, Store};

/// A journal's file is read whole, so it ends once it holds this much before compression.
const JOURNAL_BYTES: usize = 16 << 20;
/// From this size on, a segment's files are laid out as a whole feed's are, with summaries.
const SUMMARISED_RECORDS: u64 = 1 << 20;
/// The quickest level that codes bytes by their frequency, which is all that packed rows gain by.
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalFile {
    pub path: String,
    pub size: u64,
    pub checksum: String,
}

/// Part of a journal, as zstd frames.
pub struct Journal(Bytes);

impl Journal {
    pub fn of(content: &[u8]) -> io::Result<Self> {
        zstd::bulk::compress(content, ZSTD_LEVEL).map(|frame| Self(frame.into()))
    }

    pub fn content(&self) -> io::Result<Vec<u8>> {
        zstd::decode_all(&self.0[..])
    }
}

pub struct SegmentWriter {
    files: FeedWriter,
    journal: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    files: Vec<JournalFile>,
    frames: Vec<u8>,
    content_bytes: usize,
}

impl Store {
    /// For about this many records. Call it inside a Tokio runtime, and write from other threads.
    pub fn segment_writer(&self, records: u64) -> SegmentWriter {
        SegmentWriter {
            files: self.feed_writer().for_segment(records < SUMMARISED_RECORDS),
            journal: Mutex::default(),
        }
    }

    pub async fn read_journal(&self, file: &JournalFile) -> Result<Journal> {
        let bytes = self.objects.require(&file.path).await?;
        verify(&self.objects, &file.path, &file.checksum, bytes).map(Journal)
    }
}

impl SegmentWriter {
    /// `content_bytes` is its size before compression.
    pub fn append_journal(&self, part: &Journal, content_bytes: usize) -> io::Result<()> {
        let journal = &mut *self.journal.lock();
        journal.frames.extend_from_slice(&part.0);
        journal.content_bytes += content_bytes;
        if journal.content_bytes < JOURNAL_BYTES {
            return Ok(());
        }
        self.store_journal(journal);
        self.files.await_room()
    }

    fn store_journal(&self, journal: &mut Written) {
        let frames = Bytes::from(std::mem::take(&mut journal.frames));
        let file = JournalFile {
            path: self
                .files
                .segment_path("journal", journal.files.len(), "zst"),
            size: frames.len() as u64,
            checksum: checksum(&frames),
        };
        self.files.create(file.path.clone(), frames);
        journal.files.push(file);
        journal.content_bytes = 0;
    }

    /// Makes the files durable. `notes` are the writer's own, and the result lacks what only it knows.
    pub async fn finish(
        &self,
        description: FeedDescription,
        notes: serde_json::Value,
    ) -> Result<Segment> {
        let mut journal = std::mem::take(&mut *self.journal.lock());
        if !journal.frames.is_empty() {
            self.store_journal(&mut journal);
        }
        let manifest = Manifest {
            description,
            journal: journal.files,
            notes,
            ..Manifest::default()
        };
        let (path, manifest) = self.files.store_manifest(manifest).await?;
        Ok(Segment::of(path, &manifest))
    }

    /// Deletes what was written.
    pub async fn abandon(&self) {
        self.files.abandon().await;
    }
}

impl BlockSink for SegmentWriter {
    fn write(&self, place: BlockPlace, rows: RecordBatch) -> io::Result<()> {
        self.files.write(place, rows)
    }

    fn close(&self, table: Table, part: u32) -> io::Result<()> {
        self.files.close(table, part)
    }
}

impl Segment {
    pub(super) fn of(path: String, manifest: &Manifest) -> Self {
        let rows = |is_open: bool| {
            let of_table = |(&table, stored): (&Table, &Arc<crate::StoredTable>)| {
                let blocks = stored.blocks.iter().filter(|it| it.is_open == is_open);
                (table, blocks.map(|block| block.rows as u64).sum())
            };
            let counts = manifest.tables.iter().map(of_table);
            counts
                .filter(|&(_, rows)| rows > 0)
                .collect::<BTreeMap<_, u64>>()
        };
        let journal = manifest.journal.iter().map(|file| file.size);
        Self {
            manifest: path,
            bytes: manifest.files().map(|file| file.size).chain(journal).sum(),
            rows: rows(false),
            open_rows: rows(true),
            span: manifest.description.span,
            ..Self::default()
        }
    }
}
