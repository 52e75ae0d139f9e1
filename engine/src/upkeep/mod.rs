//! Verifying a store, and keeping it small.

use std::sync::Arc;
use std::time::Duration;

use tine_store::Owner;
pub use tine_store::{Amount, Freed, Grace};

use crate::error::in_feed;
use crate::tables::merge_all_small_parts;
use crate::{Engine, Error, Result, feeds};

const TIDY_EVERY: Duration = Duration::from_mins(5);

pub struct Checked {
    pub feeds: usize,
    pub tables: usize,
    pub verified: Amount,
    /// An error for each damaged or missing file, with whose it is.
    pub damage: Vec<Error>,
}

pub struct Compacted {
    /// How many fewer files the users' tables have.
    pub parts_merged: usize,
    pub freed: Freed,
    /// What could not be merged or freed because of damage.
    pub problems: Vec<Error>,
}

impl Engine {
    /// Whether anything was ever committed to the store.
    pub async fn store_exists(&self) -> Result<bool> {
        Ok(self.store.exists().await?)
    }

    /// Verifies the named feeds or, given none, the whole store. `progress` is told how many
    /// feeds are done, and of how many.
    pub async fn check(&self, only: &[String], progress: impl Fn(usize, usize)) -> Result<Checked> {
        for feed in only {
            feeds::find(&*self.store.snapshot().await?, feed)?;
        }
        let checked = self.store.check(only, progress).await?;
        let damage = checked
            .damage
            .into_iter()
            .map(|(owner, error)| match owner {
                Owner::Log => Error::from(error)
                    .about("the log")
                    .with_help("restore it from a backup"),
                Owner::Feed(feed) => in_feed(&feed, error)
                    .with_help("restore it from a backup, or ingest the feed again with --replace"),
                Owner::Table(table) => Error::from(error)
                    .about(format_args!("table \"{table}\""))
                    .with_help("restore it from a backup, or drop the table"),
            });
        Ok(Checked {
            feeds: checked.feeds,
            tables: checked.tables,
            verified: checked.verified,
            damage: damage.collect(),
        })
    }

    /// Merges the small files of tables, and frees what nothing needs.
    pub async fn compact(&self, grace: Grace) -> Result<Compacted> {
        let (mut parts_merged, mut problems) = (0, Vec::new());
        for table in self.store.snapshot().await?.tables.keys() {
            match merge_all_small_parts(&self.store, table).await {
                Ok(fewer) => parts_merged += fewer,
                // Freeing is what a full disk needs most, so it goes on.
                Err(error) => problems.push(error),
            }
        }
        let mut freed = self.store.free(grace).await?;
        problems.extend(freed.damage.take().map(|error| {
            let error = Error::from(error).about("files without a commit were kept");
            error.with_help("run tine check, and restore or drop the feed that it names")
        }));
        Ok(Compacted {
            parts_merged,
            freed,
            problems,
        })
    }

    /// Frees released files and trims the log now and then, for as long as the engine lives.
    pub fn keep_tidy(self: &Arc<Self>, report: impl Fn(Error) + Send + 'static) -> Result<()> {
        let (grace, engine) = (Grace::from_environment()?.readers, Arc::downgrade(self));
        tokio::spawn(async move {
            let mut last_problem = None;
            loop {
                tokio::time::sleep(TIDY_EVERY).await;
                let Some(engine) = engine.upgrade() else {
                    return;
                };
                let problem = engine.store.tidy_after(grace).await.err().map(Error::from);
                let message = problem.as_ref().map(|error| error.message.clone());
                if std::mem::replace(&mut last_problem, message.clone()) != message {
                    problem.into_iter().for_each(&report);
                }
            }
        });
        Ok(())
    }
}
