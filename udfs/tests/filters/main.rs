//! Each filter, through SQL, against a brute-force model that shares none of its code.

mod arguments;
mod harness;
mod one_stream;
mod plans;
mod plugin;
mod sql_joins;
mod two_streams;
mod windows;
