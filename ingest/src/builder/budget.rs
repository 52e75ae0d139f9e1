//! How the memory budget is shared out.

use tine_schema::{BLOCK_BYTES, BLOCK_ROWS};

use crate::Options;

const MB: usize = 1 << 20;

/// Sizes in bytes, but for those that count rows, lanes or threads.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub threads: usize,
    /// What a thread parses at a time. Larger chunks fall out of the core's cache.
    pub chunk: usize,
    /// The longest record.
    pub record: usize,
    /// Distinct names, categories and tracks, which never spill.
    pub interned: usize,
    /// A thread's unsorted rows, at most.
    pub unsorted: usize,
    /// Sorted runs kept in memory, by all threads together.
    pub resident: usize,
    /// A thread's windows into spilled runs, and likewise its blocks that await a self time.
    pub window: usize,
    pub page_rows: usize,
    pub block_rows: usize,
    pub block_args: usize,
    /// A feedlet with more rows than this is a part of its own.
    pub large_feedlet: u64,
    /// Lanes for one process's async intervals of one category; one more takes the excess.
    pub lanes: u32,
}

impl Budget {
    pub fn of(options: &Options) -> Self {
        let memory = options.memory.max(16 * MB);
        let threads = options.threads.min(memory / (48 * MB)).max(1);
        Self {
            threads,
            chunk: MB / 2,
            record: (memory / 16).min(512 * MB),
            interned: (memory / 4).min(2000 * MB),
            unsorted: (memory / 16 / threads).min(64 * MB),
            resident: memory / 5 * 2,
            window: (memory / 16 / threads).min(64 * MB),
            page_rows: 256,
            block_rows: BLOCK_ROWS,
            block_args: BLOCK_BYTES,
            large_feedlet: 128 * 1024,
            lanes: 1000,
        }
    }
}
