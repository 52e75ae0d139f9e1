//! Starts runs that are due, and watches those under way.
//!
//! Any number of servers may do this on one store:
//!
//! 1. A commit claims the run and moves the schedule on. Of two servers, one wins.
//! 2. The run's statements write to a staged store, which nobody else sees.
//! 3. Meanwhile the server renews the claim. If it dies, the claim expires and is taken over.
//! 4. One commit lands the writes and the run's row, and ends the claim, if it is still held.
//!
//! So a run that was taken over can land nothing, even if its server was only slow.

use std::collections::HashMap;
use std::sync::Arc;

use tine_store::{Change, Claim, Schedule, Snapshot};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::run::Attempt;
use super::{Run, SECOND, trigger};
use crate::{Engine, Error, Folders, Result};

/// A longer claim would cost fewer commits, and delay a schedule more after a crash.
const CLAIM_LASTS: i64 = 10 * SECOND;
const RENEW_AFTER: i64 = 3 * SECOND;

/// Runs share the memory of one server.
const MOST_AT_ONCE: usize = 8;

/// Gives nanoseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// Dropping it stops its runs as a crash would.
pub struct Scheduler {
    engine: Arc<Engine>,
    folders: Folders,
    clock: Clock,
    running: HashMap<String, Running>,
}

struct Running {
    holder: Uuid,
    deadline: i64,
    renewed: i64,
    /// Sending ends the run as timed out; dropping abandons it.
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<Option<Run>>>,
}

impl Scheduler {
    pub fn new(engine: Arc<Engine>, folders: Folders) -> Self {
        Self::with_clock(engine, folders, Arc::new(crate::engine::now))
    }

    pub fn with_clock(engine: Arc<Engine>, folders: Folders, clock: Clock) -> Self {
        Self {
            engine,
            folders,
            clock,
            running: HashMap::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Call this several times a second. Returns the runs that have ended since the last call,
    /// and any errors of the store, after which it can be called again.
    pub async fn tick(&mut self) -> Vec<Result<Run>> {
        let ended: Vec<_> = self
            .running
            .extract_if(|_, run| run.task.is_finished())
            .collect();
        let mut news = Vec::new();
        for (_, run) in ended {
            news.extend(run.task.await.map_err(Error::from).flatten().transpose());
        }
        news.extend(self.watch().await.err().map(Err));
        news.extend(self.start_due().await.err().map(Err));
        news
    }

    async fn watch(&mut self) -> Result<()> {
        for (name, run) in &mut self.running {
            let now = (self.clock)();
            if let Some(stop) = run.stop.take_if(|_| now >= run.deadline) {
                let _ = stop.send(());
            }
            if now - run.renewed >= RENEW_AFTER {
                let renew = |claim: &mut Claim| claim.expires = now + CLAIM_LASTS;
                if !change_claim(&self.engine, name, run.holder, renew).await? {
                    run.stop = None;
                }
                run.renewed = now;
            }
        }
        Ok(())
    }

    async fn start_due(&mut self) -> Result<()> {
        let snapshot = self.engine.store.snapshot().await?;
        // Those that have run least go first, so that none starves.
        let mut schedules: Vec<_> = snapshot.schedules.values().collect();
        schedules.sort_by_key(|schedule| schedule.progress.runs);
        for Schedule { name, .. } in schedules.into_iter().map(Arc::as_ref) {
            let (now, holder) = ((self.clock)(), Uuid::new_v4());
            let advance = |snapshot: &Snapshot| {
                let schedule = snapshot.schedules.get(name)?;
                trigger::advance(schedule, snapshot, now, holder, now + CLAIM_LASTS).map(Arc::new)
            };
            if self.running.contains_key(name)
                || self.running.len() >= MOST_AT_ONCE
                || advance(&snapshot).is_none()
            {
                continue;
            }
            let mut advanced = None;
            let put = |snapshot: &Snapshot| {
                advanced = advance(snapshot);
                Ok::<_, Error>(Vec::from_iter(advanced.clone().map(Change::PutSchedule)))
            };
            self.engine.store.commit(put).await?;
            if let Some(schedule) = advanced
                && let Some(claim) = schedule.progress.claim.clone()
            {
                self.start(schedule, claim, now);
            }
        }
        Ok(())
    }

    fn start(&mut self, schedule: Arc<Schedule>, claim: Claim, now: i64) {
        let (name, holder, deadline) = (
            schedule.name.clone(),
            claim.holder,
            now.saturating_add(schedule.timeout),
        );
        let attempt = Attempt {
            engine: Arc::clone(&self.engine),
            folders: self.folders.clone(),
            clock: Arc::clone(&self.clock),
            started: now,
            schedule,
            claim,
        };
        let (stop, stopped) = oneshot::channel();
        // On a thread of its own, a run that computes cannot hold up the renewal of its claim.
        let runtime = tokio::runtime::Handle::current();
        let task = tokio::task::spawn_blocking(move || runtime.block_on(attempt.run(stopped)));
        let stop = Some(stop);
        self.running.insert(
            name,
            Running {
                holder,
                deadline,
                renewed: now,
                stop,
                task,
            },
        );
    }

    /// Abandons the runs under way, so that the next server starts them again at once.
    pub async fn shut_down(self) -> Result<()> {
        for (name, run) in self.running {
            drop(run.stop);
            let release =
                |claim: &mut Claim| (claim.expires, claim.attempt) = (i64::MIN, claim.attempt - 1);
            change_claim(&self.engine, &name, run.holder, release).await?;
        }
        Ok(())
    }
}

/// The schedule, if `holder` still has the claim on it.
pub(super) fn held(snapshot: &Snapshot, name: &str, holder: Uuid) -> Option<Schedule> {
    let schedule = snapshot.schedules.get(name)?;
    (schedule.progress.claim.as_ref()?.holder == holder).then(|| Schedule::clone(schedule))
}

/// Returns whether the claim was still held.
async fn change_claim(
    engine: &Engine,
    name: &str,
    holder: Uuid,
    change: impl Fn(&mut Claim),
) -> Result<bool> {
    let mut is_held = false;
    let put = |snapshot: &Snapshot| {
        let changed = held(snapshot, name, holder).map(|mut schedule| {
            schedule.progress.claim.iter_mut().for_each(&change);
            Change::PutSchedule(Arc::new(schedule))
        });
        is_held = changed.is_some();
        Ok::<_, Error>(Vec::from_iter(changed))
    };
    engine.store.commit(put).await?;
    Ok(is_held)
}
