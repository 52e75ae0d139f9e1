//! Schedules: the statements that change them, and the [`Scheduler`] that runs them.

mod run;
mod scheduler;
mod tables;
mod trigger;

use std::sync::Arc;

use tine_store::{Action, Change, Progress, Schedule, Snapshot, Trigger};

pub use scheduler::{Clock, Scheduler};
pub use tables::Run;
pub(crate) use tables::{TABLES, table};

use crate::score::{Script, check_confined};
use crate::sql::ScheduleChange;
use crate::{Error, ErrorKind, Result, feeds};

const SECOND: i64 = 1_000_000_000;
const DEFAULT_TIMEOUT: i64 = 600 * SECOND;
const LONGEST_NAME: usize = 63;
const MOST_REQUESTS: usize = 100;

impl ScheduleChange {
    pub(crate) fn tag(&self) -> &'static str {
        match self {
            Self::Create { .. } => "CREATE SCHEDULE",
            Self::Drop { .. } => "DROP SCHEDULE",
            _ => "ALTER SCHEDULE",
        }
    }

    pub(crate) fn apply(&self, name: &str, snapshot: &Snapshot) -> Result<Vec<Change>> {
        let existing = snapshot.schedules.get(name).map(|it| Schedule::clone(it));
        let mut schedule = match (self, existing) {
            (
                Self::Create {
                    trigger,
                    timeout,
                    action,
                    if_exists,
                },
                existing,
            ) => {
                let fresh = Progress {
                    seen: snapshot.version,
                    ..Progress::default()
                };
                let mut schedule = Schedule {
                    name: name.to_owned(),
                    trigger: trigger.clone(),
                    action: action.clone(),
                    timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
                    paused: false,
                    progress: fresh,
                };
                check(&schedule)?;
                if !if_exists.should_write(existing.is_some(), "SCHEDULE", name)? {
                    return Ok(Vec::new());
                }
                existing
                    .into_iter()
                    .for_each(|old| inherit(&mut schedule, old));
                schedule
            }
            (Self::Drop { .. }, Some(_)) => return Ok(vec![Change::DropSchedule(name.to_owned())]),
            (Self::Drop { if_exists: true }, None) => return Ok(Vec::new()),
            (_, Some(existing)) => existing,
            (_, None) => {
                let known = snapshot.schedules.keys().map(String::as_str);
                return Err(Error::unknown(
                    ErrorKind::UndefinedObject,
                    "schedule",
                    name,
                    known,
                ));
            }
        };
        match self {
            Self::Pause => (schedule.paused, schedule.progress.next) = (true, None),
            Self::Resume => schedule.paused = false,
            Self::Run { feed } => request(&mut schedule, feed.clone(), snapshot)?,
            Self::Create { .. } | Self::Drop { .. } => {}
        }
        Ok(vec![Change::PutSchedule(Arc::new(schedule))])
    }
}

/// Replacing a schedule neither repeats nor loses a run, nor starts one beside the one under way.
fn inherit(schedule: &mut Schedule, old: Schedule) {
    schedule.paused = old.paused;
    if schedule.trigger == old.trigger {
        schedule.progress = old.progress;
    } else {
        (schedule.progress.runs, schedule.progress.claim) = (old.progress.runs, old.progress.claim);
    }
}

fn check(schedule: &Schedule) -> Result<()> {
    // It becomes the name of a folder.
    let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let name = &schedule.name;
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err(Error::new(
            ErrorKind::InvalidData,
            format!("{name:?} cannot name a schedule"),
        )
        .with_help(format!("use up to {LONGEST_NAME} letters, digits, _ and -")));
    } else if schedule.timeout <= 0 {
        return Err(Error::new(
            ErrorKind::OutOfRange,
            "the timeout must be above zero",
        ));
    }
    trigger::check(&schedule.trigger)?;
    match &schedule.action {
        Action::Score { path, .. } => check_confined(path),
        Action::Sql(sql) if crate::split(sql)?.is_empty() => Err(Error::new(
            ErrorKind::Syntax,
            "the schedule has no statement after AS",
        )),
        Action::Sql(sql) => {
            let feed = (schedule.trigger == Trigger::Ingest).then_some("feed");
            Script::new(sql, run::variables(0, feed))
                .map(drop)
                .map_err(|error| Error {
                    position: None,
                    help: match error.kind {
                        ErrorKind::UndefinedObject => {
                            Some("a run is given :due, and ON INGEST also :feed".into())
                        }
                        _ => error.help,
                    },
                    ..error
                })
        }
    }
}

fn request(schedule: &mut Schedule, feed: Option<String>, snapshot: &Snapshot) -> Result<()> {
    let refuse = |message: &str, help: &str| {
        Err(Error::new(ErrorKind::InvalidQuery, message).with_help(help))
    };
    match (&schedule.trigger, &feed) {
        (Trigger::Ingest, Some(feed)) => drop(feeds::find(snapshot, feed)?),
        (Trigger::Ingest, None) => {
            return refuse("the schedule runs on a feed", "write RUN NOW FOR 'feed'");
        }
        (_, Some(_)) => return refuse("only a schedule ON INGEST runs on a feed", "leave out FOR"),
        (_, None) => {}
    }
    if schedule.progress.requests.len() >= MOST_REQUESTS {
        return refuse(
            &format!("{MOST_REQUESTS} runs are already waiting"),
            "start tine serve",
        );
    }
    schedule.progress.requests.push(feed);
    Ok(())
}
