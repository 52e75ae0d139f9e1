//! Transactions and savepoints.
//!
//! A transaction reads one snapshot of the store and may not change the store, so a rollback has
//! only the session to restore: its settings and its temporary objects. Statements sent together
//! outside `BEGIN` are restored likewise if one fails, but what they wrote to the store stays.

use tine_engine::Temporaries;

use crate::backend::Backend;
use crate::error::{Error, Result, code};
use crate::request::{Request, Step};
use crate::settings::Settings;

const MOST_SAVEPOINTS: usize = 10_000;

#[derive(Clone)]
struct Saved {
    settings: Settings,
    temporaries: Temporaries,
}

pub struct Transaction {
    /// Begun with `BEGIN`, as opposed to the one around any statements sent together.
    explicit: bool,
    failed: bool,
    start: Saved,
    savepoints: Vec<(String, Saved)>,
}

impl Backend {
    pub fn in_transaction(&self) -> bool {
        self.transaction.as_ref().is_some_and(|open| open.explicit)
    }

    /// The letter that ends every answer.
    pub fn status(&self) -> u8 {
        match &self.transaction {
            Some(open) if open.failed => b'E',
            Some(open) if open.explicit => b'T',
            _ => b'I',
        }
    }

    fn save(&self) -> Saved {
        Saved {
            settings: self.settings.clone(),
            temporaries: self.session.temporaries(),
        }
    }

    fn restore(&mut self, saved: Saved) -> Result<()> {
        self.session.restore_temporaries(saved.temporaries);
        self.adopt(saved.settings)
    }

    fn open_transaction(&mut self) -> &mut Transaction {
        let open = self.transaction.take().unwrap_or_else(|| Transaction {
            explicit: false,
            failed: false,
            start: self.save(),
            savepoints: Vec::new(),
        });
        self.transaction.insert(open)
    }

    /// Comes before every statement. After an error, only a way out may run.
    pub fn admit(&mut self, request: &Request) -> Result<()> {
        let is_way_out = matches!(
            request,
            Request::Empty | Request::Transaction(Step::End { .. } | Step::RollbackTo(_))
        );
        if self.open_transaction().failed && !is_way_out {
            return Err(Error::new(
                code::FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            ));
        }
        Ok(())
    }

    pub fn check_may_write(&self) -> Result<()> {
        if self.settings.is_on("transaction_read_only") {
            Err(Error::new(
                code::READ_ONLY,
                "cannot change the store in a read-only transaction",
            ))
        } else if self.in_transaction() {
            Err(Error::new(
                code::IN_TRANSACTION,
                "the store cannot be changed inside a transaction block",
            )
            .hint("turn autocommit on, or make the object TEMP"))
        } else {
            Ok(())
        }
    }

    pub fn fail_transaction(&mut self) -> Result<()> {
        match &mut self.transaction {
            Some(open) if open.explicit => {
                open.failed = true;
                Ok(())
            }
            _ => self.end_transaction(false),
        }
    }

    pub fn end_transaction(&mut self, commit: bool) -> Result<()> {
        self.portals
            .retain(|_, portal| portal.outlives_transaction(commit));
        self.session.release_snapshot();
        match self.transaction.take() {
            Some(ended) if !commit => self.restore(ended.start),
            _ => {
                let mut settings = self.settings.clone();
                settings.end_transaction();
                self.adopt(settings)
            }
        }
    }

    async fn begin(&mut self, read_only: Option<bool>) -> Result<()> {
        self.session.hold_snapshot().await?;
        self.open_transaction().explicit = true;
        read_only.map_or(Ok(()), |on| {
            self.settings
                .set("transaction_read_only", Some(&on.to_string()), true)
        })
    }

    /// Returns the command tag.
    pub async fn step(&mut self, step: &Step) -> Result<&'static str> {
        let outside = || Error::new(code::NO_TRANSACTION, "there is no transaction in progress");
        match step {
            Step::Begin { tag, .. } if self.in_transaction() => {
                self.warn(Error::new(
                    code::IN_TRANSACTION,
                    "there is already a transaction in progress",
                ));
                Ok(tag)
            }
            Step::Begin { tag, read_only } => self.begin(*read_only).await.map(|()| *tag),
            Step::End { commit, chain } if self.in_transaction() || !chain => {
                if !self.in_transaction() {
                    self.warn(outside());
                }
                let commit = *commit && self.status() != b'E';
                let read_only = self.settings.is_on("transaction_read_only");
                self.end_transaction(commit)?;
                if *chain {
                    self.begin(Some(read_only)).await?;
                }
                Ok(if commit { "COMMIT" } else { "ROLLBACK" })
            }
            Step::Savepoint(name) if self.in_transaction() => {
                let saved = self.save();
                let savepoints = &mut self.open_transaction().savepoints;
                if savepoints.len() >= MOST_SAVEPOINTS {
                    let message =
                        format!("a transaction holds at most {MOST_SAVEPOINTS} savepoints");
                    return Err(Error::new(code::OVER_LIMIT, message).hint("RELEASE some"));
                }
                savepoints.push((name.clone(), saved));
                Ok("SAVEPOINT")
            }
            Step::Release(name) | Step::RollbackTo(name) if self.in_transaction() => {
                let open = self.open_transaction();
                let index = open.savepoints.iter().rposition(|(made, _)| made == name);
                let index = index.ok_or_else(|| {
                    Error::new(
                        code::NO_SUCH_SAVEPOINT,
                        format!("savepoint \"{name}\" does not exist"),
                    )
                })?;
                if matches!(step, Step::Release(_)) {
                    open.savepoints.truncate(index);
                    return Ok("RELEASE");
                }
                open.savepoints.truncate(index + 1);
                open.failed = false;
                let saved = open.savepoints[index].1.clone();
                self.restore(saved).map(|()| "ROLLBACK")
            }
            _ => Err(outside().hint("BEGIN one first")),
        }
    }
}
