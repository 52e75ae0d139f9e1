//! Runs one job on several threads, and shares out its parts.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use crossbeam_channel::{Receiver, Sender};

use crate::error::Result;

/// Runs `work` once for each seed, each on a thread of its own, and waits for all.
pub fn run<S: Send>(
    seeds: impl IntoIterator<Item = S>,
    work: impl Fn(S) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let spawn = |seed| scope.spawn(|| work(seed));
        let threads: Vec<_> = seeds.into_iter().map(spawn).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))
        };
        threads.into_iter().try_for_each(join)
    })
}

/// Jobs that threads take one at a time.
pub struct Queue<T> {
    jobs: Vec<T>,
    taken: AtomicUsize,
}

impl<T> Queue<T> {
    pub fn new(jobs: Vec<T>) -> Self {
        Self {
            jobs,
            taken: AtomicUsize::new(0),
        }
    }

    /// Does jobs until none is left. A failure cancels those not yet taken.
    pub fn drain(&self, mut work: impl FnMut(&T) -> Result<()>) -> Result<()> {
        while let Some(job) = self.jobs.get(self.taken.fetch_add(1, Ordering::Relaxed)) {
            work(job).inspect_err(|_| self.taken.store(self.jobs.len(), Ordering::Relaxed))?;
        }
        Ok(())
    }
}

/// A value that threads hold one after another, in the order in which their turns were given out.
pub struct Relay<T>(Receiver<T>);

pub struct Turn<T> {
    from: Receiver<T>,
    to: Sender<T>,
}

impl<T> Relay<T> {
    pub fn new(value: T) -> Self {
        let (to, from) = crossbeam_channel::bounded(1);
        to.send(value).expect("the receiver is at hand");
        Self(from)
    }

    pub fn next_turn(&mut self) -> Turn<T> {
        let (to, next) = crossbeam_channel::bounded(1);
        let from = std::mem::replace(&mut self.0, next);
        Turn { from, to }
    }

    /// Every turn must have been taken, and have succeeded.
    pub fn finish(self) -> T {
        self.0.recv().expect("no turn failed")
    }
}

impl<T> Turn<T> {
    /// Waits for the value. False if an earlier turn has failed, whose thread says why.
    pub fn take(self, work: impl FnOnce(&mut T) -> Result<()>) -> Result<bool> {
        let Ok(mut value) = self.from.recv() else {
            return Ok(false);
        };
        work(&mut value)?;
        self.to.send(value).ok();
        Ok(true)
    }
}
