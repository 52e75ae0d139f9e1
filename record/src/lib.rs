//! Records what the threads of a Linux process and its children do.
//!
//! The program is never stopped or changed. About a hundred times a second the recorder reads the
//! scheduler's counters of each thread from `/proc`, and lays the time that has passed out as
//! states. A blocked thread's stack is read from its memory. Stacks on the CPU are sampled by the
//! kernel, where it allows that.

#![cfg(target_os = "linux")]

mod command;
mod family;
mod pace;
mod sampler;
mod session;
mod stacks;
mod thread;
mod timeline;
mod waits;

use std::ffi::OsString;
use std::process::ExitStatus;

pub use command::exit_as;
use tine_ingest::Options;

pub enum Subject {
    /// A program and its arguments.
    Command(Vec<OsString>),
    Process(i32),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {program}: {cause}\n  help: check its name and its permissions")]
    Run {
        program: String,
        cause: std::io::Error,
    },
    #[error("there is no process {0}")]
    NoProcess(i32),
    #[error(transparent)]
    Feed(#[from] tine_ingest::Error),
}

/// Records until the subject ends, or until `is_stopped`. A command is waited for in any case,
/// and its status is returned. `warn` is told what cannot be recorded, and how to allow it.
pub fn record(
    subject: Subject,
    options: &Options,
    send: tine_ingest::live::OnUpdate,
    is_stopped: impl Fn() -> bool,
    warn: impl Fn(&str),
) -> Result<Option<ExitStatus>, Error> {
    tine_ingest::live::record("record", "linux", options, send, |recorder| {
        session::run(recorder, subject, &is_stopped, &warn)
    })
}

/// Nanoseconds on the clock of all that is recorded.
fn now() -> i64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| time.tv_sec() * 1_000_000_000 + time.tv_nsec())
}
