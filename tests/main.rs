//! Tests of the whole product: `.slt` files, the manual's examples, and the real program.

mod commands;
mod diff;
mod formats;
mod frames;
mod gallery;
mod live;
mod manual;
mod operations;
mod scans;
mod scores;
mod serve;
mod slt;
mod stores;
mod support;
mod threads;
mod windows;
