//! Deletes the files that nothing needs, while others read and write.
//!
//! A file that a commit *released* goes once that commit is older than the grace period, which
//! protects the queries that began before it.
//!
//! A file that no commit ever named may be a dead writer's, or a slow one's:
//!
//! 1. A writer makes its files, and stalls.
//! 2. Compaction finds them old and unused, and deletes them.
//! 3. The writer commits a feed that has no files.
//!
//! So before step 2 a commit raises the store's *horizon* past their birth, and a commit that
//! brings in a file born before the horizon is refused. A wrong clock can delay freeing or fail a
//! write, but not lose one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tine_schema::{Table, parse_duration};

use crate::log::{CHECKPOINTS, COMMITS, Commit, READS_AT_ONCE, checkpoint_path};
use crate::objects::birth;
use crate::{Change, Error, Result, Snapshot, Store};

/// The folders that hold data, besides one for each table.
const FOLDERS: [&str; 4] = ["manifests", "tables", "live", "summaries"];

/// Longer would spare longer queries, and keep more of what a busy live feed merges away.
const READERS_GRACE: Duration = Duration::from_mins(10);

const WRITERS_GRACE: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug)]
pub struct Grace {
    /// How long a query may go on reading what was dropped, replaced or merged.
    pub readers: Duration,
    /// How long a writer may take from its start to its commit.
    pub writers: Duration,
}

impl Grace {
    /// `$TINE_GRACE` or ten minutes for readers, and a day for writers.
    pub fn from_environment() -> Result<Self> {
        let readers = std::env::var("TINE_GRACE").map_or(Ok(READERS_GRACE), |text| {
            Self::parse(&text).map_err(|problem| Error::Setting {
                problem: format!("$TINE_GRACE is {text:?}: {problem}"),
                help: "write it like 90s or 12h",
            })
        })?;
        let writers = WRITERS_GRACE;
        Ok(Self { readers, writers })
    }

    /// A bare number would count nanoseconds, which no one means here.
    pub fn parse(text: &str) -> Result<Duration, String> {
        if text.trim().parse::<f64>().is_ok_and(|number| number != 0.0) {
            return Err("it needs a unit, such as s or h".into());
        }
        let nanoseconds = parse_duration(text).map_err(|error| error.to_string())?;
        let nanoseconds = nanoseconds.try_into().map_err(|_| "it is negative")?;
        Ok(Duration::from_nanos(nanoseconds))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

impl Amount {
    pub(crate) fn add(&mut self, bytes: u64) {
        (self.files, self.bytes) = (self.files + 1, self.bytes + bytes);
    }
}

#[derive(Debug, Default)]
pub struct Freed {
    pub freed: Amount,
    pub commits_trimmed: usize,
    /// Released, but within the readers' grace.
    pub kept_for_readers: Amount,
    /// Never committed, but within the writers' grace.
    pub kept_for_writers: Amount,
    /// Why no file that lacks a commit was freed: it might belong to this damaged one.
    pub damage: Option<Error>,
}

/// Not a user's file, nor one of another store that lies in a folder of this one.
fn is_ours(name: &str) -> bool {
    let is_in_place = match name.split('/').collect::<Vec<_>>()[..] {
        ["manifests" | "live" | CHECKPOINTS, _] => true,
        [COMMITS, thousand, _] => thousand.parse::<u64>().is_ok(),
        [_, owner, _] => owner.starts_with("feed_id=") || owner.starts_with("table_id="),
        _ => false,
    };
    is_in_place && birth(name).is_some()
}

/// What the log holds up to some commit.
#[derive(Default)]
struct History {
    due: Vec<String>,
    waiting: Vec<String>,
    /// The commits to trim once `due` is gone.
    spent: Vec<u64>,
}

impl Store {
    /// Frees released files and trims the log, at a cost in proportion to what it frees.
    pub async fn tidy(&self) -> Result<()> {
        self.tidy_after(Grace::from_environment()?.readers).await
    }

    pub async fn tidy_after(&self, grace: Duration) -> Result<()> {
        let head = self.log.latest().await?;
        let history = self.history(&head, grace, false).await?;
        self.free_released(&history, |_| true).await.map(drop)
    }

    /// Lists the whole store, and frees what dead writers left as well.
    pub async fn free(&self, grace: Grace) -> Result<Freed> {
        let mut listed = BTreeMap::new();
        let folders = Table::ALL.map(Table::name).into_iter().chain(FOLDERS);
        for folder in folders.chain([COMMITS, CHECKPOINTS]) {
            let files = self.objects.list(folder, "").await?;
            listed.extend(files.into_iter().filter(|(name, _)| is_ours(name)));
        }
        let mut report = Freed::default();
        let head = self.log.latest().await?;
        let history = self.history(&head, grace.readers, true).await?;
        let (used, damage) = self.with_contents(head.files()).await?;
        let (waiting, _) = self.with_contents(&history.waiting).await?;
        let freed = self.free_released(&history, |name| listed.contains_key(name));
        for name in freed.await? {
            listed.remove(&name).inspect(|&size| report.freed.add(size));
        }
        report.commits_trimmed = history.spent.len();

        let cutoff = self.before(grace.writers);
        listed.retain(|name, &mut size| {
            if waiting.contains(name) {
                report.kept_for_readers.add(size);
            } else if !used.contains(name) {
                if damage.is_none() && birth(name) <= Some(cutoff) {
                    return true;
                }
                report.kept_for_writers.add(size);
            }
            false
        });
        report.damage = damage;
        self.spare_the_newly_committed(&head, &mut listed).await?;
        self.delete_all(listed.keys()).await?;
        listed.values().for_each(|&size| report.freed.add(size));
        Ok(report)
    }

    /// Raises the horizon past the `unused` files, and takes out any that got in since `marked`.
    async fn spare_the_newly_committed(
        &self,
        marked: &Snapshot,
        unused: &mut BTreeMap<String, u64>,
    ) -> Result<()> {
        let Some(youngest) = unused.keys().filter_map(|name| birth(name)).max() else {
            return Ok(());
        };
        let raise = |now: &Snapshot| {
            let raise = (now.horizon <= youngest).then_some(Change::RaiseHorizon(youngest + 1));
            Ok::<_, Error>(Vec::from_iter(raise))
        };
        self.log.commit(raise).await?;
        let head = self.log.latest().await?;
        let known: BTreeSet<_> = marked.files().collect();
        let new = head.files().filter(|name| !known.contains(name));
        let mut new: Vec<_> = new.map(str::to_owned).collect();
        let mut commits = self.log.read_commits(marked.version + 1..=head.version);
        while let Some((_, commit)) = commits.next().await {
            new.extend(commit?.into_iter().flat_map(|commit| commit.released));
        }
        match self.with_contents(&new).await? {
            (spared, None) => unused.retain(|name, _| !spared.contains(name)),
            (_, Some(_)) => unused.clear(),
        }
        Ok(())
    }

    fn before(&self, period: Duration) -> i64 {
        let period = period.as_nanos().try_into().unwrap_or(i64::MAX);
        self.objects.now().saturating_sub(period)
    }

    /// Unless `to_the_end`, it stops at the first commit that is within the grace period.
    async fn history(&self, head: &Snapshot, grace: Duration, to_the_end: bool) -> Result<History> {
        let (cutoff, checkpoints) = (self.before(grace), self.log.checkpoints().await?);
        // What justifies a deletion must outlast a power cut.
        self.log.settle(head.version).await?;
        if let Some(&newest) = checkpoints.last() {
            self.objects.settle(&checkpoint_path(newest)).await?;
        }
        let floor = self.log.floor(&checkpoints);
        let mut versions = self.log.commits_after(0).await?;
        versions.retain(|&version| version <= head.version);
        let (mut history, mut commits) = (History::default(), self.log.read_commits(versions));
        let (mut previous, mut is_due) = (None::<Commit>, true);
        while let Some((version, commit)) = commits.next().await {
            let commit = match commit {
                Err(error) if error.is_damage() => None,
                commit => commit?,
            };
            // A stray released nothing. A commit is none if it is the head, or another's parent.
            let mut note = |commit: Commit, is_due| match is_due {
                true => history.due.extend(commit.released),
                false => history.waiting.extend(commit.released),
            };
            let parent = commit.as_ref().map(|commit| commit.parent);
            if let Some(previous) = previous.take().filter(|it| Some(it.id) == parent) {
                note(previous, is_due);
            }
            is_due &= commit.as_ref().is_none_or(|commit| commit.at <= cutoff);
            match commit {
                _ if !is_due && !to_the_end => break,
                Some(commit) if commit.id == head.commit => note(commit, is_due),
                commit => previous = commit,
            }
            if is_due && version <= floor {
                history.spent.push(version);
            }
        }
        Ok(history)
    }

    /// The files and all that they list, and an error if one of them is damaged.
    async fn with_contents(
        &self,
        files: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(BTreeSet<String>, Option<Error>)> {
        let files = Vec::from_iter(files.into_iter().map(|name| name.as_ref().to_owned()));
        let (mut all, mut damage) = (BTreeSet::from_iter(files.clone()), None);
        let read = |name: String| async move { self.files_in(&name).await };
        let mut contents = stream::iter(files).map(read).buffered(READS_AT_ONCE);
        while let Some(files) = contents.next().await {
            match files {
                Ok(files) => all.extend(files),
                Err(error) if error.is_damage() => damage = Some(error),
                Err(error) => return Err(error),
            }
        }
        Ok((all, damage))
    }

    /// Contents go before their documents, and those before their commits, so that the next run
    /// finds whatever this one leaves.
    async fn free_released(
        &self,
        history: &History,
        may_exist: impl Fn(&str) -> bool,
    ) -> Result<BTreeSet<String>> {
        let mut named = BTreeSet::from_iter(history.due.iter().cloned());
        named.retain(|name| may_exist(name));
        let (all, _) = self.with_contents(&named).await?;
        self.delete_all(all.difference(&named)).await?;
        self.delete_all(&named).await?;
        let commits = history.spent.iter().map(|&version| self.log.path(version));
        self.delete_all(&Vec::from_iter(commits)).await?;
        Ok(all)
    }

    async fn delete_all(&self, names: impl IntoIterator<Item = &String>) -> Result<()> {
        let delete = |name: String| async move { self.objects.delete(&name).await };
        let deletes = stream::iter(Vec::from_iter(names.into_iter().cloned())).map(delete);
        deletes.buffered(READS_AT_ONCE).try_collect().await
    }
}
