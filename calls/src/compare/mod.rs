//! Where two sets of runs differ, by path and by position in loops.
//!
//! A first pass over all runs totals each path in each run, counts the rounds of its loops, and
//! looks for the place where the two sides part. A second splits the heaviest paths into cells by
//! round, so that a call is set against the calls at its own position in the other runs.
//!
//! | Module | Job |
//! |---|---|
//! | `walk` | Turns calls into entries and exits, by nesting or by their stated parents |
//! | `tally` | Totals those by path, run and cell |
//! | `parting` | Finds the first call that all runs of one side make, and none of the other |
//! | `estimate` | Gives a difference its standard error |
//! | `speeds` | Tells how fast each run was in general |
//! | `judge` | Decides what is a change and what is noise |
//! | `ranked` | Lists the paths, the weightiest change first |

mod cells;
mod estimate;
mod judge;
mod parting;
mod ranked;
mod speeds;
mod tally;
mod walk;

pub use estimate::ENOUGH_RUNS;
pub use judge::{Difference, Strictness, Verdict};
pub use ranked::{Differences, RankedPath};
use tally::Tally;
use walk::Walk;

use crate::{Call, Link, Texts};

/// Takes all the runs of one side, and then all of the other, as often as [`Self::restart`] asks.
#[derive(Default)]
pub struct Comparison {
    walk: Walk,
    tally: Tally,
}

impl Comparison {
    /// `side` is 0 for `a` and 1 for `b`.
    pub fn start_run(&mut self, side: usize) {
        self.start_feed();
        self.tally.start_run(side);
    }

    /// Ids are unique only within a feed.
    pub fn start_feed(&mut self) {
        self.walk.end_feed(&mut self.tally);
    }

    pub fn start_thread(&mut self) {
        self.walk.end_thread(&mut self.tally);
    }

    /// Must have seen a name before a call or a stack has it.
    pub fn learn(&mut self, names: &Texts) {
        self.tally.learn(names);
    }

    /// Without a `self_dur`, it is what the calls inside this one leave.
    #[inline]
    pub fn push_call(&mut self, call: Call, link: Link, self_dur: Option<i64>) {
        self.walk.push(call, link, self_dur, &mut self.tally);
    }

    /// So many samples of a stack, outermost frame first, that stand for `amount` together.
    pub fn push_stack(&mut self, frames: impl Iterator<Item = u32>, samples: i64, amount: i64) {
        self.tally.add_stack(frames, samples, amount);
    }

    /// Ends a pass. If this gives true, all runs must be given again.
    pub fn restart(&mut self) -> bool {
        self.start_feed();
        if self.walk.starts_linking() {
            self.tally = Tally::default();
            return true;
        }
        self.tally.end_pass()
    }

    pub fn into_differences(self, names: &Texts, strictness: Strictness) -> Differences {
        Differences::new(self.tally, names, strictness)
    }

    /// With what [`Self::into_differences`] will need.
    pub fn bytes(&self) -> usize {
        self.walk.bytes()
            + self.tally.bytes()
            + self.tally.nodes.len() * Differences::BYTES_PER_PATH
    }
}
