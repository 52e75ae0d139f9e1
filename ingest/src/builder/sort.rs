//! Sorts buffered rows into runs, which stay in memory while the budget lasts and spill after.
//!
//! Rows are dealt to their tracks by counting. Within a track only 8-byte keys move: the
//! leading bits of the time above the row's index. Ties among those get the full comparison.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::budget::Budget;
use super::merge::Sorted;
use super::row::{Row, Rows, Stream};
use super::spill::Spill;
use crate::error::Result;

const STREAMS: usize = Stream::ALL.len();

/// Rows sorted by track and then by their stream's key.
pub struct Run {
    pub place: Place,
    /// Where each track starts, and lastly where all end.
    pub starts: Vec<TrackStart>,
}

pub enum Place {
    Memory(Rows),
    Spilled { rows: u64, args: u64 },
}

#[derive(Clone, Copy)]
pub struct TrackStart {
    pub track: u32,
    pub row: u32,
    pub args: u32,
}

/// The runs of every stream.
pub struct Runs {
    pub budget: Budget,
    pub spill: Spill,
    pub resident: AtomicUsize,
    by_stream: Mutex<[Vec<Run>; STREAMS]>,
}

impl Runs {
    pub fn new(budget: Budget, spill: Spill) -> Self {
        Self {
            budget,
            spill,
            resident: AtomicUsize::new(0),
            by_stream: Mutex::default(),
        }
    }

    /// Takes all of a stream's rows, once every [`Sorter`] that had some is finished.
    pub fn take(&self, stream: Stream) -> Sorted<'_> {
        let runs = std::mem::take(&mut self.by_stream.lock()[stream as usize]);
        Sorted::new(stream, runs, self)
    }

    fn reserve(&self, bytes: usize) -> bool {
        let grow = |used: usize| Some(used + bytes).filter(|&sum| sum <= self.budget.resident);
        self.resident
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
            .is_ok()
    }
}

/// One thread's unsorted rows.
pub struct Sorter<'a> {
    runs: &'a Runs,
    pub buffers: [Rows; STREAMS],
    pushed_bytes: usize,
    keys: Vec<u64>,
    sorted: Rows,
}

impl<'a> Sorter<'a> {
    pub fn new(runs: &'a Runs) -> Self {
        Self {
            runs,
            buffers: Default::default(),
            pushed_bytes: 0,
            keys: Vec::new(),
            sorted: Rows::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, stream: Stream, row: Row, args: &[u8]) -> Result<()> {
        self.buffers[stream as usize].push(row, args);
        self.pushed_bytes += size_of::<Row>() + args.len();
        if self.pushed_bytes > self.runs.budget.unsorted / 16 {
            self.make_room()?;
        }
        Ok(())
    }

    /// Makes runs of the fullest buffers until the rest are within the budget.
    pub fn make_room(&mut self) -> Result<()> {
        self.pushed_bytes = 0;
        self.shrink_to(self.runs.budget.unsorted)
    }

    pub fn finish(mut self) -> Result<()> {
        self.shrink_to(0)
    }

    fn shrink_to(&mut self, bytes: usize) -> Result<()> {
        while self.buffers.iter().map(Rows::bytes).sum::<usize>() > bytes {
            let size = |&stream: &Stream| self.buffers[stream as usize].bytes();
            let fullest = Stream::ALL.into_iter().max_by_key(size);
            self.make_run(fullest.expect("there are streams"))?;
        }
        Ok(())
    }

    fn make_run(&mut self, stream: Stream) -> Result<()> {
        let unsorted = &mut self.buffers[stream as usize];
        let starts = sort(stream, unsorted, &mut self.keys, &mut self.sorted);
        unsorted.clear();
        let place = if self.runs.reserve(self.sorted.bytes()) {
            self.sorted.rows.shrink_to_fit();
            self.sorted.args.shrink_to_fit();
            Place::Memory(std::mem::take(&mut self.sorted))
        } else {
            let rows = self.runs.spill.write(&self.sorted.rows)?;
            let args = self.runs.spill.write(&self.sorted.args)?;
            Place::Spilled { rows, args }
        };
        self.runs.by_stream.lock()[stream as usize].push(Run { place, starts });
        Ok(())
    }
}

fn sort(
    stream: Stream,
    unsorted: &Rows,
    keys: &mut Vec<u64>,
    sorted: &mut Rows,
) -> Vec<TrackStart> {
    let rows = &unsorted.rows[..];
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    // Rows and args bytes by track; then the former become each track's next free slot.
    let mut sizes: Vec<(u32, u32)> = Vec::new();
    for row in rows {
        let major = stream.key(row).0;
        (least, greatest) = (least.min(major), greatest.max(major));
        if sizes.len() <= row.track as usize {
            sizes.resize(row.track as usize + 1, (0, 0));
        }
        let size = &mut sizes[row.track as usize];
        *size = (size.0 + 1, size.1 + row.args_len);
    }
    let mut starts = Vec::new();
    let (mut row, mut args) = (0, 0);
    for (track, size) in (0..).zip(&mut sizes).filter(|(_, size)| size.0 > 0) {
        starts.push(TrackStart { track, row, args });
        row += std::mem::replace(&mut size.0, row);
        args += size.1;
    }
    starts.push(TrackStart {
        track: u32::MAX,
        row,
        args,
    });
    starts.shrink_to_fit();

    let index_bits = rows.len().ilog2() + 1;
    let dropped_bits = index_bits.saturating_sub(greatest.abs_diff(least).leading_zeros());
    keys.resize(rows.len(), 0);
    for (index, row) in (0..).zip(rows) {
        let slot = &mut sizes[row.track as usize].0;
        keys[*slot as usize] =
            stream.key(row).0.abs_diff(least) >> dropped_bits << index_bits | index;
        *slot += 1;
    }
    let index = |key: u64| (key & ((1 << index_bits) - 1)) as usize;
    for track in starts.windows(2) {
        let keys = &mut keys[track[0].row as usize..track[1].row as usize];
        keys.sort_unstable();
        let ties = keys.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0);
        for tied in ties.filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&key| stream.key(&rows[index(key)]));
        }
    }
    gather(unsorted, keys.iter().map(|&key| index(key)), sorted);
    starts
}

fn gather(unsorted: &Rows, order: impl Iterator<Item = usize> + Clone, sorted: &mut Rows) {
    sorted.clear();
    sorted.rows.reserve_exact(unsorted.rows.len());
    sorted
        .rows
        .extend(order.clone().map(|index| unsorted.rows[index]));
    if unsorted.args.is_empty() {
        return;
    }
    let mut end = 0;
    let ends = unsorted.rows.iter().map(|row| {
        end += row.args_len;
        end
    });
    let ends: Vec<u32> = ends.collect();
    sorted.args.reserve_exact(unsorted.args.len());
    for (row, index) in sorted
        .rows
        .iter()
        .zip(order)
        .filter(|(row, _)| row.args_len > 0)
    {
        let end = ends[index] as usize;
        sorted
            .args
            .extend_from_slice(&unsorted.args[end - row.args_len as usize..end]);
    }
}
