//! A collector together with the names that its records refer to.

use std::ops::{Deref, DerefMut};

use crate::anomaly::Oddity;
use crate::builder::{Collector, FeedBuilder, Head, Legend};
use crate::directory::{Directory, Track};
use crate::error::{Result, check_size};
use crate::input::check_growth;
use crate::text::lossy;

/// Deeper stacks keep their innermost frames.
pub const MAX_FRAMES: usize = 4096;

/// Takes one thread's records, in any order of time. The methods that add them, such as
/// `interval`, `begin`, `end`, `sample`, `event` and `change`, are the collector's.
pub struct Recorder<'a> {
    pub(crate) collector: Collector<'a>,
    pub directory: Directory,
    builder: &'a FeedBuilder,
    key: Vec<u8>,
    row_bytes: u64,
}

impl<'a> Recorder<'a> {
    /// The numbers that it gives to names, tracks and frames stay valid for its life.
    pub fn new(builder: &'a FeedBuilder, type_space: &str) -> Self {
        Self::with_directory(builder, Directory::new(type_space))
    }

    pub(crate) fn with_directory(builder: &'a FeedBuilder, directory: Directory) -> Self {
        let mut collector = Collector::new(builder);
        collector.keeps_numbers = true;
        Self {
            collector,
            directory,
            builder,
            key: Vec::new(),
            row_bytes: 0,
        }
    }

    #[inline]
    pub fn track(&mut self, track: Track) -> u32 {
        let shortcut = match track {
            Track::Thread(tid) => u128::from(tid as u64),
            Track::Described(id) => 1 << 64 | u128::from(id),
            Track::Cpu(cpu) => 2 << 64 | cpu.map_or(1 << 16, u128::from),
            Track::Named { .. } => {
                track.write_key(&mut self.key);
                return self.collector.track(&self.key);
            }
        };
        self.collector.track_by_shortcut(shortcut, || {
            let mut key = Vec::new();
            track.write_key(&mut key);
            key
        })
    }

    /// The number of a name, which need not be UTF-8.
    #[inline]
    pub fn name(&mut self, name: &[u8], position: u64) -> u32 {
        if name.is_ascii() || str::from_utf8(name).is_ok() {
            return self.collector.name(name);
        }
        self.note(Oddity::INVALID_UNICODE, position);
        self.collector.name(lossy(name).as_bytes())
    }

    /// Likewise. An empty category is none.
    pub fn category(&mut self, category: &[u8]) -> u32 {
        self.collector.category(lossy(category).as_bytes())
    }

    /// `position` is the record's offset in the source, which orders records of equal time.
    #[inline]
    pub fn head(&mut self, track: Track, name: &[u8], ts: i64, position: u64) -> Head {
        Head {
            name: self.name(name, position),
            ..Head::on(self.track(track), ts, position)
        }
    }

    /// `frames` come from [`Directory::frame`], innermost first.
    pub fn stack(&mut self, head: Head, kind: &[u8], weight: i64, frames: &[u32]) {
        if frames.len() > MAX_FRAMES {
            self.note(Oddity::CUT_VALUE, head.position);
        }
        let category = self.category(if kind.is_empty() { b"sample" } else { kind });
        let key: &[u8] = bytemuck::cast_slice(&frames[..frames.len().min(MAX_FRAMES)]);
        self.collector
            .weighted_stack(Head { category, ..head }, weight, key);
    }

    /// The duration from `ts` to `end`, repaired or refused as every format's is.
    pub fn duration(&mut self, ts: i64, end: Option<i64>, position: u64) -> Option<i64> {
        let dur = end.and_then(|end| end.checked_sub(ts));
        match dur {
            None => self.note(Oddity::INVALID_TIME, position),
            Some(..0) => self.note(Oddity::NEGATIVE_DURATION, position),
            Some(_) => {}
        }
        dur.map(|dur| dur.max(0))
    }

    pub fn note(&mut self, oddity: Oddity, position: u64) {
        self.collector.anomalies().note(oddity, position);
    }

    /// Keeps memory within the budget. Call it after every record, or every few.
    #[inline]
    pub fn pace(&mut self, position: u64) -> Result<()> {
        let budget = self.builder.budget();
        self.hold_names(position)?;
        if self.collector.provisional_bytes() < budget.chunk {
            return Ok(());
        }
        // A few bytes can refer to a deep stack or a long text, over and over. A frame takes four.
        self.row_bytes += self.collector.provisional_bytes() as u64;
        check_growth(self.row_bytes / 4, position, position)?;
        self.commit(position)
    }

    /// Bounds what is recorded where [`Self::pace`] cannot be called, as in a piece that awaits its turn.
    pub(crate) fn check_piece(&self, position: u64) -> Result<()> {
        let bytes = self.directory.bytes()
            + self.collector.provisional_bytes()
            + self.collector.text_bytes();
        self.hold(bytes, "the rows of one record take", position)
    }

    /// Fails if a table that the reader must keep in memory has outgrown the budget.
    #[inline]
    pub fn hold(&self, bytes: usize, what: &'static str, position: u64) -> Result<()> {
        check_size(what, bytes, self.builder.budget().interned, position)
    }

    #[inline]
    fn hold_names(&self, position: u64) -> Result<()> {
        let what = "the names of threads and functions take";
        self.hold(self.directory.bytes(), what, position)
    }

    fn commit(&mut self, position: u64) -> Result<()> {
        self.collector.admit(position)?;
        self.collector.settle()
    }

    /// Of a [live](crate::live::record) source: sends the records so far, which all come before
    /// `position`.
    pub fn publish(&mut self, position: u64) -> Result<()> {
        self.hold_names(position)?;
        self.collector.publish(&self.directory, position)
    }

    pub(crate) fn into_directory(mut self) -> Result<Directory> {
        self.commit(0)?;
        self.collector.finish()?;
        Ok(self.directory)
    }

    pub fn finish(self) -> Result<Box<dyn Legend>> {
        Ok(Box::new(self.into_directory()?))
    }
}

impl<'a> Deref for Recorder<'a> {
    type Target = Collector<'a>;

    fn deref(&self) -> &Self::Target {
        &self.collector
    }
}

impl DerefMut for Recorder<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.collector
    }
}
