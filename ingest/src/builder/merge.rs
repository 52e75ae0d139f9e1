//! Merges a stream's runs, for any range of tracks, so that threads can share the tracks.
//!
//! A trace is written roughly in time order, so its runs barely overlap. The merge therefore
//! stays in one run until another's head is due, and most rows cost one comparison.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::page;
use super::row::{Row, Stream};
use super::sort::{Page, Place, Run, Runs, StreamRuns};
use super::spill::Spill;
use crate::error::Result;

/// Small tracks are gathered into parts of up to this many times a large feedlet's least size.
const SHARED_PART_FACTOR: u64 = 4;

/// Reading more of a spilled run at once gains nothing.
const READ_BYTES: usize = 256 << 10;

pub struct Sorted<'a> {
    pub stream: Stream,
    /// The number of rows of each track.
    pub counts: Vec<u64>,
    runs: Vec<Run>,
    owner: &'a Runs,
}

impl<'a> Sorted<'a> {
    pub fn new(stream: Stream, StreamRuns { runs, counts }: StreamRuns, owner: &'a Runs) -> Self {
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
        let spill = &self.owner.spill;
        let window = (self.owner.budget.window / cursors.len().max(1)).min(READ_BYTES);
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            if cursor.turn_page(tracks, spill, window)? {
                heads.push(Reverse((key(&cursor.rows[cursor.row]), index)));
            }
        }
        let mut next = heads.pop();
        while let Some(Reverse((_, index))) = next {
            let limit = heads.peek().map_or((u32::MAX, (0, 0, 0)), |head| head.0.0);
            let cursor = &mut cursors[index];
            next = loop {
                let (mut at, mut args_at, bytes) = (cursor.row, cursor.args_at, cursor.bytes());
                for row in cursor.rows[at..].iter().take_while(|row| key(row) <= limit) {
                    let args_end = args_at + row.args_len as usize;
                    visit(row, &bytes[args_at..args_end])?;
                    (at, args_at) = (at + 1, args_end);
                }
                (cursor.row, cursor.args_at) = (at, args_at);
                // Changing places with the least head is one walk of the heap, not two.
                if let Some(head) = cursor.rows.get(at) {
                    let own = Reverse((key(head), index));
                    break heads
                        .peek_mut()
                        .map(|mut least| std::mem::replace(&mut *least, own));
                }
                if !cursor.turn_page(tracks, spill, window)? {
                    break heads.pop();
                }
            };
        }
        Ok(())
    }
}

impl Drop for Sorted<'_> {
    fn drop(&mut self) {
        for run in &self.runs {
            if let Place::Memory(bytes) = &run.place {
                self.owner
                    .resident
                    .fetch_sub(bytes.len(), Ordering::Relaxed);
            }
        }
    }
}

/// What is left to read of one run.
struct Cursor<'a> {
    place: &'a Place,
    unread: &'a [Page],
    /// The current page, the next row in it, and where in [`Self::bytes`] that row's args are.
    rows: Vec<Row>,
    row: usize,
    args_at: usize,
    /// A copy of some pages of a spilled run, and where in the run it starts.
    window: Vec<u8>,
    window_start: usize,
}

impl<'a> Cursor<'a> {
    fn new(run: &'a Run, tracks: &Range<u32>) -> Option<Self> {
        let start = run
            .pages
            .partition_point(|page| *page.tracks.end() < tracks.start);
        let end = run
            .pages
            .partition_point(|page| *page.tracks.start() < tracks.end);
        (start < end).then(|| Self {
            place: &run.place,
            unread: &run.pages[start..end],
            rows: Vec::new(),
            row: 0,
            args_at: 0,
            window: Vec::new(),
            window_start: 0,
        })
    }

    fn bytes(&self) -> &[u8] {
        match self.place {
            Place::Memory(bytes) => bytes,
            Place::Spilled { .. } => &self.window,
        }
    }

    /// Moves to the next page's rows of `tracks`, and says whether there are any.
    fn turn_page(&mut self, tracks: &Range<u32>, spill: &Spill, window: usize) -> Result<bool> {
        let Some(page) = self.unread.split_off_first() else {
            return Ok(false);
        };
        let Range { start, end } = page.bytes;
        if let Place::Spilled { offset } = self.place
            && end > self.window_start + self.window.len()
        {
            let ends = self.unread.iter().map(|page| page.bytes.end);
            let end = ends
                .take_while(|end| end - start <= window)
                .last()
                .unwrap_or(end);
            spill.read(offset + start as u64, end - start, &mut self.window)?;
            self.window_start = start;
        }
        let (start, mut rows) = (start - self.window_start, std::mem::take(&mut self.rows));
        let args_start = start + page::unpack(&self.bytes()[start..], &mut rows);
        rows.truncate(rows.partition_point(|row| row.track < tracks.end));
        self.row = rows.partition_point(|row| row.track < tracks.start);
        let passed_args: usize = rows[..self.row]
            .iter()
            .map(|row| row.args_len as usize)
            .sum();
        (self.args_at, self.rows) = (args_start + passed_args, rows);
        Ok(self.row < self.rows.len())
    }
}
