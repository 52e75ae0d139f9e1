//! Keeps feeds as immutable Parquet files under a log of small commits.
//!
//! A [`FeedWriter`] writes a feed's files where no reader looks. [`Store::commit`] then makes
//! the feed appear, whole, in the next [`Snapshot`]. A reader follows a [`FeedEntry`] to its
//! [`Manifest`], picks the [`Block`]s it needs, and reads their columns through the cache.
//! `docs/operations.md` describes the files.

mod catalog;
mod check;
mod document;
mod encode;
mod error;
mod feed;
mod feed_map;
mod files;
mod free;
pub mod live;
mod log;
mod manifest;
mod objects;
mod reader;
mod schedule;
mod staging;
mod tables;
mod writer;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

pub use catalog::{Change, Function, Snapshot, View};
pub use check::{Checked, Owner};
pub use error::{Error, Result};
pub use feed::FeedEntry;
pub use feed_map::FeedMap;
pub use free::{Amount, Freed, Grace};
pub use manifest::{Block, DataFile, Manifest, NameSet, StoredTable};
pub use schedule::{Action, Claim, Progress, Schedule, Trigger};
pub use tables::{Part, UserTable};
pub use writer::FeedWriter;

/// What a simulation replaces, to run a store over a disk or a bucket that fails.
pub mod backend {
    pub use crate::log::LogShape;
    pub use crate::objects::{Backend, Clock, Disk, Folder, Listed, clipped};
}

use crate::log::{Log, LogShape};
use crate::objects::Objects;
use crate::reader::Caches;
use crate::staging::Staging;

pub struct Store {
    objects: Arc<Objects>,
    log: Arc<Log>,
    caches: Arc<Caches>,
    staging: Option<Staging>,
    /// The last few that [`Self::beside`] opened.
    others: Mutex<VecDeque<Arc<Self>>>,
}

impl Store {
    /// Opens the store at a path or an `s3://` URL. One that does not exist reads as empty.
    pub fn open(location: &str, cache_bytes: usize) -> Result<Self> {
        Ok(Self::over(
            Objects::open(location)?,
            LogShape::default(),
            cache_bytes,
        ))
    }

    /// A store in a temporary folder that goes when the store is dropped.
    pub fn temporary(cache_bytes: usize) -> Result<Self> {
        Ok(Self::over(
            Objects::temporary()?,
            LogShape::default(),
            cache_bytes,
        ))
    }

    pub fn on_backend(backend: impl backend::Backend + 'static, shape: LogShape) -> Self {
        Self::over(Objects::over(backend, "simulated"), shape, 0)
    }

    /// Where it is, for a process in any working folder.
    pub fn address(&self) -> &str {
        &self.objects.address
    }

    /// The store at another address, with the same caches.
    pub fn beside(&self, address: &str) -> Result<Arc<Self>> {
        let mut others = self.others.lock();
        if let Some(open) = others.iter().find(|other| other.address() == address) {
            return Ok(Arc::clone(open));
        }
        let other = Arc::new(Self {
            caches: Arc::clone(&self.caches),
            ..Self::open(address, 0)?
        });
        others.push_front(Arc::clone(&other));
        others.truncate(4);
        Ok(other)
    }

    pub fn is_temporary(&self) -> bool {
        self.objects.is_temporary()
    }

    /// Whether each read takes a round trip, so that many should be under way at once.
    pub fn is_remote(&self) -> bool {
        self.objects.is_remote()
    }

    pub fn remove_if_temporary(&self) {
        self.objects.remove_if_temporary();
    }

    fn over(objects: Objects, shape: LogShape, cache_bytes: usize) -> Self {
        let objects = Arc::new(objects);
        Self {
            log: Arc::new(Log::new(Arc::clone(&objects), shape)),
            objects,
            caches: Arc::new(Caches::new(cache_bytes)),
            staging: None,
            others: Mutex::default(),
        }
    }

    /// Whether anything was ever committed. Once a commit has been seen, it costs no request.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.log.known_version() > 0 || self.snapshot().await?.version > 0)
    }

    /// The store as of the last commit by any process.
    pub async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match &self.staging {
            Some(staging) => Ok(staging.snapshot()),
            None => self.log.latest().await,
        }
    }

    /// The store as it is now, with commits that only the result sees, and that are not durable
    /// until its [`Self::staged_changes`] are committed here.
    pub async fn staged(&self) -> Result<Self> {
        Ok(Self {
            objects: Arc::clone(&self.objects),
            log: Arc::clone(&self.log),
            caches: Arc::clone(&self.caches),
            staging: Some(Staging::new(self.snapshot().await?)),
            others: Mutex::default(),
        })
    }

    pub fn is_staged(&self) -> bool {
        self.staging.is_some()
    }

    /// The error is the name of something that they change, and that is no longer as they found it.
    pub fn staged_changes(&self, latest: &Snapshot) -> Result<Vec<Change>, String> {
        (self.staging.as_ref()).map_or(Ok(Vec::new()), |staging| staging.changes_for(latest))
    }

    /// Commits, all or nothing, the changes that `decide` makes to the latest snapshot.
    /// It is asked again whenever another writer gets in first. Returning means durable.
    pub async fn commit<E: From<Error>>(
        &self,
        decide: impl FnMut(&Snapshot) -> Result<Vec<Change>, E>,
    ) -> Result<(), E> {
        match &self.staging {
            Some(staging) => staging.commit(decide),
            None => self.log.commit(decide).await,
        }
    }

    /// Makes durable all that this process has seen, whoever wrote it. Call it before telling a
    /// sender that its rows are there already.
    pub async fn settle(&self) -> Result<()> {
        self.log.settle(self.log.known_version()).await
    }

    /// Starts a feed's files. Call it inside a Tokio runtime, and write from other threads.
    pub fn feed_writer(&self) -> FeedWriter {
        FeedWriter::new(Arc::clone(&self.objects))
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Store({})", self.objects.locate(""))
    }
}
