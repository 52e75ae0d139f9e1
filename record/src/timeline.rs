//! Lays out the time between two looks at a thread as states.
//!
//! The scheduler counts exactly how long a thread has run and how long it has waited for a CPU, so
//! those shares hold however briefly it does either. The rest was spent blocked, in the states that
//! the looks on either side found. Only the order within a few milliseconds is a guess.
//!
//! The counters lag: a run is counted at the kernel's ticks, and a wait when it ends. So what they
//! have counted is a debt, which is paid as time becomes free.

use tine_schema::State;

/// A running thread's time may go uncounted for this long before it is taken for anything else.
const LAG: i64 = 5_000_000;
/// Shorter waits for a CPU are added up, so that they do not cut every run into pieces.
const LEAST_WAIT: i64 = 500_000;

/// Nanoseconds since the thread began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub run: i64,
    pub queued: i64,
    /// The part of `run` that was in the kernel.
    pub system: i64,
}

pub struct Timeline {
    /// Up to here the time has its states.
    pub cursor: i64,
    counted: Counters,
    debt: Counters,
    /// What the last look found, if the thread was blocked then, and what any look last found.
    blocked: Option<State>,
    last_blocked: State,
    pub state: Option<State>,
}

impl Timeline {
    /// `counted` is what the thread had done by `start`.
    pub fn new(start: i64, counted: Counters) -> Self {
        Self {
            cursor: start,
            counted,
            debt: Counters::default(),
            blocked: None,
            last_blocked: State::Sleep,
            state: None,
        }
    }

    /// Takes a look at `now`, and tells `enter` each change of state. `has_yielded` says whether
    /// the thread has blocked since it was last asked. Returns when it came to be `blocked`.
    pub fn advance(
        &mut self,
        now: i64,
        counters: Counters,
        blocked: Option<State>,
        has_yielded: impl FnOnce() -> bool,
        mut enter: impl FnMut(i64, State),
    ) -> i64 {
        let before = std::mem::replace(&mut self.counted, counters);
        let debt = &mut self.debt;
        debt.run += (counters.run - before.run).max(0);
        debt.queued += (counters.queued - before.queued).max(0);
        debt.system += (counters.system - before.system).max(0);

        let free = (now - self.cursor).max(0);
        let run = debt.run.min(free);
        let system = debt.system.min(run);
        let queued = debt.queued.clamp(0, free - run);
        let mut queued = if queued < LEAST_WAIT { 0 } else { queued };
        let rest = free - run - queued;
        let (earlier, later) = match (self.blocked, blocked) {
            (Some(_), Some(_)) => (rest / 2, rest - rest / 2),
            (Some(_), None) => (rest, 0),
            (None, Some(_)) => (0, rest),
            (None, None) if rest <= LAG => (0, 0),
            (None, None) if has_yielded() => (rest, 0),
            // It is waiting for a CPU, which will be counted later.
            (None, None) => {
                queued += rest;
                (0, 0)
            }
        };
        debt.run -= run;
        debt.system -= system;
        debt.queued -= queued;

        let stretches = [
            (self.last_blocked, earlier),
            (State::Runnable, queued),
            (State::User, run - system),
            (State::System, system),
        ];
        for (state, length) in stretches.into_iter().filter(|it| it.1 > 0) {
            self.spend(state, length, &mut enter);
        }
        let since = self.cursor;
        if let Some(state) = blocked {
            self.spend(state, later, &mut enter);
            self.last_blocked = state;
            // All is counted by now. What was not was taken by a hypervisor.
            self.debt.queued = self.debt.queued.max(0);
        }
        self.blocked = blocked;
        since
    }

    fn spend(&mut self, state: State, length: i64, enter: &mut impl FnMut(i64, State)) {
        if self.state.replace(state) != Some(state) {
            enter(self.cursor, state);
        }
        self.cursor += length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = 1_000_000;

    /// The percent of each state found of a thread that repeats `cycle`, under a kernel that counts
    /// a run every 4 ms and at its end, and a wait at its end.
    fn shares(cycle: &[(State, i64)]) -> [i64; State::ALL.len()] {
        let (mut timeline, mut changes) = (Timeline::new(0, Counters::default()), Vec::new());
        let (mut counted, mut exact) = (Counters::default(), Counters::default());
        let steps = cycle
            .iter()
            .flat_map(|&(state, ms)| (1..=ms).map(move |at| (state, at == ms)));
        let (mut next_look, mut looks, mut has_yielded) = (0, 0, false);
        let mut steps = steps.cycle().peekable();
        for now in 1..=20_000 {
            let (state, is_end) = steps.next().unwrap();
            exact.run += MS * i64::from(state.is_running());
            exact.system += MS * i64::from(state == State::System);
            exact.queued += MS * i64::from(state == State::Runnable);
            has_yielded |= !state.is_running() && state != State::Runnable;
            if is_end || (now % 4 == 0 && state.is_running()) {
                counted = exact;
                counted.system -= exact.system % (10 * MS);
            }
            if now >= next_look {
                looks += 1;
                next_look = now + 5 + looks * 618_034 % 1_000_000 / 100_000;
                let blocked = Some(steps.peek().unwrap().0);
                let blocked = blocked.filter(|it| !it.is_running() && *it != State::Runnable);
                let has_yielded = || std::mem::take(&mut has_yielded);
                let enter = |ts, state| changes.push((ts, state));
                timeline.advance(now * MS, counted, blocked, has_yielded, enter);
            }
        }
        changes.push((timeline.cursor, State::Stopped));
        let mut times = [0; State::ALL.len()];
        for pair in changes.windows(2) {
            assert!(pair[0].0 <= pair[1].0);
            times[pair[0].1 as usize] += pair[1].0 - pair[0].0;
        }
        times.map(|time| time / (200 * MS))
    }

    #[test]
    fn shares_hold_for_long_states_and_for_brief_ones() {
        use State::{Lock, Runnable, Sleep, System, User};
        let cycles: [&[(State, i64)]; 6] = [
            &[(User, 100)],
            &[(User, 300), (Sleep, 500), (Lock, 200)],
            &[(User, 1), (Sleep, 2)],
            &[(User, 9), (Lock, 1)],
            &[(User, 3), (System, 3), (Runnable, 47)],
            &[(Runnable, 4), (User, 6), (Lock, 31), (User, 2), (Sleep, 58)],
        ];
        for cycle in cycles {
            let (found, whole) = (shares(cycle), cycle.iter().map(|it| it.1).sum::<i64>());
            for state in State::ALL {
                let own = cycle.iter().filter(|it| it.0 == state).map(|it| it.1);
                let expected = 100 * own.sum::<i64>() / whole;
                let found = found[state as usize];
                assert!(
                    (found - expected).abs() <= 3,
                    "{state:?} of {cycle:?}: {found}"
                );
            }
        }
    }
}
