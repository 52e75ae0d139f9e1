//! Gives each running statement worker threads of its own.
//!
//! Tasks on one runtime take turns only where they yield, so a heavy query would hold up the
//! others. Threads are preempted, and the kernel runs first the ones that have slept.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// Past this many threads in all, statements share lanes.
const MOST_THREADS: usize = 512;
const LEAST_LANES: usize = 8;

/// Each lane is a runtime. Its count of references tells how many statements are on it.
#[derive(Default)]
pub struct Lanes(Mutex<Vec<Arc<Lane>>>);

struct Lane {
    handle: Handle,
    _runtime: ShutDownOnDrop,
}

/// A plain drop waits for the runtime's tasks, which another runtime's task may not do.
pub struct ShutDownOnDrop(pub Option<Runtime>);

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Lanes {
    fn least_busy(&self) -> Option<Arc<Lane>> {
        let mut lanes = self.0.lock();
        let best = lanes.iter().min_by_key(|lane| Arc::strong_count(lane));
        let is_enough = |lane: &Arc<Lane>| {
            let most = (MOST_THREADS / lane.handle.metrics().num_workers()).max(LEAST_LANES);
            Arc::strong_count(lane) == 1 || lanes.len() >= most
        };
        if !best.is_some_and(is_enough)
            && let Ok(runtime) = tine_engine::runtime()
        {
            let lane = Arc::new(Lane {
                handle: runtime.handle().clone(),
                _runtime: ShutDownOnDrop(Some(runtime)),
            });
            lanes.push(Arc::clone(&lane));
            return Some(lane);
        }
        best.cloned()
    }

    /// Runs `work` and the tasks that it spawns on a lane. Dropping the future stops it.
    pub async fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, JoinError> {
        let lane = self.least_busy();
        let handle = lane
            .as_ref()
            .map_or_else(Handle::current, |lane| lane.handle.clone());
        AbortOnDropHandle::new(handle.spawn(work)).await
    }

    /// Polls `work` on this thread. The tasks that it spawns go to a lane.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let lane = self.least_busy();
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            let _entered = lane.as_ref().map(|lane| lane.handle.enter());
            work.as_mut().poll(context)
        })
        .await
    }
}
