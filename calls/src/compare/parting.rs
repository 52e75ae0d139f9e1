//! The first place where the two sides part.
//!
//! Each thread's calls are set against those of its like in the first run of `a`: the thread that
//! begins with the same call and comes at the same place among those that do. The sides part where
//! all runs of `b` leave that sequence in the same way, while all runs of `a` still follow it.

use foldhash::HashMap;

/// Of a thread's calls, only the first so many are followed.
const MOST_CALLS: usize = 1 << 20;

/// A call's path, or `None` at the end of a thread, and the time in the first run of its side.
pub type Step = (Option<u32>, Option<i64>);

#[derive(Default)]
struct Thread {
    nodes: Vec<u32>,
    times: Vec<i64>,
    /// How many runs of each side have this thread.
    runs: [usize; 2],
    /// The first call at which a run of `a` strays.
    a_strays: Option<usize>,
    /// Where and how the first run of `b` strays, and how many runs do just that.
    b_strays: Option<(usize, Step)>,
    b_alike: usize,
}

#[derive(Default)]
pub struct Parting {
    side: usize,
    is_first_run: bool,
    /// Of the first run of each side.
    starts: [Option<i64>; 2],
    threads: Vec<Thread>,
    /// By its first call, and how many threads of its run began with that before it.
    numbers: HashMap<(u32, u32), usize>,
    begun: HashMap<u32, u32>,
    /// The thread, and how many calls it has made. `None` before its first.
    current: Option<(usize, usize)>,
    kept_calls: usize,
}

impl Parting {
    pub fn start_run(&mut self, side: usize, is_first_run: bool) {
        (self.side, self.is_first_run) = (side, is_first_run);
        self.begun.clear();
    }

    fn is_recording(&self) -> bool {
        self.side == 0 && self.is_first_run
    }

    fn start_thread(&mut self, node: u32, ts: i64) -> (usize, usize) {
        let begun = self.begun.entry(node).or_default();
        *begun += 1;
        let number = *(self.numbers.entry((node, *begun))).or_insert(self.threads.len());
        if number == self.threads.len() {
            self.threads.push(Thread::default());
        }
        self.threads[number].runs[self.side] += 1;
        if self.is_first_run {
            let start = &mut self.starts[self.side];
            *start = Some(start.unwrap_or(ts).min(ts));
        }
        (number, 0)
    }

    #[inline]
    pub fn see(&mut self, node: u32, ts: i64) {
        let (number, made) = self.current.unwrap_or_else(|| self.start_thread(node, ts));
        self.current = Some((number, MOST_CALLS.min(made + 1)));
        if made == MOST_CALLS {
            return;
        }
        if self.is_recording() {
            self.threads[number].nodes.push(node);
            self.threads[number].times.push(ts);
            self.kept_calls += 1;
        } else if self.threads[number].nodes.get(made) != Some(&node) {
            self.stray(number, made, (Some(node), Some(ts)));
        }
    }

    pub fn end_thread(&mut self) {
        if let Some((number, made)) = self.current
            && made < self.threads[number].nodes.len()
        {
            self.stray(number, made, (None, None));
        }
        self.current = None;
    }

    fn stray(&mut self, number: usize, at: usize, step: Step) {
        self.current = Some((number, MOST_CALLS));
        let thread = &mut self.threads[number];
        if self.side == 0 {
            thread.a_strays = Some(thread.a_strays.unwrap_or(at).min(at));
        } else {
            let (first_at, first_step) = *thread.b_strays.get_or_insert((at, step));
            thread.b_alike += usize::from((first_at, first_step.0) == (at, step.0));
        }
    }

    /// What each side does there, given how many runs each has.
    pub fn earliest(&self, runs: [usize; 2]) -> Option<[Step; 2]> {
        let parts = |thread: &Thread| {
            let (at, in_b) = match thread.b_strays {
                None if thread.runs[1] == 0 && runs[1] > 0 => (0, (None, None)),
                strays => strays.filter(|_| thread.b_alike == runs[1])?,
            };
            let followers = if thread.nodes.is_empty() { 0 } else { runs[0] };
            let is_followed = thread.a_strays.is_none_or(|strays| at < strays);
            let in_a = (thread.nodes.get(at).copied(), thread.times.get(at).copied());
            (thread.runs[0] == followers && is_followed).then_some([in_a, in_b])
        };
        let since_start = |steps: &[Step; 2]| {
            let since = |side: usize| Some(steps[side].1?.saturating_sub(self.starts[side]?));
            (0..2).filter_map(since).min()
        };
        self.threads
            .iter()
            .filter_map(parts)
            .min_by_key(since_start)
    }

    pub fn bytes(&self) -> usize {
        12 * self.kept_calls + crate::vec_bytes(&self.threads) + crate::map_bytes(&self.numbers)
    }
}
