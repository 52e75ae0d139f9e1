//! Gives each interval its id, parent, depth and self time, and binds flows to intervals.
//!
//! Input is sorted by start, longest first among equal starts, so a parent always precedes its
//! children. Intervals are half-open: `[0, 5)` contains neither `[5, 9)` nor the instant at 5.
//!
//! An interval that starts inside another and outlives it is not that one's child. It also
//! takes its place on the stack: whatever else the first contains, the second does too, and
//! starts later. Children may thus overlap, and self time subtracts their union.
//!
//! Only open intervals are held, so memory follows the depth of the trace, not its length.

use foldhash::HashMap;

use super::block::{Blocks, Nesting, Slot};
use super::provisional::carried_id;
use super::row::{Row, Stream, flag};
use super::sort::Sorter;
use super::spans::{Placement, split_prefix};
use super::{Binding, NO_INTERVAL};
use crate::anomaly::{Anomalies, Oddity};
use crate::error::Result;

#[derive(Clone, Copy)]
struct Open {
    id: i64,
    end: i64,
    /// How far its children reach so far.
    covered_to: i64,
    self_dur: i64,
    slot: Slot,
}

pub struct Nester<'a, 'b> {
    blocks: Blocks<'a>,
    flow_points: &'a mut Sorter<'b>,
    anomalies: &'a mut Anomalies,
    next_id: i64,
    /// A track's ids start at the number of rows before it, and these rows take no id.
    anchors_passed: i64,
    track: u32,
    stack: Vec<Open>,
    /// The stacks of [`flag::OWN_TREE`] rows, and at what number to drop those that have ended.
    trees: HashMap<u64, Vec<Open>>,
    prune_at: usize,
    /// Points of flows that wait for the next interval.
    anchors: Vec<Row>,
    /// The time and id of the latest start, and of the latest end that a flow's point fell on.
    last_start: Option<(i64, i64)>,
    last_touched: Option<(i64, i64)>,
}

impl<'a, 'b> Nester<'a, 'b> {
    pub fn new(
        blocks: Blocks<'a>,
        first_id: i64,
        flow_points: &'a mut Sorter<'b>,
        anomalies: &'a mut Anomalies,
    ) -> Self {
        Self {
            blocks,
            flow_points,
            anomalies,
            next_id: first_id,
            anchors_passed: 0,
            track: 0,
            stack: Vec::new(),
            trees: HashMap::default(),
            prune_at: 0,
            anchors: Vec::new(),
            last_start: None,
            last_touched: None,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &Row, args: &[u8]) -> Result<()> {
        if row.track != self.track {
            self.leave_track()?;
            self.track = row.track;
        }
        if !row.has(flag::ANCHOR | flag::OWN_TREE | flag::STATED) {
            self.nest(row, args)
        } else if row.has(flag::ANCHOR) {
            self.anchors_passed += 1;
            self.anchor(row)
        } else if row.has(flag::OWN_TREE) {
            self.nest_in_own_tree(row, args)
        } else {
            self.place(row, args)
        }
    }

    #[inline(never)]
    fn place(&mut self, row: &Row, args: &[u8]) -> Result<()> {
        let (Placement { dur, nesting }, args) = split_prefix(args);
        let row = Row { value: dur, ..*row };
        let slot = self.blocks.push_interval(&row, args, nesting)?;
        self.blocks.set_self_time(slot, nesting.self_dur)
    }

    pub fn finish(mut self) -> Result<()> {
        self.leave_track()?;
        self.blocks.cut()
    }

    #[inline(always)]
    fn nest(&mut self, row: &Row, args: &[u8]) -> Result<()> {
        let (mut id, end) = (self.next_id, row.ts + row.value);
        if row.has(flag::CARRIED) {
            id = carried_id(row);
        }
        self.next_id += 1;
        let mut crosses = false;
        while let Some(open) = self
            .stack
            .pop_if(|open| open.end < end || open.end <= row.ts)
        {
            crosses |= open.end > row.ts;
            self.blocks.set_self_time(open.slot, open.self_dur)?;
        }
        if crosses {
            self.anomalies.note(Oddity::CROSSING, row.position());
        }
        let mut nesting = Nesting {
            id,
            parent_id: NO_INTERVAL,
            self_dur: 0,
            depth: self.stack.len() as i64,
        };
        if let Some(parent) = self.stack.last_mut() {
            nesting.parent_id = parent.id;
            parent.self_dur -= (end - row.ts.max(parent.covered_to)).max(0);
            parent.covered_to = parent.covered_to.max(end);
        }
        let slot = self.blocks.push_interval(row, args, nesting)?;
        self.stack.push(Open {
            id,
            end,
            covered_to: row.ts,
            self_dur: row.value,
            slot,
        });
        self.last_start = Some((row.ts, id));
        if row.has(flag::FLOW_IN | flag::FLOW_OUT) {
            self.bind(row, id)?;
        }
        self.bind_anchors(id)
    }

    #[inline(never)]
    fn nest_in_own_tree(&mut self, row: &Row, args: &[u8]) -> Result<()> {
        if self.trees.len() > self.prune_at {
            self.close_trees(row.ts)?;
            self.prune_at = 2 * self.trees.len();
        }
        self.stack = self
            .trees
            .remove(&row.tag)
            .unwrap_or_else(|| Vec::with_capacity(1));
        self.nest(row, args)?;
        self.trees.insert(row.tag, std::mem::take(&mut self.stack));
        Ok(())
    }

    fn close_trees(&mut self, ended_by: i64) -> Result<()> {
        let ended = self.trees.extract_if(|_, stack| stack[0].end <= ended_by);
        ended
            .flat_map(|(_, stack)| stack)
            .try_for_each(|open| self.blocks.set_self_time(open.slot, open.self_dur))
    }

    /// A point belongs to the innermost interval that starts at it or holds it; failing that,
    /// to one that ends at it, as happens when a coarse clock rounds both to the same tick.
    #[inline(never)]
    fn anchor(&mut self, point: &Row) -> Result<()> {
        if point.value == Binding::Next as i64 {
            self.anchors.push(*point);
            return Ok(());
        }
        while let Some(open) = self.stack.pop_if(|open| open.end <= point.ts) {
            self.last_touched = Some((open.end, open.id));
            self.blocks.set_self_time(open.slot, open.self_dur)?;
        }
        let at_point =
            |moment: Option<(i64, i64)>| Some(moment.filter(|(ts, _)| *ts == point.ts)?.1);
        let id = at_point(self.last_start)
            .or(self.stack.last().map(|open| open.id))
            .or(at_point(self.last_touched));
        self.bind(point, id.unwrap_or(NO_INTERVAL))
    }

    #[inline(always)]
    fn bind_anchors(&mut self, id: i64) -> Result<()> {
        while let Some(point) = self.anchors.pop() {
            self.bind(&point, id)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn bind(&mut self, point: &Row, id: i64) -> Result<()> {
        if id == NO_INTERVAL {
            self.anomalies.note(Oddity::UNBOUND_FLOW, point.position());
        }
        self.flow_points.push(
            Stream::FlowPoints,
            Row {
                value: id,
                ..point.bucketed()
            },
            &[],
        )
    }

    #[cold]
    fn leave_track(&mut self) -> Result<()> {
        while let Some(open) = self.stack.pop() {
            self.blocks.set_self_time(open.slot, open.self_dur)?;
        }
        self.next_id += std::mem::take(&mut self.anchors_passed);
        (self.last_start, self.last_touched) = (None, None);
        if !self.trees.is_empty() {
            self.close_trees(i64::MAX)?;
        }
        self.bind_anchors(NO_INTERVAL)
    }
}
