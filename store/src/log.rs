//! The numbered log of commits.
//!
//! Commit `n` is the file `log/n.json`, created only if absent, so of two writers that race
//! for a number one wins and the other decides again. There is no lock and no mutable file.
//! A checkpoint repeats the snapshot at some `n` so that opening need not replay from 1.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::objects::Objects;
use crate::{Change, Error, Result, Snapshot, document};

/// Fewer would make opening quicker and a store of many feeds larger.
const COMMITS_PER_CHECKPOINT: u64 = 64;

const COMMITS: &str = "log";
const CHECKPOINTS: &str = "checkpoints";

#[derive(Serialize, Deserialize)]
struct Commit {
    id: Uuid,
    /// Milliseconds since 1970, from which the grace period of dropped files counts.
    at: u64,
    changes: Vec<Change>,
}

pub(crate) struct Log {
    objects: Arc<Objects>,
    known: Mutex<Option<Arc<Snapshot>>>,
}

fn file_name(version: u64) -> String {
    format!("{version:020}.json")
}

fn path(folder: &str, version: u64) -> String {
    format!("{folder}/{}", file_name(version))
}

impl Log {
    pub fn new(objects: Arc<Objects>) -> Self {
        Self {
            objects,
            known: Mutex::default(),
        }
    }

    pub async fn latest(&self) -> Result<Arc<Snapshot>> {
        let known = self.known.lock().clone();
        let mut snapshot = match known {
            Some(snapshot) => snapshot,
            None => Arc::new(self.open().await?),
        };
        while let Some(commit) = self.read_commit(snapshot.version + 1).await? {
            Arc::make_mut(&mut snapshot).apply(commit.changes);
        }
        let mut known = self.known.lock();
        if known
            .as_ref()
            .is_none_or(|known| known.version < snapshot.version)
        {
            *known = Some(Arc::clone(&snapshot));
        }
        Ok(snapshot)
    }

    async fn read_commit(&self, version: u64) -> Result<Option<Commit>> {
        document::read(&self.objects, &path(COMMITS, version)).await
    }

    /// Replays up to the last commit listed, so that a lost one is an error and not an end.
    async fn open(&self) -> Result<Snapshot> {
        let mut snapshot = match self.last_version(CHECKPOINTS, 0).await? {
            0 => Snapshot::default(),
            version => document::require(&self.objects, &path(CHECKPOINTS, version)).await?,
        };
        for version in snapshot.version + 1..=self.last_version(COMMITS, snapshot.version).await? {
            let commit: Commit = document::require(&self.objects, &path(COMMITS, version)).await?;
            snapshot.apply(commit.changes);
        }
        Ok(snapshot)
    }

    async fn last_version(&self, folder: &str, at_least: u64) -> Result<u64> {
        let names = self.objects.list(folder, &file_name(at_least)).await?;
        let versions = names.iter().filter_map(|name| {
            let version = name.strip_suffix(".json")?.parse().ok()?;
            (*name == file_name(version)).then_some(version)
        });
        Ok(versions.max().unwrap_or(at_least))
    }

    pub async fn commit<E: From<Error>>(
        &self,
        mut decide: impl FnMut(&Snapshot) -> Result<Vec<Change>, E>,
    ) -> Result<(), E> {
        let id = Uuid::new_v4();
        loop {
            let mut snapshot = self.latest().await?;
            let changes = decide(&snapshot)?;
            if changes.is_empty() {
                return Ok(());
            }
            let at = SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_millis() as u64;
            let commit = Commit { id, at, changes };
            let version = snapshot.version + 1;
            let created = self
                .objects
                .create(&path(COMMITS, version), document::seal(&commit))
                .await?;
            // S3 retries a put whose answer was lost, which then collides with itself.
            if created
                || self
                    .read_commit(version)
                    .await?
                    .is_some_and(|found| found.id == id)
            {
                if version.is_multiple_of(COMMITS_PER_CHECKPOINT) {
                    Arc::make_mut(&mut snapshot).apply(commit.changes);
                    // The commit stands without it: a failure only makes opening slower.
                    let checkpoint = document::seal(&snapshot);
                    let _ = self
                        .objects
                        .create(&path(CHECKPOINTS, version), checkpoint)
                        .await;
                }
                return Ok(());
            }
        }
    }
}
