//! The numbered log of commits.
//!
//! Commit `n` is a file created only if absent, so of two writers that race for a number one wins
//! and the other decides again. There is no lock and no mutable file. A checkpoint repeats the
//! snapshot at some `n`, so that opening need not replay from 1.
//!
//! Trimming frees numbers, which allows this race:
//!
//! 1. A process knows commit 7, and stalls.
//! 2. Others commit up to 900, and trim all before 700.
//! 3. It wakes and finds no 8. As a reader it would miss the rest; as a writer it would create a
//!    *stray* 8 that no one reads, and call that durable.
//!
//! So a commit is trimmed only once a checkpoint is two checkpoints' worth ahead of it, and the
//! newest checkpoint is never deleted. *After* reading or creating a commit, a process lists the
//! checkpoints. If none is that far ahead, the number was never freed. No clock takes part.

mod checkpoint;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::objects::{Objects, birth};
use crate::{Change, Error, Result, Snapshot, document};

pub(crate) const COMMITS: &str = "log";
pub(crate) const CHECKPOINTS: &str = "checkpoints";

/// How many files are read at once, where each takes a round trip.
pub(crate) const READS_AT_ONCE: usize = 32;

/// After this many new commits in a row, listing the rest is quicker than asking for each.
const MOST_PROBES: usize = 4;

/// Part of the format: only a simulation may differ from the default.
#[derive(Clone, Copy, Debug)]
pub struct LogShape {
    pub commits_per_checkpoint: u64,
    /// Opening lists the last folder, so a long log is as quick as a short one.
    pub commits_per_folder: u64,
}

impl Default for LogShape {
    fn default() -> Self {
        Self {
            commits_per_checkpoint: 64,
            commits_per_folder: 1000,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Commit {
    pub id: Uuid,
    /// The id of the commit before, which is never a stray.
    pub parent: Uuid,
    /// Nanoseconds since 1970, from which the grace period of `released` counts.
    pub at: i64,
    changes: Vec<Change>,
    /// The files that the snapshot before names, and the one after does not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<String>,
}

pub(crate) struct Log {
    objects: Arc<Objects>,
    shape: LogShape,
    known: Mutex<Option<Arc<Snapshot>>>,
    /// The last commit known to be durable.
    settled: AtomicU64,
    /// Spares the writers of one process from racing each other.
    turn: tokio::sync::Mutex<()>,
}

pub(crate) fn checkpoint_path(version: u64) -> String {
    format!("{CHECKPOINTS}/{version:020}.checkpoint")
}

impl Log {
    pub fn new(objects: Arc<Objects>, shape: LogShape) -> Self {
        Self {
            objects,
            shape,
            known: Mutex::default(),
            settled: AtomicU64::new(0),
            turn: tokio::sync::Mutex::default(),
        }
    }

    pub fn path(&self, version: u64) -> String {
        let folder = version / self.shape.commits_per_folder;
        format!("{COMMITS}/{folder:017}/{version:020}.json")
    }

    async fn versions(&self, path: impl Fn(u64) -> String, after: u64) -> Result<Vec<u64>> {
        let after = path(after);
        let folder = after.split('/').next().unwrap_or_default();
        let listed = self.objects.list(folder, &after).await?;
        let versions = listed.into_iter().filter_map(|(name, _)| {
            let version = name.rsplit(['/', '.']).nth(1)?.parse().ok()?;
            (name == path(version)).then_some(version)
        });
        Ok(versions.collect())
    }

    /// In order.
    pub async fn commits_after(&self, version: u64) -> Result<Vec<u64>> {
        self.versions(|version| self.path(version), version).await
    }

    /// In order.
    pub async fn checkpoints(&self) -> Result<Vec<u64>> {
        self.versions(checkpoint_path, 0).await
    }

    /// The last commit that may be trimmed, given these checkpoints.
    pub fn floor(&self, checkpoints: &[u64]) -> u64 {
        let newest = checkpoints.last().copied().unwrap_or(0);
        newest.saturating_sub(2 * self.shape.commits_per_checkpoint)
    }

    /// No commit after this one has ever been trimmed.
    pub async fn current_floor(&self) -> Result<u64> {
        Ok(self.floor(&self.checkpoints().await?))
    }

    async fn read_commit(&self, version: u64) -> Result<Option<Commit>> {
        document::read(&self.objects, &self.path(version)).await
    }

    pub fn read_commits(
        &self,
        versions: impl IntoIterator<Item = u64>,
    ) -> impl futures::Stream<Item = (u64, Result<Option<Commit>>)> {
        let read = move |version| async move { (version, self.read_commit(version).await) };
        stream::iter(versions).map(read).buffered(READS_AT_ONCE)
    }

    pub async fn read_checkpoint(&self, version: u64) -> Result<Snapshot> {
        let name = checkpoint_path(version);
        checkpoint::decode(&self.objects, &name, self.objects.require(&name).await?)
    }

    pub async fn latest(&self) -> Result<Arc<Snapshot>> {
        let known = self.known.lock().clone();
        if let Some(known) = known
            && let Some(latest) = self.follow(known).await?
        {
            return Ok(self.remember(latest));
        }
        loop {
            let checkpoints = self.checkpoints().await?;
            let opened = self.open(&checkpoints).await;
            let since = self.checkpoints().await?;
            match opened {
                Ok((base, latest)) if base >= self.floor(&since) => {
                    return Ok(self.remember(latest));
                }
                Err(error) if since == checkpoints => return Err(error),
                _ => {}
            }
        }
    }

    pub fn known_version(&self) -> u64 {
        self.known.lock().as_ref().map_or(0, |known| known.version)
    }

    fn remember(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        let mut known = self.known.lock();
        if (known.as_ref()).is_none_or(|known| known.version <= snapshot.version) {
            *known = Some(Arc::clone(&snapshot));
        }
        snapshot
    }

    /// `None` if it is too far behind, or of a store that has since been removed or restored.
    async fn follow(&self, mut snapshot: Arc<Snapshot>) -> Result<Option<Arc<Snapshot>>> {
        let base = snapshot.version;
        if base > 0 && !self.objects.is_remote() {
            let last = self.read_commit(base).await;
            if last.is_ok_and(|last| last.is_none_or(|last| last.id != snapshot.commit)) {
                *self.known.lock() = None;
                self.settled.store(0, Relaxed);
                return Ok(None);
            }
        }
        let probed = async {
            for _ in 0..MOST_PROBES {
                match self.read_commit(snapshot.version + 1).await? {
                    Some(commit) => self.advance(&mut snapshot, commit)?,
                    None => return Ok(true),
                }
            }
            if self.current_floor().await? > base {
                return Ok(false);
            }
            self.replay(&mut snapshot, None).await.map(|()| true)
        };
        match probed.await {
            Err(error) if !error.is_damage() => Err(error),
            Ok(true) if self.current_floor().await? <= base => Ok(Some(snapshot)),
            _ => Ok(None),
        }
    }

    /// Returns the version that it started from, too. An older checkpoint stands in for a
    /// damaged one.
    async fn open(&self, checkpoints: &[u64]) -> Result<(u64, Arc<Snapshot>)> {
        let (floor, mut damage) = (self.floor(checkpoints), None);
        for &base in checkpoints.iter().rev().chain(&[0]) {
            let read = match base {
                _ if base < floor => break,
                0 => Ok(Snapshot::default()),
                _ => self.read_checkpoint(base).await,
            };
            match read.map(Arc::new) {
                Ok(mut snapshot) => {
                    self.replay(&mut snapshot, checkpoints.last().copied())
                        .await?;
                    return Ok((base, snapshot));
                }
                Err(error) if error.is_damage() => damage = damage.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        Err(damage.expect("the newest checkpoint is above the floor"))
    }

    /// Goes up to the last commit listed, so that a lost one is an error and not an end. The log
    /// must reach as far as the newest `checkpoint`.
    async fn replay(&self, snapshot: &mut Arc<Snapshot>, checkpoint: Option<u64>) -> Result<()> {
        let listed = self.commits_after(snapshot.version.saturating_sub(1));
        let last = listed.await?.pop();
        if let Some(checkpoint) = checkpoint.filter(|&version| last < Some(version)) {
            return Err(self.lost(checkpoint));
        }
        let mut commits = self.read_commits(snapshot.version + 1..=last.unwrap_or(0));
        while let Some((version, commit)) = commits.next().await {
            let commit = commit?.ok_or_else(|| self.lost(version))?;
            self.advance(snapshot, commit)?;
        }
        Ok(())
    }

    pub fn lost(&self, version: u64) -> Error {
        (self.objects).damaged(&self.path(version), "it is missing from the log")
    }

    fn advance(&self, snapshot: &mut Arc<Snapshot>, commit: Commit) -> Result<()> {
        if commit.parent != snapshot.commit {
            let name = self.path(snapshot.version + 1);
            return Err((self.objects).damaged(&name, "it does not follow the commit before it"));
        }
        let snapshot = Arc::make_mut(snapshot);
        snapshot.apply(commit.changes);
        snapshot.commit = commit.id;
        Ok(())
    }

    /// Makes a commit durable that its own writer may not have, and so all before it.
    pub async fn settle(&self, version: u64) -> Result<()> {
        if self.settled.load(Relaxed) < version {
            self.objects.settle(&self.path(version)).await?;
            self.settled.fetch_max(version, Relaxed);
        }
        Ok(())
    }

    pub async fn commit<E: From<Error>>(
        &self,
        mut decide: impl FnMut(&Snapshot) -> Result<Vec<Change>, E>,
    ) -> Result<(), E> {
        let (id, _turn) = (self.objects.new_id(), self.turn.lock().await);
        loop {
            let before = self.latest().await?;
            let changes = decide(&before)?;
            if changes.is_empty() {
                // "It is already there" is a promise too.
                return Ok(self.settle(before.version).await?);
            } else if self.append(id, before, changes).await? {
                return Ok(());
            }
        }
    }

    /// False if another writer got in first.
    async fn append(&self, id: Uuid, before: Arc<Snapshot>, changes: Vec<Change>) -> Result<bool> {
        let mut after = Snapshot::clone(&before);
        after.apply(changes.clone());
        after.commit = id;
        let (old, new) = (before.files_of(&changes), after.files_of(&changes));
        let is_abandoned = |name: &&&str| birth(name).is_some_and(|born| born < before.horizon);
        if let Some(name) = new.difference(&old).find(is_abandoned) {
            let file = self.objects.locate(name);
            return Err(Error::Abandoned { file });
        }
        let mut released = &old - &new;
        for change in &changes {
            if let Change::PutFeed(feed) = change {
                released.retain(|&name| !feed.inherited().any(|kept| kept == name));
            }
        }
        let commit = document::seal(&Commit {
            id,
            parent: before.commit,
            at: self.objects.now(),
            released: released.into_iter().map(str::to_owned).collect(),
            changes,
        });
        let (version, name) = (after.version, self.path(after.version));
        // A power cut must not keep this commit and lose the one before.
        self.settle(before.version).await?;
        let created = self.objects.create(&name, commit.clone()).await?;
        // S3 retries a put whose answer was lost, which then collides with itself.
        let is_ours = created || (self.read_commit(version).await?).is_some_and(|it| it.id == id);
        if self.current_floor().await? >= version {
            let file = self.objects.locate(&name);
            return Err(Error::Overtaken { file });
        } else if !created {
            return Ok(is_ours);
        } else if version == 1 && self.objects.is_remote() {
            self.require_exclusive_puts(&name, commit).await?;
        }
        self.settled.fetch_max(version, Relaxed);
        let is_due = version.is_multiple_of(self.shape.commits_per_checkpoint);
        let checkpoint = is_due.then(|| checkpoint::encode(&mut after));
        self.remember(Arc::new(after));
        if let Some(bytes) = checkpoint {
            // The commit stands without it: a failure only makes opening slower.
            let _ = self.write_checkpoint(version, bytes).await;
        }
        Ok(true)
    }

    /// Some servers ignore `If-None-Match`, and there racing writers would lose commits.
    async fn require_exclusive_puts(&self, name: &str, same: bytes::Bytes) -> Result<()> {
        if self.objects.create(name, same).await? {
            self.objects.discard(name).await;
            return Err(Error::Setting {
                problem: format!("the server let {} be replaced", self.objects.locate(name)),
                help: "use an S3 server that honours If-None-Match on PUT",
            });
        }
        Ok(())
    }

    /// The one before stays, for readers on their way to it and in case this one is damaged.
    async fn write_checkpoint(&self, version: u64, bytes: bytes::Bytes) -> Result<()> {
        let name = checkpoint_path(version);
        self.objects.create(&name, bytes).await?;
        let checkpoints = self.checkpoints().await?;
        let older = checkpoints.iter().rev().filter(|&&older| older < version);
        for &older in older.skip(1) {
            self.objects.delete(&checkpoint_path(older)).await?;
        }
        Ok(())
    }
}
