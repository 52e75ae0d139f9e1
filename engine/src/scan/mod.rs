//! Reads the trace tables: picks blocks, filters their rows, and hands them on in order.

mod aggregate;
mod arguments;
mod code_totals;
mod exec;
mod group_codes;
mod merge;
mod prune;
mod read;
mod table;
mod text;
mod top;

pub(crate) use aggregate::AggregateOnCodes;
pub(crate) use table::{TraceTable, is_row_predicate, matching_feeds};
pub(crate) use top::SkipBlocksBelowTop;
