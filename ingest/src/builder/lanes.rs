//! Packs async intervals onto lanes, which then nest like threads.
//!
//! The overlapping intervals of one id are a tree. A tree takes the lowest free lane of its
//! track and holds it until it ends, so unrelated ids never contain each other and a million
//! short requests need a handful of lanes. Trees beyond the budget's number of lanes share one
//! last lane, on which each still nests alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::row::{Row, Stream, flag};
use super::sort::{Runs, Sorter};
use crate::error::Result;

pub struct Lane {
    /// The track that it is a lane of.
    pub track: u32,
    pub number: u32,
}

/// Moves async intervals to [`Stream::Intervals`], on new tracks numbered from `first_track`.
pub fn assign(runs: &Runs, first_track: u32) -> Result<Vec<Lane>> {
    let mut sorter = Sorter::new(runs);
    let mut lanes: Vec<Lane> = Vec::new();
    let mut packer = Packer::default();
    let mut lane_zero = first_track;
    runs.take(Stream::AsyncIntervals)
        .scan(&(0..first_track), |row, args| {
            if lanes.last().is_some_and(|lane| lane.track != row.track) {
                packer = Packer::default();
                lane_zero = first_track + lanes.len() as u32;
            }
            let number = packer.place(row, runs.budget.lanes);
            let track = lane_zero + number;
            if track == first_track + lanes.len() as u32 {
                lanes.push(Lane {
                    track: row.track,
                    number,
                });
            }
            let flags = if number == runs.budget.lanes {
                flag::OWN_TREE
            } else {
                0
            };
            sorter.push(
                Stream::Intervals,
                Row {
                    track,
                    ..row.with(flags)
                },
                args,
            )
        })?;
    sorter.finish()?;
    Ok(lanes)
}

#[derive(Default)]
struct Packer {
    /// The lane and the end so far of each id's tree.
    trees: HashMap<u64, (u32, i64)>,
    /// When to look again whether an id's tree has ended.
    checks: BinaryHeap<Reverse<(i64, u64)>>,
    free: BinaryHeap<Reverse<u32>>,
    used: u32,
}

impl Packer {
    fn place(&mut self, row: &Row, shared_lane: u32) -> u32 {
        while let Some(&Reverse((due, id))) = self.checks.peek()
            && due <= row.ts
        {
            self.checks.pop();
            let (lane, end) = self.trees[&id];
            if end > row.ts {
                self.checks.push(Reverse((end, id)));
                continue;
            }
            self.trees.remove(&id);
            if lane != shared_lane {
                self.free.push(Reverse(lane));
            }
        }
        let end = row.ts + row.value;
        let (lane, tree_end) = self.trees.entry(row.tag).or_insert_with(|| {
            self.checks.push(Reverse((end, row.tag)));
            let lane = self.free.pop().map_or(self.used, |free| free.0);
            self.used = self.used.max(lane + 1).min(shared_lane);
            (lane, end)
        });
        *tree_end = end.max(*tree_end);
        *lane
    }
}
