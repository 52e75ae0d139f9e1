//! Virtual time, chance and faults, all from one seed.
//!
//! Every storage operation sleeps here. Whenever no task can run, the earliest sleeper wakes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::channel::oneshot;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tine_store::backend::Clock;

pub const MILLISECOND: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    FailedBefore,
    FailedAfter,
    Stalled,
    Full,
    Killed,
    PowerCut,
    Acknowledged,
    LiveAcknowledged,
    LiveClosed,
    Abandoned,
    Overtaken,
    Audited,
    ReadOldSnapshot,
    Freed,
    Trimmed,
}

pub struct World {
    state: Mutex<State>,
    /// How many operations in a thousand fail, and how many stall.
    rates: (i64, i64),
    /// Whether operations take no time, because no task could run meanwhile.
    is_frozen: AtomicBool,
}

struct State {
    random: SmallRng,
    now: i64,
    sleepers: BTreeMap<(i64, u64), oneshot::Sender<()>>,
    sleeps: u64,
    full_until: i64,
    events: BTreeMap<Event, u64>,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut rate = || [0, 2, 8, 20][random.random_range(0..4)];
        Arc::new(Self {
            rates: (rate(), rate()),
            is_frozen: AtomicBool::new(false),
            state: Mutex::new(State {
                random,
                now: 1_800_000_000_000 * MILLISECOND,
                sleepers: BTreeMap::new(),
                sleeps: 0,
                full_until: 0,
                events: BTreeMap::new(),
            }),
        })
    }

    pub fn now(&self) -> i64 {
        self.state.lock().now
    }

    pub fn below(&self, bound: i64) -> i64 {
        self.state.lock().random.random_range(0..bound)
    }

    pub fn one_in(&self, odds: i64) -> bool {
        self.below(odds) == 0
    }

    pub fn note(&self, event: Event) {
        *self.state.lock().events.entry(event).or_default() += 1;
    }

    pub fn events(&self) -> BTreeMap<Event, u64> {
        self.state.lock().events.clone()
    }

    pub async fn sleep_up_to(&self, milliseconds: i64) {
        let (length, (wake, woken)) = (self.below(milliseconds * MILLISECOND), oneshot::channel());
        {
            let state = &mut *self.state.lock();
            state.sleeps += 1;
            (state.sleepers).insert((state.now + length, state.sleeps), wake);
        }
        let _ = woken.await;
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.is_frozen.store(is_frozen, Relaxed);
    }

    /// Returns whether anything was asleep.
    pub fn wake_next(&self) -> bool {
        loop {
            let Some(((time, _), wake)) = self.state.lock().sleepers.pop_first() else {
                return false;
            };
            if !wake.is_canceled() {
                self.state.lock().now = time;
                let _ = wake.send(());
                return true;
            }
        }
    }
}

/// One process's view of the world. An auditor's is calm: nothing fails, and no time passes.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    is_calm: bool,
    is_dead: Arc<AtomicBool>,
    /// How far its clock is behind.
    lag: i64,
}

impl Process {
    pub fn new(world: &Arc<World>, is_calm: bool, lag: i64) -> Self {
        Self {
            world: Arc::clone(world),
            is_calm,
            is_dead: Arc::default(),
            lag,
        }
    }

    /// Nothing that it has begun takes effect from now on.
    pub fn kill(&self) {
        self.is_dead.store(true, Relaxed);
    }

    pub fn is_unlucky(&self, event: Event) -> bool {
        let rate = match event {
            _ if self.is_calm => 0,
            Event::Stalled => self.world.rates.1,
            _ => self.world.rates.0,
        };
        let happens = rate > 0 && self.world.below(2000) < rate;
        happens.then(|| self.world.note(event)).is_some()
    }

    /// Whether a write finds no room. Once one does, all do for a while.
    pub fn is_full(&self) -> bool {
        if self.is_unlucky(Event::Full) {
            let until = self.world.now() + self.world.below(60 * MILLISECOND);
            self.world.state.lock().full_until = until;
        }
        let state = self.world.state.lock();
        !self.is_calm && state.now < state.full_until
    }

    async fn wait(&self) {
        if !self.is_calm && !self.world.is_frozen.load(Relaxed) {
            let longest = if self.is_unlucky(Event::Stalled) {
                600
            } else {
                1
            };
            self.world.sleep_up_to(longest).await;
        }
    }

    /// One operation, which may stall or fail before or after its `effect`.
    pub async fn perform<T>(&self, effect: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.wait().await;
        if self.is_dead.load(Relaxed) || self.is_unlucky(Event::FailedBefore) {
            return Err(io::Error::other("failed before its effect"));
        }
        let result = effect();
        self.wait().await;
        match self.is_unlucky(Event::FailedAfter) {
            true => Err(io::Error::other("failed after its effect")),
            false => result,
        }
    }
}

impl Clock for Process {
    fn now(&self) -> i64 {
        self.world.now() - self.lag
    }

    fn random(&self) -> u128 {
        self.world.state.lock().random.random()
    }
}
