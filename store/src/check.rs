//! Reads every file that the store needs from where it lives, past any cache, and verifies it.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tine_schema::Table;

use crate::log::READS_AT_ONCE;
use crate::reader::verify_file;
use crate::{Amount, DataFile, Error, FeedEntry, Result, Snapshot, Store, UserTable, document};

/// Data files are read whole, so this bounds the memory.
const FILES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Log,
    Feed(String),
    Table(String),
}

#[derive(Debug, Default)]
pub struct Checked {
    pub feeds: usize,
    pub tables: usize,
    pub verified: Amount,
    pub damage: Vec<(Owner, Error)>,
}

impl Checked {
    /// Takes a file's size or its damage. Any other error ends the check.
    fn note(&mut self, owner: &Owner, outcome: Result<u64>) -> Result<()> {
        match outcome {
            Ok(size) => self.verified.add(size),
            Err(error) if error.is_damage() => self.damage.push((owner.clone(), error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn absorb(&mut self, other: Self) {
        self.verified.files += other.verified.files;
        self.verified.bytes += other.verified.bytes;
        self.damage.extend(other.damage);
    }
}

impl Store {
    /// Checks the named feeds or, given none, everything. `progress` is told how many feeds are
    /// done, and of how many.
    pub async fn check(&self, only: &[String], progress: impl Fn(usize, usize)) -> Result<Checked> {
        let mut report = Checked::default();
        let head = match self.log.latest().await {
            Err(error) => return report.note(&Owner::Log, Err(error)).map(|()| report),
            Ok(head) => head,
        };
        let feeds = head.feeds.values();
        let feeds = feeds.filter(|feed| only.is_empty() || only.contains(&feed.name));
        let feeds = Vec::from_iter(feeds.cloned());
        let total = feeds.len();
        let checks = stream::iter(feeds).map(|feed| self.check_feed_while_used(feed));
        let mut checks = checks.buffered(FILES_AT_ONCE);
        while let Some(checked) = checks.next().await {
            report.absorb(checked?);
            report.feeds += 1;
            progress(report.feeds, total);
        }
        if only.is_empty() {
            self.check_log(&head, &mut report).await?;
            for table in head.tables.values() {
                self.check_table(table, &mut report).await?;
            }
        }
        Ok(report)
    }

    /// A file that was released and freed during the check is no damage.
    async fn check_feed_while_used(&self, mut feed: Arc<FeedEntry>) -> Result<Checked> {
        loop {
            let checked = self.check_feed(&feed).await?;
            if checked.damage.is_empty() {
                return Ok(checked);
            }
            match self.log.latest().await?.feeds.get(&feed.name) {
                Some(now) if feed.files().all(|old| now.files().any(|it| it == old)) => {
                    return Ok(checked);
                }
                Some(now) => feed = Arc::clone(now),
                None => return Ok(Checked::default()),
            }
        }
    }

    async fn check_feed(&self, feed: &FeedEntry) -> Result<Checked> {
        let (owner, mut report) = (Owner::Feed(feed.name.clone()), Checked::default());
        for name in feed.files().filter(|name| name.ends_with(".json")) {
            report.note(&owner, self.check_document(name).await)?;
        }
        let manifest = match self.manifest(feed).await {
            Ok(manifest) => manifest,
            Err(_) if !report.damage.is_empty() => return Ok(report),
            Err(error) => return report.note(&owner, Err(error)).map(|()| report),
        };
        for segment in feed.live.iter().flat_map(|live| &live.segments) {
            let segment = self.manifest_at(&segment.manifest).await;
            for file in segment.iter().flat_map(|segment| &segment.journal) {
                report.note(&owner, self.read_journal(file).await.map(|_| file.size))?;
            }
        }
        let mut checks = Vec::new();
        for (&table, stored) in &manifest.tables {
            let files = stored.files.iter().flat_map(DataFile::with_companions);
            checks.extend(files.map(|file| self.check_file(table, file)));
        }
        let mut checks = stream::iter(checks).buffered(FILES_AT_ONCE);
        while let Some(outcome) = checks.next().await {
            report.note(&owner, outcome)?;
        }
        Ok(report)
    }

    async fn check_document(&self, name: &str) -> Result<u64> {
        let bytes = self.objects.require(name).await?;
        document::unseal::<serde::de::IgnoredAny>(&self.objects, name, &bytes)?;
        Ok(bytes.len() as u64)
    }

    async fn check_file(&self, table: Table, file: &DataFile) -> Result<u64> {
        let bytes = self.objects.require(&file.path).await?;
        verify_file(&self.objects, table, file, &bytes).map(|()| file.size)
    }

    async fn check_table(&self, table: &UserTable, report: &mut Checked) -> Result<()> {
        for part in &table.parts {
            let bytes = self.objects.require(&part.path).await;
            let verify = |bytes| document::verify(&self.objects, &part.path, &part.checksum, bytes);
            let outcome = bytes.and_then(verify);
            let is_used = async || {
                let now = self.log.latest().await?;
                Ok((now.tables.get(&table.name)).is_some_and(|now| now.parts.contains(part)))
            };
            if outcome.is_ok() || is_used().await? {
                report.note(
                    &Owner::Table(table.name.clone()),
                    outcome.map(|_| part.size),
                )?;
            }
        }
        report.tables += 1;
        Ok(())
    }

    /// The checkpoints, and the commits that may not be trimmed yet.
    async fn check_log(&self, head: &Snapshot, report: &mut Checked) -> Result<()> {
        let checkpoints = self.log.checkpoints().await?;
        for &version in &checkpoints {
            match self.log.read_checkpoint(version).await {
                Err(Error::Missing { .. }) => {}
                read => report.note(&Owner::Log, read.map(|_| 0))?,
            }
        }
        let check =
            |version| async move { (version, self.check_document(&self.log.path(version)).await) };
        let versions = self.log.floor(&checkpoints) + 1..=head.version;
        let mut checks = stream::iter(versions).map(check).buffered(READS_AT_ONCE);
        while let Some((version, outcome)) = checks.next().await {
            match outcome {
                Err(Error::Missing { .. }) if version <= self.log.current_floor().await? => {}
                Err(Error::Missing { .. }) => {
                    report.note(&Owner::Log, Err(self.log.lost(version)))?
                }
                outcome => report.note(&Owner::Log, outcome)?,
            }
        }
        Ok(())
    }
}
