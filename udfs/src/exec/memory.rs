//! What the operator holds, counted against the memory pool.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};

/// Granted even by a full pool, like the batches in flight between operators: it is what any
/// progress at all needs.
pub const ALWAYS_GRANTED: usize = 4 << 20;

/// Text buffers below this size are not worth measuring or compacting.
const SMALL_TEXT: usize = 64 << 10;

pub fn reservation(name: &str, context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(name).register(context.memory_pool())
}

/// Memory that cannot spill.
pub struct Held {
    reservation: MemoryReservation,
    what: &'static str,
    remedy: &'static str,
}

impl Held {
    /// `what` is held by the `function`, and the `remedy` makes it less.
    pub fn new(
        function: &str,
        what: &'static str,
        remedy: &'static str,
        context: &TaskContext,
    ) -> Self {
        Self {
            reservation: reservation(function, context),
            what,
            remedy,
        }
    }

    /// For the rows within one window, or the intervals open at one moment.
    pub(crate) fn open_rows(filter: &str, context: &TaskContext) -> Self {
        let remedy = "select fewer columns or a shorter width";
        Self::new(
            filter,
            "the rows that are open at one time",
            remedy,
            context,
        )
    }

    pub fn hold(&self, bytes: usize) -> Result<()> {
        if bytes <= ALWAYS_GRANTED {
            self.reservation.resize(bytes);
            return Ok(());
        }
        self.reservation.try_resize(bytes).map_err(|_| {
            resources_datafusion_err!(
                "{} needs more than {} MB of memory for {}\n  help: raise --memory, or {}",
                self.reservation.consumer().name(),
                bytes >> 20,
                self.what,
                self.remedy
            )
        })
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.reservation.shrink(bytes.min(self.reservation.size()));
    }

    /// Whether that much is granted, and leaves a third of the pool to the rest of the query.
    pub(crate) fn holds_with_ease(&self, bytes: usize) -> bool {
        self.hold(bytes + bytes / 2).is_ok() && self.hold(bytes).is_ok()
    }
}

/// The batch and its size, after letting go of text that its rows no longer refer to.
pub fn compact(batch: &RecordBatch) -> Result<(RecordBatch, usize)> {
    let mut bytes = 0;
    let mut columns = batch.columns().to_vec();
    for column in &mut columns {
        let Some(text) = column.as_string_view_opt() else {
            bytes += column.to_data().get_slice_memory_size()?;
            continue;
        };
        let mut held = text.data_buffers().iter().map(|buffer| buffer.len()).sum();
        bytes += text.len() * size_of::<u128>();
        if held > SMALL_TEXT && held > 2 * text.total_buffer_bytes_used() {
            held = text.total_buffer_bytes_used();
            *column = Arc::new(text.gc()) as ArrayRef;
        }
        bytes += held;
    }
    Ok((RecordBatch::try_new(batch.schema(), columns)?, bytes))
}
