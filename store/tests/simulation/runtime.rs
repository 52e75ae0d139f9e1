//! A runtime on virtual time, in which even blocking work runs at a moment that the seed decides.
//!
//! A blocking thread waits until no task can run, and the tasks then wait until it has ended.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::{Condvar, Mutex};

use crate::world::World;

#[derive(Default)]
struct Baton {
    /// How many blocking threads there are, and whether it is their turn.
    state: Mutex<(usize, bool)>,
    changed: Condvar,
}

impl Baton {
    fn hand_over(&self, world: &World) {
        let mut state = self.state.lock();
        if state.0 == 0 {
            return;
        }
        world.freeze(true);
        state.1 = true;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.0 > 0);
        state.1 = false;
        world.freeze(false);
    }
}

/// Whatever is still running at the end is dropped where it stands.
pub fn block_on(world: &Arc<World>, work: impl Future<Output = ()>) {
    let baton = Arc::new(Baton::default());
    let [spawned, started, stopped, parked] = [(); 4].map(|()| Arc::clone(&baton));
    let own = Arc::clone(world);
    let main_task = Arc::new(AtomicWaker::new());
    let waking = Arc::clone(&main_task);
    let mut work = pin!(work);
    let work = poll_fn(|context| {
        main_task.register(context.waker());
        work.as_mut().poll(context)
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_keep_alive(Duration::ZERO)
        // The only hook that runs before `spawn_blocking` returns.
        .thread_name_fn(move || {
            spawned.state.lock().0 += 1;
            "blocking".into()
        })
        .on_thread_start(move || {
            (started.changed).wait_while(&mut started.state.lock(), |state| !state.1);
        })
        .on_thread_stop(move || {
            stopped.state.lock().0 -= 1;
            stopped.changed.notify_all();
        })
        .on_thread_park(move || {
            parked.hand_over(&own);
            // The sleeper may be in a stream that nobody polls just now, and then wakes no task.
            // The runtime must come round again all the same, or time would stop.
            if own.wake_next() {
                waking.wake();
            }
        })
        .build()
        .unwrap();
    // Dropping a runtime waits for its threads, even after a failed audit.
    let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runtime.block_on(work)));
    baton.hand_over(world);
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
