//! The one shape in which every record is buffered, sorted and spilled.

use bytemuck::{Pod, Zeroable};

use super::spans::{Statement, split_prefix};
use super::states::Detail;

/// In place of a name or category.
pub const NONE: u32 = u32::MAX;

/// What a row holds beyond these is up to its [`Stream`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub track: u32,
    pub name: u32,
    pub category: u32,
    pub args_len: u32,
    pub ts: i64,
    pub value: i64,
    pub tag: u64,
    /// The position in the source, above a byte of [`flag`]s.
    pub origin: u64,
}

pub mod flag {
    pub const END: u8 = 1;
    /// Of an interval, which has no use for [`END`]: it is in several segments of a live feed.
    pub const CARRIED: u8 = END;
    pub const UNFINISHED: u8 = 1 << 1;
    /// A link of the flow in `tag` arrives here.
    pub const FLOW_IN: u8 = 1 << 2;
    pub const FLOW_OUT: u8 = 1 << 3;
    /// Nothing links on from before this point of the flow.
    pub const FLOW_END: u8 = 1 << 4;
    /// No interval, but a point of a flow that looks for its interval.
    pub const ANCHOR: u8 = 1 << 5;
    /// Nests only among the rows of its track that have the same `tag`.
    pub const OWN_TREE: u8 = 1 << 6;
    /// Its nesting is known already. Of a flow's point: it is a span that others may link from.
    pub const STATED: u8 = 1 << 7;
}

impl Row {
    pub fn position(&self) -> u64 {
        self.origin >> 8
    }

    pub fn has(&self, flags: u8) -> bool {
        self.origin as u8 & flags != 0
    }

    pub fn with(mut self, flags: u8) -> Self {
        self.origin |= u64::from(flags);
        self
    }

    /// Spreads rows over a few tracks by their `tag`, so that threads can share the tags.
    pub fn bucketed(self) -> Self {
        Self {
            track: (self.tag % 64) as u32,
            ..self
        }
    }
}

/// A kind of row with its own sorted runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// `value` is the duration and `tag` a flow.
    Intervals,
    /// `value` is a float's bits and `tag` the `seq`.
    Samples,
    /// `tag` is the `seq`.
    Events,
    /// `value` is the weight, the category the kind, and the args the reader's key to the frames.
    Stacks,
    /// Changes of a thread's state. `tag` says which, and `value` is a wait's duration.
    States,
    /// Intervals with stated parents, bucketed by the family in `tag`. `value` is the track.
    Spans,
    /// Begins and ends on a track. `tag` is a flow.
    Marks,
    /// Begins and ends, bucketed by the id in `tag`. `value` is the track.
    AsyncMarks,
    /// Paired, but not yet on lanes. `value` is the duration and `tag` the id.
    AsyncIntervals,
    /// Bucketed by the flow in `tag`. `value` is the id of the interval.
    FlowPoints,
    /// `ts` and `value` are the ids of the two intervals.
    Flows,
}

impl Stream {
    pub const ALL: [Self; 11] = [
        Self::Intervals,
        Self::Samples,
        Self::Events,
        Self::Stacks,
        Self::States,
        Self::Spans,
        Self::Marks,
        Self::AsyncMarks,
        Self::AsyncIntervals,
        Self::FlowPoints,
        Self::Flows,
    ];

    /// Changes the numbers of the tracks in a row that is as its reader gave it.
    #[inline(always)]
    pub fn renumber_tracks(self, row: &mut Row, mut number: impl FnMut(u32) -> u32) {
        row.track = number(row.track);
        if self == Self::States {
            let detail = Detail::of(row);
            row.tag = detail.with_waker(number(detail.waker()));
        }
    }

    /// A sorted row as its reader gave it.
    pub fn as_collected(self, row: Row) -> Row {
        match self {
            Self::AsyncMarks | Self::Spans => Row {
                track: row.value as u32,
                value: 0,
                ..row
            },
            _ => row,
        }
    }

    /// The last moment of a reader's record.
    #[inline(always)]
    pub fn end(self, row: &Row, args: &[u8]) -> i64 {
        match self {
            Self::Intervals | Self::States if !row.has(flag::ANCHOR) => row.ts + row.value,
            Self::Spans => row.ts + split_prefix::<Statement>(args).0.dur,
            _ => row.ts,
        }
    }

    /// The order of a track's rows.
    #[inline(always)]
    pub fn key(self, row: &Row) -> (i64, i64, u64) {
        match self {
            Self::Intervals | Self::AsyncIntervals => (row.ts, !row.value, row.origin),
            Self::AsyncMarks | Self::FlowPoints | Self::Spans => {
                (row.tag as i64, row.ts, row.origin)
            }
            Self::Samples | Self::Events => (row.ts, 0, row.tag),
            _ => (row.ts, 0, row.origin),
        }
    }
}

/// Rows, and their args end to end in the same order.
#[derive(Debug, Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    pub args: Vec<u8>,
}

impl Rows {
    #[inline(always)]
    pub fn push(&mut self, row: Row, args: &[u8]) {
        self.rows.push(Row {
            args_len: args.len() as u32,
            ..row
        });
        if !args.is_empty() {
            self.args.extend_from_slice(args);
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + self.args.len()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.args.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Row, &[u8])> {
        self.rows.iter().scan(&self.args[..], |rest, row| {
            Some((row, rest.split_off(..row.args_len as usize)?))
        })
    }
}
