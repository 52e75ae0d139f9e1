//! Reads the trace tables: picks blocks, filters their rows, and hands them on in order.

mod aggregate;
mod arguments;
mod chosen_feeds;
mod code_totals;
mod exec;
mod group_codes;
mod leaders;
mod merge;
mod outer_join;
mod prune;
mod read;
mod stretches;
mod table;
mod text;
mod top;
mod travel;
mod windows;

pub(crate) use aggregate::{AggregateOnCodes, TraceAggregateExec};
pub(crate) use chosen_feeds::narrow_to_chosen_feeds;
pub(crate) use exec::TraceScanExec;
pub(crate) use leaders::{LeadersExec, PackedLeaders};
pub(crate) use outer_join::{ForgetOptionalConstants, OptionalSideExec};
pub(crate) use read::batch_of;
pub(crate) use table::{TraceTable, is_row_predicate, matching_feeds};
pub(crate) use top::SkipBlocksBelowTop;
pub(crate) use travel::{BlockFacts, PackedScan};
pub(crate) use windows::SpareWindowSorts;
