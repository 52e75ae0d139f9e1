//! One run: its statements on a staged store, then the commit that lands them with its row.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat};
use futures::{FutureExt, TryStreamExt};
use tine_schema::format_duration;
use tine_store::{Action, Change, Claim, Schedule, Snapshot, Store};
use tokio::sync::oneshot;

use super::scheduler::held;
use super::{Clock, Run};
use crate::score::{Folders, Score, Step, read_text_file};
use crate::sql::{Value, Variables};
use crate::tables::merge_small_parts;
use crate::{Access, Engine, Error, ErrorKind, Outcome, Result};

/// A run that kills its server must not do so for ever.
const MOST_ATTEMPTS: u32 = 3;

/// How often a run starts over because another writer changed what it changed.
const MOST_CLASHES: usize = 5;

pub(super) struct Attempt {
    pub engine: Arc<Engine>,
    pub folders: Folders,
    pub clock: Clock,
    pub started: i64,
    pub schedule: Arc<Schedule>,
    pub claim: Claim,
}

/// What every run is given.
pub(super) fn variables(due: i64, feed: Option<&str>) -> Variables {
    let due = DateTime::from_timestamp_nanos(due).to_rfc3339_opts(SecondsFormat::AutoSi, true);
    let feed = feed
        .into_iter()
        .flat_map(|feed| [("feed", feed), ("1", feed)]);
    let all = feed.chain([("due", &*due)]);
    all.map(|(name, text)| (name.to_owned(), Value::Text(text.to_owned())))
        .collect()
}

enum Landing {
    Landed(Run),
    /// Another writer changed the object of this name.
    Clashed(String),
    ClaimLost,
}

impl Attempt {
    /// `None` if the run was abandoned, taken over or dropped, and left nothing in the store.
    pub async fn run(self, mut stopped: oneshot::Receiver<()>) -> Result<Option<Run>> {
        let mut give_up = (self.claim.attempt > MOST_ATTEMPTS)
            .then(|| format!("the server stopped during each of {MOST_ATTEMPTS} attempts"));
        let mut clashes = 0;
        loop {
            let staged = self.engine.staged().await?;
            let performed = match give_up.take() {
                Some(reason) => Err(reason),
                None => tokio::select! {
                    biased;
                    stop = &mut stopped => match stop {
                        Ok(()) => Err(format!("timed out after {}", format_duration(self.schedule.timeout.into()))),
                        Err(_) => return Ok(None),
                    },
                    performed = AssertUnwindSafe(self.perform(&staged)).catch_unwind() => match performed {
                        Ok(performed) => performed.map_err(|error| describe(&error)),
                        Err(_) => Err("internal error; the server's log has the details".into()),
                    },
                },
            };
            let landing = match performed {
                Ok(failures) => self.land(
                    Some(&staged.store),
                    (!failures.is_empty()).then(|| failures.join("\n")),
                ),
                Err(reason) => self.land(None, Some(reason)),
            };
            match landing.await? {
                Landing::Landed(run) => return Ok(Some(run)),
                Landing::ClaimLost => return Ok(None),
                Landing::Clashed(name) => {
                    clashes += 1;
                    give_up = (clashes >= MOST_CLASHES)
                        .then(|| format!("other writers kept changing \"{name}\""));
                }
            }
        }
    }

    /// The same for each attempt, so that a second leaves no second set of files.
    fn folder(&self) -> Option<PathBuf> {
        let due = DateTime::from_timestamp_nanos(self.claim.due).format("%Y%m%dT%H%M%SZ");
        let run = format!("{due}-{}", self.schedule.progress.runs + 1);
        Some(
            self.folders
                .out
                .as_ref()?
                .join(&self.schedule.name)
                .join(run),
        )
    }

    /// Returns a message for each assertion that did not hold.
    async fn perform(&self, engine: &Arc<Engine>) -> Result<Vec<String>> {
        let mut folders = Folders {
            out: self.folder(),
            ..self.folders.clone()
        };
        if let Some(earlier) = folders.out.as_ref().filter(|folder| folder.is_dir()) {
            std::fs::remove_dir_all(earlier)?;
        }
        let mut variables = variables(self.claim.due, self.claim.feed.as_deref());
        let sql = match &self.schedule.action {
            Action::Sql(sql) => sql.clone(),
            Action::Score {
                path,
                variables: set,
            } => {
                variables.extend(
                    set.iter()
                        .map(|(name, value)| (name.clone(), Value::guess(value))),
                );
                let path = folders.input(path)?;
                folders.inputs = path.parent().map(Path::to_owned);
                read_text_file(&path)?
            }
        };
        let mut score = Score::new(&sql, variables, folders)?;
        let (mut session, mut failures) = (engine.session(Access::Network), Vec::new());
        while let Some(step) = score.step(&mut session).await? {
            match step {
                Step::Ran(_, Outcome::Rows(mut rows) | Outcome::CopyRows(mut rows)) => {
                    while rows.try_next().await?.is_some() {}
                }
                Step::Ran(_, Outcome::CopyIn(_)) => {
                    return Err(Error::new(
                        ErrorKind::Unsupported,
                        "a schedule has no STDIN to copy from",
                    ));
                }
                Step::Ran(..) | Step::Wrote(_) => {}
                Step::Checked(verdict) => match &verdict.findings {
                    Ok(findings) if findings.is_empty() => {}
                    Ok(findings) => failures
                        .push(crate::assert::failure(&verdict.message, findings).to_string()),
                    Err(error) => failures.push(describe(error)),
                },
            }
        }
        Ok(failures)
    }

    async fn land(&self, writes: Option<&Store>, error: Option<String>) -> Result<Landing> {
        let (store, name) = (&self.engine.store, &self.schedule.name);
        let run = Run {
            schedule: name.clone(),
            number: self.schedule.progress.runs + 1,
            due: self.claim.due,
            started: self.started,
            finished: (self.clock)(),
            attempts: self.claim.attempt.min(MOST_ATTEMPTS),
            feed: self.claim.feed.clone(),
            files: self.folder().filter(|folder| folder.is_dir()),
            error,
        };
        let row = run.write(store).await?;
        let (mut landing, mut grown) = (Landing::ClaimLost, Vec::new());
        let decide = |snapshot: &Snapshot| {
            let changes = writes.map_or(Ok(Vec::new()), |writes| writes.staged_changes(snapshot));
            let (mut schedule, mut changes) =
                match (held(snapshot, name, self.claim.holder), changes) {
                    (Some(schedule), Ok(changes)) => (schedule, changes),
                    (schedule, changes) => {
                        landing = schedule
                            .and(changes.err())
                            .map_or(Landing::ClaimLost, Landing::Clashed);
                        return Ok(Vec::new());
                    }
                };
            (schedule.progress.claim, schedule.progress.runs) = (None, run.number);
            changes.push(Change::PutSchedule(Arc::new(schedule)));
            changes.push(Run::record(snapshot, row.clone()));
            grown = Vec::from_iter(changes.iter().filter_map(|change| match change {
                Change::AddRows { table, .. } => Some(table.clone()),
                _ => None,
            }));
            landing = Landing::Landed(run.clone());
            Ok::<_, Error>(changes)
        };
        store.commit(decide).await?;
        if !matches!(landing, Landing::Landed(_)) {
            store.discard_parts(&row).await;
        }
        for table in grown {
            merge_small_parts(store, &table).await;
        }
        Ok(landing)
    }
}

fn describe(error: &Error) -> String {
    match error.position {
        Some((line @ 2.., _)) => format!("line {line}: {error}"),
        _ => error.to_string(),
    }
}
