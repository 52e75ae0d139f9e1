//! Tests of the whole product: `.slt` files, the manual's examples, and the real program.

mod commands;
mod formats;
mod gallery;
mod manual;
mod scans;
mod scores;
mod serve;
mod slt;
mod stores;
mod support;
