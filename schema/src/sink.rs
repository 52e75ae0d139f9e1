//! How sorted rows pass from a reader to the store.

use std::io;

use arrow::array::RecordBatch;

use crate::Table;

/// The most rows in a block, the unit that a query skips, decodes and caches.
/// More would shrink manifests; fewer would make narrow time windows read less.
pub const BLOCK_ROWS: usize = 16 * 1024;

/// A block ends early once its `args` hold this many bytes.
pub const BLOCK_BYTES: usize = 4 << 20;

/// How many of a feed's names its blocks can be skipped by. More would make manifests larger.
pub const LISTED_NAMES: usize = 4096;

/// Where a block stands in its table. In this order, a feed's blocks are sorted by
/// `feedlet`, `ts` and [`Table::tie_break`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockPlace {
    pub table: Table,
    /// One large feedlet or several whole small ones. Parts never share a file.
    pub part: u32,
    pub index: u64,
}

impl BlockPlace {
    /// The part with the calls and states that are open at the end of a live feed's segment.
    pub const OPEN: u32 = u32::MAX;
    /// The part with the calls that end in a segment, and began in an earlier one.
    pub const CARRIED: u32 = Self::OPEN - 1;
}

/// Takes one feed's blocks, from any thread and in any order.
pub trait BlockSink: Sync {
    /// Encodes a block of [`Table::stored_schema`] on the calling thread.
    ///
    /// A key of the `name` dictionary means the same in every block of the table.
    fn write(&self, place: BlockPlace, rows: RecordBatch) -> io::Result<()>;

    /// Says that every block of a part has been written, so that its buffers can go.
    fn close(&self, table: Table, part: u32) -> io::Result<()>;
}
