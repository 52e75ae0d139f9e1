//! Tests of the whole product: `.slt` files, the manual's examples, and the real program.

mod commands;
mod manual;
mod scans;
mod slt;
mod support;
