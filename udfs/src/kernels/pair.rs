//! `pair`: matches the ends of one group with its begins.

use std::collections::VecDeque;
use std::ops::Range;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Pairing {
    /// An end closes the latest open begin, as calls do.
    Nested,
    /// An end closes the earliest open begin, as in a queue.
    Fifo,
}

pub struct Events<'a> {
    pub ts: &'a [i64],
    pub rows: Range<usize>,
}

impl Pairing {
    /// Calls `paired` with each begin and its end. An end with nothing open is passed over.
    ///
    /// `begins_first` orders a begin and an end at the same time. Where it cannot tell, the end
    /// closes something older if it can.
    pub fn pair(
        self,
        mut begins: Events,
        ends: Events,
        begins_first: impl Fn(usize, usize) -> Option<bool>,
        mut paired: impl FnMut(usize, usize),
    ) {
        let mut open = VecDeque::new();
        for end in ends.rows {
            while let Some(begin) = begins.rows.clone().next()
                && (begins.ts[begin] < ends.ts[end]
                    || begins.ts[begin] == ends.ts[end]
                        && begins_first(begin, end).unwrap_or(open.is_empty()))
            {
                open.push_back(begin);
                begins.rows.start += 1;
            }
            let closed = match self {
                Self::Nested => open.pop_back(),
                Self::Fifo => open.pop_front(),
            };
            if let Some(begin) = closed {
                paired(begin, end);
            }
        }
    }
}
