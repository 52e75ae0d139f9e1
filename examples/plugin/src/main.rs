//! All of `tine`, with a format, a filter and a kind of figure of its own.

mod gauge;
mod peak_hold;
mod ticks;

use std::process::ExitCode;

fn main() -> ExitCode {
    tine_ingest::register(&ticks::Ticks);
    tine_udfs::register(&peak_hold::PeakHold).expect("Tine has no filter of that name");
    tine_figures::register(&gauge::Gauge).expect("Tine has no figure of that name");
    tine::main()
}
