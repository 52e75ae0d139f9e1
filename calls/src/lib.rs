//! The algorithms over calls that SQL functions and figures share.
//!
//! Most take the [`Call`]s of one thread at a time, by start and with callers first. They hold
//! what is open rather than what has passed, and none recurses over a trace's depth.
//!
//! | Type | Finds |
//! |---|---|
//! | [`Nest`] | Each call's caller and self time |
//! | [`CallTree`] | Totals by path |
//! | [`Descendants`] | All that some calls called |
//! | [`Repeats`] | Loops, recursion, and the shape of each call |
//! | [`Activity`] | The critical path of a call |
//! | [`Comparison`] | Where two sets of runs differ |

mod activity;
mod compare;
mod critical;
mod descendants;
mod forest;
mod ids;
pub mod names;
mod nest;
mod paths;
mod repeats;
mod spread;
mod squares;
mod texts;
mod tree;
mod tree_rows;

pub use activity::{Activity, Recorded, Span, Stretch};
pub use compare::{
    Comparison, Difference, Differences, ENOUGH_RUNS, RankedPath, Strictness, Verdict,
};
pub use critical::{Cause, Part};
pub use descendants::Descendants;
pub use forest::{Forest, Room, SetAside};
pub use ids::IdSet;
pub use nest::{Call, Nest, Open};
pub use paths::{Paths, Totals};
pub use repeats::{Execution, Likeness, Repeats, Repetition};
pub use spread::Spread;
pub use texts::Texts;
pub use tree::{CallTree, Link};
pub use tree_rows::{TreeRow, TreeRows};

/// About what a hash map has allocated.
fn map_bytes<K, V>(map: &foldhash::HashMap<K, V>) -> usize {
    map.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}

fn vec_bytes<T>(vec: &Vec<T>) -> usize {
    vec.capacity() * size_of::<T>()
}
