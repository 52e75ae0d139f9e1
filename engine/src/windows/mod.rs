//! SQL's own window functions: quicker where they can be, and within the memory budget.

mod batched;
mod functions;
mod kernels;
mod memory;
mod queue;

pub(crate) use batched::{VectoriseWindows, vectorise_windows};
pub(crate) use functions::is_plain;
pub(crate) use memory::{CountWindowMemory, HeldRowsExec};
