//! Runs one job on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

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
