//! Makes intervals of begins and ends.
//!
//! Marks pair in time order, and in source order where times are equal. An end closes the
//! latest open begin of its name, or the latest of all if it has no name. Each mark costs the
//! same however many are open, and only the open ones are held.

use foldhash::HashMap;

use super::FeedBuilder;
use super::provisional::Provisional;
use super::row::{NONE, Row, Stream, flag};
use super::sort::Sorter;
use crate::anomaly::{Anomalies, Oddity};
use crate::error::Result;
use crate::json::merge_objects;
use crate::workers::{self, Queue};

/// How many open begins of an async id an end searches for one from its own process.
const OWN_TRACK_SEARCH: usize = 1024;

/// Pairs [`Stream::Marks`] or [`Stream::AsyncMarks`]. Open begins run to `last_moment`.
pub fn pair(builder: &FeedBuilder, stream: Stream, last_moment: i64) -> Result<()> {
    let marks = builder.runs.take(stream);
    let parts = marks.parts();
    let threads = builder.budget().threads.min(parts.len());
    let parts = Queue::new(parts);
    workers::run(0..threads, |_| {
        let mut pairer = Pairer {
            is_async: stream == Stream::AsyncMarks,
            last_moment,
            provisional: builder.provisional.as_ref(),
            scope: 0,
            open: OpenBegins::default(),
            merged_args: Vec::new(),
            sorter: Sorter::new(&builder.runs),
            anomalies: Anomalies::default(),
        };
        parts.drain(|(tracks, _)| marks.scan(tracks, |mark, args| pairer.mark(mark, args)))?;
        pairer.leave_scope()?;
        builder.note(&pairer.anomalies);
        pairer.sorter.finish()
    })
}

struct Pairer<'a> {
    is_async: bool,
    last_moment: i64,
    provisional: Option<&'a Provisional>,
    /// The track or the async id whose marks are passing.
    scope: u64,
    open: OpenBegins,
    merged_args: Vec<u8>,
    sorter: Sorter<'a>,
    anomalies: Anomalies,
}

impl Pairer<'_> {
    #[inline]
    fn mark(&mut self, mark: &Row, args: &[u8]) -> Result<()> {
        let scope = if self.is_async {
            mark.tag
        } else {
            mark.track.into()
        };
        if scope != self.scope {
            self.leave_scope()?;
            self.scope = scope;
        }
        if !mark.has(flag::END) {
            let slot = self.open.push(mark, args);
            if mark.has(flag::UNFINISHED) {
                self.open.take_latest();
                return self.abandon(slot);
            }
        } else if let Some(slot) = self.open.take_match(mark) {
            return self.emit(slot, mark.ts, 0, args);
        } else {
            self.anomalies.note(Oddity::UNMATCHED_END, mark.position());
        }
        Ok(())
    }

    fn leave_scope(&mut self) -> Result<()> {
        while let Some(slot) = self.open.take_latest() {
            self.abandon(slot)?;
        }
        Ok(())
    }

    fn abandon(&mut self, slot: u32) -> Result<()> {
        let Begin { row, args, .. } = &self.open.slots[slot as usize];
        let Some(provisional) = self.provisional else {
            self.anomalies.note(Oddity::UNFINISHED, row.position());
            return self.emit(slot, self.last_moment, flag::UNFINISHED, &[]);
        };
        let stream = match self.is_async {
            true => Stream::AsyncMarks,
            false => Stream::Marks,
        };
        provisional.carry(stream, *row, args);
        self.emit(
            slot,
            self.last_moment,
            flag::UNFINISHED | flag::CARRIED,
            &[],
        )
    }

    #[inline]
    fn emit(&mut self, slot: u32, end: i64, mut flags: u8, end_args: &[u8]) -> Result<()> {
        let begin = &self.open.slots[slot as usize];
        if self
            .provisional
            .is_some_and(|it| it.was_carried(&begin.row))
        {
            flags |= flag::CARRIED;
        }
        let args = match (&begin.args[..], end_args) {
            (args, []) | ([], args) => args,
            (under, over) => {
                self.merged_args.clear();
                merge_objects(under, over, &mut self.merged_args);
                &self.merged_args
            }
        };
        let row = Row {
            value: end.saturating_sub(begin.row.ts),
            ..begin.row.with(flags)
        };
        if self.is_async {
            let track = begin.row.value as u32;
            self.sorter
                .push(Stream::AsyncIntervals, Row { track, ..row }, args)
        } else {
            self.sorter.push(Stream::Intervals, row, args)
        }
    }
}

#[derive(Default)]
struct Begin {
    row: Row,
    args: Vec<u8>,
    earlier: Option<u32>,
    later: Option<u32>,
    /// The begin of the same name before this one.
    namesake: Option<u32>,
}

/// A list in order of opening, from which any begin can leave. A slot that was taken keeps its
/// content until the next push.
#[derive(Default)]
struct OpenBegins {
    slots: Vec<Begin>,
    free: Vec<u32>,
    latest: Option<u32>,
    latest_by_name: HashMap<u32, u32>,
}

impl OpenBegins {
    #[inline]
    fn push(&mut self, row: &Row, args: &[u8]) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Begin::default());
            self.slots.len() as u32 - 1
        });
        let earlier = self.latest.replace(slot);
        if let Some(earlier) = earlier {
            self.slots[earlier as usize].later = Some(slot);
        }
        let begin = &mut self.slots[slot as usize];
        (begin.row, begin.earlier, begin.later) = (*row, earlier, None);
        begin.namesake = self.latest_by_name.insert(row.name, slot);
        args.clone_into(&mut begin.args);
        slot
    }

    fn take_latest(&mut self) -> Option<u32> {
        Some(self.take(self.latest?, None))
    }

    #[inline]
    fn take_match(&mut self, end: &Row) -> Option<u32> {
        if end.name == NONE {
            return self.take_latest();
        }
        let latest = *self.latest_by_name.get(&end.name)?;
        // Async ids are global, yet processes count them alike. `value` tells their tracks apart.
        let (mut slot, mut follower) = (latest, None);
        for _ in 0..OWN_TRACK_SEARCH {
            let begin = &self.slots[slot as usize];
            if begin.row.value == end.value {
                return Some(self.take(slot, follower));
            }
            let Some(namesake) = begin.namesake else {
                break;
            };
            (slot, follower) = (namesake, Some(slot));
        }
        Some(self.take(latest, None))
    }

    /// `follower` is the next open begin of the same name.
    #[inline]
    fn take(&mut self, slot: u32, follower: Option<u32>) -> u32 {
        let Begin {
            row,
            earlier,
            later,
            namesake,
            ..
        } = self.slots[slot as usize];
        match (follower, namesake) {
            (Some(follower), _) => self.slots[follower as usize].namesake = namesake,
            (None, Some(namesake)) => drop(self.latest_by_name.insert(row.name, namesake)),
            (None, None) => drop(self.latest_by_name.remove(&row.name)),
        }
        if let Some(earlier) = earlier {
            self.slots[earlier as usize].later = later;
        }
        match later {
            Some(later) => self.slots[later as usize].earlier = earlier,
            None => self.latest = earlier,
        }
        self.free.push(slot);
        slot
    }
}
