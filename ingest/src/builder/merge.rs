//! Merges a stream's runs, for any range of tracks, so that threads can share the tracks.
//!
//! A trace is written roughly in time order, so its runs barely overlap. The merge therefore
//! stays in one run until another's head is due, and most rows cost one comparison.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::row::{Row, Rows, Stream};
use super::sort::{Place, Run, Runs};
use super::spill::Spill;
use crate::error::Result;

/// Small tracks are gathered into parts of up to this many times a large feedlet's least size.
const SHARED_PART_FACTOR: u64 = 4;

pub struct Sorted<'a> {
    pub stream: Stream,
    /// The number of rows of each track.
    pub counts: Vec<u64>,
    runs: Vec<Run>,
    owner: &'a Runs,
}

impl<'a> Sorted<'a> {
    pub fn new(stream: Stream, runs: Vec<Run>, owner: &'a Runs) -> Self {
        let mut counts = Vec::new();
        for pair in runs.iter().flat_map(|run| run.starts.windows(2)) {
            let track = pair[0].track as usize;
            counts.resize(counts.len().max(track + 1), 0);
            counts[track] += u64::from(pair[1].row - pair[0].row);
        }
        Self {
            stream,
            counts,
            runs,
            owner,
        }
    }

    /// Cuts the tracks into one large track or several small ones, with their number of rows.
    pub fn parts(&self) -> Vec<(Range<u32>, u64)> {
        let large = self.owner.budget.large_feedlet;
        let mut parts: Vec<(Range<u32>, u64)> = Vec::new();
        let mut is_shared = false;
        for (track, &count) in (0..).zip(&self.counts).filter(|&(_, &count)| count > 0) {
            match parts.last_mut() {
                Some((tracks, rows))
                    if is_shared
                        && count <= large
                        && *rows + count <= SHARED_PART_FACTOR * large =>
                {
                    (tracks.end, *rows) = (track + 1, *rows + count);
                }
                _ => parts.push((track..track + 1, count)),
            }
            is_shared = count <= large;
        }
        parts
    }

    /// Visits the rows of `tracks` in order, each with its args.
    #[inline]
    pub fn scan(
        &self,
        tracks: &Range<u32>,
        mut visit: impl FnMut(&Row, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let key = |row: &Row| (row.track, self.stream.key(row));
        let mut cursors: Vec<_> = self
            .runs
            .iter()
            .filter_map(|run| Cursor::new(run, tracks))
            .collect();
        let window = self.owner.budget.window / cursors.len().max(1);
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            let (rows, _) = cursor.ahead(&self.owner.spill, window)?;
            heads.push(Reverse((key(&rows[0]), index)));
        }
        while let Some(Reverse((_, index))) = heads.pop() {
            let limit = heads.peek().map_or((u32::MAX, (0, 0, 0)), |head| head.0.0);
            let cursor = &mut cursors[index];
            while !cursor.rows.is_empty() {
                let (rows, args) = cursor.ahead(&self.owner.spill, window)?;
                let (mut taken, mut args_taken) = (0, 0);
                for row in rows.iter().take_while(|row| key(row) <= limit) {
                    visit(row, &args[args_taken..][..row.args_len as usize])?;
                    (taken, args_taken) = (taken + 1, args_taken + row.args_len as usize);
                }
                let head = rows.get(taken).map(key);
                cursor.advance(taken, args_taken);
                if let Some(head) = head {
                    heads.push(Reverse((head, index)));
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Sorted<'_> {
    fn drop(&mut self) {
        for run in &self.runs {
            if let Place::Memory(rows) = &run.place {
                self.owner
                    .resident
                    .fetch_sub(rows.bytes(), Ordering::Relaxed);
            }
        }
    }
}

/// What is left to read of one run.
struct Cursor<'a> {
    place: &'a Place,
    rows: Range<usize>,
    args_start: usize,
    /// A copy of a stretch of a spilled run, and how many of its rows and args are behind.
    window: Rows,
    passed: (usize, usize),
}

impl<'a> Cursor<'a> {
    fn new(run: &'a Run, tracks: &Range<u32>) -> Option<Self> {
        let find = |track| run.starts[run.starts.partition_point(|start| start.track < track)];
        let (start, end) = (find(tracks.start), find(tracks.end));
        (start.row < end.row).then(|| Self {
            place: &run.place,
            rows: start.row as usize..end.row as usize,
            args_start: start.args as usize,
            window: Rows::default(),
            passed: (0, 0),
        })
    }

    /// The next rows, at least one, and their args.
    fn ahead(&mut self, spill: &Spill, bytes: usize) -> Result<(&[Row], &[u8])> {
        let (rows_at, args_at) = match *self.place {
            Place::Memory(ref all) => {
                return Ok((&all.rows[self.rows.clone()], &all.args[self.args_start..]));
            }
            Place::Spilled { rows, args } => (rows, args),
        };
        if self.passed.0 == self.window.rows.len() {
            let count = (bytes / 2 / size_of::<Row>()).clamp(1, self.rows.len());
            let offset = rows_at + (self.rows.start * size_of::<Row>()) as u64;
            spill.read(offset, count, &mut self.window.rows)?;
            let (mut kept, mut args) = (0, 0);
            while kept < count && args <= bytes / 2 {
                (kept, args) = (kept + 1, args + self.window.rows[kept].args_len as usize);
            }
            self.window.rows.truncate(kept);
            spill.read(
                args_at + self.args_start as u64,
                args,
                &mut self.window.args,
            )?;
            self.passed = (0, 0);
        }
        Ok((
            &self.window.rows[self.passed.0..],
            &self.window.args[self.passed.1..],
        ))
    }

    fn advance(&mut self, rows: usize, args: usize) {
        self.rows.start += rows;
        self.args_start += args;
        self.passed = (self.passed.0 + rows, self.passed.1 + args);
    }
}
